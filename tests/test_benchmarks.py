"""The benchmarks' bookkeeping. Nothing here is timed, and no peer is imported."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks import markdown, peers, process, report
from benchmarks.bench import Selection
from benchmarks.goals import Bound, Goal
from benchmarks.results import Results
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.synthetic import synthetic

DOCS = Path(__file__).parent.parent / "docs"


def line_of(table, start):
    (line,) = (line for line in table.splitlines() if line.startswith(f"| {start} |"))
    return line.strip("| ").split(" | ")[1:]


@pytest.mark.parametrize(
    ("value", "must", "aim", "verdict"),
    [
        (1.0, Bound("≤", 1), None, "met"),
        (1.0, Bound("<", 1), None, "**not met**"),
        (5.0, Bound("≥", 6), Bound("≥", 20), "**not met**"),
        (9.0, Bound("≥", 6), Bound("≥", 20), "met; aim missed"),
        (20.0, Bound("≥", 6), Bound("≥", 20), "met, and the aim"),
        (0.5, Bound("≤", 1), Bound("<", math.nan, "a peer"), "met; aim not measured"),
        (0.5, Bound("<", math.nan, "a peer"), None, "not measured"),
        (math.nan, Bound("≤", 1), None, "not measured"),
    ],
)
def test_verdicts(value, must, aim, verdict):
    assert Goal("goal", value, markdown.score, must, aim).verdict() == verdict


def test_tables_goals_and_the_plot_follow_from_the_saved_rows(tmp_path):
    results = Results(tmp_path, "accuracy")
    for name, row in {
        "rbmrec": {"rmse": 0.822, "ndcg@10": 0.3, "seconds": 20.0, "gb": 0.5},
        "myfm": {"rmse": 0.82, "ndcg@10": None, "seconds": 400.0, "settings": {"rank": 32}},
        "ease": {"rmse": None, "ndcg@10": 0.3, "seconds": 2.0},
    }.items():
        results.save(f"reference/{name}", row | {"split": "same"})
    report.write(tmp_path, DOCS, tmp_path)

    found = report.tables(tmp_path)
    assert line_of(found["reference"], "myFM") == ["0.8200", "–", "400 s", "–", "rank 32"]
    rmse = ["≤ 0.824", "< myFM (0.8200)", "0.8220", "met; aim missed"]
    assert line_of(found["goals"], "RMSE") == rmse
    assert line_of(found["goals"], "nDCG@10 over EASE's")[2:] == ["1.000×", "**not met**"]
    speed = ["≥ 6×", "≥ 20×", "20.0×", "met, and the aim"]
    assert line_of(found["goals"], "`train`: speed-up on myFM's fit") == speed
    assert found["goals"] in (tmp_path / "benchmarks.md").read_text("utf-8")
    assert 0 < (tmp_path / "accuracy-time.png").stat().st_size < 150_000


def test_with_no_results_nothing_is_claimed(tmp_path):
    found = report.tables(tmp_path)
    assert all(line.endswith("| not measured |") for line in found.pop("goals").splitlines()[2:])
    assert set(found.values()) == {markdown.NOT_MEASURED}


def test_scores_on_different_splits_are_not_put_in_one_table(tmp_path):
    results = Results(tmp_path, "accuracy")
    results.save("u1/rbmrec", {"rmse": 0.9, "split": "one"})
    results.save("u1/myfm", {"rmse": 0.9, "split": "another"})
    with pytest.raises(SystemExit, match="splits of u1 differ"):
        report.tables(tmp_path)


def test_every_table_has_its_markers_in_the_docs(tmp_path):
    pages = "".join((DOCS / page).read_text("utf-8") for page in report.PAGES)
    assert set(report.tables(tmp_path)) <= set(re.findall(r"<!-- /([\w-]+) -->", pages))


def test_only_the_text_between_known_markers_is_rewritten():
    page = "a\n<!-- x -->\nold\n<!-- /x -->\nb\n<!-- y -->kept<!-- /y -->"
    once = markdown.filled(page, {"x": r"new \1"})
    assert once == page.replace("old", "\nnew \\1\n")
    assert markdown.filled(once, {"x": r"new \1"}) == once


def test_a_run_passes_over_what_this_hardware_has_measured(tmp_path):
    for row in ("u1/rbmrec", "u1/svd"):
        Results(tmp_path, "suite").save(row, {"rmse": 1.0})
    saved = json.loads((tmp_path / "suite.json").read_text())
    saved["rows"]["u1/svd"]["hardware"] = "another machine"
    (tmp_path / "suite.json").write_text(json.dumps(saved))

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
