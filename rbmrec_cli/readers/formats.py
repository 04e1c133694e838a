"""Telling formats apart by their first bytes, and those that are not delimited text."""

import io
import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.delimited import Delimited
from rbmrec_cli.readers.grid import BLOCK_ROWS, HEAD_ROWS, Block, Grid, Row, blocks_of, head_of
from rbmrec_cli.readers.sources import Source
from rbmrec_cli.readers.text import BLOCK_CHARACTERS, check_encoding, open_lines, split_lines

_JSON = re.compile(r'[\ufeff\s]*(\[\s*)?\{\s*"')
_UNCASTABLE = (pa.ArrowInvalid, pa.ArrowNotImplementedError)
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    rb"PK\x03\x04": "an archive or a document other than an .xlsx workbook",
    rb"(?s).{257}ustar": "a tar archive",
    rb"%PDF-": "a PDF document",
    rb"SQLite format": "a database",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x1f\x8b": "compressed in a way that is not read",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml)": "a web page or XML",
}


def open_grid(
    source: Source, encoding: str, sep: str | None, is_name: Callable[[str], bool]
) -> Grid:
    """`source` as rows of text, whatever its format and its extension."""
    check_encoding(encoding)
    source = source.unpacked()
    start = source.start()
    if start.startswith(b"PAR1"):
        return Parquet(source)
    if "xl/workbook.xml" in source.members():
        return Workbook(source, is_name)
    for magic, kind in _NOT_READ.items():
        if re.match(magic, start):
            raise RbmrecError(f"{source.name} is {kind}. Save or unpack its table as CSV or .xlsx.")
    if sep is None and _JSON.match(start.decode(encoding, "ignore")):
        return JsonLines(source, encoding)
    return Delimited(source, encoding, sep, is_name)


@contextmanager
def _whole(source: Source, kind: str) -> Iterator[Any]:
    """A seekable file for a library whose errors, on a damaged one, are of every type."""
    with source.open() as file:
        try:
            yield file if file.seekable() else io.BytesIO(file.read())
        except (RbmrecError, MemoryError):
            raise
        except Exception as error:
            raise RbmrecError(
                f"{source.name} is not a sound {kind} file ({error}). Save it again."
            ) from error


class Parquet:
    keyed = True
    unit = "row"

    def __init__(self, source: Source) -> None:
        self._source = source
        with self._open() as file:
            self._names = file.schema_arrow.names
            batches = islice(file.iter_batches(HEAD_ROWS), 1)
            columns = [self._text(c).to_pylist() for batch in batches for c in batch.columns]
        rows = [self._names, *map(list, zip(*columns, strict=True))]
        self.head = head_of(Row(line, cells) for line, cells in enumerate(rows))

    def blocks(self, wanted: Sequence[int], width: int, after: int) -> Iterator[Block]:
        names = [self._names[at] for at in wanted]
        with self._open() as file:
            for batch in file.iter_batches(BLOCK_ROWS, columns=names):
                lines = np.arange(after + 1, after + len(batch) + 1, dtype=np.int32)
                yield Block([self._text(batch[name]) for name in names], lines)
                after += len(batch)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        with _whole(self._source, "Parquet") as file:
            yield ParquetFile(file)

    @staticmethod
    def _text(column: pa.Array) -> pa.Array:
        """Whole floats are written out as integers, since ids become floats beside a null."""
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp(column.type.unit))
        if pa.types.is_floating(column.type):
            with suppress(*_UNCASTABLE):
                column = column.cast(pa.int64())
        with suppress(*_UNCASTABLE):
            return column.cast(pa.string()).fill_null("")
        return pa.array(map(_cell, column.to_pylist()), pa.string())


class Workbook:
    """The visible sheet with the most known column names; of equals, the first."""

    keyed = False
    unit = "row"

    def __init__(self, source: Source, is_name: Callable[[str], bool]) -> None:
        self._source = source
        with self._open() as book:
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            heads = {sheet.title: head_of(self._rows(sheet)) for sheet in sheets}

        def names(title: str) -> int:
            return max((sum(map(is_name, row.cells)) for row in heads[title]), default=-1)

        self.title = max(heads, key=names, default="")
        self.others = [title for title in heads if heads[title] and title != self.title]
        self.head = heads.get(self.title, [])

    def blocks(self, wanted: Sequence[int], width: int, after: int) -> Iterator[Block]:
        with self._open() as book:
            yield from blocks_of(self._rows(book[self.title]), wanted, after)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from openpyxl import load_workbook

        with (
            _whole(self._source, "Excel") as file,
            warnings.catch_warnings(action="ignore"),  # of styles and features that go unread
            closing(load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            yield book

    @staticmethod
    def _rows(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # some programs state a wrong size, which would cut the sheet
        for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
            yield Row(line, [_cell(value) for value in values])


class JsonLines:
    """An object on each line. Keys match in any order and letter case."""

    keyed = True
    unit = "line"

    def __init__(self, source: Source, encoding: str) -> None:
        self._source, self._encoding = source, encoding
        first = list(islice(self._objects(), HEAD_ROWS))
        self._keys = {key.lower(): key for _, found in reversed(first) for key in found}
        rows = (self._row(line, found) for line, found in first)
        self.head = head_of([Row(0, list(self._keys.values())), *rows])

    def blocks(self, wanted: Sequence[int], width: int, after: int) -> Iterator[Block]:
        return blocks_of((self._row(line, found) for line, found in self._objects()), wanted, after)

    def _row(self, line: int, found: dict[str, Any]) -> Row:
        values = {key.lower(): value for key, value in found.items()}
        return Row(line, [_cell(values.get(key)) for key in self._keys])

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode
        with open_lines(self._source, self._encoding) as lines:
            while text := lines.read(BLOCK_CHARACTERS):
                texts = split_lines(text)
                for number, line in enumerate(texts, lines.count - len(texts) + 1):
                    try:
                        found = decode(line.strip() or "{}")
                    except (ValueError, RecursionError):
                        found = None
                    if not isinstance(found, dict):
                        raise RbmrecError(
                            f"{lines.name}, line {number}: not one whole JSON object. JSON Lines "
                            "has one on each line; `jq -c '.[]'` makes that of an array."
                        )
                    yield number, found


def _cell(value: Any) -> str:
    """A value as a CSV file would have it. A list, of genres perhaps, is joined with bars."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, list):
        return "|".join(map(_cell, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
