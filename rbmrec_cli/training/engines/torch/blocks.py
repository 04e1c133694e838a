"""A sparse matrix that stays on a device, and the blocks of it that batches work on.

Blocks are padded to one shape. The padding points to a spare row, column and entry, one past the
matrix's last, for which every table has a spare row too (`OnDevice.padded`).
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.training.engines.torch.device import OnDevice

EVERY_ROW = slice(0, None)  # one process's share of a batch, when it is the only one
_FIXED_POINT = 2.0**32


class Block(NamedTuple):
    """The n entries of B rows, among M columns. Until it is split, each has an axis of batches."""

    rows: Tensor  # (B,) of the whole matrix, as are the next two
    columns: Tensor  # (M,) in order
    entries: Tensor  # (n,)
    positions: Tensor  # (n,) how many entries of its row come before each
    row_of: Tensor  # (n,) each entry's place in `rows` ...
    column_of: Tensor  # (n,) ... and in `columns`
    sampled: Tensor  # (C,) the places in `columns` of those that were sampled for the batch

    def dense(self, values: Tensor) -> Tensor:
        """(B, M, ...): each entry's value in its cell, and 0 elsewhere."""
        cells = values.new_zeros(len(self.rows), len(self.columns), *values.shape[1:])
        return cells.index_put_((self.row_of, self.column_of), values)


class DeviceMatrix(OnDevice):
    def __init__(self, generator: torch.Generator, matrix: CsrMatrix) -> None:
        super().__init__(generator)
        self.matrix = matrix
        self.indptr, self.lengths = self.put(matrix.indptr), self.padded(matrix.lengths)
        self.indices = self.padded(matrix.indices, matrix.n_columns)

    def blocks(
        self, rows: Tensor, sampled: Tensor, share: slice = EVERY_ROW, order: Tensor | None = None
    ) -> Block:
        """Lay out many batches at once. The host waits here, to learn their largest sizes.

        rows: (batches, B), padded with the spare row.
        sampled: (batches, C), columns to include whether or not a row has an entry in them.
        share: the rows of each batch to keep. The columns are those of the whole batch.
        order: a permutation of the entries within each row.
        """
        kept, entries, positions, row_of = self._entries(rows)
        columns = self._distinct(torch.cat([self.indices[entries], sampled.int()], 1))
        if share != EVERY_ROW:
            kept, entries, positions, row_of = self._entries(rows[:, share])
        entries = entries if order is None else order[entries]
        column_of = torch.searchsorted(columns, self.indices[entries])
        places = torch.searchsorted(columns, sampled.int())
        return Block(kept, columns.long(), entries, positions, row_of, column_of, places)

    def _entries(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        rows = pad(rows, (0, 8 - rows.shape[1] % 8), value=self.matrix.n_rows)
        lengths = self.lengths[rows]
        ends = lengths.cumsum(1)
        places = torch.arange(_room(ends[:, -1]), device=self.device).repeat(len(rows), 1)
        row_of = torch.searchsorted(ends, places, right=True).clamp(max=rows.shape[1] - 1)
        positions = places - (ends - lengths).gather(1, row_of)
        entries = self.indptr[rows].gather(1, row_of) + positions
        return rows, entries.clamp(max=self.matrix.size), positions, row_of

    def _distinct(self, columns: Tensor) -> Tensor:
        """Each batch's columns once each and in order, followed by the spare one."""
        ordered, spare = columns.sort(1).values, self.matrix.n_columns
        places = pad((ordered.diff(dim=1) > 0).cumsum(1), (1, 0))
        width = min(_room(places[:, -1]), spare + 8 - spare % 8)
        return ordered.new_full((len(columns), width), spare).scatter_(1, places, ordered)


def sums_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """(count, H): the sum of the rows of `values` in each group.

    A GPU adds them in no set order. In fixed point the order changes nothing, so runs repeat.
    """
    fixed = (values * _FIXED_POINT).long()
    return fixed.new_zeros(count, values.shape[1]).index_add_(0, groups, fixed) / _FIXED_POINT


def _room(sizes: Tensor) -> int:
    """A round number above the largest size, so that most epochs come to the same shapes."""
    largest = int(sizes.max())
    unit = max(8, 1 << largest.bit_length() >> 3)
    return largest + unit - largest % unit
