from dataclasses import replace

import numpy as np
import pytest

from rbmrec_cli.baselines.simple import Constant, Popular
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.lists import NOTHING
from rbmrec_cli.model.scorer import PredictedRatings, Scorer


def entries(ratings, indices=None):
    rows = ratings.rows if indices is None else indices[ratings.rows]
    return set(zip(rows.tolist(), ratings.indices.tolist(), ratings.values.tolist(), strict=True))


class Spy(Popular):
    """Keeps all that it is shown."""

    def __init__(self, inputs):
        super().__init__(inputs)
        self.shown, self.asked = set(), []

    def predict(self, users, pairs):
        self.shown |= entries(users.histories, users.indices)
        self.asked += pairs.values.tolist()
        return PredictedRatings(np.zeros(pairs.size))

    def rank(self, users, top, candidates):
        self.shown |= entries(users.histories, users.indices)
        return super().rank(users, top, candidates)


@pytest.mark.parametrize("part", [Part.VALID, Part.TEST])
def test_a_scorer_is_shown_the_ratings_before_the_part_and_no_others(planted, part):
    spy, held_out = Spy(planted.before(part)), planted.part(part)
    Evaluator.of(planted, part).evaluate(spy)
    assert spy.shown == {it for it in entries(planted.before(part)) if held_out.lengths[it[0]]}
    assert len(spy.asked) == held_out.size
    assert np.isnan(spy.asked).all()


def test_a_scorer_that_knows_the_answers_gets_full_marks(planted):
    held_out = planted.part(Part.TEST)
    truth = np.zeros((held_out.n_rows, held_out.n_columns), np.float32)
    truth[held_out.rows, held_out.indices] = held_out.values

    class Oracle(Scorer):
        def predict(self, users, pairs):
            return PredictedRatings(truth[users.indices[pairs.rows], pairs.indices])

        def rank(self, users, top, candidates):
            return candidates.best(truth[users.indices], users, top)

    found = Evaluator.of(planted, Part.TEST).evaluate(Oracle()).metrics
    assert [found[name] for name in ("rmse", "ndcg@10", "map@10")] == pytest.approx([0, 1, 1])


def test_predictions_are_clipped_to_the_scale(planted):
    evaluator = Evaluator.of(planted, Part.TEST)
    assert evaluator.evaluate(Constant(99)).metrics == evaluator.evaluate(Constant(5)).metrics


def test_a_sample_is_fixed_and_keeps_each_users_own_rows(planted):
    sample, again = (Evaluator.of(planted, Part.VALID, 50) for _ in range(2))
    assert len(sample.users) == 50
    assert np.array_equal(sample.users.indices, again.users.indices)
    assert entries(sample.held_out, sample.users.indices) < entries(planted.part(Part.VALID))


def test_implicit_data_has_ranking_metrics_only():
    dataset = dataset_of("clicks", *synthetic(100, 50, 1500, stars=False))
    evaluator = Evaluator.of(dataset, Part.TEST)
    found = evaluator.evaluate(Popular(dataset.before(Part.TEST))).metrics
    assert evaluator.relevant.size == dataset.split_sizes()["test"]
    assert found["rmse"] is None
    assert found["ndcg@10"] == pytest.approx(0.4412, abs=1e-3)


def small_log(split="leave-one-out", **facts):
    """User 0 takes the items 0 1 2 0, and user 1 takes 1 2 0 3, at the times 1 to 8."""
    users, items = np.repeat([0, 1], 4), np.array([0, 1, 2, 0, 1, 2, 0, 3])
    entries = users, items, np.full(8, np.nan), np.arange(1, 9)
    return dataset_of("log", *entries, split=split, ratios=(50, 25, 25), repeats=True, **facts)


def test_a_repeat_is_relevant_only_where_it_may_be_listed():
    dataset = small_log(new_items=2)
    popular = Popular(dataset.before(Part.TEST))
    new, both = (Evaluator.of(dataset, Part.TEST, include_rated=it) for it in (False, True))
    assert (new.ranked.tolist(), both.ranked.tolist()) == ([1], [0, 1])
    assert new.lists(popular, 2).tolist() == [[NOTHING, NOTHING], [3, NOTHING]]
    found = both.evaluate(popular, 1, 6).metrics
    assert (found["hit_rate@1"], found["mrr@6"], found["coverage@6"]) == (0.5, (1 + 1 / 4) / 2, 1)


def test_a_pair_that_is_held_out_twice_counts_once():
    dataset = replace(small_log(), parts=np.array([2, 0, 0, 2, 0, 0, 0, 0]))
    assert Evaluator.of(dataset, Part.TEST).chosen.indices.tolist() == [0]


def test_users_ask_at_their_last_input_or_at_the_cut():
    by_user, by_time = small_log(has_dates=True), small_log("time", has_dates=True)
    assert Evaluator.of(by_user, Part.VALID).users.query_time.tolist() == [2, 6]
    assert Evaluator.of(by_user, Part.TEST).users.query_time.tolist() == [3, 7]
    assert Evaluator.of(by_time, Part.TEST).users.query_time is None
    assert Evaluator.of(small_log(), Part.TEST).users.query_time is None


def test_new_items_are_ranked_among_themselves():
    dataset = dataset_of("cold", *synthetic(100, 50, 1500), split="new-items", ratios=(80, 10, 10))
    lists = Evaluator.of(dataset, Part.TEST).lists(Popular(dataset.before(Part.TEST)))
    assert set(lists.ravel()) == {*dataset.part(Part.TEST).indices, NOTHING}


def test_new_users_are_strangers_with_the_rest_of_their_entries_as_input():
    dataset = dataset_of("cold", *synthetic(100, 50, 1500), split="new-users")
    evaluator = Evaluator.of(dataset, Part.TEST)
    inputs, held_out = evaluator.users.histories, evaluator.held_out
    assert (evaluator.users.indices == UNKNOWN).all()
    assert inputs.size + held_out.size == dataset.split_sizes()["test"]
    assert not entries(inputs) & entries(held_out)


def test_an_empty_part_has_no_metrics(planted):
    whole = replace(planted, parts=np.zeros_like(planted.parts))
    assert set(Evaluator.of(whole, Part.TEST).evaluate(Spy(whole.ratings)).metrics.values()) == {
        None
    }
