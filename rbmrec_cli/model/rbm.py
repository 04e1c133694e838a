"""One trained RBM, and its upward pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.matrix_ops import MatrixOps


class Weights(NamedTuple):
    """NumPy arrays, or tensors while PyTorch trains them."""

    w: Any  # (columns, G, H). A rating RBM has G = F + 1, the last being D; a choice RBM has 1
    b: Any  # (columns, levels), with one level in a choice RBM
    c: Any  # (H,)

    def map(self, function: Callable[[Any], Any]) -> "Weights":
        return Weights(*map(function, self))


class Gain(NamedTuple):
    """s = ((n + offset) / typical) ^ exponent, which evens out long and short rows."""

    offset: float = 1.0
    typical: float = 1.0
    exponent: float = 0.0

    def of(self, lengths: Array) -> Array:
        return (((lengths + self.offset) / self.typical) ** self.exponent).astype(np.float32)


class Visibles(NamedTuple):
    """Rows of visible units, as input to the hidden units."""

    rows: CsrMatrix
    factors: Array  # (interactions, G)
    lengths: Array  # (rows,) the n of each row's gain

    @classmethod
    def weighted(cls, rows: CsrMatrix, weights: Array) -> "Visibles":
        return cls(rows, weights.astype(np.float32)[:, None], rows.row_sums(np.abs(weights)))


@dataclass(frozen=True, eq=False)
class Rbm:
    weights: Weights
    gain: Gain
    centre: float  # taken off the hidden units on the way down: ½, or 0 with sigmoid visibles

    @classmethod
    def of(cls, weights: Mapping[str, Array], constants: Mapping[str, Any]) -> "Rbm":
        return cls(Weights(**weights), Gain(*constants["gain"]), constants["centre"])

    def hidden(self, visibles: Visibles, ops: MatrixOps) -> Array:
        """Return p(h | v) − centre for each row, as (rows, H)."""
        drive = ops.row_sums(visibles.rows, visibles.factors, self.weights.w)
        gains = self.gain.of(visibles.lengths)[:, None]
        return sigmoid(self.weights.c + gains * drive) - np.float32(self.centre)

    def above(self, activations: Array) -> Array:
        """p(h | v) for dense visibles, as a layer of a stack has."""
        return sigmoid(self.weights.c + activations @ np.asarray(self.weights.w)[:, 0])


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * x)
