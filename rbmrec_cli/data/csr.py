"""A sparse matrix of ratings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_LONG_RUN = 32  # keys that rise for this long are quicker to merge than to sort afresh
_GROUP = 256  # entries, whose vectors stay in cache
_DENSE = 8  # cells for each value, below which adding up in place is quicker than sorting


@dataclass(frozen=True, eq=False)
class CsrMatrix:
    """Compressed sparse rows: users × items, or the transpose.

    A value of NaN means "chosen, but not rated"; implicit data has no other. Where the data has an
    order, each user's entries run from oldest to newest, and those with the same time are one
    basket, whose order means nothing. A pair comes once, unless its dataset keeps repeats.
    """

    indptr: Array  # (rows + 1,) int64
    indices: Array  # (entries,) int32: the column of each
    values: Array  # (entries,) float32
    n_columns: int
    times: Array | None = None  # (entries,) float64: Unix seconds, or positions without dates
    weights: Array | None = None  # (entries,) float32: the summed weight of each one's events

    @classmethod
    def from_coo(
        cls, rows: Array, columns: Array, values: Array, shape: tuple[int, int]
    ) -> "CsrMatrix":
        """Group entries by row, keeping their order within each."""
        order = stable_order(rows)
        return cls(
            offsets(np.bincount(rows, minlength=shape[0])),
            columns[order].astype(np.int32, copy=False),
            values[order].astype(np.float32, copy=False),
            shape[1],
        )

    @classmethod
    def summed(
        cls, rows: Array, columns: Array, values: Array, shape: tuple[int, int]
    ) -> "CsrMatrix":
        """The sum of each pair's values, where it is not 0, in order of row and column."""
        keys, cells = rows * np.int64(shape[1]) + columns, shape[0] * shape[1]
        if cells < _DENSE * len(keys):
            sums = np.bincount(keys, values, cells)
            keys = np.flatnonzero(sums != 0)
            sums = sums[keys]
        else:
            runs = np.count_nonzero(keys[1:] < keys[:-1])
            merges = cells >= 2**31 or _LONG_RUN * runs < len(keys)
            order = np.argsort(keys, kind="stable") if merges else stable_order(keys)
            first = np.diff(keys := keys[order], prepend=-1) != 0
            sums = np.bincount(np.cumsum(first) - 1, values[order])
            keys, sums = keys[first][sums != 0], sums[sums != 0]
        indptr = np.searchsorted(keys, np.arange(shape[0] + 1) * shape[1])
        return cls(indptr, (keys % shape[1]).astype(np.int32), sums.astype(np.float32), shape[1])

    @classmethod
    def counted(cls, rows: Array, columns: Array, shape: tuple[int, int]) -> "CsrMatrix":
        """As `summed` with values of 1, which takes only a sort."""
        width = (np.int32 if shape[0] * shape[1] < 2**31 else np.int64)(shape[1])
        keys = rows * width + columns
        keys.sort()
        bounds = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [len(keys) > 0]]))
        keys, counts = keys[bounds[:-1]], np.diff(bounds).astype(np.float32)
        indptr = np.searchsorted(keys, np.arange(shape[0] + 1, dtype=keys.dtype) * width)
        return cls(indptr, (keys % width).astype(np.int32, copy=False), counts, shape[1])

    @classmethod
    def stacked(cls, blocks: Sequence["CsrMatrix"]) -> "CsrMatrix":
        """The rows of each block in turn, without times and weights."""
        parts = zip(*((it.lengths, it.indices, it.values) for it in blocks), strict=True)
        lengths, indices, values = map(np.concatenate, parts)
        return cls(offsets(lengths), indices, values, blocks[0].n_columns)

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def size(self) -> int:
        return len(self.indices)

    @cached_property
    def lengths(self) -> Array:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def mean_length(self) -> float:
        """Of the rows that have any entry."""
        return self.size / int(np.count_nonzero(self.lengths))

    @cached_property
    def column_counts(self) -> Array:
        return np.bincount(self.indices, minlength=self.n_columns)

    @property
    def rows(self) -> Array:
        """The row of each entry."""
        return np.arange(self.n_rows, dtype=np.int32).repeat(self.lengths)

    @property
    def keys(self) -> Array:
        """A number for each entry that no other pair of row and column has."""
        keys = (np.arange(self.n_rows, dtype=np.int64) * self.n_columns).repeat(self.lengths)
        keys += self.indices
        return keys

    @property
    def ages(self) -> Array:
        """How many entries of its row come after each."""
        return np.repeat(self.indptr[1:] - 1, self.lengths) - np.arange(self.size)

    @cached_property
    def baskets(self) -> Array:
        """(baskets + 1,): the offsets of the runs of a row's entries that share a time."""
        if self.times is None:
            return np.arange(self.size + 1)
        starts = np.ones(self.size + 1, bool)
        starts[1:-1] = self.times[1:] != self.times[:-1]
        starts[self.indptr] = True
        return np.flatnonzero(starts)

    @property
    def basket_ages(self) -> tuple[Array, Array]:
        """For each entry: how many of its row come after its basket, and that basket's size."""
        sizes = np.diff(self.baskets)
        return np.repeat(self.ages[self.baskets[1:] - 1], sizes), np.repeat(sizes, sizes)

    @property
    def mean_ages(self) -> Array:
        """`ages`, averaged over each basket."""
        newest, sizes = self.basket_ages
        return newest + (sizes - 1) / 2

    @property
    def strengths(self) -> Array:
        """What each entry counts for: log₂(1 + weight), so that more events add less and less."""
        return np.ones(self.size, np.float32) if self.weights is None else np.log2(1 + self.weights)

    def spans(self) -> list[slice]:
        """The entries of each row."""
        return [slice(start, stop) for start, stop in pairwise(self.indptr.tolist())]

    def by_length(self) -> Iterator[tuple[Array, Array]]:
        """Yield a few rows of one length at a time, and their entries as (rows, length)."""
        groups = defaultdict(list)
        for row, length in enumerate(self.lengths.tolist()):
            groups[length].append(row)
        for length, own in groups.items():
            step = max(1, _GROUP // max(1, length))
            for first in range(0, len(own), step):
                rows = np.array(own[first : first + step])
                yield rows, self.indptr[rows, None] + np.arange(length)

    def row_sums(self, per_entry: Array) -> Array:
        sums, filled = np.zeros(self.n_rows), self.lengths.nonzero()[0]
        sums[filled] = np.add.reduceat(per_entry, self.indptr[filled], dtype=float)
        return sums

    def column_sums(self, per_entry: Array) -> Array:
        return np.bincount(self.indices, per_entry, self.n_columns).astype(float, copy=False)

    def picked_from(self, dense: Array) -> Array:
        """The value at each entry of an array that broadcasts to this matrix's shape."""
        if dense.size == 1:
            return np.full(self.size, dense.item(), dense.dtype)
        if dense.ndim == 1:
            return dense.take(self.indices)
        return np.broadcast_to(dense, (self.n_rows, self.n_columns))[self.rows, self.indices]

    def with_values(self, values: Array) -> "CsrMatrix":
        return replace(self, values=values.astype(np.float32, copy=False))

    def where(self, keep: Array) -> "CsrMatrix":
        """The entries that a mask keeps, in a matrix of the same shape."""
        if keep.all():
            return self
        if 8 * np.count_nonzero(keep) < self.size:  # then a mask is slow to read again and again
            kept = np.flatnonzero(keep)
            return self.gather(kept.searchsorted(self.indptr), kept)
        return self.gather(offsets(keep)[self.indptr], keep)

    def rated(self) -> "CsrMatrix":
        return self.where(~np.isnan(self.values))

    def distinct(self) -> "CsrMatrix":
        """The newest entry of each pair, with the summed weight of all the pair's entries."""
        order, last = np.argsort(keys := self.keys, kind="stable"), np.ones(self.size, bool)
        keys = keys.take(order)
        np.not_equal(keys[1:], keys[:-1], out=last[:-1])
        if last.all():
            return self
        keep, totals = np.ones(self.size, bool), np.zeros(self.size, np.float32)
        keep[order[~last]] = False
        if self.weights is None:
            return self.where(keep)
        totals[order[last]] = np.bincount(np.cumsum(last) - last, self.weights[order])
        return replace(self, weights=totals).where(keep)

    def positions(self, rows: Array) -> Array:
        """The indices of all the entries of `rows`, row after row."""
        first = self.indptr[rows]
        return ranges(first, self.indptr[rows + 1] - first)

    def take(self, rows: Array) -> "CsrMatrix":
        first = self.indptr[rows]
        lengths = self.indptr[rows + 1] - first
        return self.gather(offsets(lengths), ranges(first, lengths))

    def only(self, rows: Array) -> "CsrMatrix":
        """The entries of some rising `rows`, in a matrix of the same shape."""
        lengths = np.zeros_like(self.lengths)
        lengths[rows] = self.lengths[rows]
        return self.gather(offsets(lengths), self.positions(rows))

    def with_rows(self, mask: Array, other: "CsrMatrix") -> "CsrMatrix":
        """With the rows of a mask from `other`, which has no others, but may be taller."""
        lengths = np.pad(self.lengths, (0, other.n_rows - self.n_rows))
        stays, lengths = (~mask).repeat(lengths), np.where(mask, other.lengths, lengths)
        is_other = mask.repeat(lengths)

        def merged(own: Array, others: Array) -> Array:
            both = np.empty(len(is_other), own.dtype)
            both[is_other], both[~is_other] = others, own[stays]
            return both

        indices, values = merged(self.indices, other.indices), merged(self.values, other.values)
        return CsrMatrix(offsets(lengths), indices, values, other.n_columns)

    def gather(self, indptr: Array, entries: Array) -> "CsrMatrix":
        """A matrix with the rows `indptr`, of the entries that a mask or some positions pick."""
        times, weights = (None if it is None else it[entries] for it in (self.times, self.weights))
        columns, values = self.indices[entries], self.values[entries]
        return CsrMatrix(indptr, columns, values, self.n_columns, times, weights)

    def transposed(self) -> "CsrMatrix":
        """Without times and weights."""
        shape = self.n_columns, self.n_rows
        return CsrMatrix.from_coo(self.indices, self.rows, self.values, shape)


def offsets(lengths: Array) -> Array:
    """0, then the running total of `lengths`."""
    totals = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=totals[1:])
    return totals


def ranges(starts: Array, lengths: Array) -> Array:
    """The numbers from each of `starts`, `lengths` of them, one run after another."""
    ends = offsets(lengths)
    return (starts - ends[:-1]).repeat(lengths) + np.arange(ends[-1])


def stable_order(keys: Array) -> Array:
    """A stable argsort of integers in [0, 2³¹), several times quicker than NumPy's."""
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed
