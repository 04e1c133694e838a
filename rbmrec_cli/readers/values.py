"""The values in a column, as text, numbers or lists. What is no number is NaN."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbmrec_cli.data.csr import Array

LIST_MARKS = "|;, "  # between the items of one cell, from the surest
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_VERDICTS = {"true": 1.0, "yes": 1.0, "like": 1.0, "false": 0.0, "no": 0.0, "dislike": 0.0}


def shown(text: str, limit: int = 40) -> str:
    """Quote a cell for a message."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def text_of(value: Any) -> str:
    """Write a value as an id or a title. A list, of genres perhaps, is joined with bars."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, list):
        return "|".join(text_of(it.get("name") if isinstance(it, dict) else it) for it in value)
    if isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        return text if text.isprintable() else value.hex()
    if isinstance(value, Decimal):
        return re.sub(r"\.0*$|(\.\d*?)0+$", r"\1", f"{value:f}")
    if isinstance(value, float) and (value.is_integer() or math.isnan(value)):
        return "" if math.isnan(value) else str(int(value))  # ids become floats beside a null
    return "" if value is None else str(value)


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return a column as strings, which are empty where it has no value."""
    if (
        pa.types.is_dictionary(kind := column.type)
        or kind == pa.string()
        or pa.types.is_integer(kind)
    ):
        return column.cast(pa.string()).fill_null("")
    return pa.array(map(text_of, column.to_pylist()), pa.string())


def equals(column: pa.Array, text: str) -> Array:
    """Return a mask of the cells that are `text` but for spaces. A null is "", in any type."""
    if pa.types.is_dictionary(column.type):
        return equals(column.dictionary, text)[column.indices.to_numpy()]
    if column.type == pa.string():
        return pc.equal(pc.utf8_trim(column, " \t\n\xa0\ufeff"), text).to_numpy(False)
    return column.is_null(nan_is_null=True).to_numpy(False)


def joined(columns: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    """Join columns end to end. If their types differ, the result is text."""
    if len({column.type for column in columns}) > 1:
        columns = [as_text(column) for column in columns]
    parts = [part for column in columns for part in getattr(column, "chunks", [column])]
    return pa.chunked_array(parts, columns[0].type)


def encoded(column: pa.ChunkedArray) -> tuple[pa.Array, Array]:
    """Return the different values of a column, and each row's index into them."""
    if not len(column):
        return pa.array([], pa.string()), np.zeros(0, np.int32)
    if pa.types.is_dictionary(column.type):
        chunks = column.unify_dictionaries().chunks
    else:
        chunks = column.dictionary_encode(null_encoding="encode").chunks
    return chunks[-1].dictionary, np.concatenate([chunk.indices.to_numpy() for chunk in chunks])


def number(text: str) -> float:
    """Read `4.5`, `4,5` or `yes`. `1,000` could be one or a thousand, and is neither."""
    text = unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")
    if _NUMBER.fullmatch(text) and not _THOUSANDS.fullmatch(text):
        return float(text.replace(",", "."))
    return _VERDICTS.get(text, math.nan)


def is_number(text: str) -> bool:
    return not math.isnan(number(text))


def numbers(values: pa.Array) -> Array:
    """Return each value as a float. `1,125` is a decimal where others have a decimal comma."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False, writable=True)
    cells = as_text(values).to_pylist()
    if any("," in cell and is_number(cell) for cell in cells):
        cells = [cell.replace(",", ".") for cell in cells]
    return np.array([number(cell) for cell in cells], np.float64)


def mark_of(cells: Iterable[str], marks: str) -> str:
    """Return what separates the values within `cells`: the first of `marks` that any holds."""
    text = "".join(cells)
    return next((mark for mark in marks if mark in text), marks[0])


def split(cell: str, mark: str) -> list[str]:
    """Return the values in a cell, which may be written as a list of Python, JSON or PostgreSQL."""
    cell = cell.replace("\0", "").strip()
    if cell.startswith("[{"):  # as TMDB's genres are
        return re.findall(r"""['"]name['"]: *['"](.*?)['"][,}]""", cell)
    edges = " []{}'\"" if cell[:1] + cell[-1:] in ("[]", "{}", "''") else None
    return [value for part in cell.split(mark) if (value := part.strip(edges))]
