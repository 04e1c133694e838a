"""Ratings with their ids and their split."""

import hashlib
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import Texts


class Part(IntEnum):
    TRAIN = 0
    VALID = 1
    TEST = 2


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    users: Texts
    catalogue: Catalogue
    ratings: Ratings  # users × items, all parts together
    parts: Array  # (entries,) uint8: the Part of each rating
    scale: Scale | None  # read off the ratings before the test part; None for implicit data
    dated: bool  # whether each user's ratings are in order of time
    origin: dict[str, Any]  # how it was prepared, as JSON
    has_dates: bool = False  # whether `ratings.times` are dates, and not only positions
    repeats: bool = False  # whether every event of a pair is kept
    new_items: int = 0  # how many items, at the end of the catalogue, came without any entry

    @property
    def split_method(self) -> str:
        return self.origin["split"]["method"]

    def part(self, part: Part) -> Ratings:
        return self.ratings.where(self.parts == part)

    def before(self, part: Part) -> Ratings:
        """All that may be input when `part` is scored."""
        return self.ratings.where(self.parts < part)

    def split_sizes(self) -> dict[str, int]:
        return {part.name.lower(): int(np.count_nonzero(self.parts == part)) for part in Part}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two datasets on which scores can be compared. Titles and names do not count."""
        digest = hashlib.sha256(repr((self.scale and self.scale.like_from, self.dated)).encode())
        ids, ratings = (self.users.data, self.catalogue.ids.data), self.ratings
        for array in (*ids, ratings.indptr, ratings.indices, ratings.values, self.parts):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]
