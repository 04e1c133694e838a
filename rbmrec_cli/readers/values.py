"""Numbers, lists and dates, as people and programs write them. What cannot be read is NaN."""

import math
import re
import unicodedata
import warnings
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import ReadReport

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_VERDICTS = {"true": 1.0, "yes": 1.0, "like": 1.0, "false": 0.0, "no": 0.0, "dislike": 0.0}
_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d$|\d{4}年"
    r"|(\d+\w{0,2}\W+(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d+\w{0,2})\W+\d{2,4}"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d{4}",
    re.IGNORECASE,
)
_YEAR_LAST = r"^(\d{1,2})([-/.])(\d{1,2})[-/.](\d{4}|\d{2})\b(.*)$"
COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[012])([012]\d|3[01])")  # 20230115
LIST_MARKS = "|;, "  # between the items of one cell, from the surest
_FIRST_EPOCH = 1e8  # 1973; a smaller number is no date unless its column says so


def number(text: str) -> float:
    """`4.5`, `4,5` or `yes`. `1,000` could be one or a thousand, and is neither."""
    text = unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")
    if _NUMBER.fullmatch(text) and not _THOUSANDS.fullmatch(text):
        return float(text.replace(",", "."))
    return _VERDICTS.get(text, math.nan)


def is_number(text: str) -> bool:
    return not math.isnan(number(text))


def numbers(texts: pa.Array) -> Array:
    """The `number` of each text. `1,125` is a decimal where others have a decimal comma."""
    with suppress(pa.ArrowInvalid):
        return texts.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    cells = texts.to_pylist()
    if any("," in cell and is_number(cell) for cell in cells):
        cells = [cell.replace(",", ".") for cell in cells]
    return np.array([number(cell) for cell in cells], np.float64)


def mark_of(cells: Iterable[str], marks: str) -> str:
    """What separates the values within `cells`: the first of `marks` that any holds."""
    text = "".join(cells)
    return next((mark for mark in marks if mark in text), marks[0])


def split(cell: str, mark: str) -> list[str]:
    """The values in a cell, which may be written as a list of Python, JSON or PostgreSQL."""
    cell = cell.replace("\0", "").strip()
    if cell.startswith("[{"):  # as TMDB's genres are
        return re.findall(r"""['"]name['"]: *['"](.*?)['"][,}]""", cell)
    edges = " []{}'\"" if cell[:1] + cell[-1:] in ("[]", "{}", "''") else None
    return [value for part in cell.split(mark) if (value := part.strip(edges))]


def looks_like_time(text: str) -> bool:
    return bool(_DATE.search(text)) or number(text) >= _FIRST_EPOCH


class AmbiguousDatesError(ValueError):
    """Nothing shows whether the day or the month comes first."""

    def __init__(self, index: int, remark: str = "") -> None:
        self.index, self.remark = index, remark


def plain_times(column: pa.ChunkedArray) -> Array | None:
    """Seconds, if the whole column is numbers or is ISO dates: the quick cases."""
    for kind in (pa.int64(), pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            seconds, start = np.empty(len(column)), 0
            for chunk in column.chunks:
                values = chunk.cast(kind).to_numpy()
                is_date = values.dtype.kind == "M"
                seconds[start : start + len(values)] = (
                    values.view(np.int64) / 1e6 if is_date else _seconds(values)
                )
                start += len(values)
            return seconds
    return None


def times(
    texts: pa.Array,
    date_format: str | None = None,
    day_first: bool | None = None,
    report: ReadReport | None = None,
) -> Array:
    """Seconds for each text: an epoch or a date in any usual spelling, or in `date_format`.

    `day_first` settles dates that do not show it. `report` hears of it from those that do.
    """
    texts = pc.utf8_trim_whitespace(texts)
    if date_format:
        return _parsed(texts.to_pylist(), date_format)
    cells = texts.to_pylist()
    dated = np.array([bool(_DATE.search(cell)) for cell in cells], bool)
    seconds = np.full(len(cells), np.nan)
    seconds[~dated] = _seconds(numbers(texts.filter(~dated)))
    if dated.any():
        seconds[seconds < _FIRST_EPOCH] = np.nan  # among dates, such a number has no known unit
        try:
            seconds[dated] = _dates(
                texts.filter(dated).to_pylist(), day_first, report or ReadReport()
            )
        except AmbiguousDatesError as error:
            raise AmbiguousDatesError(
                int(np.flatnonzero(dated)[error.index]), error.remark
            ) from None
    return seconds


def _seconds(values: Array) -> Array:
    """Epochs of any unit as seconds. An instant gives one float: its microseconds over 1e6."""
    if values.dtype.kind == "i":
        if values.max(initial=0) < 1e11:
            return values.astype(np.float64)
        values = np.where(values >= 1e17, values // 1000, values)
    scale = np.select([values < 1e11, values < 1e14, values < 1e17], [1e6, 1e3, 1], 1e-3)
    return np.where(values >= _FIRST_EPOCH, np.rint(values * scale) / 1e6, values)


def _dates(cells: list[str], day_first: bool | None, report: ReadReport) -> Array:
    """Dates with the year last are read whichever way round makes more of them valid."""
    found = [re.match(_YEAR_LAST, cell) for cell in cells]

    def read(day: int, month: int) -> Array:
        texts = [_iso(m, day, month) if m else cell for m, cell in zip(found, cells, strict=True)]
        return _parsed(texts, "ISO8601", "mixed")

    by_day = read(1, 3)
    if all(match is None or match[2] == "." for match in found):
        return by_day
    by_month = read(3, 1)
    differs = ~np.isclose(by_day, by_month, rtol=0, equal_nan=True)
    ambiguous = differs & ~np.isnan(by_day + by_month)
    if failures := np.isnan(by_day).sum() - np.isnan(by_month).sum():
        if day_first == (failures > 0) and ambiguous.any():
            remark = ", as other dates here contradict the order of earlier files"
            raise AmbiguousDatesError(int(ambiguous.argmax()), remark)
        day_first = report.settled["day_first"] = bool(failures < 0)
    elif day_first is None and differs.any():
        raise AmbiguousDatesError(int(differs.argmax()))
    return by_month if day_first is False else by_day


def formats_of(date: str) -> tuple[str, str]:
    """The `--date-format` of a date with its year last, if the day is first and if the month is."""
    found = re.match(_YEAR_LAST, date.strip())
    assert found
    clock = re.sub(r"\d\d?:\d\d:\d\d", "%H:%M:%S", found[5])
    clock = re.sub(r"\d\d?:\d\d", "%H:%M", clock)
    if re.search("(?i)[ap]m", clock):
        clock = re.sub("(?i)[ap]m", "%p", clock.replace("%H", "%I"))
    mark, year = found[2], ("%Y" if len(found[4]) == 4 else "%y") + clock
    return mark.join(["%d", "%m", year]), mark.join(["%m", "%d", year])


def _iso(date: re.Match[str], day: int, month: int) -> str:
    """Year first, or empty for what cannot be: 23-01-05 may have its year at either end."""
    year = date[4]
    if int(date[month]) > 12 or (len(year) == 2 and date[2] == "-"):
        return ""
    century = "" if len(year) == 4 else "20" if year < "69" else "19"
    return f"{century}{year}-{date[month]:0>2}-{date[day]:0>2}{date[5]}"


def _parsed(texts: list[str], *formats: str) -> Array:
    """Seconds by the first of pandas' `formats` that fits each text."""
    import pandas as pd

    cells, seconds = np.array(texts, object), np.full(len(texts), np.nan)
    for form in formats:
        left = np.isnan(seconds)
        with warnings.catch_warnings(action="ignore"):  # of time zones that it does not know
            dates = pd.to_datetime(cells[left], format=form, utc=True, errors="coerce")
        seconds[left] = np.where(dates.isna(), np.nan, dates.as_unit("us").asi8 / 1e6)
    return seconds


def is_date_format(text: str) -> bool:
    try:
        _parsed(["2000"], text)
    except (ValueError, re.error):
        return False
    return "%" in text
