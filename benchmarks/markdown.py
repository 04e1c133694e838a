"""Tables, and their places in a page."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

NOT_MEASURED = "Not measured."
_BLANK = "–"
_MARKED = re.compile(r"(<!-- ([\w-]+) -->).*?(<!-- /\2 -->)", re.DOTALL)


def score(value: float) -> str:
    return _BLANK if math.isnan(value) else f"{value:.4f}"


def amount(value: float, unit: str = "") -> str:
    """Three significant figures."""
    if math.isnan(value):
        return _BLANK
    return (f"{value:,.0f}" if value >= 100 else f"{value:#.3g}") + unit


def count(value: float) -> str:
    return _BLANK if math.isnan(value) else f"{value:,.0f}"


def code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words) or _BLANK


def settings(row: Mapping[str, Any]) -> str:
    return (
        ", ".join(
            f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in row.get("settings", {}).items()
        )
        or _BLANK
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Rows and columns that have no figure are left out."""
    rows = [row for row in rows if set(row[1:]) != {_BLANK}]
    if not rows:
        return NOT_MEASURED
    kept = [at for at in range(len(header)) if any(row[at] != _BLANK for row in rows)]
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line[at] for at in kept)} |" for line in lines)


def filled(page: str, tables: Mapping[str, str]) -> str:
    """`page` with each of `tables` between its `<!-- NAME -->` and `<!-- /NAME -->`."""

    def fill(marked: re.Match[str]) -> str:
        opening, name, closing = marked.groups()
        return f"{opening}\n\n{tables[name]}\n\n{closing}" if name in tables else marked[0]

    return _MARKED.sub(fill, page)
