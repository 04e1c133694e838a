"""Further RBMs, each trained on the hidden activations of the one below."""

from dataclasses import replace

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.members import sgd
from rbmrec_cli.model.model import Model
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.problem import Problem
from rbmrec_cli.model.rbm import Rbm, Weights
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.learner import Learner

Losses = list[list[float | None]]
_ROWS, _EPOCHS, _BATCH, _LR, _SPREAD = 20_000, 30, 20, 0.1, 0.1


def train_stack(
    model: Model, observed: Observed, config: Config, backend: Backend
) -> tuple[Model, dict[str, Losses]]:
    """Return the model with a stack for users and one for items, and each layer's losses."""
    if not config.stack:
        return model, {}
    scorer, stacks, losses = model.bind(observed, backend.ops()), {}, {}
    for side, count in (("users", observed.events.n_rows), ("items", observed.n_items)):
        rows = np.arange(0, count, -(-count // _ROWS))
        stacks[side], losses[side] = _layers(
            side, scorer.activations(observed.events, side, rows), config, backend
        )
    return replace(model, stacks=stacks), losses


def _layers(
    side: str, activations: Array, config: Config, backend: Backend
) -> tuple[list[Rbm], Losses]:
    layers: list[Rbm] = []
    losses: Losses = []
    for hidden in config.stack:
        problem = _problem(activations > activations.mean(0), hidden, config.average)
        learner = Learner(f"{side} layer {len(layers) + 2}", problem, config.seed, backend)
        losses.append([])
        for _ in range(_EPOCHS):
            learner.learn(1)
            losses[-1].append(learner.progress.loss)
        rbm = Rbm.of(learner.progress.average, problem.constants)
        layers.append(replace(rbm, weights=_stretched(rbm.weights, activations)))
        activations = layers[-1].above(activations)
    return layers, losses


def _problem(states: Array, hidden: int, average: float) -> Problem:
    """One more RBM, on the hidden states of the one below."""
    n_rows, n_columns = states.shape
    indptr, indices = np.arange(n_rows + 1) * n_columns, np.tile(np.arange(n_columns), n_rows)
    rows = CsrMatrix(indptr, indices.astype(np.int32), states.astype("f4").ravel(), n_columns)
    rule = sgd.plain_rule(n_columns, _BATCH, _LR, [1, 1])
    return sgd.sigmoid_problem(rows, rule, hidden, _BATCH, average, _SPREAD)


def _stretched(weights: Weights, activations: Array) -> Weights:
    """Rescale weights learnt on states of 0 and 1, so that they take activations as input.

    Activations vary far less than a Bernoulli unit does, so a layer trained on them as they are
    takes them for noise. It is trained on whether each is above its mean instead.
    """
    w, b, c = weights
    stretch = 0.5 / (activations.std(0) + 1e-4)
    return Weights(
        w * stretch[:, None, None], b, c + (0.5 - stretch * activations.mean(0)) @ w[:, 0]
    )
