"""A log of ratings, orders or events, checked cell by cell."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbmrec_cli.data.catalogue import Details
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers import dates, layouts, names, plausibility
from rbmrec_cli.readers.cells import Cells
from rbmrec_cli.readers.columns import columns_named
from rbmrec_cli.readers.formats import BLOCK_ROWS, Tabular
from rbmrec_cli.readers.options import Reading
from rbmrec_cli.readers.roles import (
    HOW_TO_NAME,
    Chooser,
    find_roles,
    guest_among,
    has_small_numbers,
)
from rbmrec_cli.readers.table import NoRowsError, Table, check_rows
from rbmrec_cli.readers.titles import details_in_log
from rbmrec_cli.readers.values import as_text, encoded, number, numbers, shown

MAX_RATING = 1_000_000
GUESTS = "guests' rows"
_OPTIONAL = {"title", "genres", "time of day", "year", "month"}  # some of a log's files may lack


class _Body(NamedTuple):
    table: Table  # the first file's
    roles: dict[str, int]  # its columns, if it has a row for each interaction
    cells: Cells  # of all the files

    def key(self, role: str) -> str:
        return self.table.keys[self.roles[role]] if self.table.keys and role in self.roles else ""


def read_log(
    source: Tabular | Sequence[Tabular],
    reading: Reading,
    report: ReadReport,
    *,
    later: bool = False,
    details: dict[str, Details] | None = None,
) -> Interactions:
    """Read the good rows of a file, or of several as one log.

    Args:
        source: The files or frames, in order.
        reading: What the user has said of them, and what earlier files have settled.
        report: Hears of each guess and of the rows left out, and gets what these files settle.
        later: Whether they only add to a dataset or test it, so that they may be few or empty.
        details: Receives the titles and categories that the log itself has, if given.
    """
    body = _read_files(source if isinstance(source, Sequence) else [source], reading, report, later)
    table, roles, cells = body
    user_ids, users = _users(cells, reading, report, later)
    if not (cells.good.any() or cells.bad or later):
        raise table.unclear("no row has a user", HOW_TO_NAME)
    item_ids, items = _items(cells, report)
    values = np.full(len(users), np.nan, np.float32)
    if "rating" in cells.columns:
        values = _ratings(cells, reading.unrated)
        if not later:
            plausibility.check_scale(
                table, roles, cells, values, "rating" in reading.columns, report
            )
    elif not later:
        report.note(
            "Without ratings this is implicit feedback: each row is an item that was chosen."
        )
    times, has_dates = _times(cells, body.key("time"), reading, report)
    weights, kinds = _events(cells, reading.weights) if reading.weights else (None, None)
    cells.settle(report, reading.skip_bad_rows)
    is_quantity = reading.columns.quantity or bool(re.fullmatch(names.QUANTITY, body.key("count")))
    quantities = _quantities(cells, is_quantity, report)
    if weights is not None:
        cells.drop(weights == 0, "events of weight 0", report)
    chosen = cells.good if quantities is None or later else cells.good & (quantities > 0)
    if not chosen.any() and (cells.bad or not later):
        raise table.unclear("no usable row is left", HOW_TO_NAME)
    if details is not None:
        details |= details_in_log(cells, item_ids, items)
    cells.columns.clear()
    pa.default_memory_pool().release_unused()
    found = Interactions(user_ids, item_ids, users, items, values, times, has_dates, weights, kinds)
    found = replace(found, quantities=quantities, files=cells.files()).take(cells.good)
    plausibility.check_ids(table, roles, found, reading, report, later=later)
    return found


def open_table(source: Tabular, reading: Reading, report: ReadReport) -> Table:
    earlier = [name for name, role in reading.chosen.items() if role in ("user", "item")]
    is_name = reading.columns.knows({**names.NAMES, "earlier": earlier})
    return Table(source, is_name, report, reading.encoding or "utf-8", reading.sep, reading.layout)


def _tables(sources: Sequence[Tabular], reading: Reading, report: ReadReport) -> Iterator[Table]:
    """Of several files, those without rows are passed over: a day may have no orders."""
    empty = []
    for source in sources:
        try:
            yield open_table(source, reading, report)
        except NoRowsError:
            empty.append(source.name)
            if len(empty) == len(sources):
                raise
    if empty:
        report.note(f"Files without rows: {len(empty):,}. The first is {empty[0]}.")


def _read_files(
    sources: Sequence[Tabular], reading: Reading, report: ReadReport, later: bool
) -> _Body:
    tables = _tables(sources, reading, report)
    opened = [first := next(tables)]  # small files are sampled together
    rows = len(first.first_block.lines)
    while rows < BLOCK_ROWS / 2 and (table := next(tables, None)):
        opened.append(table)
        rows += len(table.first_block.lines)
    first.alike = [it for it in opened[1:] if (it.header, it.width) == (first.header, first.width)]
    files: list[Cells] = []
    roles_by_header: dict[object, dict[str, int]] = {}
    for table in chain(opened, tables):
        header = tuple(table.header) or table.width
        if reading.layout not in ("wide", "lists") and header not in roles_by_header:
            roles_by_header[header] = roles = _roles(table, reading, report, later or bool(files))
            reading = reading.with_settled(report.settled)
            if reading.layout != "lists":
                table.announce(_in_use(roles, reading))
                plausibility.note_unused(table, roles, reading, report)
        if reading.layout == "wide":
            cells = layouts.read_wide(table, reading, report)
        elif reading.layout == "lists":
            cells = layouts.read_lists(table, reading, report)
        else:
            used = _in_use(roles_by_header[header], reading)
            cells = table.read(used, repeating=used.keys() - {"time"})
            if "order" in used:
                cells.fill_down("order", ("user", "time", "time of day"))
        if files and (odd := (files[0].columns.keys() ^ cells.columns.keys()) - _OPTIONAL):
            raise RbmrecError(
                f"Only one of {first.name} and {table.name} has a {min(odd)} column. Give "
                f"all the files the same columns, or ignore it with --columns {min(odd)}=_."
            )
        files.append(cells)
        check_rows("The log", sum(len(file.lines) for file in files))
    if len(files) > 1:
        report.note(f"Read {len(files):,} files as one log.")
    return _Body(first, next(iter(roles_by_header.values()), {}), Cells.joined(files))


def _roles(table: Table, reading: Reading, report: ReadReport, later: bool) -> dict[str, int]:
    """The columns to read, whose names are settled for later files. Any doubt is an error."""
    columns = reading.columns
    wanted = [role for role in names.NAMES if role != "rating" or not reading.implicit]
    if not (reading.layout or table.header or columns.positions):
        layouts.check_long(table, {})
    chooser = find_roles(table, columns, wanted, reading.chosen, later=later)
    roles = chooser.found
    if missing := [role for role in ("user", "item") if role not in roles]:
        if not table.header:
            step = HOW_TO_NAME
            if layouts.could_be_lists(table):
                step += " If each row lists one user's items, pass --layout lists."
            raise table.unclear("there is no header to say which column is which", step)
        if not reading.layout:
            layouts.check_long(table, roles)
        raise chooser.ask_for(missing[0])
    if not reading.layout and "rating" not in roles:
        layouts.check_cells(table, roles["item"], "item" in columns, report)
    if reading.weights and "event" not in roles:
        step = "Name it with --columns event=NAME, or by its position."
        raise table.unclear("--weights needs a column with each row's kind of event", step)
    is_settled = columns.positions or "rating" in roles or "rating" in columns or "count" in columns
    if table.header and not is_settled:
        _check_unrated(chooser, reading)
    chooser.describe(reading.title_columns)
    if table.header:
        report.settled["chosen"] = _chosen(table, roles, wanted, reading)
    return {role: roles[role] for role in names.NAMES if role in roles} | roles


def _chosen(
    table: Table, roles: dict[str, int], wanted: list[str], reading: Reading
) -> dict[str, str]:
    """The role of each name, or "_" for a column that its cells kept from one."""
    given = reading.columns
    chosen: dict[str, str] = {}
    for role in sorted({*wanted} - {*roles, *given.names}):
        named = columns_named(table, names.NAMES[role])
        chosen |= {table.keys[at]: "_" for at in named if table[at].filled}
    chosen |= {
        it: role for it, role in reading.chosen.items() if given.inherited or role not in given
    }
    return chosen | {table.keys[at]: role for role, at in roles.items() if table.keys[at]}


def _check_unrated(chooser: Chooser, reading: Reading) -> None:
    """Refuse a log with no column of ratings, if it has numbers that could be ratings."""
    table, roles = chooser.table, chooser.found
    if reading.implicit:  # a signed strength is the file's only other column, and says dislike
        only = chooser.possible_ratings() if len(roles) + 1 == table.width else []
        rated = columns_named(table, names.NAMES["rating"])
        if only and not rated and (table[only[0]].numbers < 0).any():
            roles.setdefault("count", only[0])
    elif reading.weights or "event" in roles or columns_named(table, [names.ORDER_ID]):
        return
    elif (count := roles.get("count")) is not None:
        is_vague = re.fullmatch("weight|confidence|strength|label", table.keys[count])
        if "time" not in roles or (is_vague and has_small_numbers(table[count])):
            problem = f"{table.label(count)} holds counts, not ratings"
            raise table.unclear(problem, plausibility.not_stars(table, roles, count))
    elif unnamed := chooser.possible_ratings():
        problem = f"cannot tell whether {table.label(unnamed[0])} holds ratings"
        raise table.unclear(problem, plausibility.not_stars(table, roles, unnamed[0]))


def _in_use(roles: dict[str, int], reading: Reading) -> dict[str, int]:
    unused = {"event": not reading.weights}
    unused |= dict.fromkeys(
        ("time", "time of day", "year", "month"), reading.in_order or "time" not in roles
    )
    return {role: at for role, at in roles.items() if not unused.get(role)}


def _users(
    cells: Cells, reading: Reading, report: ReadReport, later: bool
) -> tuple[list[str], Array]:
    """The ids and each row's index. Guests have no id, or share one that has far the most rows."""
    ids, users = cells.distinct("user")
    del cells.columns["user"]
    guests = np.array([name.removesuffix(".0") in ("", reading.guest) for name in ids], bool)
    if not (later or reading.guest):
        counts = np.where(guests, 0, np.bincount(users, minlength=len(ids)))
        at = guest_among(ids.__getitem__, counts, vouched="user" in reading.columns)
        if at is not None:
            guests[at], report.settled["guest"] = True, ids[at].removesuffix(".0")
            note = (
                f"The user {shown(ids[at])} has {counts[at]:,} rows, and is taken for the guests."
            )
            if guest_among(ids.__getitem__, counts, vouched=True) is None:
                note += " If it is one customer, name the column of users with --columns."
            report.note(note)
    if guests.any():
        cells.drop(guests[users], GUESTS, report)
    cells.check_ids("user", ids, users)
    return ids, users


def _items(cells: Cells, report: ReadReport) -> tuple[list[str], Array]:
    """The ids and each row's index. A row with a title and no id gets the id that the title has."""
    ids, items = cells.distinct("item")
    del cells.columns["item"]
    if "" in ids and "title" in cells.columns:
        (titles, codes), blank = cells.distinct("title"), items == ids.index("")
        id_of_title = np.full(len(titles), -1, np.int32)
        id_of_title[codes[~blank]] = items[~blank]
        index = {name: at for at, name in enumerate(ids)}
        for at in np.unique(codes[blank]):
            if id_of_title[at] < 0 or not titles[at]:
                id_of_title[at] = index.setdefault(titles[at], len(index))
        ids, items = list(index), np.where(blank, id_of_title[codes], items)
        if named := np.count_nonzero(blank & (items != index[""]) & cells.good):
            report.note(f"Rows without an item's id are known by their title: {named:,}.")
    cells.check_ids("item", ids, items)
    return ids, items


def _ratings(cells: Cells, unrated: str | None) -> Array:
    distinct, codes = encoded(cells.columns["rating"])
    levels = numbers(distinct)
    seen = np.zeros(len(levels), bool)
    if unrated is not None:
        texts = [text.strip().lower() for text in as_text(distinct).to_pylist()]
        seen = (levels == number(unrated)) | np.array([it == unrated.lower() for it in texts], bool)
    bad = ~(np.abs(levels) <= MAX_RATING) & ~seen

    def explain(row: int) -> str:
        if not (text := cells.text("rating", row)):
            return 'the rating is missing (--unrated "" takes that for "seen, not rated")'
        if np.isfinite(levels[codes[row]]):
            return f"the rating {shown(text)} is beyond the limit of ±{MAX_RATING:,}"
        return f"the rating {shown(text)} is not a plain number"

    if bad.any():
        cells.reject(bad[codes], "no usable rating", explain)
    del cells.columns["rating"]
    return (np.where(bad | seen, np.nan, levels).astype(np.float32) + 0)[codes]  # + 0 mends -0


def _quantities(cells: Cells, is_quantity: bool, report: ReadReport) -> Array | None:
    """Drop the rows that count for nothing. A quantity below 0 is a return, and stays."""
    if "count" not in cells.columns:
        return None
    distinct, codes = encoded(cells.columns.pop("count"))
    levels = numbers(distinct)
    for at in np.flatnonzero(~np.isfinite(levels)):  # one, or a return as ledgers write it: (2)
        text = as_text(distinct[at : at + 1])[0].as_py()
        levels[at] = (
            -float(found[0])
            if re.search("[-(]", text) and (found := re.findall(r"\d+", text))
            else 1
        )
    counts = levels.clip(-1e9, 1e9).astype(np.float32)[codes]
    cells.drop(counts == 0 if is_quantity else counts <= 0, "a count of 0 or less", report)
    return counts if is_quantity else None


def _events(cells: Cells, weights: dict[str, float]) -> tuple[Array, Array]:
    """Each row's weight, and a code for its kind of event."""
    texts, codes = cells.distinct("event")
    kinds = [text.casefold() for text in texts]
    found = np.array([weights.get(kind, np.nan) for kind in kinds], np.float32)[codes]

    def explain(row: int) -> str:
        if not kinds[codes[row]]:
            return "the event is missing"
        unknown = ", ".join(map(shown, sorted(set(kinds) - {"", *weights})[:8]))
        return f"--weights has no weight for {unknown} (a weight of 0 drops a kind of event)"

    cells.reject(np.isnan(found), "an event without a weight", explain)
    return found, np.array([zlib.crc32(kind.encode()) for kind in kinds], np.uint32)[codes]


def _times(
    cells: Cells, name: str, reading: Reading, report: ReadReport
) -> tuple[Array | None, bool]:
    """Each row's time, and whether those are dates: small numbers only give an order."""
    if reading.in_order:
        return np.arange(1.0, len(cells.lines) + 1), False
    if "time" not in cells.columns:
        return None, False
    if "month" in cells.columns:
        parts = [as_text(cells.columns[it]) for it in ("year", "month", "time")]
        cells.columns["time"] = pc.binary_join_element_wise(*parts, "-")
    try:
        times = dates.read_times(
            cells.columns["time"], name, reading.date_format, reading.day_first
        )
    except dates.AmbiguousDatesError as error:
        raise RbmrecError(f"{cells.place(error.row)}: {error}") from error
    if np.isnan(seconds := times.seconds).all() and not any(cells.distinct("time")[0]):
        report.note("The time column is empty, so there are no dates.")
        return None, False
    if times.day_first is not None:
        report.settled["day_first"] = times.day_first
    if "time of day" in cells.columns and times.are_dates:
        seconds = dates.with_clock(seconds, cells.columns["time of day"])

    def explain(row: int) -> str:
        text = " ".join(
            cells.text(it, row) for it in ("time", "time of day") if it in cells.columns
        )
        what = f"{shown(text)} is not a date (see --date-format)" if text.strip() else "is missing"
        return f"the time {what}; --columns time=_ would ignore all times"

    cells.reject(~np.isfinite(seconds), "no usable time", explain)
    if times.are_dates:
        plausibility.check_future(cells, seconds, reading.past_only)
    return seconds, times.are_dates
