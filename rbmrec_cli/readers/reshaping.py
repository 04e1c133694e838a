"""Tables that do not have a row for each entry: a column for each item, or lists of items."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rbmrec_cli.data.csr import offsets
from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.readers import roles
from rbmrec_cli.readers.cells import Cells
from rbmrec_cli.readers.grid import Row
from rbmrec_cli.readers.names import NAMES, NO_ITEM, PERSONAL_EXPORT
from rbmrec_cli.readers.options import Reading
from rbmrec_cli.readers.table import Table, check_rows, shown
from rbmrec_cli.readers.values import LIST_MARKS, is_number, mark_of, number, split

_NO_RATING = {"", "-", "?", "na", "n/a", "nan", "null"}
_ID_THEN_ID = re.compile(r"\w*\d\w*:?\s+\w*\d")


class _Owner(NamedTuple):
    """What the entries of one row share."""

    line: int
    length: int
    user: str
    time: str


def check_long(table: Table, reading: Reading) -> None:
    """Refuse a table that seems not to have a row for each entry, and say what reads it."""
    if reading.layout or reading.columns.positions or "item" in reading.columns:
        return
    found = roles.first_named(table, NAMES, reading.columns.given(table))
    if "user" not in found and any(map(PERSONAL_EXPORT.fullmatch, table.keys)):
        step = "Give it to `rbmrec recommend --from`, with a model of many people's ratings."
        raise table.unclear("this is one person's export, with no column of users", step)
    if block := next(
        (row for row in table.head if re.fullmatch(r"\d+:", "".join(row.cells))), None
    ):
        problem = f"a line such as {shown(block.cell(0))} names the item of a block of rows"
        raise table.unclear(problem, "Give every row its own user and item.")
    if _is_matrix(table):
        step = "Add a header of items and a first column of users, and pass --layout wide."
        raise table.unclear("there seems to be a column for each item, but none is named", step)
    if _is_wide(table, found):
        step = "Pass --layout wide. If a row is one rating, name its columns with --columns."
        raise table.unclear("there seems to be a column for each item", step)
    if _has_lists(table, found.get("item", 1)):
        step = "Pass --layout lists. If a row is one entry, pass --layout long."
        raise table.unclear("a row seems to list several items", step)


def read_wide(table: Table, reading: Reading, report: ReadReport) -> Cells:
    """An entry for each filled cell in the columns of numbers, whose names are the items.

    If the first column has an item's name, the rows are the items and the columns the users.
    """
    found = _user_and_time(table, reading)
    transposed = "user" not in {*found, *reading.columns.names} and _starts_with_item(table)
    if transposed:
        found["user"] = 0
    others = [at for at in range(table.width) if at not in found.values()]
    if "user" not in found and "user" not in reading.columns:
        texts = [at for at in others if not _is_item(table, at) and table.column(at)]
        distinct = [at for at in others[:1] if len(set(table.column(at))) == len(table.sample)]
        if texts or distinct:
            found["user"] = (texts or distinct)[0]
    items = [at for at in others if at != found.get("user") and _is_item(table, at)]
    names = [table.header[at] for at in items] if table.header else []
    if not names or len(set(names)) < len(names):
        problem = "--layout wide needs a header that names each column of ratings once"
        raise table.unclear(problem, "Start the file with one.")
    span = f"{len(items):,} columns from {shown(names[0])} to {shown(names[-1])}"
    swapped = {"user": "item", "item": "user"} if transposed else {}
    named = {swapped.get(role, role): at for role, at in found.items()}
    table.announce(named, {f"{swapped.get('item', 'item')}s = {span}": items})
    unrated = (reading.unrated or "").lower()
    unrated_number = number(unrated)
    rows, chosen, values = [], [], []
    for row in table.rows():
        cells = [(name, row.cell(at)) for name, at in zip(names, items, strict=True)]
        cells = [(name, cell) for name, cell in cells if cell.lower() not in _NO_RATING]
        if unrated:  # in a table that is filled throughout, this stands for an empty cell
            cells = [c for c in cells if c[1].lower() != unrated and number(c[1]) != unrated_number]
        rows.append(_owner(table, row, found, len(cells)))
        chosen += [name for name, _ in cells]
        values += [cell for _, cell in cells]
        check_rows(table.name, len(chosen))
    columns = {"item": chosen, "count" if reading.implicit else "rating": values}
    body = _unrolled(table, found, rows, columns, report)
    body.columns = {swapped.get(role, role): column for role, column in body.columns.items()}
    return body


def read_lists(table: Table, reading: Reading, report: ReadReport) -> Cells:
    """An entry for each item that follows the user, along the row or in one cell.

    A row with a time is a basket, and so is one without a user, which is a user of its own.
    Otherwise the lists give the order, if each user has one.
    """
    found = {"user": table.row_names, **_user_and_time(table, reading)}
    if anonymous := reading.columns.names.get("user") == "_":
        del found["user"]
    column = roles.first_named(table, {"item": NAMES["item"]}, reading.columns.given(table))
    shares_cell = not table.header and (
        table.width == 1 or all(map(_ID_THEN_ID.match, table.column(0)))
    )

    def user_and_cells(row: Row) -> tuple[str, list[str]]:
        if shares_cell and not anonymous:
            user, *first = row.cell(0).split(maxsplit=1) or [""]
            return user.removesuffix(":"), [*first, *row.cells[1:]]
        user = _owner(table, row, found, 0).user.removesuffix(":")
        if "item" in column and column["item"] < table.width - 1:
            return user, [row.cell(column["item"])]
        after = range(column.get("item", table.row_names), len(row.cells))
        return user, [row.cells[at] for at in after if at not in found.values()]

    sample = [[cell for cell in user_and_cells(row)[1] if cell.strip()] for row in table.sample]
    in_one_cell = max(map(len, sample)) <= 1
    mark = mark_of(
        (cell for cells in sample for cell in cells), LIST_MARKS[: None if in_one_cell else 1]
    )
    listed = [column["item"]] if "item" in column else range(table.width)
    table.announce(found, {"a list of items on each row": listed})
    rows, chosen = [], []
    for row in table.rows():
        user, cells = user_and_cells(row)
        items = [item for cell in cells for item in split(cell, mark)]
        rows.append(_owner(table, row, found, len(items))._replace(user=user))
        chosen += items
        check_rows(table.name, len(chosen))
    body = _unrolled(table, found, rows, {"item": chosen}, report)
    users = {row.user for row in rows}
    if not table.header and len(users) < len(rows) and len(users - set(chosen)) < len(users) / 2:
        report.note("The users look like items. If a row is a basket alone, pass --columns user=_.")
    if not (anonymous or "time" in found) and len(users) == len(rows):
        lengths = np.array([row.length for row in rows])
        positions = np.arange(len(chosen)) - np.repeat(offsets(lengths)[:-1], lengths) + 1
        body.columns["time"] = pa.chunked_array([pa.array(positions).cast(pa.string())])
    return body


def _user_and_time(table: Table, reading: Reading) -> dict[str, int]:
    """Those that are named."""
    names = {role: NAMES[role] for role in ("user", "time") if role not in reading.columns}
    found = roles.first_named(table, names, reading.columns.given(table))
    return {role: found[role] for role in ("user", "time") if role in found}


def _owner(table: Table, row: Row, found: dict[str, int], length: int) -> _Owner:
    """Without a column of users, each row is a user, named by its file and line."""
    user = row.cell(found["user"]) if "user" in found else f"{Path(table.name).name}:{row.line}"
    return _Owner(row.line, length, user, row.cell(found["time"]) if "time" in found else "")


def _unrolled(
    table: Table,
    found: dict[str, int],
    rows: list[_Owner],
    columns: dict[str, list[str]],
    report: ReadReport,
) -> Cells:
    lengths = np.array([row.length for row in rows], np.int64)
    report.drop("rows without an item", np.count_nonzero(lengths == 0))
    owners = np.repeat(np.arange(len(rows)), lengths)
    arrays = {role: pa.array(cells, pa.string()) for role, cells in columns.items()}
    for role in {"user", *found}:
        arrays[role] = pa.array([getattr(row, role) for row in rows], pa.string()).take(owners)
    chunked = {role: pa.chunked_array([array]) for role, array in arrays.items()}
    return Cells.of(table.place, chunked, np.array([row.line for row in rows], np.int32)[owners])


def _starts_with_item(table: Table) -> bool:
    return bool(table.header and roles.knows({"item": NAMES["item"]})(table.header[0]))


def _is_item(table: Table, at: int) -> bool:
    """Whether a column of a wide table is an item's: it holds numbers or ticks, if anything."""
    cells = [cell for cell in table.column(at) if cell.lower() not in _NO_RATING]
    ratings = sum(is_number(cell) or cell.lower() in "x✓✔" for cell in cells)
    name = table.header[at] if table.header else ""
    is_known = NO_ITEM.fullmatch(table.keys[at] if table.keys else "") and (
        not name or name[0].isalnum()
    )
    return ratings >= len(cells) / 2 and not is_known


def _is_matrix(table: Table) -> bool:
    """Whether a table without a header has many columns of small numbers, which recur in a row."""
    rows = [row.filled[1:] for row in table.sample]
    small = all(roles.small_numbers(table, at) for at in range(1, table.width))
    recur = sum(len(set(row)) < len(row) for row in rows) > len(rows) / 2
    return table.width > 5 and small and recur and not (table.header or _is_wide(table, {}))


def _is_wide(table: Table, found: dict[str, int]) -> bool:
    if not table.header:  # gaps hide a header, and so do items that are numbers
        top, *below = table.sample
        cells = [cell for row in below for cell in row.filled[1:]]
        if cells and all(map(is_number, cells)) and not any(map(is_number, top.cells)):
            return len(top.filled) > 2
        corner = top.cell(0)
        return table.width > 3 and (not corner or roles.knows({"": NAMES["user"]})(corner))
    free = [at for at in range(1, table.width) if at not in found.values()]
    ratings = [at for at in free if _is_item(table, at) and roles.small_numbers(table, at)]
    gaps = any(len(table.column(at)) < len(table.sample) for at in ratings)
    is_long = "rating" in found or ("item" in found and ("user" in found or found["item"] > 0))
    return not is_long and len(ratings) >= (2 if gaps else 3)


def _has_lists(table: Table, item: int) -> bool:
    """Whether rows differ much in length, or the cells of `item` do and share their parts."""
    rows = [row.filled if table.width > 1 else row.cell(0).split() for row in table.sample]
    widths = Counter(map(len, rows))
    if not table.header and len(widths) > 2 and max(widths.values()) < 0.6 * len(rows):
        return True
    cells = set(table.column(item))
    mark = mark_of(cells, LIST_MARKS)
    lists = [split(cell, mark) for cell in cells]
    parts = [part for items in lists for part in items]
    is_prose = mark == " " or any(f"{mark} " in cell for cell in cells)
    if is_prose and not all(re.search(r"\d", part) for part in parts):
        bracketed = all(cell.startswith("[") and cell.endswith("]") for cell in cells)
        shared = len(set(map(len, lists))) > 2 and 2 * len(set(parts)) <= len(parts)
        return bracketed or (shared and mark != " ")
    several = sum(len(items) > 1 for items in lists)
    return (
        len(set(map(len, lists))) > 1 and several > len(lists) / 3 and len(set(parts)) < len(parts)
    )
