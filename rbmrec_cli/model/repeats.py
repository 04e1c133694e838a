"""How often a user has taken each item."""

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.trend import DAY


def own_counts(
    histories: CsrMatrix, query_time: Array | float | None, half_life: float
) -> CsrMatrix:
    """users × items: each user's entries of an item, halving every `half_life` days.

    `query_time` is the moment of asking, for each user or for all. With None, nothing decays.
    """
    weights, rows = histories.strengths.astype(float), histories.rows
    if query_time is not None and histories.times is not None:
        ages = np.broadcast_to(query_time, histories.n_rows)[rows] - histories.times
        weights *= 0.5 ** (ages.clip(0) / (half_life * DAY))
    return CsrMatrix.summed(
        rows, histories.indices, weights, (histories.n_rows, histories.n_columns)
    )


def repeat_rates(events: CsrMatrix, pairs: CsrMatrix) -> Array:
    """(items,): how often each is taken again, for each user who has taken it. Never 0."""
    users = pairs.column_counts
    return ((events.column_counts - users + 1) / (users + 3)).astype(np.float32)
