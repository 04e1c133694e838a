"""Each item's recent popularity, at any moment."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.periods import moment_of
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.terms.base import RankingTerm

DAY = 86_400
_STEPS = 4  # moments in each half-life, ...
_MOST_CELLS = 1 << 25  # ... or as many as this allows
_HALF_LIVES = (1, 3, 7, 14, 30, 90, 365)  # days
_NEWEST_SHARE = 0.05


class Trend(RankingTerm):
    """log(an item's recent count + offset) − log(its whole count + prior)

    With dates, the half-life is in days. With order alone, it is in places of a history.
    """

    name, weight = "trend", 0.3

    @classmethod
    def of(cls, observed: Observed) -> Self | None:
        if observed.has_dates:
            half_life = best_half_life(observed.events, offset := 0.3)
            return cls({"half_life": half_life, "offset": offset, "prior": 3})
        return cls({"half_life": 1.5, "offset": 3, "prior": 3}) if observed.ordered else None

    def bind(self, observed: Observed, ops: MatrixOps) -> Self:
        events, half_life = observed.events, self.constants["half_life"]
        if observed.has_dates:
            recent = RecentCounts.of(events, half_life, past=observed.asks_about_past)
        else:
            recent = RecentCounts.by_order(events, half_life)
        logs = np.log(recent.counts + np.float32(self.constants["offset"]))
        logs -= np.log(events.column_sums(events.strengths) + self.constants["prior"]).astype("f4")
        return replace(self, bound={"moments": recent.moments, "logs": logs})

    def logits(self, query: Query) -> Logits:
        moments, logs = (np.asarray(self.bound[name]) for name in ("moments", "logs"))
        return Logits(RecentCounts(moments, logs).at(query.users.query_time))


@dataclass(frozen=True, eq=False)
class RecentCounts:
    """Counts that halve with age, at some moments and at the end of the data."""

    moments: Array  # (S − 1,) Unix seconds, rising
    counts: Array  # (S, items): of the interactions before each moment, and then of all

    @classmethod
    def of(cls, events: CsrMatrix, half_life: float, *, past: bool = True) -> "RecentCounts":
        """Count with a `half_life` in days. Without `past`, only the end is kept."""
        assert events.times is not None
        times, seconds, width = events.times, half_life * DAY, events.n_columns
        start, end = times.min(), times.max()
        step = max(seconds / _STEPS, (end - start) * width / _MOST_CELLS)
        moments = start + step * np.arange(math.floor((end - start) / step) + 1 if past else 0)
        ends, rows = np.append(moments, end), np.searchsorted(moments, times, side="right")
        weights = events.strengths * 0.5 ** ((ends[rows] - times) / seconds)
        counts = np.bincount(rows * width + events.indices, weights, len(ends) * width)
        counts = counts.reshape(len(ends), width)
        for row, gap in enumerate(np.diff(ends), 1):
            counts[row] += 0.5 ** (gap / seconds) * counts[row - 1]
        return cls(moments, counts.astype(np.float32))

    @classmethod
    def by_order(cls, events: CsrMatrix, half_life: float) -> "RecentCounts":
        """Without dates, what ends a history is recent. `half_life` is in interactions."""
        recency = 0.5 ** (events.mean_ages / half_life)
        counts = events.column_sums(events.strengths * recency / recency.mean())
        return cls(np.empty(0), counts.astype(np.float32)[None])

    def at(self, query_time: Array | None) -> Array:
        """(users, items), as of the last moment up to each of `query_time`. For None, (items,)."""
        return self.counts[moment_of(self.moments, query_time)]


def best_half_life(events: CsrMatrix, offset: float) -> int:
    """Return the half-life whose counts, plus `offset`, best predict the newest events."""
    assert events.times is not None
    ages = (np.quantile(events.times, 1 - _NEWEST_SHARE) - events.times) / DAY
    newest, older = events.column_sums(ages <= 0), (ages > 0) * events.strengths

    def likelihood(half_life: int) -> float:
        counts = events.column_sums(older * 0.5 ** (ages.clip(0) / half_life)) + offset
        return float(newest @ np.log(counts / counts.sum()))

    return max(reversed(_HALF_LIVES), key=likelihood)
