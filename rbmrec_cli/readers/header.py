"""Where a table starts, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Callable

from rbmrec_cli.data.texts import normal_form
from rbmrec_cli.readers.formats import Row
from rbmrec_cli.readers.names import key
from rbmrec_cli.readers.values import is_number

_ROWS_ABOVE_HEADER = 30
_FIGURES = re.compile(r"[-+]?[\d.,:/ -]*\d")
_COMMENT = re.compile(r"[#%]+( .*)?|%%.*")
_BEFORE_NAMES = re.compile(r"([#%]+|//) ?(\w+:)?")  # as in "# columns: user item"
_PREFIXES = ("v", "x", "c", "col", "column", "field")  # as R, Spark and others number columns


def usual(widths: list[int]) -> int:
    """The commonest width; of equals, the greatest."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width))


def top_of(head: list[Row], is_name: Callable[[str], bool], *, ragged: bool) -> tuple[int, bool]:
    """Where in `head` the table starts, and whether it does so with a header.

    A header has names that are known, and hardly a number; or lacks the digits of the cells below.
    A row of one cell is a heading, unless the table is `ragged`.
    """

    def wordy(row: Row) -> bool:
        return not any(map(_FIGURES.fullmatch, row.filled))

    def names(row: Row) -> int:
        known = sum(map(is_name, set(row.filled)))
        return known if known > 2 or wordy(row) else 0

    best = max(head[:_ROWS_ABOVE_HEADER], key=names)
    if names(best) > 1:
        return head.index(best), True
    least = min(2, usual([len(row.filled) for row in head]))
    rows = [at for at, row in enumerate(head) if ragged or len(row.filled) >= least]
    start = next((at for at in rows if not _is_comment(head[at], head[-1])), rows[0])
    top, below = head[start], head[start + 1 :]

    def stands_out(at: int) -> bool:
        digits = [bool(re.search(r"\d", row.cell(at))) for row in (top, *below)]
        return bool(top.cell(at)) and not digits[0] and sum(digits) > 0.9 * len(below)

    odd = least > 1 and wordy(top) and any(map(stands_out, range(len(top.cells))))
    return start, odd or (names(top) > 0 and not any(map(is_number, top.cells)))


def aligned(top: Row, below: list[Row], *, commas: bool) -> list[str]:
    """A header's names, each above its column.

    A comment mark before the names is no column, and R leaves its column of row names unnamed.
    """
    names = [normal_form(cell) for cell in top.cells]
    width = usual([len(row.cells) for row in below])
    if len(names) > width and _BEFORE_NAMES.fullmatch(" ".join(names[:-width])):
        return names[-width:]
    if all(len(row.cells) == len(names) + 1 for row in below) and any(r.cell(-1) for r in below):
        labels = [row.cell(0) for row in below]
        counting = labels == [str(count + 1) for count in range(len(below))]
        numbered = counting or (len(labels) >= 10 and "".join(labels).isdigit())
        halves = {row.cell(-1) for row in below} <= {"0", "5"}  # 4,5 makes one more cell too
        if len(set(labels)) == len(labels) > 1 and (not commas or (numbered and not halves)):
            return ["", *names]
    return names


def only_numbers_columns(top: Row, below: list[Row]) -> bool:
    """Whether `top` is a header such as 0,1,2 or V1,V2,V3, perhaps after the column of row names.

    0,1,2 could be a rating. It is taken for one if it is like the rows below it.
    """
    names = [key(cell) for cell in top.cells[not top.cell(0) :]]
    if len(names) < 2 or not below:
        return False
    if (prefix := names[0][:-1]) in _PREFIXES:
        numbered = [f"{prefix}{at}" for at in range(len(names) + 1)]
        alike = any(re.fullmatch(rf"{prefix}\d+", key(row.cell(-1))) for row in below)
        return names in (numbered[:-1], numbered[1:]) and not alike
    if top.filled != [str(at) for at in range(len(names))]:
        return False
    whole = all(cell.isdigit() for row in below for cell in row.filled)
    recurs = [any(row.cell(at) == top.cell(at) for row in below) for at in (0, 1)]
    return not (whole and len(top.cells) <= 3 and (recurs[0] or (len(names) == 2 and recurs[1])))


def _is_comment(row: Row, data: Row) -> bool:
    """Whether `row` starts with # or %, and is not of the width of a row of `data`."""
    return bool(_COMMENT.fullmatch(row.cell(0))) and (
        len(row.cell(0)) > 1 or len(row.cells) != len(data.cells) or row.cell(0) == "%"
    )
