"""A home that release 2.0 wrote opens whole. `make_home.py` says what is in it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import rbmrec_cli
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import write_model

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def old_home(home):
    return shutil.copytree(HERE / "home", home)


def held():
    parts = pd.concat(rbmrec_cli.export_split().values())
    return sorted(parts.itertuples(index=False, name=None))


def rows_of(*files):
    rows = pd.concat(pd.read_csv(HERE / f"{name}.csv") for name in files)
    return sorted(rows.itertuples(index=False, name=None))


def as_if_2_0_made(name, model, **summary):
    """A later copy of `model`, in a home that still has no index."""
    later = {"finished": max(it.summary["finished"] for it in Home().models.infos()) + 1}
    write_model(Home().models.path(name), replace(model, summary=model.summary | later | summary))


@pytest.mark.parametrize("migrated", [False, True])
def test_it_answers_as_it_did(cli, migrated):
    if migrated:
        cli("datasets", "show")
    for line, expected in json.loads((HERE / "expected.json").read_text()).items():
        answer = cli.json(*line.split())
        assert answer["model"] == expected.pop("model")
        for field, value in expected.items():
            ours, theirs = (it if isinstance(it, list) else [it] for it in (answer[field], value))
            assert ours == [pytest.approx(row, abs=1e-4) for row in theirs]


def test_the_updates_move_into_the_dataset_once(cli):
    assert "Moved 40 interactions" in cli("datasets", "show").stderr
    shown = cli("datasets", "show", "--json")
    assert "Moved" not in shown.stderr
    assert [it["model"] for it in json.loads(shown.stdout)["updates"]] == ["monday", "tuesday"]
    assert held() == rows_of("orders", "monday", "tuesday")
    assert (
        Home().dataset().catalogue.details() == rbmrec_cli.load().stored.dataset.catalogue.details()
    )

    report = cli.json("update", HERE / "tuesday.csv")
    assert (report["parent"], report["skipped"]) == ("tuesday", 20)
    assert [cli.json("update", "--undo")["model"] for _ in range(3)] == [
        "tuesday",
        "monday",
        "trained",
    ]
    assert held() == rows_of("orders")


@pytest.mark.parametrize(
    "first",
    [
        "models rm monday tuesday trained",
        "models prune --keep 0",
        "train --members choice --epochs 1",
    ],
)
def test_whatever_comes_first_loses_nothing(cli, first):
    assert "Moved 40" in cli(*first.split()).stderr
    assert held() == rows_of("orders", "monday", "tuesday")
    assert Home().dataset().catalogue.titles.tolist()[-1] == "Blue mug 19"


def test_preparing_other_data_is_refused_for_the_updates(cli):
    assert "has had updates" in cli.error("prepare", HERE / "monday.csv", "--name", "orders")


def test_a_removed_model_leaves_its_update_in_the_next(cli):
    Home().models.path("monday").unlink()
    assert held() == rows_of("orders", "monday", "tuesday")


def test_updates_that_a_retraining_had_lost_come_back(cli):
    as_if_2_0_made("retrained", Home().models.load("trained"))
    assert held() == rows_of("orders", "monday", "tuesday")
    assert cli.json("update", "-", stdin="user,item,time\n")["parent"] == "retrained"
    assert rbmrec_cli.load().stored.dataset.ratings.size == 280


def test_of_two_lineages_the_defaults_is_followed_and_the_other_stays(cli):
    other = rbmrec_cli.load("trained").update(HERE / "tuesday.csv")
    as_if_2_0_made("other", other.stored, default=True)
    assert "tuesday, monday" in cli("datasets", "show").stderr
    assert held() == rows_of("orders", "tuesday")
    assert cli.json("models", "prune", "--keep", 0)["removed"] == ["trained"]


def test_models_of_an_earlier_preparation_stay_as_they_are(cli):
    rows = pd.read_csv(HERE / "orders.csv")
    full = rbmrec_cli.prepare([rows, rows[:1].assign(time=1_700_000_000)])
    Home().datasets.save(replace(full, name="orders"))
    assert len(held()) == 241
    assert cli.json("models", "prune", "--keep", 0)["removed"] == ["trained"]
