"""The heavy products of scoring on a PyTorch device, for `--device cuda`."""

import weakref
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.lists import NOTHING, Lists
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.training.engines.torch.device import to_host

_CELLS = 1 << 25  # gathered at once. The scorers hand over no more scores than this, either


class TorchMatrixOps(MatrixOps):
    """A table stays on the device for as long as it lives, so it must not be written to."""

    def __init__(self, device: str) -> None:
        self.device = device
        self._tables: dict[tuple[object, ...], tuple[Tensor, object]] = {}

    def row_sums(self, rows: CsrMatrix, factors: Array, table: Array) -> Array:
        groups = table.shape[1]
        picks = self._put(rows.indices)[:, None].long() * groups
        sums = torch.nn.functional.embedding_bag(
            (picks + torch.arange(groups, device=self.device)).ravel(),
            self._resident(table).flatten(0, 1),
            self._put(rows.indptr[:-1] * groups),
            mode="sum",
            per_sample_weights=self._put(factors).float().ravel(),
        )
        return to_host(sums)

    def pair_dots(self, pairs: CsrMatrix, left: Array, right: Array, count: int) -> Array:
        lefts, rights = self._put(left)[:, :count], self._resident(right)[:, :count]
        size = max(1, _CELLS // (count * left.shape[2]))
        rows, columns = (self._put(index).split(size) for index in (pairs.rows, pairs.indices))
        dots = [(lefts[r] * rights[c]).sum(2) for r, c in zip(rows, columns, strict=True)]
        return to_host(torch.cat(dots))

    def dense(self, vectors: Array, table: Array) -> Array:
        return to_host(self._put(vectors) @ self._resident(table).T)

    def best(
        self, vectors: Array, table: Array, bias: Array, sparse: Sequence[CsrMatrix], top: int
    ) -> Lists:
        scores = torch.addmm(self._put(bias).float(), self._put(vectors), self._resident(table).T)
        for part in sparse:
            scores[self._put(part.rows), self._put(part.indices)] += self._put(part.values)
        values, items = scores.topk(min(top, len(table)), sorted=False)
        items, order = items.sort()
        values, order = values.gather(1, order).sort(descending=True, stable=True)
        items = items.gather(1, order).int().masked_fill_(values == -torch.inf, NOTHING)
        return Lists(to_host(items), to_host(values))

    def _put(self, array: Array) -> Tensor:
        return torch.tensor(np.asarray(array), device=self.device)

    def _resident(self, table: Array) -> Tensor:
        """Callers take a new view each time, so a table is known by the memory that it shows."""
        table = np.asarray(table)
        flat = table.squeeze()
        key = flat.ctypes.data, flat.shape, flat.strides, flat.dtype
        if key not in self._tables:
            owner = table
            while isinstance(owner.base, np.ndarray):
                owner = owner.base
            this = weakref.ref(self)
            watch = weakref.ref(owner, lambda _: (it := this()) and it._tables.pop(key))
            self._tables[key] = self._put(np.ascontiguousarray(table)), watch
        return self._tables[key][0].view(table.shape)
