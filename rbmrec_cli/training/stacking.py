"""Further RBMs, each trained on the hidden activations of the one below."""

from dataclasses import replace

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.rbm.features import first_layer
from rbmrec_cli.rbm.machine import Rbm, Weights
from rbmrec_cli.rbm.model import Model
from rbmrec_cli.training import recipes
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.learner import Learner

Losses = list[list[float | None]]
_ROWS, _EPOCHS, _BATCH = 20_000, 30, 20


def train_stack(
    model: Model, inputs: Ratings, config: Config, backend: Backend
) -> tuple[Model, dict[str, Losses]]:
    """A stack on the users' features and one on the items', with each layer's losses."""
    if not config.stack:
        return model, {}
    scorer, stacks, losses = model.bind(inputs, backend.products()), {}, {}
    for side, count in (("users", inputs.n_rows), ("items", inputs.n_columns)):
        rows = np.arange(0, count, -(-count // _ROWS))
        stacks[side], losses[side] = _layers(
            side, first_layer(scorer, inputs, side, rows), config, backend
        )
    return replace(model, stacks=stacks), losses


def _layers(
    side: str, activations: Array, config: Config, backend: Backend
) -> tuple[list[Rbm], Losses]:
    layers: list[Rbm] = []
    losses: Losses = []
    for hidden in config.stack:
        recipe = recipes.layer(activations > activations.mean(0), hidden, _BATCH)
        settings = replace(config, batch_size=_BATCH)
        learner = Learner(f"{side} layer {len(layers) + 2}", recipe, settings, backend, None)
        losses.append([])
        for _ in range(_EPOCHS):
            learner.learn(1)
            losses[-1].append(learner.progress.loss)
        layers.append(recipe.rbm(_stretched(learner.progress.average, activations)))
        activations = layers[-1].above(activations)
    return layers, losses


def _stretched(weights: Weights, activations: Array) -> Weights:
    """Weights learnt on states of 0 and 1, rescaled to hear the activations themselves.

    Activations vary far less than a Bernoulli unit does, so a layer trained on them as they are
    takes them for noise. It is trained on whether each is above its mean instead.
    """
    w, b, c = weights
    stretch = 0.5 / (activations.std(0) + 1e-4)
    return Weights(
        w * stretch[:, None, None], b, c + (0.5 - stretch * activations.mean(0)) @ w[:, 0]
    )
