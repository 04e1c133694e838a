"""What the PyTorch engines share: tensors and random numbers on one device."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.problem import Tensors

EVERY_ROW = slice(0, None)  # one process's share of a batch, when it is the only one


class Statistics(NamedTuple):
    """Sums over a batch, the data's less the chain's, for the rows of each tensor that it touches.

    The rows are the same in every process that has a share of the batch, so their sums add up.
    """

    rows: Mapping[str, Tensor]  # distinct. A tensor that is not named here is touched as a whole
    sums: Mapping[str, Tensor]
    error: Tensor


class OnDevice:
    def __init__(self, generator: torch.Generator) -> None:
        self.generator, self.device = generator, generator.device

    def bernoulli(self, p: Tensor) -> Tensor:
        return (self.uniform(p) < p).float()

    def uniform(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self.generator, device=self.device)

    def put(self, array: Array) -> Tensor:
        """A copy on the device. The host waits for it, so no batch may need one."""
        return torch.tensor(array, device=self.device)

    def put_all(self, arrays: Sequence[Array]) -> Sequence[Tensor]:
        """The same for many, in one transfer."""
        return self.put(np.concatenate(arrays)).split([len(array) for array in arrays])


def to_numpy(tensors: Mapping[str, Tensor]) -> Tensors:
    return {name: it.detach().to("cpu", copy=True).numpy() for name, it in tensors.items()}
