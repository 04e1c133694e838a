"""Several processes under `torchrun`. Each runs the chains of a share of every batch.

They pool their statistics and all take the same step, so the weights never need to be sent.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.training.backend import Backend, T


@dataclass(frozen=True)
class Processes(Backend):
    def share(self, batch: Array) -> Array:
        return batch[self.rank :: dist.get_world_size()].copy()

    def pooled(self, statistics: Any) -> Any:
        if self.engine == "torch":  # dense sums
            for tensor in statistics:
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
