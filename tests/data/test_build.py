"""From entries to a dataset: repeats, subsets and splits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbmrec_cli.data import ordering
from rbmrec_cli.data.build import Preparation, ReadReport, build, dataset_of
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.interactions import Interactions
from rbmrec_cli.data.ordering import order_within, ranks
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.splits import Split, parse_ratios
from rbmrec_cli.data.subsets import Subset
from rbmrec_cli.data.texts import UNKNOWN, Texts
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.jobs.datasets import describe

WHOLE = Split(ratios=(100, 0, 0))
METHODS = ["random", "user", "latest", "time"]
# 20 users × 10 items, each pair at a time of its own
GRID = [(u, i, 1 + (u + i) % 5, (37 * (10 * u + i)) % 200) for u in range(20) for i in range(10)]
ROWS = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 11), st.integers(1, 5), st.integers(0, 30)),
    min_size=1,
    max_size=60,
    unique_by=lambda row: row[:2],
)


def entries_of(rows, dated=True):
    users, items, values, times = zip(*rows, strict=True)
    user_ids, item_ids = list(dict.fromkeys(users)), list(dict.fromkeys(items))
    return Interactions(
        list(map(str, user_ids)),
        list(map(str, item_ids)),
        np.array([user_ids.index(user) for user in users], np.int32),
        np.array([item_ids.index(item) for item in items], np.int32),
        np.array(values, np.float32),
        np.array(times, float) if dated else None,
    )


def built(rows, split=WHOLE, dated=True, test=None, **subset):
    entries = entries_of(rows, dated)
    entries = entries.with_test(entries_of(test, dated)) if test else entries
    return build("set", entries, Preparation(split, Subset(**subset)), ReadReport())


def pairs(dataset):
    """The part of each pair, in the dataset's order."""
    users, items, ratings = dataset.users, dataset.catalogue.ids, dataset.ratings
    return {
        (int(users[user]), int(items[item])): Part(part)
        for user, item, part in zip(ratings.rows, ratings.indices, dataset.parts, strict=True)
    }


@pytest.mark.parametrize("method", METHODS)
def test_splits_follow_the_ratios(method):
    dataset = built(GRID, Split(method, (70, 10, 20)))
    assert dataset.split_sizes() == {"train": 140, "valid": 20, "test": 40}
    within_users = (dataset.part(Part.TEST).lengths == 2).all()
    assert within_users or method in ("random", "time")


@pytest.mark.parametrize("method", ["random", "user"])
def test_the_seed_settles_the_split(method):
    prints = [built(GRID, Split(method, seed=seed)).fingerprint for seed in (0, 0, 1)]
    assert prints[0] == prints[1] != prints[2]


def test_short_histories_still_give_their_share():
    rows = [(user, item, 1 + item, 0) for user in range(100) for item in range(4)]
    assert built(rows, Split("user")).split_sizes() == {"train": 360, "valid": 20, "test": 20}


@given(ROWS, st.sampled_from(METHODS), st.sampled_from([(60, 20, 20), (50, 0, 50), (100, 0, 0)]))
def test_properties_of_splits(rows, method, ratios):
    split = Split(method, ratios)
    try:
        dataset = built(rows, split)
    except RbmrecError as error:
        assert ratios[0] < 100
        assert "--ratios 100/0/0" in str(error)
        return
    parts, when = pairs(dataset), {row[:2]: row[3] for row in rows}
    values = dict(zip(parts, dataset.ratings.values.tolist(), strict=True))
    assert values.keys() == when.keys()
    assert not dataset.scale or values == {row[:2]: row[2] for row in rows}
    assert [size > 0 for size in dataset.split_sizes().values()] == [r > 0 for r in ratios]
    assert built(rows[::-1], split).fingerprint == dataset.fingerprint
    assert pairs(built([(u, i, 6 - v, t) for u, i, v, t in rows], split)) == parts
    order = [(pair[0], when[pair]) for pair in parts]
    assert order == sorted(order)
    if method in ("user", "latest"):
        assert dataset.part(Part.TRAIN).lengths.all()
    for one, other in ((a, b) for a in parts for b in parts if parts[a] < parts[b]):
        if method == "time":
            assert when[one] < when[other]
        elif method == "latest" and one[0] == other[0]:
            assert when[one] <= when[other]


@pytest.mark.parametrize("method", ["latest", "time"])
def test_splits_by_date_need_dates(method):
    with pytest.raises(RbmrecError, match="needs dates"):
        built(GRID, Split(method), dated=False)


def test_ratios():
    assert parse_ratios("0.8/0.1/0.1") == parse_ratios("80/10/10") == (80, 10, 10)


@pytest.mark.parametrize("text", ["80/20", "80/10/5", "0/50/50", "110/-5/-5", "a/b/c", "nan/0/0"])
def test_bad_ratios(text):
    with pytest.raises(UsageError, match="add up to 100"):
        parse_ratios(text)


@pytest.mark.parametrize(("dated", "stays"), [(True, 2), (False, 3)])
def test_of_repeats_the_newest_or_last_stays(dated, stays):
    dataset = built([(1, 1, 1, 9), (1, 1, 2, 9), (2, 1, 5, 0), (1, 1, 3, 8)], dated=dated)
    assert dataset.ratings.values.tolist() == [stays, 5]
    assert dataset.origin["dropped"] == {"repeated pairs": 2}


def test_a_pair_in_both_files_is_not_trained_on():
    dataset = built([(1, 1, 1, 9), (1, 2, 2, 9), (2, 1, 5, 9)], test=[(1, 1, 4, 0), (3, 3, 9, 0)])
    assert dataset.part(Part.TRAIN).values.tolist() == [2, 5]
    assert dataset.part(Part.TEST).values.tolist() == [4, 9]
    assert (dataset.scale.low, dataset.scale.high) == (2, 5)


def test_top_items_come_before_the_sample_of_users():
    rows = [(user, item, 1 + item % 5, 0) for item in range(10) for user in range(2 * item + 1)]
    samples = [
        pairs(built(rows, Split(ratios=(100, 0, 0), seed=seed), top_items=2, sample_users=5))
        for seed in (0, 1)
    ]
    assert {item for _, item in samples[0]} == {8, 9}
    assert len({user for user, _ in samples[0]}) == 5
    assert samples[0] != samples[1]


@given(ROWS, st.integers(1, 3), st.integers(1, 3))
def test_both_minimums_hold_and_no_more_is_dropped(rows, per_user, per_item):
    left = {row[:2] for row in rows}
    while weak := {
        (user, item)
        for user, item in left
        if sum(u == user for u, _ in left) < per_user or sum(i == item for _, i in left) < per_item
    }:
        left -= weak
    if not left:
        with pytest.raises(RbmrecError, match="Nothing is left"):
            built(rows, min_user_ratings=per_user, min_item_ratings=per_item)
        return
    dataset = built(rows, min_user_ratings=per_user, min_item_ratings=per_item)
    assert pairs(dataset).keys() == left
    assert sum(dataset.origin["dropped"].values()) == len(rows) - len(left)
    assert dataset.ratings.lengths.all()
    assert dataset.ratings.column_counts.all()


def test_ratings_that_are_all_alike_are_implicit():
    dataset = built([(1, 1, 1, 0), (2, 1, 1, 0)])
    assert dataset.scale is None
    assert np.isnan(dataset.ratings.values).all()


def test_ids_are_in_natural_order():
    rows = [(name, 1, 3, 0) for name in ["a10", "10", "a2", "7", "007", "2"]]
    assert built(rows).users.tolist() == ["2", "007", "7", "10", "a2", "a10"]


@pytest.mark.parametrize(("levels", "bars"), [(21, 21), (22, 10)])
def test_beyond_21_levels_a_scale_is_continuous(levels, bars):
    histogram = describe(built([(1, at, at / 4, 0) for at in range(levels)]))["histogram"]
    assert (len(histogram), sum(histogram.values())) == (bars, levels)


def test_dataset_of_keeps_indices():
    arrays = map(np.array, ([2, 0, 0], [0, 3, 1], [5, 4, 3]))
    dataset = dataset_of("set", *arrays, ratios=(100, 0, 0))
    assert list(pairs(dataset)) == [(1, 2), (1, 4), (3, 1)]
    assert dataset.ratings.values.tolist() == [3, 4, 5]


def test_sorting_in_runs_is_a_plain_sort(monkeypatch):
    monkeypatch.setattr(ordering, "_RUN", 7)
    users, first, second = np.random.default_rng(0).integers(20, size=(3, 300))
    users.sort()
    assert (order_within(users, first, second) == np.lexsort((second, first, users))).all()


@given(st.lists(st.sampled_from([-5, 0, 0.25, 3, 1.7e9, 4e9]), min_size=1))
def test_ranks_keep_order_and_ties(times):
    times = np.array(times, float)
    found = ranks(times)
    assert found.min() == 0
    assert (np.less.outer(found, found) == np.less.outer(times, times)).all()


@pytest.mark.parametrize("count", [0, 1, 300])
def test_keys_too_wide_for_one_integer_are_sorted_stably(count):
    keys = np.random.default_rng(0).choice([0, 5, 2**20, 2**31 - 1], size=(5, count))
    assert ordering.order_by(*keys).tolist() == np.lexsort(keys[::-1]).tolist()


def test_a_tally_adds_up_its_runs(monkeypatch):
    monkeypatch.setattr(ordering, "_RUN", 1)
    levels, counts = ordering.tally(np.array([*[2, np.nan, 0.5, 2] * 20, 7], np.float32))
    assert (levels.tolist(), counts.tolist()) == ([0.5, 2, 7], [20, 40, 1])


def test_a_basket_is_shuffled_by_the_seed_and_not_by_ids_or_rows():
    rows = [(user, item, 1 + item % 5, 7) for user in range(60) for item in range(10)]
    first, backwards, other = (
        built(given, Split(ratios=(100, 0, 0), seed=seed)).ratings
        for given, seed in ((rows, 0), (rows[::-1], 0), (rows, 1))
    )
    assert (first.indices == backwards.indices).all()
    assert (first.indices == other.indices).mean() < 0.2
    assert abs(np.corrcoef(first.ages, first.indices)[0, 1]) < 0.15
    assert len(first.baskets) - 1 == 60
    assert (first.values == 1 + first.indices % 5).all()


def test_leave_one_out_holds_out_the_last_two_in_a_shuffled_order():
    rows = [(user, item, 1 + item, item // 3) for user in range(2, 40) for item in range(6)]
    dataset = built([(0, 0, 1, 0), (1, 0, 1, 0), (1, 1, 2, 1), *rows], Split("leave-one-out"))
    assert dataset.parts.tolist() == [0, 0, 2, *[0, 0, 0, 0, 1, 2] * 38]
    assert set(dataset.part(Part.TEST).indices[1:].tolist()) == {3, 4, 5}


def test_new_items_are_held_out_whole():
    dataset = built(GRID, Split("new-items", (70, 10, 20)))
    counts = np.array([dataset.part(part).column_counts for part in Part])
    assert (counts == 20).sum(1).tolist() == [7, 1, 2]


def test_new_users_are_scored_on_a_fifth_and_never_trained_on():
    dataset = built(GRID, Split("new-users", (70, 10, 20)))
    for part, count in ((Part.VALID, 2), (Part.TEST, 4)):
        scored, users = dataset.part(part), np.flatnonzero(dataset.part(part).lengths)
        assert scored.lengths[users].tolist() == [2] * count
        assert dataset.histories(part, users).lengths.tolist() == [8] * count
        assert not dataset.before(part).lengths[users].any()
        assert not np.isin(scored.keys, dataset.histories(part).keys).any()
    assert dataset.before(Part.VALID).size == 140


def test_repeats_keep_a_pair_once_for_each_time():
    arrays = map(np.array, ([0, 0, 0, 0], [1, 0, 1, 1], [np.nan] * 4, [3, 2, 1, 3]))
    ratings = dataset_of(
        "set", *arrays, ratios=(100, 0, 0), repeats=True, weights=np.ones(4)
    ).ratings
    found = ratings.indices, ratings.times, ratings.weights
    assert [array.tolist() for array in found] == [[1, 0, 1], [1, 2, 3], [1, 1, 2]]


@pytest.mark.parametrize(
    ("levels", "floor", "middle", "like_from"),
    [
        ([1, 2, 3, 4, 5], 1, 3, 4),
        ([0, 1], 0, 1, 1),
        ([-1, 1], -1, 0, 1),
        ([1, 2], 1, 2, 2),
        ([4, 5], 1, 3, 4),
        ([1, 2, 3], 1, 2, 3),
        (range(11), 0, 5, 8),
        (range(-10, 11), -10, 0, 5),
        (range(-5, 0), -5, -3, -2),
    ],
    ids=str,
)
def test_scales(levels, floor, middle, like_from):
    scale = Scale.of(np.array(levels, np.float32))
    assert (scale.floor, scale.middle, scale.like_from) == (floor, middle, like_from)


@pytest.mark.parametrize("copies", [1, 20], ids=["scan", "index"])
def test_an_id_is_found_in_its_normal_form(copies):
    ids = Texts.of(["Zoë", "7", "007", "8.0", "9", "9.0"])
    asked = [" Zoe\u0308 ", "7.0", "8", "9", "9.0", "07", "007.0"]
    assert ids.find(asked * copies).tolist() == [0, 1, 3, 4, 5, UNKNOWN, UNKNOWN] * copies


@pytest.mark.parametrize("baskets", [1, 4])
def test_latest_keeps_baskets_whole_where_users_have_several(baskets):
    users, places = np.divmod(np.arange(400 * 20), 20)
    times = places * baskets // 20
    dataset = dataset_of(
        "orders",
        users,
        places,
        np.full(len(users), np.nan),
        times,
        split="latest",
        ratios=(80, 10, 10),
    )
    parts = dataset.parts.reshape(400, baskets, -1)
    assert (parts.min(2) == parts.max(2)).all() == (baskets > 1)
    assert (np.diff(parts.max(2).astype(int)) >= 0).all() and not parts.min((1, 2)).any()
    assert np.bincount(dataset.parts) == pytest.approx([6400, 800, 800], rel=0.15)
