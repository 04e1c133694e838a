"""Lists of recommendations, for a block of users at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.ratings import Array
from rbmrec_cli.rbm.model import ModelScorer
from rbmrec_cli.scoring.scorer import Candidates, Users
from rbmrec_cli.serving.reasons import effects
from rbmrec_cli.serving.results import Reason, Recommendation

DIGITS = 4
_REASONS = 3
_FULL_NOVELTY = 0.9  # the share of popularity taken off at most. The rest still breaks ties


def rounded(values: Array) -> list[float]:
    """Without the digits that are only float32's rounding."""
    return values.astype(float).round(DIGITS).tolist()


@dataclass(frozen=True, eq=False)
class Lister:
    scorer: ModelScorer
    catalogue: Catalogue
    top: int
    allowed: Array
    novelty: float
    include_rated: bool
    explain: bool

    def lists(self, users: Users, ids: Sequence[str | None]) -> list[Recommendation]:
        scorer, catalogue = self.scorer, self.catalogue
        offsets = -_FULL_NOVELTY * self.novelty * (scorer.popularity - scorer.popularity.min())
        offsets = np.where(self.allowed, offsets, -np.inf).astype(np.float32)
        lists = scorer.rank(users, self.top, Candidates(offsets, self.include_rated))
        pairs = lists.pairs(len(catalogue))
        forecast = scorer.predict(users, pairs)
        stars = rounded(forecast.ratings) if forecast else [None] * pairs.size
        rows, places = (index.tolist() for index in lists.filled.nonzero())
        items, scores = pairs.indices.tolist(), rounded(pairs.values)
        names = {item: (catalogue.ids[item], catalogue.label(item)) for item in set(items)}
        found = [
            Recommendation(ids[row], place + 1, *names[item], score, rating)
            for row, place, item, score, rating in zip(
                rows, places, items, scores, stars, strict=True
            )
        ]
        if not self.explain:
            return found
        reasons = (
            because
            for row, span in enumerate(pairs.spans())
            for because in self._reasons(users.take(np.array([row])), pairs.indices[span])
        )
        return [replace(it, because=because) for it, because in zip(found, reasons, strict=True)]

    def _reasons(self, user: Users, items: Array) -> list[tuple[Reason, ...]]:
        if not len(items):
            return []
        positions, gains = effects(self.scorer, user, items)
        rated, stars = user.histories.indices[positions], rounded(user.histories.values[positions])

        def reason(at: int, gain: float) -> Reason:
            rating = None if np.isnan(stars[at]) else stars[at]
            return Reason(
                self.catalogue.ids[rated[at]], self.catalogue.label(rated[at]), rating, gain
            )

        return [
            tuple(
                reason(at, gain)
                for best in [np.argsort(-own, kind="stable")[:_REASONS]]
                for at, gain in zip(best, rounded(own[best]), strict=True)
                if gain > 0
            )
            for own in gains.T
        ]
