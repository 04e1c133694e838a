"""The orders in a log, and what they say about which items go together."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets, ranges, stable_order
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.terms.trend import DAY

VISIT_GAP = 1800  # seconds: a longer pause ends an order
DAYS_PER_ORDER = 10  # without dates, an order is this much older than its user's next
_LEAST_MEAN_SIZE = 1.5  # of a log that has orders to speak of
_NEWEST_SHARE, _NEWEST_DAYS = 0.2, 60  # a slower log's days are stretched to match

# Tuned on Online Retail before October 2011, and on TaFeng before each customer's last basket.
_HALF_LIFE = 60  # days
_SIZE_POWER = -0.5
_PRIOR_LINES = 25  # an item with fewer lines beside it than this says little
CHANCE, _LEAST_SHARE = 0.1, 0.07  # of an item's share of all lines, and of the mean item's
_TREND_HALF_LIVES, _TREND_OFFSET = (14, 90), 0.3  # days
_MOST_ORDERS, _MOST_LINES = 1000, 100_000  # that are read for one item
_KEPT_BYTES, _ROW_BYTES = 32 << 20, 400  # the second is what Python adds to a row

Row = tuple[Array | slice, Array]  # some items, or all, and their values


class _Rows(dict[Hashable, Row]):
    """It starts afresh when it is full."""

    size = 0  # bytes

    def add(self, key: Hashable, row: Row) -> None:
        if self.size > _KEPT_BYTES:
            self.clear()
            self.size = 0
        self[key] = row
        self.size += _ROW_BYTES + sum(it.nbytes for it in row if isinstance(it, np.ndarray))


def order_starts(events: CsrMatrix, *, has_dates: bool) -> Array:
    """Return (orders + 1,) offsets: the runs of a user's interactions with no long pause.

    Without dates an order is what shares a position, and without those it is a whole history.
    """
    starts = np.zeros(events.size + 1, bool)
    if events.times is not None:
        starts[1:-1] = np.diff(events.times) > (VISIT_GAP if has_dates else 0)
    starts[events.indptr] = True
    return np.flatnonzero(starts)


@dataclass(frozen=True, eq=False)
class Orders:
    """The interactions that a model knows, by order. Each index is built when first needed."""

    observed: Observed
    _rows: _Rows = field(default_factory=_Rows, init=False)

    @cached_property
    def starts(self) -> Array:
        """(orders + 1,): the offset of each order's interactions."""
        return order_starts(self.observed.events, has_dates=self.observed.has_dates)

    @cached_property
    def are_baskets(self) -> bool:
        """Whether users come back, and take several items at a time."""
        events, count = self.observed.events, len(self.starts) - 1
        users = int(np.count_nonzero(events.lengths))
        return events.size >= _LEAST_MEAN_SIZE * count and count > users

    @cached_property
    def by_user(self) -> CsrMatrix:
        """A row of orders for each user, oldest first. Its values are their ages in days."""
        events = self.observed.events
        ends = self.starts[1:]
        rows = CsrMatrix(np.searchsorted(self.starts, events.indptr), ends, ends, 0)
        if not self.observed.has_dates or events.times is None:
            return rows.with_values(DAYS_PER_ORDER * rows.ages)
        times = events.times[ends - 1]
        ages = (times.max() - times) / DAY
        return rows.with_values(ages / max(1, np.quantile(ages, _NEWEST_SHARE) / _NEWEST_DAYS))

    def weights(self, half_life: float) -> Array:
        """Return each interaction's weight, which halves every `half_life` days."""
        return np.repeat(0.5 ** (self.by_user.values / np.float32(half_life)), np.diff(self.starts))

    def together(self, cart: Array) -> Array:
        """Return (items,): each item's share of the lines of the orders that hold a cart's items.

        Recent orders weigh more, and so do small ones. Each of the cart's items has one vote.
        The work is bounded, however large the orders are.
        """
        shares = np.zeros(self.observed.n_items, np.float32)
        for item in cart.tolist():
            items, own = self._kept(Orders._shares, item)
            shares[items] += own
        return shares / max(1, len(cart))

    def _shares(self, item: int) -> Array:
        events, (starts, weights) = self.observed.events, self._baskets
        own = self._of_items.indices[slice(*self._of_items.indptr[item : item + 2])]
        own = own[np.diff(own, prepend=-1) > 0]
        own = own[np.argsort(-weights[own], kind="stable")[:_MOST_ORDERS]]
        sizes = starts[own + 1] - starts[own]
        votes = weights[own] / (weights[own] @ sizes + _PRIOR_LINES)
        sizes[sizes > _MOST_LINES] = 0
        sizes[sizes.cumsum() > _MOST_LINES] = 0
        lines = events.indices[ranges(starts[own], sizes)]
        return np.bincount(lines, votes.repeat(sizes), events.n_columns)

    @cached_property
    def chance_shares(self) -> Array:
        """(items,): the share in `together` that says nothing, for an item as popular as each."""
        starts, weights = self._baskets
        counts = self.observed.events.column_sums(np.repeat(weights, np.diff(starts)))
        return (CHANCE * counts / counts.sum() + _LEAST_SHARE / len(counts)).astype(np.float32)

    @cached_property
    def trend(self) -> Array:
        """(items,): the log of each item's count of the last weeks over that of the last months."""
        recent, slow = map(self.observed.events.column_sums, map(self.weights, _TREND_HALF_LIVES))
        return np.log((recent + _TREND_OFFSET) / (slow + _TREND_OFFSET)).astype(np.float32)

    def likeness(self, cart: Array) -> Array:
        """Return (items,): the greatest cosine of each item's features with a cart item's."""
        best = np.zeros(self.observed.n_items, np.float32)
        for item in cart.tolist() if self.observed.feature_weights.size else ():
            items, own = self._kept(Orders._cosines, item)
            best[items] = np.maximum(best[items], own)
        return best

    def _cosines(self, item: int) -> Array:
        own = self.observed.feature_weights.take(np.array([item]))
        holders = self._of_features.take(own.indices)
        return holders.column_sums(holders.values * own.values.repeat(holders.lengths))

    def _kept(self, count: Callable[["Orders", int], Array], item: int) -> Row:
        """`count(self, item)`, which is kept for other carts until the room is full."""
        if not (row := self._rows.get((count, item))):
            values = count(self, item).astype(np.float32)
            items = np.flatnonzero(values != 0)
            row = (slice(None), values) if 3 * len(items) > len(values) else (items, values[items])
            self._rows.add((count, item), row)
        return row

    @cached_property
    def _baskets(self) -> tuple[Array, Array]:
        """The offsets and weights of the orders; or of the histories, where orders say little."""
        starts, ages = self.starts, self.by_user.values
        if not self.are_baskets:
            lasts = self.by_user.indptr[1:][self.by_user.lengths > 0] - 1
            starts, ages = np.append(0, starts[lasts + 1]), ages[lasts]
        return starts, 0.5 ** (ages / _HALF_LIFE) * (np.diff(starts) + 2.0) ** _SIZE_POWER

    @cached_property
    def _of_items(self) -> CsrMatrix:
        """Items × `_baskets`, with no values."""
        events, sizes = self.observed.events, np.diff(self._baskets[0])
        baskets = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
        baskets = baskets[stable_order(events.indices)]
        return CsrMatrix(offsets(events.column_counts), baskets, baskets, len(sizes))

    @cached_property
    def _of_features(self) -> CsrMatrix:
        return self.observed.feature_weights.transposed()
