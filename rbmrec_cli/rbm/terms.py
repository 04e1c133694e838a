"""Visible biases from the past. Each is a count, and adds its own terms to an item's score."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from rbmrec_cli.data.ratings import Ratings
from rbmrec_cli.rbm.inputs import Inputs
from rbmrec_cli.rbm.problem import Tensors
from rbmrec_cli.rbm.query import Query
from rbmrec_cli.scoring import trend
from rbmrec_cli.scoring.links import count_links, follow_links
from rbmrec_cli.scoring.logits import Logits
from rbmrec_cli.scoring.repeats import own_counts

_CSR = ("indptr", "indices", "values")


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """Stored as a member is, but it has nothing to learn but its weight in the blend."""

    name: ClassVar[str]
    weight: ClassVar[float]  # before fitting
    tuned: ClassVar[dict[str, Any]]  # the constants that a new model gets

    constants: dict[str, Any]
    bound: Tensors = field(default_factory=dict)

    @classmethod
    @abstractmethod
    def applies(cls, inputs: Inputs) -> bool: ...

    @abstractmethod
    def bind(self, inputs: Inputs) -> Self: ...

    @abstractmethod
    def logits(self, query: Query) -> Logits: ...


class Links(Term):
    """log(1 + Σ_history (decay^age + floor) · link / unit)"""

    name, weight = "links", 0.5
    tuned: ClassVar = {"decay": 0.6, "floor": 0.03, "unit": 0.01}

    @classmethod
    def applies(cls, inputs: Inputs) -> bool:
        return inputs.ordered

    def bind(self, inputs: Inputs) -> Self:
        links = count_links(inputs.events)
        return replace(self, bound={name: getattr(links, name) for name in _CSR})

    def logits(self, query: Query) -> Logits:
        def work() -> Logits:
            decay, floor, unit = (self.constants[name] for name in ("decay", "floor", "unit"))
            indptr, indices, values = (np.asarray(self.bound[name]) for name in _CSR)
            links = Ratings(indptr, indices, values, query.events.n_columns)
            sums = follow_links(links, query.events, query.amounts, decay, floor)
            return _sparse(sums, unit)

        return query.once(self.name, self, work)


class Trend(Term):
    """log(an item's recent count + offset)"""

    name, weight = "trend", 0.5
    tuned: ClassVar = {"half_life": 14, "offset": 0.3}

    @classmethod
    def applies(cls, inputs: Inputs) -> bool:
        return inputs.has_dates

    def bind(self, inputs: Inputs) -> Self:
        past = inputs.held_back and inputs.split_method != "time"
        counts = trend.Trend.of(inputs.events, self.constants["half_life"], past=past)
        logs = np.log(counts.counts + np.float32(self.constants["offset"]))
        logs -= np.log(inputs.events.column_sums(inputs.events.strengths) + 3).astype("f4")
        return replace(self, bound={"moments": counts.moments, "logs": logs})

    def logits(self, query: Query) -> Logits:
        moments, logs = (np.asarray(self.bound[name]) for name in ("moments", "logs"))
        return Logits(trend.Trend(moments, logs).at(query.users.asked))


class Repeats(Term):
    """log(1 + the user's own recent count of an item / unit)"""

    name, weight = "repeats", 0.7
    tuned: ClassVar = {"half_life": 180, "unit": 0.02}

    @classmethod
    def applies(cls, inputs: Inputs) -> bool:
        return inputs.repeats

    def bind(self, inputs: Inputs) -> Self:
        times = inputs.events.times if inputs.has_dates else None
        return replace(self, bound={} if times is None else {"end": times.max(keepdims=True)})

    def logits(self, query: Query) -> Logits:
        asked = query.users.asked if query.users.asked is not None else self.bound.get("end")
        counts = own_counts(query.events, asked, self.constants["half_life"])
        return _sparse(counts, self.constants["unit"])


TERMS: dict[str, type[Term]] = {kind.name: kind for kind in (Links, Trend, Repeats)}


def _sparse(sums: Ratings, unit: float) -> Logits:
    """A dislike can make a sum negative."""
    values = np.arcsinh(sums.values / np.float32(unit))
    return Logits(np.zeros(sums.n_columns, np.float32), sparse=(sums.with_values(values),))
