"""Contrastive divergence, for one RBM of any kind on any engine."""

from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.errors import DivergedError
from rbmrec_cli.model.problem import ChoiceCases, Problem, Tensors
from rbmrec_cli.training.backend import Backend

_RUNAWAY = 1e6  # no sound run has a weight this large


@dataclass(frozen=True, eq=False)
class Progress:
    """A member after a whole number of epochs: all that it takes to go on from there."""

    weights: Tensors
    velocity: Tensors | None
    average: Tensors  # of recent epochs. This, not `weights`, is what predicts
    kept: Tensors  # the average as it stood after `kept_epoch`
    epoch: int = 0
    kept_epoch: int = 0
    best: float | None = None  # the lowest validation loss so far ...
    stalled: int = 0  # ... and the epochs since it last fell
    loss: float | None = None  # the last epoch's mean absolute reconstruction error
    done: bool = False

    @classmethod
    def at(cls, weights: Tensors, epoch: int = 0) -> "Progress":
        return cls(weights, None, weights, weights, epoch)


class Learner:
    def __init__(
        self,
        name: str,
        problem: Problem,
        seed: int,
        backend: Backend,
        progress: Progress | None = None,
        remedy: str = "",
    ) -> None:
        """`remedy` is the advice to give if it diverges."""
        self.name, self.problem, self.seed, self.backend = name, problem, seed, backend
        self.remedy = remedy
        self.progress = start = progress or Progress.at(problem.start(self._random(0)))
        self.engine = backend.start(problem.cases, problem.rule, start.weights, start.velocity)

    def learn(self, k: int, rows: Array | None = None) -> None:
        """Run one epoch of CD-k, over all the rows or over those in `rows`."""
        engine, backend, epoch = self.engine, self.backend, self.progress.epoch + 1
        lengths, random = self.problem.cases.rows.lengths, self._random(epoch)
        rows = np.flatnonzero(lengths) if rows is None else rows[lengths[rows] > 0]
        if not len(rows):
            return
        batches = np.array_split(random.permutation(rows), -(-len(rows) // self.problem.batch_size))
        key = int(random.integers(2**62))
        error = backend.epoch(engine, batches, key, self.problem.rule.lr_factor(epoch - 1), k)

        weights = self._checked(engine.weights(), epoch)
        # Early epochs are soon forgotten, and from then on the average spans `problem.average`.
        share = max(1 / self.problem.average, 2 / (epoch + 1))
        self.progress = replace(
            self.progress,
            weights=weights,
            velocity=engine.velocity(),
            average=backend.averaged(self.progress.average, weights, share),
            epoch=epoch,
            loss=error / self._visible_units(rows),
        )

    def _random(self, epoch: int) -> np.random.Generator:
        """Depends on nothing but its arguments, so a resumed run needs no generator's state."""
        return np.random.default_rng([self.seed, epoch, *self.name.encode()])

    def _visible_units(self, rows: Array) -> int:
        cases = self.problem.cases
        dense = isinstance(cases, ChoiceCases)
        return len(rows) * cases.rows.n_columns if dense else int(cases.rows.lengths[rows].sum())

    def _checked(self, weights: Tensors, epoch: int) -> Tensors:
        learnt = (array for name, array in weights.items() if not name.endswith("_squares"))
        if all(it.min(initial=0) > -_RUNAWAY and it.max(initial=0) < _RUNAWAY for it in learnt):
            return weights
        raise DivergedError(
            f"Training diverged: the {self.name} RBM's weights ran away in epoch {epoch}. "
            + self.remedy
        )
