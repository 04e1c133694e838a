"""The ways out to other tools and back in: `export split`, `--lists`, `--predictions`, `--test`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import pytrec_eval

import rbmrec_cli
from rbmrec_cli import evaluate
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs.export import split_frames
from rbmrec_cli.store.home import Home

IDS = {"user": str, "item": str}


@pytest.fixture
def split(cli, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("export", "split", "--out", "split")
    return {it: pd.read_csv(f"split/{it}.csv", dtype=IDS) for it in ("train", "valid", "test")}


def scored(cli, flag, frame, *flags):
    frame.to_csv("theirs.csv", index=False)
    return cli.json("eval", flag, "theirs.csv", *flags)


def perfect_lists(split):
    likes = split["test"].query("rating >= 4")[["user", "item"]]
    return likes.assign(rank=likes.groupby("user").cumcount() + 1)


def test_the_exported_split_is_the_dataset(split, club):
    for (name, frame), part in zip(split.items(), Part, strict=True):
        own = club.part(part)
        assert list(frame) == ["user", "item", "rating"]
        assert frame.user.tolist() == [club.users[row] for row in own.rows]
        assert frame.item.tolist() == [club.catalogue.ids[item] for item in own.indices]
        assert (
            frame.rating.tolist() == own.values.tolist() == split_frames(club)[name].rating.tolist()
        )


def test_a_split_has_its_times_and_the_input_of_new_users(cli, tmp_path):
    users, items, values = synthetic(60, 30, 600, stars=False)
    times = 1.6e9 + np.arange(len(users)) / 4
    dataset = dataset_of("log", users, items, values, times, split="new-users", has_dates=True)
    Home().datasets.save(dataset)
    report = cli.json("export", "split", "--data", "log", "--out", tmp_path / "log")
    frames = [pd.read_csv(file["file"]) for file in report["files"]]
    assert [list(frame) for frame in frames] == [["user", "item", "time"]] * 5
    assert sorted(pd.concat(frames).time) == times.tolist()
    assert set(frames[4].user) == set(frames[2].user)
    assert not set(frames[4].user) & set(frames[0].user)


def test_a_split_replaces_no_file_unasked(cli, split):
    assert "--force" in cli.error("export", "split", "--out", "split")
    cli("export", "split", "--out", "split", "--model", "first", "--force")
    assert "--out FOLDER" in cli.error("export", "split", code=2)


def test_an_independent_library_gives_evals_figures_from_the_lists(cli, split, club):
    cli("recommend", "--all", "--before", "test", "--out", "lists.csv")
    lists, ours = pd.read_csv("lists.csv", dtype=IDS), cli.json("eval")
    likes = split["test"].query("rating >= 4").groupby("user").item
    qrels = {user: dict.fromkeys(items, 1) for user, items in likes}
    lists = lists[lists.user.isin(qrels)]
    run = {u: dict(zip(it.item, -1.0 * it["rank"], strict=True)) for u, it in lists.groupby("user")}
    names = {
        "ndcg_cut.10",
        "recall.10",
        "P.10",
        "map_cut.10",
        "success.10",
        "recip_rank",
        "num_rel",
    }
    each = pd.DataFrame(pytrec_eval.RelevanceEvaluator(qrels, names).evaluate(run)).T
    inputs = pd.concat([split["train"], split["valid"]])
    shares = inputs.item.value_counts() / inputs.user.nunique()
    theirs = {
        "ndcg@10": each.ndcg_cut_10.mean(),
        "recall@10": each.recall_10.mean(),
        "precision@10": each.P_10.mean(),
        # trec_eval divides by all the relevant items, and rbmrec by as many as a list can hold.
        "map@10": (each.map_cut_10 * each.num_rel / each.num_rel.clip(upper=10)).mean(),
        "hit_rate@10": each.success_10.mean(),
        "mrr@10": each.recip_rank.mean(),
        "coverage@10": lists.item.nunique() / len(club.catalogue),
        "novelty@10": -np.log2(lists.item.map(shares)).mean(),
    }
    assert {n: v for n, v in ours["metrics"].items() if "@" in n} == pytest.approx(theirs, abs=5e-5)
    assert ours["ranked_users"] == len(each)

    again = cli.json("eval", "--lists", "lists.csv")
    assert {name: again["metrics"][name] for name in theirs} == pytest.approx(theirs, abs=5e-5)
    assert again["intervals"]["ndcg@10"] == pytest.approx(ours["intervals"]["ndcg@10"])
    assert not any(again["lists"].values())


def test_a_user_without_a_list_scores_nothing(cli, split):
    lists = perfect_lists(split)
    users = lists.user.unique()
    report = scored(cli, "--lists", lists[lists.user.isin(users[7:])])
    assert report["lists"]["missing_users"] == 7
    assert report["metrics"]["ndcg@10"] == pytest.approx(1 - 7 / len(users))


@pytest.mark.parametrize("first", [0, 1])
def test_what_cannot_be_a_hit_is_flagged_and_keeps_its_place(cli, split, first):
    user, liked = perfect_lists(split).iloc[0][["user", "item"]]
    seen = split["train"].query("user == @user").item.iloc[0]
    items = [seen, "no-such-item", liked, liked]
    lists = pd.DataFrame({"user": user, "rank": range(first, first + 4), "item": items})
    report = scored(cli, "--lists", lists[::-1])
    faults = [report["lists"][f"{it}_items"] for it in ("training", "unknown", "repeated")]
    assert faults == [1, 1, 1]
    assert report["metrics"]["mrr@10"] * report["ranked_users"] == pytest.approx(1 / 3)
    assert report["metrics"]["precision@10"] * report["ranked_users"] == pytest.approx(1 / 10)
    assert "in the training data" in cli("eval", "--lists", "theirs.csv").stderr


def test_a_missing_prediction_is_the_worst_on_the_scale(cli, split):
    test = split["test"]
    guesses = test.rename(columns={"rating": "predicted_rating"})
    assert scored(cli, "--predictions", guesses[::-1])["metrics"]["rmse"] == 0
    guesses.loc[:4, "predicted_rating"] = np.nan
    report = scored(cli, "--predictions", guesses[:-5], "--against", "first")
    missing = test.rating.iloc[[*range(5), *range(-5, 0)]]
    assert report["predictions"] == {"missing_pairs": 10}
    worst = np.maximum(missing - 1, 5 - missing)
    assert report["metrics"]["mae"] == pytest.approx(worst.sum() / len(test))
    assert report["against"]["differences"]["rmse"] < 0


@pytest.mark.parametrize(
    ("flag", "text", "cause"),
    [
        ("--lists", "user,item\n1,2\n", "which column is the rank"),
        ("--lists", "user,rank,item\n1,1,2\n1,1,3\n", "line 3: this user has rank 1 twice"),
        ("--lists", "user,rank,item\n1,0.93,2\n", "not a whole number"),
        ("--lists", "user,rank,item\nx,1,y\n", "no user with a known item"),
        ("--predictions", "user,item,predicted_rating\n1,2,high\n", "not a plain number"),
        ("--predictions", "user,item,predicted_rating\nx,y,3\n", "no pair of the test part"),
        ("--test", "user,item,rating\nx,1,3\n", "1 interactions of users that it does not know"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(cli, trained, tmp_path, flag, text, cause):
    (path := tmp_path / "bad.csv").write_text(text)
    assert cause in cli.error("eval", flag, path)


def test_the_test_part_as_a_file_scores_as_it_does_in_place(cli, split):
    strangers = pd.DataFrame({"user": ["x", "1"], "item": ["1", "y"], "rating": 5})
    report = scored(cli, "--test", pd.concat([split["test"], split["train"][:9], strangers]))
    assert report["left_out"] == {"learnt": 9, "unknown_users": 1, "unknown_items": 1}
    assert report["metrics"] == pytest.approx(cli.json("eval")["metrics"])


def test_the_advice_on_a_bad_later_file_can_be_followed(cli, split):
    test = split["test"].astype(str)
    test.loc[0, "rating"] = "high"
    test.to_csv("later.csv", index=False)
    assert "--skip-bad-rows" in cli.error("eval", "--test", "later.csv")
    assert cli.json("eval", "--test", "later.csv", "--skip-bad-rows")["ratings"] == len(test) - 1
    assert rbmrec_cli.evaluate(test=test, skip_bad_rows=True).document["ratings"] == len(test) - 1
    assert "Add --test" in cli.error("eval", "--skip-bad-rows", code=2)


def test_ids_that_look_like_formulas_come_back_from_the_exported_split(cli, tmp_path):
    users, items, _ = synthetic(40, 20, 300, stars=False)
    frame = pd.DataFrame({"user": [f"-u{it}" for it in users], "item": [f"=i{it}" for it in items]})
    rbmrec_cli.prepare(frame, name="odd")
    cli("export", "split", "--out", tmp_path)
    test = pd.read_csv(tmp_path / "test.csv")
    test.assign(rank=test.groupby("user").cumcount()).to_csv(tmp_path / "lists.csv", index=False)
    assert cli.json("eval", "--lists", tmp_path / "lists.csv")["metrics"]["ndcg@10"] == 1


def test_a_refitted_model_is_scored_on_pairs_that_it_has_not_learnt(trained, club):
    stored = Home().models.load("first")
    refitted = replace(stored, summary={"config": stored.config | {"refit": True}})
    with pytest.raises(RbmrecError, match="pairs that the model has learnt from"):
        evaluate(refitted, test=split_frames(club)["test"])

    unrated = np.setdiff1d(np.arange(120), club.ratings.take(np.array([0])).indices)[:3]
    items = [*(club.catalogue.ids[item] for item in unrated), "new"]
    later = pd.DataFrame({"user": [club.users[0]] * 3 + ["new"], "item": items, "rating": 5})
    metrics = evaluate(refitted, test=later, top=120).metrics
    assert metrics["recall@120"] == 1
    assert metrics["precision@120"] == pytest.approx(3 / 120)
    assert metrics == evaluate(stored, test=later, top=120).metrics


def test_later_entries_dated_before_the_models_own_are_noted():
    """As a spreadsheet's serial dates are, when they are taken for seconds."""
    users, items, _ = synthetic(40, 20, 300, stars=False)
    log = pd.DataFrame({"user": users, "item": items, "time": 1.6e9 + np.arange(len(users))})
    model = rbmrec_cli.train(rbmrec_cli.prepare(log[::2]), hidden=4, epochs=1)
    for time, noted in {45_000: True, 1_700_000_000: False}.items():
        notes = []
        rbmrec_cli.evaluate(model, test=log[1::2].assign(time=time), note=notes.append)
        assert any("Check its dates" in note for note in notes) == noted
