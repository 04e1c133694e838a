"""Counts from item to item: how often one came soon after the other, or anywhere near it."""

from dataclasses import replace
from typing import Self

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.terms.base import RankingTerm, arsinh_logits, as_tensors, from_tensors

# Tuned on the validation parts of Amazon Beauty, MovieLens 1M and Online Retail.
_COUNT_OFFSET, _REACH = 5, 6
_WINDOW = 50  # the newest interactions of a history, whose transitions are followed ...
_FAINTEST = 1e-3  # ... if they weigh this much
_LARGE_LOG, _GROWTH = 1_000_000, 1.1  # see `rebind`


class Transitions(RankingTerm):
    """arsinh(Σ_history decay^age · transition / unit)

    Its reach is shorter than that of the `transitions` baseline: the RBM has the longer memory.
    """

    name, weight = "links", 1.0  # the name that files and JSON have

    @classmethod
    def of(cls, observed: Observed) -> Self | None:
        counting = {"reach": _REACH, "gap_decay": 0.5, "backwards": 0.2}
        return cls({"counting": counting, "decay": 0.3, "unit": 0.03}) if observed.ordered else None

    def bind(self, observed: Observed, ops: MatrixOps) -> Self:
        transitions = count_transitions(observed.events, ops, **self.constants["counting"])
        return replace(self, bound=as_tensors(transitions))

    def rebind(self, observed: Observed, ops: MatrixOps, counts: Array) -> Self:
        """In a large log, an item's row is counted again as its count passes each power of 1.1.

        So no row lacks a tenth of its interactions, and a new one costs about ten old ones.
        """
        events = observed.events
        if events.size <= _LARGE_LOG:
            return self.bind(observed, ops)
        counts = np.pad(counts, (0, events.n_columns - len(counts)))
        before, now = (np.log1p(it) // np.log(_GROWTH) for it in (counts, events.column_counts))
        fresh = count_transitions(events, ops, **self.constants["counting"], only=before != now)
        held = from_tensors(self.bound, events.n_columns)
        return replace(self, bound=as_tensors(held.with_rows(before != now, fresh)))

    def logits(self, query: Query) -> Logits:
        def work() -> Logits:
            transitions = from_tensors(self.bound, query.events.n_columns)
            sums = follow_transitions(
                transitions, query.events, query.amounts, self.constants["decay"], 0, query.ops
            )
            return arsinh_logits(sums, sums.values / self.constants["unit"])

        return query.once(self.name, self, work)


class Cooccurrence(Transitions):
    """The same in either direction, further apart, and from more of the history."""

    name, weight = "cooccurrence", 0.3

    @classmethod
    def of(cls, observed: Observed) -> Self | None:
        """Sessions that repeat items have none: it would put an item's neighbours above itself."""
        if observed.repeats and observed.events.mean_length <= _REACH:
            return None
        counting = {"reach": 30, "gap_decay": 1, "backwards": 1, "powers": [-0.5] * 3, "kept": 100}
        return cls({"counting": counting, "decay": 0.8, "unit": 0.03}) if observed.ordered else None


def count_transitions(
    events: CsrMatrix,
    ops: MatrixOps | None = None,
    reach: int = 15,
    gap_decay: float = 0.8,
    backwards: float = 0.5,
    powers: tuple[float, float, float] = (-0.25, -0.6, -0.3),
    kept: int = 200,
    only: Array | bool = True,
) -> CsrMatrix:
    """Count the strongest transitions from each item, as items × items.

    Args:
        events: The histories, each in order of time.
        ops: The matrix operations to count with.
        reach: How many places apart two items may be.
        gap_decay: The factor for each place between them.
        backwards: The factor for an item that comes earlier, and not later.
        powers: Those of the history's length, of the first item's count and of the second's.
        kept: The most transitions from one item.
        only: A mask of the items whose rows to fill.
    """
    items, strengths, counts = events.indices, events.strengths, events.column_counts
    of_length, of_source, of_target = (
        (sizes**power).astype(np.float32)
        for sizes, power in zip(
            (events.lengths.clip(1), counts + _COUNT_OFFSET, counts + _COUNT_OFFSET),
            map(float, powers),
            strict=True,
        )
    )
    sources = strengths * of_length.repeat(events.lengths) * (of_source * only).take(items)
    gaps = np.arange(-reach, reach + 1)
    by_gap = float(gap_decay) ** (abs(gaps) - 1) * np.where(gaps < 0, backwards, 1)
    targets = strengths * of_target.take(items)
    return (ops or MatrixOps()).window_sums(events, sources, targets, by_gap, kept)


def follow_transitions(
    transitions: CsrMatrix,
    histories: CsrMatrix,
    amounts: Array,
    decay: float,
    floor: float,
    ops: MatrixOps | None = None,
) -> CsrMatrix:
    """Sum the transitions from each history's newest items, as users × items.

    Each weighs amount · (decay^age + floor). The items of a basket share the weight of its places
    evenly.
    """
    newest, size = histories.basket_ages
    recency = decay**newest * (1 - decay**size) / (size * (1 - decay)) + floor
    weighted = CsrMatrix(histories.indptr, histories.indices, amounts * recency, transitions.n_rows)
    recent = weighted.where((newest < _WINDOW) & (recency > _FAINTEST))
    return (ops or MatrixOps()).sparse_product(recent, transitions)
