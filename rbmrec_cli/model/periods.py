"""Each item's recent counts, period by period. The next RBM's visible biases follow them.

Periods hold equal numbers of interactions, so they are short where a log is busy, and one set of
half-lives suits three months of films and sixteen years of music. Without dates, what ends a
history is recent.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets, stable_order

# Tuned on the earlier cuts of MovieTweetings, Amazon Music and Online Retail.
_PERIODS = 256  # at most: interactions with one time share a period
_HALF_LIVES = (1.5, 6, 24, 96)  # in periods
DECAYS = (0.5 ** (1 / np.array(_HALF_LIVES))).astype(np.float32)  # (M,)
OFFSET = 0.3  # added to a count before its log is taken

_MOST_CELLS = 1 << 24  # of the counts that are kept for queries about the past


class RecentLogs(NamedTuple):
    """log(offset + recent count), at some moments and at the end of the data."""

    moments: Array  # (S − 1,) Unix seconds, rising
    logs: Array  # (S, M, items): of the interactions before each moment, and then of all


@dataclass(frozen=True, eq=False)
class Periods:
    starts: Array  # (P,) the time at which each period begins
    of_events: Array  # (interactions,) the period of each
    counts: CsrMatrix  # items × periods
    by_period: CsrMatrix  # its transpose

    @classmethod
    def of(cls, events: CsrMatrix, times: Array) -> "Periods":
        """Divide `events` by their `times`. With only one period, nothing is counted."""
        starts = np.unique(np.sort(times)[np.arange(_PERIODS) * len(times) // _PERIODS])
        periods = (np.searchsorted(starts, times, side="right") - 1).astype(np.int32)
        strengths, shape = events.strengths * (len(starts) > 1), (len(starts), events.n_columns)
        if events.weights is None and len(starts) > 1:
            by_period = CsrMatrix.counted(periods, events.indices, shape)
        else:
            by_period = CsrMatrix.summed(periods, events.indices, strengths, shape)
        return cls(starts, periods, by_period.transposed(), by_period)

    def own_logs(self, items: Array) -> Array:
        """Return (interactions, M): the logs of each one's item, before its own period."""
        order = stable_order(self.of_events)
        bounds = offsets(np.bincount(self.of_events))
        found = np.empty((len(items), len(DECAYS)), np.float32)
        for start, stop, counts in zip(bounds, bounds[1:], self._running_counts(), strict=False):
            found[order[start:stop]] = counts.take(items[order[start:stop]], 1).T
        return np.log(found, out=found)

    def recent_logs(self, *, past: bool) -> RecentLogs:
        """Return the logs at the end, and with `past` before as many periods as memory allows."""
        count = len(self.starts)
        stride = -(-count * len(DECAYS) * self.counts.n_rows // _MOST_CELLS)
        kept = range(0, count if past else 0, stride)
        running = enumerate(self._running_counts())
        logs = [np.log(counts) for period, counts in running if period in kept or period == count]
        return RecentLogs(self.starts[list(kept)], np.array(logs))

    def _running_counts(self) -> Iterator[Array]:
        """Yield (M, items), the offset plus the counts before each period and then after all.

        It is the same array each time.
        """
        by_period, decays = self.by_period, DECAYS[:, None]
        counts = np.full((len(DECAYS), self.counts.n_rows), OFFSET, np.float32)
        for span in by_period.spans():
            yield counts
            counts *= decays
            counts += (1 - decays) * np.float32(OFFSET)
            for own in counts:
                np.add.at(own, by_period.indices[span], by_period.values[span])
        yield counts


def moment_of(moments: Array, query_time: Array | None) -> Array | int:
    """Return each query's row in a table of some moments and the end: the last that it may know."""
    if query_time is None or not len(moments):
        return -1
    return (np.searchsorted(moments, query_time, side="right") - 1).clip(0)
