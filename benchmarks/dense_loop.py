"""The yardstick of speed: a binary RBM trained as tutorials do it, on dense users × items."""

import sys
import time

import numpy as np
import torch

from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.store.home import Home

_HIDDEN, _K, _BATCH, _STEP = 100, 10, 100, 0.01
_UNRATED = -1.0


def epoch_seconds(ratings: CsrMatrix) -> float:
    likes = np.full((ratings.n_rows, ratings.n_columns), _UNRATED, np.float32)
    likes[ratings.rows, ratings.indices] = ratings.values >= 3
    w = 0.01 * torch.randn(ratings.n_columns, _HIDDEN)
    b, c = torch.zeros(ratings.n_columns), torch.zeros(_HIDDEN)
    started = time.perf_counter()
    for first in torch.from_numpy(likes).split(_BATCH):
        last, unrated = first, first == _UNRATED
        for _ in range(_K):
            hidden = torch.bernoulli(torch.sigmoid(last @ w + c))
            last = torch.bernoulli(torch.sigmoid(hidden @ w.T + b))
            last[unrated] = first[unrated]
        before, after = torch.sigmoid(first @ w + c), torch.sigmoid(last @ w + c)
        w += _STEP * (first.T @ before - last.T @ after)
        b += _STEP * (first - last).sum(0)
        c += _STEP * (before - after).sum(0)
    return time.perf_counter() - started


if __name__ == "__main__":
    print(epoch_seconds(Home().dataset(sys.argv[1]).part(Part.TRAIN)))
