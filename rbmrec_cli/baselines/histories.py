"""Histories as weighted sparse matrices, and their products."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from rbmrec_cli.baselines.fitting import Range, Settings
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset

RECENCY_RANGES = {
    "half_life": Range([2.0**power for power in range(-1, 9)], 8.0),
    "floor": Range([0.0, 0.01, 0.03, 0.1, 0.3, 1.0], 0.1),
}
_TIE_BREAK = 1e-6  # the score of the most popular item to an empty history


def is_sequential(dataset: Dataset) -> bool:
    """Return whether the held-out interactions come later than the training ones."""
    return dataset.split_method in ("latest", "time", "leave-one-out")


@dataclass(frozen=True)
class Recency:
    """How much more a user's recent interactions weigh."""

    half_life: float = 1.0  # a weight halves for every this many newer interactions ...
    floor: float = 1.0  # ... on its way down to this

    @classmethod
    def of(cls, settings: Settings) -> "Recency":
        return cls(**{name: settings[name] for name in RECENCY_RANGES if name in settings})

    def weighted(self, histories: CsrMatrix) -> CsrMatrix:
        """Return each pair once, with its weight as value. A basket's items have one age."""
        own = choices(histories)
        if self.floor == 1:
            return own
        newer, basket = own.basket_ages
        decay = 0.5 ** ((newer + (basket - 1) / 2) / self.half_life)
        return own.with_values(own.values * (self.floor + (1 - self.floor) * decay))


def choices(ratings: CsrMatrix) -> CsrMatrix:
    """Return each pair once, with the strength of its interactions as its value."""
    distinct = ratings.distinct()
    return distinct.with_values(distinct.strengths)


def tie_break(inputs: CsrMatrix) -> Array:
    """Return tiny scores that put otherwise equal items in order of popularity."""
    counts = inputs.column_counts
    return (_TIE_BREAK * counts / counts.max(initial=1)).astype(np.float32)


def product(left: CsrMatrix, right: CsrMatrix) -> Array:
    """Return left @ right as a dense array."""
    return (as_scipy(left) @ as_scipy(right)).astype(np.float32).toarray()


def sparse_product(left: CsrMatrix, right: CsrMatrix) -> CsrMatrix:
    """Return left @ right, with each row in order of column."""
    found = (as_scipy(left) @ as_scipy(right)).sorted_indices()
    indptr, indices = found.indptr.astype(np.int64), found.indices.astype(np.int32)
    return CsrMatrix(indptr, indices, found.data.astype(np.float32), right.n_columns)


def as_scipy(matrix: CsrMatrix, dtype: type = float) -> Any:
    values: Array = matrix.values.astype(dtype)
    return csr_array((values, matrix.indices, matrix.indptr), (matrix.n_rows, matrix.n_columns))
