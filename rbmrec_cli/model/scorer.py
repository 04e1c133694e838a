"""The interface through which every model and baseline is judged and served."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.model.lists import Lists, top_n

_BLOCK_CELLS, _BLOCK_USERS = 1 << 25, 1024
_PLACE_CELLS = 200  # a place on a list, with its P(like) and title, costs about this many scores


@dataclass(frozen=True, eq=False)
class Users:
    """Some people to score."""

    indices: Array  # each one's index in the dataset, or UNKNOWN for someone new
    histories: CsrMatrix  # a row each
    emphasis: Array | None = None  # (interactions,) how much each says about what they would choose
    # (users,) the time of each request, in Unix seconds: nothing later may affect its list.
    # None is the end of the ratings that the scorer is bound to.
    query_time: Array | None = None

    @classmethod
    def of(cls, ratings: CsrMatrix, indices: Array) -> "Users":
        return cls(indices, ratings.take(indices))

    @classmethod
    def new(cls, histories: CsrMatrix) -> "Users":
        return cls(np.full(histories.n_rows, UNKNOWN), histories)

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, rows: Array) -> "Users":
        emphasis = None if self.emphasis is None else self.emphasis[self.histories.positions(rows)]
        query_time = None if self.query_time is None else self.query_time[rows]
        return Users(self.indices[rows], self.histories.take(rows), emphasis, query_time)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Which items may be listed."""

    # (items,) float32, added to each score. −∞ rules an item out. A model takes (users, items) too
    offsets: Array | None = None
    include_rated: bool = False  # whether a user's own items may be

    @classmethod
    def among(cls, allowed: Array, *, include_rated: bool = False) -> "Candidates":
        """The items that a mask keeps."""
        if allowed.all():
            return cls(None, include_rated)
        bits = ~allowed * np.float32(-np.inf).view(np.uint32)  # `where` would cost half a list
        return cls(bits.view(np.float32), include_rated)

    def skipped(self, users: Users) -> CsrMatrix:
        """The pairs to leave out."""
        histories = users.histories
        return histories.where(np.zeros(histories.size, bool)) if self.include_rated else histories

    def allowed(self, n_items: int) -> Array:
        """(items,) bool"""
        return np.ones(n_items, bool) if self.offsets is None else self.offsets > -np.inf

    def added_to(self, scores: Array) -> Array:
        """`scores`, of every item along their last axis, with the offsets."""
        return scores if self.offsets is None else scores + self.offsets

    def offsets_at(self, pairs: CsrMatrix) -> Array:
        """The offset of each of `pairs`, which has a row for each user."""
        return pairs.picked_from(np.zeros(1, np.float32) if self.offsets is None else self.offsets)

    def best(self, scores: Array, users: Users, top: int) -> Lists:
        """Return the top-N lists of (users, items) `scores`, which it may overwrite."""
        scores, skip = self.added_to(scores), self.skipped(users)
        scores[skip.rows, skip.indices] = -np.inf
        return top_n(scores, top)


UNRATED = Candidates()


class PredictedRatings(NamedTuple):
    """One value for each pair that was asked about."""

    ratings: Array
    likes: Array | None = None  # P(like), where the scorer has one


class Scorer:
    """Turns histories into scores. It is bound to the ratings that it was built from.

    A subclass overrides what it can do: predict ratings, rank items, or both.
    """

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings | None:
        """Predict the rating of each of `pairs`, or return None if this scorer cannot.

        Args:
            users: The users and their histories.
            pairs: The items to predict, with a row for each user. Its values are not read.
        """
        return None

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists | None:
        """Return each user's `top` candidates, or None if this scorer cannot rank."""
        return None


def blocks(users: int, items: int, top: int = 0) -> Iterator[Array]:
    """Split the users into blocks whose scores, and lists of length `top`, fit in memory."""
    size = max(1, min(_BLOCK_USERS, _BLOCK_CELLS // max(1, items, _PLACE_CELLS * min(top, items))))
    return (np.arange(start, min(start + size, users)) for start in range(0, users, size))
