"""How the members' predictions become one rating and one ranking."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix

POPULARITY = "popularity"  # the one term that every model has
_LEAST_LIKELY = 1e-6
_POPULARITY_RANGE = 2.5  # in log odds, either way
_LEAST_RATING_FACTOR = 0.5  # that of the foot of the scale, and of any rating given below it


class MemberPrediction(NamedTuple):
    ratings: Array  # the expected rating of each pair
    likes: Array  # its probability of a level from `like_from` up


@dataclass(frozen=True)
class Blend:
    """The weights that combine the members and the terms. They are fitted on validation."""

    rating_weights: dict[str, float]  # of each rater's departure from the bias baseline
    popularity_slopes: dict[str, float]  # what each gains for a unit of `centred_popularity`
    mean_popularity: float
    ranking: dict[str, float]  # the weight of each ranker and each term
    repeat_ranking: dict[str, float] | None = None  # the same, for lists that may hold repeats
    rating_term_weights: dict[str, float] = field(default_factory=dict)
    like_power: float = 1.5  # β
    rating_slope: float = 0.0  # an input weighs this much more for each point of its rating ...
    rating_pivot: float = 0.0  # ... above this one
    half_life: float | None = None  # an input's weight halves for every this many newer ones ...
    memory: float = 0.0  # ... on its way down to this
    # A new user's scores lose this share of an anonymous visitor's, over their history's length.
    short_history_novelty: float = 0.0

    def centred_popularity(self, popularity: Array) -> Array:
        return (popularity - self.mean_popularity).clip(-_POPULARITY_RANGE, _POPULARITY_RANGE)

    def ratings(
        self, baseline: Array, predictions: Mapping[str, MemberPrediction], popularity: Array
    ) -> Array:
        """Return the baseline's ratings plus each rater's weighted departure from them."""
        centred = self.centred_popularity(popularity)
        shifts = (
            (self.rating_weights[name] + self.popularity_slopes[name] * centred)
            * (own.ratings - baseline)
            for name, own in predictions.items()
        )
        return sum(shifts, baseline)

    def likes(self, predictions: Mapping[str, MemberPrediction]) -> Array:
        """P(like), as the raters' weighted mean."""
        weights = np.array([self.rating_weights[n] + _LEAST_LIKELY for n in predictions], "f4")
        likes = np.array([own.likes for own in predictions.values()])
        return ((weights / weights.sum())[:, None] * likes).sum(0)

    def weighs_repeats(self, *, include_rated: bool) -> bool:
        """Whether such a list has the weights that were fitted for repeats."""
        return include_rated and bool(self.repeat_ranking)

    def ranking_weights(self, *, include_rated: bool) -> dict[str, float]:
        """Return the nonzero weights, for lists with or without the user's own items."""
        weights = (include_rated and self.repeat_ranking) or self.ranking
        return {name: weight for name, weight in weights.items() if weight}

    def scores(self, logits: Array, likes: Array | None) -> Array:
        """The log odds of being chosen, + β log P(like)."""
        return logits if likes is None else logits + np.float32(self.like_power) * log(likes)

    def rating_factors(self, ratings: Array) -> Array:
        """Return each interaction's weight as a ranker's input, by its rating, or else 1."""
        factors = 1 + np.float32(self.rating_slope) * (ratings - self.rating_pivot)
        return np.where(np.isnan(factors), 1, np.maximum(factors, _LEAST_RATING_FACTOR))

    def recency(self, histories: CsrMatrix) -> Array:
        """Return the weight of each interaction by its age in its history."""
        if self.half_life is None:
            return np.ones(histories.size, np.float32)
        return self.memory + (1 - self.memory) * 0.5 ** (histories.ages / self.half_life)


def log(likes: Array) -> Array:
    return np.log(np.maximum(likes, _LEAST_LIKELY))
