"""The orders in a log, and what they say about which items go together."""

from dataclasses import dataclass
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
_MOST_ORDERS, _MOST_LINES = 1000, 100_000  # that are read for one item, and for one cart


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
        events, (starts, weights) = self.observed.events, self._baskets
        found, votes = [np.empty(0, np.int32)], [np.empty(0)]
        for item in cart.tolist():
            own = self._of_items.indices[slice(*self._of_items.indptr[item : item + 2])]
            own = own[np.diff(own, prepend=-1) > 0]
            if len(own) > _MOST_ORDERS:
                own = own[np.argpartition(-weights[own], _MOST_ORDERS)[:_MOST_ORDERS]]
            lines = weights[own] @ (starts[own + 1] - starts[own])
            found.append(own)
            votes.append(weights[own] / (lines + _PRIOR_LINES) / len(cart))
        orders, places = np.unique(np.concatenate(found), return_inverse=True)
        shares = np.bincount(places, np.concatenate(votes))
        best = np.argsort(-shares, kind="stable")
        sizes = starts[orders[best] + 1] - starts[orders[best]]
        sizes[sizes > _MOST_LINES] = 0
        sizes[sizes.cumsum() > _MOST_LINES] = 0
        lines = events.indices[ranges(starts[orders[best]], sizes)]
        return np.bincount(lines, shares[best].repeat(sizes), events.n_columns)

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
        own, best = self.observed.feature_weights.take(cart), np.zeros(self.observed.n_items)
        for span in own.spans() if own.size else ():
            holders = self._of_features.take(own.indices[span])
            products = holders.values * own.values[span].repeat(holders.lengths)
            np.maximum(best, holders.column_sums(products), out=best)
        return best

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
