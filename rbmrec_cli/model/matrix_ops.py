"""The matrix operations of scoring, in NumPy. Each engine overrides them with faster ones."""

from collections.abc import Sequence

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.lists import Lists, top_n

_CHUNK = 256  # table rows gathered at once: few enough to stay in cache
FEW_ROWS = 32  # are multiplied one by one, so that a row's rounding is the same in any company


class MatrixOps:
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

    def dense(self, vectors: Array, table: Array) -> Array:
        if len(vectors) <= FEW_ROWS:
            return (vectors[:, None] @ np.asarray(table).T)[:, 0]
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
