"""A ratings file, checked cell by cell."""

import re
import unicodedata
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from rbmrec_cli.data.build import Log
from rbmrec_cli.data.entries import Entries
from rbmrec_cli.data.ratings import Array
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers import values as parse
from rbmrec_cli.readers.roles import HOW_TO_NAME, Columns, unnamed_ratings
from rbmrec_cli.readers.sources import Source
from rbmrec_cli.readers.table import Cells, Table, shown
from rbmrec_cli.readers.text import tidy

MAX_ID_CHARACTERS = 1000
MAX_IDS = 20_000_000
MAX_RATING = 1_000_000
_AS_NUMBER = re.compile(r"\d[.,]\d+[eE]\+\d\d|\d+[.,]0+|\d{1,3}([,.\s]\d{3})+")
_NOT_STARS = (
    "Pass --implicit to take each row as a choice, "
    "or name the column as the rating with --columns if it is one."
)


@dataclass(frozen=True)
class Reading:
    """What the user has said about a file. The rest is worked out."""

    columns: Columns = field(default_factory=Columns)
    sep: str | None = None
    encoding: str | None = None
    implicit: bool = False
    unrated: str | None = None
    date_format: str | None = None
    skip_bad_rows: bool = False


def read_ratings(source: Source, reading: Reading, log: Log, *, test: bool = False) -> Entries:
    """The good rows of a file. Nothing is concluded from the ratings of a `test` file."""
    table = Table(source, reading.columns.is_name, log, reading.encoding or "utf-8", reading.sep)
    roles = _roles(table, reading, log)
    cells = table.read(roles, repeating=roles.keys() - {"time"})
    user_ids, users = read_id_column(cells, "user")
    item_ids, items = read_id_column(cells, "item")
    if "rating" not in roles:
        values = np.full(len(users), np.nan, np.float32)
    else:
        values = _ratings(cells, reading.unrated)
        if not test:
            _check_scale(table, roles["rating"], cells, values, reading, log)
    times = _times(cells, reading.date_format, log) if "time" in roles else None
    cells.settle(log, reading.skip_bad_rows)
    if "count" in roles:
        texts, codes = cells.distinct("count")
        if (none := (parse.numbers(texts) <= 0)[codes] & cells.good).any():
            log.dropped["a count of 0 or less"] += int(none.sum())
            cells.good &= ~none
    if not cells.good.any():
        raise table.unclear("no usable row is left", HOW_TO_NAME)
    for kind, ids in (("user", user_ids), ("item", item_ids)):
        _note_lookalikes(kind, ids, log)
    pa.default_memory_pool().release_unused()
    has_dates = times is not None and any(map(parse.looks_like_time, table.column(roles["time"])))
    return Entries(user_ids, item_ids, users, items, values, times, has_dates).take(cells.good)


def _roles(table: Table, reading: Reading, log: Log) -> dict[str, int]:
    """The columns to read, which the user is told."""
    wanted = ["user", "item", *["rating"] * (not reading.implicit), "count", "time"]
    roles = reading.columns.find(table, wanted)
    if "rating" not in roles and not reading.implicit and "rating" not in reading.columns:
        if "count" in roles:
            problem = f"{table.label(roles['count'])} holds counts, not ratings"
            raise table.unclear(problem, _NOT_STARS)
        if not reading.columns.positions and (maybe := unnamed_ratings(table, roles.values())):
            problem = f"cannot tell whether {table.label(maybe[0])} holds ratings"
            raise table.unclear(problem, _NOT_STARS)
    table.announce(roles)
    if "rating" not in roles:
        log.note("Without ratings this is implicit feedback: each row is an item that was chosen.")
    return roles


def read_id_column(cells: Cells, role: str) -> tuple[list[str], Array]:
    """The different ids of a column, and each row's index into them."""
    texts, codes = cells.distinct(role)
    if len(texts) > MAX_IDS:
        raise RbmrecError(f"There are more {role}s than the limit of {MAX_IDS:,}. Use fewer.")
    index: dict[str, int] = {}
    merged = [index.setdefault(tidy(text), len(index)) for text in texts.to_pylist()]
    if len(index) < len(merged):
        codes = np.array(merged, np.int32)[codes]
    ids = list(index)
    bad = np.array([bool(_id_fault(name)) for name in ids], bool)
    if bad.any():
        cells.reject(
            bad[codes], f"no usable {role}", lambda row: f"the {role} {_id_fault(ids[codes[row]])}"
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


def _note_lookalikes(kind: str, ids: list[str], log: Log) -> None:
    """Ids stay as they were written, so say when that may not be what was meant."""
    seen: dict[str, str] = {}
    for name in ids:
        plain = name
        if not (name.isascii() and name.isdigit()):
            if _AS_NUMBER.fullmatch(name):
                log.note(
                    f"The {kind} id {shown(name)} stays as written, but looks like a number that "
                    "a spreadsheet has reformatted. If so, save the ids as text."
                )
                return
            plain = re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", name).casefold())
        if (other := seen.setdefault(plain, name)) != name:
            log.note(
                f"Ids stay as written, so {shown(other)} and {shown(name)} are different {kind}s. "
                "If they are one, spell them alike."
            )
            return


def _ratings(cells: Cells, unrated: str | None) -> Array:
    texts, codes = cells.distinct("rating")
    levels = parse.numbers(texts)
    seen = np.zeros(len(levels), bool)
    if unrated is not None:
        seen = levels == parse.number(unrated)
        seen |= np.array(
            [tidy(text).lower() == unrated.lower() for text in texts.to_pylist()], bool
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


def _check_scale(
    table: Table, column: int, cells: Cells, values: Array, reading: Reading, log: Log
) -> None:
    """Refuse counts and mark slips such as 45 for 4.5, unless `--columns` vouches for them."""
    levels, counts = np.unique(values[cells.good & ~np.isnan(values)], return_counts=True)
    if not len(levels):
        return
    top = _top_of_stars(levels, counts)
    if "rating" in reading.columns:
        if top is not None:
            log.note(
                f"Nearly all ratings are {top:g} or less, and one is {levels[-1]:g}. Check it."
            )
    elif top is not None:
        cells.reject(
            values > top,
            "a rating far off the scale",
            lambda row: (
                f"the rating {values[row]:g} is far above the others, which end at {top:g} "
                "(--columns takes ratings as they are, --implicit ignores them)"
            ),
        )
    elif _are_counts(levels, counts, named=table.header is not None):
        span = f"whole numbers from {levels[0]:,.0f} to {levels[-1]:,.0f}"
        raise table.unclear(f"{table.label(column)} looks like counts: {span}", _NOT_STARS)
    if levels[0] == 0 and len(levels) > 2 and counts[0] > 2 * counts[1:].max():
        log.note(
            f"{counts[0] / counts.sum():.0%} of the ratings are 0. "
            'If 0 means "seen, not rated", pass --unrated 0.'
        )


def _top_of_stars(levels: Array, counts: Array) -> float | None:
    """The end of a scale of up to 10 stars, if a very few values lie far beyond it."""
    within = int(np.searchsorted(levels, 10, side="right"))
    if not 1 < within < len(levels) or levels[within] < max(2 * levels[within - 1], 11):
        return None
    total = counts.sum()
    return (
        float(levels[within - 1])
        if total >= 5 and counts[within:].sum() <= max(1, total / 100)
        else None
    )


def _are_counts(levels: Array, counts: Array, *, named: bool) -> bool:
    """Counts are whole, and either pass any usual scale or crowd at their low end."""
    if levels[0] < 0 or (levels % 1).any():
        return False
    median = levels[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
    if levels[-1] > 100:
        return not named or median < levels[-1] / 4
    if named:
        return False
    mostly_ones = median == levels[0] == 1 and len(levels) > 2 and (np.diff(counts[:4]) < 0).all()
    return bool(
        (mostly_ones and counts.sum() >= 20) or (levels[-1] > 10 and 0 < median <= levels[-1] / 5)
    )


def _times(cells: Cells, date_format: str | None, log: Log) -> Array | None:
    seconds = None if date_format else parse.plain_times(cells.columns["time"])
    if seconds is not None and np.isfinite(seconds).all():
        del cells.columns["time"]
        return seconds
    texts, codes = cells.distinct("time")
    if all(not text.as_py().strip() for text in texts):
        log.note("The time column is empty, so the ratings have no dates.")
        return None
    try:
        seconds = parse.times(texts, date_format)[codes]
    except parse.AmbiguousDatesError as error:
        line, text = cells.lines[(codes == error.index).argmax()], texts[error.index].as_py()
        raise RbmrecError(
            f"{cells.place} {line}: {shown(text)} could have the day or the month first. "
            "Say which, as in --date-format %d/%m/%Y or --date-format '%m/%d/%Y %H:%M'."
        ) from error

    def explain(row: int) -> str:
        text = texts[codes[row]].as_py().strip()
        what = f"{shown(text)} is not a date (see --date-format)" if text else "is missing"
        return f"the time {what}; --columns time=_ would ignore all times"

    cells.reject(~np.isfinite(seconds), "no usable time", explain)
    return seconds
