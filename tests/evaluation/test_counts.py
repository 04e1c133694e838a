"""Transitions, trend and repeats, against loops over their definitions."""

import numpy as np
import pytest

from rbmrec_cli.data.csr import CsrMatrix, offsets
from rbmrec_cli.model import matrix_ops
from rbmrec_cli.model.terms import transitions
from rbmrec_cli.model.terms.repeats import own_counts
from rbmrec_cli.model.terms.trend import DAY, RecentCounts, best_half_life
from rbmrec_cli.training.engines.numba.matrix_ops import NumbaMatrixOps

ITEMS = 30


@pytest.fixture(scope="module")
def events():
    """Histories of up to 40 events, with repeats, on whole days."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 40, 25)
    times = np.concatenate([np.sort(rng.integers(0, 60, n)) for n in lengths]) * float(DAY)
    items = rng.integers(0, ITEMS - 1, len(times)).astype("i4")
    return CsrMatrix(offsets(lengths), items, np.ones(len(times), "f4"), ITEMS, times)


def dense(ratings):
    matrix = np.zeros((ratings.n_rows, ratings.n_columns))
    matrix[ratings.rows, ratings.indices] = ratings.values
    return matrix


@pytest.mark.parametrize(("ops", "block"), [(None, 50), (None, 10_000), (NumbaMatrixOps(), 1)])
def test_transitions_follow_their_definition(events, monkeypatch, ops, block):
    monkeypatch.setattr(matrix_ops, "_BLOCK_PAIRS", 31 * block)
    after = np.zeros((ITEMS, ITEMS))
    for span in events.spans():
        row = events.indices[span]
        for at, item in enumerate(row):
            for gap, later in enumerate(row[at + 1 : at + 16]):
                after[item, later] += (item != later) * 0.8**gap * len(row) ** -0.25
    counts = events.column_counts + 5.0
    expected = (after + 0.5 * after.T) * np.outer(counts**-0.6, counts**-0.3)
    assert dense(transitions.count_transitions(events, ops)) == pytest.approx(expected, rel=1e-5)

    kept = expected >= np.sort(expected)[:, -5:-4]
    assert dense(transitions.count_transitions(events, ops, kept=5)) == pytest.approx(
        expected * kept, rel=1e-5
    )


def test_a_baskets_entries_share_its_places():
    same = CsrMatrix(np.arange(5), np.arange(4, dtype="i4"), np.ones(4, "f4"), 4)
    history = CsrMatrix(np.array([0, 4]), same.indices, same.values, 4, np.array([1.0, 2, 2, 3]))
    followed = transitions.follow_transitions(
        same, history, np.array([1, 1, 1, 2]), decay=0.5, floor=0.1
    )
    assert followed.values == pytest.approx([0.225, 0.475, 0.475, 2.2])


def test_a_trend_counts_only_what_came_before(events):
    trend, days = RecentCounts.of(events, half_life=8), events.times / DAY

    def counts(day, among):
        return events.column_sums(among * 0.5 ** ((day - days) / 8))

    assert trend.at(None) == pytest.approx(counts(days.max(), True), rel=1e-5)
    assert RecentCounts.of(events, 8, past=False).at(None) == pytest.approx(
        trend.at(None), rel=1e-5
    )
    asked = trend.at(np.array([-5, 20, 21.5]) * DAY)
    assert not asked[0].any()
    assert asked[1] == pytest.approx(counts(20, days < 20), rel=1e-5)
    assert np.array_equal(asked[2], asked[1])


@pytest.mark.parametrize("query_time", [None, 70.0 * DAY])
def test_own_counts_halve_with_age(events, query_time):
    expected = np.zeros((events.n_rows, ITEMS))
    weights = 1 if query_time is None else 0.5 ** ((query_time - events.times) / (30 * DAY))
    np.add.at(expected, (events.rows, events.indices), weights)
    assert dense(own_counts(events, query_time, 30)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("width", [3, 10_000, 2**30])
def test_pairs_add_up_alike_in_matrices_of_any_size(width):
    rows, columns = np.array([2, 0, 2, 2, 0, 0]), np.array([1, 2, 0, 1, 1, 1])
    sums = CsrMatrix.summed(rows, columns, np.array([1, 2, 3, 4, 5, -5.0]), (4, width))
    assert (sums.indptr.tolist(), sums.indices.tolist()) == ([0, 1, 1, 3, 3], [2, 0, 1])
    assert sums.values.tolist() == [2, 3, 5]


@pytest.mark.parametrize("run", [1, 100])
def test_pairs_add_up_alike_in_any_order(run):
    rng, shape = np.random.default_rng(0), (20, 500)
    rows, columns = np.divmod(np.sort(rng.integers(10_000, size=(600 // run, run))).ravel(), 500)
    values, expected = rng.random(600), np.zeros(shape)
    np.add.at(expected, (rows, columns), values)
    assert dense(CsrMatrix.summed(rows, columns, values, shape)) == pytest.approx(expected)


@pytest.mark.parametrize(("season", "longest"), [(5, 3), (60, 30), (2000, 365)])
def test_the_trend_follows_the_pace_of_the_data(season, longest):
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(0, 10 * min(season, 100) - 0.1, 20_000))
    items = (days // season * 20 + rng.integers(40, size=len(days))).astype("i4")
    log = CsrMatrix(np.array([0, len(days)]), items, np.ones(len(days), "f4"), 300, days * DAY)
    assert longest / 5 <= best_half_life(log, 0.3) <= longest


def test_without_dates_what_ends_a_history_is_recent():
    items, times = np.array([0, 1, 2, 0, 1], "i4"), np.array([1.0, 2, 3, 1, 1])
    log = CsrMatrix(np.array([0, 3, 5]), items, np.ones(5, "f4"), 3, times)
    weights = np.array([0.25 + 0.5**0.5, 0.5 + 0.5**0.5, 1])
    assert RecentCounts.by_order(log, 1).at(None) == pytest.approx(5 * weights / weights.sum())
