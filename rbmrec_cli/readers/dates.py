"""A column of dates or positions, as seconds. What cannot be read is NaN.

An instant gives one float however it is written: its whole microseconds over a million.
"""

import re
import time
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rbmrec_cli.data.csr import Array
from rbmrec_cli.readers.names import POSITION
from rbmrec_cli.readers.values import as_text, encoded, number, numbers, shown

DAY = 86_400
CLOCK = re.compile(
    r"[012]?\d:[0-5]\d(:[0-5]\d(\.\d+)?)?\s?([ap]m)?( ?[-+][\d:]{4,5}| ?[a-z]{1,4})?", re.I
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(?<![\d.])(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d{4}|\d\d))(?!\d|\.\d)"
    r"|^\d{4}-\d\d$|^\d{8}T\d{4}"
    rf"|\b(\d\d?\w{{0,2}}\W+{_MONTH}|{_MONTH}\W+\d\d?\w{{0,2}})\W+\d{{2,4}}|\b{_MONTH}\W+\d{{4}}",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b(.*)")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[012])([012]\d|3[01])(([01]\d|2[0-3])([0-5]\d){1,2})?")
_ZONE = re.compile(r"(?:GMT|UTC)([-+])(\d\d?):?(\d\d)?(?: \(.*\))?$|\b([A-Z]{3,4})$")
_ZONES = {"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4}
_ZONES |= {"UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "JST": 9, "AEST": 10, "AEDT": 11}
_FORMATS = ("ISO8601", "%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %I:%M %p", "mixed")  # the last is slow
_FIRST_EPOCH = 1e8  # 1973; a smaller number is no epoch
_SERIAL_1970, _SERIAL_2100 = 25_569, 73_051  # as spreadsheets count days
_SAMPLE = 200


class Times(NamedTuple):
    seconds: Array
    are_dates: bool = True  # or else positions, which only give an order
    day_first: bool | None = None  # where the dates show it


class AmbiguousDatesError(ValueError):
    """Nothing shows whether the day or the month comes first."""

    def __init__(self, date: re.Match[str], row: int, contradicted: bool) -> None:
        clock = re.sub(r"\d\d?:\d\d:\d\d", "%H:%M:%S", date[5])
        clock = re.sub(r"[-+]\d\d:?\d\d$", "%z", clock)
        clock = re.sub(r"\d\d?:\d\d", "%H:%M", re.sub(r"(?<=%S\.)\d+", "%f", clock))
        if re.search("(?i)[ap]m", clock):
            clock = re.sub("(?i)[ap]m", "%p", clock.replace("%H", "%I"))
        year = ("%Y" if len(date[4]) == 4 else "%y") + clock
        day, month = (date[2].join([*order, year]) for order in (["%d", "%m"], ["%m", "%d"]))
        why = ", and the other dates have shown both orders" * contradicted
        super().__init__(
            f"{shown(date[0])} could have the day or the month first{why}. "
            f"Say which, with --date-format '{day}' or --date-format '{month}'."
        )
        self.row = row


def is_date(text: str) -> bool:
    """Whether a cell is a date by its look alone, unlike an epoch."""
    return len(text) < 80 and bool(_DATE.search(text))


def looks_like_time(text: str) -> bool:
    return is_date(text) or number(text) >= _FIRST_EPOCH or bool(_COMPACT.fullmatch(text))


def is_instant(text: str) -> bool:
    """Whether a date or an epoch has a time of day."""
    if _COMPACT.fullmatch(text):
        return len(text) > 8
    if is_date(text):
        return bool(re.search(r"[ T](?!0?0:00(:00)?(?![:\d]))\d\d?:\d\d", text))
    value = number(text)
    return bool(value % (DAY if value >= _FIRST_EPOCH else 1) > 0)


def is_future(seconds: Array) -> Array:
    return seconds > time.time() + DAY  # no time zone is further ahead


def is_date_format(text: str) -> bool:
    try:
        _parsed(["2000"], text)
    except (ValueError, re.error):
        return False
    return "%" in text


def read_times(
    column: pa.ChunkedArray,
    name: str = "",
    date_format: str | None = None,
    day_first: bool | None = None,
) -> Times:
    """Read a column of typed dates, of text in any usual spelling, or of numbers.

    Args:
        column: The cells.
        name: The `key` of the column's name, which tells what small numbers are.
        date_format: The strptime codes of its text, if they are given.
        day_first: The order of dates such as 01/02/2023, where no other date shows it.
    """
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return Times(_instants(column.cast(pa.timestamp("us"), safe=False)))
    sample = [text.strip() for text in as_text(column[:_SAMPLE]).to_pylist() if text.strip()]
    compact = [text for text in sample if _COMPACT.fullmatch(text)]
    if len(compact) > len(sample) / 2 and not (date_format or re.fullmatch(POSITION, name)):
        date_format = "%Y%m%d%H%M%S"[: len(compact[0]) - 2]
    if not date_format and (whole := _cast(column, name)):
        return whole
    distinct, codes = encoded(column)
    cells = [text.strip() for text in as_text(distinct).to_pylist()]
    if date_format:
        order = re.search("%([dm]).*%[dm].*%[yY]", date_format)
        return Times(_parsed(cells, date_format)[codes], True, order[1] == "d" if order else None)
    dated = np.array([is_date(cell) for cell in cells], bool)
    seconds = np.full(len(cells), np.nan)
    seconds[~dated], are_dates, _ = _of_numbers(numbers(distinct.filter(~dated)), name)
    if not dated.any():
        return Times(seconds[codes], are_dates)
    spelled, day_first = _spelled(
        [it * bool(on) for it, on in zip(cells, dated, strict=True)], codes, day_first
    )
    return Times(np.where(dated, spelled, seconds if are_dates else np.nan)[codes], True, day_first)


def with_clock(days: Array, clock: pa.ChunkedArray) -> Array:
    """Add a column of times of day to dates. An empty cell is midnight."""
    distinct, codes = encoded(clock)
    texts = [f"1970-01-01 {text.strip()}".strip() for text in as_text(distinct).to_pylist()]
    offsets = _parsed(list(map(_with_offset, texts)), *_FORMATS)[codes]
    return np.where(days % DAY, days, (days * 1e6 + np.rint(offsets * 1e6)) / 1e6)


def _instants(column: pa.ChunkedArray) -> Array:
    return column.cast(pa.int64()).to_numpy() / 1e6


def _cast(column: pa.ChunkedArray, name: str) -> Times | None:
    """The quick cases: all cells are numbers, or all are ISO dates."""
    dates = [pa.timestamp("us"), pa.timestamp("us", "UTC")] * (column.type == pa.string())
    for kind in (pa.int64(), pa.float64(), *dates):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            column[:_SAMPLE].cast(kind)  # a cast that fails goes on to the end
            cast = column.cast(kind)
            return Times(_instants(cast)) if kind in dates else _of_numbers(cast.to_numpy(), name)
    return None


def _of_numbers(values: Array, name: str) -> Times:
    """Epochs in any unit from seconds to nanoseconds, a spreadsheet's days, or positions."""
    first = values[:_SAMPLE][np.isfinite(values[:_SAMPLE])]
    if not len(first) or re.fullmatch(POSITION, name):
        return Times(values.astype(np.float64), False)
    if first.max() < _FIRST_EPOCH:
        named = name not in ("", "time", "timestamp", "ts", "day") or (first % 1).any()
        if named and _SERIAL_1970 < np.median(first) < _SERIAL_2100:
            return Times(np.rint((values - _SERIAL_1970) * float(DAY)))
        return Times(values.astype(np.float64), False)
    if values.dtype.kind == "i":
        if values.max() < 1e11:
            return Times(values.astype(np.float64))
        values = np.where(values >= 1e17, values // 1000, values)
    scale = np.select([values < 1e11, values < 1e14, values < 1e17], [1e6, 1e3, 1], 1e-3)
    return Times(np.rint(values * scale) / 1e6)


def _spelled(cells: list[str], codes: Array, day_first: bool | None) -> tuple[Array, bool | None]:
    """Seconds, and the order of day and month if the dates show it, by being valid one way."""
    found = [_YEAR_LAST.fullmatch(cell) for cell in cells]
    unsure = [(at, int(it[1]), int(it[3])) for at, it in enumerate(found) if it and it[2] != "."]
    by_day = sum(first > 12 >= second for _, first, second in unsure)
    by_month = sum(second > 12 >= first for _, first, second in unsure)
    shown_order = None if by_day == by_month else by_day > by_month
    contradicted = {shown_order, day_first} == {True, False}
    contradicted |= min(by_day, by_month) > max(by_day, by_month) / 10
    day_first = day_first if shown_order is None else shown_order
    if day_first is None or contradicted:
        for at, first, second in unsure:
            if first != second and max(first, second) <= 12 and (date := found[at]):
                raise AmbiguousDatesError(date, int((codes == at).argmax()), contradicted)
    texts = (_iso(it, day_first) if it else cell for it, cell in zip(found, cells, strict=True))
    return _parsed(list(map(_with_offset, texts)), *_FORMATS), shown_order


def _iso(date: re.Match[str], day_first: bool | None) -> str:
    """Year first, or empty for what cannot be: 23-01-05 may have its year at either end."""
    day, month = (date[3], date[1]) if day_first is False and date[2] != "." else (date[1], date[3])
    year = date[4]
    if int(month) > 12 or (len(year) == 2 and date[2] == "-"):
        return ""
    century = "" if len(year) == 4 else "20" if year < "69" else "19"
    return f"{century}{year}-{month:0>2}-{day:0>2}{date[5].removeprefix(',')}"


def _with_offset(text: str) -> str:
    """With +02:00 for a zone such as CEST or GMT+0200, whose sign dateutil would reverse."""
    zone = _ZONE.search(text)
    if not zone or (zone[4] and zone[4] not in _ZONES):
        return text
    offset = f"{_ZONES[zone[4]]:+03}:00" if zone[4] else f"{zone[1]}{zone[2]:0>2}:{zone[3] or '00'}"
    return text[: zone.start()].rstrip() + offset


def _parsed(texts: list[str], *formats: str) -> Array:
    """Seconds by the first of pandas' `formats` that fits each text."""
    import pandas as pd

    cells, seconds = np.array(texts, object), np.full(len(texts), np.nan)
    for form in formats:
        left = np.isnan(seconds) & (cells != "")
        with warnings.catch_warnings(action="ignore"):  # of time zones that it does not know
            dates = pd.to_datetime(cells[left], format=form, utc=True, errors="coerce")
        seconds[left] = np.where(dates.isna(), np.nan, dates.as_unit("us").asi8 / 1e6)
    return seconds
