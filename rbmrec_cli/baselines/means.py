"""One number for every rating, for each user's, or for each item's."""

from dataclasses import dataclass

import numpy as np

from rbmrec_cli.baselines.order import Order
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, PredictedRatings, Scorer, Users


def overall_mean(ratings: CsrMatrix) -> float:
    return float(np.nanmean(ratings.values, dtype=np.float64))


@dataclass(frozen=True)
class Constant(Scorer):
    value: float

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings:
        return PredictedRatings(np.full(pairs.size, self.value, np.float32))


class UserMean(Scorer):
    def __init__(self, inputs: CsrMatrix) -> None:
        self.overall = overall_mean(inputs)

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings:
        rated = users.histories.rated()
        means = _means(rated.row_sums(rated.values), rated.lengths, self.overall)
        return PredictedRatings(means[pairs.rows])


class ItemMean(Scorer):
    def __init__(self, inputs: CsrMatrix) -> None:
        rated = inputs.rated()
        sums = rated.column_sums(rated.values)
        self.means = _means(sums, rated.column_counts, overall_mean(rated))
        self.order = Order(self.means)

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings:
        return PredictedRatings(self.means[pairs.indices])

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        return self.order.lists(users, top, candidates)


def _means(sums: Array, counts: Array, otherwise: float) -> Array:
    return np.where(counts > 0, sums / counts.clip(1), otherwise).astype(np.float32)
