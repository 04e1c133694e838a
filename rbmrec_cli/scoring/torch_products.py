"""The heavy products of scoring on a PyTorch device, for `--device cuda`."""

import numpy as np
import torch
from torch import Tensor

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.scoring.lists import Lists
from rbmrec_cli.scoring.products import Products

_CELLS = 1 << 27  # gathered at once


class TorchProducts(Products):
    def __init__(self, device: str) -> None:
        self.device = device

    def row_sums(self, rows: Ratings, factors: Array, table: Array) -> Array:
        groups = table.shape[1]
        picks = rows.indices[:, None].astype(np.int64) * groups + np.arange(groups)
        sums = torch.nn.functional.embedding_bag(
            self._put(picks.ravel()),
            self._put(table).flatten(0, 1),
            self._put(rows.indptr * groups),
            mode="sum",
            per_sample_weights=self._put(factors).float().ravel(),
            include_last_offset=True,
        )
        return sums.cpu().numpy()

    def pair_dots(self, pairs: Ratings, left: Array, right: Array, count: int) -> Array:
        lefts, rights = self._put(left)[:, :count], self._put(right)[:, :count]
        size = max(1, _CELLS // (count * left.shape[2]))
        rows, columns = (self._put(index).split(size) for index in (pairs.rows, pairs.indices))
        dots = [(lefts[r] * rights[c]).sum(2) for r, c in zip(rows, columns, strict=True)]
        return torch.cat(dots).cpu().numpy()

    def best(self, vectors: Array, table: Array, bias: Array, skip: Ratings, top: int) -> Lists:
        scores = torch.addmm(self._put(bias).float(), self._put(vectors), self._put(table).T)
        scores[self._put(skip.rows), self._put(skip.indices)] = -torch.inf
        values, items = scores.topk(min(top, len(bias)), sorted=False)
        items, order = items.sort()
        return Lists.ranked(items.cpu().numpy(), values.gather(1, order).cpu().numpy(), top)

    def _put(self, array: Array) -> Tensor:
        return torch.tensor(np.asarray(array), device=self.device)
