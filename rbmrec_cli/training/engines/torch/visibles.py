"""The two kinds of visible layer in PyTorch. `w` and `b` are those of a block's M columns."""

import math

import numpy as np
import torch
from torch import Tensor

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.problem import LONGEST_SHIFT, ChoiceCases, RatingCases
from rbmrec_cli.training.engines.torch.blocks import Block
from rbmrec_cli.training.engines.torch.device import OnDevice


class RatingVisibles(OnDevice):
    """A softmax unit for each rating that exists."""

    def __init__(self, generator: torch.Generator, cases: RatingCases) -> None:
        super().__init__(generator)
        units, self.points = cases.units, self.put(cases.points)
        self.phi, self.psi = self.put(units.phi), self.padded(units.psi)
        # The spare entry has a prior of its own, under which it stays at level 0 with a ψ of 0.
        self.levels = self.padded(cases.levels).int()
        self.priors = self.padded(cases.priors.astype(np.int32), len(units.log_prior))
        self.log_prior = self.padded(units.log_prior)
        self.log_prior[-1, 1:] = -math.inf
        self.one_hot = torch.eye(len(cases.points), device=self.device)

    def sampled(self, batches: int, rng: np.random.Generator) -> Array:
        return np.empty((batches, 0), np.int32)

    def of(self, block: Block, w: Tensor, b: Tensor) -> "RatingLayer":
        return RatingLayer(self, block, w, b)


class RatingLayer:
    """The rating units of one block. `v` is (n,): the level of each."""

    def __init__(self, units: RatingVisibles, block: Block, w: Tensor, b: Tensor) -> None:
        self.units, self.block, self.w = units, block, w[:, :-1]  # D acts on the way up alone
        self.data, self.priors = units.levels[block.entries], units.priors[block.entries]
        self.bias_logits = units.log_prior[self.priors] + b[block.column_of]

    def psi(self, v: Tensor) -> Tensor:
        """(B, M · G): ψ(v) and then a 1 for D, where there is a rating."""
        return self.block.dense(self.units.psi[self.priors, v]).flatten(1)

    def sample(self, centred: Tensor) -> Tensor:
        """Draw from p(v = k | h) ∝ prior[k] · exp(b[k] + φ(k) · W (h − ½))."""
        block, units = self.block, self.units
        fields = (centred @ self.w.flatten(0, 1).T).unflatten(1, self.w.shape[:2])
        logits = torch.addmm(self.bias_logits, fields[block.row_of, block.column_of], units.phi.T)
        # The largest logit after Gumbel noise is a draw from the softmax.
        return (logits - (-units.uniform(*logits.shape).log()).log()).argmax(1)

    def counts_less(self, v: Tensor) -> Tensor:
        """(M, K): the data's count of each level, less v's. Whole numbers add up in any order."""
        change = self.units.one_hot[self.data] - self.units.one_hot[v]
        counts = change.new_zeros(len(self.w), change.shape[1])
        return counts.index_add_(0, self.block.column_of, change)

    def distance(self, v: Tensor) -> Tensor:
        return torch.dist(self.units.points[self.data], self.units.points[v], 1)


class ChoiceVisibles(OnDevice):
    """A Bernoulli unit for every column. A batch draws a sample of them, as well as its own."""

    def __init__(self, generator: torch.Generator, cases: ChoiceCases) -> None:
        super().__init__(generator)
        self.cases, self.values = cases, self.padded(cases.rows.values)
        self.lengths = self.padded(cases.rows.lengths[:, None]).float()
        self.boosts = self.padded(cases.inclusion).reciprocal()

    def sampled(self, batches: int, rng: np.random.Generator) -> Array:
        """(batches, C): by systematic sampling. A sample that is one short repeats its first."""
        columns = rng.permutation(len(self.cases.inclusion))
        ends = np.cumsum(self.cases.inclusion[columns], dtype=float)
        points = rng.random((batches, 1)) + np.arange(math.ceil(ends[-1]))
        return columns[ends[:-1].searchsorted(np.where(points < ends[-1], points, points[:, :1]))]

    def of(self, block: Block, w: Tensor, b: Tensor) -> "ChoiceLayer":
        return ChoiceLayer(self, block, w, b)


class ChoiceLayer:
    """The choice units of one block. `v` is (B, M).

    A column that is sampled in one batch of `boost` makes up for the others by turning on that
    much more often, and past certainty by a larger value. So its mean over batches is exact.
    """

    def __init__(self, units: ChoiceVisibles, block: Block, w: Tensor, b: Tensor) -> None:
        self.units, self.w, self.b = units, w[:, 0], b[:, 0]
        self.data = block.dense(units.values[block.entries])
        self.lengths = units.lengths[block.rows]
        boosts = units.boosts[block.columns[block.sampled], None]
        self.boost = torch.zeros_like(b).index_put_((block.sampled,), boosts)  # (M, 1)
        # (B, M): 1 at a row's own entries, which are always drawn, and 0 in the padding
        is_row = self.lengths.clamp(max=1)
        own = block.row_of, block.column_of
        self.factors = (is_row * self.boost.T).index_put_(own, is_row[block.row_of, 0])

    def psi(self, v: Tensor) -> Tensor:
        return v

    def sample(self, centred: Tensor) -> Tensor:
        """Draw from p(v | h) = σ(a + b + W (h − ½)), where the shift a keeps each row's length."""
        logits = torch.addmm(self.b, centred, self.w.T)
        for _ in range(self.units.cases.shift_rounds):
            logits = logits + self.shift(torch.sigmoid(logits))
        means = torch.sigmoid(logits) * self.factors
        return means.clamp(min=1) * self.units.bernoulli(means)

    def shift(self, p: Tensor) -> Tensor:
        """(B, 1): a step of Newton's method on log Σ p, towards each row's length."""
        total, slope = 1e-9 + torch.stack([p, p.addcmul(p, p, value=-1)]) @ self.boost
        step = torch.xlogy(total / slope, self.lengths / total)
        return step.clamp(-LONGEST_SHIFT, LONGEST_SHIFT)

    def counts_less(self, v: Tensor) -> Tensor:
        """(M, 1): the data's Σ v, less v's."""
        return (self.data - v).sum(0)[:, None]

    def distance(self, v: Tensor) -> Tensor:
        return torch.dist(self.data, v, 1)
