from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from rbmrec_cli.baselines import fitting
from rbmrec_cli.baselines.methods import METHODS, FitOptions, contenders, fit, simple
from rbmrec_cli.baselines.simple import Constant
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.store.home import Home


@pytest.fixture(scope="module")
def dataset():
    """With all that any method needs."""
    entries = synthetic(150, 60, 3000)
    times = 1.6e9 + 3600 * np.arange(len(entries[0]))
    catalogue = Catalogue.of([str(n) for n in range(60)], genres=["a", "b", "c"] * 20)
    facts = {"catalogue": catalogue, "has_dates": True, "repeats": True, "features": True}
    return dataset_of("small", *entries, times, ratios=(80, 10, 10), **facts)


def fitted(method, dataset, part=Part.TEST, **options):
    return fit(method, dataset, part, FitOptions(**options))


def is_plausible(method, found):
    """On `dataset` a constant has an RMSE of up to 0.94, and a random order an nDCG near 0.13."""
    if found["rmse"] is not None:
        return 0.75 < found["rmse"] < (0.87 if method in ("bias", "als", "mf") else 0.96)
    return found["ndcg@10"] > (0.16 if method == "transitions" else 0.27)


def test_known_answers_on_ml_100k(cli, real_data):
    cli("prepare", real_data / "ml-100k.zip", "--fold", "u1", "--name", "u1")
    dataset = Home().datasets.load("u1")
    evaluator = Evaluator.of(dataset, Part.TEST)
    scores = {name: evaluator.evaluate(fitted(name, dataset).scorer) for name in simple(dataset)}
    known = {"constant": 1.3322, "user-mean": 1.1300, "item-mean": 1.0679}
    assert {name: scores[name].metrics["mse"] for name in known} == pytest.approx(known, abs=5e-5)
    always_like = scores["constant"].per_user["like_error"]
    assert always_like.value() == pytest.approx(0.1792, abs=1e-4)
    assert np.mean(always_like.sums / always_like.counts) == pytest.approx(0.159, abs=5e-4)


def test_the_constant_suits_the_scale_unless_it_is_given(dataset):
    users, items, stars = synthetic(50, 30, 500)
    tens = dataset_of("tens", users, items, 2 * stars, ratios=(100, 0, 0))
    assert fitted("constant", dataset).settings == {"value": 3.5}
    assert fitted("constant", dataset, value=2).settings == {"value": 2}
    assert fitted("constant", tens).settings == {"value": pytest.approx(2 * stars.mean())}


def test_mf_has_the_factors_asked_for(dataset):
    assert fitted("mf", dataset, Part.VALID, factors=3, epochs=1).scorer.items.shape[1] == 3


@pytest.mark.parametrize("method", ["mf", "autoencoder"])
def test_the_epoch_kept_is_the_best_on_validation(dataset, method):
    row = fitted(method, dataset, Part.VALID, epochs=4)
    assert len(row.curve) == 4
    assert row.settings["epochs"] == np.argmin(row.curve) + 1
    assert Evaluator.of(dataset, Part.VALID).evaluate(row.scorer).metrics["rmse"] == min(row.curve)
    assert fitted(method, dataset, Part.VALID, epochs=1, seed=1).curve[0] != row.curve[0]


def test_learning_stops_when_validation_stalls_and_is_redone_with_it_for_a_test(dataset):
    mean, sizes = dataset.part(Part.VALID).values.mean(), []

    def learn(inputs):
        sizes.append(inputs.size)
        return (Constant(mean + 0.1 * (epoch - 3)) for epoch in count(1))

    best = fitting.best_epoch(learn, dataset, Part.TEST, None)
    assert (best.epochs, best.scorer.value) == (3, mean)
    assert len(best.curve) == 3 + fitting._PATIENCE
    assert sizes == [dataset.part(Part.TRAIN).size, dataset.before(Part.TEST).size]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_works_without_validation(dataset, method):
    whole = replace(dataset, parts=np.where(dataset.parts == Part.VALID, 0, dataset.parts))
    found = Evaluator.of(whole, Part.TEST).evaluate(fitted(method, whole, epochs=1).scorer).metrics
    assert is_plausible(method, found)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_copes_with_entries_that_are_seen_but_not_rated(dataset, method):
    values = np.where(np.arange(dataset.ratings.size) % 3, dataset.ratings.values, np.nan)
    holed = replace(dataset, ratings=dataset.ratings.with_values(values))
    found = Evaluator.of(holed, Part.TEST).evaluate(fitted(method, holed, epochs=1).scorer).metrics
    assert is_plausible(method, found)


@pytest.mark.parametrize("levels", [(0, 1), (-1, 1), (4, 5), range(11), range(-10, 11)], ids=str)
def test_the_baselines_hold_on_any_scale(levels):
    users, items, stars = synthetic(200, 40, 4000)
    places = np.argsort(np.argsort(stars + np.random.default_rng(0).random(len(stars))))
    values = np.array(levels)[places * len(levels) // len(stars)]
    dataset = dataset_of("scaled", users, items, values, ratios=(70, 10, 20))
    evaluator = Evaluator.of(dataset, Part.TEST)
    names = "constant", "bias", "mf", "popular", "ease"
    constant, bias, mf, popular, ease = (
        evaluator.evaluate(fitted(name, dataset, epochs=8).scorer).metrics for name in names
    )
    assert constant["rmse"] == pytest.approx(evaluator.rated.values.std(), rel=0.02)
    for found in (bias, mf):
        assert found["rmse"] < 0.92 * constant["rmse"]
        assert found["like_error"] <= 0.8 * constant["like_error"]
    assert ease["ndcg@10"] > popular["ndcg@10"] > 0.27


def test_implicit_data_has_the_rankers_only():
    clicks = dataset_of("clicks", *synthetic(100, 50, 1500, stars=False))
    assert (simple(clicks), contenders(clicks)) == (["popular"], ["popular", "item-knn", "ease"])
    with pytest.raises(RbmrecError, match="Use popular or ease"):
        fit("mf", clicks, Part.TEST, FitOptions())


def test_an_unknown_method_lists_the_known(dataset):
    with pytest.raises(UsageError, match="user-mean, item-mean"):
        fit("svd", dataset, Part.TEST, FitOptions())
