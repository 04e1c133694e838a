"""Tables, and their places in a page."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

NOT_MEASURED = "Not measured."
_BLANK = "–"
_MARKED = re.compile(r"(<!-- ([\w-]+) -->).*?(<!-- /\2 -->)", re.DOTALL)


def score(value: float, places: int = 4) -> str:
    return _BLANK if math.isnan(value) else f"{value:.{places}f}"


def amount(value: float, unit: str = "") -> str:
    """Three significant figures."""
    if math.isnan(value):
        return _BLANK
    return (f"{value:,.0f}" if value >= 100 else f"{value:#.3g}") + unit


def count(value: float) -> str:
    return _BLANK if math.isnan(value) else f"{value:,.0f}"


def beside(figure: str, note: str) -> str:
    """A figure with another in brackets, if both were measured."""
    return figure if _BLANK in (figure, note) else f"{figure} ({note})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Rows and columns that have no figure are left out."""
    rows = [row for row in rows if set(row[1:]) != {_BLANK}]
    if not rows:
        return NOT_MEASURED
    kept = [at for at in range(len(header)) if any(row[at] != _BLANK for row in rows)]
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line[at] for at in kept)} |" for line in lines)


def grid(
    corner: str,
    rows: Mapping[str, str],
    columns: Mapping[str, str],
    cell: Callable[[str, str], str],
) -> str:
    """A table of `cell(row, column)`. `rows` and `columns` map each key to its heading."""
    lines = [[label, *(cell(row, column) for column in columns)] for row, label in rows.items()]
    return table([corner, *columns.values()], lines)


def markers(page: str) -> list[str]:
    return [name for _, name, _ in _MARKED.findall(page)]


def filled(page: str, tables: Mapping[str, str]) -> str:
    """`page` with each of `tables` between its `<!-- NAME -->` and `<!-- /NAME -->`."""

    def fill(marked: re.Match[str]) -> str:
        opening, name, closing = marked.groups()
        return f"{opening}\n\n{tables[name]}\n\n{closing}" if name in tables else marked[0]

    return _MARKED.sub(fill, page)
