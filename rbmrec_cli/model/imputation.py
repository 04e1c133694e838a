"""Weights for cold items, which have no interaction, predicted from their item features."""

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.observed import Observed

_RIDGE = 1.0  # in items' worth
_ITERATIONS = 12


def imputed(table: Array, observed: Observed, ops: MatrixOps) -> Array | None:
    """Fill in the cold items' rows of a table, by a ridge regression on the item features.

    Args:
        table: (items, n). Its first column is a bias. A cold item's bias is centred on the lowest
            that any item has learnt, so that it seldom outranks a known item.
        observed: The interactions and the item features.
        ops: The matrix operations to use.

    Returns:
        The filled table, or None if no cold item has features.
    """
    x, seen = observed.feature_weights, observed.events.column_counts > 0
    unseen = np.flatnonzero(~seen & (x.lengths > 0))
    if not len(unseen):
        return None
    centre = table[seen].mean(0)
    centre[0] = table[seen, 0].min()
    filled = table.copy()
    filled[unseen] = centre + ridge_predictions(table, observed, ops)[unseen]
    return filled


def ridge_predictions(table: Array, observed: Observed, ops: MatrixOps) -> Array:
    """Predict each row of `table`, less the mean row, from its item's features."""
    x, seen = observed.feature_weights, np.flatnonzero(observed.events.column_counts)
    return times(x, _ridge(x.take(seen), table[seen] - table[seen].mean(0), ops), ops)


def times(sparse: CsrMatrix, dense: Array, ops: MatrixOps) -> Array:
    """Return the matrix product of `sparse` and `dense`."""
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
