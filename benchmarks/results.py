"""A suite's measurements, as one JSON file. A row keeps the stamp of the run that measured it."""

import json
import math
import os
import platform
import re
import subprocess
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from rbmrec_cli.files import atomic_write

Row = dict[str, Any]
ROOT = Path(__file__).resolve().parent.parent
_CODE = ("rbmrec_cli", "benchmarks/*.py")
_PACKAGES = (
    "numpy", "numba", "torch", "pandas",
    "scikit-surprise", "cmfrec", "myfm", "implicit", "scikit-learn", "rectools-lightfm",
)  # fmt: skip


class Results:
    def __init__(self, folder: Path, suite: str) -> None:
        self.path = folder / f"{suite}.json"
        saved = json.loads(self.path.read_text("utf-8")) if self.path.exists() else {}
        self.rows: dict[str, Row] = saved.get("rows", {})
        self.versions: dict[str, dict[str, str]] = saved.get("versions", {})  # by run

    def __call__(self, row: str, field: str) -> float:
        """One figure. It is NaN if not measured, and so is all that is computed from it."""
        value = self.rows.get(row, {}).get(field)
        return math.nan if value is None else value

    def ratio(self, above: str, below: str, field: str = "seconds") -> float:
        """Of two rows' times. It is NaN unless one run measured both."""
        same_run = self(above, "run") == self(below, "run")
        return self(above, field) / self(below, field) if same_run else math.nan

    def save(self, row: str, figures: Row) -> None:
        """Rows of the same set that were scored on another split go, since they cannot compare."""
        short = {k: float(f"{v:.6g}") if isinstance(v, float) else v for k, v in figures.items()}
        data, split = row.partition("/")[0], figures.get("split")
        self.rows = {
            name: own
            for name, own in self.rows.items()
            if not (split and name.startswith(f"{data}/") and own.get("split", split) != split)
        } | {row: short | stamp()}
        known = self.versions | {stamp()["run"]: versions()}
        self.versions = {
            run: known[run] for run in sorted({it["run"] for it in self.rows.values()})
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        text = f'{{"versions": {_lines(self.versions)},\n"rows": {_lines(self.rows)}}}\n'
        with atomic_write(self.path) as scratch:
            scratch.write_text(text, "utf-8")


@cache
def stamp() -> Row:
    """Where, with what code and when this run began."""
    started = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {"hardware": hardware(), "commit": commit(), "run": started}


def commit() -> str:
    """With a + if the code differs from it, and "unknown" outside a clone."""

    def git(*words: str) -> str:
        return subprocess.run(["git", *words], cwd=ROOT, capture_output=True, text=True).stdout

    head = git("rev-parse", "--short=7", "HEAD").strip() or "unknown"
    return head + "+" * bool(git("status", "--porcelain", "--", *_CODE))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    facts = info.read_text() if info.exists() else ""
    model = re.search(r"model name\s*: (.*)", facts)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    processor = model[1] if model else platform.machine()
    if "avx2" in facts and "avx512f" not in facts:  # a virtual machine's name hides the generation
        processor += " without AVX-512"
    return f"{processor}, {cores()} cores, {memory:.0f} GB, {platform.system()}"


@cache
def versions() -> dict[str, str]:
    found = {name: it.version for name in _PACKAGES for it in metadata.distributions(name=name)}
    return {"Python": platform.python_version(), **found}


def _lines(entries: Mapping[str, Any]) -> str:
    """A JSON object with an entry on each line, so that a diff shows which were measured."""
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    return "{\n" + ",\n".join(lines) + "\n}"
