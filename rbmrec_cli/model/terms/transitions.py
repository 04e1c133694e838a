"""Transitions from item to item: how often one came soon after the other."""

from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets, stable_order
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.terms.base import RankingTerm, arsinh_logits, as_tensors, from_tensors

# Tuned on the validation parts of Amazon Beauty, MovieLens 1M and Online Retail.
_LENGTH_POWER = -0.25  # of the history that a transition was seen in
_SOURCE_POWER, _TARGET_POWER, _COUNT_OFFSET = -0.6, -0.3, 5
_KEPT = 200  # transitions from each item
_WINDOW = 50  # the newest interactions of a history, whose transitions are followed ...
_FAINTEST = 1e-3  # ... if they weigh this much

_BLOCK_INTERACTIONS = 1 << 16  # whose transitions are counted at once


class Transitions(RankingTerm):
    """arsinh(Σ_history decay^age · transition / unit)

    Its reach is shorter than that of the `transitions` baseline: the RBM has the longer memory.
    """

    name, weight = "links", 1.0  # the name that files and JSON have

    @classmethod
    def of(cls, observed: Observed) -> Self | None:
        counting = {"reach": 6, "gap_decay": 0.5, "backwards": 0.2}
        return cls({"counting": counting, "decay": 0.3, "unit": 0.03}) if observed.ordered else None

    def bind(self, observed: Observed, ops: MatrixOps) -> Self:
        transitions = count_transitions(observed.events, **self.constants["counting"])
        return replace(self, bound=as_tensors(transitions))

    def logits(self, query: Query) -> Logits:
        def work() -> Logits:
            transitions = from_tensors(self.bound, query.events.n_columns)
            sums = follow_transitions(
                transitions, query.events, query.amounts, self.constants["decay"], 0
            )
            return arsinh_logits(sums, sums.values / self.constants["unit"])

        return query.once(self.name, self, work)


def count_transitions(
    events: CsrMatrix, reach: int = 15, gap_decay: float = 0.8, backwards: float = 0.5
) -> CsrMatrix:
    """Count the strongest transitions from each item, as items × items.

    Args:
        events: The histories, each in order of time.
        reach: How many places apart two items may be.
        gap_decay: The factor for each place between them.
        backwards: The factor for an item that comes earlier, and not later.
    """
    counts, items, ages = events.column_counts, events.indices, events.ages
    lengths = np.repeat(events.lengths, events.lengths)
    strengths = events.strengths
    sources = strengths * lengths**_LENGTH_POWER * (counts[items] + _COUNT_OFFSET) ** _SOURCE_POWER
    targets = strengths * (counts[items] + _COUNT_OFFSET) ** _TARGET_POWER
    gaps = np.r_[-reach:0, 1 : reach + 1]
    by_gap = gap_decay ** (abs(gaps) - 1) * np.where(gaps < 0, backwards, 1)

    by_item, starts, blocks = stable_order(items), offsets(counts), []
    cuts = np.searchsorted(starts, np.arange(_BLOCK_INTERACTIONS, events.size, _BLOCK_INTERACTIONS))
    for first, last in pairwise(np.unique([0, *cuts, events.n_columns]).tolist()):
        own = by_item[starts[first] : starts[last]]
        inside = (gaps <= ages[own, None]) & (gaps > (ages[own] - lengths[own])[:, None])
        rows, places = inside.nonzero()
        source, target = own[rows], own[rows] + gaps[places]
        weights = sources[source] * targets[target] * by_gap[places]
        weights[items[source] == items[target]] = 0
        shape = last - first, events.n_columns
        blocks.append(
            _strongest(CsrMatrix.summed(items[source] - first, items[target], weights, shape))
        )
    return CsrMatrix.stacked(blocks)


def follow_transitions(
    transitions: CsrMatrix, histories: CsrMatrix, amounts: Array, decay: float, floor: float
) -> CsrMatrix:
    """Sum the transitions from each history's newest items, as users × items.

    Each weighs amount · (decay^age + floor). The items of a basket share the weight of its places
    evenly.
    """
    newest, size = histories.basket_ages
    recency = decay**newest * (1 - decay**size) / (size * (1 - decay)) + floor
    recent = np.flatnonzero((newest < _WINDOW) & (recency > _FAINTEST))
    followed = transitions.take(histories.indices[recent])
    users, factors = (
        np.repeat(it[recent], followed.lengths) for it in (histories.rows, amounts * recency)
    )
    shape = histories.n_rows, histories.n_columns
    return CsrMatrix.summed(users, followed.indices, factors * followed.values, shape)


def _strongest(transitions: CsrMatrix) -> CsrMatrix:
    """The transitions of each row that are stronger than its first one beyond `_KEPT`."""
    rows, bits = (
        transitions.rows,
        transitions.values.view(np.int32),
    )  # positive floats sort as their bits do
    rising = np.sort(rows.astype(np.int64) << 32 | bits).astype(np.int32)
    long = np.flatnonzero(transitions.lengths > _KEPT)
    bounds = np.zeros(transitions.n_rows, np.int32)
    bounds[long] = rising[transitions.indptr[long + 1] - _KEPT - 1]
    return transitions.where(bits > bounds[rows])
