"""Lists for several people at once. Those who can share a scorer's work are ranked together."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.model.cart import CartScorer
from rbmrec_cli.model.scorer import Users, blocks
from rbmrec_cli.recommend.histories import Person
from rbmrec_cli.recommend.lister import Lister
from rbmrec_cli.recommend.results import Recommendation
from rbmrec_cli.recommend.snapshot import Snapshot

Found = list[list[Recommendation]]  # a list for each person


def lists_for_people(lister: Lister, snapshot: Snapshot, people: Sequence[Person]) -> Found:
    """Return a list for each person, whether known or new, with or without a session or a cart."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    dislikes = snapshot.dataset.dislikes
    takes_rows = lister.options.explain or lister.min_rating is not None
    for at, person in enumerate(people):
        # A cart's scorer holds something of each row, so it cannot score some of them apart.
        is_alone = person.since is not None and (
            takes_rows or dislikes.of_users([person.user or ""])[0]
        )
        groups[at if is_alone else _kind(person)].append(at)
    found: Found = [[] for _ in people]
    for group in groups.values():
        for rows in blocks(len(group), len(lister.allowed), lister.size):
            places = [group[row] for row in rows.tolist()]
            lists = _of_one_kind(lister, snapshot, [people[at] for at in places])
            for at, own in zip(places, lists, strict=True):
                found[at] = own
    return found


def _kind(person: Person) -> Hashable:
    """People of one kind have one scorer, and rows with the same fields."""
    row = person.row
    parts = person.since, row.emphasis, row.query_time, row.histories.times, row.histories.weights
    return person.is_new, len(person.cart) > 0, *(part is None for part in parts)


def _of_one_kind(lister: Lister, snapshot: Snapshot, people: Sequence[Person]) -> Found:
    if people[0].since is not None:
        since = np.array([person.since for person in people])
        scorer = CartScorer.of(snapshot.scorer, snapshot.orders, since)
        lister = lister.for_carts(scorer, [person.cart for person in people])
    elif people[0].is_new and not lister.options.again:
        lister = replace(lister, scorer=snapshot.for_new_users)
    users = _stacked([person.row for person in people])
    return lists_for(lister, snapshot, users, [person.user for person in people])


def _stacked(rows: Sequence[Users]) -> Users:
    def joined(owners: Sequence[Any], name: str) -> Any:
        arrays = [getattr(it, name) for it in owners]
        return None if arrays[0] is None else np.concatenate(arrays)

    if len(rows) == 1:
        return rows[0]
    own = [row.histories for row in rows]
    times, weights = joined(own, "times"), joined(own, "weights")
    histories = replace(CsrMatrix.stacked(own), times=times, weights=weights)
    emphasis, query_time = joined(rows, "emphasis"), joined(rows, "query_time")
    return Users(joined(rows, "indices"), histories, emphasis, query_time)


def lists_for(lister: Lister, snapshot: Snapshot, users: Users, ids: Sequence[str | None]) -> Found:
    """Return a list for each of `users`. One who has dislikes is ranked alone."""
    dislikes = snapshot.dataset.dislikes
    if not dislikes or not any(disliked := dislikes.of_users([it or "" for it in ids])):
        return _each(lister, snapshot, users, ids)

    def lists(own: Lister, rows: list[int]) -> Found:
        return _each(own, snapshot, users.take(np.array(rows)), [ids[row] for row in rows])

    rest = [row for row, items in enumerate(disliked) if not items]
    others = iter(lists(lister, rest) if rest else ())
    return [
        lists(lister.without(items), [row])[0] if items else next(others)
        for row, items in enumerate(disliked)
    ]


def _each(lister: Lister, snapshot: Snapshot, users: Users, ids: Sequence[str | None]) -> Found:
    """A list for each user. Anonymous visitors all get the same, from a scorer of their own."""
    is_anonymous = (users.indices == UNKNOWN) & (users.histories.lengths == 0)
    if not is_anonymous.any():
        return lister.lists(users, ids)
    visitor, others = users.take(np.flatnonzero(is_anonymous)[:1]), np.flatnonzero(~is_anonymous)
    (common,) = replace(lister, scorer=snapshot.for_anonymous).lists(visitor, [None])
    names = [ids[at] for at in others.tolist()]
    own = iter(lister.lists(users.take(others), names) if names else ())
    return [
        [replace(found, user=user) for found in common] if anonymous else next(own)
        for user, anonymous in zip(ids, is_anonymous, strict=True)
    ]
