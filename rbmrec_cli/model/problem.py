"""What a member hands to the trainer: its training cases, and the rule that moves its weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.periods import Periods
from rbmrec_cli.model.units import Units

Tensors = dict[str, Array]  # a member's weights, by name
LONGEST_SHIFT = 3.0  # in one round: see `ChoiceCases`
NOT_STARTED = (
    2  # a persistent chain is kept as its hidden units: 0, 1, or this before its first step
)
EMPTY = 1e-6  # added to the next RBM's n, so that an empty history gives d = c


@dataclass(frozen=True, eq=False)
class RatingCases:
    """Training cases with a visible unit for each rating that exists."""

    rows: CsrMatrix
    gains: Array  # (rows,) the factor s on each row's upward pass
    centre: float  # taken off the hidden units
    units: Units
    levels: Array  # (interactions,)
    priors: Array  # (interactions,)
    points: Array  # (K,) where each level stands when the reconstruction error is measured


@dataclass(frozen=True, eq=False)
class ChoiceCases:
    """Training cases with a Bernoulli unit for every column. Absent interactions are 0."""

    rows: CsrMatrix
    gains: Array
    centre: float
    inclusion: Array  # (columns,) the share of batches in which the CPU engine draws each column
    # A row's logits are all shifted until it expects as many units on as its data has. Then the
    # hidden units learn what people choose, not how much, and a long chain cannot drift away.
    shift_rounds: int = 0  # of Newton's method; 0 leaves the plain Bernoulli RBM


@dataclass(frozen=True, eq=False)
class NextCases:
    """Each interaction is a case: one softmax visible unit, conditioned on those before it."""

    rows: CsrMatrix  # the values weigh each interaction as input ...
    importance: Array  # (interactions,) ... and these as a case
    timeline: Periods  # of these interactions, with the counts of all
    item_features: CsrMatrix  # items × features: x
    decays: Array  # (H,) λ
    damping: float  # s
    inclusion: Array  # (items,) each one's chance to be among a batch's candidates
    length: float  # of every row of W
    repeats: bool = False  # whether an item of the history can come again
    dropout: float = 0.0  # the chance to lose an element of an input, ...
    input_dropout: float = 0.0  # ... a whole input, ...
    own_dropout: float = 0.0  # ... and an item's own weights for a batch, as if it were new

    @property
    def periods(self) -> Array:
        """(interactions,): the period of each."""
        return self.timeline.of_events

    @cached_property
    def own_logs(self) -> Array:
        """(interactions, M): the log recent counts of each one's item, before its period."""
        return self.timeline.own_logs(self.rows.indices)

    @property
    def period_counts(self) -> CsrMatrix:
        """Items × periods, from which a batch works out its candidates' logs."""
        return self.timeline.counts

    def gather(self, indptr: Array, entries: Array) -> "NextCases":
        """Return some interactions, as `CsrMatrix.gather` does. The counts stay those of all."""
        return replace(
            self,
            rows=self.rows.gather(indptr, entries),
            importance=self.importance[entries],
            timeline=replace(self.timeline, of_events=self.periods[entries]),
        )

    def shuffled(self, rng: "np.random.Generator") -> Array:
        """The interactions in order of time, and in a new order within each basket."""
        sizes = np.diff(self.rows.baskets)
        keys = np.repeat(np.arange(len(sizes), dtype=np.int64) << 31, sizes)
        return np.argsort(keys | rng.integers(2**31, size=len(keys)), kind="stable")

    def candidates(self, batches: int, rng: "np.random.Generator") -> Array:
        """(batches, C): distinct items for each batch, by systematic sampling."""
        items = rng.permutation(np.flatnonzero(self.inclusion))
        ends = np.cumsum(self.inclusion[items], dtype=float)
        points = rng.uniform(0.001, 0.999, (batches, 1)) + np.arange(round(ends[-1]))
        return items[np.searchsorted(ends[:-1], points)]


@dataclass(frozen=True, eq=False)
class Sgd:
    """SGD with momentum and decay.

    velocity ← momentum · velocity + learning rate · lr_scale · (statistic − decay · weight)
    weight   ← weight + velocity
    """

    learning_rates: Array  # (columns,)
    lr_scale: Array  # (G + 1,) for each statistic of w, then for b
    decay: Array  # (G + 1,)
    hidden_learning_rate: float  # for c, which does not decay
    momentum: float
    halving: float = math.inf  # epochs after which every learning rate has halved, on its way to 0
    persistent: bool = False  # PCD: a row's chain starts where it last stopped, and not at the data

    def lr_factor(self, epochs_done: int) -> float:
        return 1 / (1 + epochs_done / self.halving)


@dataclass(frozen=True, eq=False)
class Adagrad:
    """Adagrad by rows, which slowly forgets. A row with no statistic in a batch stays as it is.

    squares ← retention · squares + mean(statistic²)
    weight  ← weight + learning rate · statistic / √(squares + ε)

    The squares of the tensor NAME are the tensor NAME_squares. They are kept with the weights, so
    that learning can go on from any model.
    """

    learning_rates: dict[str, float]  # by tensor
    retention: float
    epsilon: float

    def lr_factor(self, epochs_done: int) -> float:
        return 1.0


Cases = RatingCases | ChoiceCases | NextCases
Rule = Sgd | Adagrad


@dataclass(frozen=True, eq=False)
class Problem:
    cases: Cases
    rule: Rule
    start: Callable[["np.random.Generator"], Tensors]  # draws the first weights
    constants: dict[str, Any]  # of the member that they make
    batch_size: int  # rows
    average: float  # epochs in the running average of the weights


def inclusion(merits: Array, wanted: int) -> Array:
    """Return each column's chance to be sampled, for a sample of `wanted` columns.

    The chances are proportional to `merits`, but never above 1.
    """
    if wanted >= np.count_nonzero(merits):
        return (merits > 0).astype(np.float32)
    falling = np.sort(merits)[::-1]
    scales = (wanted - np.arange(wanted)) / np.cumsum(falling[::-1])[::-1][:wanted]
    scale = scales[np.argmax(scales * falling[:wanted] <= 1)]
    return np.minimum(1, scale * merits).astype(np.float32)
