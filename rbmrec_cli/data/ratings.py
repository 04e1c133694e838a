"""A sparse matrix of ratings."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Ratings:
    """Compressed sparse rows: users × items, or the transpose.

    A value of NaN means "chosen, but not rated"; implicit data has no other. Where the data has
    dates, each user's entries run from oldest to newest.
    """

    starts: Array  # (rows + 1,) int64
    columns: Array  # (entries,) int32
    values: Array  # (entries,) float32
    width: int

    @classmethod
    def from_entries(
        cls, rows: Array, columns: Array, values: Array, shape: tuple[int, int]
    ) -> "Ratings":
        """Group entries by row, keeping their order within each."""
        order = stable_order(rows)
        return cls(
            offsets(np.bincount(rows, minlength=shape[0])),
            columns[order].astype(np.int32, copy=False),
            values[order].astype(np.float32, copy=False),
            shape[1],
        )

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    @property
    def size(self) -> int:
        return len(self.columns)

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    @property
    def mean_length(self) -> float:
        """Of the rows that have any entry."""
        return self.size / int(np.count_nonzero(self.lengths))

    @cached_property
    def column_counts(self) -> Array:
        return np.bincount(self.columns, minlength=self.width)

    @property
    def rows(self) -> Array:
        """The row of each entry."""
        return np.repeat(np.arange(self.height, dtype=np.int32), self.lengths)

    @property
    def keys(self) -> Array:
        """A number for each entry that no other pair of row and column has."""
        return self.rows * np.int64(self.width) + self.columns

    def spans(self) -> list[slice]:
        """The entries of each row."""
        return [slice(start, stop) for start, stop in pairwise(self.starts.tolist())]

    def row_sums(self, per_entry: Array) -> Array:
        sums, filled = np.zeros(self.height), np.flatnonzero(self.lengths)
        sums[filled] = np.add.reduceat(per_entry, self.starts[filled], dtype=float)
        return sums

    def column_sums(self, per_entry: Array) -> Array:
        return np.bincount(self.columns, per_entry, self.width).astype(float, copy=False)

    def with_values(self, values: Array) -> "Ratings":
        return Ratings(self.starts, self.columns, values.astype(np.float32, copy=False), self.width)

    def where(self, keep: Array) -> "Ratings":
        """The entries that a mask keeps, in a matrix of the same shape."""
        if keep.all():
            return self
        starts = offsets(keep)[self.starts]
        return Ratings(starts, self.columns[keep], self.values[keep], self.width)

    def rated(self) -> "Ratings":
        return self.where(~np.isnan(self.values))

    def positions(self, rows: Array) -> Array:
        """The indices of all the entries of `rows`, row after row."""
        first = self.starts[rows]
        lengths = self.starts[rows + 1] - first
        starts = offsets(lengths)
        return np.repeat(first - starts[:-1], lengths) + np.arange(starts[-1])

    def take(self, rows: Array) -> "Ratings":
        at = self.positions(rows)
        starts = offsets(self.starts[rows + 1] - self.starts[rows])
        return Ratings(starts, self.columns[at], self.values[at], self.width)

    def transposed(self) -> "Ratings":
        return Ratings.from_entries(self.columns, self.rows, self.values, (self.width, self.height))


def offsets(lengths: Array) -> Array:
    """0, then the running total of `lengths`."""
    totals = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=totals[1:])
    return totals


def stable_order(keys: Array) -> Array:
    """A stable argsort of integers in [0, 2³¹), several times quicker than NumPy's."""
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed
