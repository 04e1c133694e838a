"""The rating scale of a dataset."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.ordering import tally

MAX_LEVELS = 21  # 0 to 10 in halves; a scale with more distinct values counts as continuous


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    middle: float  # 3 stars in 5: `like_error` counts a like from here up
    like_from: float  # 4 stars in 5: a held-out rating is relevant from here up

    @property
    def floor(self) -> float:
        """The lowest rating that someone could give: 3s, 4s and 5s are on a scale from 1."""
        return min(self.low, max(self.high / 5, 1) if self.high > 1 else self.high / 5)

    def is_far(self, ratings: Any) -> Any:
        """Whether a rating, or each of an array, is too far off this scale to belong to it."""
        slack = (self.high - self.floor) / 2
        return (ratings < self.floor - slack) | (ratings > self.high + slack)

    @classmethod
    def of(cls, values: Array, like_from: float | None = None) -> "Scale | None":
        """The scale that `values` lie on, or None if nothing is rated."""
        levels = tally(values)[0]
        if not len(levels):
            return None
        low, high = float(levels[0]), float(levels[-1])
        floor = cls(low, high, high, high).floor
        step = next((s for s in (1.0, 0.5) if not (levels % s).any()), None)

        def at(share: float) -> float:
            value = floor + share * (high - floor)
            return min(high, float(np.ceil(value / step) * step) + 0) if step else value

        return cls(low, high, at(0.5), at(0.75) if like_from is None else like_from)
