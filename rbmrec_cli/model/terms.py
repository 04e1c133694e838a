"""Visible biases from the past. Each is a count, and adds one term to an item's score.

Their constants were tuned on the validation parts of Amazon Beauty, MovieLens 1M and Online Retail.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model import trend
from rbmrec_cli.model.inputs import Inputs
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.problem import Tensors
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.repeats import own_counts, repeat_rates
from rbmrec_cli.model.transitions import count_links, follow_links

_CSR = ("indptr", "indices", "values")


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """Stored as a member is, but it has nothing to learn but its weight in the blend."""

    name: ClassVar[str]

    constants: dict[str, Any]
    bound: Tensors = field(default_factory=dict)

    @classmethod
    @abstractmethod
    def of(cls, inputs: Inputs) -> Self | None:
        """The term of a new model, if the data has what it counts."""

    def bind(self, inputs: Inputs, ops: MatrixOps) -> Self:
        return self


class RankingTerm(Term):
    weight: ClassVar[float]  # before fitting

    @abstractmethod
    def logits(self, query: Query) -> Logits: ...


class Links(RankingTerm):
    """arsinh(Σ_history decay^age · link / unit)

    They are shorter than those of the `transitions` baseline: the RBM has the longer memory.
    """

    name, weight = "links", 1.0

    @classmethod
    def of(cls, inputs: Inputs) -> Self | None:
        counting = {"reach": 6, "gap_decay": 0.5, "backwards": 0.2}
        return cls({"counting": counting, "decay": 0.3, "unit": 0.03}) if inputs.ordered else None

    def bind(self, inputs: Inputs, ops: MatrixOps) -> Self:
        links = count_links(inputs.events, **self.constants["counting"])
        return replace(self, bound=as_tensors(links))

    def logits(self, query: Query) -> Logits:
        def work() -> Logits:
            links = from_tensors(self.bound, query.events.n_columns)
            sums = follow_links(links, query.events, query.amounts, self.constants["decay"], 0)
            return _arsinh(sums, sums.values / self.constants["unit"])

        return query.once(self.name, self, work)


class Trend(RankingTerm):
    """log(an item's recent count + offset) − log(its whole count + prior)

    With dates, the half-life is in days. With order alone, it is in entries of the same history.
    """

    name, weight = "trend", 0.8

    @classmethod
    def of(cls, inputs: Inputs) -> Self | None:
        if inputs.has_dates:
            half_life = trend.best_half_life(inputs.events, offset := 0.3)
            return cls({"half_life": half_life, "offset": offset, "prior": 3})
        return cls({"half_life": 1.5, "offset": 3, "prior": 3}) if inputs.ordered else None

    def bind(self, inputs: Inputs, ops: MatrixOps) -> Self:
        events, half_life = inputs.events, self.constants["half_life"]
        if inputs.has_dates:
            past = inputs.held_back and inputs.split_method != "time"
            recent = trend.Trend.of(events, half_life, past=past)
        else:
            recent = trend.Trend.by_order(events, half_life)
        logs = np.log(recent.counts + np.float32(self.constants["offset"]))
        logs -= np.log(events.column_sums(events.strengths) + self.constants["prior"]).astype("f4")
        return replace(self, bound={"moments": recent.moments, "logs": logs})

    def logits(self, query: Query) -> Logits:
        moments, logs = (np.asarray(self.bound[name]) for name in ("moments", "logs"))
        return Logits(trend.Trend(moments, logs).at(query.users.query_time))


class Repeats(RankingTerm):
    """arsinh(the user's own recent count of an item · √(the item's repeat rate) / unit)"""

    name, weight = "repeats", 1.0

    @classmethod
    def of(cls, inputs: Inputs) -> Self | None:
        return cls({"half_life": 180, "unit": 0.5}) if inputs.repeats else None

    def bind(self, inputs: Inputs, ops: MatrixOps) -> Self:
        bound, times = {"rates": repeat_rates(inputs.events, inputs.pairs)}, inputs.events.times
        if inputs.has_dates and times is not None:
            bound["end"] = times.max(keepdims=True)
        return replace(self, bound=bound)

    def logits(self, query: Query) -> Logits:
        query_time = (
            query.users.query_time if query.users.query_time is not None else self.bound.get("end")
        )
        counts = own_counts(query.events, query_time, self.constants["half_life"])
        rates = self.bound["rates"][counts.indices]
        return _arsinh(counts, counts.values * np.sqrt(rates) / self.constants["unit"])


TERMS: dict[str, type[RankingTerm]] = {kind.name: kind for kind in (Links, Trend, Repeats)}


def as_tensors(matrix: CsrMatrix) -> Tensors:
    return {name: getattr(matrix, name) for name in _CSR}


def from_tensors(tensors: Tensors, n_columns: int) -> CsrMatrix:
    indptr, indices, values = (np.asarray(tensors[name]) for name in _CSR)
    return CsrMatrix(indptr, indices, values, n_columns)


def _arsinh(pairs: CsrMatrix, values: Array) -> Logits:
    """Linear near 0, and logarithmic beyond 1."""
    sparse = pairs.with_values(np.arcsinh(values))
    return Logits(np.zeros(pairs.n_columns, np.float32), sparse=(sparse,))
