"""CD-k in plain PyTorch, on any device. This is the definition that the CPU kernels must match.

The data goes to the device once, and each epoch's plan before it begins. Nothing in an epoch waits
for a result, and a batch's work follows its entries.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.problem import ChoiceCases, RatingCases, Sgd, Tensors
from rbmrec_cli.model.rbm import Weights
from rbmrec_cli.training.engines.torch.device import EVERY_ROW, OnDevice, Statistics, to_numpy
from rbmrec_cli.training.engines.torch.sgd import LazySgd
from rbmrec_cli.training.engines.torch.sparse import DeviceMatrix
from rbmrec_cli.training.engines.torch.visibles import Batch, ChoiceVisibles, RatingVisibles


class TorchEngine(OnDevice):
    def __init__(
        self,
        cases: RatingCases | ChoiceCases,
        rule: Sgd,
        weights: Tensors,
        velocity: Tensors | None,
        device: str,
    ) -> None:
        super().__init__(generator := torch.Generator(device))
        self.centre, self.gains = cases.centre, self.put(cases.gains)
        self.data = DeviceMatrix(generator, cases.rows)
        self.sgd = LazySgd(generator, rule, weights, velocity)
        self.visible: Any = (
            RatingVisibles(generator, cases)
            if isinstance(cases, RatingCases)
            else ChoiceVisibles(generator, cases)
        )

    def batches(
        self, batches: Sequence[Array], key: int, length: float = 1.0, share: slice = EVERY_ROW
    ) -> Iterator[Batch]:
        """A `share` of each batch's rows, among the columns of the whole batch."""
        self.generator.manual_seed(key + share.start)
        self.sgd.length = length
        sampled = self.visible.sampled(len(batches), np.random.default_rng(key))
        columns = list(map(self.data.touched, batches, sampled))
        blocks = self.data.blocks([rows[share] for rows in batches], columns)
        yield from map(Batch, blocks, map(len, sampled))
        self.sgd.end_epoch(at_once=max(1, *map(len, columns)))  # in no more memory than a batch

    def chain(self, batch: Batch, k: int) -> Statistics:
        visible, centre, columns = self.visible, self.centre, batch.block.columns
        weights = self.sgd.current(columns)
        v0 = vk = visible.data(batch)
        p0 = pk = self.hidden_probabilities(batch, v0, weights)
        for _ in range(k):
            vk = visible.sample(batch, self.bernoulli(pk) - centre, weights.w, weights.b)
            pk = self.hidden_probabilities(batch, vk, weights)
        w0, b0 = visible.statistics(batch, v0, p0 - centre)
        wk, bk = visible.statistics(batch, vk, pk - centre)
        sums = {"w": w0 - wk, "b": b0 - bk, "c": (p0 - pk).sum(0)}
        return Statistics({"w": columns, "b": columns}, sums, visible.distance(v0, vk))

    def hidden_probabilities(self, batch: Batch, v: Any, weights: Weights) -> Tensor:
        """p(h | v) = σ(c + s · Σ ψ(v) W)"""
        gains = self.gains[batch.block.rows, None]
        return torch.sigmoid(weights.c + gains * self.visible.drive(batch, v, weights.w))

    def update(self, statistics: Statistics) -> None:
        self.sgd.step(statistics)

    def weights(self) -> Tensors:
        return to_numpy(self.sgd.weights)

    def velocity(self) -> Tensors | None:
        return to_numpy(self.sgd.velocity) or None
