"""How the members' opinions become one rating and one ranking."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.rbm.tastes import Opinion

_LEAST_LIKELY = 1e-6
_FAME = 2.5  # in log odds, either way


@dataclass(frozen=True)
class Blend:
    weights: dict[str, float]  # of each rating member's departure from the bias baseline
    leans: dict[str, float]  # what each weight gains for a unit of the item's `fame`
    usual: float  # the popularity at which that is 0
    like_power: float = 1.5  # β
    trust: float = 1.0  # in the choice RBM, where 0 leaves popularity alone
    crowd: float = 0.0  # popularity added back, since what is widely chosen is more often liked
    slope: float = 0.0  # an input weighs this much more for each point of its rating ...
    pivot: float = 0.0  # ... above this one
    half_life: float | None = None  # an input's weight halves for every this many newer ones ...
    memory: float = 0.0  # ... on its way down to this

    def fame(self, popularity: Array) -> Array:
        return (popularity - self.usual).clip(-_FAME, _FAME)

    def ratings(self, baseline: Array, opinions: Mapping[str, Opinion], popularity: Array) -> Array:
        """A much-rated item has a well-trained column over users; a rare one is better as a row."""
        fame = self.fame(popularity)
        shifts = (
            (self.weights[name] + self.leans[name] * fame) * (own.ratings - baseline)
            for name, own in opinions.items()
        )
        return sum(shifts, baseline)

    def likes(self, opinions: Mapping[str, Opinion]) -> Array:
        """P(like), as the members' weighted mean."""
        weights = np.array([self.weights[name] + _LEAST_LIKELY for name in opinions], np.float32)
        return weights / weights.sum() @ np.array([own.likes for own in opinions.values()])

    def scores(self, logits: Array, likes: Array | None) -> Array:
        """The log odds of being chosen, + β log P(like)."""
        if likes is None:
            return logits
        return logits + np.float32(self.like_power) * np.log(likes.clip(_LEAST_LIKELY))

    def inputs(self, histories: Ratings, emphasis: Array | None) -> Array:
        """The weight of each entry as input to the choice RBM. `emphasis` replaces recency."""
        fondness = 1 + np.nan_to_num(np.float32(self.slope) * (histories.values - self.pivot))
        return fondness * (self.recency(histories) if emphasis is None else emphasis)

    def recency(self, histories: Ratings) -> Array:
        if self.half_life is None:
            return np.ones(histories.size, np.float32)
        newer = np.repeat(histories.indptr[1:], histories.lengths) - np.arange(histories.size) - 1
        return self.memory + (1 - self.memory) * 0.5 ** (newer / self.half_life)
