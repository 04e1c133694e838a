"""How alike items are, by the weights that the RBMs gave them."""

from collections.abc import Iterator

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.recommend.results import SourcedNeighbour, rounded


def likeness(scorer: ModelScorer, items: Array, others: Array) -> Array:
    """(items, others), from −1 to 1: chosen by the same people, and liked by the same people."""
    vectors = scorer.item_vectors
    if 2 * len(others) > len(vectors):  # quicker than gathering them
        return (vectors[items] @ vectors.T)[:, others]
    return vectors[items] @ vectors[others].T


def nearest(
    scorer: ModelScorer, catalogue: Catalogue, sources: Array, others: Array, top: int
) -> Iterator[SourcedNeighbour]:
    """For each of `sources` in turn, the best of `others` but itself."""
    if not len(others):
        return
    similarity = likeness(scorer, sources, others)
    similarity[sources[:, None] == others] = -np.inf
    last = -min(top, len(others))
    for source, row in zip(sources.tolist(), similarity, strict=True):
        near = row >= np.partition(row, last)[last]  # with all that tie for the last place
        best = Lists.ranked(others[near][None], row[near][None], top)
        found = zip(
            best.items[best.filled].tolist(), rounded(best.scores[best.filled]), strict=True
        )
        for rank, (item, score) in enumerate(found, 1):
            names = catalogue.ids[item], catalogue.label(item)
            yield SourcedNeighbour(rank, *names, score, catalogue.ids[source])
