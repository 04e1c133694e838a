"""A suite's measurements, as one JSON file."""

import json
import math
import os
import platform
import re
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from rbmrec_cli.files import atomic_write

Row = dict[str, Any]
_PACKAGES = (
    "rbmrec", "numpy", "numba", "torch", "pandas",
    "scikit-surprise", "cmfrec", "myfm", "implicit", "scikit-learn",
)  # fmt: skip


class Results:
    def __init__(self, folder: Path, suite: str) -> None:
        self.path = folder / f"{suite}.json"
        saved = json.loads(self.path.read_text("utf-8")) if self.path.exists() else {}
        self.rows: dict[str, Row] = saved.get("rows", {})
        self.versions: dict[str, str] = saved.get("versions", {})

    def __call__(self, row: str, field: str) -> float:
        """One figure. It is NaN if not measured, and so is all that is computed from it."""
        value = self.rows.get(row, {}).get(field)
        return math.nan if value is None else value

    def measured_here(self, row: str) -> bool:
        return self.rows.get(row, {}).get("hardware") == hardware()

    def save(self, row: str, figures: Row) -> None:
        short = {k: float(f"{v:.6g}") if isinstance(v, float) else v for k, v in figures.items()}
        self.rows[row], self.versions = short | {"hardware": hardware()}, versions()
        lines = ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in self.rows.items())
        text = f'{{"versions": {json.dumps(self.versions)},\n "rows": {{\n{lines}\n}}}}\n'
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(self.path) as scratch:
            scratch.write_text(text, "utf-8")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    processor = model[1] if model else platform.machine()
    return f"{processor}, {cores()} cores, {memory:.0f} GB, {platform.system()}"


def versions() -> dict[str, str]:
    found = {name: it.version for name in _PACKAGES for it in metadata.distributions(name=name)}
    return {"Python": platform.python_version(), **found}
