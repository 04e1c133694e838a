"""The products that every kernel is made of. Matrices are padded to whole vectors."""

from typing import Any

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.training.engines.numba.jit import helper, inline
from rbmrec_cli.training.engines.numba.simd import (
    LANES,
    f32,
    load,
    splat,
    store,
    total,
    totals,
    transpose,
    u64,
)

TILE = 2 * LANES  # vectors that `dense_dots` takes at once
STRIP = 4 * LANES  # numbers of a row whose sums stay in registers
_STREAMS = 16  # rows that are read in step: few enough for the processor to fetch each ahead
_DEPTH = 128  # rows of a tile that `add_product` holds in the first-level cache
Index = int | np.int64


@inline
def strip(first: int, width: int) -> tuple[int, int, int, int]:
    """The four vectors from `first`. Where a row ends sooner, its last one is repeated."""
    last = width - LANES
    return first, min(first + LANES, last), min(first + TILE, last), min(first + 3 * LANES, last)


@inline
def clear(out: Array, at: Index) -> None:
    for j in range(0, out.shape[1], LANES):
        store(out, at, j, splat(0))


@helper
def add_rows(
    out: Array, at: Index, table: Array, g: int, rows: Array, factors: Array, start: u64, stop: u64
) -> None:
    """out[at] += Σ factors[n, g] · table[rows[n], g], for n from `start` up to `stop`.

    `table` is (rows, G · H), where `out` has H columns.
    """
    width = out.shape[1]
    for first in range(start, stop, u64(_STREAMS)):
        for j in range(0, width, STRIP):
            j0, j1, j2, j3 = strip(j, width)
            s0, s1 = load(out, at, j0), load(out, at, j1)
            s2, s3 = load(out, at, j2), load(out, at, j3)
            for n in range(first, min(first + u64(_STREAMS), stop)):
                row, factor = rows[n], factors[n, u64(g)]
                s0 += factor * load(table, row, g * width + j0)
                s1 += factor * load(table, row, g * width + j1)
                s2 += factor * load(table, row, g * width + j2)
                s3 += factor * load(table, row, g * width + j3)
            store(out, at, j0, s0)
            store(out, at, j1, s1)
            store(out, at, j2, s2)
            store(out, at, j3, s3)


@helper
def dots(
    out: Array, at: Index, first: Index, table: Array, g: int, rows: Array, start: u64, stop: u64,
    vectors: Array, vector: Index,
) -> None:  # fmt: skip
    """out[at, first:] = table[rows[n], g] · vectors[vector], for n from `start` up to `stop`."""
    width, last, shift = vectors.shape[1], stop - u64(1), u64(first) - start
    for n0 in range(start, stop, u64(4)):
        n1, n2, n3 = min(n0 + u64(1), last), min(n0 + u64(2), last), min(n0 + u64(3), last)
        r0, r1, r2, r3 = rows[n0], rows[n1], rows[n2], rows[n3]
        s0 = s1 = s2 = s3 = splat(0)
        for j in range(0, width, LANES):
            s0 += load(vectors, vector, j) * load(table, r0, g * width + j)
            s1 += load(vectors, vector, j) * load(table, r1, g * width + j)
            s2 += load(vectors, vector, j) * load(table, r2, g * width + j)
            s3 += load(vectors, vector, j) * load(table, r3, g * width + j)
        t0, t1, t2, t3 = totals(s0, s1, s2, s3)
        out[u64(at), shift + n0], out[u64(at), shift + n1] = t0, t1
        out[u64(at), shift + n2], out[u64(at), shift + n3] = t2, t3


@helper
def dense_dots(out: Array, at: int, table: Array, rows: Array, vectors: Array, low: int) -> None:
    """out[at + t, n] = table[rows[n]] · vectors[low + t], for a TILE of vectors and all of `rows`.

    Both have room for a whole tile, and `out` for whole vectors.
    """
    width, last = table.shape[1], len(rows) - 1
    across, block = np.empty((width, TILE), f32), np.empty((LANES, TILE), f32)
    for j in range(width):
        for t in range(TILE):
            across[j, t] = vectors[u64(low + t), j]
    for first in range(0, len(rows), LANES):
        for n in range(0, LANES, 4):
            r0, r1 = rows[u64(min(first + n, last))], rows[u64(min(first + n + 1, last))]
            r2, r3 = rows[u64(min(first + n + 2, last))], rows[u64(min(first + n + 3, last))]
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0)
            for j in range(width):
                a, b = load(across, j, 0), load(across, j, LANES)
                a0, b0 = a0 + table[r0, j] * a, b0 + table[r0, j] * b
                a1, b1 = a1 + table[r1, j] * a, b1 + table[r1, j] * b
                a2, b2 = a2 + table[r2, j] * a, b2 + table[r2, j] * b
                a3, b3 = a3 + table[r3, j] * a, b3 + table[r3, j] * b
            _store_tile(block, n, a0, b0)
            _store_tile(block, n + 1, a1, b1)
            _store_tile(block, n + 2, a2, b2)
            _store_tile(block, n + 3, a3, b3)
        for t in range(0, TILE, LANES):
            transpose(out, at + t, first, block, t)


@inline
def _store_tile(out: Array, row: int, left: Any, right: Any) -> None:
    store(out, row, 0, left)
    store(out, row, LANES, right)


@helper
def add_product(out: Array, left: Array, right: Array) -> None:
    """out += left @ right. `left` may have any strides, and `right` is padded to whole tiles."""
    panel = np.empty((_DEPTH, TILE), np.float32)
    for first in range(0, len(right), _DEPTH):
        depth = min(_DEPTH, len(right) - first)
        for j in range(0, right.shape[1], TILE):
            for n in range(depth):
                store(panel, n, 0, load(right, first + n, j))
                store(panel, n, LANES, load(right, first + n, j + LANES))
            for row in range(0, len(out), 6):
                _add_six_by_tile(out, row, j, left, first, panel, depth)


@inline
def _add_six_by_tile(
    out: Array, row: int, j: int, left: Array, first: int, panel: Array, depth: int
) -> None:
    last = len(out) - 1
    r0, r1, r2 = u64(row), u64(min(row + 1, last)), u64(min(row + 2, last))
    r3, r4, r5 = u64(min(row + 3, last)), u64(min(row + 4, last)), u64(min(row + 5, last))
    a0 = a1 = a2 = a3 = a4 = a5 = b0 = b1 = b2 = b3 = b4 = b5 = splat(0)
    for n in range(depth):
        a, b, at = load(panel, n, 0), load(panel, n, LANES), u64(first + n)
        a0, b0 = a0 + left[r0, at] * a, b0 + left[r0, at] * b
        a1, b1 = a1 + left[r1, at] * a, b1 + left[r1, at] * b
        a2, b2 = a2 + left[r2, at] * a, b2 + left[r2, at] * b
        a3, b3 = a3 + left[r3, at] * a, b3 + left[r3, at] * b
        a4, b4 = a4 + left[r4, at] * a, b4 + left[r4, at] * b
        a5, b5 = a5 + left[r5, at] * a, b5 + left[r5, at] * b
    sums = (a0, b0), (a1, b1), (a2, b2), (a3, b3), (a4, b4), (a5, b5)
    for n in range(min(6, len(out) - row)):
        store(out, row + n, j, load(out, row + n, j) + sums[n][0])
        store(out, row + n, j + LANES, load(out, row + n, j + LANES) + sums[n][1])


@inline
def dot(left: Array, row: Index, right: Array, other: Index) -> f32:
    """left[row] · right[other]"""
    sums = splat(0)
    for j in range(0, left.shape[1], LANES):
        sums += load(left, row, j) * load(right, other, j)
    return total(sums)


@inline
def mix(out: Array, row: Index, kept: f32, matrix: Array, other: Index, factor: f32) -> None:
    """out[row] = kept · out[row] + factor · matrix[other]"""
    for j in range(0, out.shape[1], LANES):
        store(out, row, j, kept * load(out, row, j) + factor * load(matrix, other, j))
