"""Why an item is on a list: take each rating out, and see how far the item's score falls."""

from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, offsets
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.recommend.neighbours import likeness

_TRIED = 300  # of a longer history, only the ratings most like some listed item, ...
_NEWEST = 20  # ... and the newest
_ENTRIES = 1 << 18  # in the altered histories that are scored at once


class Effects(NamedTuple):
    """Of one user's history on the scores of some items. A part is a member, a term or P(like)."""

    parts: dict[str, Array]  # (items,): what each adds to the scores
    sources: Array  # (tried,): the item of each entry that was taken out
    by_part: dict[str, Array]  # (tried, items): what that entry adds to each part

    @property
    def total(self) -> Array:
        return np.sum([*self.by_part.values()], axis=0)


def effects(
    scorer: ModelScorer, user: Users, items: Array, *, include_rated: bool = False
) -> Effects:
    history = user.histories
    tried = np.arange(history.size)
    if history.size > _TRIED:
        places = np.argsort(np.argsort(-likeness(scorer, items, history.indices), axis=1), axis=1)
        places[:, -_NEWEST:] = -1
        tried = np.argsort(places.min(0), kind="stable")[: _TRIED + _NEWEST]

    def parts(users: Users) -> dict[str, Array]:
        listed = np.broadcast_to(items.astype(np.int32), (len(users), len(items)))
        pairs = Lists(listed, np.zeros(listed.shape, np.float32)).pairs(history.n_columns)
        found = scorer.contributions(users, pairs, include_rated=include_rated)
        return {name: part.reshape(listed.shape) for name, part in found.items()}

    groups = np.array_split(tried, -(-len(tried) * history.size // _ENTRIES) or 1)
    without, whole = [parts(_without(user, group)) for group in groups if len(group)], parts(user)
    by_part = {
        name: part - np.vstack([part[:0], *(it[name] for it in without)])
        for name, part in whole.items()
    }
    return Effects({name: it[0] for name, it in whole.items()}, history.indices[tried], by_part)


def _without(user: Users, positions: Array) -> Users:
    """A copy of the user for each position, lacking that one rating."""
    copies = user.take(np.zeros(len(positions), np.int64))
    keep = np.ones(copies.histories.size, bool)
    keep[offsets(copies.histories.lengths)[:-1] + positions] = False
    emphasis = None if copies.emphasis is None else copies.emphasis[keep]
    return Users(copies.indices, copies.histories.where(keep), emphasis, copies.query_time)
