import errno
import os
import shlex
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import rbmrec_cli
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.synthetic import synthetic, viewings
from rbmrec_cli.jobs import update as workflow
from rbmrec_cli.model.terms import transitions
from rbmrec_cli.model.terms.base import from_tensors
from rbmrec_cli.store.home import Home
from rbmrec_cli.training import updating
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.learner import Learner

FORMAT_1 = Path(__file__).parents[1] / "store" / "format-1" / "model.safetensors"
HEADER = "user,item,rating\n"
NOTHING = {"users": 0, "items": 0, "ratings": 0, "new_items": 0}


@pytest.fixture
def today(tmp_path, club):
    """Ten known users rate an item each, and a new user rates a known item and a new one."""
    unrated = [np.setdiff1d(range(120), club.ratings.indices[at])[0] for at in club.ratings.spans()]
    rows = [f"{user + 1},{unrated[user] + 1},{user % 3 + 3}\n" for user in range(10)]
    (path := tmp_path / "today.csv").write_text(HEADER + "".join(rows) + "ann,1,5\nann,new,4\n")
    return path


def default(data="club"):
    return Home().default_model(data)


def weights(model):
    tensors = [it.weights for it in model.stored.model.members.values()]
    return np.concatenate([own[name].ravel() for own in tensors for name in sorted(own)])


def test_a_child_learns_what_is_new_and_its_parent_stays(cli, trained, club, today):
    untouched = [trained, Home().datasets.path("club")]
    before, expected = [it.read_bytes() for it in untouched], cli.json("eval", "--test", today)
    report = cli.json("update", today)
    assert (report["parent"], report["model"]) == ("first", default())
    assert report["added"] == {"users": 1, "items": 1, "ratings": 12, "new_items": 0}
    assert report["before"] == pytest.approx(expected["metrics"])
    assert [it.read_bytes() for it in untouched] == before

    listed = cli.json("recommend", "--user", "ann", "--top", 200)["recommendations"]
    assert {it["item"] for it in listed} == {str(item) for item in range(2, 121)}
    assert "made by `update`" in cli.error("eval")
    assert cli.json("models", "show", "best")["model"] == "first"
    assert np.array_equal(
        weights(rbmrec_cli.load("first").update(today)), weights(rbmrec_cli.load())
    )


def test_what_is_held_already_changes_nothing(cli, trained, today):
    cli("update", today, "--name", "one")
    again = cli.json("update", "-", "--name", "two", stdin=today.read_text())
    assert (again["added"], again["skipped"], again["before"]) == (NOTHING, 12, None)
    assert cli.json("update", "-", stdin=HEADER)["added"] == NOTHING
    assert np.array_equal(weights(rbmrec_cli.load()), weights(rbmrec_cli.load("one")))


def test_the_chain_outlasts_the_ancestors(cli, trained, today):
    first = cli.json("update", today, "--name", "one")
    second = cli("update", "-", "--name", "two", stdin=HEADER + "ann,2,1\n")
    assert "0 users, 0 items, 1 rating" in second.stdout
    assert sorted(cli.json("models", "prune", "--keep", 0)["removed"]) == ["first", "one"]

    chain = cli.json("models", "show")["updates"]
    assert [(it["parent"], it["model"]) for it in chain] == [("first", "one"), ("one", "two")]
    assert chain[0]["before"] == first["before"]
    assert f"{first['before']['rmse']:.4f}" in cli("models", "show").stdout
    assert cli.json("update", "-", stdin=HEADER + "ann,2,5\n")["replaced"] == 1


def test_a_childs_data_is_retrained_on_and_exported(cli, trained, club, today, tmp_path):
    cli("update", today, "--name", "child")
    quick = "--epochs", 1, "--hidden", 8
    anew = cli.json("train", "--data", "child", *quick, "--name", "anew")
    assert cli.json("train", *quick, "--no-default")["metrics"] == anew["metrics"]
    assert default() == "anew" and cli.json("eval")["log"] == anew["log"]

    cli("export", "split", "--model", "child", "--out", tmp_path / "split")
    parts = rbmrec_cli.export_split(rbmrec_cli.load("anew"))
    assert sum(map(len, parts.values())) == club.ratings.size + 12
    for name, part in parts.items():
        written = pd.read_csv(tmp_path / "split" / f"{name}.csv", dtype={"user": str, "item": str})
        assert written.to_numpy().tolist() == part.to_numpy().tolist()
    assert "anew" not in cli.json("models", "prune", "--keep", 0)["removed"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "empty"), (HEADER + "1,2,many\n", "many"), (HEADER + "1,2,50\n", "scale")],
)
def test_a_bad_file_leaves_the_parent_the_default(cli, trained, text, cause):
    assert cause in cli.error("update", "-", stdin=text)
    assert [it.model for it in Home().models.infos()] == ["first"]


@pytest.mark.parametrize(
    ("where", "error", "code"),
    [
        ("os.fsync", OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), 1),
        ("rbmrec_cli.training.learner.Learner.learn", KeyboardInterrupt(), 130),
    ],
)
def test_a_failure_leaves_nothing_behind(cli, trained, today, monkeypatch, where, error, code):
    with monkeypatch.context() as patch:
        patch.setattr(where, Mock(side_effect=error))
        cli("update", today, code=code)
    assert [it.name for it in trained.parent.iterdir() if it.suffix != ".lock"] == [trained.name]
    assert cli.json("update", today)["added"]["ratings"] == 12


def test_a_model_of_format_1_is_updated(cli):
    rows = HEADER + "ann,001,5\nann,new,4.5\n"
    child = cli.json("update", "-", "--model", FORMAT_1, stdin=rows)["model"]
    old, new = rbmrec_cli.load(FORMAT_1), rbmrec_cli.load(child)
    pairs = [("u1", "003"), ("u2", "017")]
    for ours, theirs in zip(new.predict(pairs), old.predict(pairs), strict=True):
        assert ours.predicted_rating == pytest.approx(theirs.predicted_rating, abs=0.05)
    assert new.predict([("ann", "003")])[0].basis == "model"
    assert cli.json("train", "--data", child, "--epochs", 1)["data"] == old.stored.dataset.name


@pytest.mark.parametrize(
    ("split", "settings", "unlearnt"),
    [
        ("latest", {"final_epochs": 0}, Part.VALID),
        ("random", {}, Part.TEST),
        ("latest", {}, 3),
        ("random", {"refit": True}, 3),
    ],
)
def test_what_was_held_out_is_learnt_once(shop, monkeypatch, split, settings, unlearnt):
    data = shop(split, users=40)
    model = rbmrec_cli.train(
        data, epochs=1, hidden=8, members="users,items,choice,next", **settings
    )
    monkeypatch.setattr(workflow, "updated", spy := Mock(wraps=updating.updated))
    titles = pd.DataFrame({"item": ["sequel"], "title": ["The Sequel"]})
    child = model.update(titles=titles).update(titles=titles.assign(item="prequel"))
    first, second = (call.args[2] for call in spy.call_args_list)
    assert np.array_equal(first, data.parts >= unlearnt) and not second.any()
    assert "sequel" in [it.item for it in child.recommend("1", top=100)]


@pytest.mark.parametrize("settings", [{"preset": "dense"}, {"preset": "binary", "stack": [4]}])
def test_textbook_models_and_stacks_grow(cli, prepared_club, today, settings):
    rbmrec_cli.train(name="plain", hidden=8, epochs=1, **settings)
    cli("update", today)
    users = cli.json("export", "users")["users"]
    assert (users[-1]["user"], len(users[-1])) == ("ann", 1 + settings.get("stack", [8])[0])


@pytest.fixture(scope="module")
def tastes():
    """Ratings that follow from two planted tastes, which no bias explains."""
    rng = np.random.default_rng(0)
    liking = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 60)) + rng.normal(0, 0.5, (200, 60))
    users, items = np.nonzero(rng.random(liking.shape) < 0.6)
    stars = (3 + liking[users, items]).round().clip(1, 5)
    return pd.DataFrame({"user": users, "item": items, "rating": stars})


def rater_of(log, **more):
    settings = {"members": "items", "hidden": 16, "epochs": 20, "refit": True}
    return rbmrec_cli.train(rbmrec_cli.prepare(log), **settings, **more)


def test_a_chain_of_updates_predicts_ratings_nearly_as_retraining_does(tastes):
    """Over half the users come later, in a dozen files."""
    test = tastes.sample(frac=0.15, random_state=0)
    log, notes = tastes.drop(test.index), []
    model = rater_of(log[log.user < 90], note=notes.append)
    for _, rows in log[log.user >= 90].groupby(log.user % 12):
        model = model.update(rows, force=True)
    afresh = rater_of(log)
    for some in (test[test.user < 90], test[test.user >= 90]):
        retrained = rbmrec_cli.evaluate(afresh, test=some, against="bias")
        best, bias = retrained.metrics["rmse"], retrained.document["against"]["metrics"]["rmse"]
        assert bias - best > 0.15
        assert rbmrec_cli.evaluate(model, test=some).metrics["rmse"] < best + 0.25 * (bias - best)
    assert "most of this model's interactions" in notes[-1]


def test_a_chain_of_updates_lists_as_well_as_retraining_does():
    """With a few large steps on the new users, and little replay, it keeps 0.90."""
    users, items, _ = synthetic(400, 400, 16_000, stars=False)
    log = pd.DataFrame({"user": users, "item": items})
    log = log.drop((test := log.sample(frac=0.2, random_state=0)).index)
    settings = {"members": "choice", "hidden": 32, "epochs": 20, "refit": True}
    afresh, model = (
        rbmrec_cli.train(rbmrec_cli.prepare(it, implicit=True), **settings)
        for it in (log, log[log.user < 200])
    )
    for _, rows in log[log.user >= 200].groupby(log.user % 10):
        model = model.update(rows, force=True)
    best, own = (rbmrec_cli.evaluate(it, test=test).metrics["ndcg@10"] for it in (afresh, model))
    assert own > 0.97 * best


def test_a_large_log_is_counted_again_for_the_items_that_have_grown(monkeypatch):
    monkeypatch.setattr(transitions, "_LARGE_LOG", 0)
    log = pd.DataFrame(dict(zip(("user", "item", "time"), viewings(400, 6), strict=True)))
    data = rbmrec_cli.prepare(log[log.user >= 15], implicit=True, split="leave-one-out")
    parent = rbmrec_cli.train(data, members="next", hidden=8, epochs=1, refit=True).stored
    more = pd.concat([log[log.user < 15], log[-2:].assign(item=[98, 99])])
    child = rbmrec_cli.Recommender(parent).update(more, force=True).stored

    def rows(model):
        links = from_tensors(model.terms["links"].bound, 0)
        return [dict(zip(links.indices[at], links.values[at], strict=True)) for at in links.spans()]

    old, kept = [*rows(parent.model), None, None], rows(child.model)
    exact = rows(child.model.scorer(child.dataset, ops=Backend().ops()).model)
    before, now = (it.dataset.ratings.column_counts for it in (parent, child))
    stale = [item for item, row in enumerate(kept) if row != exact[item]]
    assert 0 < len(stale) < len(old) - 2
    assert all(kept[it] == old[it] and now[it] + 1 < 1.1 * (before[it] + 1) for it in stale)


def test_the_next_rbm_learns_new_series_and_keeps_the_old():
    log = pd.DataFrame(dict(zip(("user", "item", "time"), viewings(500, 12), strict=True)))
    # Without dates, since with them a series that nobody watches any more is rightly listed less.
    log = log.assign(position=log.groupby("user").time.rank()).drop(columns="time")
    is_late, data = log.item >= 45, {"implicit": True, "split": "leave-one-out"}
    old = rbmrec_cli.prepare(log[(log.user < 300) & ~is_late], **data)
    parent = rbmrec_cli.train(old, members="next", hidden=32, epochs=8, refit=True)
    child = parent.update(log[log.user >= 300], force=True)

    def follows(model, items):
        """By the RBM alone: the links would be right without any learning."""
        scorer = model.stored.scorer
        scorer = scorer.with_blend(replace(scorer.model.blend, ranking={"next": 1.0}))
        alone = rbmrec_cli.Recommender(replace(model.stored, scorer=scorer))
        lists = [alone.recommend(ratings=[str(item)], top=3) for item in items]
        return np.mean(
            [str(n + 1) in [x.item for x in it] for n, it in zip(items, lists, strict=True)]
        )

    early, late = ([item for item in its if item % 5 < 4] for its in (range(45), range(45, 60)))
    assert follows(child, early) >= follows(parent, early) - 0.05 > 0.6
    assert follows(child, late) > 0.6


def test_a_long_history_is_not_learnt_again_with_every_order(monkeypatch):
    items = np.random.default_rng(0).integers(30, size=3200)
    users = np.append(np.ones(1000, int), np.arange(2200) // 5 + 2)
    log = pd.DataFrame({"user": users, "item": items, "time": 10**9 + np.arange(3200)})
    data = rbmrec_cli.prepare(log, repeats=True, split="latest")
    model, passes = rbmrec_cli.train(data, members="next", hidden=8, epochs=1, refit=True), []
    monkeypatch.setattr(
        Learner, "learn", lambda self, k, rows: passes.append((self.problem.cases, rows))
    )
    again = log[:3].assign(time=11 * 10**8 + np.arange(3))
    report = model.update(again).stored.updates[-1]
    for cases, rows in passes:
        own = cases.importance[cases.rows.spans()[0]]
        assert own.tolist() == [0] * updating._CONTEXT + [1] * 3
        assert cases.importance[cases.rows.positions(rows)].sum() == 3 + 10  # two whole histories
    assert len(passes) == updating.Schedule().passes
    assert report["before"]["ndcg@10"] is None
    expected = rbmrec_cli.evaluate(model, test=again, include_rated=True).metrics
    assert report["before_with_repeats"] == pytest.approx(expected)


def test_small_updates_do_not_wear_the_weights_away(tastes):
    child = parent = rater_of(tastes)
    for day in range(8):
        child = child.update(tastes[:1].assign(rating=day % 2 + 1))
    old, new = (it.stored.model.members["items"].weights["w"] for it in (parent, child))
    assert np.median(new / old) > 0.95


def test_a_day_without_orders_may_be_its_own_titles(cli, trained, tmp_path):
    (path := tmp_path / "quiet.csv").write_text("user,item,rating,title\n")
    assert cli.json("update", path, "--titles", path)["added"] == NOTHING
    (failed := tmp_path / "failed.csv").touch()
    assert "empty" in cli.error("update", path, "--titles", failed)


def test_tuning_on_a_childs_data_prints_the_command_that_repeats_it(cli, trained, today):
    cli("update", today, "--name", "child")
    report = cli.json("tune", "--data", "child", "--trials", 1, "--epochs", 1, "--hidden", 8)
    assert cli.json(*shlex.split(report["command"])[1:])["metrics"] == report["metrics"]
