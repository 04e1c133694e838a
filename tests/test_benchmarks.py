"""The benchmarks' bookkeeping. Nothing here is timed, and no peer is imported."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks import markdown, peers, process, report
from benchmarks.bench import Selection
from benchmarks.future import Cut
from benchmarks.results import ROOT, Results, stamp
from benchmarks.shop import Shop
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.synthetic import synthetic


def line_of(table, start):
    (line,) = (line for line in table.splitlines() if line.startswith(f"| {start} |"))
    return line.strip("| ").split(" | ")[1:]


def test_tables_and_the_plot_follow_from_the_saved_rows(tmp_path):
    results = Results(tmp_path, "accuracy")
    for name, row in {
        "rbmrec": {"rmse": 0.822, "ndcg@10": 0.3, "seconds": 20.0, "gb": 0.5},
        "myfm": {"rmse": 0.82, "ndcg@10": None, "seconds": 400.0, "settings": {"rank": 32}},
        "ease": {"rmse": None, "ndcg@10": 0.3, "seconds": 2.0},
    }.items():
        results.save(f"reference/{name}", row | {"split": "same"})
    report.write(tmp_path, tmp_path)

    found = report.tables(tmp_path)
    assert line_of(found["reference"], "myFM") == ["0.8200", "–", "400 s", "20.0×", "–"]
    assert found["readme-ratings"] in (tmp_path / "README.md").read_text("utf-8")
    assert found["reference"] in (tmp_path / "docs/benchmarks.md").read_text("utf-8")
    assert 0 < (tmp_path / "docs/accuracy-time.png").stat().st_size < 150_000


def test_the_future_is_scored_on_the_liked_and_known_items_of_known_users():
    def log(*rows):
        return pd.DataFrame([row.split() for row in rows], columns=["user", "item"]).assign(
            liked=True
        )

    past = log("ann a", "bob b", "cy c", "cy d")
    later = log("ann a", "ann b", "ann unknown", "bob c", "cy a", "stranger a")
    later.loc[later.user == "cy", "liked"] = False
    lists = {"ann": ["a", "c", "b"], "stranger": ["a"]}  # and none for bob
    new, again = (Cut("shop", past, later, repeats).scored(lists) for repeats in (False, True))
    assert (new["ndcg@10"], new["users"]) == (0.5 / 2, 2)
    assert again["ndcg@10"] == pytest.approx(1.5 / (1 + 1 / np.log2(3)) / 2)


def test_with_no_results_nothing_is_claimed(tmp_path):
    found = report.tables(tmp_path)
    assert set(found.values()) == {markdown.NOT_MEASURED}


def test_a_row_on_a_new_split_displaces_those_of_its_set(tmp_path):
    for row, split in {"u1/myfm": "old", "u2/myfm": "old", "u1/rbmrec": "new"}.items():
        Results(tmp_path, "suite").save(row, {"rmse": 0.9, "split": split})
    assert list(Results(tmp_path, "suite").rows) == ["u2/myfm", "u1/rbmrec"]


def test_a_row_is_never_restamped_and_times_of_two_runs_make_no_ratio(tmp_path):
    old = {"seconds": 8.0, "hardware": "abacus", "commit": "0000000", "run": "long ago"}
    saved = {"versions": {"long ago": {"Python": "2.7"}}, "rows": {"old": old}}
    (tmp_path / "suite.json").write_text(json.dumps(saved))
    for row, seconds in {"slow": 6.0, "quick": 2.0}.items():
        Results(tmp_path, "suite").save(row, {"seconds": seconds})

    got = Results(tmp_path, "suite")
    assert got.rows["old"] == old and got.versions["long ago"] == {"Python": "2.7"}
    assert got.rows["quick"] == {"seconds": 2.0} | stamp()
    assert got.ratio("slow", "quick") == 3
    assert np.isnan(got.ratio("old", "quick")) and np.isnan(got.ratio("none", "other"))


def test_the_pages_show_every_table_of_the_saved_results_and_no_other():
    found, pages = report.tables(ROOT / "benchmarks" / "results"), report.pages()
    assert {name for text in pages.values() for name in markdown.markers(text)} == found.keys()
    for path, text in pages.items():
        assert text == markdown.filled(text, found), f"{path}: run python -m benchmarks --tables"


def test_only_the_text_between_known_markers_is_rewritten():
    page = "a\n<!-- x -->\nold\n<!-- /x -->\nb\n<!-- y -->kept<!-- /y -->"
    once = markdown.filled(page, {"x": r"new \1"})
    assert once == page.replace("old", "\nnew \\1\n")
    assert markdown.filled(once, {"x": r"new \1"}) == once


def test_a_run_passes_over_what_is_saved(tmp_path):
    Results(tmp_path, "suite").save("u1/rbmrec", {"rmse": 1.0})

    def wanted(*selection):
        results, rows = Results(tmp_path, "suite"), ["u1/rbmrec", "u1/svd", "u1/myfm"]
        return [row for row in rows if Selection(*selection).wants(row, results)]

    assert wanted(["*"], [], False) == ["u1/svd", "u1/myfm"]
    assert wanted(["*"], ["*/myfm"], False) == ["u1/svd"]
    assert wanted(["*rbmrec*"], [], True) == ["u1/rbmrec"]


def test_a_peer_is_searched_on_validation_and_refitted_without_the_test_part():
    dataset, sizes = dataset_of("small", *synthetic(100, 50, 2000)), []

    def constant(ratings, value):
        sizes.append(ratings.size)
        return peers.Fit(lambda users, items: np.full(len(users), value), 0.0)

    row = peers.Peer(constant, {"value": 1.5}, {"value": (1, 1.5, 2, 3.5, 5)}).measure(dataset)
    assert row["settings"] == {"value": 3.5}
    assert row["rmse"] == pytest.approx(np.mean((dataset.part(Part.TEST).values - 3.5) ** 2) ** 0.5)
    assert sizes == [dataset.part(Part.TRAIN).size] * 4 + [dataset.before(Part.TEST).size]


def test_a_process_has_its_own_peak_memory_and_its_failure_is_told():
    small, large = (process.python(["-c", f"print(len(b'x' * {n}))"]) for n in (1, 10**8))
    assert small.stdout == "1\n"
    assert large.gb - small.gb == pytest.approx(0.1, abs=0.02)
    with pytest.raises(process.BenchmarkError, match="the cause"):
        process.python(["-c", "raise SystemExit('the ' + 'cause')"])


def test_a_sasrec_that_ran_out_of_time_says_so(tmp_path):
    Results(tmp_path, "next").save("beauty/rbmrec", {"ndcg@10": 0.07, "seconds": 20.0})
    Results(tmp_path, "next").save("beauty/sasrec", {"seconds": 400.0, "out_of_time": True})
    found, sasrec = report.tables(tmp_path), "SASRec, from ids alone"
    assert "time budget" in line_of(found["next"], sasrec)[0]
    assert line_of(found["next-time"], sasrec) == ["≥ 400 s (≥ 20.0×)"]


def test_the_readme_sets_rbmrec_beside_its_peers_on_the_last_cut_even_where_they_win(tmp_path):
    rows = {"3/rbmrec": 0.2, "3/terms": 0.9, "3/count": 0.1, "3/ease": 0.3, "2/rbmrec": 0.8}
    for name, ndcg in rows.items():
        Results(tmp_path, "future").save(f"music-{name}", {"ndcg@10": ndcg})
    assert report.tables(tmp_path)["readme-future"].endswith("| Music | 0.200 | 0.100 | 0.300 |")


def test_the_shop_is_drawn_from_the_chances_that_its_oracle_ranks_by():
    truth, draws = Shop(10, 1000, 0).truth(), 200_000
    drawn = truth.following(np.full(draws, 3), np.full(draws, 7), np.random.default_rng(0))
    chances = truth.chances(3, 7)
    errors = (np.bincount(drawn, minlength=1000) - draws * chances) / np.sqrt(draws * chances)
    assert errors.std() == pytest.approx(1, abs=0.1)
