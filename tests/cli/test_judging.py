import shutil
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from rbmrec_cli import baseline, evaluate
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.store.home import Home

QUICK = ("--hidden", 8, "--epochs", 2)


def test_eval_binds_the_model_to_the_ratings_before_the_split(cli, trained, club):
    stored, evaluator = Home().models.load("first"), Evaluator.of(club, Part.TEST)
    honest = evaluator.evaluate(stored.model.scorer(club, Part.TEST)).metrics
    assert cli.json("eval")["metrics"] == pytest.approx(honest)
    assert evaluator.evaluate(stored.scorer).metrics["rmse"] != pytest.approx(honest["rmse"])


def test_eval_shows_intervals_and_the_strongest_baseline(cli, trained):
    report = cli.json("eval", "--top", 5)
    for name in ("rmse", "ndcg@5"):
        assert report["intervals"][name][0] < report["metrics"][name] < report["intervals"][name][1]
    als = cli.json("baseline", "als")["results"][0]["metrics"]["rmse"]
    assert report["baselines"]["rmse"].items() > {"name": "als", "value": als}.items()
    assert report["baselines"]["ndcg@5"]["name"] in ("ease", "item-knn")
    assert "95% interval" in cli("eval").stdout


def test_validation_is_scored_as_it_was_before_the_model_learnt_from_it(cli, trained):
    assert cli.json("eval", "--split", "valid")["metrics"] == cli.json("models", "show")["metrics"]
    assert "--final-epochs 0" in cli.error("eval", "--split", "valid", "--top", 60)


def test_against_gives_a_paired_difference(cli, trained):
    weak = cli.json("train", *QUICK, "--no-default")["model"]
    report = cli.json("eval", "--against", weak)
    against = report["against"]
    difference = report["metrics"]["rmse"] - cli.json("eval", "--model", weak)["metrics"]["rmse"]
    assert against["differences"]["rmse"] == pytest.approx(difference)
    assert against["intervals"]["rmse"][0] < difference < against["intervals"]["rmse"][1] < 0
    assert "better" in cli("eval", "--against", weak).stdout
    assert cli.json("eval", "--against", "first")["against"]["intervals"]["rmse"] == [0, 0]


def test_against_takes_a_baseline_unless_a_model_has_its_name(cli, trained):
    ours, bias = cli.json("eval", "--against", "bias"), cli.json("baseline", "bias")["results"][0]
    assert ours["against"]["metrics"] == bias["metrics"]
    assert ours["against"]["differences"]["mae"] == ours["metrics"]["mae"] - bias["metrics"]["mae"]
    shutil.copy(trained, trained.with_stem("bias"))
    for name, kind in (("bias", "model"), ("baseline:bias", "baseline")):
        assert cli.json("eval", "--against", name)["against"]["kind"] == kind


def test_several_lengths_score_as_each_does_alone(cli, trained):
    together = cli.json("eval", "--top", "5,10", "--top", 20)["metrics"]
    assert together.items() > cli.json("eval", "--top", 5)["metrics"].items()
    assert together["recall@5"] < together["recall@10"] < together["recall@20"]


def test_the_breakdowns_add_up_to_the_whole(trained, club):
    result = evaluate(Home().models.load("first"))
    users, items = (result.document[f"by_{it}"] for it in ("history_length", "item_popularity"))
    assert len(users) == len(items) == 4
    assert all(a["to"] < b["from"] for groups in (users, items) for a, b in pairwise(groups))
    assert sum(group["users"] for group in users) == result.document["users"]
    lengths, test = club.before(Part.TEST).lengths, club.part(Part.TEST)
    sizes = [test.lengths[(it["from"] <= lengths) & (lengths <= it["to"])].sum() for it in users]
    for groups, weights in ((users, sizes), (items, [group["ratings"] for group in items])):
        mse = np.average([group["metrics"]["rmse"] ** 2 for group in groups], weights=weights)
        assert mse == pytest.approx(result.metrics["mse"])
    assert sum(group["metrics"]["list_share@10"] for group in items) == pytest.approx(1)
    assert items[0]["metrics"]["recall@10"] < items[-1]["metrics"]["recall@10"]
    assert result.to_frame().set_index("metric").value.to_dict() == result.metrics


def test_thumbs_are_judged_by_the_likelier_side(cli, inputs):
    train, test = (inputs / f"thumbs-{it}.csv" for it in ("train", "test"))
    cli("prepare", train, "--test", test, "--ratios", "100/0/0")
    cli("train", *QUICK)
    report = cli.json("eval")
    assert max(report["metrics"]["like_error"], report["baselines"]["like_error"]["value"]) <= 0.2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"split": "train"}, "`split` must be"),
        ({"top": [5, 0]}, "`top` must be"),
        ({"include_rated": True}, "Prepare it with `repeats`"),
        ({"epochs": 0}, "`epochs` must be"),
        ({"methods": "content"}, "needs item features"),
    ],
)
def test_the_job_checks_its_own_settings(club, settings, cause):
    with pytest.raises(RbmrecError, match=cause):
        baseline(club, **settings)


def test_a_binary_model_is_shown_beside_always_like(cli, prepared_club):
    cli("train", "--preset", "binary", *QUICK)
    report, values = cli.json("eval"), prepared_club.part(Part.TEST).values
    assert report["always_like"]["like_error"] == pytest.approx((values < 3).mean())
    assert report["metrics"]["sampled_loss"] > report["always_like"]["sampled_loss"]
    assert "always like" in cli("eval").stdout
    row = cli.json("predict", "--user", 1, "--item", 7)["predictions"][0]
    assert row["like"] == ("yes" if row["probability"] >= 0.5 else "no")


def test_a_set_that_was_prepared_differently_is_refused(cli, trained, club):
    Home().datasets.save(replace(club, parts=club.parts[::-1]))
    for command in (["eval"], ["baseline", "--model", "first"]):
        assert "prepared differently" in cli.error(*command)
    assert "first" not in [row["name"] for row in cli.json("baseline")["results"]]
    assert cli.json("recommend", "--user", 1)["model"] == "first"


def test_a_refitted_model_is_refused(cli, prepared_club):
    cli("train", *QUICK, "--refit")
    assert "--refit" in cli.error("eval")


def test_a_model_of_another_set_is_refused(cli, trained, club):
    Home().datasets.save(replace(club, name="other", parts=club.parts[::-1]))
    other = cli.json("train", "--data", "other", *QUICK)["model"]
    assert "not on club" in cli.error("eval", "--against", other)
    assert "not on club" in cli.error("eval", "--data", "club", "--model", other)
    assert "not on club" in cli.error("baseline", "--data", "club", "--model", other)


def test_bare_baseline_runs_the_contenders_and_the_current_model(cli, trained):
    results = cli.json("baseline")["results"]
    expected = ["constant", "user-mean", "item-mean", "bias", "popular", "als", "item-knn", "ease"]
    assert [row["name"] for row in results] == [*expected, "first"]
    assert results[-1]["metrics"] == cli.json("eval")["metrics"]


def test_baselines_come_in_the_order_named(cli, trained):
    flags = ("--factors", "1,3", "--epochs", 2, "--value", 2, "--model", "first")
    results = cli.json("baseline", "popular", "mf", "constant", *flags)["results"]
    assert [row["name"] for row in results] == ["popular", "mf-1", "mf-3", "constant", "first"]
    assert results[0]["metrics"]["rmse"] is None
    assert results[3]["settings"] == {"value": 2}
    assert "Choose from" in cli.error("baseline", "magic", code=2)
