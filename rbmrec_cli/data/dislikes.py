"""Dislikes: events with a negative weight. They keep items off lists, and are no model's input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.csr import Array, offsets
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.texts import UNKNOWN, Texts

ItemsByUser = Mapping[str, Sequence[str]]


@dataclass(frozen=True, eq=False)
class Dislikes:
    """By id, since a user or an item may be known by a dislike alone."""

    users: Texts
    starts: Array  # (users + 1,) int64: where each one's items begin
    items: Texts

    @classmethod
    def of(cls, *groups: ItemsByUser) -> "Dislikes":
        """Gather the items of each user, once each."""
        found: dict[str, dict[str, None]] = {}
        for group in groups:
            for user, items in group.items():
                found.setdefault(user, {}).update(dict.fromkeys(items))
        starts = offsets(np.array([len(it) for it in found.values()], np.int64))
        return cls(Texts.of(found), starts, Texts.of(it for own in found.values() for it in own))

    def __len__(self) -> int:
        return len(self.items)

    def of_users(self, users: Sequence[str]) -> list[list[str]]:
        """Return the ids of the items that each of `users` dislikes."""
        return [[] if at == UNKNOWN else self._row(at) for at in self.users.find(users).tolist()]

    def todict(self) -> dict[str, list[str]]:
        return {user: self._row(at) for at, user in enumerate(self.users.tolist())}

    def lacking(self, given: ItemsByUser) -> dict[str, list[str]]:
        """Return those of `given` that are not among these."""
        rows = zip(given.items(), map(set, self.of_users(list(given))), strict=True)
        new = {user: [it for it in items if it not in held] for (user, items), held in rows}
        return {user: items for user, items in new.items() if items}

    def _row(self, at: int) -> list[str]:
        return [self.items[place] for place in range(*self.starts[at : at + 2].tolist())]


NO_DISLIKES = Dislikes.of()


def without_dislikes(
    events: Interactions, report: ReadReport
) -> tuple[Interactions, dict[str, list[str]]]:
    """Return the other events, and the items that each user dislikes."""
    if events.weights is None or not (is_dislike := events.weights < 0).any():
        return events, {}
    report.drop("dislikes, which only keep items off lists", np.count_nonzero(is_dislike))
    found: dict[str, list[str]] = {}
    for pair in np.unique(events.take(is_dislike).pairs).tolist():
        found.setdefault(events.user_ids[pair >> 32], []).append(events.item_ids[pair & 0xFFFFFFFF])
    others = events.take(~is_dislike)
    is_named = np.ones(len(events.item_ids), bool)  # an item that is only disliked is still new
    is_named[events.items] = False
    is_named[others.items] = True
    item_ids = [it for it, named in zip(events.item_ids, is_named, strict=True) if named]
    items = (np.cumsum(is_named, dtype=np.int32) - 1)[others.items]
    return replace(others, item_ids=item_ids, items=items), found
