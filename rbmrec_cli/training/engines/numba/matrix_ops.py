"""The scorers' products on every thread, for the many validations of a training run."""

from collections.abc import Sequence

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.lists import NOTHING, Lists
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.training.engines.numba.jit import (
    arrays_of,
    flat,
    kernel,
    padded,
    shares,
    whole,
    zeros,
)
from rbmrec_cli.training.engines.numba.linear import TILE, add_rows, dense_dots, dots
from rbmrec_cli.training.engines.numba.simd import LANES, bits_above, load, lowest_bit, u64
from rbmrec_cli.training.engines.numba.threads import spread, this_call
from rbmrec_cli.training.engines.numba.window_sums import window_sums


class NumbaMatrixOps(MatrixOps):
    window_sums = staticmethod(window_sums)

    def row_sums(self, rows: CsrMatrix, factors: Array, table: Array) -> Array:
        out, factors = zeros(rows.n_rows, table.shape[2]), np.require(factors, "f4", ["C", "W"])
        _row_sums(shares(rows.indptr), *arrays_of(rows), factors, flat(padded(table)), out)
        return out[:, : table.shape[2]]

    def pair_dots(self, pairs: CsrMatrix, left: Array, right: Array, count: int) -> Array:
        out, vectors = np.empty((count, pairs.size), np.float32), padded(left)
        vectors, table = vectors.reshape(-1, vectors.shape[2]), flat(padded(right))
        _pair_dots(shares(pairs.indptr), *arrays_of(pairs), vectors, left.shape[1], table, out)
        return out.T

    def dense(self, vectors: Array, table: Array) -> Array:
        return _padded_dense(vectors, table)[: len(vectors), : len(table)]

    def best(
        self, vectors: Array, table: Array, bias: Array, sparse: Sequence[CsrMatrix], top: int
    ) -> Lists:
        scores, shape = _padded_dense(vectors, table), (len(vectors), min(top, len(table)))
        scores[:, len(table) :] = -np.inf
        for part in sparse:
            scores[part.rows, part.indices] += part.values
        lists = Lists(np.full(shape, NOTHING, np.int32), np.full(shape, -np.inf, np.float32))
        _best(scores, padded(np.atleast_2d(bias)), lists.items, lists.scores)
        return lists


def _padded_dense(vectors: Array, table: Array) -> Array:
    tiles = zeros(whole(len(vectors), TILE), vectors.shape[1])
    tiles[: len(vectors), : vectors.shape[1]] = vectors
    out = np.empty((len(tiles), whole(len(table))), np.float32)
    _dense(tiles, padded(table), np.arange(len(table), dtype=np.uint32), out)
    return out


@kernel
def _row_sums(
    thread: int, threads: int, bounds: Array, starts: Array, columns: Array,
    factors: Array, table: Array, out: Array,
) -> None:  # fmt: skip
    if spread(thread, threads, this_call()):
        return
    for row in range(bounds[thread], bounds[thread + 1]):
        for g in range(factors.shape[1]):
            add_rows(out, row, table, g, columns, factors, u64(starts[row]), u64(starts[row + 1]))


@kernel
def _pair_dots(
    thread: int, threads: int, bounds: Array, starts: Array, columns: Array,
    left: Array, left_groups: int, right: Array, out: Array,
) -> None:  # fmt: skip
    if spread(thread, threads, this_call()):
        return
    for row in range(bounds[thread], bounds[thread + 1]):
        start, stop = u64(starts[row]), u64(starts[row + 1])
        for f in range(len(out)):
            g = min(f, right.shape[1] // left.shape[1] - 1)
            vector = row * left_groups + min(f, left_groups - 1)
            dots(out, f, starts[row], right, g, columns, start, stop, left, vector)


@kernel
def _dense(
    thread: int, threads: int, vectors: Array, table: Array, every: Array, out: Array
) -> None:
    if spread(thread, threads, this_call()):
        return
    for low in range(thread * TILE, len(vectors), threads * TILE):
        dense_dots(out, low, table, every, vectors, low)


@kernel
def _best(thread: int, threads: int, scores: Array, bias: Array, items: Array, best: Array) -> None:
    """Each row's best by scores + bias, by insertion. Few pass the last of the list so far."""
    if spread(thread, threads, this_call()):
        return
    last = u64(items.shape[1] - 1)
    for row in range(u64(thread), u64(len(items)), u64(threads)):
        own = u64(row) * u64(len(bias) > 1)
        for first in range(0, scores.shape[1], LANES):
            bits = bits_above(load(scores, row, first) + load(bias, own, first), best[row, last])
            while bits:
                item, bits, at = u64(first) + lowest_bit(bits), bits & (bits - u64(1)), last
                score = scores[row, item] + bias[own, item]
                if score <= best[row, last]:
                    continue
                while at and score > best[row, at - u64(1)]:
                    items[row, at], best[row, at] = items[row, at - u64(1)], best[row, at - u64(1)]
                    at -= u64(1)
                items[row, at], best[row, at] = item, score
