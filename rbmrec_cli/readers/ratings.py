"""A log of ratings or events, checked cell by cell."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbmrec_cli.data.catalogue import Details
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.texts import normal_form
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers import plausibility, reshaping
from rbmrec_cli.readers import values as parse
from rbmrec_cli.readers.cells import Cells
from rbmrec_cli.readers.formats import Tabular
from rbmrec_cli.readers.names import QUANTITY
from rbmrec_cli.readers.options import Reading
from rbmrec_cli.readers.roles import HOW_TO_NAME, unnamed_ratings
from rbmrec_cli.readers.table import NoRowsError, Table, check_rows, shown
from rbmrec_cli.readers.titles import describing_columns, details_in_log

MAX_ID_CHARACTERS = 1000
MAX_IDS = 20_000_000
MAX_RATING = 1_000_000
GUESTS = "guests' rows"


def read_ratings(
    source: Tabular | Sequence[Tabular],
    reading: Reading,
    report: ReadReport,
    *,
    test: bool = False,
    details: dict[str, Details] | None = None,
) -> Interactions:
    """The good rows of a file, or of several as one log.

    Nothing is concluded from the ratings of a `test`: a test file, or a model's update.
    `details`, if given, receives the titles and categories that the log itself has.
    """
    sources = source if isinstance(source, Sequence) else [source]
    table, roles, cells = _body(sources, reading, report, details is not None)
    user_ids, users = read_id_column(cells, "user", guests=report)
    if not (cells.good.any() or cells.bad or test):
        advice = plausibility.instead(table, roles, "user")
        raise table.unclear(f"no row has a user{advice}", HOW_TO_NAME)
    item_ids, items = read_id_column(cells, "item", plausibility.instead(table, roles, "item"))
    if "rating" not in cells.columns:
        report.note(
            "Without ratings this is implicit feedback: each row is an item that was chosen."
        )
        values = np.full(len(users), np.nan, np.float32)
    else:
        values = _ratings(cells, reading.unrated)
        if not test:
            plausibility.check_scale(
                table, roles, cells, values, "rating" in reading.columns, report
            )
    times, has_dates = _times(cells, reading, report)
    if has_dates and times is not None:
        plausibility.check_future(cells, times, reading.past_only)
    weights, kinds = _events(cells, reading.weights) if reading.weights else (None, None)
    cells.settle(report, reading.skip_bad_rows)
    quantities = None
    if "count" in cells.columns:
        texts, codes = cells.distinct("count")
        counts = (
            np.nan_to_num(parse.numbers(texts), nan=1).clip(-1e9, 1e9).astype(np.float32)[codes]
        )
        named = table.header and roles and re.fullmatch(QUANTITY, table.keys[roles["count"]])
        quantities = counts if named or reading.columns.quantity else None
        cells.drop(
            counts <= 0 if quantities is None else counts == 0, "a count of 0 or less", report
        )
    if weights is not None:
        cells.drop(weights == 0, "events of weight 0", report)
    chosen = cells.good if quantities is None or test else cells.good & (quantities > 0)
    if not chosen.any() and (cells.bad or not test):
        raise table.unclear("no usable row is left", HOW_TO_NAME)
    if details is not None:
        details |= details_in_log(cells, item_ids, items)
    pa.default_memory_pool().release_unused()
    entries = Interactions(
        user_ids,
        item_ids,
        users,
        items,
        values,
        times,
        has_dates,
        weights,
        kinds,
        quantities=quantities,
        files=cells.files(),
    )
    for kind, ids, indices in (("user", user_ids, users), ("item", item_ids, items)):
        plausibility.note_lookalikes(kind, ids, report)
        plausibility.note_missing(kind, ids, indices, report)
    if not reading.layout and "rating" not in cells.columns:
        plausibility.note_lists(item_ids, report)
    if roles and not (test or table.header or reading.columns.positions):
        plausibility.note_swap(table, roles, entries, report)
    return entries.take(cells.good)


def open_table(source: Tabular, reading: Reading, report: ReadReport) -> Table:
    is_name, encoding = reading.columns.is_name, reading.encoding or "utf-8"
    return Table(source, is_name, report, encoding, reading.sep, reading.layout)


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


def _body(
    sources: Sequence[Tabular], reading: Reading, report: ReadReport, described: bool
) -> tuple[Table, dict[str, int], Cells]:
    """The first table, the columns of its roles if it has a row per entry, and all the cells."""
    first: tuple[Table, dict[str, int]] | None = None
    files: list[Cells] = []
    for table in _tables(sources, reading, report):
        roles = {}
        if reading.layout == "wide":
            cells = reshaping.read_wide(table, reading, report)
        elif reading.layout == "lists":
            cells = reshaping.read_lists(table, reading, report)
        else:
            own = replace(reading, columns=reading.columns.for_table(table))
            if not first:
                reshaping.check_long(table, own)
            roles = _roles(table, own)
            used = _in_use(roles, own)
            if described:
                used |= describing_columns(table, roles, reading.title_columns)
            if not first or (table.header, roles) != (first[0].header, first[1]):
                table.announce(used)
                plausibility.note_unused(table, roles, own, report)
            cells = table.read(used, repeating=used.keys() - {"time"})
        first = first or (table, roles)
        if files and (
            odd := (files[0].columns.keys() ^ cells.columns.keys()) - {"title", "genres"}
        ):
            raise RbmrecError(
                f"Only one of {first[0].name} and {table.name} has a {min(odd)} column. Give "
                f"all the files the same columns, or ignore it with --columns {min(odd)}=_."
            )
        files.append(cells)
        check_rows("The log", sum(len(file.lines) for file in files))
    assert first  # `_tables` raises an error unless it yields one
    if len(files) > 1:
        report.note(f"Read {len(files):,} files as one log.")
    return *first, Cells.joined(files)


def _roles(table: Table, reading: Reading) -> dict[str, int]:
    """The columns to read. One that may or may not hold ratings is an error."""
    columns = reading.columns
    wanted = ["user", "item", *["rating"] * (not reading.implicit), "count", "time", "event"]
    roles = columns.find(table, wanted)
    if reading.weights and "event" not in roles:
        step = "Name it with --columns event=NAME, or by position, as in --columns user,item,event."
        raise table.unclear("--weights needs a column with each row's kind of event", step)
    if "rating" in roles or "rating" in columns or "count" in columns or columns.positions:
        return roles
    unnamed = unnamed_ratings(table, roles.values())
    if reading.implicit:  # a signed strength is the file's only other column, and says dislike
        only = unnamed if len(roles) + 1 == table.width and "count" not in roles else []
        rated = columns.find(table, ["rating"]) if only else {}
        if only and not rated and plausibility.is_signed(table, only[0]):
            return {**roles, "count": only[0]}
    elif "count" in roles and not reading.weights:
        if not ("time" in roles and re.fullmatch(QUANTITY, table.keys[roles["count"]])):
            problem = f"{table.label(roles['count'])} holds counts, not ratings"
            raise table.unclear(problem, plausibility.not_stars(table, roles, roles["count"]))
    elif unnamed and not reading.weights:
        problem = f"cannot tell whether {table.label(unnamed[0])} holds ratings"
        raise table.unclear(problem, plausibility.not_stars(table, roles, unnamed[0]))
    return roles


def _in_use(roles: dict[str, int], reading: Reading) -> dict[str, int]:
    unused = {"event": not reading.weights, "time": reading.in_order}
    return {role: at for role, at in roles.items() if not unused.get(role)}


def read_id_column(
    cells: Cells, role: str, advice: str = "", guests: ReadReport | None = None
) -> tuple[list[str], Array]:
    """The different ids of a column, and each row's index into them. `advice` follows a fault.

    A row without an id is bad, unless it is to be counted among the `guests`.
    """
    texts, codes = cells.distinct(role)
    if len(texts) > MAX_IDS:
        raise RbmrecError(f"There are more {role}s than the limit of {MAX_IDS:,}. Use fewer.")
    index: dict[str, int] = {}
    merged = [index.setdefault(normal_form(text), len(index)) for text in texts.to_pylist()]
    if len(index) < len(merged):
        codes = np.array(merged, np.int32)[codes]
    ids = list(index)
    if guests and "" in index:
        cells.drop(codes == index[""], GUESTS, guests)
    bad = np.array([bool(_id_fault(name)) for name in ids], bool)
    if bad.any():
        cells.reject(
            bad[codes],
            f"no usable {role}",
            lambda row: f"the {role} {_id_fault(ids[codes[row]])}{advice}",
        )
    return ids, codes


def _id_fault(name: str) -> str | None:
    if not name:
        return "is missing"
    if len(name) > MAX_ID_CHARACTERS:
        return f"{shown(name)} is longer than the limit of {MAX_ID_CHARACTERS:,} characters"
    if "\0" in name:
        return f"{shown(name)} holds a NUL, as UTF-16 text does without --encoding"
    if "\n" in name:
        return f"{shown(name)} runs over several lines, perhaps from a stray quotation mark"
    return None


def _ratings(cells: Cells, unrated: str | None) -> Array:
    texts, codes = cells.distinct("rating")
    levels = parse.numbers(texts)
    seen = np.zeros(len(levels), bool)
    if unrated is not None:
        seen = levels == parse.number(unrated)
        seen |= np.array(
            [normal_form(text).lower() == unrated.lower() for text in texts.to_pylist()], bool
        )
    bad = ~(np.abs(levels) <= MAX_RATING) & ~seen

    def explain(row: int) -> str:
        text = texts[codes[row]].as_py().strip()
        if not text:
            return 'the rating is missing (--unrated "" takes that for "seen, not rated")'
        if np.isfinite(levels[codes[row]]):
            return f"the rating {shown(text)} is beyond the limit of ±{MAX_RATING:,}"
        return f"the rating {shown(text)} is not a plain number"

    if bad.any():
        cells.reject(bad[codes], "no usable rating", explain)
    return (np.where(bad | seen, np.nan, levels).astype(np.float32) + 0)[codes]  # + 0 mends -0


def _events(cells: Cells, weights: dict[str, float]) -> tuple[Array, Array]:
    """Each row's weight, and a code for its kind of event."""
    texts, codes = cells.distinct("event")
    kinds = [normal_form(text).casefold() for text in texts.to_pylist()]
    found = np.array([weights.get(kind, np.nan) for kind in kinds], np.float32)[codes]

    def explain(row: int) -> str:
        if not kinds[codes[row]]:
            return "the event is missing"
        unknown = ", ".join(map(shown, sorted(set(kinds) - {"", *weights})[:8]))
        return f"--weights has no weight for {unknown} (a weight of 0 drops a kind of event)"

    cells.reject(np.isnan(found), "an event without a weight", explain)
    return found, np.array([zlib.crc32(kind.encode()) for kind in kinds], np.uint32)[codes]


def _times(cells: Cells, reading: Reading, report: ReadReport) -> tuple[Array | None, bool]:
    """Each row's time, and whether those are dates: small numbers only give an order."""
    if reading.in_order:
        return np.arange(1.0, len(cells.lines) + 1), False
    if (column := cells.columns.get("time")) is None:
        return None, False
    sample = [text for cell in column[:200].to_pylist() if (text := cell.strip())]
    if found := re.search("%([dm]).*%[dm].*%[yY]", reading.date_format or ""):
        report.settled["day_first"] = found[1] == "d"
    if sample and all(map(parse.COMPACT_DATE.fullmatch, sample)) and not reading.date_format:
        reading = replace(reading, date_format="%Y%m%d")
    has_dates = bool(reading.date_format) or any(map(parse.looks_like_time, sample))
    if sample and sample[0].endswith(" UTC"):
        column = pc.replace_substring(column, " UTC", "")
    seconds = None if reading.date_format else parse.plain_times(column)
    if seconds is not None and np.isfinite(seconds).all():
        del cells.columns["time"]
        return seconds, has_dates
    texts, codes = cells.distinct("time")
    if all(not text.as_py().strip() for text in texts):
        report.note("The time column is empty, so the ratings have no dates.")
        return None, False
    try:
        seconds = parse.times(texts, reading.date_format, reading.day_first, report)[codes]
    except parse.AmbiguousDatesError as error:
        place, text = cells.place(int((codes == error.index).argmax())), texts[error.index].as_py()
        day, month = parse.formats_of(text)
        raise RbmrecError(
            f"{place}: {shown(text)} could have the day or the month first{error.remark}. "
            f"Say which, with --date-format '{day}' or --date-format '{month}'."
        ) from error

    def explain(row: int) -> str:
        text = texts[codes[row]].as_py().strip()
        what = f"{shown(text)} is not a date (see --date-format)" if text else "is missing"
        return f"the time {what}; --columns time=_ would ignore all times"

    cells.reject(~np.isfinite(seconds), "no usable time", explain)
    return seconds, has_dates
