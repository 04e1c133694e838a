"""What every file format is turned into: numbered rows of text."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from rbmrec_cli.data.csr import Array

HEAD_ROWS = 200  # the rows from which a file's shape is worked out
BLOCK_ROWS = 1 << 16


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


@dataclass
class Block:
    """Some rows, by column. Text stays in Arrow arrays: a Python string per cell is too slow."""

    columns: list[pa.Array]
    lines: Array
    overlong: list[Row] = field(default_factory=list)  # left out, for having too many cells

    @classmethod
    def of(cls, rows: Iterable[Row], wanted: Sequence[int], width: int | None = None) -> "Block":
        """The `wanted` columns of `rows`. Short rows are padded with empty cells."""
        fitting: list[Row] = []
        overlong: list[Row] = []
        for row in rows:
            too_long = width is not None and "".join(row.cells[width:]).strip()
            (overlong if too_long else fitting).append(row)
        columns = [pa.array([row.cell(at) for row in fitting], pa.string()) for at in wanted]
        return cls(columns, np.array([row.line for row in fitting], np.int32), overlong)

    @classmethod
    def joined(cls, blocks: Sequence["Block"], packed: Collection[int]) -> "Block":
        """One block of several. Its `packed` columns hold each different cell once."""
        whole = map(pa.concat_arrays, zip(*(block.columns for block in blocks), strict=True))
        columns = [it.dictionary_encode() if at in packed else it for at, it in enumerate(whole)]
        lines = np.concatenate([block.lines for block in blocks])
        return cls(columns, lines, [row for block in blocks for row in block.overlong])


class Grid(Protocol):
    """A file of some format, before anything is known of its header."""

    head: list[Row]  # its first rows that are not empty
    keyed: bool  # whether the format itself names the columns, in a row numbered 0
    unit: str  # what its users call a row: "line" or "row"

    def blocks(self, wanted: Sequence[int], width: int, after: int) -> Iterator[Block]:
        """The `wanted` columns of the rows after line `after`, in a table of `width` columns."""

    def rows(self, after: int) -> Iterator[Row]:
        """The whole rows after line `after`."""


def head_of(rows: Iterable[Row]) -> list[Row]:
    return list(islice((row for row in rows if row.filled), HEAD_ROWS))


def blocks_of(rows: Iterator[Row], wanted: Sequence[int]) -> Iterator[Block]:
    while some := list(islice(rows, BLOCK_ROWS)):
        yield Block.of(some, wanted)
