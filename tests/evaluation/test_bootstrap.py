import numpy as np
import pytest

from rbmrec_cli.evaluation.bootstrap import differences, draws, intervals
from rbmrec_cli.evaluation.evaluator import Scores
from rbmrec_cli.evaluation.metrics import PerUser


def drawn(sums, counts=None, power=1.0):
    tally = PerUser(sums, np.ones(len(sums)) if counts is None else counts, power)
    return draws(Scores({"metric": tally.value()}, {"metric": tally}))


@pytest.mark.parametrize("users", [500, 50_000])
def test_the_interval_of_a_mean_is_the_normal_one(users):
    values = np.random.default_rng(0).normal(size=users)
    error = values.std() / users**0.5
    expected = values.mean() + np.array([-1.96, 1.96]) * error
    assert intervals(drawn(values))["metric"] == pytest.approx(expected, abs=0.3 * error)


def test_users_are_drawn_whole_however_many_ratings_they_have():
    squares = np.random.default_rng(0).random(200)
    few, many = drawn(squares, power=0.5), drawn(50 * squares, np.full(200, 50), 0.5)
    low, high = intervals(few)["metric"]
    assert low < squares.mean() ** 0.5 < high
    assert intervals(many)["metric"] == pytest.approx([low, high])


def test_pairing_finds_a_lead_that_separate_intervals_hide():
    rng = np.random.default_rng(0)
    values = rng.normal(size=400)
    ours, theirs = drawn(values + rng.normal(0.02, 0.01, 400)), drawn(values)
    assert intervals(ours)["metric"][0] < intervals(theirs)["metric"][1]
    assert differences(ours, theirs)["metric"] == pytest.approx([0.019, 0.021], abs=0.002)
    assert differences(ours, ours)["metric"] == [0, 0]


def test_a_metric_that_is_missing_has_no_interval():
    assert intervals(drawn(np.zeros(3), np.zeros(3))) == {}
    assert differences(drawn(np.ones(3)), draws(Scores({"metric": None}, {}))) == {}
