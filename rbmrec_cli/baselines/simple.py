"""The baselines that need only means and totals."""

from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.bias import Bias
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, PredictedRatings, Scorer, Users


class Order:
    """One order of the items for every user: by falling score, and then by index."""

    def __init__(self, scores: Array) -> None:
        self.scores = scores.astype(np.float32)
        self.items = np.argsort(-self.scores, kind="stable")
        self.places = np.argsort(self.items)

    def lists(self, users: Users, top: int, candidates: Candidates) -> Lists:
        """Return each user's list. Only as much of the order is read as a list can reach."""
        order = self if candidates.offsets is None else Order(candidates.added_to(self.scores))
        skip = candidates.skipped(users)
        head = order.items[: top + int(skip.lengths.max(initial=0))]
        scores, places = np.tile(order.scores[head], (len(users), 1)), order.places[skip.indices]
        within = places < len(head)
        scores[skip.rows[within], places[within]] = -np.inf
        return Lists.ranked(np.broadcast_to(head, scores.shape), scores, top)


class Popular(Scorer):
    """The items that most users chose, whatever they rated them."""

    def __init__(self, inputs: CsrMatrix) -> None:
        self.order = Order(inputs.column_counts)

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        return self.order.lists(users, top, candidates)


def overall_mean(ratings: CsrMatrix) -> float:
    return float(np.nanmean(ratings.values, dtype=np.float64))


@dataclass(frozen=True)
class Constant(Scorer):
    """One rating for every pair."""

    value: float

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings:
        return PredictedRatings(np.full(pairs.size, self.value, np.float32))


class UserMean(Scorer):
    """The mean of the user's ratings."""

    def __init__(self, inputs: CsrMatrix) -> None:
        self.overall = overall_mean(inputs)

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings:
        rated = users.histories.rated()
        means = _means(rated.row_sums(rated.values), rated.lengths, self.overall)
        return PredictedRatings(means[pairs.rows])


class ItemMean(Scorer):
    """The mean of the item's ratings."""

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


class BiasScorer(Scorer):
    """The overall mean, plus a shrunk bias for the user and one for the item."""

    def __init__(self, bias: Bias) -> None:
        self.bias, self.order = bias, Order(bias.items)

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings:
        return PredictedRatings(self.bias.predict(self.bias.users(users.histories), pairs))

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        lists = self.order.lists(users, top, candidates)
        return Lists(lists.items, lists.scores + self.bias.users(users.histories)[:, None])
