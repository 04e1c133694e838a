"""What the PyTorch engines share: tensors and random numbers on one device."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.rbm.problem import Tensors


class OnDevice:
    def __init__(self, generator: torch.Generator) -> None:
        self.generator, self.device = generator, generator.device

    def bernoulli(self, p: Tensor) -> Tensor:
        return (self.uniform(p) < p).float()

    def uniform(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self.generator, device=self.device)

    def put(self, array: Array) -> Tensor:
        return torch.tensor(array, device=self.device)

    def floats(self, array: Array | float) -> Tensor:
        return self.put(np.asarray(array, np.float32))


def to_numpy(tensors: Mapping[str, Tensor]) -> Tensors:
    return {name: it.detach().to("cpu", copy=True).numpy() for name, it in tensors.items()}
