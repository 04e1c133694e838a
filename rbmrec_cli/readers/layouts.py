"""Tables that lack a row for each interaction: a column for each item, or lists of items."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from rbmrec_cli.data.csr import Array, offsets
from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.readers import dates
from rbmrec_cli.readers.cells import Cells
from rbmrec_cli.readers.columns import first_named
from rbmrec_cli.readers.formats import Row
from rbmrec_cli.readers.names import NAMES, NO_ITEM, PERSONAL_EXPORT, knows
from rbmrec_cli.readers.options import Reading
from rbmrec_cli.readers.roles import has_small_numbers
from rbmrec_cli.readers.table import Table, check_rows
from rbmrec_cli.readers.values import (
    LIST_MARKS,
    as_text,
    encoded,
    is_number,
    joined,
    mark_of,
    number,
    numbers,
    shown,
    split,
)

_NO_RATING = {"", "-", "?", "na", "n/a", "nan", "null"}
_ID_THEN_ID = re.compile(r"\w*\d\w*:?\s+\w*\d")
_HAS_LISTS = "a row seems to list several items"
_PASS_LISTS = "Pass --layout lists. If a row is one interaction, pass --layout long."


def check_long(table: Table, found: dict[str, int]) -> None:
    """Refuse a table whose user and item are not named, if another layout reads it well."""
    if "user" not in found and any(re.fullmatch(PERSONAL_EXPORT, it) for it in table.keys):
        step = "Give it to `rbmrec recommend --from`, with a model of many people's ratings."
        raise table.unclear("this is one person's export, with no column of users", step)
    if block := next((it for it in table.head if re.fullmatch(r"\d+:", "".join(it.cells))), None):
        problem = f"a line such as {shown(block.cell(0))} names the item of a block of rows"
        raise table.unclear(problem, "Give every row its own user and item.")
    if _is_wide(table, found):
        step = "Pass --layout wide. If a row is one rating, name its columns with --columns."
        raise table.unclear("there seems to be a column for each item", step)
    if not table.header and _is_matrix(table):
        step = "Add a header of items and a first column of users, and pass --layout wide."
        raise table.unclear("there seems to be a column for each item, but none is named", step)
    rows = [row.filled if table.width > 1 else row.cell(0).split() for row in table.first_rows]
    widths = Counter(map(len, rows))
    if len(widths) > 2 and max(widths.values()) < 0.6 * len(rows) and could_be_lists(table):
        raise table.unclear(_HAS_LISTS, _PASS_LISTS)


def could_be_lists(table: Table) -> bool:
    """Whether the cells after the first could all be items: no dates, and some change places."""
    rows = [row.filled if table.width > 1 else row.cell(0).split() for row in table.first_rows]
    cells = [cell for row in rows for cell in row[1:]]
    moving = {(cell, at) for row in rows for at, cell in enumerate(row[1:])}
    return not any(map(dates.is_date, cells)) and len(moving) > len(set(cells))


def check_cells(table: Table, item: int, is_given: bool, report: ReadReport) -> None:
    """Refuse items that seem to be lists; or settle on lists, if a column that `is_given` is so.

    An id such as `shoe|red` keeps each part in its place. The items of a list move about.
    """
    cells = set(table[item].cells)
    mark = mark_of(cells, LIST_MARKS)
    lists = [split(cell, mark) for cell in cells]
    parts = [part for items in lists for part in items]
    several, lengths = [items for items in lists if len(items) > 1], set(map(len, lists))
    places = defaultdict(set)
    for items in lists:
        for at, part in enumerate(items):
            places[part].add(at if len(items) > 1 else None)
    moving = sum(any(len(places[part]) > 1 for part in items) for items in several)
    are_lists = moving > max(len(several) / 3, len(lists) / 10)
    is_prose = mark == " " or any(f"{mark} " in cell for cell in cells)
    if is_prose and not all(re.search(r"\d", part) for part in parts):
        are_lists = mark != " " and len(lengths) > 2 and 2 * len(places) <= len(parts)
    if are_lists or (several and all(cell[0] + cell[-1] == "[]" for cell in cells)):
        if not (is_given and len(lengths) > 1):
            raise table.unclear(_HAS_LISTS, _PASS_LISTS)
        report.settled["layout"] = "lists"


def read_wide(table: Table, reading: Reading, report: ReadReport) -> Cells:
    """Read an interaction for each filled cell in the columns of numbers, which are the items.

    If the first column has an item's name, the rows are the items and the columns the users.
    """
    found = _user_and_time(table, reading)
    transposed = (
        "user" not in {*found, *reading.columns.names}
        and bool(table.header)
        and knows({"item": NAMES["item"]})(table.header[0])
    )
    if transposed:
        found["user"] = 0
    others = [at for at in range(table.width) if at not in found.values()]
    if "user" not in found and "user" not in reading.columns:
        texts = [at for at in others if not _is_item(table, at) and table[at].filled]
        distinct = [at for at in others[:1] if table[at].distinct == len(table[at].codes)]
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
    wide = table.read(found | {str(at): at for at in items})
    wide.settle(report, reading.skip_bad_rows)
    unrated, rows, values = (reading.unrated or "").lower(), [], []
    for at in items:  # in a table that is filled throughout, --unrated stands for an empty cell
        distinct, codes = encoded(column := wide.columns.pop(str(at)))
        empty = [
            it.strip().lower() in (*_NO_RATING, unrated) for it in as_text(distinct).to_pylist()
        ]
        rows.append(
            np.flatnonzero(~(np.array(empty, bool) | (numbers(distinct) == number(unrated)))[codes])
        )
        values.append(column.take(rows[-1]))
    owners, columns = np.concatenate(rows), np.repeat(np.arange(len(items)), list(map(len, rows)))
    order = owners.argsort(kind="stable")
    body = _unrolled(table, wide, owners[order], report)
    body.columns["item"] = pa.chunked_array([pa.array(names).take(columns[order])])
    body.columns["count" if reading.implicit else "rating"] = joined(values).take(order)
    body.columns = {swapped.get(role, role): column for role, column in body.columns.items()}
    return body


def read_lists(table: Table, reading: Reading, report: ReadReport) -> Cells:
    """Read an interaction for each item that follows the user, along the row or in one cell.

    A row with a time is a basket, and so is one without a user, which is a user of its own.
    Otherwise the lists give the order, if each user has one.
    """
    found = {"user": table.row_names, **_user_and_time(table, reading)}
    if anonymous := reading.columns.names.get("user") == "_":
        del found["user"]
    item = first_named(table, {"item": NAMES["item"]}, reading.columns.given(table)).get("item")
    shares_cell = not (table.header or anonymous) and (
        table.width == 1 or all(_ID_THEN_ID.match(row.cell(0)) for row in table.first_rows)
    )

    def user_and_cells(row: Row) -> tuple[str, list[str]]:
        if shares_cell:
            user, *first = row.cell(0).split(maxsplit=1) or [""]
            return user, [*first, *row.cells[1:]]
        user = row.cell(found.get("user", 0))
        if item is not None and item < table.width - 1:
            return user, [row.cell(item)]
        after = range(table.row_names if item is None else item, len(row.cells))
        return user, [row.cells[at] for at in after if at not in found.values()]

    sample = [[it for it in user_and_cells(row)[1] if it.strip()] for row in table.first_rows]
    marks = LIST_MARKS if max(map(len, sample)) <= 1 else LIST_MARKS[:1]
    mark = mark_of((cell for cells in sample for cell in cells), marks)
    table.announce(
        found, {"a list of items on each row": range(table.width) if item is None else [item]}
    )
    lines, lengths, users, times, items = [], [], [], [], []
    for row in table.rows():
        user, cells = user_and_cells(row)
        items += (listed := [it for cell in cells for it in split(cell, mark)])
        check_rows(table.name, len(items))
        lines.append(row.line)
        lengths.append(len(listed))
        users.append(user.removesuffix(":"))
        times.append(row.cell(found.get("time", 0)))
    columns = {
        role: pa.chunked_array([it], pa.string())
        for role, it in (("user", users), ("time", times))
        if role in found
    }
    owners = np.repeat(np.arange(len(lines)), lengths)
    body = _unrolled(
        table, Cells.of(table.place, columns, np.array(lines, np.int32)), owners, report
    )
    body.columns["item"] = pa.chunked_array([items], pa.string())
    once = len(distinct := set(users)) == len(users)
    if not (table.header or anonymous or once) and len(distinct - set(items)) < len(distinct) / 2:
        report.note("The users look like items. If a row is a basket alone, pass --columns user=_.")
    if once and not (anonymous or "time" in found):
        body.columns["time"] = pa.chunked_array(
            [np.arange(len(items)) - offsets(np.array(lengths))[owners] + 1]
        )
    return body


def _user_and_time(table: Table, reading: Reading) -> dict[str, int]:
    """Those that are named."""
    names = {role: NAMES[role] for role in ("user", "time") if role not in reading.columns}
    found = first_named(table, names, reading.columns.given(table))
    return {role: found[role] for role in ("user", "time") if role in found}


def _unrolled(table: Table, rows: Cells, owners: Array, report: ReadReport) -> Cells:
    """The `rows` at the indices `owners`. A row without a user is one, named by file and line."""
    report.drop("rows without an item", len(rows.lines) - len(np.unique(owners)))
    if "user" not in rows.columns:
        names = [f"{Path(table.name).name}:{line}" for line in rows.lines]
        rows.columns["user"] = pa.chunked_array([names], pa.string())
    columns = {role: column.take(owners) for role, column in rows.columns.items()}
    return Cells.of(table.place, columns, rows.lines[owners])


def _is_item(table: Table, at: int) -> bool:
    """Whether a column of a wide table is an item's: it holds numbers or ticks, if anything."""
    cells = [cell for cell in table[at].cells if cell.lower() not in _NO_RATING]
    ratings = sum(is_number(cell) or cell.lower() in "x✓✔" for cell in cells)
    name, plain = (table.header[at], table.keys[at]) if table.header else ("", "")
    is_known = re.fullmatch(NO_ITEM, plain) and (not name or name[0].isalnum())
    return ratings >= len(cells) / 2 and not is_known


def _is_matrix(table: Table) -> bool:
    """Whether a table has many columns of small numbers, which recur in a row."""
    rows = [row.filled[1:] for row in table.first_rows]
    recur = sum(len(set(row)) < len(row) for row in rows) > len(rows) / 2
    return (
        table.width > 5
        and recur
        and all(has_small_numbers(table[at]) for at in range(1, table.width))
    )


def _is_wide(table: Table, found: dict[str, int]) -> bool:
    """Whether the wide layout would give a row to each user, and ratings on one scale."""
    if not table.header:  # gaps hide a header, and so do items that are numbers
        top, *below = table.first_rows
        cells = [cell for row in below for cell in row.filled[1:]]
        if cells and all(map(is_number, cells)) and not any(map(is_number, top.cells)):
            return len(top.filled) > 2
        corner = top.cell(0)
        return table.width > 3 and (not corner or knows({"user": NAMES["user"]})(corner))
    if "rating" in found or found.get("item", 0) > 0:
        return False
    if "user" in found and table[found["user"]].distinct < 0.8 * table[found["user"]].counts.sum():
        return False
    free = [at for at in range(1, table.width) if at not in found.values()]
    items = [
        table[at] for at in free if _is_item(table, at) and np.isfinite(table[at].numbers).any()
    ]
    tops = [np.nanmax(np.abs(it.numbers)) for it in items]
    enough = len(items) >= (2 if any(it.filled < 1 for it in items) else 3)
    return enough and bool(max(tops) <= min(100, max(10, 3 * np.median(tops))))
