"""What each kind of member trains on, where its weights start, and how they move."""

import math
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.rbm.machine import Gain, Rbm, Visibles, Weights
from rbmrec_cli.rbm.model import popularity
from rbmrec_cli.rbm.units import Units
from rbmrec_cli.scoring.bias import Bias
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.problem import Cases, ChoiceCases, RatingCases, Rule

_SPREAD = 0.02  # of the initial weights
_CENTRE = 0.5  # taken off the hidden units: the same family of models, but easier to learn
_HALVING = 10  # epochs
_D_DECAY, _B_DECAY = 0.08, 0.04  # as shares of the decay on W
_CHOICE_MOMENTUM = 0.9  # without it, popular items' weights oscillate under long chains


@dataclass(frozen=True, eq=False)
class Recipe:
    cases: Cases
    rule: Rule
    gain: Gain
    shape: tuple[int, int, int]  # of w
    b: Array  # as it starts
    spread: float = _SPREAD

    def start(self, rng: np.random.Generator) -> Weights:
        w = rng.random(self.shape, np.float32)
        w -= np.float32(0.5)
        w *= (self.spread * math.sqrt(12) * (self.rule.lr_scale[:-1, None] > 0)).astype(np.float32)
        w[self.cases.rows.column_counts == 0] = 0  # nothing will ever be learnt of these
        return Weights(w, self.b.astype(np.float32), np.zeros(self.shape[2], np.float32))

    def rbm(self, weights: Weights) -> Rbm:
        return Rbm(weights, self.gain, self.cases.centre)

    def visibles(self) -> Visibles:
        cases = self.cases
        if isinstance(cases, RatingCases):
            return cases.units.visibles(cases.rows, cases.priors)
        return Visibles(cases.rows, cases.rows.values[:, None], cases.rows.lengths)


def recipe(
    member: str, config: Config, inputs: Ratings, units: Units | None, bias: Bias | None
) -> Recipe:
    if member == "choice":
        return _choice(config, inputs)
    assert units and bias
    rows, priors = units.cases(inputs, bias, over_items=member == "items")
    if units.kind == "sigmoid":
        scaled = rows.with_values(units.visibles(rows, priors).factors[:, 0])
        return _sigmoid(config, scaled, spread=0.0)
    return _rating(config, rows, priors, units)


def layer(states: Array, hidden: int, batch_size: int) -> Recipe:
    """One more RBM of a stack, on the hidden states of the one below."""
    height, width = states.shape
    columns = np.tile(np.arange(width, dtype=np.int32), height)
    rows = Ratings(np.arange(height + 1) * width, columns, states.astype("f4").ravel(), width)
    config = Config(hidden=hidden, batch_size=batch_size, lr=0.1, weight_decay=0, textbook=True)
    return _sigmoid(config, rows, spread=0.1)


def _rating(config: Config, rows: Ratings, priors: Array, units: Units) -> Recipe:
    assert config.hidden and config.lr
    features, levels = units.features, units.levels(rows.values)
    lr_scale = [1.0] * features + [float(config.conditional), 1.0]
    b = np.zeros((rows.n_columns, len(units.values)))
    if config.textbook:
        gain, rule = Gain(), _plain_rule(config, rows, lr_scale)
        np.add.at(b, (rows.indices, levels), 1)
        b += 4 * (b.sum(0) + 1) / (b.sum() + b.shape[1])
        b = np.log(b / b.sum(1, keepdims=True))
    else:
        # More data can bear a stronger upward pass, and is learnt sooner with one.
        gain = Gain(10, min(120, max(50, 3.6 * rows.size**0.25)), -0.65)
        step = config.lr * min(1, math.sqrt(250 / rows.mean_length))
        decay = config.weight_decay * min(1, math.sqrt(rows.mean_length / 180))
        decays = [decay] * features + [decay * _D_DECAY, config.weight_decay * _B_DECAY]
        rule = _rule(config, rows, step, config.momentum, lr_scale, decays)
    points = np.arange(2, dtype=np.float32) if units.kind == "binary" else units.values
    cases = RatingCases(rows, gain.of(rows.lengths), _CENTRE, units, levels, priors, points)
    return Recipe(cases, rule, gain, (rows.n_columns, features + 1, config.hidden), b)


def _choice(config: Config, inputs: Ratings) -> Recipe:
    assert config.hidden and config.choice_lr and config.sampled_items
    rows = inputs.with_values(np.ones(inputs.size))
    gain = Gain(5, rows.mean_length + 5, -0.75)
    rule = _rule(
        config,
        rows,
        config.choice_lr,
        _CHOICE_MOMENTUM,
        [1, 1],
        [config.choice_weight_decay or 0, 0],
    )
    inclusion = _inclusion(rows.column_counts, config.sampled_items)
    cases = ChoiceCases(rows, gain.of(rows.lengths), _CENTRE, inclusion, shift_rounds=4)
    return Recipe(cases, rule, gain, (rows.n_columns, 1, config.hidden), popularity(rows)[:, None])


def _sigmoid(config: Config, rows: Ratings, spread: float) -> Recipe:
    assert config.hidden
    cases = ChoiceCases(rows, Gain().of(rows.lengths), 0.0, np.ones(rows.n_columns, np.float32))
    shape, b = (rows.n_columns, 1, config.hidden), np.zeros((rows.n_columns, 1))
    return Recipe(cases, _plain_rule(config, rows, [1, 1]), Gain(), shape, b, spread)


def _rule(
    config: Config,
    rows: Ratings,
    step: float,
    momentum: float,
    lr_scale: list[float],
    decays: list[float],
) -> Rule:
    """A column with many ratings takes shorter steps. Decay is a prior, spread over the epoch."""
    assert config.batch_size
    step *= 1 - momentum  # so that momentum smooths the path without lengthening it
    batches = math.ceil(np.count_nonzero(rows.lengths) / config.batch_size)
    steps = step * ((rows.column_counts + 20) / 120) ** -0.45
    return Rule(
        steps, np.array(lr_scale, float), np.array(decays) / batches, step / 2, momentum, _HALVING
    )


def _plain_rule(config: Config, rows: Ratings, lr_scale: list[float]) -> Rule:
    """The textbook's: one step for every weight, on the mean statistic of a batch."""
    assert config.batch_size and config.lr
    step = config.lr / config.batch_size
    decays = np.append(np.full(len(lr_scale) - 1, config.weight_decay * config.batch_size), 0)
    return Rule(
        np.full(rows.n_columns, step), np.array(lr_scale, float), decays, step, config.momentum
    )


def _inclusion(counts: Array, wanted: int) -> Array:
    """Chances that add up to `wanted`: certain for the popular columns, then falling."""
    if wanted >= len(counts):
        return np.ones(len(counts), np.float32)
    merit = counts + 1.0
    falling = np.sort(merit)[::-1]
    scales = (wanted - np.arange(wanted)) / np.cumsum(falling[::-1])[::-1][:wanted]
    scale = scales[np.argmax(scales * falling[:wanted] <= 1)]
    return np.minimum(1, scale * merit).astype(np.float32)
