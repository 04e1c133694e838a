"""Top-N lists."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets

NOTHING = -1
_FOLD = 16


@dataclass(frozen=True, eq=False)
class Lists:
    """A row per user, best first. A list that runs out ends in NOTHING, at a score of −∞."""

    items: Array  # (users, top)
    scores: Array
    ratings: Array | None = None  # the predicted ones, where ranking has worked them out

    @classmethod
    def ranked(cls, items: Array, scores: Array, top: int, ratings: Array | None = None) -> "Lists":
        """The best of some candidates. Equal scores keep the candidates' order."""
        best = _in_rows((-scores).argsort(axis=1, kind="stable")[:, :top])
        scores, ratings = scores[best], None if ratings is None else ratings[best]
        items = np.where(scores > -np.inf, items[best], NOTHING)
        return cls(items.astype(np.int32), scores, ratings)

    @classmethod
    def joined(cls, blocks: Iterable["Lists"]) -> "Lists":
        items, scores = zip(*((block.items, block.scores) for block in blocks), strict=True)
        return cls(np.concatenate(items), np.concatenate(scores))

    @classmethod
    def pooled(cls, lists: Iterable["Lists"]) -> "Lists":
        """Each user's items of all the lists, once each and in no order, with scores of 0."""
        items = np.sort(np.hstack([each.items for each in lists]), axis=1)
        items[:, 1:][items[:, 1:] == items[:, :-1]] = NOTHING
        return cls(items, np.where(items == NOTHING, -np.inf, 0).astype(np.float32))

    @property
    def filled(self) -> Array:
        return self.items != NOTHING

    def by_item(self) -> "Lists":
        """The same items in the order of their indices, with scores of 0."""
        items = np.sort(self.items.view(np.uint32), axis=1).view(np.int32)  # NOTHING comes last
        return Lists(items, np.where(items == NOTHING, -np.inf, 0).astype(np.float32))

    def pairs(self, width: int) -> CsrMatrix:
        """The listed pairs, with their scores as values."""
        filled = self.filled
        return CsrMatrix(offsets(filled.sum(1)), self.items[filled], self.scores[filled], width)

    def spread(self, per_pair: Array) -> Array:
        """(users, top): a value for each of `pairs` in its place, and 1 where there is none."""
        values = np.ones(self.items.shape, np.float32)
        values[self.filled] = per_pair
        return values


def top_n(scores: Array, top: int) -> Lists:
    """The best columns of each row of `scores`."""
    columns = np.sort(_largest(scores, min(top, scores.shape[1])), axis=1)
    return Lists.ranked(columns, scores[_in_rows(columns)], top)


def _largest(scores: Array, top: int) -> Array:
    """The columns of each row's `top` largest scores, in no order."""
    n_rows, n_columns = scores.shape
    groups = n_columns // _FOLD
    if groups < 4 * top:
        return scores.argpartition(n_columns - top, axis=1)[:, n_columns - top :]
    # The best lie in the `top` groups with the highest peaks, and peaks are cheap to find.
    peaks = scores[:, : groups * _FOLD].reshape(n_rows, _FOLD, groups).max(1)
    members = _largest(peaks, top)[:, None, :] + groups * np.arange(_FOLD)[:, None]
    leftover = np.broadcast_to(np.arange(groups * _FOLD, n_columns), (n_rows, n_columns % _FOLD))
    columns = np.hstack([members.reshape(n_rows, _FOLD * top), leftover])
    return columns[_in_rows(_largest(scores[_in_rows(columns)], top))]


def _in_rows(columns: Array) -> tuple[Array, Array]:
    """The index of some columns in each row, as `take_along_axis` makes it at more cost."""
    return np.arange(len(columns))[:, None], columns
