"""How alike items are, by the weights that the RBMs gave them."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import Note
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import blocks
from rbmrec_cli.recommend.options import TopOptions
from rbmrec_cli.recommend.predictions import predict
from rbmrec_cli.recommend.results import ResultList, SourcedNeighbour, rounded
from rbmrec_cli.recommend.snapshot import Snapshot


def likeness(scorer: ModelScorer, items: Array, others: Array) -> Array:
    """(items, others), from −1 to 1: chosen by the same people, and liked by the same people."""
    vectors = scorer.item_vectors
    if 2 * len(others) > len(vectors):  # quicker than gathering them
        return (vectors[items] @ vectors.T)[:, others]
    return vectors[items] @ vectors[others].T


def neighbours(
    snapshot: Snapshot,
    sources: Array,
    allowed: Array,
    boosts: Array | None,
    options: TopOptions,
    note: Note,
) -> Iterator[ResultList[SourcedNeighbour]]:
    """Return the `allowed` items most like each of `sources`, a block of those at a time."""
    scorer, catalogue = snapshot.scorer, snapshot.dataset.catalogue
    if options.filters and (least := options.filters.min_rating) is not None:
        pairs = np.full(len(catalogue), UNKNOWN), np.arange(len(catalogue))  # with no user
        allowed = allowed & (predict(scorer, snapshot.everyone, *pairs).ratings >= least)
    others, unknown, reason = np.flatnonzero(allowed), _is_unknown(snapshot.dataset, sources), None
    if count := int(unknown.sum()):
        reason = (
            f"{catalogue.ids[sources[unknown][0]]!r} has no interaction and shares no feature "
            "with an item that has any, so nothing is known to be like it."
        )
        if count > 1:
            reason += f" The same holds for {count - 1:,} more."
        note(reason)

    def block(rows: Array) -> ResultList[SourcedNeighbour]:
        near = _nearest(scorer, catalogue, sources[rows][~unknown[rows]], others, options, boosts)
        found = ResultList(SourcedNeighbour, near)
        found.reason = reason
        return found

    return map(block, blocks(len(sources), len(catalogue), options.offset + options.top))


def _is_unknown(dataset: Dataset, items: Array) -> Array:
    """Return a mask of the `items` that have no interaction, and share no feature with another."""
    features = dataset.catalogue.features
    return dataset.is_new[items] & (features is None or features.lengths[items] == 0)


def _boosted(cosines: Array, log_factors: Array) -> Array:
    """With the odds of (1 + cosine) / 2 multiplied, which keeps it between −1 and 1."""
    shares = (1 + cosines.clip(-1, 1).astype(float)) / 2
    raised = shares * np.exp(log_factors.astype(float))
    return 2 * raised / (raised + (1 - shares)) - 1


def _nearest(
    scorer: ModelScorer,
    catalogue: Catalogue,
    sources: Array,
    others: Array,
    options: TopOptions,
    boosts: Array | None,
) -> Iterator[SourcedNeighbour]:
    """For each of `sources` in turn, the best of `others` but itself."""
    if not (len(others) and len(sources)):
        return
    similarity, top = likeness(scorer, sources, others), options.offset + options.top
    if boosts is not None:
        boosted = np.flatnonzero(boosts[others])
        similarity[:, boosted] = _boosted(similarity[:, boosted], boosts[others[boosted]])
    similarity[sources[:, None] == others] = -np.inf
    last = -min(top, len(others))
    for source, row in zip(sources.tolist(), similarity, strict=True):
        near = row >= np.partition(row, last)[last]  # with all that tie for the last place
        best = Lists.ranked(others[near][None], row[near][None], top)
        found = zip(
            best.items[best.filled].tolist(), rounded(best.scores[best.filled]), strict=True
        )
        for rank, (item, score) in islice(enumerate(found, 1), options.offset, None):
            names = catalogue.ids[item], catalogue.label(item)
            yield SourcedNeighbour(rank, *names, score, catalogue.ids[source])
