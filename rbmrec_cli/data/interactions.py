"""Ratings as a file lists them, and their way into an order that the file's own cannot affect."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import SupportsInt

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.ordering import hashed, order_by

_DIGITS = re.compile(r"0*([0-9]+)")


@dataclass
class ReadReport:
    """What the user must be told of a preparation: remarks, and the rows dropped by reason."""

    note: Callable[[str], None] = lambda _: None
    dropped: Counter[str] = field(default_factory=Counter)
    settled: dict[str, object] = field(default_factory=dict)  # reading flags that the data showed

    def drop(self, reason: str, count: SupportsInt) -> None:
        if int(count):
            self.dropped[reason] += int(count)


@dataclass(frozen=True, eq=False)
class Interactions:
    """One element per rating in each array. A pair may come twice, and an id may go unused."""

    user_ids: list[str]
    item_ids: list[str]
    users: Array  # int32 indices into user_ids
    items: Array  # int32 indices into item_ids
    values: Array  # float32; NaN is "chosen, but not rated"
    times: Array | None = None  # float64: Unix seconds if `has_dates`, else positions
    has_dates: bool = False
    weights: Array | None = None  # float32
    kinds: Array | None = None  # uint32: the CRC of each weighted event's name, such as "view"
    given_test: Array | None = None  # bool: the entries that came from a test file
    quantities: Array | None = None  # float32: the units of an order line, below 0 for a return
    files: Array | None = None  # int32: the file that each came from, where there are several

    @classmethod
    def none(cls) -> "Interactions":
        return cls([], [], np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))

    def __len__(self) -> int:
        return len(self.users)

    def take(self, which: Array) -> "Interactions":
        """The entries that a mask keeps, or those at some indices."""
        if which.dtype == bool and which.all():
            return self
        arrays = {name: a for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        taken: dict = {name: array[which] for name, array in arrays.items()}
        return replace(self, **taken)

    def with_test(self, test: "Interactions") -> "Interactions":
        """These entries, then those of a test file. The result has times if both have."""
        pieces = self, test

        def stacked(name: str) -> Array | None:
            arrays = [getattr(piece, name) for piece in pieces]
            return None if any(array is None for array in arrays) else np.concatenate(arrays)

        user_ids, users = _joined_ids((piece.user_ids, piece.users) for piece in pieces)
        item_ids, items = _joined_ids((piece.item_ids, piece.items) for piece in pieces)
        return Interactions(
            user_ids,
            item_ids,
            users,
            items,
            np.concatenate([self.values, test.values]),
            stacked("times") if self.has_dates == test.has_dates else None,
            self.has_dates and test.has_dates,
            stacked("weights"),
            stacked("kinds"),
            np.repeat([False, True], [len(self), len(test)]),
            stacked("quantities"),
        )

    def renumbered(self) -> "Interactions":
        """With only the ids in use, in their natural order: 2 before 10, a2 before a10."""
        user_ids, users = _renumbered(self.user_ids, self.users)
        item_ids, items = _renumbered(self.item_ids, self.items)
        return replace(self, user_ids=user_ids, item_ids=item_ids, users=users, items=items)

    def by_pair(self) -> "Interactions":
        """In order of user, then item. The copies of a pair keep their order."""
        users, items = self.users, self.items
        rising = (users[1:] > users[:-1]) | ((users[1:] == users[:-1]) & (items[1:] >= items[:-1]))
        return self if rising.all() else self.take(order_by(users, items))

    def shuffle_keys(self, seed: int) -> Array:
        """A key for each entry, by which to shuffle a basket.

        It is a hash, so that no entry's place in its basket depends on the rest of the data.
        """
        hashes = hashed(self.users, self.items, seed=seed).view(np.uint64)
        return np.right_shift(hashes, 34, out=hashes).astype(np.int32)


def _joined_ids(pieces: Iterable[tuple[list[str], Array]]) -> tuple[list[str], Array]:
    """The ids of all the pieces, and each one's indices into them."""
    index: dict[str, int] = {}
    indices = [
        np.array([index.setdefault(name, len(index)) for name in ids], np.int32)[own]
        for ids, own in pieces
    ]
    return list(index), np.concatenate(indices)


def _renumbered(ids: list[str], indices: Array) -> tuple[list[str], Array]:
    used = np.zeros(len(ids), bool)
    used[indices] = True
    order = sorted(np.flatnonzero(used).tolist(), key=lambda index: natural(ids[index]))
    renumber = np.zeros(len(ids), np.int32)
    renumber[order] = np.arange(len(order))
    return [ids[index] for index in order], renumber[indices]


def natural(name: str) -> str:
    """A sort key in which each number is led by its length. The id itself settles 7 and 007."""
    if name.isdigit() and name.isascii() and name[0] != "0":  # the usual id, without the pattern
        return f"0{chr(len(name))}{name}\0{name}"
    return _DIGITS.sub(lambda number: f"0{chr(len(number[1]))}{number[1]}", name) + f"\0{name}"
