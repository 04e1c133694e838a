"""What is saved has been checked, and odd data never gives a model far worse than the averages."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import rbmrec_cli
from rbmrec_cli.baselines import methods
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.training import soundness, trainer
from rbmrec_cli.training.config import Config

MEMBERS = ["users", "items", "choice", "next"]
SETTINGS = {"members": MEMBERS, "hidden": 16, "max_epochs": 3}


@pytest.fixture(scope="module")
def model(club):
    return trainer.train(club, Config.of(**SETTINGS)).model


def spoilt(model, name, size=30):
    """With one member's visible biases upside down, and far too large."""
    member = model.members[name]
    member = replace(member, weights=member.weights | {"b": -size * (member.weights["b"] + 1) ** 3})
    return replace(model, members=model.members | {name: member})


def scores(dataset, scorer):
    return Evaluator.of(dataset, Part.TEST).evaluate(scorer).metrics


def bias_scores(dataset):
    return scores(dataset, methods.fit("bias", dataset, Part.TEST, methods.FitOptions()).scorer)


def test_a_sound_model_passes_untouched(club, model):
    checked, notes = soundness.checked(model, {}, model.observed(club, Part.TEST), MatrixOps())
    assert (checked.members, checked.blend, notes) == (model.members, model.blend, [])


@pytest.mark.parametrize("name", MEMBERS)
def test_an_unsound_member_gets_its_earlier_weights_or_else_no_say(club, model, name):
    bad, inputs = spoilt(model, name), model.observed(club, Part.TEST)
    restored, (note,) = soundness.checked(bad, model.members, inputs, MatrixOps())
    assert (restored.members, restored.blend) == (model.members, model.blend)
    assert f"The {name} RBM" in note and "earlier weights" in note

    silenced, (note,) = soundness.checked(bad, bad.members, inputs, MatrixOps())
    assert "left out" in note
    worse = spoilt(silenced, name, size=1)
    ours, same = (scores(club, it.scorer(club, Part.TEST)) for it in (silenced, worse))
    assert ours == pytest.approx(same, abs=1e-3)
    assert ours["rmse"] < bias_scores(club)["rmse"]


@pytest.mark.parametrize("seed", range(5))
def test_a_random_ranker_is_unsound(club, model, seed):
    member, rng = model.members["choice"], np.random.default_rng(seed)
    noise = {name: rng.standard_normal(it.shape, "f4") for name, it in member.weights.items()}
    random = replace(model, members={"choice": replace(member, weights=noise)})
    assert [*soundness.unsound(random, model.observed(club, Part.TEST), MatrixOps())] == ["choice"]


@pytest.mark.parametrize("refit", [False, True])
def test_the_weights_after_the_last_update_are_the_ones_checked(club, monkeypatch, refit):
    monkeypatch.setattr(trainer, "continued", lambda model, *_: spoilt(model, "items"))
    notes = []
    given = SETTINGS | {"members": "items", "refit": refit}
    model = rbmrec_cli.train(club, note=notes.append, **given).stored.model
    assert any("items RBM's last weights are unsound" in note for note in notes)
    assert scores(club, model.scorer(club, Part.TEST))["rmse"] < 1.02 * bias_scores(club)["rmse"]


def degenerate(kind, users, items, seed):
    rng = np.random.default_rng(seed)
    chances = np.full((users, 1), 0.6)
    if kind == "one heavy user":
        chances[0], chances[1:] = 1, 2 / items
    rows, columns = (rng.random((users, items)) < chances).nonzero()
    values = rng.integers(1, 6, len(rows))
    if kind == "one rare level":
        values = np.where(np.arange(len(rows)) < 1 + seed % 3, 1, 5)
    elif kind == "two levels":
        values = np.where(rng.random(len(rows)) < rng.choice([0.02, 0.5]), 4, 5)
    elif kind == "constant for each user":
        values = rng.integers(1, 6, users)[rows]
    elif kind == "constant":
        values = np.full(len(rows), 3)
    return dataset_of(kind, rows, columns, values, ratios=(70, 10, 20), seed=seed)


KINDS = ["one rare level", "two levels", "one heavy user", "constant for each user", "constant"]


@settings(max_examples=15)
@example("one rare level", 120, 50, 0)
@given(st.sampled_from(KINDS), st.integers(6, 60), st.integers(6, 40), st.integers(0, 1000))
def test_on_degenerate_data_the_rmse_is_never_much_worse_than_bias(kind, users, items, seed):
    dataset = degenerate(kind, users, items, seed)
    model = trainer.train(dataset, Config.of(max_epochs=8)).model
    ours = scores(dataset, model.scorer(dataset, Part.TEST))
    if dataset.scale is None:  # nothing to predict, but still something to list
        assert ours["rmse"] is None and 0 <= ours["ndcg@10"] <= 1
    else:
        assert ours["rmse"] <= 1.1 * bias_scores(dataset)["rmse"] + 0.03
