"""Lists for the baselines that put the items in the same order for everyone."""

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.scoring.lists import Lists


class Order:
    """Items by falling score, and equal scores by index."""

    def __init__(self, scores: Array) -> None:
        self.items = np.argsort(-scores, kind="stable")
        self.scores = scores[self.items].astype(np.float32)
        self.places = np.argsort(self.items)

    def lists(self, skip: Ratings, top: int) -> Lists:
        """Only the head of the order is read: `top` items, and as many as a row could skip."""
        head = top + int(skip.lengths.max(initial=0))
        scores, places = np.tile(self.scores[:head], (skip.n_rows, 1)), self.places[skip.indices]
        scores[skip.rows[places < head], places[places < head]] = -np.inf
        return Lists.ranked(np.broadcast_to(self.items[:head], scores.shape), scores, top)
