"""How much each item has been taken lately, at any moment."""

import math
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix

DAY = 86_400
_STEPS = 4  # moments in each half-life, ...
_MOST_CELLS = 1 << 25  # ... or as many as this allows
_HALF_LIVES = (1, 3, 7, 14, 30, 90, 365)  # days
_NEWEST_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Trend:
    """Counts that halve with age, as they stood at some moments and at the end of the entries."""

    moments: Array  # (S − 1,) Unix seconds, rising
    counts: Array  # (S, items): of the entries before each moment, and then of all

    @classmethod
    def of(cls, events: CsrMatrix, half_life: float, *, past: bool = True) -> "Trend":
        """`half_life` is in days. Without `past` it can only answer for the end."""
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
    def by_order(cls, events: CsrMatrix, half_life: float) -> "Trend":
        """Without dates, what ends a history is recent. `half_life` is in entries."""
        recency = 0.5 ** (events.mean_ages / half_life)
        counts = events.column_sums(events.strengths * recency / recency.mean())
        return cls(np.empty(0), counts.astype(np.float32)[None])

    def at(self, query_time: Array | None) -> Array:
        """(users, items), as of the last moment up to each of `query_time`. For None, (items,)."""
        if query_time is None or not len(self.moments):
            return self.counts[-1]
        return self.counts[(np.searchsorted(self.moments, query_time, side="right") - 1).clip(0)]


def best_half_life(events: CsrMatrix, offset: float) -> int:
    """The one whose counts, each plus `offset`, best foretell the items of the newest events."""
    assert events.times is not None
    ages = (np.quantile(events.times, 1 - _NEWEST_SHARE) - events.times) / DAY
    newest, older = events.column_sums(ages <= 0), (ages > 0) * events.strengths

    def likelihood(half_life: int) -> float:
        counts = events.column_sums(older * 0.5 ** (ages.clip(0) / half_life)) + offset
        return float(newest @ np.log(counts / counts.sum()))

    return max(reversed(_HALF_LIVES), key=likelihood)
