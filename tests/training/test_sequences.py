"""The next RBM in whole runs, and in the commands that take a model."""

import shlex

import numba
import numpy as np
import pytest

import rbmrec_cli
from rbmrec_cli.data.synthetic import PARTS
from rbmrec_cli.jobs import train as workflow
from rbmrec_cli.model.scorer import UNRATED, Users
from rbmrec_cli.store.home import Home
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.trainer import train

SMALL = {"hidden": 24, "max_epochs": 4}
RATING, NEXT = {"lr", "weight_decay"}, {"next_lr", "next_dropout", "next_batch_size"}


def weights(model):
    (member,) = model.members.values()
    return np.concatenate([it.ravel() for _, it in sorted(member.weights.items())])


@pytest.fixture
def prepared(series):
    Home().datasets.save(series)
    Home().datasets.make_default(series.name)
    return series


def test_alone_it_learns_which_part_comes_next(series):
    scorer = rbmrec_cli.train(series, hidden=32, epochs=12).stored.scorer
    member, events = scorer.model.members["next"], series.ratings
    going_on = np.flatnonzero(events.indices[events.indptr[1:] - 1] % PARTS < PARTS - 1)
    query = scorer.query(Users.of(events, going_on))
    best = scorer.best(query, member.logits(query), 1, UNRATED).items[:, 0]
    assert np.mean(best == query.events.indices[query.events.indptr[1:] - 1] + 1) > 0.7


def test_the_same_seed_gives_the_same_weights_on_any_number_of_threads(shop):
    config = Config.of(members="next", k=2, hidden=24, epochs=1, batch_size=20)
    first = train(shop(), config).model
    numba.set_num_threads(2)
    try:
        second = train(shop(), config).model
    finally:
        numba.set_num_threads(1)
    assert np.array_equal(weights(first), weights(second)) and first.blend == second.blend


@pytest.mark.parametrize(
    "settings", [{}, {"method": "pcd", "members": "choice"}], ids=["cd", "pcd"]
)
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(prepared, monkeypatch, settings):
    """A kill leaves the run's file as it last was, with no chance to tidy up."""
    monkeypatch.setattr(workflow, "_SAVE_SECONDS", 0)
    path, saved = Home().runs.path("long"), []
    whole = rbmrec_cli.train(
        name="long", on_epoch=lambda _: saved.append(path.read_bytes()), **SMALL | settings
    ).stored
    Home().models.remove("long")
    path.write_bytes(saved[0])
    epochs = []
    resumed = rbmrec_cli.train(resume="long", on_epoch=epochs.append).stored
    assert epochs[0]["epoch"] == 2
    assert np.array_equal(weights(resumed.model), weights(whole.model))
    assert resumed.model.blend == whole.model.blend


@pytest.mark.parametrize(
    "setting",
    [
        {"next_lr": 0.003}, {"next_dropout": 0.01}, {"next_hidden": 5}, {"next_batch_size": 7},
        {"batch_size": 7}, {"sampled_items": 9}, {"k": 2}, {"seed": 1},
    ],
    ids=lambda setting: next(iter(setting)),
)  # fmt: skip
def test_each_of_its_settings_changes_the_result(series, setting):
    base = {"hidden": 8, "epochs": 1, "valid_users": 20}
    ours, plain = (train(series, Config.of(**base, **it)).model for it in (setting, {}))
    assert not np.array_equal(weights(ours), weights(plain))


def test_a_setting_that_no_member_reads_is_noted(series):
    notes = []
    rbmrec_cli.train(series, hidden=8, epochs=1, choice_lr=0.1, note=notes.append)
    assert "`choice_lr` has no effect" in notes[0]


def test_the_reports_and_the_exports(cli, prepared):
    printed = cli("train", "--hidden", 8, "--epochs", 2, "--stack", 3).stdout
    for text in (printed, cli("models", "show").stdout):
        assert "next loss" in text and "transitions" in text and "rmse" not in text
    for side, count in (("users", 400), ("items", 120)):
        for layer, width in ((1, 8), (2, 3)):
            rows = cli.json("export", side, "--layer", layer)[side]
            values = np.array([list(row.values())[1:] for row in rows])
            assert values.shape == (count, width)
            assert values.min() >= 0 and values.max() <= 1 and values.std(0).all()


@pytest.mark.parametrize(
    ("split", "flags", "searched"),
    [
        ("latest", "--metric ndcg", {"hidden", "batch_size", "next_hidden"} | RATING | NEXT),
        ("latest", "--metric rmse", {"hidden", "batch_size"} | RATING),
        ("new-users", "--members next --hidden 8", NEXT),
    ],
)
def test_tune_searches_what_the_members_of_its_metric_read(cli, shop, split, flags, searched):
    Home().datasets.save(shop(split))
    report = cli.json("tune", "--data", "shop", "--trials", 2, "--epochs", 1, *flags.split())
    found = {name for name in report["trials"][1]["settings"] if f"--{name}" not in flags}
    assert found - {"epochs"} == searched
    assert "next" in report["config"]["members"]
    assert cli.json(*shlex.split(report["command"])[1:])["metrics"] == report["metrics"]
