"""Telling formats apart by their first bytes, and those that are not delimited text."""

import ast
import io
import json
import re
import warnings
from abc import ABC, abstractmethod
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

_JSON = re.compile(r'[\ufeff\s]*(\[\s*)?\{\s*("|u?\')')
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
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
    source: "Tabular", encoding: str, sep: str | None, is_name: Callable[[str], bool]
) -> Grid:
    """`source` as rows of text, whatever its format and its extension."""
    if isinstance(source, Frame):
        return source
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


class _Typed(ABC):
    """Named columns of typed values, which are written out as text for the one set of checks."""

    keyed = True
    unit = "row"

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self.head = [Row(0, names), *head_of(self.rows(0, HEAD_ROWS))]

    @abstractmethod
    def _batches(self, wanted: Sequence[int], size: int) -> Iterator[list[pa.Array]]:
        """The `wanted` columns, `size` rows at a time."""

    def blocks(self, wanted: Sequence[int], width: int, after: int) -> Iterator[Block]:
        for columns in self._batches(wanted, BLOCK_ROWS):
            lines = np.arange(after + 1, after + len(columns[0]) + 1, dtype=np.int32)
            yield Block(list(map(_text, columns)), lines)
            after += len(lines)

    def rows(self, after: int, size: int = BLOCK_ROWS) -> Iterator[Row]:
        for columns in self._batches(range(len(self._names)), size):
            for cells in zip(*(_text(column).to_pylist() for column in columns), strict=True):
                yield Row(after := after + 1, list(cells))


class Parquet(_Typed):
    def __init__(self, source: Source) -> None:
        self._source = source
        with self._open() as file:
            names = file.schema_arrow.names
        super().__init__(names)

    def _batches(self, wanted: Sequence[int], size: int) -> Iterator[list[pa.Array]]:
        names = [self._names[at] for at in wanted]
        with self._open() as file:
            for batch in file.iter_batches(size, columns=names):
                yield [batch[name] for name in names]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        with _whole(self._source, "Parquet") as file:
            yield ParquetFile(file)


class Frame(_Typed):
    """A pandas DataFrame. An index that has a name is a column too."""

    def __init__(self, frame: Any, name: str = "the frame") -> None:
        hidden = [it for it in frame.index.names if it is not None and it not in frame.columns]
        self.name, self._frame = name, frame.reset_index(hidden) if hidden else frame
        super().__init__([str(column) for column in self._frame.columns])

    def _batches(self, wanted: Sequence[int], size: int) -> Iterator[list[pa.Array]]:
        for start in range(0, len(self._frame), size):
            yield [self._array(self._frame.iloc[start : start + size, at]) for at in wanted]

    @staticmethod
    def _array(series: Any) -> pa.Array:
        with suppress(*_UNCASTABLE, pa.ArrowTypeError, OverflowError, UnicodeError):
            array = pa.array(series, from_pandas=True)
            if not isinstance(array.type, pa.BaseExtensionType):
                return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        cells = zip(series, series.isna(), strict=True)  # of mixed types, or periods
        return pa.array(["" if missing else _cell(value) for value, missing in cells], pa.string())


Tabular = Source | Frame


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
        return blocks_of(self.rows(after), wanted)

    def rows(self, after: int) -> Iterator[Row]:
        with self._open() as book:
            yield from (row for row in self._rows(book[self.title]) if row.line > after)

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
    """An object on each line, in JSON or as Python prints it. Keys match in any letter case."""

    keyed = True
    unit = "line"

    def __init__(self, source: Source, encoding: str) -> None:
        self._source, self._encoding = source, encoding
        first = list(islice(self._objects(), HEAD_ROWS))
        self._keys = {str(key).lower(): str(key) for _, found in reversed(first) for key in found}
        rows = (self._row(line, found) for line, found in first)
        self.head = head_of([Row(0, list(self._keys.values())), *rows])

    def blocks(self, wanted: Sequence[int], width: int, after: int) -> Iterator[Block]:
        return blocks_of(self.rows(after), wanted)

    def rows(self, after: int) -> Iterator[Row]:
        return (self._row(line, found) for line, found in self._objects())

    def _row(self, line: int, found: dict[str, Any]) -> Row:
        values = {str(key).lower(): value for key, value in found.items()}
        return Row(line, [_cell(values.get(key)) for key in self._keys])

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        with open_lines(self._source, self._encoding) as lines:
            while text := lines.read(BLOCK_CHARACTERS):
                texts = split_lines(text)
                for number, line in enumerate(texts, lines.count - len(texts) + 1):
                    if not isinstance(found := _decoded(line.strip() or "{}"), dict):
                        raise RbmrecError(
                            f"{lines.name}, line {number}: not one whole JSON object. JSON Lines "
                            "has one on each line; `jq -c '.[]'` makes that of an array."
                        )
                    yield number, found


def _decoded(line: str) -> object:
    with suppress(ValueError, RecursionError):
        return _DECODER.decode(line)
    faults = ValueError, TypeError, SyntaxError, MemoryError, RecursionError
    with suppress(*faults), warnings.catch_warnings(action="ignore"):  # of odd backslashes
        return ast.literal_eval(line)
    return None


def _text(column: pa.Array) -> pa.Array:
    """Whole floats are written out as integers, since ids become floats beside a null."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us"), safe=False)
    if pa.types.is_floating(column.type):
        with suppress(*_UNCASTABLE):
            column = column.cast(pa.int64())
    with suppress(*_UNCASTABLE):
        return column.cast(pa.string()).fill_null("")
    return pa.array(map(_cell, column.to_pylist()), pa.string())


def _cell(value: Any) -> str:
    """A value as a CSV file would have it. A list, of genres perhaps, is joined with bars."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, list):
        return "|".join(_cell(it.get("name") if isinstance(it, dict) else it) for it in value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
