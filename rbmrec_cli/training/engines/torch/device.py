"""What the PyTorch engines share: tensors and random numbers on one device."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.problem import Tensors


class Statistics(NamedTuple):
    """Sums over a batch, the data's less the chain's, for the rows of each tensor that it touches.

    The rows are the same in every process that has a share of the batch, so their sums add up.
    """

    rows: Mapping[str, Tensor]  # a tensor that is not named here is touched as a whole
    sums: Mapping[str, Tensor]
    error: Tensor


class OnDevice:
    def __init__(self, generator: torch.Generator) -> None:
        self.generator, self.device = generator, generator.device

    def bernoulli(self, p: Tensor) -> Tensor:
        return self.uniform(*p.shape).lt_(p)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device)

    def put(self, array: Array) -> Tensor:
        """Copy an array to the device. The host waits for it, so no step may need one."""
        return torch.tensor(array, device=self.device)

    def padded(self, array: Array, value: float = 0) -> Tensor:
        """Copy an array to the device with one more row, to which a block's padding points."""
        tensor = self.put(array)
        return torch.cat([tensor, tensor.new_full((1, *np.shape(array)[1:]), value)])


def to_host(tensor: Tensor) -> Array:
    """Copy a tensor to NumPy. From a GPU it lands in pinned memory, the quickest both ways."""
    copy = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=tensor.is_cuda)
    return copy.copy_(tensor).numpy()


def unpadded(tensors: Mapping[str, Tensor]) -> Tensors:
    """Copy padded tensors to NumPy, without their spare rows."""
    return {name: to_host(it[:-1]) for name, it in tensors.items()}


def averaged(old: Tensors, new: Tensors, share: float, device: str) -> Tensors:
    """`Backend.averaged`, for which even the way to a GPU and back is quicker than NumPy."""
    put = partial(torch.tensor, device=device)
    return {name: to_host(put(old[name]).lerp_(put(new[name]), share)) for name in new}
