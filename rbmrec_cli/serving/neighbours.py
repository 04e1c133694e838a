"""How alike items are, by the weights that the RBMs gave them."""

import numpy as np

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.rbm.model import ModelScorer

_SHARES = {"choice": 0.6, "users": 0.4}
_DOUBT = 0.5  # share of the typical length added to each vector's: a barely trained one says little


def likeness(scorer: ModelScorer, items: Array, others: Array) -> Array:
    """(items, others), from −1 to 1: chosen by the same people, and liked by the same people."""
    members = scorer.model.members
    tables = {name: members[name].weights.w for name in _SHARES if name in members}
    total = np.zeros((len(items), len(others)), np.float32)
    for name, table in (tables or {"users": scorer.item_hidden}).items():
        vectors = np.asarray(table)[:, 0]
        lengths = np.sqrt(np.vecdot(vectors, vectors))
        lengths = np.hypot(lengths, _DOUBT * lengths.mean()) + 1e-12
        cosines = vectors[items] @ vectors[others].T / np.outer(lengths[items], lengths[others])
        total += _SHARES[name] * cosines
    return total / (sum(_SHARES[name] for name in tables) or _SHARES["users"])
