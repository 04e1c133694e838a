"""A mean plus a bias per user and per item: a baseline, and the rating RBMs' starting point."""

from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix

Shrink = tuple[float, float]  # the ratings' worth of "no bias" added to each user and each item
DEFAULT_SHRINK = (5.0, 5.0)
_SHRINKS = (0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 15.0, 30.0, 100.0, 1000.0)
_ENOUGH_TO_TUNE = 200
_SWEEPS = 5


@dataclass(frozen=True, eq=False)
class Bias:
    mean: float
    items: Array
    shrink: Shrink

    @classmethod
    def fit(
        cls, ratings: CsrMatrix, shrink: Shrink = DEFAULT_SHRINK, valid: CsrMatrix | None = None
    ) -> "Bias":
        """Fit the biases by ridge regression, alternating between items and users.

        Args:
            ratings: The training ratings, users × items.
            shrink: The regularisation of the users' and the items' biases.
            valid: If given, each half-step takes the shrinkage that predicts these ratings best.
        """
        rated, valid = ratings.rated(), valid and valid.rated()
        mean = float(rated.values.mean(dtype=np.float64))
        rated = replace(rated, indices=rated.indices.astype(np.intp))  # or each pass would cast
        sums = rated.row_sums, rated.column_sums
        counts, shrinks = (rated.lengths, rated.column_counts), list(shrink)
        totals = [add_up(rated.values - mean) for add_up in sums]
        biases = [np.zeros(rated.n_rows), np.zeros(rated.n_columns)]
        for side, other in [(1, 0), (0, 1)] * _SWEEPS:
            theirs = biases[1].take(rated.indices) if other else biases[0].repeat(rated.lengths)
            left = totals[side] - sums[side](theirs)
            if valid and valid.size >= _ENOUGH_TO_TUNE:
                at = valid.rows, valid.indices
                wanted = valid.values - mean - biases[other][at[other]]
                shrinks[side] = _best_shrink(left[at[side]], counts[side][at[side]], wanted)
            biases[side] = left / (counts[side] + shrinks[side])
        return cls(mean, biases[1].astype(np.float32), (shrinks[0], shrinks[1]))

    def users(self, histories: CsrMatrix) -> Array:
        """Return the global mean plus each history's user bias, as (users,)."""
        rated = histories.rated()
        left = rated.values - self.items[rated.indices] - np.float32(self.mean)
        return (self.mean + rated.row_sums(left) / (rated.lengths + self.shrink[0])).astype("f4")

    def predict(self, users: Array, pairs: CsrMatrix) -> Array:
        """Return the rating of each of `pairs`, given the result of `Bias.users` for its rows."""
        return users.repeat(pairs.lengths) + self.items[pairs.indices]


def _best_shrink(totals: Array, counts: Array, wanted: Array) -> float:
    return min(_SHRINKS, key=lambda shrink: np.square(totals / (counts + shrink) - wanted).sum())
