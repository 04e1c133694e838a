"""The two kinds of visible layer in PyTorch. `w` and `b` are those of a batch's M columns."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.problem import LONGEST_SHIFT, ChoiceCases, RatingCases
from rbmrec_cli.training.engines.torch.device import OnDevice
from rbmrec_cli.training.engines.torch.sparse import Block


class Batch(NamedTuple):
    block: Block
    sampled: int  # how many of its first columns every row draws, whether it has them or not


class RatingVisibles(OnDevice):
    """A softmax unit for each rating that exists. `v` is (n,): the level of each."""

    def __init__(self, generator: torch.Generator, cases: RatingCases) -> None:
        super().__init__(generator)
        put, units = self.put, cases.units
        self.levels, self.priors = put(cases.levels), put(cases.priors.astype(np.int32))
        self.phi, self.psi, self.log_prior = put(units.phi), put(units.psi), put(units.log_prior)
        self.points = put(cases.points)
        self.one_hot = torch.eye(len(cases.points), device=self.device)

    def sampled(self, batches: int, rng: np.random.Generator) -> list[Array]:
        return [np.empty(0, np.int32)] * batches

    def data(self, batch: Batch) -> Tensor:
        return self.levels[batch.block.entries].long()

    def features(self, batch: Batch, v: Tensor) -> tuple[Tensor, ...]:
        """G of (n,): ψ(v), and then a 1 for D."""
        return self.psi[self.priors[batch.block.entries], v].T.contiguous().unbind()

    def drive(self, batch: Batch, v: Tensor, w: Tensor) -> Tensor:
        """(B, H): Σ ψ(v) W"""
        terms = map(batch.block.row_sums, self.features(batch, v), w.unbind(1))
        return torch.stack(list(terms)).sum(0)

    def logits(self, batch: Batch, centred: Tensor, w: Tensor, b: Tensor) -> Tensor:
        """(n, K): p(v = k | h) ∝ prior[k] · exp(b[k] + φ(k) · W (h − ½))"""
        block = batch.block
        bias_logits = self.log_prior[self.priors[block.entries]] + b[block.column_of]
        return bias_logits + block.dots(centred, w[:, :-1]) @ self.phi.T

    def sample(self, batch: Batch, centred: Tensor, w: Tensor, b: Tensor) -> Tensor:
        """The largest logit after Gumbel noise is a draw from the softmax."""
        logits = self.logits(batch, centred, w, b)
        return (logits - (-self.uniform(logits).log()).log()).argmax(1)

    def statistics(self, batch: Batch, v: Tensor, centred: Tensor) -> tuple[Tensor, Tensor]:
        """Of w, Σ ψ(v) (p − ½); and of b, the count of each level."""
        w = [batch.block.column_sums(feature, centred) for feature in self.features(batch, v)]
        return torch.stack(w, 1), batch.block.column_totals(self.one_hot[v])

    def distance(self, v0: Tensor, vk: Tensor) -> Tensor:
        return (self.points[v0] - self.points[vk]).abs().sum()


class Choices(NamedTuple):
    own: Tensor  # (n,) the units of each row's own entries, which are always drawn
    others: Tensor  # (B, sampled) those of the sampled columns, and 0 where `own` has the unit


class ChoiceVisibles(OnDevice):
    """A Bernoulli unit for every column. A batch draws a sample of them, as well as its own."""

    def __init__(self, generator: torch.Generator, cases: ChoiceCases) -> None:
        super().__init__(generator)
        self.cases = cases
        self.values, self.inclusion = self.put(cases.rows.values), self.put(cases.inclusion)
        self.lengths = self.put(cases.rows.lengths)

    def sampled(self, batches: int, rng: np.random.Generator) -> list[Array]:
        """Each batch's columns, by systematic sampling with the chances `inclusion`."""
        columns = rng.permutation(len(self.cases.inclusion)).astype(np.int32)
        ends = np.cumsum(self.cases.inclusion[columns], dtype=float)
        draws = (ends.searchsorted(np.arange(start, ends[-1])) for start in rng.random(batches))
        return [columns[at[np.diff(at, prepend=-1) > 0]] for at in draws]

    def data(self, batch: Batch) -> Choices:
        own = self.values[batch.block.entries]
        return Choices(own, own.new_zeros(len(batch.block.rows), batch.sampled))

    def drive(self, batch: Batch, v: Choices, w: Tensor) -> Tensor:
        """(B, H): Σ v W"""
        return batch.block.row_sums(v.own, w[:, 0]) + v.others @ w[: batch.sampled, 0]

    def sample(self, batch: Batch, centred: Tensor, w: Tensor, b: Tensor) -> Choices:
        """p(v | h) = σ(a + b + W (h − ½)), where the shift `a` keeps each row's length.

        A column that is sampled in one batch of `boost` makes up for the others by turning on that
        much more often, and past certainty by a larger value. So its mean over batches is exact.
        """
        block, sampled = batch
        boost = 1 / self.inclusion[block.columns[:sampled]]
        logits = b[:sampled].T + centred @ w[:sampled, 0].T
        shift = self.shift(logits, boost, self.lengths[block.rows, None])
        own = torch.sigmoid(shift[block.row_of] + b[block.column_of] + block.dots(centred, w))
        means = torch.sigmoid(shift + logits) * boost * self.is_other(batch)
        return Choices(self.bernoulli(own[:, 0]), self.bernoulli(means) * means.clamp(min=1))

    def shift(self, logits: Tensor, boost: Tensor, lengths: Tensor) -> Tensor:
        """(B, 1): the `a` at which Σ p is each row's length, by Newton's method on log Σ p."""
        shift = logits.new_zeros(len(logits), 1)
        for _ in range(self.cases.shift_rounds):
            p = torch.sigmoid(shift + logits)
            total, slope = (1e-9 + terms @ boost[:, None] for terms in (p, p * (1 - p)))
            step = torch.log(lengths / total) * total / slope
            shift = shift + step.clamp(-LONGEST_SHIFT, LONGEST_SHIFT)
        return shift

    def is_other(self, batch: Batch) -> Tensor:
        """(B, sampled): 0 at a row's own entries, and 1 elsewhere."""
        block, sampled = batch
        mask = self.values.new_ones(len(block.rows), sampled + 1)  # the last is for all the rest
        cells = block.row_of * (sampled + 1) + block.column_of.clamp(max=sampled)
        mask.view(-1).index_fill_(0, cells, 0)
        return mask[:, :sampled]

    def statistics(self, batch: Batch, v: Choices, centred: Tensor) -> tuple[Tensor, Tensor]:
        """Of w, Σ v (p − ½); and of b, Σ v."""
        w, b = batch.block.column_sums(v.own, centred), batch.block.column_totals(v.own[:, None])
        w[: batch.sampled].add_(v.others.T @ centred)
        b[: batch.sampled].add_(v.others.sum(0)[:, None])
        return w[:, None], b

    def distance(self, v0: Choices, vk: Choices) -> Tensor:
        return (v0.own - vk.own).abs().sum() + vk.others.sum()
