"""Ratings as a file lists them, and their way into an order that the file's own cannot affect."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rbmrec_cli.data.ratings import Array, stable_order

_DIGITS = re.compile(r"0*([0-9]+)")
_RUN = 1 << 14


@dataclass(frozen=True, eq=False)
class Entries:
    """One element per rating in each array. A pair may come twice, and an id may go unused."""

    user_ids: list[str]
    item_ids: list[str]
    users: Array  # int32 indices into user_ids
    items: Array  # int32 indices into item_ids
    values: Array  # float32; NaN is "chosen, but not rated"
    times: Array | None = None  # numbers of which only the order counts
    given_test: Array | None = None  # bool: the entries that came from a test file

    def __len__(self) -> int:
        return len(self.users)

    def take(self, which: Array) -> "Entries":
        """The entries that a mask keeps, or those at some indices."""
        if which.dtype == bool and which.all():
            return self
        arrays = {name: a for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        taken: dict = {name: array[which] for name, array in arrays.items()}
        return replace(self, **taken)

    def with_test(self, test: "Entries") -> "Entries":
        """These entries, then those of a test file. The result has times if both have."""
        user_ids, test_users = _extended(self.user_ids, test.user_ids)
        item_ids, test_items = _extended(self.item_ids, test.item_ids)
        times = [entries.times for entries in (self, test) if entries.times is not None]
        return Entries(
            user_ids,
            item_ids,
            np.concatenate([self.users, test_users[test.users]]),
            np.concatenate([self.items, test_items[test.items]]),
            np.concatenate([self.values, test.values]),
            np.concatenate(times) if len(times) == 2 else None,
            np.repeat([False, True], [len(self), len(test)]),
        )

    def renumbered(self) -> "Entries":
        """With only the ids in use, in their natural order: 2 before 10, a2 before a10."""
        user_ids, users = _renumbered(self.user_ids, self.users)
        item_ids, items = _renumbered(self.item_ids, self.items)
        return replace(self, user_ids=user_ids, item_ids=item_ids, users=users, items=items)

    def by_pair(self) -> "Entries":
        """In order of user, then item. The copies of a pair keep their order."""
        users, items = self.users, self.items
        rising = (users[1:] > users[:-1]) | ((users[1:] == users[:-1]) & (items[1:] >= items[:-1]))
        return self if rising.all() else self.take(order_by(users, items))

    def repeats(self) -> tuple[Array, Array]:
        """For entries `by_pair`: the indices of the copies that lose, and of those they lose to.

        A test file's copy wins, then the newest, then the last in its file.
        """
        again = (self.users[1:] == self.users[:-1]) & (self.items[1:] == self.items[:-1])
        first, last = np.append(True, ~again), np.append(~again, True)
        copies = np.flatnonzero(~(first & last))
        pairs = np.cumsum(first[copies]) - 1
        merits = [merit[copies] for merit in (self.times, self.given_test) if merit is not None]
        ranked, wins = copies[np.lexsort((*merits, pairs))], last[copies]
        return ranked[~wins], ranked[wins][pairs[~wins]]


def order_by(*keys: Array) -> Array:
    """The stable order by the first key, then the second, and so on. Keys lie in [0, 2³¹)."""
    order = stable_order(keys[-1]).astype(np.int32)
    for key in reversed(keys[:-1]):
        order = order[stable_order(key[order])]
    return order


def order_within(users: Array, *keys: Array) -> Array:
    """`order_by(users, *keys)` for sorted `users`, taken in runs that fit the processor's cache."""
    cuts = np.unique(np.searchsorted(users, users[::_RUN]))
    order = np.empty(len(users), np.int32)
    for start, stop in pairwise([*cuts.tolist(), len(users)]):
        order[start:stop] = start + order_by(*(key[start:stop] for key in (users, *keys)))
    return order


def ranks(times: Array) -> Array:
    """Integers in [0, 2³¹) that are in the order of `times`, ties included."""
    first = times.min()
    if float(times.max()) - float(first) < 2**31 and (times == np.floor(times)).all():
        return (times - first).astype(np.int32)
    order = np.argsort(times)
    ordered, result = times[order], np.zeros(len(times), np.int32)
    result[order[1:]] = np.cumsum(ordered[1:] != ordered[:-1], dtype=np.int32)
    return result


def _extended(ids: list[str], more: list[str]) -> tuple[list[str], Array]:
    """The ids of both lists, and the index among them of each of `more`."""
    index = {name: at for at, name in enumerate(ids)}
    found = [index.setdefault(name, len(index)) for name in more]
    return list(index), np.array(found, np.int32)


def _renumbered(ids: list[str], indices: Array) -> tuple[list[str], Array]:
    used = np.zeros(len(ids), bool)
    used[indices] = True
    order = sorted(np.flatnonzero(used).tolist(), key=lambda index: _natural(ids[index]))
    renumber = np.zeros(len(ids), np.int32)
    renumber[order] = np.arange(len(order))
    return [ids[index] for index in order], renumber[indices]


def _natural(name: str) -> str:
    """A sort key in which each number is led by its length. The id itself settles 7 and 007."""
    if name.isdigit() and name.isascii() and name[0] != "0":  # the usual id, without the pattern
        return f"0{chr(len(name))}{name}\0{name}"
    return _DIGITS.sub(lambda number: f"0{chr(len(number[1]))}{number[1]}", name) + f"\0{name}"
