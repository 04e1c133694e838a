"""A ranker or a term gets the weight that it earns on validation."""

from dataclasses import replace

import numpy as np
import pytest

from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.model.terms.trend import DAY
from rbmrec_cli.training import fit_ranking
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.fit_ranking import Regression
from rbmrec_cli.training.trainer import train

PLANTED = np.array([1.5, 0.7, 0.0, -0.8])
IDLE_RBM = Config.of(members="next", hidden=4, epochs=1, next_lr=1e-9)


@pytest.fixture(scope="module")
def regression():
    """Each user's hit is drawn from the softmax of the planted weights, over the filled places."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((1500, 12, len(PLANTED)), np.float32)
    filled = np.arange(12) < rng.integers(2, 13, (1500, 1))
    features[~filled] = 50
    drawn = np.where(filled, features @ PLANTED + rng.gumbel(size=filled.shape), -np.inf).argmax(1)
    targets = np.eye(12, dtype=np.float32)[drawn]
    return Regression(features, filled, targets, np.full(4, 0.5), signed=PLANTED < 0)


def test_the_planted_weights_are_found_and_a_useless_term_gets_none(regression):
    weights = regression.pruned(optional=np.ones(4, bool))
    assert weights == pytest.approx(PLANTED, abs=0.12)
    assert weights[2] == 0


def test_a_weight_goes_below_0_only_where_it_may(regression):
    weights = replace(regression, signed=np.zeros(4, bool)).pruned(optional=np.zeros(4, bool))
    assert weights[3] == 0 and weights[0] > 1


def blend_of(planted):
    """Each user takes twelve of 200 items within a year: at random, but for what is planted."""
    rng, shape = np.random.default_rng(0), (400, 12)
    days, items = np.sort(rng.uniform(0, 365, shape)), rng.integers(200, size=shape)
    for step in range(1, 12):
        drawn = {
            "links": (items[:, step - 1] + 1) % 200,
            "trend": days[:, step] // 92 * 10 + rng.integers(10, size=400),
            "repeats": items[np.arange(400), rng.integers(step, size=400)],
        }[planted]
        items[:, step] = np.where(rng.random(400) < 0.4, drawn, items[:, step])
    dataset = dataset_of(
        planted, np.arange(400).repeat(12), items.ravel(), np.full(items.size, np.nan),
        days.ravel() * DAY, split="time", ratios=(82, 13, 5), has_dates=True, repeats=True,
    )  # fmt: skip
    return train(dataset, IDLE_RBM).model.blend


@pytest.mark.parametrize(
    ("planted", "useless"), [("links", "trend"), ("trend", "repeats"), ("repeats", "trend")]
)
def test_a_term_has_weight_where_the_data_has_its_pattern_and_none_elsewhere(planted, useless):
    blend = blend_of(planted)
    assert blend.repeat_ranking[planted] > 0.1 and blend.repeat_ranking[useless] == 0
    assert blend.ranking["repeats"] == 0  # in lists that may hold none


def test_a_huge_catalogue_is_searched_for_fewer_users_who_still_find_the_term(monkeypatch):
    searched, pool = [], fit_ranking._pool

    def counted(scorer, evaluator, rows, names):
        searched.append(len(rows))
        return pool(scorer, evaluator, rows, names)

    monkeypatch.setattr(fit_ranking, "_pool", counted)
    monkeypatch.setattr(fit_ranking, "_LEAST_USERS", 1)
    monkeypatch.setattr(fit_ranking, "_CELLS", 200 * 150)
    assert blend_of("links").ranking["links"] > 0.5
    assert 75 <= max(searched) <= 150
