"""What the trainer hands to an engine, and what it asks of one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.rbm.machine import Weights
from rbmrec_cli.rbm.units import Units

LONGEST_SHIFT = 3.0  # in one round: see `ChoiceCases`


@dataclass(frozen=True, eq=False)
class RatingCases:
    """Training cases with a visible unit for each rating that exists."""

    rows: Ratings
    gains: Array  # (rows,) the factor s on each row's upward pass
    centre: float  # taken off the hidden units
    units: Units
    levels: Array  # (entries,)
    priors: Array  # (entries,)
    points: Array  # (K,) where each level stands when the reconstruction error is measured


@dataclass(frozen=True, eq=False)
class ChoiceCases:
    """Training cases with a Bernoulli unit for every column. Absent entries are 0."""

    rows: Ratings
    gains: Array
    centre: float
    inclusion: Array  # (columns,) the share of batches in which the CPU engine draws each column
    # A row's logits are all shifted until it expects as many units on as its data has. Then the
    # hidden units learn what people choose, not how much, and a long chain cannot drift away.
    shift_rounds: int = 0  # of Newton's method; 0 leaves the plain Bernoulli RBM


Cases = RatingCases | ChoiceCases


@dataclass(frozen=True, eq=False)
class Rule:
    """SGD with momentum and decay.

    velocity ← momentum · velocity + step · lr_scale · (statistic − decay · weight)
    weight   ← weight + velocity
    """

    steps: Array  # (columns,)
    lr_scale: Array  # (G + 1,) for each feature of w, then for b
    decay: Array  # (G + 1,)
    hidden_step: float  # for c, which does not decay
    momentum: float
    halving: float = math.inf  # epochs after which every step is half as long, on its way to 0

    def length(self, epochs_done: int) -> float:
        return 1 / (1 + epochs_done / self.halving)


class Engine(Protocol):
    """One RBM's weights on one device, and the two halves of a CD-k step."""

    def batches(self, batches: Sequence[Array], key: int, length: float = 1.0) -> Iterator[Any]:
        """An epoch's batches of rows, in the form that `chain` takes.

        `key` seeds the epoch's chains, and `length` multiplies its steps.
        """

    def chain(self, batch: Any, k: int) -> Any:
        """Statistics of the data less those after k Gibbs steps, with `.error`: Σ |v0 − vk|."""

    def update(self, statistics: Any) -> None: ...

    def weights(self) -> Weights:
        """A copy, in NumPy."""

    def velocity(self) -> Weights | None:
        """A copy of the momentum, if the rule has any."""
