"""A small network that corrects the blend's scores of each user's best items.

The blend gives a member one weight for everyone. The network can trust the RBM more after a long
history, or a trend more for a young item. Its correction depends on the user and the item alone,
so it is one more part of a score, whatever else is on the list.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.periods import RecentLogs, moment_of
from rbmrec_cli.model.problem import Tensors
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.terms.base import as_tensors, from_tensors

# An item is compared with the last, the recent and nearly all items of a history.
_DECAYS = (0.1, 0.7, 0.97)  # for each newer interaction
_LIKES = slice(1, 3)  # the half-lives at which likes are counted too
_ANY_FEATURE = 2**31  # a width that no catalogue's features pass
_TILE = 96  # pairs: a multiple of the rows that any BLAS takes at once
_WINDOW = 128  # the newest interactions that are compared


class Network(NamedTuple):
    """One layer of tanh units beside a linear term, on n inputs."""

    low: Array  # (n,) inputs are held to the range that it was fitted on ...
    high: Array
    hidden: Array  # (n, units)
    bias: Array  # (units,)
    output: Array  # (units,)
    linear: Array  # (n,)
    centre: Array  # (n,) ... and then have this taken off

    def __call__(self, inputs: Array) -> Array:
        # BLAS gets products of one shape, so that a pair's rounding is the same in any company.
        count, width = inputs.shape
        tiles = np.zeros((-(-count // _TILE), _TILE, width), np.float32)
        x = inputs.clip(self.low, self.high, tiles.reshape(-1, width)[:count])
        x -= self.centre
        units = np.tanh((tiles @ self.hidden).reshape(-1, len(self.bias))[:count] + self.bias)
        return np.einsum("pu,u->p", units, self.output) + np.einsum("pn,n->p", x, self.linear)


@dataclass(frozen=True, eq=False)
class Reranker:
    network: Network | None = None  # None where validation was too thin to fit one
    repeat_network: Network | None = None  # the same, for lists that may hold repeats
    bound: Tensors = field(default_factory=dict)

    def bind(self, observed: Observed) -> Self:
        """Return it with each item's successors, features, recent counts and age."""
        periods, (moments, logs) = observed.periods, observed.recent_logs
        counts, never = periods.counts, len(periods.starts)
        first = np.where(counts.lengths, np.append(counts.indices, 0)[counts.indptr[:-1]], never)
        now = np.append(np.searchsorted(periods.starts, moments), never)
        ages = np.log1p((now[:, None] - first).clip(0), dtype=np.float32)
        likes = [_recent_likes(observed).logs[:, _LIKES]] if observed.scale else []
        items = np.concatenate([logs, ages[:, None], *likes], 1).transpose(0, 2, 1)
        bound = {"moments": moments, "items": np.ascontiguousarray(items)}
        bound |= {"starts": periods.starts if observed.has_dates else periods.starts[:0]}
        bound |= {"successions": _successions(observed.events)}
        return replace(self, bound=bound | as_tensors(observed.feature_weights))

    def context(
        self, query: Query, pairs: CsrMatrix, popularity: Array, vectors: Array, *, repeats: bool
    ) -> Array:
        """Return the inputs that are no part of the blend, as (pairs, n).

        Args:
            query: The users.
            pairs: A row of items for each user.
            popularity: Each item's log odds of being chosen.
            vectors: (items, H), whose dot products say how alike items are.
            repeats: Whether they are for `repeat_network`.
        """
        events, rows = query.events, pairs.rows
        moment = moment_of(np.asarray(self.bound["moments"]), query.users.query_time)
        moments = np.broadcast_to(moment, len(query))[rows]
        of_items = np.asarray(self.bound["items"])[moments, pairs.indices]
        mean_popularity = events.row_sums(popularity[events.indices]) / events.lengths.clip(1)
        lengths, absences = np.log1p(events.lengths), np.log1p(self._absences(query))
        of_users = np.column_stack([lengths, mean_popularity, absences])[rows]
        of_pairs = _comparisons(query, pairs, vectors, repeats)
        of_pairs += self._after_the_last(query, pairs, popularity)
        of_pairs.append(_feature_cosines(query, pairs, from_tensors(self.bound, _ANY_FEATURE)))
        return np.column_stack([of_items, of_users, *of_pairs]).astype(np.float32)

    def _absences(self, query: Query) -> Array:
        """The periods that have begun between each user's last interaction and their request."""
        events, asked = query.events, query.users.query_time
        starts = np.asarray(self.bound["starts"])
        if events.times is None:
            return np.zeros(len(query))
        last = np.append(events.times, np.inf)[np.where(events.lengths, events.indptr[1:], 0) - 1]
        now = len(starts) if asked is None else starts.searchsorted(asked, "right")
        return (now - starts.searchsorted(last, "right")).clip(0)

    def _after_the_last(self, query: Query, pairs: CsrMatrix, popularity: Array) -> list[Array]:
        """How often an item came right after a history's last two, or right before its last.

        The last one's popularity says how much such a count means.
        """
        successions, width = np.asarray(self.bound["successions"]), np.int64(pairs.n_columns)
        events, search = query.events, partial(query.ops.searchsorted, successions)
        items, ends, rows = np.append(events.indices, -1), events.indptr[1:], pairs.rows
        last, second = (items[np.where(events.lengths >= n, ends - n, -1)][rows] for n in (1, 2))

        def count(first: Array, then: Array) -> Array:
            keys = np.where((first < 0) | (then < 0), -1, first * width + then)
            firsts, counts = search(keys), np.zeros(len(keys))
            if len(successions):  # few are met at all
                met = np.flatnonzero(successions.take(firsts, mode="clip") == keys)
                counts[met] = np.log1p(search(keys[met] + 1) - firsts[met])
            return counts

        own = pairs.indices
        known = np.where(last < 0, 0, popularity[last])
        return [count(last, own), count(second, own), count(own, last), known]


def _recent_likes(observed: Observed) -> RecentLogs:
    """The recent counts of the ratings that are likes."""
    events, periods, scale = observed.events, observed.periods, observed.scale
    assert scale
    shape = periods.counts.n_rows, periods.counts.n_columns
    counts = CsrMatrix.summed(
        events.indices, periods.of_events, events.values >= scale.like_from, shape
    )
    liked = replace(periods, counts=counts, by_period=counts.transposed())
    return liked.recent_logs(past=observed.asks_about_past)


def _successions(events: CsrMatrix) -> Array:
    """A sorted key for each time that one item came right after another, in a later basket."""
    follows = np.zeros(events.size + 1, bool)
    follows[events.baskets], follows[events.indptr] = True, False
    keys = events.indices[:-1] * np.int64(events.n_columns)
    keys += events.indices[1:]
    keys = keys[follows[1:-1]]
    keys.sort()
    return keys


def _feature_cosines(query: Query, pairs: CsrMatrix, x: CsrMatrix) -> Array:
    """The cosine of an item's features with the sum of the history's. Without any, it is 0."""
    if not x.size:
        return np.zeros(pairs.size, np.float32)
    chosen, asked = query.pairs, x.take(pairs.indices)
    had = x.take(chosen.indices)
    width = 1 + int(max(it.indices.max(initial=0) for it in (had, asked)))  # to sum in place
    shape = len(query), width
    sums = CsrMatrix.summed(chosen.rows.repeat(had.lengths), had.indices, had.values, shape)
    by_user = replace(asked, indptr=asked.indptr[pairs.indptr], n_columns=width)
    dots = asked.row_sums(asked.values * query.ops.values_at(sums, by_user))
    return dots / np.sqrt(sums.row_sums(sums.values**2) + 1e-12)[pairs.rows]


def _comparisons(query: Query, pairs: CsrMatrix, vectors: Array, repeats: bool) -> list[Array]:
    """Compare each item with its user's history.

    Returns its likeness to the nearest item of the history, and for each decay its mean likeness
    and, with repeats, its share of the history.
    """
    is_recent, ops, found = query.events.basket_ages[0] < _WINDOW, query.ops, []
    recent, amounts = query.events.where(is_recent), query.amounts[is_recent]
    (newest, sizes), rows = recent.basket_ages, recent.rows
    means = np.empty((len(query), len(_DECAYS), vectors.shape[1]), np.float32)
    for at, decay in enumerate(_DECAYS):
        shares = decay**newest * (1 - decay**sizes) / sizes  # a basket's places, shared evenly
        shares = (amounts * shares / recent.row_sums(shares)[rows]).astype(np.float32)
        means[:, at] = ops.row_sums(recent, shares[:, None], vectors[:, None])
        if repeats:
            own = CsrMatrix.summed(rows, recent.indices, shares, (len(query), pairs.n_columns))
            found.append(np.sqrt(ops.values_at(own, pairs).clip(0)))
    likeness = ops.pair_dots(pairs, means, vectors[:, None], len(_DECAYS)).T
    return [ops.greatest_dots(pairs, recent, vectors), *likeness, *found]
