"""The arithmetic that the counting baselines share."""

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix

_TIE_BREAK = 1e-6  # the score of the most popular item to an empty history


def product(left: CsrMatrix, right: CsrMatrix) -> Array:
    """left @ right, dense."""
    out = np.empty((left.n_rows, right.n_columns), np.float32)
    for row, span in enumerate(left.spans()):
        picked = left.indices[span]
        entries = right.positions(picked)
        terms = right.values[entries] * np.repeat(left.values[span], right.lengths[picked])
        out[row] = np.bincount(right.indices[entries], terms, right.n_columns)
    return out


def sparse_product(left: CsrMatrix, right: CsrMatrix) -> CsrMatrix:
    """left @ right, for a result with few entries in each row."""
    picked = right.take(left.indices)
    rows, factors = (np.repeat(it, picked.lengths) for it in (left.rows, left.values))
    shape = left.n_rows, right.n_columns
    return CsrMatrix.summed(rows, picked.indices, factors * picked.values, shape)


def choices(ratings: CsrMatrix) -> CsrMatrix:
    """Each pair once, with the strength of its events as its value."""
    distinct = ratings.distinct()
    return distinct.with_values(distinct.strengths)


def tie_break(inputs: CsrMatrix) -> Array:
    """(items,) scores that put otherwise equal items in order of popularity."""
    counts = inputs.column_counts
    return (_TIE_BREAK * counts / counts.max(initial=1)).astype(np.float32)
