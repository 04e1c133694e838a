"""Contrastive divergence, for one RBM of any kind on any engine."""

from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.errors import DivergedError
from rbmrec_cli.rbm.machine import Weights
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.problem import RatingCases
from rbmrec_cli.training.recipes import Recipe

_RUNAWAY = 1e6  # no sound run has a weight this large


@dataclass(frozen=True, eq=False)
class Progress:
    """A member after a whole number of epochs: all that it takes to go on from there."""

    weights: Weights
    velocity: Weights | None
    average: Weights  # of recent epochs. This, not `weights`, is what predicts
    kept: Weights  # the average as it stood after `kept_epoch`
    epoch: int = 0
    kept_epoch: int = 0
    best: float | None = None  # the lowest validation loss so far ...
    stalled: int = 0  # ... and the epochs since it last fell
    loss: float | None = None  # the last epoch's mean absolute reconstruction error
    done: bool = False

    @classmethod
    def at(cls, weights: Weights, epoch: int = 0) -> "Progress":
        return cls(weights, None, weights, weights, epoch)


class Learner:
    def __init__(
        self, name: str, recipe: Recipe, config: Config, backend: Backend, progress: Progress | None
    ) -> None:
        self.name, self.recipe, self.config, self.backend = name, recipe, config, backend
        self.progress = progress or Progress.at(recipe.start(self._random(0)))
        start = self.progress
        self.engine = backend.start(recipe.cases, recipe.rule, start.weights, start.velocity)
        rows = recipe.cases.rows
        self._rows = np.flatnonzero(rows.lengths)
        dense = not isinstance(recipe.cases, RatingCases)
        self._visible_units = len(self._rows) * rows.n_columns if dense else rows.size

    def learn(self, k: int) -> None:
        """One epoch of CD-k."""
        engine, backend, epoch = self.engine, self.backend, self.progress.epoch + 1
        random, error = self._random(epoch), 0
        batches = [backend.share(batch) for batch in self._shuffled(random)]
        key = int(random.integers(2**62)) + (backend.rank if backend.engine == "torch" else 0)

        for batch in engine.batches(batches, key, self.recipe.rule.length(epoch - 1)):
            statistics = backend.pooled(engine.chain(batch, k))
            engine.update(statistics)
            error += statistics.error.sum()

        weights = self._checked(engine.weights(), epoch)
        # Early epochs are soon forgotten, and from then on the average spans `config.average`.
        share = max(1 / self.config.average, 2 / (epoch + 1))
        self.progress = replace(
            self.progress,
            weights=weights,
            velocity=engine.velocity(),
            average=_towards(self.progress.average, weights, share),
            epoch=epoch,
            loss=float(error) / self._visible_units,
        )

    def _random(self, epoch: int) -> np.random.Generator:
        """Depends on nothing but its arguments, so a resumed run needs no generator's state."""
        return np.random.default_rng([self.config.seed, epoch, *self.name.encode()])

    def _shuffled(self, random: np.random.Generator) -> list[Array]:
        assert self.config.batch_size
        count = -(-len(self._rows) // self.config.batch_size)
        return np.array_split(random.permutation(self._rows), count)

    def _checked(self, weights: Weights, epoch: int) -> Weights:
        if all(array.min() > -_RUNAWAY and array.max() < _RUNAWAY for array in weights):
            return weights
        prefix = "--choice-" if self.name == "choice" else "--"
        raise DivergedError(
            f"Training diverged: the {self.name} RBM's weights ran away in epoch {epoch}. "
            f"Lower {prefix}lr or {prefix}weight-decay."
        )


def _towards(old: Weights, new: Weights, share: float) -> Weights:
    if share >= 1:
        return new
    moved = Weights(*(b - a for a, b in zip(old, new, strict=True)))
    for step, start in zip(moved, old, strict=True):
        step *= np.float32(share)
        step += start
    return moved
