"""How alike items are, by the weights that the RBMs gave them."""

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.model import ModelScorer


def likeness(scorer: ModelScorer, items: Array, others: Array) -> Array:
    """(items, others), from −1 to 1: chosen by the same people, and liked by the same people."""
    vectors = scorer.item_vectors
    if 2 * len(others) > len(vectors):  # quicker than gathering them
        return (vectors[items] @ vectors.T)[:, others]
    return vectors[items] @ vectors[others].T
