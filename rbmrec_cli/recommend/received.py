"""What a user's received events change in their next list, until a model has learnt them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.alignment import held_times
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.received import Event, EventRules
from rbmrec_cli.data.returns import is_return, without_returns
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.recommend.lookup import ItemId


class Recent(NamedTuple):
    history: Sequence[tuple[ItemId, float | None, float]] = ()  # item, rating, time; oldest first
    returned: Sequence[int] = ()  # the places in the stored history that returns have cancelled
    disliked: Sequence[ItemId] = ()


def recent(rules: EventRules, user: str, events: Sequence[Event]) -> Recent:
    """Return what an update would make of one user's events, for the items that the model knows.

    Args:
        rules: Of the model's dataset.
        user: As that spells the id.
        events: Those that the model has not learnt, in order of time.
    """
    dataset, disliked, distinct = rules.dataset, [], {}
    ids, scale = dataset.catalogue.ids, dataset.scale
    for event, item in zip(events, ids.find([it.item for it in events]).tolist(), strict=True):
        if item != UNKNOWN and (weight := rules.weight(event)):
            event = event._replace(user=user, item=ItemId(ids[item]))
            if weight < 0:
                disliked.append(ItemId(event.item))
            else:
                distinct[item, event.time, event.event, event.is_return] = event
    chosen, returned = _standing(rules, list(distinct.values())) if distinct else ([], [])

    def stars(rating: float | None) -> float | None:
        return min(max(rating, scale.floor), scale.high) if scale and rating is not None else None

    history = {(it.item, it.time): (ItemId(it.item), stars(it.rating), it.time) for it in chosen}
    return Recent(list(history.values()), returned, disliked)


def _standing(rules: EventRules, events: list[Event]) -> tuple[list[Event], list[int]]:
    """The events that are neither held already nor returned, and the returned places."""
    dataset, rows = rules.dataset, rules.rows(events, ReadReport())
    held = _held(dataset, rows)
    if not len(held) and not is_return(rows).any():
        return events, []
    assert held.files is not None
    rows = replace(rows, files=-1 - np.arange(len(rows)))  # so that each row can be told again
    if dataset.has_dates:
        is_news = np.isnan(held_times(dataset, rows, held))
        if not dataset.repeats:  # an older rating never replaces a newer
            newest = np.full(len(rows.item_ids), -np.inf)
            newest[held.items] = held.times
            is_news &= rows.times >= newest[rows.items]
        rows = rows.take(is_news)
    else:
        rows = replace(rows, times=None)
    keep_returned = dataset.origin.get("keep_returned", False)
    both = Interactions.stacked([held, rows]).by_pair()
    standing = without_returns(both, ReadReport(), keep_returned=keep_returned)[0].files
    assert standing is not None
    chosen = [events[at] for at in np.sort(-1 - standing[standing < 0]).tolist()]
    return chosen, np.setdiff1d(held.files, standing).tolist()


def _held(dataset: Dataset, rows: Interactions) -> Interactions:
    """The user's stored interactions with the items of `rows`. `files` has each one's place."""
    user, items = dataset.users.find(rows.user_ids), dataset.catalogue.ids.find(rows.item_ids)
    own, order = dataset.interactions(user[user != UNKNOWN]), np.argsort(items)
    own = replace(own, files=np.arange(len(own))).take(np.isin(own.items, items))
    own = replace(own, users=own.users * 0, items=order[np.searchsorted(items[order], own.items)])
    return replace(own, user_ids=rows.user_ids, item_ids=rows.item_ids)
