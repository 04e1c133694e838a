import numpy as np
import pytest

import rbmrec_cli
from rbmrec_cli import prepare
from rbmrec_cli.baselines import methods
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.jobs.crossval import random_folds, rolling_windows
from rbmrec_cli.store.home import Home

QUICK = ("--hidden", 4, "--epochs", 1)


@pytest.fixture(scope="module")
def log():
    """Every pair twice, on one of 50 days each time."""
    users, items, stars = (np.tile(it, 2) for it in synthetic(60, 30, 600))
    times = 1.6e9 + 86_400 * np.random.default_rng(0).integers(50, size=len(users))
    return dataset_of("log", users, items, stars, times, split="time", has_dates=True, repeats=True)


def bias_rmse(fold):
    bias = methods.fit("bias", fold, Part.TEST, methods.FitOptions()).scorer
    return Evaluator.of(fold, Part.TEST).evaluate(bias).metrics["rmse"]


def test_random_folds_test_each_entry_once_and_keep_repeats_together(log):
    folds = list(random_folds(log, 4, seed=0))
    assert (sum(fold.parts == Part.TEST for fold in folds) == 1).all()
    for fold in folds:
        assert not np.isin(fold.part(Part.TEST).keys, fold.before(Part.TEST).keys).any()
        assert fold.split_sizes()["valid"] > 0
    assert (folds[0].parts != next(random_folds(log, 4, seed=1)).parts).any()


def test_a_rolling_window_follows_all_that_is_learnt_from(log):
    tested = []
    for window in rolling_windows(log, 3):
        train, valid, test = (window.part(part).times for part in Part)
        assert train.max() < valid.min() <= valid.max() < test.min()
        assert window.ratings.size == (log.ratings.times <= test.max()).sum()
        tested += test.tolist()
    assert sorted(tested) == sorted(log.ratings.times[log.ratings.times >= min(tested)])
    assert len(tested) == pytest.approx(0.75 * log.ratings.size, rel=0.05)


def test_the_model_and_the_baselines_are_summed_up_over_the_same_folds(cli, prepared_club):
    report = cli.json("crossval", "--folds", 2, "--seeds", 2, "--baselines", "bias", *QUICK)
    runs = [(row["seed"], row["fold"], row["name"]) for row in report["folds"]]
    assert runs == [(s, f, name) for s in (0, 1) for f in (1, 2) for name in ("rbmrec", "bias")]
    rmses = [bias_rmse(fold) for seed in (0, 1) for fold in random_folds(prepared_club, 2, seed)]
    model, bias = report["summary"]
    assert bias["mean"]["rmse"] == pytest.approx(np.mean(rmses))
    assert bias["sd"]["rmse"] == pytest.approx(np.std(rmses, ddof=1))
    own = [row["metrics"]["rmse"] for row in report["folds"] if row["name"] == "rbmrec"]
    assert model["mean"]["rmse"] == pytest.approx(np.mean(own)) and own != pytest.approx(rmses)
    assert np.mean(own) == pytest.approx(np.mean(rmses), rel=0.1)
    assert not Home().models.infos()


def test_python_gives_what_the_command_does(cli, log):
    Home().datasets.save(log)
    result = rbmrec_cli.crossval(log, folds=2, baselines=["bias"], top=[5], hidden=4, epochs=1)
    flags = "--data", "log", "--folds", 2, "--baselines", "bias", "--top", 5
    assert result.document == cli.json("crossval", *flags, *QUICK)
    means = result.to_frame().groupby("name")["rmse"].mean().to_dict()
    assert means == pytest.approx({name: own["rmse"] for name, own in result.mean.items()})
    with pytest.raises(rbmrec_cli.RbmrecError, match="`folds` must be a whole number"):
        rbmrec_cli.crossval(log, folds="many")


def test_data_split_by_time_has_rolling_windows(cli, log):
    Home().datasets.save(log)
    flags = "--data", "log", "--folds", 2, "--baselines", "favourites", "--include-rated"
    assert "2 rolling windows" in cli("crossval", *flags, *QUICK).stdout
    assert "too few dates" in cli.error("crossval", "--data", "log", "--folds", 60)
    assert "--folds must be" in cli.error("crossval", "--data", "log", "--folds", 1, code=2)


def test_bias_is_near_surprises_published_figure_on_ml_100k(real_data):
    folds = random_folds(prepare(real_data / "ml-100k.zip"), 5, seed=0)
    assert np.mean([bias_rmse(fold) for fold in folds]) == pytest.approx(0.944, abs=0.005)
