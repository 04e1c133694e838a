"""The stated figures on real sets. The slower ones are in `benchmarks/`."""

import hashlib

import pytest


def scores_on_test(cli):
    """Those that `eval` gives the default model, without the time to fit its baselines."""
    name = cli.json("models", "show")["model"]
    return cli.json("baseline", "popular", "--model", name)["results"][-1]["metrics"]


def test_the_headline_run_on_the_reference_split(cli, real_data):
    split = real_data / "ml-1m-split"
    cli("prepare", split / "train.csv.gz", "--test", split / "test.csv.gz")
    cli("train", "--hidden", 100, "--k", 10, "--epochs", 10)
    metrics = scores_on_test(cli)
    assert metrics["rmse"] <= 0.831
    assert metrics["ndcg@10"] >= 0.287


def test_ml_100k(cli, real_data):
    archive = real_data / "ml-100k.zip"
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    cli("fetch", "ml-100k", "--from", archive, "--sha256", checksum)
    cli("prepare", "ml-100k", "--fold", "u1", "--name", "u1")
    cli("train")
    assert scores_on_test(cli)["rmse"] <= 0.892
    neighbours = [row["title"] for row in cli.json("similar", "Star Wars", "--top", 3)["similar"]]
    assert {"Return of the Jedi (1983)", "Empire Strikes Back, The (1980)"} <= {*neighbours}
    cli("train", "--members", "users", "--epochs", 5, "--name", "one")
    popular, one = (
        it["metrics"] for it in cli.json("baseline", "popular", "--model", "one")["results"]
    )
    assert (
        one["ndcg@10"] > 1.4 * popular["ndcg@10"]
        and one["coverage@10"] > 2 * popular["coverage@10"]
    )
    cli("train", "--preset", "binary")
    report = cli.json("eval")
    assert report["always_like"]["like_error"] == pytest.approx(0.1792, abs=1e-4)
    assert report["metrics"]["like_error"] < 0.174
    assert report["metrics"]["sampled_loss"] <= 0.25


def test_personal_exports_with_a_half_star_model(cli, real_data, inputs):
    cli("prepare", real_data / "ml-latest-small.zip")
    cli("train", "--preset", "fast")
    imdb, movielens, letterboxd = (
        cli.json("recommend", "--from", inputs / f"{name}.csv")
        for name in ("imdb", "movielens-export", "letterboxd")
    )
    assert imdb["recommendations"] == movielens["recommendations"]
    assert len(imdb["unmatched"]) == len(letterboxd["unmatched"]) == 1
    assert "Titanic (1953)" in cli.error("recommend", "--rate", "Titanic=1")


def test_last_fm_beats_ease(cli, real_data):
    cli("prepare", real_data / "lastfm-2k.zip", "--implicit", "--min-item-ratings", 5)
    cli("train", "--name", "ours")
    ease, ours = cli.json("baseline", "ease", "--model", "ours")["results"]
    assert ours["metrics"]["ndcg@10"] > 1.04 * ease["metrics"]["ndcg@10"]
