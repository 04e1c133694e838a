"""Every item's score for some users, kept as parts so that terms can be weighed and added."""

from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.matrix_ops import MatrixOps


@dataclass(frozen=True, eq=False)
class Logits:
    """Scores of users × items, held as bias + Σ vectors · table + Σ sparse."""

    bias: Array  # (items,), or (users, items)
    dots: tuple[tuple[Array, Array], ...] = ()  # vectors (users, H) and a table (items, H)
    sparse: tuple[CsrMatrix, ...] = ()  # users × items, each pair once and in order

    def __add__(self, other: "Logits") -> "Logits":
        return Logits(self.bias + other.bias, self.dots + other.dots, self.sparse + other.sparse)

    def __mul__(self, weight: float) -> "Logits":
        factor = np.float32(weight)
        return Logits(
            factor * self.bias,
            tuple((factor * vectors, table) for vectors, table in self.dots),
            tuple(part.with_values(factor * part.values) for part in self.sparse),
        )

    def at(self, pairs: CsrMatrix, ops: MatrixOps) -> Array:
        """Return the score of each of `pairs`, which has a row for each user."""
        scores = pairs.picked_from(self.bias)
        for vectors, table in self.dots:
            scores += ops.pair_dots(pairs, vectors[:, None], table[:, None], 1)[:, 0]
        for part in self.sparse:
            scores += ops.values_at(part, pairs)
        return scores

    def best(self, skip: CsrMatrix, top: int, offsets: Array | None, ops: MatrixOps) -> Lists:
        """Return each user's `top` items, leaving out `skip` and adding the items' `offsets`."""
        shape = skip.n_rows, skip.n_columns
        nothing = np.zeros((shape[0], 1), np.float32), np.zeros((shape[1], 1), np.float32)
        (vectors, table), *others = self.dots or [nothing]
        bias = self.bias if offsets is None else self.bias + offsets
        for other in others:
            bias = bias + ops.dense(*other)
        ruled_out = skip.with_values(np.full(skip.size, -np.inf))
        return ops.best(vectors, table, bias, (*self.sparse, ruled_out), top)
