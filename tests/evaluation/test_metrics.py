import numpy as np
import pytest
from sklearn import metrics as reference

from rbmrec_cli.data.scale import Scale
from rbmrec_cli.evaluation import metrics
from rbmrec_cli.evaluation.evaluator import Evaluator, Predictions
from rbmrec_cli.model.lists import NOTHING
from rbmrec_cli.model.scorer import Users

SHAPE = 60, 40


@pytest.fixture
def truth():
    rng = np.random.default_rng(0)
    return rng.integers(1, 6, SHAPE) * (rng.random(SHAPE) < rng.random((SHAPE[0], 1)) ** 2)


@pytest.fixture
def evaluator(truth, sparse):
    return Evaluator(Users.new(sparse(np.zeros(SHAPE))), sparse(truth), Scale(1, 5, 3, 4))


def test_rating_metrics_agree_with_scikit_learn(evaluator):
    stars = evaluator.rated.values
    guesses = np.random.default_rng(1).uniform(1, 5, len(stars))
    ours = evaluator.score(Predictions(guesses, None, None)).metrics
    assert ours["rmse"] == pytest.approx(reference.root_mean_squared_error(stars, guesses))
    assert ours["mse"] == pytest.approx(reference.mean_squared_error(stars, guesses))
    assert ours["mae"] == pytest.approx(reference.mean_absolute_error(stars, guesses))
    assert ours["like_error"] == pytest.approx(reference.zero_one_loss(stars >= 3, guesses >= 2.5))
    assert ours["ndcg@10"] is None


@pytest.mark.parametrize(
    ("levels", "threshold"),
    [((0, 1), 0.5), ((-1, 1), 0), (range(11), 4.5), (range(-10, 11), -0.5), (range(1, 6), 2.5)],
)
def test_a_like_is_predicted_from_midway_between_two_levels(sparse, levels, threshold):
    values = np.array(levels, np.float32)
    truth = sparse(np.ones((1, len(values)))).with_values(values)
    evaluator = Evaluator(Users.new(truth.where(values > 99)), truth, Scale.of(values))
    guesses = threshold + 0.01 * np.sign(values - threshold)
    assert evaluator.score(Predictions(guesses, None, None)).metrics["like_error"] == 0


def test_a_binary_model_is_judged_by_its_probability_of_a_like(evaluator):
    ones = np.ones(evaluator.rated.size)
    ours = evaluator.score(Predictions(ones, 0.6 * ones, None)).metrics
    assert ours["like_error"] == pytest.approx(np.mean(evaluator.rated.values < 3))


@pytest.mark.parametrize("top", [1, 10, SHAPE[1]])
def test_ranking_metrics_agree_with_scikit_learn(evaluator, truth, top):
    scores = np.random.default_rng(1).random(SHAPE) + 0.1 * truth
    items = np.argsort(-scores)[:, :top]
    ours = evaluator.score(Predictions(None, None, items), top).metrics

    seekers = (truth >= 4).any(1)
    assert not seekers.all()
    liked, listed = truth[seekers] >= 4, (np.argsort(np.argsort(-scores)) < top)[seekers]
    expected = {
        "ndcg": reference.ndcg_score(liked, scores[seekers], k=top),
        "recall": reference.recall_score(liked, listed, average="samples"),
        "precision": reference.precision_score(liked, listed, average="samples"),
    }
    if top == SHAPE[1]:
        expected["map"] = reference.label_ranking_average_precision_score(liked, scores[seekers])
    assert {name: ours[f"{name}@{top}"] for name in expected} == pytest.approx(expected)


def test_average_precision_is_out_of_what_a_list_can_hold(sparse):
    per_user = metrics.ranking_metrics(
        np.array([[0, 5, 2]]), sparse(np.ones((1, 6)) - np.eye(6)[5]), 3
    )
    assert per_user["map@3"].value() == pytest.approx((1 + 2 / 3) / 3)


def test_the_end_of_a_short_list_is_no_hit_and_covers_nothing(sparse):
    items = np.array([[0, NOTHING], [1, NOTHING]])
    relevant = sparse(np.array([[0, 0, 1], [0, 1, 0]]))
    assert metrics.hits(items, relevant).tolist() == [[False, False], [True, False]]
    assert metrics.coverage(items, 4) == 0.5


@pytest.mark.parametrize(("metric", "best"), [("rmse", 0.1), ("ndcg@10", 0.9)])
def test_as_loss_sorts_the_best_first_and_the_missing_last(metric, best):
    ordered = sorted([None, 0.9, 0.1], key=lambda value: metrics.as_loss(metric, value))
    assert (ordered[0], ordered[-1]) == (best, None)
