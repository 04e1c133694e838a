"""Further RBMs, each trained on the hidden activations of the one below."""

from dataclasses import replace

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.rbm.features import first_layer
from rbmrec_cli.rbm.machine import Rbm
from rbmrec_cli.rbm.model import Model
from rbmrec_cli.training import recipes
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.learner import Learner
from rbmrec_cli.training.team import Team

Losses = list[list[float | None]]
_ROWS, _EPOCHS, _BATCH = 20_000, 30, 20


def train_stack(
    model: Model, inputs: Ratings, config: Config, team: Team
) -> tuple[Model, dict[str, Losses]]:
    """A stack on the users' features and one on the items', with each layer's losses."""
    if not config.stack:
        return model, {}
    scorer, stacks, losses = model.bind(inputs, team.products()), {}, {}
    for side, count in (("users", inputs.height), ("items", inputs.width)):
        rows = np.arange(0, count, -(-count // _ROWS))
        stacks[side], losses[side] = _layers(
            side, first_layer(scorer, inputs, side, rows), config, team
        )
    return replace(model, stacks=stacks), losses


def _layers(side: str, activations: Array, config: Config, team: Team) -> tuple[list[Rbm], Losses]:
    layers: list[Rbm] = []
    losses: Losses = []
    for hidden in config.stack:
        recipe = recipes.layer(activations, hidden, _BATCH)
        settings = replace(config, batch_size=_BATCH)
        learner = Learner(f"{side} layer {len(layers) + 2}", recipe, settings, team, None)
        losses.append([])
        for _ in range(_EPOCHS):
            learner.learn(1)
            losses[-1].append(learner.progress.loss)
        layers.append(recipe.rbm(learner.progress.average))
        activations = layers[-1].above(activations)
    return layers, losses
