"""The next RBM in plain PyTorch, on any device. The CPU kernels must match this definition.

An epoch's order and candidates go to the device once, and nothing in it waits for a result.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from rbmrec_cli.data.ratings import Array, offsets, ranges
from rbmrec_cli.rbm.problem import EMPTY, Adagrad, NextCases, Tensors
from rbmrec_cli.training.torch_device import OnDevice, to_numpy


class Batch(NamedTuple):
    entries: Tensor  # (B,) the cases: whole histories, one after another
    positions: Tensor  # (B,) how many entries of its history come before each
    candidates: Tensor  # (C,)
    longest: int  # of the histories


class Statistics(NamedTuple):
    """Sums over a batch: the data's less the chain's."""

    own: Tensor
    t: Tensor
    u: Tensor
    b: Tensor
    c: Tensor
    g: Tensor
    touched: Tensor  # (items,) above 0 for those in the batch ...
    warm: Tensor  # ... and for those of them that kept their own weights
    error: Tensor


class TorchNextEngine(OnDevice):
    def __init__(self, cases: NextCases, rule: Adagrad, weights: Tensors, device: str) -> None:
        super().__init__(torch.Generator(device))
        self.cases, self.rule, put, x = cases, rule, self.put, cases.features
        self.live = {
            name: put(it).requires_grad_(name in rule.steps) for name, it in weights.items()
        }
        self.items, self.amounts = put(cases.rows.indices).long(), put(cases.rows.values)
        self.importance, self.decays = put(cases.importance), put(cases.decays)
        self.inclusion, self.has_features = put(cases.inclusion), put(x.lengths > 0)
        self.x = put(x.indices).long(), put(x.indptr[:-1]), put(x.values)
        self.x_rows = put(x.rows).long()

    def batches(self, batches: Sequence[Array], key: int, length: float = 1.0) -> Iterator[Batch]:
        self.generator.manual_seed(key)
        rng, rows, users = np.random.default_rng(key), self.cases.rows, np.concatenate(batches)
        entries = self.put(self.cases.shuffled(rng)[rows.positions(users)])
        positions = self.put(ranges(np.zeros_like(users), rows.lengths[users]))
        candidates = self.put(self.cases.candidates(len(batches), rng))
        starts = offsets(np.array([rows.lengths[batch].sum() for batch in batches])).tolist()
        for n, (first, last) in enumerate(pairwise(starts)):
            longest = int(rows.lengths[batches[n]].max(initial=0))
            yield Batch(entries[first:last], positions[first:last], candidates[n], longest)

    def chain(self, batch: Batch, k: int) -> Statistics:
        s, b, items = self.cases.damping, self.live["b"], self.items[batch.entries]
        is_new = self.has_features & (self.uniform(b) < self.cases.own_dropout)
        w = self.rows(is_new)
        d = self.drives(batch, w[items] + self.live["u"][items])
        true, others = w[items], w[batch.candidates]
        resting = b[batch.candidates] - self.inclusion[batch.candidates].log()
        resting = torch.cat([b[items, None], resting.where(self.is_open(batch), -torch.inf)], 1)

        def logits(p: Tensor) -> Tensor:
            """(B, 1 + C): b + W · (h − ½), of the true item and then of the candidates."""
            h = p - 0.5
            return resting + torch.cat([(true * h).sum(1, keepdim=True), h @ others.T], 1)

        with torch.no_grad():
            p0 = pk = torch.sigmoid(d + s * true)
            for _ in range(k):
                q = torch.softmax(logits(pk), 1)
                pk = torch.sigmoid(d + s * (q[:, :1] * true + q[:, 1:] @ others))

        # The gradient of this, with p0, pk and q held still, is the CD-k statistic of each weight.
        data = b[items] + (true * (p0 - 0.5)).sum(1)
        chain = (q * logits(pk).nan_to_num(neginf=0)).sum(1)
        gain = self.importance[batch.entries] @ (data - chain + (d * (p0 - pk)).sum(1) / s)
        weights = [self.live[name] for name in Statistics._fields[:6]]
        own, t, u, of_b, c, g = torch.autograd.grad(gain, weights, materialize_grads=True)
        touched = torch.zeros_like(b).index_fill(0, torch.cat([items, batch.candidates]), 1)
        error = self.importance[batch.entries] @ (1 - q[:, 0])
        return Statistics(own, t, u, of_b, c, g, touched, touched * ~is_new, error)

    def rows(self, is_new: Tensor) -> Tensor:
        """W = own + x T, scaled to its fixed length."""
        w, (features, starts, x) = self.live["own"] * ~is_new[:, None], self.x
        if len(features):
            w = w + embedding_bag(
                features, self.live["t"], starts, mode="sum", per_sample_weights=x
            )
        return self.cases.length * normalize(w, eps=1e-6)

    def drives(self, batch: Batch, rows: Tensor) -> Tensor:
        """(B, H): d = c + g n^−½ Σ a λ^age (W + U), over the entries before each case."""
        cases, amounts = self.cases, self.amounts[batch.entries, None]
        amounts = amounts * (self.uniform(amounts) >= cases.input_dropout)
        kept = (self.uniform(rows) >= cases.dropout) / (1 - cases.dropout)
        heard, n = self.remembered(
            batch, amounts * torch.stack([rows * kept, torch.ones_like(rows)])
        )
        return self.live["c"] + self.live["g"] * heard / torch.sqrt(n + EMPTY)

    def remembered(self, batch: Batch, inputs: Tensor) -> Tensor:
        """Σ λ^age · input along each history, by a scan whose reach doubles at every step."""
        positions = batch.positions[:, None]
        sums, reach = inputs.roll(1, 1) * (positions >= 1), 1
        while reach < batch.longest:
            sums = sums + self.decays**reach * sums.roll(reach, 1) * (positions >= reach)
            reach *= 2
        return sums

    def is_open(self, batch: Batch) -> Tensor:
        """(B, C): the candidates that are neither a case's true item nor in its history."""
        same = self.items[batch.entries, None] == batch.candidates
        if self.cases.repeats:
            return ~same
        so_far, first = (
            same.cumsum(0),
            torch.arange(len(same), device=self.device) - batch.positions,
        )
        return so_far == (so_far - same.long())[first]

    @torch.no_grad()
    def update(self, statistics: Statistics) -> None:
        features = torch.zeros_like(self.live["t_squares"])
        features.index_add_(0, self.x[0], statistics.touched[self.x_rows])
        touched = {
            "own": statistics.warm,
            "t": features,
            "u": statistics.touched,
            "b": statistics.touched,
        }
        for name, step in self.rule.steps.items():
            statistic, squares = getattr(statistics, name), self.live[f"{name}_squares"]
            rows = statistic if statistic.dim() == 2 else statistic[:, None]
            retention = (
                self.rule.retention ** (touched[name] > 0)
                if name in touched
                else self.rule.retention
            )
            squares.mul_(retention).add_(rows.square().mean(1))
            change = step * rows / torch.sqrt(squares + self.rule.epsilon)[:, None]
            self.live[name].add_(change.view_as(statistic))

    def weights(self) -> Tensors:
        return to_numpy(self.live)

    def velocity(self) -> None:
        return None
