"""recommend, predict, similar and export."""

import csv
import io
import json
from statistics import mean

import numpy as np
import pandas as pd
import pytest

from rbmrec_cli.data.synthetic import genre_of


def listed(cli, *flags):
    return cli.json("recommend", *flags)["recommendations"]


def items(rows):
    return [row["item"] for row in rows]


def history(club, user):
    return [str(item + 1) for item in club.ratings.take(np.array([user - 1])).indices]


def test_a_list_leaves_out_all_that_was_rated_held_out_or_not(cli, trained, club):
    rows = listed(cli, "--user", 5, "--top", 500)
    assert sorted(items(rows) + history(club, 5)) == sorted(club.catalogue.ids.tolist())
    assert [row["rank"] for row in rows] == list(range(1, len(rows) + 1))
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)
    assert list(rows[0]) == ["user", "rank", "item", "title", "score", "predicted_rating"]
    assert len(listed(cli, "--user", 5, "--top", 500, "--include-rated")) == 120
    predicted = cli.json("predict", "--user", 5, "--item", rows[0]["item"])["predictions"][0]
    assert predicted["predicted_rating"] == rows[0]["predicted_rating"]


def test_every_format_of_all_holds_the_same_lists(cli, trained, tmp_path):
    expected = pd.DataFrame(listed(cli, "--all", "--top", 3))
    assert len(expected) == 1800
    some = listed(cli, "--user", 9, "--user", 2, "--top", 3)
    assert items(some) == [
        *expected[expected.user == "9"].item,
        *expected[expected.user == "2"].item,
    ]
    ids = {"user": str, "item": str}
    readers = {
        "csv": lambda path: pd.read_csv(path, dtype=ids),
        "jsonl": lambda path: pd.read_json(path, lines=True, dtype=ids),
        "parquet": pd.read_parquet,
    }
    for suffix, read in readers.items():
        assert (
            cli("recommend", "--all", "--top", 3, "--out", tmp_path / f"all.{suffix}").stdout == ""
        )
        pd.testing.assert_frame_equal(read(tmp_path / f"all.{suffix}"), expected)


def test_one_rating_is_enough_and_a_low_one_pushes_its_kind_down(cli, trained):
    def mean_rank_of_its_genre(stars):
        rows = listed(cli, "--rate", f"the matrix={stars}", "--top", 120)
        assert "1" not in items(rows) and rows[0]["user"] is None
        return mean(row["rank"] for row in rows if genre_of(int(row["item"]) - 1) == 0)

    assert mean_rank_of_its_genre(5) < 40  # by chance it would be 60
    assert mean_rank_of_its_genre(1) > 70


def test_ratings_add_to_a_known_user(cli, trained, club):
    first = listed(cli, "--user", 5)[0]["item"]
    rows = listed(cli, "--user", 5, "--rate", f"{first}=1", "--top", 200)
    assert not {first, *history(club, 5)} & {*items(rows)}
    assert rows[0]["user"] == "5"


def test_a_title_is_never_guessed_in_silence(cli, trained):
    message = cli.error("recommend", "--rate", "hamlet=5")
    assert "Hamlet (1951)" in message and "Hamlet (1952)" in message
    assert "Matrix, The (1950)" in cli("recommend", "--rate", "the matirx=5").stderr
    assert "No item is called" in cli.error("recommend", "--rate", "Zardoz=5")


def test_from_a_file_is_the_same_as_by_hand(cli, trained, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text("title,rating\nThe Matrix,5\nHamlet (1952),2\nDune (2021),4\n")
    result = cli("recommend", "--from", path, "--json")
    report = json.loads(result.stdout)
    assert report["recommendations"] == listed(cli, "--rate", "1=5", "--rate", "3=2")
    assert report["unmatched"] == ["Dune (2021)"] and "2009" in result.stderr
    path.write_text("title,rating\nDune (2021),4\n")
    assert "Nothing in" in cli.error("recommend", "--from", path)


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ([], 2, "--user"),
        (["--all", "--user", 1], 2, "conflicts"),
        (["--user", 1, "--user", 2, "--rate", "1=5"], 2, "one --user"),
        (["--rate", "1=lots"], 2, "STARS"),
        (["--rate", "1=nan"], 2, "STARS"),
        (["--rate", "1=9"], 1, "from 1 to 5"),
        (["--user", "nobody"], 1, "--rate"),
        (["--user", 1, "--year", "1999-1990"], 2, "--year"),
        (["--user", 1, "--genre", "Polka"], 1, "Western"),
        (["--user", 1, "--novelty", "nan"], 2, "ovelty"),
        (["--user", 1, "--model", "nope"], 1, "rbmrec models"),
        (["--user", 1, "--only", "missing.txt"], 1, "missing.txt"),
    ],
)
def test_errors(cli, trained, flags, code, words):
    assert words in cli.error("recommend", *flags, code=code)


def test_filters_apply_before_the_cut(cli, trained, club, tmp_path):
    (only := tmp_path / "only.txt").write_text("\n".join(map(str, [*range(1, 100), "typo"])))
    (exclude := tmp_path / "exclude.txt").write_text("14\n")
    flags = ["--genre", "comedy", "--genre", "Drama", "--year", "1960-1999"]
    flags += ["--only", only, "--exclude", exclude]
    expected = {
        str(n + 1) for n in range(99) if n % 12 in (1, 3) and 10 <= n % 60 < 50 and n != 13
    } - {*history(club, 5)}
    assert {*items(listed(cli, "--user", 5, "--top", len(expected), *flags))} == expected
    notes = cli("recommend", "--user", 5, "--top", 50, *flags).stderr
    assert f"only {len(expected)}" in notes and "'typo'" in notes
    assert {*items(cli.json("similar", 2, "--top", 50, *flags)["similar"])} >= expected
    assert listed(cli, "--user", 5, "--year", "2100-") == []


def test_novelty_trades_popularity_for_discovery(cli, trained, club):
    counts = [
        np.mean([club.ratings.column_counts[int(item) - 1] for item in items(rows)])
        for rows in (listed(cli, "--all", "--novelty", novelty) for novelty in (0, 0.5, 1))
    ]
    assert counts[0] > counts[1] > counts[2]


def test_a_reason_is_what_taking_that_rating_out_costs(cli, trained):
    given = {"1": 5, "13": 4, "6": 2, "8": 5}

    def rate(ratings):
        return [word for item, stars in ratings.items() for word in ("--rate", f"{item}={stars}")]

    best = listed(cli, *rate(given), "--explain")[0]
    drops = {}
    for item in given:
        rest = rate({other: stars for other, stars in given.items() if other != item})
        scores = {row["item"]: row["score"] for row in listed(cli, *rest, "--top", 120)}
        drops[item] = best["score"] - scores[best["item"]]
    reason = best["because"][0]
    assert reason["item"] == max(drops, key=drops.get)
    assert reason["effect"] == pytest.approx(drops[reason["item"]], rel=0.02)
    assert reason["title"] in cli("recommend", *rate(given), "--explain", "--format", "csv").stdout


def test_similar_finds_the_planted_genre(cli, trained):
    rows = cli.json("similar", "The Matrix", "--top", 5)["similar"]
    assert [genre_of(int(item) - 1) for item in items(rows)] == [0] * 5
    assert "1" not in items(rows)


def test_predict_keeps_the_order_and_names_each_basis(cli, trained, club, tmp_path):
    seen, unseen = history(club, 5)[0], listed(cli, "--user", 5)[0]["item"]
    pairs = [("5", unseen), ("x", seen), ("5", seen), ("5", "x"), ("x", "x"), ("5", unseen)]
    outputs = []
    for stars in (1, 5):
        lines = [f"{user},{item},{stars}" for user, item in pairs]
        (path := tmp_path / "pairs.csv").write_text("\n".join(["user,item,rating", *lines]))
        outputs.append(cli("predict", path, "--format", "csv"))
    assert outputs[0].stdout == outputs[1].stdout
    rows = list(csv.DictReader(io.StringIO(outputs[0].stdout)))
    assert list(rows[0]) == ["user", "item", "predicted_rating", "basis"]
    assert [(row["user"], row["item"]) for row in rows] == pairs
    assert [row["basis"] for row in rows] == ["model", "item", "rated", "user", "mean", "model"]
    assert float(rows[4]["predicted_rating"]) == pytest.approx(club.ratings.values.mean(), abs=1e-3)
    assert "no test" in outputs[0].stderr
    assert "knows no user" in cli.error("predict", "--user", "x", "--item", 1)
    assert "either" in cli.error("predict", "--user", 1, code=2)


def test_export_writes_any_layer(cli, prepared_club, tmp_path):
    cli("train", "--hidden", 8, "--epochs", 2, "--stack", "5,3")
    cli("export", "items", "--out", tmp_path / "items.parquet")
    assert list(pd.read_parquet(tmp_path / "items.parquet")) == ["item", "h1", "h2", "h3"]
    cli("export", "users", "--layer", 1, "--out", tmp_path / "users.csv")
    users = pd.read_csv(tmp_path / "users.csv", index_col="user")
    assert users.shape == (600, 8) and 0 < users.min().min() < users.max().max() < 1
    assert "no layer 4" in cli.error("export", "users", "--layer", 4, "--json")
    assert "--out" in cli.error("export", "users", code=2)


def test_text_stays_text(cli, tmp_path):
    titles = ["[red]Alert[/red] :smile:", "=HYPERLINK(1)", "\x1b[2JWiped", "plain"]
    ids = ["a", "@b", "c", "-4"]
    pd.DataFrame({"item": ids, "title": titles}).to_csv(tmp_path / "titles.csv", index=False)
    rows = [
        (f"u{user}", item, 1 + (user + n) % 5) for user in range(4) for n, item in enumerate(ids)
    ]
    pd.DataFrame(rows, columns=["user", "item", "rating"]).to_csv(tmp_path / "r.csv", index=False)
    cli("prepare", tmp_path / "r.csv", "--titles", tmp_path / "titles.csv", "--ratios", "100/0/0")
    cli("train", "--epochs", 1)
    flags = ("--user", "u1", "--include-rated")
    assert {row["title"] for row in listed(cli, *flags)} == {*titles}
    shown = cli("recommend", *flags, "--explain").stdout + cli("similar", "c").stdout
    assert titles[0] in shown and "\x1b" not in shown
    result = cli("recommend", *flags, "--format", "csv")
    cells = {cell for row in csv.reader(io.StringIO(result.stdout)) for cell in row}
    assert {"'=HYPERLINK(1)", "'@b", "-4"} <= cells and "--raw" in result.stderr
    assert "'" not in cli("recommend", *flags, "--format", "csv", "--raw").stdout
