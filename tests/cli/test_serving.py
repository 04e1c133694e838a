"""recommend, predict, similar and export."""

import csv
import io
import json
import os
from itertools import chain
from statistics import mean

import numpy as np
import pandas as pd
import pytest

from rbmrec_cli.data.synthetic import genre_of
from rbmrec_cli.recommend import lister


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
    assert "The Matrix (1950)" in cli("recommend", "--rate", "the matirx=5").stderr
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
        (["--user", 1, "--diversity", "nan"], 2, "iversity"),
        (["--user", 1, "--not-genre", "Polka"], 1, "Western"),
        (["--user", 1, "--min-rating", 8], 1, "from 1 to 5"),
        (["--user", 1, "--new-items"], 1, "no new items"),
        (["--stranger", "--rate", "1=5"], 2, "conflicts"),
        (["--all", "--together"], 2, "conflicts"),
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


def test_every_file_of_a_repeated_flag_is_used(cli, trained, tmp_path):
    texts = ["1\n4\n", "Name,Year,Letterboxd URI\nHamlet,1952,x\n", "Fantasy Story 5\n"]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.csv").write_text(text)
    for flag in ("--only", "--exclude", "--from"):
        files = [word for number in range(3) for word in (flag, tmp_path / f"{number}.csv")]
        found = {*items(listed(cli, *files, *["--stranger"] * (flag != "--from"), "--top", 120))}
        named = found if flag == "--only" else {str(n + 1) for n in range(120)} - found
        assert named == {"1", "3", "4", "5"}
    (tmp_path / "0.csv").write_text("title\nZardoz\n")
    assert "Zardoz" in cli.error("recommend", "--user", 1, "--only", tmp_path / "0.csv")
    assert listed(cli, "--user", 1, "--exclude", tmp_path / "0.csv") == listed(cli, "--user", 1)


def test_all_the_matching_notes_come_behind_a_flag(cli, trained, tmp_path):
    (path := tmp_path / "mine.txt").write_text("\n".join(["The Matrix", *"abcdefg"]))
    short, full = (cli("recommend", "--from", path, *it) for it in ([], ["--show-matches"]))
    assert "--show-matches" in short.stderr and '"g"' not in short.stderr and '"g"' in full.stderr
    assert "score: the log odds" in short.stdout


def test_not_genre_and_min_rating_apply_before_the_cut(cli, trained, monkeypatch):
    monkeypatch.setattr(lister, "_LEAST_TRIED", 1)
    whole = listed(cli, "--user", 5, "--top", 120)
    for place in (10, 60):  # few reach the first, and most the second
        least = sorted(row["predicted_rating"] for row in whole)[-place]
        passing = [
            row["item"]
            for row in whole
            if row["predicted_rating"] >= least and genre_of(int(row["item"]) - 1) != 1
        ]
        found = listed(cli, "--user", 5, "--top", 8, "--min-rating", least, "--not-genre", "comedy")
        assert items(found) == passing[:8]
    assert 0 < len(cli.json("similar", 1, "--top", 120, "--min-rating", 3.6)["similar"]) < 100


def test_diversity_spreads_a_list_over_genres(cli, trained):
    lists = [listed(cli, "--rate", "1=5", "--rate", "13=5", "--diversity", it) for it in (0, 1)]
    plain, diverse = ({genre_of(int(item) - 1) for item in items(rows)} for rows in lists)
    assert len(diverse) > len(plain) and lists[0][0] == lists[1][0]
    assert len({*items(lists[1])}) == 10


def test_together_lists_what_nobody_has_seen_or_would_dislike(cli, trained, tmp_path):
    (path := tmp_path / "mine.csv").write_text("item,rating\n1,5\n2,1\n14,1\n")
    members = [["--user", 5], ["--user", 9], ["--from", path]]
    own = [{row["item"]: row for row in listed(cli, *it, "--top", 120)} for it in members]
    unseen = set.intersection(*map(set, own))
    lowest = {item: min(rows[item]["predicted_rating"] for rows in own) for item in unseen}
    rows = listed(cli, "--together", *chain(*members), "--top", 120, "--explain")
    assert {*items(rows)} == {item for item in unseen if lowest[item] >= 3} != unseen
    for row in rows:
        assert row["predicted_rating"] == pytest.approx(lowest[row["item"]], abs=2e-4)
        assert row["score"] == pytest.approx(mean(it[row["item"]]["score"] for it in own), abs=1e-3)
    assert rows[0]["user"] is None and rows[0]["because"]


def test_the_fall_back_for_unknown_users_and_items(cli, trained):
    stranger, fallback = listed(cli, "--stranger"), ("--unknown", "fallback")
    rows = listed(cli, "--user", "x", "--user", 5, *fallback)
    assert [row["basis"] for row in rows] == ["popular"] * 10 + ["history"] * 10
    assert items(rows) == items(stranger) + items(listed(cli, "--user", 5))
    assert listed(cli, "--rate", "Zardoz=5", *fallback, "--explain")[0] == stranger[0] | {
        "because": []
    }
    result = cli(
        "recommend", "--user", "x", "--rate", "Zardoz", "--rate", "1=5", *fallback, "--json"
    )
    assert "Zardoz" in result.stderr and json.loads(result.stdout)["unmatched"] == ["Zardoz"]
    assert items(json.loads(result.stdout)["recommendations"]) == items(
        listed(cli, "--rate", "1=5")
    )


def test_a_note_says_when_the_test_part_is_input(cli, trained, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text("user,item\n5,1\n")
    for command in (["recommend", "--all", "--top", 1, "--json"], ["predict", pairs]):
        assert "--before test" in cli(*command).stderr
        assert "test part" not in cli(*command, "--before", "test").stderr
        assert "flatters" in cli(*command, "--before", "valid").stderr
    assert "test part" not in cli("predict", "--item", 1, "--user", 5).stderr


def test_predict_for_someone_new(cli, trained):
    best = listed(cli, "--rate", "1=5", "--rate", "2=1")[0]
    flags = ["--rate", "1=5", "--rate", "2=1", "--item", best["title"], "--item", 1]
    new, seen = cli.json("predict", *flags)["predictions"]
    assert (new["user"], new["item"]) == (None, best["item"]) and seen["basis"] == "rated"
    assert new["predicted_rating"] == pytest.approx(best["predicted_rating"], abs=2e-4)


def test_similar_for_several_items_and_for_all(cli, trained):
    everything = cli.json("similar", "--all", "--top", 3)["similar"]
    assert len(everything) == 360 and all(row["source"] != row["item"] for row in everything)
    two = cli.json("similar", 7, "the matrix", "--top", 3)["similar"]
    assert [row["source"] for row in two] == ["7"] * 3 + ["1"] * 3
    assert items(two) == items(everything[18:21] + cli.json("similar", 1, "--top", 3)["similar"])
    assert "either" in cli.error("similar", code=2)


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


def test_text_stays_text(cli, spawn, tmp_path):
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
    if hasattr(os, "openpty"):
        screen, terminal = os.openpty()
        spawn("recommend", *flags, "--format", "csv", "--raw", stdout=terminal).communicate()
        shown = os.read(screen, 10_000)
        os.close(screen), os.close(terminal)
        assert rb"\x1b[2JWiped" in shown and b"\x1b" not in shown


def test_only_and_exclude_take_one_item_too(cli, trained):
    flags = "--stranger", "--only", 5, "--only", "the matrix", "--only", "Hamlet (1952)"
    found = cli.json("recommend", *flags, "--exclude", 3)["recommendations"]
    assert sorted(row["item"] for row in found) == ["1", "5"]
    assert "year" in cli.error("recommend", "--stranger", "--exclude", "Hamlet")


def test_the_end_of_the_catalogue_is_blamed_only_for_newer_titles(cli, trained, tmp_path):
    for year in (1990, 2020):
        (path := tmp_path / "seen.txt").write_text(f"The Matrix\nZardoz ({year})\n")
        assert ("ends in 2009" in cli("recommend", "--from", path).stderr) == (year > 2009)
