"""What item features and the order of a history add to a predicted rating.

Their constants were tuned on the validation parts of MovieLens 1M and latest-small.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.imputation import ridge_predictions
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.terms.base import RatingTerm, as_tensors, from_tensors


class ItemPrior(RatingTerm):
    """The bias that an item's features suggest, for as long as it has few ratings of its own."""

    name = "item_prior"

    @classmethod
    def of(cls, observed: Observed) -> Self | None:
        return cls({"ratings": 5}) if observed.feature_weights.size else None

    def bind(self, observed: Observed, ops: MatrixOps) -> Self:
        assert observed.bias
        counts, worth = observed.pairs.column_counts, self.constants["ratings"]
        priors = ridge_predictions(observed.bias.items[:, None], observed, ops)[:, 0]
        return replace(self, bound={"shifts": (priors * worth / (counts + worth)).astype("f4")})

    def shifts(self, query: Query, pairs: CsrMatrix) -> Array:
        return self.bound["shifts"][pairs.indices]


class FeatureBias(RatingTerm):
    """The mean of the user's residuals, each weighed by its item's cosine with the one asked."""

    name = "feature_bias"

    @classmethod
    def of(cls, observed: Observed) -> Self | None:
        return cls({"shrink": 3}) if observed.feature_weights.size else None

    def bind(self, observed: Observed, ops: MatrixOps) -> Self:
        return replace(self, bound=as_tensors(observed.feature_weights))

    def shifts(self, query: Query, pairs: CsrMatrix) -> Array:
        x, residuals = from_tensors(self.bound, _ANY_FEATURE), query.residuals
        had, scored = x.take(residuals.indices), x.take(pairs.indices)
        # Both sums go through (user, feature), so their cost follows the interactions.
        width = 1 + max(it.indices.max(initial=0) for it in (had, scored))
        keys = np.append(_keys(residuals, had, width), _keys(pairs, scored, width))
        if (cells := len(query) * int(width)) > _DENSE * len(keys):
            cells, keys = len(keys), np.unique(keys, return_inverse=True)[1]
        places, found = np.split(keys, [had.size])
        total, weight = (
            scored.row_sums(scored.values * np.bincount(places, values, cells)[found])
            for values in (had.values * residuals.values.repeat(had.lengths), had.values)
        )
        return (total / (weight + self.constants["shrink"])).astype(np.float32)


class Drift(RatingTerm):
    """The mean of the user's residuals, the newest weighing most."""

    name = "drift"

    @classmethod
    def of(cls, observed: Observed) -> Self | None:
        return (
            cls({"half_life": 15, "shrink": 2})
            if observed.ordered and observed.sequential
            else None
        )

    def shifts(self, query: Query, pairs: CsrMatrix) -> Array:
        residuals = query.residuals
        weights = 0.5 ** (residuals.mean_ages / self.constants["half_life"])
        totals = residuals.row_sums(weights * residuals.values)
        means = totals / (residuals.row_sums(weights) + self.constants["shrink"])
        return means.astype(np.float32).repeat(pairs.lengths)


_ANY_FEATURE = 2**31  # a width that no catalogue's features pass
_DENSE = 32  # cells for each value, below which adding up in place is quicker than sorting


def _keys(pairs: CsrMatrix, features: CsrMatrix, width: int) -> Array:
    """A number for the user and feature of each entry of `features`, which has a row per pair."""
    return pairs.rows.repeat(features.lengths) * np.int64(width) + features.indices
