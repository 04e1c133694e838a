"""The baselines that count: each against its definition, and what they all do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import cosine_similarity

from rbmrec_cli.baselines import counts, methods, neighbours
from rbmrec_cli.baselines.fitting import FitOptions, Range, climb
from rbmrec_cli.baselines.histories import Recency
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.scorer import Candidates, Users
from rbmrec_cli.model.terms.trend import DAY

USERS, ITEMS, LENGTH = 150, 60, 12
RANKERS = ["popular", "ease", "item-knn", "trending", "transitions", "favourites", "content"]


@cache
def shop(split):
    """Each user walks up the catalogue, whose neighbours share a genre, and keeps returning to
    their first item. Whoever starts later starts higher up."""
    rng = np.random.default_rng(0)
    first = rng.integers(ITEMS, size=(USERS, 1))
    items = (first + np.cumsum(rng.integers(1, 3, (USERS, LENGTH)), 1)) % ITEMS
    items = np.where(rng.random(items.shape) < 0.3, first, items).ravel()
    times = 1.6e9 + DAY * (first + 1.5 * np.arange(LENGTH)).ravel()
    genres = [f"g{item // 5}" for item in range(ITEMS + 4)]
    return dataset_of(
        "shop",
        np.arange(USERS).repeat(LENGTH),
        items,
        np.full(len(items), np.nan),
        times,
        split=split,
        ratios=(70, 15, 15),
        catalogue=Catalogue.of([f"i{item}" for item in range(ITEMS + 4)], genres=genres),
        **{"has_dates": True, "repeats": True, "features": True, "new_items": 4},
    )


def scorer(name, dataset, include_rated=False):
    return methods.fit(name, dataset, Part.TEST, FitOptions(include_rated=include_rated)).scorer


def ndcg(name, split, include_rated=False):
    evaluator = Evaluator.of(shop(split), Part.TEST, include_rated=include_rated)
    return evaluator.evaluate(scorer(name, shop(split), include_rated)).metrics["ndcg@10"]


def dense(matrix):
    cells = np.zeros((matrix.n_rows, matrix.n_columns))
    cells[matrix.rows, matrix.indices] = np.nan_to_num(matrix.values, nan=1)
    return cells


def all_scores(scorer, users):
    lists = scorer.rank(users, ITEMS + 4, Candidates(include_rated=True))
    return dense(lists.pairs(ITEMS + 4))


@pytest.mark.parametrize(
    ("name", "split", "include_rated"),
    [
        ("item-knn", "random", False),
        ("transitions", "leave-one-out", False),
        ("trending", "latest", False),
        ("ease", "leave-one-out", False),
        ("favourites", "leave-one-out", True),
        ("content", "new-items", False),
    ],
)
def test_each_finds_what_was_planted_for_it(name, split, include_rated):
    lead = 1.3 if name == "content" else 2.5  # the few new items leave little room for a lead
    assert ndcg(name, split, include_rated) > lead * ndcg("popular", split, include_rated)
    assert name in methods.contenders(shop(split), include_rated=include_rated)


@pytest.mark.parametrize("include_rated", [False, True])
@pytest.mark.parametrize("name", RANKERS)
def test_a_list_holds_the_candidates_once_and_no_test_entry_sways_it(name, include_rated):
    dataset = shop("leave-one-out")
    evaluator = Evaluator.of(dataset, Part.TEST, 20, include_rated=include_rated)
    lists = scorer(name, dataset, include_rated).rank(evaluator.users, 99, evaluator.candidates)
    for row, span in enumerate(evaluator.users.histories.spans()):
        skipped = [] if include_rated else evaluator.users.histories.indices[span]
        assert sorted(lists.items[row, lists.filled[row]]) == sorted({*range(ITEMS)} - {*skipped})

    ratings, is_test = dataset.ratings, dataset.parts == Part.TEST
    items, times = np.where(is_test, 7, ratings.indices), ratings.times + 99 * DAY * is_test
    other = replace(dataset, ratings=replace(ratings, indices=items, times=times))
    evaluator = Evaluator.of(other, Part.TEST, 20, include_rated=include_rated)
    again = scorer(name, other, include_rated).rank(evaluator.users, 99, evaluator.candidates)
    np.testing.assert_equal(vars(again), vars(lists))


def test_item_knn_without_shrinkage_is_the_cosine():
    inputs = shop("random").ratings
    knn = neighbours.item_knn_builder(inputs)({"neighbours": 99, "alpha": 0.5, "shrink": 0})
    expected = cosine_similarity(dense(inputs).T) * (1 - np.eye(ITEMS + 4))
    np.testing.assert_allclose(dense(knn.similarities), expected, atol=1e-5)


def test_content_sums_tf_idf_cosines_with_the_history():
    inputs, rng = shop("random").ratings, np.random.default_rng(0)
    tags = rng.random((ITEMS + 4, 9)) < np.linspace(0.1, 0.6, 9)
    features = CsrMatrix.from_coo(*tags.nonzero(), np.ones(tags.sum()), tags.shape)
    found = all_scores(
        neighbours.content_builder(features, inputs)({"idf_power": 1}), Users.new(inputs)
    )
    expected = dense(inputs) @ cosine_similarity(TfidfTransformer().fit_transform(tags))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_trending_knows_nothing_after_the_moment_of_asking():
    inputs = shop("latest").ratings
    query_time = np.array([1.6e9 + 20 * DAY])
    users = replace(Users.of(inputs, np.array([0])), query_time=query_time)
    found = all_scores(counts.trending_builder(inputs)({"half_life_days": 4}), users)[0]
    chosen_by_then = inputs.where(inputs.times <= query_time).column_counts > 0
    assert found[chosen_by_then].any()
    assert not found[~chosen_by_then].any()


def test_recency_halves_by_newer_entries_and_treats_a_basket_alike():
    times, weights = np.array([1.0, 2, 3, 3, 3]), np.array([1, 3, 1, 1, 1], np.float32)
    history = CsrMatrix(np.array([0, 5]), np.arange(5), np.ones(5), 5, times, weights)
    found = Recency(half_life=1, floor=0).weighted(history).values
    assert found.tolist() == [1 / 16, 2 / 8, 1 / 2, 1 / 2, 1 / 2]


@pytest.mark.parametrize("peak", [(0, 9), (4, 4), (8, 1)])
def test_the_search_finds_a_peak_on_either_side(peak):
    ranges = dict.fromkeys("ab", Range(range(10), 4))
    found = climb(lambda it: -abs(it["a"] - peak[0]) - abs(it["b"] - peak[1]), ranges)
    assert (found["a"], found["b"]) == peak


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("trending", "needs dates"),
        ("transitions", "dates or positions"),
        ("favourites", "--repeats"),
        ("content", "--titles"),
    ],
)
def test_a_method_names_what_the_data_lacks(club, name, cause):
    with pytest.raises(RbmrecError, match=cause):
        methods.check(name, club)
