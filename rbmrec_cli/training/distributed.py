"""Several processes under `torchrun`. Each runs the chains of a share of every batch.

They pool their statistics and all take the same step, so the weights never need to be sent.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from rbmrec_cli.data.csr import Array
from rbmrec_cli.errors import UsageError
from rbmrec_cli.model.problem import Cases, Rule, Sgd, Tensors
from rbmrec_cli.training.backend import Backend, Engine, T


@dataclass(frozen=True)
class Processes(Backend):
    def start(self, cases: Cases, rule: Rule, weights: Tensors, velocity: Tensors | None) -> Engine:
        if isinstance(rule, Sgd) and rule.persistent:
            raise UsageError(
                "--method pcd keeps its chains in one process. Run it without torchrun."
            )
        return super().start(cases, rule, weights, velocity)

    def each(self, names: Iterable[str], task: Callable[[str], T]) -> dict[str, T]:
        """One after another, since every process must pool the same batch."""
        return {name: task(name) for name in names}

    def epoch(
        self, engine: Any, batches: Sequence[Array], key: int, lr_factor: float, k: int
    ) -> float:
        """With no CUDA graph, since the processes meet in the middle of every step."""
        error = 0
        for batch in self._shares(engine, batches, key, lr_factor):
            engine.update(statistics := self._pooled(engine.chain(batch, k)))
            error += statistics.error.sum()
        return float(error)

    def _shares(
        self, engine: Any, batches: Sequence[Array], key: int, lr_factor: float
    ) -> Iterator[Any]:
        share = slice(self.rank, None, dist.get_world_size())
        if self.engine == "torch":  # which must know the columns of the others' rows too
            return engine.batches(batches, key, lr_factor, share)
        return engine.batches([rows[share].copy() for rows in batches], key, lr_factor)

    def _pooled(self, statistics: Any) -> Any:
        if self.engine == "torch":  # sums for the same rows in every process
            for tensor in (*statistics.sums.values(), statistics.error):
                dist.all_reduce(tensor)
            return statistics
        shares = [statistics] * dist.get_world_size()  # factors, far smaller than their product
        dist.all_gather_object(shares, statistics)
        return statistics.joined(shares)

    def agreed(self, value: T) -> T:
        box = [value]
        dist.broadcast_object_list(box)
        return box[0]


@contextmanager
def processes(backend: Backend) -> Iterator[Processes]:
    """Join the group that torchrun's environment describes."""
    on_gpu = backend.device.startswith("cuda")
    if on_gpu:
        torch.cuda.set_device(backend.device)
    dist.init_process_group("nccl" if on_gpu else "gloo")
    try:
        yield Processes(backend.engine, backend.device, dist.get_rank())
    finally:
        dist.destroy_process_group()
