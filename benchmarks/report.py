"""From the saved rows to the pages."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from benchmarks import accuracy, goals, gpu, newcomers, scale, speed, stability, textbook
from benchmarks.markdown import filled, table
from benchmarks.results import Results

# A suite has `rows(bench)`, which says what to measure, and `tables(results)`.
SUITES = {
    "accuracy": accuracy,
    "speed": speed,
    "stability": stability,
    "newcomers": newcomers,
    "scale": scale,
    "textbook": textbook,
    "gpu": gpu,
}
PAGES = ("benchmarks.md", "textbook.md")


def tables(folder: Path) -> dict[str, str]:
    """Every table, by the name of its marker."""
    suites = {name: Results(folder, name) for name in SUITES}
    found = goals.tables(suites) | {"hardware": _hardware(suites)}
    for name, suite in SUITES.items():
        found |= suite.tables(suites[name])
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


def _hardware(suites: Mapping[str, Results]) -> str:
    setups = defaultdict(list)
    for name, results in suites.items():
        versions = ", ".join(f"{package} {number}" for package, number in results.versions.items())
        for hardware in sorted({row["hardware"] for row in results.rows.values()}):
            setups[hardware, versions].append(name)
    lines = [[", ".join(names), *setup] for setup, names in setups.items()]
    return table(["Suites", "Hardware", "Versions"], lines)
