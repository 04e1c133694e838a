"""A dataset is one log that loses nothing, and its default model is a recorded fact."""

import errno
import json
import os
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import rbmrec_cli
from rbmrec_cli import RbmrecError
from rbmrec_cli.data.received import Event
from rbmrec_cli.jobs import models, train
from rbmrec_cli.jobs.new_rows import NewRows
from rbmrec_cli.jobs.options import PruneOptions
from rbmrec_cli.jobs.update import undo
from rbmrec_cli.store.home import Home
from rbmrec_cli.training.trainer import Trainer

RELEASE = Path(__file__).parents[1] / "release-2.0"
QUICK = {"members": "choice", "hidden": 4, "epochs": 1}


class Shop:
    """Makes up dated orders, each later than the one before."""

    def __init__(self, seed=0):
        self.random, self.clock = random.Random(seed), count(1_700_000_001, 3600)

    def orders(self, size, customers=12, products=10):
        pick = self.random.randrange
        rows = [
            (f"c{pick(customers)}", f"p{pick(products)}", next(self.clock)) for _ in range(size)
        ]
        return pd.DataFrame(rows, columns=["user", "item", "time"])


@pytest.fixture(autouse=True)
def _no_model_loses(monkeypatch):
    """Made-up orders have nothing to learn, so whether a model beats `popular` is chance."""
    monkeypatch.setattr(train, "_losses_to_baselines", lambda *_: ())


@pytest.fixture
def shop():
    """200 orders, prepared as "shop" and trained as "first"."""
    shop = Shop()
    rbmrec_cli.prepare(shop.orders(200), name="shop")
    rbmrec_cli.train(name="first", **QUICK)
    return shop


def rows(dataset):
    own = dataset.interactions()
    users, items = (
        [ids[at] for at in its]
        for ids, its in ((own.user_ids, own.users), (own.item_ids, own.items))
    )
    return sorted(zip(users, items, own.times.tolist(), strict=True))


def listed(*frames):
    return sorted(pd.concat(frames).itertuples(index=False, name=None))


def held():
    return rows(Home().dataset())


def served():
    return rows(rbmrec_cli.load().stored.dataset)


def names():
    return sorted(it.model for it in Home().models.infos())


def default():
    return Home().default_model(Home().datasets.default())


def update(cli, frame, *flags, **options):
    return cli("update", "-", *flags, stdin=frame.to_csv(index=False), **options)


def receive(frame):
    """As a server stores them."""
    with Home().log("shop").events() as store:
        store.add([(Event(*row), True) for row in frame.itertuples(index=False)])


def prune(keep):
    return models.prune(PruneOptions(keep=keep)).names


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_commands_leaves_the_dataset_equal_to_a_plain_list(cli, seed):
    shop, named = Shop(seed), (f"m{number}" for number in count())
    pick, files, made_of = shop.random.choice, [], {}
    events, taken, forgotten = [shop.orders(0)], [], set()  # taken: of `events`, after each file
    steps = ["update"] * 5 + ["undo", "train", "receive", "receive"] * 2
    steps += ["use", "rm", "prune", "trial", "prepare", "forget", "forget"]

    def kept(*frames):
        """The made-up orders are all dated before any `forget`."""
        return [row for row in listed(*frames) if row[0] not in forgotten]

    for step in ["prepare", "train", *(pick(steps) for _ in range(30))]:
        before, name = default() if files else None, next(named)
        states = [listed(*files[:end]) for end in range(1, len(files) + 1)]
        on_log = {it for it in names() if made_of[it] in states}
        if step == "prepare":
            rbmrec_cli.prepare(first := shop.orders(120), name="shop", force=True)
            files, taken = [first], [1]
        elif step == "receive":
            events.append(shop.orders(3, 14, 12))
            receive(events[-1])
        elif step == "forget":
            cli("forget", user := f"c{pick(range(14))}")
            forgotten.add(user)
        elif step == "train":
            rbmrec_cli.train(name=name, **QUICK)
        elif step in ("update", "trial"):
            usable = on_log & {it.model for it in Home().log("shop").defaults()}
            flags = ["--name", name, *["--no-default"] * (step == "trial")]
            more = shop.orders(6, 14, 12)
            export = pd.concat(
                [more, events[-1].assign(time=events[-1]["time"] - 2)][: pick([1, 2])]
            )
            export = more if taken[-1] < len(events) else export  # it may repeat learnt events
            result = update(cli, export, *flags, code=0 if usable else 1)
            assert usable or "train" in result.stderr or "models use" in result.stderr
            if usable and step == "update":
                files.append(pd.concat([more, *events[taken[-1] :]]))
                taken.append(len(events))
        elif step == "undo":
            cli("update", "--undo", code=0 if len(files) > 1 else 1)
            files, taken = files[:-1] or files, taken[:-1] or taken
        elif step == "prune":
            assert before not in prune(pick([0, 1, 2]))
        elif names():
            cli("models", step, chosen := pick(names()))
            assert (default() == chosen) == (step == "use")
        made_of[name] = None if step == "trial" else listed(*files)

        assert held() == kept(*files)
        assert Home().log("shop").waiting() == len(kept(events[0], *events[taken[-1] :]))
        assert not any(
            {*Home().models.load(it).dataset.users.tolist()} & forgotten for it in names()
        )
        assert default() in names() if before and step != "rm" else default() in [None, *names()]
        if name in names():
            assert default() == (before if step == "trial" else name)
            assert step == "trial" or served() == kept(*files)


def test_training_starts_from_every_update_even_when_no_model_is_left(cli, shop):
    first, titles = held(), pd.DataFrame({"item": ["p99"], "title": ["Kite"]})
    rbmrec_cli.load().update(april := shop.orders(40), titles=titles, name="april")
    cli("models", "rm", "first", "april")
    for command in ("train", "tune --trials 1"):
        report = cli.json(*command.split(), "--members", "choice", "--epochs", 1)
        assert default() == report["model"] and served() == sorted(first + listed(april))
        assert "p99" in [it.item for it in rbmrec_cli.load().recommend(stranger=True, top=99)]
    shown = cli.json("datasets", "show")
    assert (shown["ratings"], shown["splits"]) == (240, {"train": 216, "valid": 12, "test": 12})
    assert [(it["model"], it["added"]["ratings"]) for it in shown["updates"]] == [("april", 40)]
    assert cli.json("eval")["log"] == {"state": shown["state"], "updates": 1, "ratings": 240}
    assert cli.json("datasets")["datasets"][0]["ratings"] == 240


def test_an_update_writes_only_what_is_new(cli, shop, home):
    sizes = []
    for size in (200, 5000):
        rbmrec_cli.prepare(shop.orders(size), name="shop", force=True)
        rbmrec_cli.train(name="first", force=True, **QUICK)
        prepared = Home().datasets.path("shop").stat()
        update(cli, shop.orders(5).assign(user="c1", item="p1"))
        assert Home().datasets.path("shop").stat() == prepared
        sizes.append(Home().log("shop").size())
    assert abs(sizes[0] - sizes[1]) < 50


def test_scores_name_their_state_and_an_older_model_keeps_its_own_test_part(cli, shop):
    before = cli.json("eval")
    update(cli, shop.orders(30))
    assert cli.json("eval", "--model", "first") == before and before["log"]["updates"] == 0
    assert "made by `update`" in cli.error("eval")
    assert "has had updates" in cli.error("baseline", "--data", "shop", "--model", "first")
    assert cli.json("baseline", "popular")["log"]["ratings"] == 230


def test_children_of_one_parent_each_have_all_that_came_before(shop):
    first, model = held(), rbmrec_cli.load()
    monday, tuesday, wednesday, thursday = (shop.orders(5) for _ in range(4))
    model.update(monday, name="a")
    child = model.update(tuesday, name="b")
    assert served() == held() == sorted(first + listed(monday, tuesday))
    child.update(wednesday).update(thursday, name="c")
    assert served() == held() == sorted(first + listed(monday, tuesday, wednesday, thursday))
    assert child.update(undo=True).name == "b"


def test_updates_that_change_nothing_are_counted_once(cli, shop):
    for count_so_far in (1, 2, 3):
        report = json.loads(update(cli, shop.orders(0), "--json").stdout)
        assert report["log"]["updates"] == count_so_far


def test_a_trial_changes_neither_the_dataset_nor_the_default(cli, shop):
    first = held()
    update(cli, shop.orders(5), "--no-default", "--name", "trial")
    assert (held(), default(), names()) == (first, "first", ["first", "trial"])
    flags = "--no-default", "--name", "first", "--force"
    assert "is the default model" in update(cli, shop.orders(5), *flags, code=1).stderr


def test_undo_goes_back_past_a_retraining_and_the_file_can_come_again(cli, shop):
    first, wrong = held(), shop.orders(20)
    update(cli, wrong, "--name", "wrong")
    rbmrec_cli.train(name="weekly", **QUICK)
    report = cli.json("update", "--undo")
    assert (report["model"], report["undone"]["model"], held()) == ("first", "wrong", first)
    assert "nothing to undo" in cli.error("update", "--undo")
    assert "no source" in cli.error("update", "--undo", "more.csv", code=2)
    update(cli, wrong, "--name", "again")
    assert served() == sorted(first + listed(wrong))
    prune(0)
    assert "rbmrec train" in cli("update", "--undo").stderr
    assert (held(), default()) == (first, "again")


def test_preparing_again_drops_no_update_unless_it_is_forced(cli, shop, tmp_path):
    Shop().orders(200).to_csv(same := tmp_path / "shop.csv", index=False)
    update(cli, shop.orders(10))
    assert cli.json("prepare", same)["ratings"] == 210
    shop.orders(300).to_csv(same, index=False)
    prune(0), cli("models", "rm", default())
    assert "has had updates" in cli.error("prepare", same)
    assert cli.json("prepare", same, "--force")["ratings"] == len(held()) == 300


@pytest.mark.parametrize("while_reading", [False, True])
def test_an_update_after_another_preparation_is_refused(cli, shop, monkeypatch, while_reading):
    full, read = shop.orders(300), NewRows.read

    def prepare(*args):
        rbmrec_cli.prepare(full, name="shop", force=True)
        return args and read(*args)

    monkeypatch.setattr(NewRows, "read", prepare) if while_reading else prepare()
    assert "rbmrec train" in update(cli, shop.orders(5), code=1).stderr
    assert (held(), names()) == (listed(full), ["first"])


def test_a_training_that_an_update_overtakes_learns_it_too(cli, shop):
    expected = sorted(held() + listed(more := shop.orders(5)))
    rbmrec_cli.train(name="slow", on_epoch=lambda _: update(cli, more), **QUICK)
    assert served() == expected and rbmrec_cli.load().stored.summary["parent"] == "slow"
    assert undo()["model"] == "slow"


def test_a_training_whose_update_was_undone_meanwhile_is_not_the_default(cli, shop):
    update(cli, shop.orders(5))
    rbmrec_cli.train(name="slow", on_epoch=lambda _: undo(), **QUICK)
    assert default() == "first" and "slow" in names()


def test_a_run_is_resumed_on_the_log_as_it_was(cli, shop, monkeypatch):
    update(cli, shop.orders(5))
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "finish", Mock(side_effect=KeyboardInterrupt))
        cli("train", "--members", "choice", "--epochs", 1, "--name", "run", code=130)
    update(cli, shop.orders(5))
    assert cli.json("train", "--resume", "run")["log"]["ratings"] == 205
    assert len(served()) == 210


@pytest.mark.parametrize("fault", ["cut short", "altered", "stamped ahead"])
def test_no_interaction_is_missing_after_a_fault_in_the_default(cli, shop, monkeypatch, fault):
    first, nights = held(), [shop.orders(5) for _ in range(3)]
    with monkeypatch.context() as patch:
        if fault == "stamped ahead":
            patch.setattr(time, "time", lambda now=time.time: now() + 3600)
        update(cli, nights[0], "--name", "odd")
    path = Home().models.path("odd")
    if fault == "cut short":
        os.truncate(path, 100)
    elif fault == "altered":
        flip_a_bit(path)
    for night in nights[1:]:
        update(cli, night)
    assert served() == sorted(first + listed(*nights))


def test_two_updates_at_once_both_land(shop, monkeypatch):
    """Neither takes the lock until both have read their rows."""
    first, both_read, read = held(), threading.Barrier(2), NewRows.read
    monkeypatch.setattr(NewRows, "read", lambda *args: (read(*args), both_read.wait(30))[0])
    files, model = {"a": shop.orders(5), "b": shop.orders(5)}, rbmrec_cli.load()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: model.update(files[name], name=name), files))
    assert served() == held() == sorted(first + listed(*files.values()))


def test_prune_spares_the_default_and_the_model_that_is_served(cli, shop):
    rbmrec_cli.train(name="live", refit=True, **QUICK)
    assert "live" not in prune(1)
    rbmrec_cli.load().update(shop.orders(5), name="sound")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(train, "_losses_to_baselines", lambda *_: [("popular", "It loses.")])
        rbmrec_cli.train(name="weak", **QUICK)
    rbmrec_cli.load().update(shop.orders(5), name="weak-child")
    prune(0)
    assert names() == ["sound", "weak-child"]
    model, reason = Home().model_to_serve("shop")
    assert model == "sound" and "loses to `popular`" in reason
    cli("models", "use", "weak-child")
    rbmrec_cli.load().update(shop.orders(5), name="trusted")
    assert Home().model_to_serve("shop") == ("trusted", None)


@pytest.mark.parametrize("damaged", ["default", "header", "update", "dataset"])
def test_prune_deletes_nothing_unless_what_stays_is_whole(cli, shop, damaged):
    update(cli, shop.orders(5), "--name", "one")
    update(cli, shop.orders(5), "--name", "two")
    home, log = Home(), Home().log("shop")
    paths = {
        "update": log.folder / log.index().updates[0].file,
        "dataset": home.datasets.path("shop"),
    }
    path = paths.get(damaged, home.models.path("two"))
    os.truncate(path, 100) if damaged == "header" else flip_a_bit(path)
    assert "Nothing was removed" in cli.error("models", "prune", "--keep", 0)
    assert {"first", "one"} <= {*names()}


def test_the_disk_stays_level_under_nightly_updates_and_weekly_retraining(cli, shop):
    counts = []
    for week in range(4):
        for _ in range(3):
            update(cli, shop.orders(3))
        if week == 2:  # a whole export in place of the updates
            rbmrec_cli.prepare(shop.orders(300), name="shop", force=True)
        rbmrec_cli.train(name=f"week-{week}", **QUICK)
        prune(2)
        counts.append(len(names()))
    assert counts == [3, 3, 3, 3] and default() == "week-3"


def test_a_model_alone_starts_a_log_again(cli, shop, home, tmp_path):
    update(cli, shop.orders(5))
    expected = sorted(held() + listed(more := shop.orders(5)))
    path = rbmrec_cli.load().save(tmp_path / "copy.safetensors")
    shutil.rmtree(home)
    update(cli, more, "--model", path)
    assert held() == served() == expected


def test_a_damaged_index_is_told_and_the_models_bring_the_updates_back(cli, shop):
    update(cli, shop.orders(5), "--name", "one")
    expected, index = held(), Home().log("shop").folder / "index.safetensors"
    os.truncate(index, 50)
    assert "index.safetensors is damaged" in cli.error("train")
    index.unlink()
    assert (held(), default()) == (expected, "one")


# Each write of an update, an undo and a migration


def steps_of(job, home, tmp_path, monkeypatch):
    """Copies of the home as a kill would leave it, before and after each change by `job`."""
    copies = []

    def copy():
        copies.append(shutil.copytree(home, tmp_path / f"killed-{len(copies)}"))

    def watched(change):
        return lambda *args, **options: (copy(), change(*args, **options), copy())[1]

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, watched(getattr(Path, name)))
        job()
    return copies


def state():
    return held(), default(), names(), served()


@pytest.fixture(params=["update", "update over the default", "undo", "migration"])
def change(request, cli, home):
    """A job, the state before it, and the state after it."""
    if request.param == "migration":
        shutil.copytree(RELEASE / "home", home)
        return Home().dataset
    shop = request.getfixturevalue("shop")
    more, name = shop.orders(5), "first" if "over" in request.param else "child"

    def add():
        rbmrec_cli.load().update(more, name=name, force=True)

    if request.param == "undo":
        add()
    return undo if request.param == "undo" else add


def test_a_kill_at_any_write_leaves_the_old_state_or_the_new(change, home, tmp_path, monkeypatch):
    untouched = shutil.copytree(home, tmp_path / "untouched")
    copies = steps_of(change, home, tmp_path, monkeypatch)
    states = []
    for copy in (home, untouched, *copies):
        monkeypatch.setenv("RBMREC_HOME", str(copy))
        states.append(state())
    new, old, *killed = states
    assert all(it in (old, new) for it in killed) and (killed[0], killed[-1]) == (old, new)

    monkeypatch.setenv("RBMREC_HOME", str(last_old := copies[killed.count(old) - 1]))
    change()
    assert state() == new and not [*last_old.glob("models/.arriving*")]


def test_a_full_disk_at_any_write_leaves_the_old_state_or_the_new(
    change, home, tmp_path, monkeypatch
):
    def attempt(copy, full_from):
        calls = count()

        def failing(write):
            def call(*args, **options):
                if next(calls) >= full_from:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                return write(*args, **options)

            return call

        monkeypatch.setenv("RBMREC_HOME", str(shutil.copytree(home, tmp_path / copy)))
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", failing(os.fsync))
            patch.setattr(Path, "replace", failing(Path.replace))
            try:
                change()
            except (RbmrecError, OSError) as error:
                assert "No space left" in str(error)
                return False
        return True

    states = []
    while not attempt(f"full-{len(states)}", len(states)):
        states.append(state())
    new = state()
    monkeypatch.setenv("RBMREC_HOME", str(home))
    old = state()
    assert len(states) >= 3 and states[0] == old and all(it in (old, new) for it in states)
