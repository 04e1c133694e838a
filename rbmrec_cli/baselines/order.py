"""Lists for the baselines that put the items in the same order for everyone."""

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import Candidates, Users


class Order:
    """Items by falling score, and equal scores by index."""

    def __init__(self, scores: Array) -> None:
        self.scores = scores.astype(np.float32)
        self.items = np.argsort(-self.scores, kind="stable")
        self.places = np.argsort(self.items)

    def lists(self, users: Users, top: int, candidates: Candidates) -> Lists:
        """Only the head of the order is read: `top` items, and as many as a row could skip."""
        order = self if candidates.offsets is None else Order(candidates.added_to(self.scores))
        skip = candidates.skipped(users)
        head = order.items[: top + int(skip.lengths.max(initial=0))]
        scores, places = np.tile(order.scores[head], (len(users), 1)), order.places[skip.indices]
        within = places < len(head)
        scores[skip.rows[within], places[within]] = -np.inf
        return Lists.ranked(np.broadcast_to(head, scores.shape), scores, top)
