"""Why an item is on a list: take each rating out, and see how far the item's score falls."""

from functools import partial

import numpy as np

from rbmrec_cli.data.ratings import Array, offsets
from rbmrec_cli.rbm.model import ModelScorer
from rbmrec_cli.scoring.scorer import Users
from rbmrec_cli.serving.neighbours import likeness

_TRIED = 300  # of a longer history, only the ratings most like some listed item
_ENTRIES = 1 << 18  # in the altered histories that are scored at once


def effects(
    scorer: ModelScorer, user: Users, items: Array, *, include_rated: bool = False
) -> tuple[Array, Array]:
    """Some positions in one user's history, and (positions, items): what each adds to a score."""
    history = user.histories
    tried = np.arange(history.size)
    if history.size > _TRIED:
        places = np.argsort(np.argsort(-likeness(scorer, items, history.indices), axis=1), axis=1)
        tried = np.argsort(places.min(0), kind="stable")[:_TRIED]
    groups = np.array_split(tried, -(-len(tried) * history.size // _ENTRIES) or 1)
    scores = partial(scorer.scores, items=items, include_rated=include_rated)
    without = [scores(_without(user, group)) for group in groups if len(group)]
    return tried, scores(user) - np.vstack([np.empty((0, len(items))), *without])


def _without(user: Users, positions: Array) -> Users:
    """A copy of the user for each position, lacking that one rating."""
    copies = user.take(np.zeros(len(positions), np.int64))
    keep = np.ones(copies.histories.size, bool)
    keep[offsets(copies.histories.lengths)[:-1] + positions] = False
    emphasis = None if copies.emphasis is None else copies.emphasis[keep]
    return Users(copies.indices, copies.histories.where(keep), emphasis, copies.asked)
