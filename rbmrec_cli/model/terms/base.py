"""The interface of a term."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.problem import Tensors
from rbmrec_cli.model.query import Query

_CSR = ("indptr", "indices", "values")


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """A count that is stored like a member. Only its weight in the blend is learnt."""

    name: ClassVar[str]

    constants: dict[str, Any]
    bound: Tensors = field(default_factory=dict)

    @classmethod
    @abstractmethod
    def of(cls, observed: Observed) -> Self | None:
        """Return the term for a new model, or None if the data lacks what it counts."""

    def bind(self, observed: Observed, ops: MatrixOps) -> Self:
        return self

    def rebind(self, observed: Observed, ops: MatrixOps, counts: Array) -> Self:
        """As `bind`, for a term that is bound to an earlier log, whose items had these `counts`."""
        return self.bind(observed, ops)


class RankingTerm(Term):
    """A term that adds to each item's score, as a visible bias does."""

    weight: ClassVar[float]  # before fitting

    @abstractmethod
    def logits(self, query: Query) -> Logits: ...


class RatingTerm(Term):
    """A term that adds to a predicted rating."""

    @abstractmethod
    def shifts(self, query: Query, pairs: CsrMatrix) -> Array:
        """Return each pair's shift in rating points, before the blend's weight."""


def as_tensors(matrix: CsrMatrix) -> Tensors:
    return {name: getattr(matrix, name) for name in _CSR}


def from_tensors(tensors: Tensors, n_columns: int) -> CsrMatrix:
    indptr, indices, values = (np.asarray(tensors[name]) for name in _CSR)
    return CsrMatrix(indptr, indices, values, n_columns)


def arsinh_logits(pairs: CsrMatrix, values: Array) -> Logits:
    """Return logits that are linear in `values` near 0, and logarithmic beyond 1."""
    sparse = pairs.with_values(np.arcsinh(values))
    return Logits(np.zeros(1, np.float32), sparse=(sparse,))
