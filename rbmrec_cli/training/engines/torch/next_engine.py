"""CD-k for the next RBM in PyTorch: the definition that the CPU kernels must match.

A batch has n cases, which are the entries of whole histories, and C candidates. A tensor of n + C
rows has one for each case's true item, and then one for each candidate.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.periods import DECAYS, OFFSET
from rbmrec_cli.model.problem import EMPTY, Adagrad, NextCases, Tensors
from rbmrec_cli.training.engines.torch.blocks import Block, DeviceMatrix, sums_by
from rbmrec_cli.training.engines.torch.device import Statistics, unpadded
from rbmrec_cli.training.engines.torch.steps import Batch, SteppedEngine

_FORGOTTEN = 1e-9  # a λ^age that single precision cannot tell from 0


class TorchNextEngine(SteppedEngine):
    def __init__(self, cases: NextCases, rule: Adagrad, weights: Tensors, device: str) -> None:
        super().__init__(cases.rows, device)
        self.cases, self.rule, padded, x = cases, rule, self.padded, cases.item_features
        self.live = {name: padded(it) for name, it in weights.items()}
        self.amounts, self.importance = padded(cases.rows.values), padded(cases.importance)
        self.x, self.x_values = DeviceMatrix(self.generator, x), padded(x.values)
        self.log_inclusion = padded(cases.inclusion, 1).log()
        self.periods, self.own_logs = padded(cases.periods).long(), padded(cases.own_logs)
        self.counts = DeviceMatrix(self.generator, cases.period_counts)
        self.count_values = padded(cases.period_counts.values)
        periods = np.arange(cases.period_counts.n_columns)
        gaps = periods[:, None] - 1 - periods  # a period knows only those before it
        shares = DECAYS[:, None, None].astype(float) ** gaps.clip(0) * (gaps >= 0)
        self.count_shares = self.put((shares * (shares > _FORGOTTEN)).astype(np.float32))
        sizes = np.diff(cases.rows.baskets)
        self.basket_of = self.put(np.arange(len(sizes)).repeat(sizes))
        self.order = torch.arange(cases.rows.size + 1, device=self.device)  # this epoch's
        # The scan of `remembered` reaches back 1, 2, 4 ... entries, as far as memory goes.
        oldest = min(cases.rows.lengths.max(), math.log(_FORGOTTEN, cases.decays.max()))
        self.reaches = [1 << power for power in range(int(oldest).bit_length())]
        self.ages = self.put(np.array(self.reaches))[:, None, None]
        self.fading = self.put(cases.decays) ** self.ages

    def begin_epoch(self, batches: int, rng: np.random.Generator, lr_factor: float) -> Array:
        """With the order of `NextCases.shuffled`, sorted on the device."""
        keys = self.basket_of << 31 | self.put(rng.integers(2**31, size=len(self.basket_of)))
        self.order[:-1] = keys.argsort(stable=True)
        return self.cases.candidates(batches, rng)

    def blocks(self, rows: Tensor, sampled: Tensor, share: slice) -> list[Block]:
        """The cases, the candidates' counts, and the items' features if there are any."""
        block = self.data.blocks(rows, sampled, share, self.order)
        counts = self.counts.blocks(sampled, sampled[:, :0])
        if not self.cases.item_features.size:
            return [block, counts]
        return [block, counts, self.x.blocks(block.columns, sampled[:, :0])]

    def chain(self, batch: Batch, k: int) -> Statistics:
        block, counts, *features = batch.blocks()
        items, live, hidden = block.columns, self.live, self.live["own"].shape[1]
        rows, w = {"own": items, "u": items, "b": items}, live["own"][items]
        for x in features:  # W = own + x T, where some items pass for new and lose their own
            is_kept = self.uniform(len(items)) >= self.cases.own_dropout
            is_kept = (is_kept | (self.x.lengths[items] == 0))[:, None]
            values = self.x_values[x.entries, None]
            terms = values * live["t"][x.columns[x.column_of]]
            w = w * is_kept + sums_by(x.row_of, terms, len(x.rows))[: len(items)]

        item_of = torch.cat([block.column_of, block.sampled])
        used = {"w": w[item_of], "u": live["u"][items[item_of]], "b": live["b"][items[item_of]]}
        used |= {name: live[name][:-1].clone() for name in ("c", "g", "alpha")}
        leaves = [it.requires_grad_() for it in used.values()]
        objective, error = self.objective(used, block, self.recent_logs(block, counts), k)
        sums = dict(zip(used, torch.autograd.grad(objective, leaves), strict=True))

        by_use = torch.cat([sums.pop("w"), sums["u"], sums["b"][:, None]], 1)
        of_w, sums["u"], of_b = sums_by(item_of, by_use, len(items)).split([hidden, hidden, 1], 1)
        sums["own"], sums["b"] = of_w, of_b[:, 0]
        for x in features:
            terms = values * of_w[x.row_of.clamp(max=len(items) - 1)]
            rows["t"], sums["t"] = x.columns, sums_by(x.column_of, terms, len(x.columns))
            sums["own"] = of_w * is_kept
        return Statistics(rows, {name: it.contiguous() for name, it in sums.items()}, error)

    def objective(
        self, weights: dict[str, Tensor], block: Block, logs: Tensor, k: int
    ) -> tuple[Tensor, Tensor]:
        """Run the chain. Return a sum whose gradient is each weight's statistic, and the error."""
        n, s = len(block.entries), self.cases.damping
        w = self.cases.length * normalize(weights["w"], eps=1e-6)
        true, others = w.split([n, len(block.sampled)])
        bias_logits = self.bias_logits(block, weights) + (weights["alpha"] * logs).sum(2)
        d = weights["c"] + weights["g"] * self.past(block, true + weights["u"][:n])

        def logits(p: Tensor) -> Tensor:
            """(n, 1 + C): b(t) + W · (h − ½), of the true item and then of the candidates."""
            h = p - 0.5
            return bias_logits + torch.cat([(true * h).sum(1, keepdim=True), h @ others.T], 1)

        with torch.no_grad():
            is_ruled_out = self.ruled_out(block)
            p0 = pk = torch.sigmoid(d + s * true)
            for _ in range(k):
                q = torch.softmax(logits(pk).masked_fill(is_ruled_out, -torch.inf), 1)
                pk = torch.sigmoid(d + s * (q[:, :1] * true + q[:, 1:] @ others))

        data, chain = bias_logits[:, 0] + (true * (p0 - 0.5)).sum(1), (q * logits(pk)).sum(1)
        importance = self.importance[block.entries]
        gain = importance @ (data - chain + (d * (p0 - pk)).sum(1) / s)
        return gain, importance @ (1 - q[:, 0])

    def bias_logits(self, block: Block, weights: dict[str, Tensor]) -> Tensor:
        """(n, 1 + C): the true item's b, and each candidate's less the log of its chance."""
        true, others = weights["b"].split([len(block.entries), len(block.sampled)])
        others = others - self.log_inclusion[block.columns[block.sampled]]
        return torch.cat([true[:, None], others.expand(len(true), -1)], 1)

    def recent_logs(self, block: Block, counts: Block) -> Tensor:
        """(n, 1 + C, M): the log recent counts of the same items, before each case's period."""
        dense = self.count_values.new_zeros(self.count_shares.shape[1] + 1, len(counts.rows))
        cells = self.counts.indices[counts.entries].long(), counts.row_of
        dense.index_put_(cells, self.count_values[counts.entries])
        logs = torch.log(OFFSET + self.count_shares @ dense[:-1, : len(block.sampled)])
        others = logs.permute(1, 2, 0)[self.periods[block.entries]]
        return torch.cat([self.own_logs[block.entries, None], others], 1)

    def past(self, block: Block, rows: Tensor) -> Tensor:
        """(n, H): n^−½ Σ a λ^age (W + U), over the entries before each case."""
        cases, amounts = self.cases, self.amounts[block.entries, None]
        amounts = amounts * (self.uniform(*amounts.shape) >= cases.input_dropout)
        kept = (self.uniform(*rows.shape) >= cases.dropout) * (amounts / (1 - cases.dropout))
        total, n = self.remembered(block, torch.stack([kept * rows, amounts.expand_as(rows)]))
        return total * torch.rsqrt(n.detach() + EMPTY)

    def remembered(self, block: Block, inputs: Tensor) -> Tensor:
        """Σ λ^age · input along each history, by a scan whose reach doubles at every step."""
        positions = block.positions[:, None]
        sums, factors = inputs.roll(1, 1) * (positions >= 1), self.fading * (positions >= self.ages)
        for reach, factor in zip(self.reaches, factors, strict=True):
            sums = sums + factor * sums.roll(reach, 1)
        return sums

    def ruled_out(self, block: Block) -> Tensor:
        """(n, 1 + C): the candidates that are a case's true item, or are in its history."""
        count = 1 + len(block.sampled)
        slots = torch.arange(count, device=self.device)
        slot_of = torch.zeros_like(block.columns).index_put_((block.sampled,), slots[1:])
        slot_of = slot_of[block.column_of]  # 0 where the true item is no candidate
        if self.cases.repeats:
            return (slot_of[:, None] == slots) & (slots > 0)
        never = len(block.entries)
        taken_at = slots.new_full((len(block.rows), count), never)
        taken_at.index_put_((block.row_of, slot_of), block.positions.where(slot_of > 0, never))
        return taken_at[block.row_of] <= block.positions[:, None]

    def update(self, statistics: Statistics) -> None:
        """The step of `Adagrad`."""
        for name, statistic in statistics.sums.items():
            at = statistics.rows.get(name, slice(-1))
            table, squares = self.live[name], self.live[f"{name}_squares"]
            mean = statistic.square() if statistic.dim() == 1 else statistic.square().mean(1)
            retained = mean.add(before := squares[at], alpha=self.rule.retention)
            if name == "own":  # an item that passed for new has no statistic, and stays as it is
                retained = retained.where(mean > 0, before)
            squares[at] = retained
            scale = torch.rsqrt(retained + self.rule.epsilon)
            scale = scale if statistic.dim() == 1 else scale[:, None]
            table[at] = table[at].addcmul(scale, statistic, value=self.rule.learning_rates[name])

    def weights(self) -> Tensors:
        return unpadded(self.live)

    def velocity(self) -> None:
        return None
