"""A dataset: interactions with their ids, their catalogue and their split."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dislikes import NO_DISLIKES, Dislikes
from rbmrec_cli.data.expressions import matching
from rbmrec_cli.data.features import DEFAULT_FEATURES
from rbmrec_cli.data.interactions import Interactions
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import Texts


class Part(IntEnum):
    TRAIN = 0
    VALID = 1
    TEST = 2


class ItemState(IntEnum):
    RATED = 0
    NEW = 1  # only a titles file has it
    LISTED = 2  # it has no interaction either, but an update brought it, so it is listed


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    users: Texts
    catalogue: Catalogue
    ratings: CsrMatrix  # users × items, all parts together
    parts: Array  # (interactions,) uint8: the Part of each rating
    scale: Scale | None  # read off the ratings before the test part; None for implicit data
    dated: bool  # whether each user's ratings are in order of time
    origin: dict[str, Any]  # how it was prepared, as JSON
    has_dates: bool = False  # whether `ratings.times` are dates, and not only positions
    repeats: bool = False  # whether every event of a pair is kept
    item_states: Array | None = None  # (items,) uint8: each one's ItemState; None if all are rated
    fold_in: Array | None = None  # (interactions,) bool: held-out users' input, under new-users
    # int64, sorted: hashes of the rows that have been counted and cannot be seen in `ratings`.
    # They are weighted events, returns, returned purchases and files without times.
    events: Array | None = None
    quantities: Array | None = None  # (interactions,) float32: the units not returned, or NaN
    dislikes: Dislikes = NO_DISLIKES

    def __repr__(self) -> str:
        sizes = f"{len(self.users):,} users, {len(self.catalogue):,} items"
        return f"<Dataset {self.name!r}: {sizes}, {self.ratings.size:,} interactions>"

    @property
    def split_method(self) -> str:
        return self.origin["split"]["method"]

    @property
    def feature_columns(self) -> Sequence[str]:
        return self.origin.get("item_features", DEFAULT_FEATURES)

    @property
    def state(self) -> str:
        """Names the content of the log. An update changes it; a new split or `forget` does not."""
        return self.states[-1] if self.states else self.origin.get("state") or self.fingerprint

    @property
    def received(self) -> int:
        """The number of the last of a server's events that updates have brought it."""
        return self.origin.get("received", 0)

    @property
    def erased(self) -> int:
        """The number of the last `forget` that has been applied to it."""
        return self.origin.get("erased", 0)

    @property
    def states(self) -> list[str]:
        """The latest states that updates have taken it through, oldest first."""
        return self.origin.get("growth", [])

    @property
    def updates(self) -> int:
        """How many it has had since it was prepared."""
        return self.origin.get("updates", len(self.states))

    @property
    def split_is_stale(self) -> bool:
        """Whether updates have changed its interactions since it was split."""
        return self.origin.get("split_is_stale", bool(self.states))

    @property
    def example_user(self) -> str:
        """The id of the first user who has any interaction, and so has not been forgotten."""
        return self.users[int(np.argmax(self.ratings.lengths > 0))]

    def log_facts(self) -> dict[str, Any]:
        """The state of the log, as the JSON of a score names it."""
        return {"state": self.state, "updates": self.updates, "ratings": self.ratings.size}

    def interactions(self, users: Array | None = None) -> Interactions:
        """The rows of everyone, with the ids; or of some users, without."""
        if users is None:
            rows = self.interactions(np.arange(len(self.users)))
            return replace(rows, user_ids=self.users.tolist(), item_ids=self.catalogue.ids.tolist())
        own, quantities = self.ratings.take(users), self.quantities
        if quantities is not None:
            quantities = quantities[self.ratings.positions(users)]
        columns = users[own.rows].astype(np.int32), own.indices, own.values, own.times
        return Interactions([], [], *columns, self.has_dates, own.weights, quantities=quantities)

    @cached_property
    def is_new(self) -> Array:
        """(items,) bool: the items that have no interaction, and came from a titles file."""
        if self.item_states is None:
            return np.zeros(len(self.catalogue), bool)
        return self.item_states != ItemState.RATED

    @property
    def new_items(self) -> int:
        """How many `is_new` marks. They end the catalogue until an update appends to it."""
        return int(np.count_nonzero(self.is_new))

    @cached_property
    def listable(self) -> Array:
        """(items,) bool: the candidates when new items are not asked for, whatever the `rule`."""
        if self.item_states is None or self.split_method == "new-items":
            return np.ones(len(self.catalogue), bool)
        return self.item_states != ItemState.NEW

    @property
    def rule(self) -> str:
        """The expression of `--listable`, which every list obeys, and no score."""
        return self.origin.get("listable") or "true"

    @cached_property
    def permitted(self) -> Array:
        """(items,) bool: the items that pass the `rule`."""
        return matching(self.rule, self.catalogue, "--listable")

    def part(self, part: Part) -> CsrMatrix:
        """The interactions that are learnt from, or scored, as `part`."""
        inside = self.parts == part
        return self.ratings.where(inside if self.fold_in is None else inside & ~self.fold_in)

    def before(self, part: Part) -> CsrMatrix:
        """All that a model may have learnt from when `part` is scored."""
        return self.ratings.where(self.parts < part)

    def histories(self, part: Part, users: Array | None = None) -> CsrMatrix:
        """The input of `users`, or of everyone, when `part` is scored.

        It is what comes before the part, and what its held-out users are folded in by.
        """
        known = self.parts < part
        if self.fold_in is not None:
            known |= (self.parts == part) & self.fold_in
        if users is None:
            return self.ratings.where(known)
        return self.ratings.take(users).where(known[self.ratings.positions(users)])

    def split_sizes(self) -> dict[str, int]:
        return {part.name.lower(): int(np.count_nonzero(self.parts == part)) for part in Part}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two datasets on which scores can be compared.

        Names do not count, nor what a titles file gives: titles, features and new items.
        """
        digest = hashlib.sha256(repr((self.scale and self.scale.like_from, self.dated)).encode())
        item_ids, ratings = self.catalogue.ids, self.ratings
        end = item_ids.offsets[np.flatnonzero(~self.is_new)[-1] + 1] + 1
        ids = self.users.data, item_ids.data[:end]
        log = ratings.indptr, ratings.indices, ratings.values, self.parts
        for array in (*ids, *log, ratings.weights, self.fold_in):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]
