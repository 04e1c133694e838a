"""CD-k in plain PyTorch, on any device. This is the definition that the CPU kernels must match.

The data goes to the device once, and nothing in an epoch waits for a result.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rbmrec_cli.data.ratings import Array, offsets
from rbmrec_cli.rbm.machine import Weights
from rbmrec_cli.rbm.problem import LONGEST_SHIFT, ChoiceCases, RatingCases, Sgd, Tensors
from rbmrec_cli.training.torch_device import OnDevice, to_numpy


class Batch(NamedTuple):
    gains: Tensor  # (B, 1)
    lengths: Tensor  # (B, 1)
    entries: Tensor  # (n,) positions in the training matrix
    cells: tuple[Tensor, Tensor]  # (n,) the row within the batch, and the column, of each


class Statistics(NamedTuple):
    """Sums over a batch: the data's less the chain's."""

    w: Tensor
    b: Tensor
    c: Tensor
    error: Tensor


class TorchEngine(OnDevice):
    def __init__(
        self,
        cases: RatingCases | ChoiceCases,
        rule: Sgd,
        weights: Tensors,
        velocity: Tensors | None,
        device: str,
    ) -> None:
        super().__init__(torch.Generator(device))
        self.cases, self.rule, self.length = cases, rule, 1.0
        self.live = Weights(**weights).map(self.put)
        self.moving = (
            Weights(**velocity).map(self.put) if velocity else self.live.map(torch.zeros_like)
        )
        self.gains, self.lengths = self.put(cases.gains), self.put(cases.rows.lengths)
        self.indptr, self.indices = self.put(cases.rows.indptr), self.put(cases.rows.indices)
        self.visible = (
            RatingVisibles(self.generator, self.live, cases)
            if isinstance(cases, RatingCases)
            else ChoiceVisibles(self.generator, self.live, cases)
        )
        steps, decay = rule.steps[:, None] * rule.lr_scale, rule.decay
        self.steps = Weights(steps[:, :-1, None], steps[:, -1:], rule.hidden_step).map(self.floats)
        self.decay = Weights(decay[:-1, None], decay[-1], 0).map(self.floats)

    def batches(self, batches: Sequence[Array], key: int, length: float = 1.0) -> Iterator[Batch]:
        self.generator.manual_seed(key)
        self.length = length
        order, sizes = np.concatenate(batches), np.array([len(batch) for batch in batches])
        starts, rows = offsets(self.cases.rows.lengths[order]), self.put(order)
        # Every batch's entries, one after another, worked out on the device.
        places = torch.repeat_interleave(self.lengths[rows], output_size=int(starts[-1]))
        entries = (self.indptr[rows] - self.put(starts[:-1]))[places]
        entries += torch.arange(len(entries), device=self.device)
        within = self.put(np.arange(len(order)) - np.repeat(offsets(sizes)[:-1], sizes))[places]
        columns = self.indices[entries].long()
        gains, lengths = self.gains[rows, None], self.lengths[rows, None]
        for first, last in pairwise(offsets(sizes).tolist()):
            at = slice(int(starts[first]), int(starts[last]))
            yield Batch(
                gains[first:last], lengths[first:last], entries[at], (within[at], columns[at])
            )

    def chain(self, batch: Batch, k: int) -> Statistics:
        visible, centre = self.visible, self.cases.centre
        v0 = vk = visible.data(batch)
        x0 = xk = visible.features(batch, v0)
        p0 = pk = self.hidden_probabilities(batch, x0)
        for _ in range(k):
            h = self.bernoulli(pk)
            vk = visible.sample(batch, h - centre)
            xk = visible.features(batch, vk)
            pk = self.hidden_probabilities(batch, xk)
        w = x0.T @ (p0 - centre) - xk.T @ (pk - centre)
        b, error = visible.compare(batch, v0, vk)
        return Statistics(w.view_as(self.live.w), b, (p0 - pk).sum(0), error)

    def hidden_probabilities(self, batch: Batch, features: Tensor) -> Tensor:
        """p(h | v) = σ(c + s · Σ ψ(v) W)"""
        return torch.sigmoid(self.live.c + batch.gains * (features @ self.live.w.flatten(0, 1)))

    def update(self, statistics: Statistics) -> None:
        for weight, velocity, statistic, step, decay in zip(
            self.live, self.moving, statistics[:3], self.steps, self.decay, strict=True
        ):
            velocity.mul_(self.rule.momentum).addcmul_(
                step, statistic - decay * weight, value=self.length
            )
            weight.add_(velocity)

    def weights(self) -> Tensors:
        return to_numpy(self.live._asdict())

    def velocity(self) -> Tensors | None:
        return to_numpy(self.moving._asdict()) if self.rule.momentum else None


class RatingVisibles(OnDevice):
    """A softmax unit for each rating that exists. `v` holds the level of each."""

    def __init__(self, generator: torch.Generator, live: Weights, cases: RatingCases) -> None:
        super().__init__(generator)
        self.live, put, units = live, self.put, cases.units
        self.levels, self.priors = put(cases.levels), put(cases.priors.astype(np.int32))
        self.phi, self.psi, self.log_prior = put(units.phi), put(units.psi), put(units.log_prior)
        self.points = put(cases.points)

    def data(self, batch: Batch) -> Tensor:
        return self.levels[batch.entries].long()

    def features(self, batch: Batch, v: Tensor) -> Tensor:
        """(B, columns · G): ψ(v), and a 1 for D, where there is a rating. Zero elsewhere."""
        w = self.live.w
        x = w.new_zeros(len(batch.gains), *w.shape[:2])
        x[batch.cells] = self.psi[self.priors[batch.entries], v]
        return x.flatten(1)

    def probabilities(self, batch: Batch, centred: Tensor) -> Tensor:
        """(n, K): p(v = k | h) ∝ prior[k] · exp(b[k] + φ(k) · W (h − ½))"""
        w, b, _ = self.live
        fields = (centred @ w.flatten(0, 1).T).unflatten(1, w.shape[:2])[batch.cells][:, :-1]
        resting = self.log_prior[self.priors[batch.entries]] + b[batch.cells[1]]
        return torch.softmax(resting + fields @ self.phi.T, dim=1)

    def sample(self, batch: Batch, centred: Tensor) -> Tensor:
        below = self.probabilities(batch, centred).cumsum(1)
        return (below[:, :-1] <= self.uniform(below[:, :1])).sum(1)

    def compare(self, batch: Batch, v0: Tensor, vk: Tensor) -> tuple[Tensor, Tensor]:
        """The statistic of b, and the reconstruction error."""
        b = torch.zeros_like(self.live.b)
        one_hot = torch.eye(b.shape[1], device=b.device)
        b.index_add_(0, batch.cells[1], one_hot[v0] - one_hot[vk])
        return b, (self.points[v0] - self.points[vk]).abs().sum()


class ChoiceVisibles(OnDevice):
    """A Bernoulli unit for every column. `v` is (B, columns)."""

    def __init__(self, generator: torch.Generator, live: Weights, cases: ChoiceCases) -> None:
        super().__init__(generator)
        self.live, self.rounds = live, cases.shift_rounds
        self.values = self.put(cases.rows.values)

    def data(self, batch: Batch) -> Tensor:
        v = self.values.new_zeros(len(batch.gains), len(self.live.b))
        v[batch.cells] = self.values[batch.entries]
        return v

    def features(self, batch: Batch, v: Tensor) -> Tensor:
        return v

    def probabilities(self, batch: Batch, centred: Tensor) -> Tensor:
        """p(v | h) = σ(a + b + W (h − ½)), where the shift `a` keeps each row's length."""
        w, b, _ = self.live
        logits = b.T + centred @ w[:, 0].T
        for _ in range(self.rounds):  # Newton's method on log Σ p
            p = torch.sigmoid(logits)
            total, slope = (1e-9 + terms.sum(1, keepdim=True) for terms in (p, p * (1 - p)))
            shift = torch.log(batch.lengths / total) * total / slope
            logits = logits + shift.clamp(-LONGEST_SHIFT, LONGEST_SHIFT)
        return torch.sigmoid(logits)

    def sample(self, batch: Batch, centred: Tensor) -> Tensor:
        return self.bernoulli(self.probabilities(batch, centred))

    def compare(self, batch: Batch, v0: Tensor, vk: Tensor) -> tuple[Tensor, Tensor]:
        return (v0 - vk).sum(0)[:, None], (v0 - vk).abs().sum()
