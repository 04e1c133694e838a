"""What every Scorer does, the baselines and the RBMs alike."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from rbmrec_cli.baselines.methods import METHODS, FitOptions, fit
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.synthetic import GENRES, genre_of
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.trainer import train

SMALL = {"hidden": 48, "batch_size": 10}
MODELS = {
    "rbm": Config.of(),
    "rbm-fast": Config.of("fast", batch_size=10),
    "rbm-users": Config.of(members=("users",), epochs=15, **SMALL),
    "rbm-items": Config.of(members=("items",), epochs=20, **SMALL),
    "rbm-choice": Config.of(members=("choice",), epochs=15, **SMALL),
    "rbm-binary": Config.of("binary", hidden=32, batch_size=20, k=1, epochs=30),
    "rbm-dense": Config.of("dense", hidden=32, batch_size=20, epochs=20),
    "rbm-softmax": Config.of("softmax", hidden=32, batch_size=20, epochs=15),
}
# The others need dates, repeats or features: see tests/baselines/test_counting.py.
BASELINES = [it for it in METHODS if it not in ("trending", "transitions", "favourites", "content")]
BASELINES.remove("ease-top")  # which is `ease`, on so few items
SCORERS = [*BASELINES, *MODELS]
RATERS = [name for name in SCORERS if name not in ("popular", "ease", "item-knn", "rbm-choice")]
RANKERS = [name for name in SCORERS if name not in ("constant", "user-mean", "als")]
# Each scorer, and the simpler one that it must beat.
RATES_BETTER = {
    "user-mean": "constant",
    "item-mean": "constant",
    "bias": "item-mean",
    "rbm-binary": "constant",
    "rbm-softmax": "item-mean",
    **dict.fromkeys(
        ["als", "mf", "autoencoder", "rbm", "rbm-fast", "rbm-users", "rbm-items"], "bias"
    ),
}
CHOOSERS = ["ease", "item-knn", "rbm", "rbm-fast", "rbm-choice"]


def build(name, dataset, epochs=None):
    if name in METHODS:
        return fit(name, dataset, Part.TEST, FitOptions(epochs=epochs or 20)).scorer
    config = replace(MODELS[name], epochs=epochs) if epochs else MODELS[name]
    return train(dataset, config).model.scorer(dataset, Part.TEST)


@pytest.fixture(scope="module")
def scorer(planted):
    return cache(lambda name: build(name, planted))


@pytest.fixture(scope="module")
def evaluator(planted):
    return Evaluator.of(planted, Part.TEST)


@pytest.mark.parametrize(("name", "simpler"), RATES_BETTER.items())
def test_planted_taste_is_found_in_the_ratings(scorer, evaluator, name, simpler):
    ours, theirs = (evaluator.evaluate(scorer(it)).metrics["rmse"] for it in (name, simpler))
    assert ours < 0.97 * theirs


@pytest.mark.parametrize("name", CHOOSERS)
def test_planted_taste_is_found_in_the_choices(scorer, evaluator, name):
    ours, theirs = (evaluator.evaluate(scorer(it)).metrics["ndcg@10"] for it in (name, "popular"))
    assert ours > 1.8 * theirs


def test_the_dense_rbm_finds_what_is_popular(scorer, evaluator):
    ours, theirs = (
        evaluator.evaluate(scorer(it)).metrics["ndcg@10"] for it in ("rbm-dense", "popular")
    )
    assert ours > 0.95 * theirs


@pytest.mark.parametrize("name", CHOOSERS)
def test_a_newcomer_who_loves_a_genre_gets_more_of_it(scorer, planted, sparse, name):
    genres, wanted = genre_of(np.arange(planted.ratings.n_columns)), np.arange(len(GENRES))[:, None]
    histories = 5 * (genres == wanted) * (np.arange(len(genres)) < len(genres) / 2)
    lists = scorer(name).rank(Users.new(sparse(histories)), 3)
    assert np.mean(genres[lists.items] == wanted) > 3 / len(GENRES)


@pytest.mark.parametrize("name", SCORERS)
def test_an_empty_history_works(scorer, planted, sparse, name):
    width = planted.ratings.n_columns
    nobody = Users.new(sparse(np.zeros((1, width))))
    forecast = scorer(name).predict(nobody, sparse(np.ones((1, width))))
    lists = scorer(name).rank(nobody, 10)
    assert (forecast is not None, lists is not None) == (name in RATERS, name in RANKERS)
    if forecast:
        assert forecast.ratings.shape == (width,)
        assert np.isfinite(forecast.ratings).all()
    if lists:
        assert len(set(lists.items[lists.filled])) == 10


@pytest.mark.parametrize("name", RANKERS)
def test_a_list_has_every_item_but_the_history_best_first(scorer, evaluator, name):
    users, width = evaluator.users.take(np.array([3])), evaluator.held_out.n_columns
    lists = scorer(name).rank(users, width + 5)
    assert sorted([*lists.items[lists.filled], *users.histories.indices]) == list(range(width))
    assert (np.diff(lists.scores[lists.filled]) <= 0).all()


@pytest.mark.parametrize("new", [False, True], ids=["known", "new"])
@pytest.mark.parametrize("name", SCORERS)
def test_blocks_of_users_score_as_single_users_do(scorer, planted, name, new):
    few = Evaluator.of(planted, Part.TEST, 6)
    users = Users.new(few.users.histories) if new else few.users
    singles = [(users.take(row), few.held_out.take(row)) for row in np.arange(6)[:, None]]
    if name in RATERS:
        alone = np.hstack([scorer(name).predict(*single).ratings for single in singles])
        together = scorer(name).predict(users, few.held_out).ratings
        np.testing.assert_allclose(together, alone, atol=1e-4)
    if name in RANKERS:
        alone = np.vstack([scorer(name).rank(user, 5).scores for user, _ in singles])
        np.testing.assert_allclose(scorer(name).rank(users, 5).scores, alone, atol=1e-4)


@pytest.mark.parametrize("name", [*BASELINES, "rbm"])
def test_the_test_ratings_change_no_answer(planted, evaluator, name):
    ratings = planted.ratings
    flipped = np.where(planted.parts == Part.TEST, 6 - ratings.values, ratings.values)
    other = replace(planted, ratings=ratings.with_values(flipped))
    ours, theirs = (
        evaluator.predict(build(name, dataset, epochs=2)) for dataset in (planted, other)
    )
    np.testing.assert_equal(vars(ours), vars(theirs))
