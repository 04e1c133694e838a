"""The next RBM in plain PyTorch, on any device. The CPU kernels must match this definition.

The data goes to the device once, and each epoch's plan before it begins. Nothing in an epoch waits
for a result, and a batch's work follows its entries.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.problem import EMPTY, Adagrad, NextCases, Tensors
from rbmrec_cli.training.engines.torch.device import EVERY_ROW, OnDevice, Statistics, to_numpy
from rbmrec_cli.training.engines.torch.sparse import Block, DeviceMatrix


class Batch(NamedTuple):
    cases: Block  # whole histories, among M items: the C candidates, and then the others
    x: Block  # the features of those items
    is_new: Tensor  # (M,) whether each one's own weights are dropped
    candidates: int  # C
    longest: int  # of the histories

    @property
    def positions(self) -> Tensor:
        """(n,) how many entries of its history come before each case."""
        row_of = self.cases.row_of
        return torch.arange(len(row_of), device=row_of.device) - self.cases.starts[row_of]


class TorchNextEngine(OnDevice):
    def __init__(self, cases: NextCases, rule: Adagrad, weights: Tensors, device: str) -> None:
        super().__init__(generator := torch.Generator(device))
        self.cases, self.rule, put = cases, rule, self.put
        self.live = {name: put(it) for name, it in weights.items()}
        self.events, self.amounts = DeviceMatrix(generator, cases.rows), put(cases.rows.values)
        self.x, self.x_values = (
            DeviceMatrix(generator, cases.item_features),
            put(cases.item_features.values),
        )
        self.importance, self.decays = put(cases.importance), put(cases.decays)
        self.inclusion = put(cases.inclusion)

    def batches(
        self, batches: Sequence[Array], key: int, length: float = 1.0, share: slice = EVERY_ROW
    ) -> Iterator[Batch]:
        """A `share` of each batch's users, among the items of the whole batch."""
        self.generator.manual_seed(key + share.start)
        cases, rng = self.cases, np.random.default_rng(key)
        order, candidates = cases.shuffled(rng), cases.candidates(len(batches), rng)
        items = list(map(self.events.touched, batches, candidates))
        is_new = [
            (rng.random(len(own)) < cases.own_dropout) & (cases.item_features.lengths[own] > 0)
            for own in items
        ]
        return map(
            Batch,
            self.events.blocks([users[share] for users in batches], items, order),
            self.x.blocks(items, list(map(self.x.touched, items))),
            self.put_all(is_new),
            map(len, candidates),
            (int(cases.rows.lengths[users].max(initial=0)) for users in batches),
        )

    def chain(self, batch: Batch, k: int) -> Statistics:
        items, s = batch.cases.columns, self.cases.damping
        rows = {"own": items, "u": items, "b": items, "t": batch.x.columns}
        weights = {
            name: self.live[name][rows.get(name, ...)].detach().requires_grad_()
            for name in self.rule.learning_rates
        }
        w, b, of_case = self.item_vectors(batch, weights), weights["b"], batch.cases.of_columns
        true, others, bias_logits = of_case(w), w[: batch.candidates], self.bias_logits(batch, b)
        d = weights["c"] + weights["g"] * self.past(batch, true + of_case(weights["u"]))

        def logits(p: Tensor) -> Tensor:
            """(n, 1 + C): b + W · (h − ½), of the true item and then of the candidates."""
            h = p - 0.5
            return bias_logits + torch.cat([(true * h).sum(1, keepdim=True), h @ others.T], 1)

        with torch.no_grad():
            candidate_mask = self.candidate_mask(batch)
            p0 = pk = torch.sigmoid(d + s * true)
            for _ in range(k):
                q = torch.softmax(logits(pk).masked_fill(~candidate_mask, -torch.inf), 1)
                pk = torch.sigmoid(d + s * (q[:, :1] * true + q[:, 1:] @ others))

        # The gradient of this, with p0, pk and q held still, is the CD-k statistic of each weight.
        data, chain = bias_logits[:, 0] + (true * (p0 - 0.5)).sum(1), (q * logits(pk)).sum(1)
        importance = self.importance[batch.cases.entries]
        gain = importance @ (data - chain + (d * (p0 - pk)).sum(1) / s)
        sums = torch.autograd.grad(gain, list(weights.values()), materialize_grads=True)
        error = importance @ (1 - q[:, 0])
        return Statistics(rows, dict(zip(weights, sums, strict=True)), error)

    def item_vectors(self, batch: Batch, weights: dict[str, Tensor]) -> Tensor:
        """(M, H): W = own + x T, scaled to its fixed length."""
        w = weights["own"] * ~batch.is_new[:, None]
        if len(batch.x.entries):
            w = w + batch.x.row_sums(self.x_values[batch.x.entries], weights["t"])
        return self.cases.length * normalize(w, eps=1e-6)

    def bias_logits(self, batch: Batch, b: Tensor) -> Tensor:
        """(n, 1 + C): the true item's b, and each candidate's less the log of its chance."""
        own, count = batch.cases.of_columns(b[:, None]), batch.candidates
        others = b[:count] - self.inclusion[batch.cases.columns[:count]].log()
        return torch.cat([own, others.expand(len(own), -1)], 1)

    def past(self, batch: Batch, rows: Tensor) -> Tensor:
        """(n, H): n^−½ Σ a λ^age (W + U), over the entries before each case."""
        cases, amounts = self.cases, self.amounts[batch.cases.entries, None]
        amounts = amounts * (self.uniform(amounts) >= cases.input_dropout)
        kept = (self.uniform(rows) >= cases.dropout) / (1 - cases.dropout)
        n = self.remembered(batch, amounts.expand_as(rows))
        return self.remembered(batch, amounts * kept * rows) / torch.sqrt(n + EMPTY)

    def remembered(self, batch: Batch, inputs: Tensor) -> Tensor:
        """Σ λ^age · input along each history, by a scan whose reach doubles at every step."""
        positions = batch.positions[:, None]
        sums, reach = inputs.roll(1, 0) * (positions >= 1), 1
        while reach < batch.longest:
            sums = sums + self.decays**reach * (positions >= reach) * sums.roll(reach, 0)
            reach *= 2
        return sums

    def candidate_mask(self, batch: Batch) -> Tensor:
        """(n, 1 + C): the true item, and the other candidates that are not in a case's history."""
        cases = batch.cases
        taken = cases.column_of[:, None] == torch.arange(-1, batch.candidates, device=self.device)
        if self.cases.repeats:
            return ~taken
        so_far = taken.cumsum(0, dtype=torch.int32)
        return so_far == (so_far - taken.int())[cases.starts[cases.row_of]]

    def update(self, statistics: Statistics) -> None:
        """The step of `Adagrad`."""
        for name, step in self.rule.learning_rates.items():
            at, statistic = statistics.rows.get(name, ...), statistics.sums[name]
            table, squares = self.live[name], self.live[f"{name}_squares"]
            if statistic.dim() == 1:
                table, statistic = table[:, None], statistic[:, None]
            mean = statistic.square().mean(1)
            retained = self.rule.retention * squares[at] + mean
            if name == "own":  # an item that passed for new has no statistic, and stays as it is
                retained = retained.where(mean > 0, squares[at])
            squares[at] = retained
            table[at] += step * statistic / torch.sqrt(retained + self.rule.epsilon)[:, None]

    def weights(self) -> Tensors:
        return to_numpy(self.live)

    def velocity(self) -> None:
        return None
