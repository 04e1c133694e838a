"""The baselines beside a model: which they are, what they learn from, and their cache."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import rbmrec_cli
from rbmrec_cli.baselines import ease, methods
from rbmrec_cli.baselines.fitting import FitOptions
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.jobs.evaluate import scores_beside_baselines
from rbmrec_cli.jobs.holdout import Holdout
from rbmrec_cli.jobs.rivals import Rivals
from rbmrec_cli.store import scores
from rbmrec_cli.store.home import Home

QUICK = {"hidden": 8, "epochs": 1, "members": "users"}


@pytest.fixture(scope="module")
def small():
    return dataset_of("small", *synthetic(120, 40, 2000), ratios=(70, 15, 15))


@pytest.fixture
def stored(small):
    Home().datasets.save(small)
    Home().datasets.make_default("small")


@pytest.fixture
def fits(monkeypatch):
    """The names of the methods that have been fitted."""
    names, fit = [], methods.fit
    monkeypatch.setattr(methods, "fit", lambda name, *rest: names.append(name) or fit(name, *rest))
    return names


def cached(home):
    return sorted(home.glob("datasets/*.baselines/*"))


def metrics_on_test(method, dataset, fitted_before):
    scorer = methods.fit(method, dataset, fitted_before, FitOptions()).scorer
    return Evaluator.of(dataset, Part.TEST).evaluate(scorer).metrics


def test_the_strongest_is_chosen_on_validation_whatever_the_test_says(small):
    values = np.where(small.parts == Part.TEST, 3.5, small.ratings.values).astype(np.float32)
    flat = replace(small, ratings=small.ratings.with_values(values))
    valid = rbmrec_cli.baseline(flat, split="valid").metrics
    chosen = Rivals(Holdout.of(flat)).strongest()["rmse"]
    assert chosen.name == min(valid, key=lambda it: valid[it]["rmse"] or np.inf)
    assert (
        chosen.metrics["rmse"] > rbmrec_cli.baseline(flat, "constant").metrics["constant"]["rmse"]
    )


def test_without_validation_it_is_the_one_that_is_usually_strongest(small):
    whole = replace(small, parts=np.where(small.parts == Part.VALID, 0, small.parts))
    chosen = Rivals(Holdout.of(whole)).strongest()
    assert (chosen["rmse"].name, chosen["ndcg@10"].name) == ("als", "ease")


def test_a_catalogue_too_large_for_ease_has_a_rival_above_popular(small, monkeypatch):
    monkeypatch.setattr(ease, "TOP_ITEMS", 30)
    chosen = Rivals(Holdout.of(replace(small))).strongest()["ndcg@10"]
    assert chosen.name in ("ease-top", "item-knn")
    assert chosen.metrics["ndcg@10"] > metrics_on_test("popular", small, Part.TEST)["ndcg@10"]


def test_ordered_data_is_judged_by_a_baseline_that_uses_order(series):
    assert Rivals(Holdout.of(series)).strongest()["ndcg@10"].name == "transitions"


def test_the_verdict_is_paired_and_coverage_and_novelty_have_none(small):
    model = rbmrec_cli.train(small, **QUICK)
    report = rbmrec_cli.evaluate(model, against="popular").document
    rows = {row["metric"]: row for row in scores_beside_baselines(model.stored)}
    best = report["baselines"]["ndcg@10"]
    paired = rbmrec_cli.evaluate(model, against=best["name"]).document["against"]
    assert best["interval"] == paired["intervals"]["ndcg@10"]
    assert rows["ndcg@10"]["baseline_value"] == paired["metrics"]["ndcg@10"]
    assert rows["rmse"]["verdict"] == report["baselines"]["rmse"]["verdict"] is not None
    for name in ("coverage@10", "novelty@10"):
        assert name not in report["baselines"] and rows[name]["verdict"] is None


@pytest.mark.parametrize(
    ("settings", "with_validation"),
    [
        ({}, {"bias", "als", "popular", "ease"}),
        ({"final_epochs": 0}, {"bias", "popular"}),  # which the model counts again
        ({"preset": "softmax"}, {"popular"}),
    ],
)
def test_baselines_learn_from_what_the_model_learnt_from(small, settings, with_validation):
    model, names = rbmrec_cli.train(small, **QUICK | settings), ["bias", "als", "popular", "ease"]
    beside = rbmrec_cli.baseline(small, names, model=model).metrics
    for name in names:
        part = Part.TEST if name in with_validation else Part.VALID
        assert beside[name] == metrics_on_test(name, small, part)
    report = rbmrec_cli.evaluate(model, against="als").document
    assert report["against"]["metrics"] == beside["als"]
    assert report["baselines_learnt_validation"] == ("als" in with_validation)


def test_on_later_interactions_a_baseline_has_not_learnt_the_test_part_either(small, monkeypatch):
    import pandas as pd

    model, sizes, fit = rbmrec_cli.train(small, **QUICK), {}, methods.fit

    def recording(name, dataset, part, options):
        sizes[name] = dataset.before(part).size
        return fit(name, dataset, part, options)

    monkeypatch.setattr(methods, "fit", recording)
    unseen = np.setdiff1d(np.arange(400), small.ratings.keys)
    users, items = small.users.tolist(), small.catalogue.ids.tolist()
    later = pd.DataFrame(
        {"user": users[n // 40], "item": items[n % 40], "rating": 5} for n in unseen
    )
    rbmrec_cli.evaluate(model, test=later, against="ease")
    assert sizes["ease"] == small.before(Part.TEST).size


def test_several_models_share_one_table(cli, stored):
    for name, preset in (("a", "default"), ("b", "softmax")):
        rbmrec_cli.train(name=name, preset=preset, **QUICK)
    named = ("baseline", "popular", "--model", "a", "--model", "b")
    results = cli.json(*named)["results"]
    assert [it["name"] for it in results] == ["popular", "a", "b"]
    assert results[2]["metrics"] == cli.json("eval", "--model", "b")["metrics"]
    assert "these have not: b" in cli(*named).stderr


def test_a_sweep_fits_each_baseline_once_and_another_protocol_again(cli, stored, fits):
    for name in "ab":
        rbmrec_cli.train(name=name, **QUICK)
    first = cli.json("eval", "--model", "a")
    assert "ease" in fits
    fits.clear()
    assert cli.json("eval", "--model", "b")["baselines"] == first["baselines"] and not fits
    cli("baseline", "popular")
    for flags in (("--top", 3), ("--split", "valid")):
        fits.clear()
        cli("baseline", "popular", *flags)
        assert fits == ["popular"]


def test_the_cache_follows_update_forget_and_prepare(cli, home, tmp_path):
    def check():
        kept = cli.json("baseline", "bias")["results"][0]["metrics"]
        assert kept == metrics_on_test("bias", Home().dataset(), Part.TEST) and cached(home)
        return kept["rmse"]

    def file(name, rows):
        path = tmp_path / name
        path.write_text("user,item,rating\n" + "".join(f"u{u},{i},{r:g}\n" for u, i, r in rows))
        return path

    rows = list(zip(*synthetic(60, 30, 900), strict=True))
    cli("prepare", file("log.csv", rows[::2]))
    rbmrec_cli.train(name="first", **QUICK)
    seen = [check()]
    cli("update", file("more.csv", rows[1::2]))
    seen.append(check())
    loaded = rbmrec_cli.load("first")
    cli("forget", *(f"u{n}" for n in range(9)))
    rbmrec_cli.evaluate(loaded)  # which still holds them
    assert not cached(home)
    seen.append(check())
    cli("prepare", tmp_path / "log.csv", "--seed", 1, "--force")
    assert not cached(home)
    assert len({*seen, check()}) == 4
    cli("datasets", "rm", "log")
    assert not cached(home)


def test_dates_and_features_are_part_of_the_key(shop):
    own = shop(users=20)
    later = replace(own, ratings=replace(own.ratings, times=2 * own.ratings.times))
    plain = replace(own, catalogue=replace(own.catalogue, features=None))
    assert own.fingerprint == later.fingerprint == plain.fingerprint
    assert len({scores.ScoreCache(it).key() for it in (own, later, plain)}) == 3


def test_a_cache_that_is_damaged_shared_full_or_read_only_changes_no_result(
    stored, home, monkeypatch
):
    def run(_=None):
        return rbmrec_cli.baseline("small", ["bias", "popular"]).metrics

    with ThreadPoolExecutor(4) as pool:
        expected, *others = pool.map(run, range(4))
    assert others == [expected] * 3 and len(cached(home)) == 2
    for path in cached(home):
        path.write_bytes(path.read_bytes()[:-9])
    monkeypatch.setattr(scores, "_FILES_KEPT", 1)
    assert run() == expected and len(cached(home)) == 1

    def refuse(*_):
        raise RbmrecError("Cannot write")

    monkeypatch.setattr(scores, "write_file", refuse)
    assert run() == expected
