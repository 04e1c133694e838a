"""Matrix factorisation with biases, by alternating least squares (Zhou et al. 2008)."""

from dataclasses import dataclass

import numpy as np

from rbmrec_cli.baselines.fitting import Build, FitOptions, Fitted, Range, Settings, tuned
from rbmrec_cli.baselines.histories import as_scipy
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.model.scorer import PredictedRatings, Scorer, Users

_FACTORS, _SWEEPS = 12, 8
_BIAS_PENALTY = 3.0
_RANGES = {"penalty": Range([0.25, 0.4, 0.6, 0.85, 1.2, 1.7, 2.5, 4.0, 8.0], 0.85)}
_BLOCK_ROWS = 50_000  # whose equations are solved at once


@dataclass(frozen=True, eq=False)
class Als(Scorer):
    """A user's vector is solved for from their history, so that new users have one too."""

    items: Array  # (items, 1 + factors): a bias, and then the factors
    mean: float
    spread: float
    penalty: float

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings:
        known = _standardised(users.histories, self.mean, self.spread)
        own, items = _solved(known, self.items, self.penalty)[pairs.rows], self.items[pairs.indices]
        found = own[:, 0] + items[:, 0] + np.vecdot(own[:, 1:], items[:, 1:])
        return PredictedRatings((self.mean + self.spread * found).astype(np.float32))


def fit(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    return Fitted("als", *tuned(_builder, _RANGES, dataset, part, options, by_rmse=True))


def _builder(inputs: CsrMatrix) -> Build:
    values = inputs.rated().values
    mean, spread = float(values.mean(dtype=float)), float(values.std(dtype=float)) or 1.0
    by_user = _standardised(inputs, mean, spread)
    by_item = by_user.transposed()

    def build(settings: Settings) -> Als:
        penalty = settings["penalty"]
        users = np.random.default_rng(0).normal(0, 0.1, (inputs.n_rows, 1 + _FACTORS))
        items = _solved(by_item, users, penalty)
        for _ in range(_SWEEPS):
            items = _solved(by_item, _solved(by_user, items, penalty), penalty)
        return Als(items, mean, spread, penalty)

    return build


def _standardised(ratings: CsrMatrix, mean: float, spread: float) -> CsrMatrix:
    rated = ratings.distinct().rated()
    return rated.with_values((rated.values - mean) / spread)


def _solved(ratings: CsrMatrix, columns: Array, penalty: float) -> Array:
    """Return each row's bias and factors, by ridge regression on those of its `columns`.

    The factors' penalty grows with the root of the row's length.
    """
    inputs = np.column_stack([np.ones(len(columns)), columns[:, 1:]]).astype(np.float32)
    upper, diagonal = np.triu_indices(1 + _FACTORS), np.arange(1 + _FACTORS)
    products, found = inputs[:, upper[0]] * inputs[:, upper[1]], []
    for rows in np.array_split(np.arange(ratings.n_rows), ratings.n_rows // _BLOCK_ROWS + 1):
        own = ratings if len(rows) == ratings.n_rows else ratings.take(rows)
        grams = np.empty((len(rows), 1 + _FACTORS, 1 + _FACTORS))
        sums = as_scipy(own.with_values(np.ones(own.size, np.float32)), np.float32) @ products
        grams[:, upper[0], upper[1]] = grams[:, upper[1], upper[0]] = sums
        factor_penalties = penalty * np.sqrt(own.lengths + 25)[:, None]
        grams[:, diagonal, diagonal] += np.where(diagonal, factor_penalties, _BIAS_PENALTY)
        residuals = own.with_values(own.values - columns[:, 0][own.indices])
        targets = as_scipy(residuals, np.float32) @ inputs
        found.append(np.linalg.solve(grams, targets[..., None])[..., 0])
    return np.vstack(found)
