"""Weights for the items that have no entry, from those of the items that share their features."""

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.inputs import Inputs
from rbmrec_cli.model.matrix_ops import MatrixOps

_RIDGE = 1.0  # in items' worth
_ITERATIONS = 12


def imputed(table: Array, inputs: Inputs, ops: MatrixOps) -> Array | None:
    """`table` (items, n) with such items' rows filled in by a ridge regression on the features.

    The first column is a bias. Its guesses are centred on the lowest that any item has learnt, so
    that they seldom pass what is known. None if no such item has features.
    """
    x, seen = inputs.features, inputs.events.column_counts > 0
    unseen = np.flatnonzero(~seen & (x.lengths > 0))
    if not len(unseen):
        return None
    centre = table[seen].mean(0)
    centre[0] = table[seen, 0].min()
    filled = table.copy()
    filled[unseen] = centre + ridge_predictions(table, inputs, ops)[unseen]
    return filled


def ridge_predictions(table: Array, inputs: Inputs, ops: MatrixOps) -> Array:
    """What the features say of each row of `table`, less the mean, from the items with entries."""
    x, seen = inputs.features, np.flatnonzero(inputs.events.column_counts)
    return times(x, _ridge(x.take(seen), table[seen] - table[seen].mean(0), ops), ops)


def times(sparse: CsrMatrix, dense: Array, ops: MatrixOps) -> Array:
    """The matrix product."""
    if dense.shape[1] == 1:  # which needs no loop over the rows
        return sparse.row_sums(sparse.values * dense[sparse.indices, 0]).astype("f4")[:, None]
    return ops.row_sums(sparse, sparse.values[:, None], dense[:, None])


def _ridge(x: CsrMatrix, targets: Array, ops: MatrixOps) -> Array:
    """By conjugate gradients on each column, with the diagonal as preconditioner."""
    across, diagonal = x.transposed(), (x.column_sums(x.values**2) + _RIDGE).astype("f4")[:, None]
    residual = times(across, targets, ops)
    solution, direction = np.zeros_like(residual), np.zeros_like(residual)
    before = np.ones(targets.shape[1], np.float32)
    for _ in range(_ITERATIONS):
        now = (residual**2 / diagonal).sum(0) + 1e-20
        direction, before = residual / diagonal + now / before * direction, now
        change = times(across, times(x, direction, ops), ops) + _RIDGE * direction
        step = now / ((direction * change).sum(0) + 1e-20)
        solution, residual = solution + step * direction, residual - step * change
    return solution
