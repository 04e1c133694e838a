"""An epoch as a run of steps that all have one shape, so that a GPU can replay a CUDA graph.

A step is a hundred or two small operations, and launching them one by one takes far longer than
running them. So no step may wait for a value, branch on one or read a Python number that changes.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.training.engines.torch.blocks import EVERY_ROW, Block, DeviceMatrix
from rbmrec_cli.training.engines.torch.device import OnDevice, Statistics

_PLANNED_ENTRIES = 1 << 22  # laid out at once, which bounds the memory that it takes
_GRAPHS = threading.Lock()  # all graphs share the state of PyTorch's default generator


class Batch(NamedTuple):
    """The blocks of one batch, packed so that a single copy hands them to a graph."""

    packed: Tensor
    sizes: tuple[int, ...]

    def blocks(self) -> list[Block]:
        parts, count = self.packed.split(list(self.sizes)), len(Block._fields)
        return [Block(*parts[at : at + count]) for at in range(0, len(parts), count)]


class SteppedEngine(OnDevice, ABC):
    """The part of an engine that is the same for every kind of RBM."""

    def __init__(self, rows: CsrMatrix, device: str) -> None:
        super().__init__(torch.Generator(device))
        self.data = DeviceMatrix(self.generator, rows)
        self.error = torch.zeros((), dtype=torch.float64, device=self.device)
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        # With a stream of its own, it runs beside the other members' engines.
        self._stream = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None

    @abstractmethod
    def begin_epoch(self, batches: int, rng: np.random.Generator, lr_factor: float) -> Array:
        """Set what changes by epoch, in place, and return each batch's sampled columns."""

    @abstractmethod
    def chain(self, batch: Batch, k: int) -> Statistics:
        """The statistics of the data, less those after k Gibbs steps."""

    @abstractmethod
    def update(self, statistics: Statistics) -> None:
        """Move the weights, in place."""

    def blocks(self, rows: Tensor, sampled: Tensor, share: slice) -> list[Block]:
        """What `chain` needs of many batches. See `DeviceMatrix.blocks`."""
        return [self.data.blocks(rows, sampled, share)]

    def batches(
        self, batches: Sequence[Array], key: int, lr_factor: float = 1.0, share: slice = EVERY_ROW
    ) -> Iterator[Batch]:
        """An epoch's batches, or one process's `share` of each, in the form that `chain` takes."""
        self.generator.manual_seed(key + share.start)
        sampled = self.begin_epoch(len(batches), np.random.default_rng(key), lr_factor)
        matrix, counts = self.data.matrix, np.array([len(batch) for batch in batches])
        rows = np.full((len(batches), counts.max()), matrix.n_rows)
        rows[np.arange(counts.max()) < counts[:, None]] = every = np.concatenate(batches)
        parts = min(len(rows), 1 + int(matrix.lengths[every].sum()) // _PLANNED_ENTRIES)
        for part in np.array_split(np.arange(len(rows)), parts):
            blocks = self.blocks(self.put(rows[part]), self.put(sampled[part]), share)
            fields = [field for block in blocks for field in block]
            sizes = tuple(field.shape[1] for field in fields)
            yield from (Batch(packed, sizes) for packed in torch.cat(fields, 1))

    def step(self, batch: Batch, k: int) -> None:
        statistics = self.chain(batch, k)
        self.update(statistics)
        self.error.add_(statistics.error)

    def epoch(self, batches: Iterable[Batch], k: int) -> float:
        """Take a CD-k step for each batch, and return the sum of their reconstruction errors."""
        self.error.zero_()
        if self._stream is None:
            for batch in batches:
                self.step(batch, k)
            return float(self.error)
        self._stream.wait_stream(torch.cuda.current_stream(self.device))
        with torch.cuda.stream(self._stream):
            for batch in batches:
                self._replay(batch, k)
            return float(self.error)

    def _replay(self, batch: Batch, k: int) -> None:
        """The first step of a shape runs as it is written, and is then recorded for the others."""
        if known := self._graphs.get((batch.sizes, k)):
            graph, packed = known
            packed.copy_(batch.packed)
            with _GRAPHS:
                graph.replay()
            return
        batch = Batch(batch.packed.clone(), batch.sizes)
        self.step(batch, k)
        # One graph runs at a time and leaves nothing behind, so they can share their memory.
        pool = next((graph.pool() for graph, _ in self._graphs.values()), None)
        with _GRAPHS:
            graph = torch.cuda.CUDAGraph()
            graph.register_generator_state(self.generator)
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                self.step(batch, k)
            finally:
                graph.capture_end()
        self._graphs[batch.sizes, k] = graph, batch.packed
