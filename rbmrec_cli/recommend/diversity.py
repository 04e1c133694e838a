"""Lists with fewer items of a kind: maximal marginal relevance (Carbonell and Goldstein 1998)."""

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.recommend.neighbours import likeness

_POOL_PER_PLACE, _LEAST_POOL = 5, 100
_MOST_REORDERED = 1000  # the likeness of every two of them is held at once
_FULL_DIVERSITY = 0.8  # the weight of likeness at most. The rest keeps a list relevant


def pool_size(top: int) -> int:
    """How many of the best items a diverse list of `top` is chosen from."""
    return max(top, min(_MOST_REORDERED, max(_LEAST_POOL, _POOL_PER_PLACE * top)))


def diversified(scorer: ModelScorer, pools: Lists, top: int, diversity: float) -> Lists:
    """The first `top` of each pool, reordered so that an item loses by being like one above it."""
    items, scores = pools.items.copy(), pools.scores.copy()
    for row, size in enumerate(pools.filled.sum(1).clip(max=_MOST_REORDERED).tolist()):
        if size > 1:
            pool = items[row, :size]
            similarity = likeness(scorer, pool, pool)
            order = _greedy(scores[row, :size], similarity, top, _FULL_DIVERSITY * diversity)
            items[row, : len(order)], scores[row, : len(order)] = pool[order], scores[row, order]
    return Lists(items[:, :top], scores[:, :top])


def _greedy(scores: Array, similarity: Array, top: int, weight: float) -> list[int]:
    relevance = (1 - weight) * (scores - scores.min()) / (np.ptp(scores) or 1)
    redundancy, order = np.zeros(len(scores)), []
    for _ in range(min(top, len(scores))):
        order.append(best := int(np.argmax(relevance - weight * redundancy)))
        relevance[best] = -np.inf
        redundancy = np.maximum(redundancy, similarity[best])
    return order
