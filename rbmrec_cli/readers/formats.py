"""What every format gives, a grid of cells; and the formats other than delimited text."""

import ast
import io
import json
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rbmrec_cli.data.csr import Array
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.sources import MAX_LINE_CHARACTERS, MAX_UNPACKED_BYTES, Source
from rbmrec_cli.readers.values import as_text, text_of

HEAD_ROWS = 200  # the rows from which a file's shape is worked out
BLOCK_ROWS = 1 << 15
_JSON = json.JSONDecoder(
    parse_int=str, parse_float=lambda it: it.removesuffix(".0"), parse_constant=str
)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


class Block(NamedTuple):
    """Some rows, by column. Cells stay in Arrow arrays: a Python object for each is too slow."""

    columns: list[pa.Array]
    lines: Array
    uneven: Sequence[Row] = ()  # the rows among them that have another number of cells

    @classmethod
    def of(cls, rows: Sequence[Row], wanted: Iterable[int]) -> "Block":
        """The `wanted` columns of `rows`. Short rows are padded with empty cells."""
        columns = [pa.array([row.cell(at) for row in rows], pa.string()) for at in wanted]
        return cls(columns, np.array([row.line for row in rows], np.int32))

    def take(self, which: Array) -> "Block":
        """The rows at some indices."""
        return Block([it.take(which) for it in self.columns], self.lines[which], self.uneven)

    def rows(self) -> Iterator[Row]:
        """All its rows as text, in order."""
        cells = zip(*(as_text(column).to_pylist() for column in self.columns), strict=True)
        return iter(sorted([*map(Row, self.lines.tolist(), map(list, cells)), *self.uneven]))


class Grid(ABC):
    """A file of some format, before anything is known of its header."""

    head: list[Row]  # its first rows that are not empty
    keyed = False  # whether the format itself names the columns, in a row numbered 0
    unit = "row"  # what its users call one

    @abstractmethod
    def blocks(self, wanted: Sequence[int], width: int) -> Iterator[Block]:
        """The `wanted` columns of all its rows, in a table of `width` columns."""


def head_of(rows: Iterable[Row]) -> list[Row]:
    return list(islice((row for row in rows if row.filled), HEAD_ROWS))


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


class _Typed(Grid):
    """Named columns whose numbers, dates and bytes keep their types."""

    keyed = True

    def __init__(self, names: list[str]) -> None:
        self._names = names
        blocks = self.blocks(range(len(names)), len(names), HEAD_ROWS) if names else []
        self.head = [Row(0, names), *head_of(row for block in blocks for row in block.rows())]

    @abstractmethod
    def _batches(self, wanted: Sequence[int], size: int) -> Iterator[list[pa.Array]]:
        """The `wanted` columns, up to `size` rows at a time."""

    def blocks(self, wanted: Sequence[int], width: int, size: int = BLOCK_ROWS) -> Iterator[Block]:
        count = 0
        for columns in self._batches(wanted, size):
            lines = np.arange(count + 1, count + len(columns[0]) + 1, dtype=np.int32)
            count += len(lines)
            yield Block([self._plain(column) for column in columns], lines)

    @staticmethod
    def _plain(column: pa.Array) -> pa.Array:
        """With one type for text and one for floats, and no lists or categories."""
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if "string" in str(kind := column.type) and not pa.types.is_nested(kind):
            return column.cast(pa.string()).fill_null("")
        if pa.types.is_floating(kind):
            return column.cast(pa.float64())
        keeps = pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or kind == pa.binary()
        return column if keeps and kind != pa.null() else as_text(column)


class Parquet(_Typed):
    def __init__(self, source: Source) -> None:
        self._source = source
        with self._open() as file:
            names = file.schema_arrow.empty_table().flatten().column_names
        super().__init__(names)

    def _batches(self, wanted: Sequence[int], size: int) -> Iterator[list[pa.Array]]:
        names = [self._names[at] for at in wanted]
        with self._open() as file:
            for batch in file.iter_batches(size, columns=names, use_threads=False):
                table = pa.Table.from_batches([batch]).flatten()
                yield [table[name].combine_chunks() for name in names]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        with _whole(self._source, "Parquet") as file:
            yield ParquetFile(file)


class Feather(_Typed):
    def __init__(self, source: Source) -> None:
        with _whole(source, "Feather") as file:
            self._table = pa.ipc.open_file(file).read_all().flatten()
            self._table.validate(full=True)
        super().__init__(self._table.column_names)

    def _batches(self, wanted: Sequence[int], size: int) -> Iterator[list[pa.Array]]:
        return (batch.columns for batch in self._table.select(wanted).to_batches(size))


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
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            array = pa.array(series, from_pandas=True)
            if not isinstance(array.type, pa.BaseExtensionType):
                return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        cells = zip(series, series.isna(), strict=True)  # of mixed types, or periods
        return pa.array(["" if missing else text_of(it) for it, missing in cells], pa.string())


Tabular = Source | Frame


class Workbook(Grid):
    """The visible sheet with the most known column names; of equals, the first."""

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

    def blocks(self, wanted: Sequence[int], width: int) -> Iterator[Block]:
        for block in self._sheet:
            empty = pa.repeat("", len(block.lines))
            columns = [block.columns[at] if at < len(block.columns) else empty for at in wanted]
            yield Block(columns, block.lines)

    @cached_property
    def _sheet(self) -> list[Block]:
        """Read once, as that is slow."""
        blocks = []
        with self._open() as book:
            rows = self._rows(book[self.title])
            while some := list(islice(rows, BLOCK_ROWS)):
                blocks.append(Block.of(some, range(max(len(row.cells) for row in some))))
        return blocks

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
            yield Row(line, [text_of(value) for value in values])


class Json(Grid):
    """An array of objects, or an object on each line, in JSON or as Python prints it.

    Keys match in any letter case, and those of an inner object follow its own: `customer.id`.
    """

    keyed = True

    def __init__(self, source: Source, encoding: str) -> None:
        self._source, self._encoding = source, encoding
        self._array = self._read_array()
        self.unit = "line" if self._array is None else "object"
        first = list(islice(self._objects(), 10 * HEAD_ROWS))
        keys = {key.lower(): key for _, found in first for key in _flat(found)}
        self._keys = list(keys)
        self.head = head_of([Row(0, list(keys.values())), *self._rows(first, self._keys)])

    def blocks(self, wanted: Sequence[int], width: int) -> Iterator[Block]:
        rows = self._rows(self._objects(), [self._keys[at] for at in wanted])
        while some := list(islice(rows, BLOCK_ROWS // 4)):  # the first is read twice, as the sample
            yield Block.of(some, range(len(wanted)))

    @staticmethod
    def _rows(objects: Iterable[tuple[int, dict[Any, Any]]], keys: list[str]) -> Iterator[Row]:
        is_nested = "." in "".join(keys)
        for line, found in objects:
            items = (_flat(found) if is_nested else found).items()
            values = {str(key).lower(): value for key, value in items}
            yield Row(line, [text_of(values.get(key)) for key in keys])

    def _read_array(self) -> list[Any] | None:
        """The file's array, which may be the one value of an object. None for JSON Lines."""
        with self._source.lines(self._encoding, MAX_UNPACKED_BYTES) as lines:
            text = lines.read(1)
            while text.isspace() and (line := lines.read()):
                text += line
            if isinstance(found := _decoded(text), dict) and len(found) > 1:
                return None
            if not isinstance(found, dict | list):
                if text.strip() != "{" and text.lstrip()[0] != "[":
                    return None
                try:
                    found = _JSON.decode(text + "".join(lines.blocks()))
                except (ValueError, RecursionError) as error:
                    raise RbmrecError(
                        f"{lines.name} is not sound JSON: {error}. Export it again."
                    ) from error
            elif any(not it.isspace() for it in lines.blocks()):
                return None
        values = found.values() if isinstance(found, dict) else [found]
        arrays = [it for it in values if isinstance(it, list) and it and isinstance(it[0], dict)]
        return arrays[0] if len(arrays) == 1 else [found]

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, found in enumerate(self._lines() if self._array is None else self._array, 1):
            if not isinstance(found, dict):
                place = f"{self._source.name}, {self.unit} {number}"
                raise RbmrecError(f"{place}: not one whole JSON object. Correct it.")
            yield number, found

    def _lines(self) -> Iterator[object]:
        with self._source.lines(self._encoding) as lines:
            for text in lines.blocks():
                yield from (_decoded(line.strip() or "{}") for line in text.split("\n")[:-1])


def _flat(found: dict[Any, Any]) -> dict[str, Any]:
    flat = {}
    for key, value in found.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": it for inner, it in value.items()})
        else:
            flat[str(key)] = value
    return flat


def _decoded(line: str) -> object:
    with suppress(ValueError, RecursionError):
        return _JSON.decode(line)
    faults = ValueError, TypeError, SyntaxError, MemoryError, RecursionError
    with suppress(*faults), warnings.catch_warnings(action="ignore"):  # of odd backslashes
        return ast.literal_eval(line.strip()) if len(line) <= MAX_LINE_CHARACTERS else None
    return None
