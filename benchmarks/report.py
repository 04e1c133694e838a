"""From the saved rows to the README and the docs.

To add a table, return it from a suite's `tables` under a name, put `<!-- NAME -->` and `<!-- /NAME
-->` on any page, and run `python -m benchmarks --tables`.
"""

from collections.abc import Iterable
from pathlib import Path

from benchmarks import (
    accuracy,
    carts,
    catalogue,
    future,
    gpu,
    new_users,
    next,
    papers,
    scale,
    serving,
    short_cuts,
    speed,
    stability,
    studying,
    textbook,
    updating,
)
from benchmarks.markdown import NOT_MEASURED, filled, markers
from benchmarks.results import ROOT, Results

# A suite has `rows(bench)`, which says what to measure, and `tables(results)`.
SUITES = {
    "future": future,
    "carts": carts,
    "papers": papers,
    "next": next,
    "accuracy": accuracy,
    "speed": speed,
    "stability": stability,
    "new-users": new_users,
    "scale": scale,
    "serving": serving,
    "catalogue": catalogue,
    "short-cuts": short_cuts,
    "textbook": textbook,
    "studying": studying,
    "updating": updating,
    "gpu": gpu,
}


def tables(folder: Path) -> dict[str, str]:
    """Return every table of the results in `folder`, by the name of its marker."""
    results = {name: Results(folder, name) for name in SUITES}
    found = {"hardware": _hardware(results.values())}
    for name, suite in SUITES.items():
        found |= suite.tables(results[name])
    return found


def pages() -> dict[Path, str]:
    """Return the text of each page that has a table, by its path in the repository."""
    paths = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    texts = {path.relative_to(ROOT): path.read_text("utf-8") for path in paths}
    return {path: text for path, text in texts.items() if markers(text)}


def write(folder: Path, out: Path) -> None:
    """Write the pages and the plot under `out`, with the results in `folder`."""
    (out / "docs").mkdir(parents=True, exist_ok=True)
    found, scores = tables(folder), Results(folder, "accuracy")
    for path, text in pages().items():
        (out / path).write_text(filled(text, found), "utf-8")
    if "reference/rbmrec" in scores.rows:
        from benchmarks.plot import draw

        draw(scores, out / "docs" / "accuracy-time.png")


def _hardware(suites: Iterable[Results]) -> str:
    """Of the rows that have a time, since no other figure depends on it."""
    machines = {
        row["hardware"] for results in suites for row in results.rows.values() if "seconds" in row
    }
    return "\n".join(f"- {machine}" for machine in sorted(machines)) or NOT_MEASURED
