"""A sparse matrix that stays on a device, and the blocks of it that batches work on.

Only the host can choose a tensor's size. So it finds each batch's columns before the epoch, and
never has to ask the device. No sum here is by atomic additions, whose order would vary.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.training.engines.torch.device import OnDevice


@dataclass(frozen=True, eq=False)
class Block:
    """The n entries of B rows, among M of the columns."""

    rows: Tensor  # (B,) of the whole matrix, as are the next two
    columns: Tensor  # (M,)
    entries: Tensor  # (n,)
    starts: Tensor  # (B,) where each row begins among the entries
    row_of: Tensor  # (n,) each entry's place in `rows` ...
    column_of: Tensor  # (n,) ... and in `columns`

    def of_columns(self, table: Tensor) -> Tensor:
        """(n, H): table[each entry's column]. Indexing would add up its gradient atomically."""
        return embedding(self.column_of, table)

    def row_sums(self, factors: Tensor, table: Tensor) -> Tensor:
        """(B, H): Σ factors[entry] · table[its column], over each row's entries."""
        return _sums(table, self.column_of, self.starts, factors)

    def column_sums(self, factors: Tensor, table: Tensor) -> Tensor:
        """(M, H): Σ factors[entry] · table[its row], over each column's entries."""
        order, starts = self._by_column
        return _sums(table, self.row_of[order], starts, factors[order])

    def column_totals(self, values: Tensor) -> Tensor:
        """(M, K): Σ values[entry], over each column's entries."""
        return _sums(values, *self._by_column)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """(n, F): left[row] · right[column, f], at each entry."""
        lefts, rights = left.index_select(0, self.row_of), right.index_select(0, self.column_of)
        return rights.mul_(lefts[:, None]).sum(2)

    @cached_property
    def _by_column(self) -> tuple[Tensor, Tensor]:
        """The entries in order of column, and where each column begins among them."""
        ordered, order = self.column_of.sort(stable=True)
        return order, torch.searchsorted(ordered, _places(self.columns))


class DeviceMatrix(OnDevice):
    def __init__(self, generator: torch.Generator, matrix: CsrMatrix) -> None:
        super().__init__(generator)
        self.matrix = matrix
        self.indptr, self.lengths = self.put(matrix.indptr), self.put(matrix.lengths)
        self.indices = self.put(matrix.indices)
        self._place_of = torch.zeros(matrix.n_columns, dtype=torch.long, device=self.device)

    def touched(self, rows: Array, first: Array | None = None) -> Array:
        """On the host: the columns `first`, and then the others in which `rows` have an entry."""
        columns = np.sort(self.matrix.indices[self.matrix.positions(rows)])
        distinct = columns[np.diff(columns, prepend=-1) != 0]
        if first is None:
            return distinct
        others = distinct[np.isin(distinct, first, assume_unique=True, invert=True)]
        return np.concatenate([first, others], dtype=np.int32)

    def blocks(
        self, rows: Sequence[Array], columns: Sequence[Array], order: Array | None = None
    ) -> Iterator[Block]:
        """Each batch's rows, among its columns. `order` permutes the entries within each row."""
        sizes = [int(self.matrix.lengths[own].sum()) for own in rows]
        permutation = None if order is None else self.put(order)
        for own, among, size in zip(self.put_all(rows), self.put_all(columns), sizes, strict=True):
            yield self._block(own.long(), among.long(), size, permutation)

    def _block(self, rows: Tensor, columns: Tensor, size: int, order: Tensor | None) -> Block:
        lengths = self.lengths[rows]
        starts = lengths.cumsum(0) - lengths
        row_of = torch.repeat_interleave(lengths, output_size=size)
        entries = (self.indptr[rows] - starts)[row_of] + _places(row_of)
        entries = entries if order is None else order[entries]
        self._place_of[columns] = _places(columns)
        return Block(rows, columns, entries, starts, row_of, self._place_of[self.indices[entries]])


def _sums(table: Tensor, picks: Tensor, starts: Tensor, factors: Tensor | None = None) -> Tensor:
    """Σ factors · table[picks], over the runs of picks that begin at `starts`."""
    return embedding_bag(picks, table, starts, mode="sum", per_sample_weights=factors)


def _places(vector: Tensor) -> Tensor:
    return torch.arange(len(vector), device=vector.device)
