"""SGD with momentum and decay in PyTorch, touching only a batch's columns.

A column that a batch leaves out still decays and coasts on its momentum. That is linear, so the
column makes up for any number of missed steps at once, when it is next needed.
"""

import torch
from torch import Tensor

from rbmrec_cli.model.problem import Sgd, Tensors
from rbmrec_cli.model.rbm import Weights
from rbmrec_cli.training.engines.torch.device import OnDevice, Statistics

# Each tensor's part of what is (columns, G + 1): a value for each feature of w, and then for b.
_FEATURES = {"w": (slice(None), slice(-1), None), "b": (slice(None), slice(-1, None))}


class LazySgd(OnDevice):
    def __init__(
        self, generator: torch.Generator, rule: Sgd, weights: Tensors, velocity: Tensors | None
    ) -> None:
        super().__init__(generator)
        self.rule, self.length = rule, 1.0
        self.weights = {name: self.put(it) for name, it in weights.items()}
        self.velocity = {
            name: self.put(velocity[name]) if velocity else torch.zeros_like(it)
            for name, it in self.weights.items()
            if rule.momentum
        }
        self.steps = self.put(rule.learning_rates[:, None] * rule.lr_scale)  # (columns, G + 1)
        self.decay = self.put(rule.decay[None])
        self.now = 0  # the epoch's steps so far, and those that each column has taken
        self.clock = torch.zeros(len(rule.learning_rates), dtype=torch.long, device=self.device)

    def current(self, columns: Tensor) -> Weights:
        """The weights that a batch with these columns needs, brought up to date."""
        self.catch_up(columns)
        w, b = (self.weights[name].index_select(0, columns) for name in _FEATURES)
        return Weights(w, b, self.weights["c"])

    def step(self, statistics: Statistics) -> None:
        """The step of `Sgd`, for columns that are up to date."""
        columns = statistics.rows["w"]
        steps, decay = (self.length * self.steps[columns]).float(), self.decay.float()
        for name, own in _FEATURES.items():
            weight = self.weights[name].index_select(0, columns)
            change = steps[own] * (statistics.sums[name] - decay[own] * weight)
            if self.velocity:
                change += self.rule.momentum * self.velocity[name].index_select(0, columns)
                self.velocity[name].index_copy_(0, columns, change)
            self.weights[name].index_copy_(0, columns, weight + change)
        change = self.length * self.rule.hidden_learning_rate * statistics.sums["c"]
        if self.velocity:
            change = self.velocity["c"].mul_(self.rule.momentum).add_(change)
        self.weights["c"] += change
        self.now += 1
        self.clock.index_fill_(0, columns, self.now)

    def end_epoch(self, at_once: int) -> None:
        """Bring every column up to date, so many at a time."""
        for columns in torch.arange(len(self.clock), device=self.device).split(at_once):
            self.catch_up(columns)
        self.now = 0
        self.clock.zero_()

    def catch_up(self, columns: Tensor) -> None:
        shrink = self.length * self.steps[columns] * self.decay
        missed = self.now - self.clock[columns, None]
        (self._coast if self.velocity else self._decay)(columns, shrink, missed)
        self.clock.index_fill_(0, columns, self.now)

    def _decay(self, columns: Tensor, shrink: Tensor, missed: Tensor) -> None:
        """weight ← (1 − step · decay)^missed · weight"""
        left = ((1 - shrink) ** missed).float()
        for name, own in _FEATURES.items():
            table = self.weights[name]
            table.index_copy_(0, columns, left[own] * table.index_select(0, columns))

    def _coast(self, columns: Tensor, shrink: Tensor, missed: Tensor) -> None:
        """(weight, velocity) ← A^missed (weight, velocity), where A is a step with no statistic."""
        momentum = torch.full_like(shrink, self.rule.momentum)
        idle = torch.stack([1 - shrink, momentum, -shrink, momentum], 2).unflatten(2, (2, 2))
        transition = _power(idle, missed, self.now).float()
        for name, own in _FEATURES.items():
            tables = self.weights[name], self.velocity[name]
            weight, velocity = (table.index_select(0, columns) for table in tables)
            for table, factors in zip(tables, transition[own].unbind(-2), strict=True):
                moved = factors[..., 0] * weight + factors[..., 1] * velocity
                table.index_copy_(0, columns, moved)


def _power(matrices: Tensor, exponents: Tensor, largest: int) -> Tensor:
    """Each 2 × 2 matrix to its own power, by squaring."""
    result = torch.eye(2, dtype=matrices.dtype, device=matrices.device).expand_as(matrices)
    for bit in range(largest.bit_length()):
        is_set = (exponents[..., None, None] & (1 << bit)) > 0
        result, matrices = torch.where(is_set, result @ matrices, result), matrices @ matrices
    return result
