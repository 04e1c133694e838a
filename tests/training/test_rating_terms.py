"""Item features and recent ratings correct a predicted rating, where validation bears them out."""

from dataclasses import replace

import numpy as np
import pytest

from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.trainer import train

USERS, ITEMS, LENGTH, GENRES = 300, 1500, 30, 5
IDLE_RBM = Config.of(members="users", hidden=4, epochs=1, lr=1e-9)


def ratings_with(planted):
    """An item has too few ratings to be known by them, so only what is planted can be foretold."""
    rng, users = np.random.default_rng(0), np.arange(USERS).repeat(LENGTH)
    items = rng.random((USERS, ITEMS)).argsort()[:, :LENGTH].ravel()
    times, genres = np.tile(np.arange(LENGTH), USERS), items % GENRES
    effect = {
        None: 0,
        "item_prior": np.linspace(-1, 1, GENRES)[genres],
        "feature_bias": rng.standard_normal((USERS, GENRES))[users, genres],
        "drift": rng.standard_normal((USERS, 2))[users, 1 * (times > LENGTH / 3)],
    }[planted]
    stars = np.round(3 + effect + 0.6 * rng.standard_normal(len(users))).clip(1, 5)
    ids = [str(n + 1) for n in range(ITEMS)]
    catalogue = Catalogue.of(ids, ids, [f"genre {n % GENRES}" for n in range(ITEMS)])
    return dataset_of(
        "planted", users, items, stars, times, split="latest", ratios=(70, 15, 15),
        catalogue=catalogue, features=True,
    )  # fmt: skip


@pytest.mark.parametrize("planted", ["item_prior", "feature_bias", "drift"])
def test_a_planted_term_lowers_the_test_error(planted):
    dataset = ratings_with(planted)
    scorer = train(dataset, IDLE_RBM).model.scorer(dataset, Part.TEST)
    blend, evaluator = scorer.model.blend, Evaluator.of(dataset, Part.TEST)
    without = replace(blend, rating_term_weights=blend.rating_term_weights | {planted: 0})
    ours, plain = (evaluator.evaluate(it).metrics for it in (scorer, scorer.with_blend(without)))
    assert ours["rmse"] < 0.99 * plain["rmse"]


def test_terms_that_add_nothing_are_not_kept():
    assert train(ratings_with(None), IDLE_RBM).model.rating_terms == {}


def test_the_feature_bias_follows_its_definition():
    dataset = ratings_with("feature_bias")
    scorer = train(dataset, IDLE_RBM).model.scorer(dataset, Part.TEST)
    evaluator = Evaluator.of(dataset, Part.TEST, 3)
    query, asked = scorer.query(evaluator.users), evaluator.rated
    had = query.residuals
    alike = (asked.rows[:, None] == had.rows) & (
        (asked.indices[:, None] - had.indices) % GENRES == 0
    )
    expected = alike @ had.values / (alike.sum(1) + 3)
    assert scorer.shifts(query, asked, "feature_bias") == pytest.approx(expected, abs=1e-5)
