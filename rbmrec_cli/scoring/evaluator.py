"""The one evaluator. A scorer sees the ratings before a split, and never the split itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.scoring import metrics
from rbmrec_cli.scoring.lists import NOTHING
from rbmrec_cli.scoring.metrics import PerUser
from rbmrec_cli.scoring.scorer import Scorer, Users, blocks

TOP = 10
Metrics = dict[str, float | None]


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a scorer predicted for the held-out ratings."""

    ratings: Array | None  # one for each held-out rating
    likes: Array | None  # the same, as P(like), from a model that only says yes or no
    items: Array | None  # (users, top); NOTHING for a user with nothing to find


@dataclass(frozen=True, eq=False)
class Scores:
    metrics: Metrics  # every metric, None where it does not apply
    per_user: dict[str, PerUser]


@dataclass(frozen=True, eq=False)
class Evaluator:
    users: Users  # those with a held-out rating, and their ratings before the split
    held_out: Ratings  # a row for each of them
    scale: Scale | None

    @classmethod
    def of(cls, dataset: Dataset, part: Part, limit: int | None = None) -> "Evaluator":
        """The evaluator of one part: of all its users, or of a fixed sample of at most `limit`."""
        held_out = dataset.part(part)
        indices = np.flatnonzero(held_out.lengths)
        indices = indices[_sample(len(indices), limit)]
        before = dataset.parts[dataset.ratings.positions(indices)] < part
        histories = dataset.ratings.take(indices).where(before)
        return cls(Users(indices, histories), held_out.take(indices), dataset.scale)

    @cached_property
    def rated(self) -> Ratings:
        return self.held_out.rated()

    @cached_property
    def relevant(self) -> Ratings:
        """What a list should find: the likes, or all of implicit data."""
        held_out = self.held_out
        return held_out.where(held_out.values >= self.scale.like_from) if self.scale else held_out

    def evaluate(self, scorer: Scorer, top: int = TOP) -> Scores:
        return self.score(self.predict(scorer, top), top)

    def predict(self, scorer: Scorer, top: int = TOP) -> Predictions:
        ratings, likes = self.predict_ratings(scorer)
        return Predictions(ratings, likes, self.lists(scorer, top))

    def predict_ratings(self, scorer: Scorer) -> tuple[Array | None, Array | None]:
        """Each held-out rating as predicted, and its P(like) if the scorer is binary."""
        forecasts = []
        for rows in blocks(len(self.users), self.rated.n_columns) if self.scale else ():
            pairs = self.rated.take(rows)
            blank = pairs.with_values(np.full(pairs.size, np.nan))
            forecasts.append(scorer.predict(self.users.take(rows), blank))
        answered = [forecast for forecast in forecasts if forecast is not None]
        if not answered or not self.scale:
            return None, None
        ratings = np.concatenate([forecast.ratings for forecast in answered])
        likes = [forecast.likes for forecast in answered if forecast.likes is not None]
        return ratings.clip(self.scale.low, self.scale.high), np.hstack(likes) if likes else None

    def lists(self, scorer: Scorer, top: int = TOP) -> Array | None:
        seekers, width = np.flatnonzero(self.relevant.lengths), self.relevant.n_columns
        items = np.full((len(self.users), min(top, width)), NOTHING, np.int32)
        for rows in blocks(len(seekers), width, top):
            lists = scorer.rank(self.users.take(seekers[rows]), top)
            if lists is None:
                return None
            items[seekers[rows]] = lists.items
        return items if len(seekers) else None

    def score(self, predictions: Predictions, top: int = TOP) -> Scores:
        values: Metrics = dict.fromkeys(metrics.metric_names(top))
        per_user: dict[str, PerUser] = {}
        if self.scale and predictions.ratings is not None:
            middle = self.scale.middle
            yes = (
                predictions.ratings >= middle
                if predictions.likes is None
                else predictions.likes >= 0.5
            )
            wrong_side = yes != (self.rated.values >= middle)
            per_user |= metrics.rating_metrics(self.rated, predictions.ratings, wrong_side)
        if predictions.items is not None:
            per_user |= metrics.ranking_metrics(predictions.items, self.relevant, top)
            values[f"coverage@{top}"] = metrics.coverage(
                predictions.items[:, :top], self.rated.n_columns
            )
        return Scores(values | {name: tally.value() for name, tally in per_user.items()}, per_user)


def _sample(count: int, limit: int | None) -> Array:
    """Evenly spread positions. No generator is involved, so the sample never changes."""
    size = min(count, limit or count)
    return np.arange(size) * count // max(1, size)
