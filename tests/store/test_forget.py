"""`forget` leaves an id in no file of the home, and nothing brings its interactions back."""

import shutil
import time
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import rbmrec_cli
from rbmrec_cli.jobs.events import rules_of
from rbmrec_cli.jobs.update import undo
from rbmrec_cli.store.home import Home
from rbmrec_cli.training.trainer import Trainer
from tests.store.test_log import QUICK, Shop, held, listed, names, receive, served, steps_of, update

HERE = Path(__file__).parent
ANN = "ann@example.org"


def holding(home, user=ANN):
    return [it for it in home.rglob("*") if it.is_file() and user.encode() in it.read_bytes()]


def with_ann(orders):
    return orders.replace({"user": {"c0": ANN}})


def without_ann(*frames):
    return [row for row in listed(*frames) if row[0] != ANN]


@pytest.fixture(scope="module")
def first_home(cli, tmp_path_factory):
    shop, folder = Shop(), tmp_path_factory.mktemp("forget")
    first, second = with_ann(shop.orders(200)), with_ann(shop.orders(30, customers=3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RBMREC_HOME", str(folder))
        rbmrec_cli.prepare(first, name="shop")
        rbmrec_cli.train(name="first", device="cpu", threads=1, **QUICK)
        update(cli, second, "--name", "second", "--device", "cpu", "--threads", 1)
        receive(with_ann(shop.orders(3, customers=1)))
    return folder, (first, second)


@pytest.fixture
def files(first_home, home):
    """Ann is in the prepared file, in an update, in received events and in two models."""
    shutil.copytree(first_home[0], home)
    return first_home[1]


def test_no_file_holds_the_id_and_the_models_answer_the_others_as_before(cli, files, home):
    def lists(model):
        return cli.json("recommend", "--all", "--model", model)["recommendations"]

    before = {name: lists(name) for name in names()}
    for folder, name in [("models", "x"), ("datasets", "shop"), ("datasets/shop.updates", "x")]:
        (scratch := home / folder / ".rbmrec-killed").mkdir()
        (scratch / f"{name}.safetensors").write_text(ANN)
    (home / "servers/killed/1").mkdir(parents=True)
    shutil.copy(Home().models.path("second"), home / "servers/killed/1")
    with Home().log("shop").events() as server:  # it keeps the write-ahead log from being deleted
        assert server.count() == 3
        receive(pd.DataFrame({"user": [ANN, "c1"] * 300, "item": "p1", "time": 1_700_000_000}))
        assert len(holding(home)) == 10
        result = cli("forget", ANN, "nobody", "--json")
        assert not holding(home) and server.count() == 300
    entries = len(listed(*files)) - len(without_ann(*files)) + 303
    assert f'"users": 1, "entries": {entries}, "models": 2' in " ".join(result.stdout.split())
    assert "Out of reach" in result.stderr and ANN not in result.output
    assert held() == served() == without_ann(*files)
    for name, rows in before.items():
        assert lists(name) == [it for it in rows if it["user"] != ANN]
    assert "knows no user" in cli.error("recommend", "--user", ANN)
    assert "forgotten" not in cli("export", "users", "--format", "csv").stdout
    assert cli.json("eval", "--model", "first")["metrics"]
    assert rbmrec_cli.forget(ANN) == {"data": "shop", "users": 0, "entries": 0, "models": 0}


def test_an_id_has_another_hash_in_each_home(monkeypatch, tmp_path):
    digests = set()
    for name in "ab":
        monkeypatch.setenv("RBMREC_HOME", str(tmp_path / name))
        rbmrec_cli.prepare(with_ann(Shop().orders(50)), name="shop")
        rbmrec_cli.forget(ANN)
        digests |= {it.digest for it in Home().log("shop").erasures().entries}
    assert len(digests) == 2


def test_nothing_brings_the_earlier_interactions_back(cli, files, home, tmp_path):
    def retrain():
        rbmrec_cli.train(name="again", **QUICK)

    copy = shutil.copy(Home().models.path("second"), tmp_path / "copy.safetensors")
    loaded, both = rbmrec_cli.load(), pd.concat(files)
    rbmrec_cli.forget(ANN)
    steps = [
        lambda: loaded.update(both, name="from-memory"),
        lambda: (undo(), undo(), update(cli, both)),
        lambda: (cli("models", "use", "first"), cli("update")),
        lambda: (shutil.copy(copy, home / "models"), cli("models", "use", "copy")),
        lambda: (rbmrec_cli.prepare(files[0], name="shop"), update(cli, both)),
        lambda: (rbmrec_cli.prepare(both, name="shop", force=True), retrain()),
        lambda: (cli("datasets", "rm", "shop"), update(cli, both, "--model", copy)),
        lambda: (receive(both[both["user"] == ANN]), cli("update")),
    ]  # fmt: skip
    for step in steps:
        step()
        assert held() == served() == without_ann(*files) and not holding(home)


def test_what_they_do_afterwards_is_new_and_can_be_forgotten_too(cli, files, home):
    rbmrec_cli.forget(ANN)
    later = pd.DataFrame({"user": [ANN], "item": "p3", "time": int(time.time())})
    expected = sorted(without_ann(*files) + listed(later))
    assert "forgotten users" in update(cli, pd.concat([*files, later])).stdout
    rbmrec_cli.forget("nobody")
    assert held() == served() == expected
    rbmrec_cli.prepare(pd.concat([*files, later]), name="shop", force=True)
    rbmrec_cli.train(name="again", **QUICK)
    assert held() == served() == expected
    assert rbmrec_cli.forget(ANN)["entries"] == 1
    update(cli, later)
    assert held() == served() == without_ann(*files) and not holding(home)


def test_a_training_that_was_running_leaves_them_out(cli, files, home):
    rbmrec_cli.train(name="slow", on_epoch=lambda _: rbmrec_cli.forget(ANN), **QUICK)
    assert rbmrec_cli.load().name == "slow" and not holding(home)
    update(cli, files[1])
    assert held() == served() == without_ann(*files)


def test_an_unfinished_run_goes_on_without_them(cli, files, home, monkeypatch):
    undo()
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "finish", Mock(side_effect=KeyboardInterrupt))
        cli("train", "--members", "choice", "--epochs", 1, "--name", "run", code=130)
    rbmrec_cli.forget(ANN)
    cli("train", "--resume", "run")
    assert served() == without_ann(files[0]) and not holding(home)


def test_a_kill_at_any_write_is_finished_by_the_next_command(files, home, tmp_path, monkeypatch):
    copies = steps_of(lambda: rbmrec_cli.forget(ANN), home, tmp_path, monkeypatch)
    finished = 0
    for copy in copies:
        monkeypatch.setenv("RBMREC_HOME", str(copy))
        if Home().log("shop").erasures().entries:
            finished += bool(holding(copy))
        else:
            assert held() == served() == listed(*files)
            rbmrec_cli.forget(ANN)
        assert held() == served() == without_ann(*files) and not holding(copy)
    assert finished >= 4


def test_a_model_that_cannot_be_read_is_named(cli, files, home):
    path = Home().models.path("first")
    path.write_bytes(path.read_bytes()[:-10])
    assert "first.safetensors" in cli.error("forget", ANN) and holding(home) == [path]
    cli("models", "rm", "first")
    cli("forget", ANN)


def test_dislikes_and_every_spelling_of_a_number_go_too(home):
    orders = Shop().orders(200).replace({"user": {"c0": "90817263.0"}}).assign(event="buy")
    orders.loc[::3, "event"] = "dislike"
    rbmrec_cli.prepare(orders[:150], name="shop", weights="buy=1,dislike=-1")
    rbmrec_cli.train(name="first", **QUICK).update(orders[150:], name="second")
    assert rbmrec_cli.forget(90817263)["users"] == 1
    rbmrec_cli.load().update(orders, name="third")
    assert not holding(home, "90817263") and len(Home().dataset().dislikes)


@pytest.mark.parametrize("version", [1, 2])
def test_the_files_of_an_earlier_release(cli, home, version):
    folder = HERE / f"format-{version}"
    model = rbmrec_cli.load(folder / "model.safetensors")
    dataset = model.stored.dataset
    for kind, name in (("dataset", dataset.name), ("model", "old")):
        (home / f"{kind}s").mkdir(parents=True)
        shutil.copy(folder / f"{kind}.safetensors", home / f"{kind}s" / f"{name}.safetensors")
    user, other = dataset.users[0], dataset.users[1]
    report = rbmrec_cli.forget(user, data=dataset.name)
    assert (report["entries"], report["models"]) == (dataset.ratings.lengths[0], 1)
    erased = rbmrec_cli.load("old")
    assert erased.recommend(other) == model.recommend(other)
    rows = pd.DataFrame({"user": [user, other], "item": "new", "rating": dataset.scale.high})
    weights = rules_of(dataset).weights
    rows = rows.assign(event=max(weights, key=weights.get)) if weights else rows
    child = erased.update(rows, name="child")
    for own in (child.stored.dataset, Home().dataset(dataset.name)):
        assert user not in own.users.tolist()
        assert own.ratings.size == dataset.ratings.size - report["entries"] + 1


def test_a_home_of_2_0_whose_updates_were_in_its_models(home):
    shutil.copytree(HERE.parent / "release-2.0" / "home", home)
    dataset = rbmrec_cli.load().stored.dataset
    user = dataset.users[len(dataset.users) - 1]
    assert holding(home, f"\0{user}\0")
    assert rbmrec_cli.forget(user)["entries"] == dataset.ratings.lengths[-1]
    assert not holding(home, f"\0{user}\0") + holding(home, f'"{user}"')
    assert Home().dataset().ratings.size == dataset.ratings.size - dataset.ratings.lengths[-1]


def test_bad_input(cli, files):
    assert "is empty" in cli.error("forget", " ", code=2)
    assert "no dataset named" in cli.error("forget", ANN, "--data", "other")
    assert "no interaction" in cli.error("forget", *{row[0] for row in listed(*files)})
    assert held() == listed(*files)
