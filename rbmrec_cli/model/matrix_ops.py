"""The matrix operations of scoring, in NumPy. Each engine overrides them with faster ones."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets, stable_order
from rbmrec_cli.model.lists import Lists, top_n

_CHUNK = 256  # table rows gathered at once: few enough to stay in cache
_SEARCH_CELLS = 64  # of a dense matrix, which cost about as much as one binary search
_BLOCK_PAIRS = 1 << 20  # of entries, which are summed at once


class MatrixOps:
    device = "cpu"

    def row_sums(self, rows: CsrMatrix, factors: Array, table: Array) -> Array:
        """(rows, H): the sum of factors[entry, g] · table[column, g] over each row's entries."""
        if table.shape[2] == 1:  # a product with a vector needs no loop over the rows
            products = np.vecdot(factors, table[rows.indices][:, :, 0])
            return rows.row_sums(products).astype(np.float32)[:, None]
        out = np.zeros((rows.n_rows, table.shape[2]), np.float32)
        for row, span in enumerate(rows.spans()):
            for start in range(span.start, span.stop, _CHUNK):
                at = slice(start, min(start + _CHUNK, span.stop))
                out[row] += factors[at].ravel() @ table[rows.indices[at]].reshape(-1, out.shape[1])
        return out

    def pair_dots(self, pairs: CsrMatrix, left: Array, right: Array, count: int) -> Array:
        """(entries, count): left[row, f] · right[column, f]. A side with one f broadcasts."""
        out = np.empty((pairs.size, count), np.float32)
        for row, span in enumerate(pairs.spans()):
            if span.stop > span.start:
                out[span] = np.vecdot(right[pairs.indices[span], :count], left[row, :count])
        return out

    def greatest_dots(self, pairs: CsrMatrix, others: CsrMatrix, table: Array) -> Array:
        """(entries,): the most of table[column] · table[other], over the row's `others`, or 0."""
        out = np.zeros(pairs.size, np.float32)
        for span, other in zip(pairs.spans(), others.spans(), strict=True):
            if span.stop > span.start and other.stop > other.start:
                out[span] = (table[others.indices[other]] @ table[pairs.indices[span]].T).max(0)
        return out

    def dense(self, vectors: Array, table: Array) -> Array:
        """(rows, columns). Unlike that of `pair_dots`, its rounding depends on the other rows."""
        return vectors @ np.asarray(table).T

    def best(
        self, vectors: Array, table: Array, bias: Array, sparse: Sequence[CsrMatrix], top: int
    ) -> Lists:
        """Each row's best columns by vectors · table + bias + Σ sparse. −∞ rules one out."""
        scores = self.dense(vectors, table)
        scores += bias
        for part in sparse:
            scores[part.rows, part.indices] += part.values
        return top_n(scores, top)

    def sparse_product(self, left: CsrMatrix, right: CsrMatrix) -> CsrMatrix:
        """left @ right, with each pair once and in order. The operands' pairs need not be so."""
        taken = right.take(left.indices)
        rows, factors = (it.repeat(taken.lengths) for it in (left.rows, left.values))
        shape = left.n_rows, right.n_columns
        return CsrMatrix.summed(rows, taken.indices, factors * taken.values, shape)

    def values_at(self, matrix: CsrMatrix, pairs: CsrMatrix) -> Array:
        """The value of each of `pairs`, or 0, in a matrix that has each pair once and in order."""
        if not matrix.size:
            return np.zeros(pairs.size, np.float32)
        keys, wanted = matrix.keys, pairs.keys
        if (cells := matrix.n_rows * matrix.n_columns) < _SEARCH_CELLS * pairs.size:
            dense = np.zeros(cells, np.float32)
            dense[keys] = matrix.values
            return dense.take(wanted)
        places = keys[:-1].searchsorted(wanted)
        return np.where(keys[places] == wanted, matrix.values[places], 0)

    def searchsorted(self, keys: Array, wanted: Array) -> Array:
        return keys.searchsorted(wanted)

    def window_sums(
        self, rows: CsrMatrix, sources: Array, targets: Array, by_gap: Array, kept: int
    ) -> CsrMatrix:
        """(columns, columns): Σ sources[a] · targets[b] · by_gap[reach + b − a], but no diagonal.

        The sum is over the entries a and b of one row that are within reach of each other. Each
        row of the result keeps the sums that are greater than its first one beyond `kept`.
        """
        columns, ages, width = rows.indices, rows.ages, rows.n_columns
        places, gaps = rows.lengths[rows.rows] - 1 - ages, np.arange(len(by_gap)) - len(by_gap) // 2
        by_column, starts, blocks = stable_order(columns), offsets(rows.column_counts), []
        cuts = np.searchsorted(starts, np.arange(0, rows.size, _BLOCK_PAIRS // len(gaps)))
        for first, last in pairwise(np.unique([0, *cuts, width]).tolist()):
            own = by_column[starts[first] : starts[last]]
            at, gap = ((gaps <= ages[own, None]) & (gaps >= -places[own, None])).nonzero()
            a, b = own[at], own[at] + gaps[gap]
            weights = sources[a] * targets[b] * by_gap[gap] * (columns[a] != columns[b])
            sums = CsrMatrix.summed(columns[a] - first, columns[b], weights, (last - first, width))
            blocks.append(_greatest(sums, kept))
        return CsrMatrix.stacked(blocks)


def _greatest(sums: CsrMatrix, kept: int) -> CsrMatrix:
    rows, bits = sums.rows, sums.values.view(np.int32)  # positive floats sort as their bits do
    rising = np.sort(rows.astype(np.int64) << 32 | bits).astype(np.int32)
    long, bounds = np.flatnonzero(sums.lengths > kept), np.zeros(sums.n_rows, np.int32)
    bounds[long] = rising[sums.indptr[long + 1] - kept - 1]
    return sums.where(bits > bounds[rows])
