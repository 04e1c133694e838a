"""From the saved rows to the pages."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from benchmarks import (
    accuracy,
    gpu,
    newcomers,
    next,
    scale,
    serving,
    short_cuts,
    speed,
    stability,
    textbook,
    updating,
)
from benchmarks.markdown import NOT_MEASURED, code, filled, table
from benchmarks.results import Results

# A suite has `rows(bench)`, which says what to measure, and `tables(results)`.
SUITES = {
    "next": next,
    "accuracy": accuracy,
    "speed": speed,
    "stability": stability,
    "newcomers": newcomers,
    "scale": scale,
    "serving": serving,
    "short-cuts": short_cuts,
    "textbook": textbook,
    "updating": updating,
    "gpu": gpu,
}
PAGES = ("benchmarks.md", "deploying.md", "devices.md", "textbook.md", "updating.md")


def tables(folder: Path) -> dict[str, str]:
    """Every table, by the name of its marker."""
    suites = {name: Results(folder, name) for name in SUITES}
    found = {"provenance": _provenance(suites)}
    for name, suite in SUITES.items():
        for marker, text in suite.tables(suites[name]).items():
            stamped = text == NOT_MEASURED or "Measured at" in text
            found[marker] = (
                text if stamped else f"{text}\n\nMeasured at {code(suites[name].commits())}."
            )
    return found


def write(folder: Path, docs: Path, out: Path) -> None:
    """Write the pages of `docs` to `out`, with the tables and the plot of `folder`'s results."""
    out.mkdir(parents=True, exist_ok=True)
    found, scores = tables(folder), Results(folder, "accuracy")
    for page in PAGES:
        (out / page).write_text(filled((docs / page).read_text("utf-8"), found), "utf-8")
    if "reference/rbmrec" in scores.rows:
        from benchmarks.plot import draw

        draw(scores, out / "accuracy-time.png")


def _provenance(suites: Mapping[str, Results]) -> str:
    commits = defaultdict(set)
    for results in suites.values():
        for row in results.rows.values():
            versions = ", ".join(map(" ".join, results.versions[row["run"]].items()))
            commits[row["hardware"], versions].add(row["commit"])
    lines = [[code(sorted(own)), *setup] for setup, own in commits.items()]
    return table(["Commits", "Hardware", "Versions"], lines)
