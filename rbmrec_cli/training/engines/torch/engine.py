"""CD-k and PCD for the rating and choice RBMs: the definition that the CPU kernels must match.

A batch is a dense block of its B rows and the M columns that it touches, so each pass is one
matrix product.
"""

import numpy as np
import torch
from torch import Tensor

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.problem import NOT_STARTED, ChoiceCases, RatingCases, Sgd, Tensors
from rbmrec_cli.training.engines.torch.device import Statistics, unpadded
from rbmrec_cli.training.engines.torch.steps import Batch, SteppedEngine
from rbmrec_cli.training.engines.torch.visibles import ChoiceVisibles, RatingVisibles

# Each tensor's part of what is (columns, G + 1): a value for each feature of w, and then for b.
_FEATURES = {"w": np.s_[:, :-1, None], "b": np.s_[:, -1:]}


class TorchEngine(SteppedEngine):
    def __init__(
        self,
        cases: RatingCases | ChoiceCases,
        rule: Sgd,
        weights: Tensors,
        velocity: Tensors | None,
        device: str,
    ) -> None:
        super().__init__(cases.rows, device)
        self.rule, self.centre, self.gains = rule, cases.centre, self.padded(cases.gains[:, None])
        self.visible = (
            RatingVisibles(self.generator, cases)
            if isinstance(cases, RatingCases)
            else ChoiceVisibles(self.generator, cases)
        )
        self.live = {name: self.padded(it) for name, it in weights.items()}
        self.moving = {
            name: self.padded(velocity[name]) if velocity else torch.zeros_like(it)
            for name, it in self.live.items()
            if rule.momentum
        }
        shape = cases.rows.n_rows * rule.persistent, len(weights["c"])
        chains = np.full(shape, (velocity or {}).get("chains", NOT_STARTED), np.uint8)
        self.chains = {"chains": self.padded(chains)} if rule.persistent else {}
        self.first_rates = self.padded(rule.learning_rates[:, None] * rule.lr_scale).float()
        self.decay = self.put(rule.decay).float()
        # This epoch's: the learning rates, those times the decay, and the rate of c.
        self.rates, self.shrink = self.first_rates.clone(), self.first_rates.clone()
        self.hidden_rate = self.rates.new_zeros(())

    def begin_epoch(self, batches: int, rng: np.random.Generator, lr_factor: float) -> Array:
        self.rates.copy_(lr_factor * self.first_rates)
        self.shrink.copy_(self.rates * self.decay)
        self.hidden_rate.fill_(lr_factor * self.rule.hidden_learning_rate)
        return self.visible.sampled(batches, rng)

    def chain(self, batch: Batch, k: int) -> Statistics:
        (block,) = batch.blocks()
        w, b = (self.live[name].index_select(0, block.columns) for name in ("w", "b"))
        c, gains, layer = self.live["c"][:-1], self.gains[block.rows], self.visible.of(block, w, b)

        def hidden(psi: Tensor) -> Tensor:
            """(B, H): p(h | v) = σ(c + s · Σ ψ(v) W), from ψ(v) as (B, M · G)."""
            return torch.sigmoid(torch.addcmul(c, gains, psi @ w.flatten(0, 1)))

        vk = layer.data
        psi0 = psik = layer.psi(vk)
        p0 = pk = hidden(psi0)
        if (chains := self.chains.get("chains")) is not None:  # PCD: go on from the last h
            pk = torch.where(chains[block.rows] == NOT_STARTED, p0, chains[block.rows])
        for _ in range(k):
            vk = layer.sample(self.bernoulli(pk) - self.centre)
            psik = layer.psi(vk)
            pk = hidden(psik)
        if chains is not None:
            chains.index_put_((block.rows,), self.bernoulli(pk).byte())

        of_w = (psi0.T @ (p0 - self.centre)).addmm_(psik.T, pk - self.centre, alpha=-1)
        sums = {"w": of_w.view_as(w), "b": layer.counts_less(vk), "c": (p0 - pk).sum(0)}
        return Statistics({"w": block.columns, "b": block.columns}, sums, layer.distance(vk))

    def update(self, statistics: Statistics) -> None:
        """The step of `Sgd`. Every column decays, and those of the batch learn."""
        columns, sums = statistics.rows["w"], statistics.sums
        rates = self.rates[columns]
        # Without momentum, what would be added to the velocity goes straight to the weights.
        moved = self.moving or self.live
        for velocity in self.moving.values():
            velocity.mul_(self.rule.momentum)
        for name, own in _FEATURES.items():
            moved[name].addcmul_(self.shrink[own], self.live[name], value=-1)
            moved[name].index_add_(0, columns, rates[own] * sums[name])
        moved["c"][:-1].addcmul_(self.hidden_rate, sums["c"])
        for name, velocity in self.moving.items():
            self.live[name].add_(velocity)

    def weights(self) -> Tensors:
        return unpadded(self.live)

    def velocity(self) -> Tensors | None:
        return unpadded(self.moving | self.chains) or None
