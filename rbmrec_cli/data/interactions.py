"""Interactions as a file lists them: one row each, with ids of their own."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, SupportsInt

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.ordering import hashed, order_by

_COLUMNS = (
    "users", "items", "values", "times", "weights", "kinds", "given_test", "quantities", "files"
)  # fmt: skip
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
    given_test: Array | None = None  # bool: the interactions that came from a test file
    quantities: Array | None = None  # float32: the units of an order line, below 0 for a return
    files: Array | None = None  # int32: the file that each came from, where there are several

    @classmethod
    def none(cls) -> "Interactions":
        return cls([], [], np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))

    def __len__(self) -> int:
        return len(self.users)

    def take(self, which: Array) -> "Interactions":
        """The interactions that a mask keeps, or those at some indices."""
        if which.dtype == bool and which.all():
            return self
        arrays = {name: a for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        taken: dict = {name: array[which] for name, array in arrays.items()}
        return replace(self, **taken)

    @classmethod
    def stacked(cls, pieces: Sequence["Interactions"]) -> "Interactions":
        """The rows of some pieces that number their ids alike, with the last one's ids.

        The result has the columns that all have, and quantities if any has.
        """

        def column(name: str) -> Any:
            arrays = [getattr(piece, name) for piece in pieces]
            return None if any(array is None for array in arrays) else np.concatenate(arrays)

        if any(piece.quantities is not None for piece in pieces):
            pieces = [
                replace(it, quantities=np.full(len(it), np.nan, np.float32))
                if it.quantities is None
                else it
                for it in pieces
            ]
        return replace(pieces[-1], **{name: column(name) for name in _COLUMNS})

    @classmethod
    def joined(cls, pieces: Sequence["Interactions"]) -> "Interactions":
        """The same for pieces with ids of their own, which follow each other as they first come."""
        user_ids, users = _joined_ids((piece.user_ids, piece.users) for piece in pieces)
        item_ids, items = _joined_ids((piece.item_ids, piece.items) for piece in pieces)
        rows = cls.stacked(pieces)
        return replace(rows, user_ids=user_ids, item_ids=item_ids, users=users, items=items)

    def with_test(self, test: "Interactions") -> "Interactions":
        """These rows, then those of a test file. The result has times if both have."""
        both = Interactions.joined([self, test])
        return replace(
            both,
            times=both.times if self.has_dates == test.has_dates else None,
            has_dates=self.has_dates and test.has_dates,
            given_test=np.repeat([False, True], [len(self), len(test)]),
            files=None,
        )

    @property
    def pairs(self) -> Array:
        """A number for each row that only the rows of its user and item share."""
        return self.users.astype(np.int64) << 32 | self.items

    def compacted(self, n_users: int | None = None, n_items: int | None = None) -> "Interactions":
        """With only the ids in use, in the order that they have, and any beyond these counts."""
        user_ids, users = _compacted(self.user_ids, self.users, n_users)
        item_ids, items = _compacted(self.item_ids, self.items, n_items)
        return replace(self, user_ids=user_ids, item_ids=item_ids, users=users, items=items)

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
        """A key for each interaction, by which to shuffle a basket.

        It is a hash, so that no interaction's place in its basket depends on the rest of the data.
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


def _compacted(ids: list[str], indices: Array, count: int | None) -> tuple[list[str], Array]:
    used = np.arange(len(ids)) >= (len(ids) if count is None else count)
    used[indices] = True
    kept = np.flatnonzero(used)
    return [ids[index] for index in kept.tolist()], np.searchsorted(kept, indices).astype(np.int32)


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
