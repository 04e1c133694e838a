import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rbmrec_cli.baselines.simple import Order
from rbmrec_cli.model.lists import NOTHING, Lists, top_n
from rbmrec_cli.model.scorer import UNRATED, Users

cases = given(
    seed=st.integers(0, 1000),
    width=st.integers(1, 30) | st.integers(600, 20_000),  # the wide ones are searched in folds
    top=st.integers(1, 12),
    skipped=st.sampled_from([0, 0.3, 0.995, 1]),
    levels=st.sampled_from([3, 1 << 20]),
)


def draw(seed, width, skipped, levels):
    rng = np.random.default_rng(seed)
    return rng.integers(levels, size=(4, width)).astype("f4"), rng.random((4, width)) < skipped


@cases
def test_top_n_is_the_head_of_a_sort(seed, width, top, skipped, levels):
    scores, skip = draw(seed, width, skipped, levels)
    lists = top_n(np.where(skip, -np.inf, scores), top)
    allowed = np.where(skip, -np.inf, scores)
    assert np.array_equal(lists.scores, -np.sort(-allowed)[:, :top])
    assert np.array_equal(lists.filled, np.isfinite(lists.scores))
    pairs = lists.pairs(width)
    assert np.array_equal(allowed[pairs.rows, pairs.indices], pairs.values)
    assert len(set(zip(pairs.rows, pairs.indices, strict=True))) == pairs.size


@cases
def test_a_common_order_is_the_head_of_a_stable_sort(sparse, seed, width, top, skipped, levels):
    scores, skip = draw(seed, width, skipped, levels)
    lists = Order(scores[0]).lists(Users.new(sparse(skip)), top, UNRATED)
    order = np.argsort(-scores[0], kind="stable")
    for items, filled, unwanted in zip(lists.items, lists.filled, skip, strict=True):
        assert items[filled].tolist() == order[~unwanted[order]][:top].tolist()


def test_equal_scores_keep_their_order_and_a_short_list_ends_in_nothing():
    lists = Lists.ranked(np.array([[7, 3, 9, 5]]), np.array([[1, -np.inf, 2, 1]]), 4)
    assert lists.items.tolist() == [[9, 7, 5, NOTHING]]
