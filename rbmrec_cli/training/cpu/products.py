"""The scorers' products on every thread, for the many validations of a training run."""

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.scoring.products import Products
from rbmrec_cli.training.cpu.jit import kernel, padded, shares, zeros
from rbmrec_cli.training.cpu.linear import TILE, add_rows, dense_dots, dots
from rbmrec_cli.training.cpu.threads import spread, this_call


class NumbaProducts(Products):
    def row_sums(self, rows: Ratings, factors: Array, table: Array) -> Array:
        out = zeros(rows.n_rows, table.shape[2])
        starts, columns = np.array(rows.indptr), np.require(rows.indices, requirements=["C", "W"])
        factors = np.require(factors, np.float32, ["C", "W"]).ravel()
        _row_sums(shares(starts), starts, columns, factors, table.shape[1], _flat(table), out)
        return out[:, : table.shape[2]]

    def pair_dots(self, pairs: Ratings, left: Array, right: Array, count: int) -> Array:
        out = np.empty((count, pairs.size), np.float32)
        starts, columns = np.array(pairs.indptr), np.array(pairs.indices, np.int32)
        sides = _flat(left), left.shape[1], _flat(right), right.shape[1]
        _pair_dots(shares(starts), starts, columns, *sides, out)
        return out.T

    def dense(self, vectors: Array, table: Array) -> Array:
        out = np.empty((len(vectors), len(table)), np.float32)
        _dense(padded(vectors), padded(table), np.arange(len(table), dtype=np.uint32), out)
        return out


def _flat(table: Array) -> Array:
    table = padded(table)
    return table.reshape(-1, table.shape[2])


@kernel
def _row_sums(
    thread: int, threads: int, bounds: Array, starts: Array, columns: Array,
    factors: Array, groups: int, table: Array, out: Array,
) -> None:  # fmt: skip
    if spread(thread, threads, this_call()):
        return
    for row in range(bounds[thread], bounds[thread + 1]):
        picks = np.empty((starts[row + 1] - starts[row]) * groups, np.uint32)
        for g in range(groups):
            for i in range(starts[row + 1] - starts[row]):
                picks[i * groups + g] = columns[starts[row] + i] * groups + g
        add_rows(out, row, table, picks, factors[starts[row] * groups :], len(picks))


@kernel
def _pair_dots(
    thread: int, threads: int, bounds: Array, starts: Array, columns: Array,
    left: Array, left_groups: int, right: Array, right_groups: int, out: Array,
) -> None:  # fmt: skip
    if spread(thread, threads, this_call()):
        return
    for row in range(bounds[thread], bounds[thread + 1]):
        picks = np.empty(starts[row + 1] - starts[row], np.uint32)
        for f in range(len(out)):
            for i in range(len(picks)):
                picks[i] = columns[starts[row] + i] * right_groups + min(f, right_groups - 1)
            at = row * left_groups + min(f, left_groups - 1)
            dots(out[f, starts[row] :], right, picks, len(picks), left, at)


@kernel
def _dense(
    thread: int, threads: int, vectors: Array, table: Array, every: Array, out: Array
) -> None:
    if spread(thread, threads, this_call()):
        return
    for low in range(thread * TILE, len(vectors), threads * TILE):
        dense_dots(out[low : low + TILE], table, every, vectors[low : low + TILE])
