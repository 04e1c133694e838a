"""How often a user has taken each item."""

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.scoring.trend import DAY


def own_counts(histories: Ratings, asked: Array | float | None, half_life: float) -> Ratings:
    """users × items: each user's entries of an item, halving every `half_life` days.

    `asked` is the moment of asking, for each user or for all. With None, nothing decays.
    """
    weights, rows = histories.strengths.astype(float), histories.rows
    if asked is not None and histories.times is not None:
        ages = np.broadcast_to(asked, histories.n_rows)[rows] - histories.times
        weights *= 0.5 ** (ages.clip(0) / (half_life * DAY))
    return Ratings.summed(rows, histories.indices, weights, (histories.n_rows, histories.n_columns))


def repeat_rates(events: Ratings, pairs: Ratings) -> Array:
    """(items,): how often each is taken again, for each user who has taken it. Never 0."""
    users = pairs.column_counts
    return ((events.column_counts - users + 1) / (users + 3)).astype(np.float32)
