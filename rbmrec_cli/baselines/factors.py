"""What the two learned baselines have in common: a rating is a dot product of two vectors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.scorer import UNRATED, Candidates, PredictedRatings, Scorer, Users


@dataclass(frozen=True)
class Standard:
    """Ratings in units of their spread, so that one step length suits every scale."""

    zero: float
    unit: float

    @classmethod
    def of(cls, ratings: CsrMatrix, mean_at: float = 0.0) -> "Standard":
        values = ratings.rated().values.astype(float)
        unit = float(values.std()) or 1.0
        return cls(float(values.mean()) - mean_at * unit, unit)

    def encode(self, ratings: CsrMatrix) -> CsrMatrix:
        rated = ratings.rated()
        return rated.with_values((rated.values - self.zero) / self.unit)


@dataclass(frozen=True, eq=False)
class Factors(Scorer, ABC):
    standard: Standard
    items: Array  # (items, factors)

    @abstractmethod
    def embed(self, histories: CsrMatrix) -> Array:
        """(users, factors), from standardised ratings."""

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings:
        dots = MatrixOps().pair_dots(pairs, self._vectors(users)[:, None], self.items[:, None], 1)
        return PredictedRatings(self.standard.zero + dots[:, 0])

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        scores = self._vectors(users) @ self.items.T + np.float32(self.standard.zero)
        return candidates.best(scores, users, top)

    def _vectors(self, users: Users) -> Array:
        vectors = self.embed(self.standard.encode(users.histories))
        return (self.standard.unit * vectors).astype(np.float32)
