"""How often a user has chosen each item before."""

from dataclasses import replace
from typing import Self

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.terms.base import RankingTerm, arsinh_logits
from rbmrec_cli.model.terms.trend import DAY


class Repeats(RankingTerm):
    """arsinh(the user's own recent count of an item · √(the item's repeat rate) / unit)"""

    name, weight = "repeats", 1.0

    @classmethod
    def of(cls, observed: Observed) -> Self | None:
        return cls({"half_life": 180, "unit": 0.5}) if observed.repeats else None

    def bind(self, observed: Observed, ops: MatrixOps) -> Self:
        bound, times = (
            {"rates": repeat_rates(observed.events, observed.pairs)},
            observed.events.times,
        )
        if observed.has_dates and times is not None:
            bound["end"] = times.max(keepdims=True)
        return replace(self, bound=bound)

    def logits(self, query: Query) -> Logits:
        query_time = (
            query.users.query_time if query.users.query_time is not None else self.bound.get("end")
        )
        counts = own_counts(query.events, query_time, self.constants["half_life"])
        rates = self.bound["rates"][counts.indices]
        return arsinh_logits(counts, counts.values * np.sqrt(rates) / self.constants["unit"])


def own_counts(
    histories: CsrMatrix, query_time: Array | float | None, half_life: float
) -> CsrMatrix:
    """Count each user's interactions with each item, as users × items.

    Args:
        histories: A row for each user.
        query_time: The time of the request, for each user or for all. With None, nothing decays.
        half_life: The age in days at which an interaction counts half.
    """
    weights, rows = histories.strengths.astype(float), histories.rows
    if query_time is not None and histories.times is not None:
        ages = np.broadcast_to(query_time, histories.n_rows)[rows] - histories.times
        weights *= 0.5 ** (ages.clip(0) / (half_life * DAY))
    return CsrMatrix.summed(
        rows, histories.indices, weights, (histories.n_rows, histories.n_columns)
    )


def repeat_rates(events: CsrMatrix, pairs: CsrMatrix) -> Array:
    """Return each item's repeats per user who has chosen it, smoothed to stay above 0."""
    users = pairs.column_counts
    return ((events.column_counts - users + 1) / (users + 3)).astype(np.float32)
