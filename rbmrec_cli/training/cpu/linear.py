"""The products that every kernel is made of. Matrices are padded to whole vectors."""

import numpy as np

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.training.cpu.jit import helper, inline, part
from rbmrec_cli.training.cpu.simd import LANES, load, splat, store, total

TILE = 2 * LANES  # vectors that `dense_dots` takes at once
_DEPTH = 128  # rows of a tile that `add_product` holds in the first-level cache
f32 = np.float32
u64 = np.uint64
Index = int | np.int64


@helper
def add_rows(out: Array, at: Index, matrix: Array, rows: Array, factors: Array, count: int) -> None:
    """out[at] += Σ factors[n] · matrix[rows[n]], over n < count."""
    whole = count - count % 4
    for n in range(0, whole, 4):
        r0, r1, r2, r3 = rows[n], rows[n + 1], rows[n + 2], rows[n + 3]
        f0, f1 = splat(factors[n]), splat(factors[n + 1])
        f2, f3 = splat(factors[n + 2]), splat(factors[n + 3])
        for j in range(0, matrix.shape[1], LANES):
            near = load(out, at, j) + f0 * load(matrix, r0, j) + f1 * load(matrix, r1, j)
            store(out, at, j, near + f2 * load(matrix, r2, j) + f3 * load(matrix, r3, j))
    for n in range(whole, count):
        r0, f0 = rows[n], splat(factors[n])
        for j in range(0, matrix.shape[1], LANES):
            store(out, at, j, load(out, at, j) + f0 * load(matrix, r0, j))


@helper
def dots(out: Array, matrix: Array, rows: Array, count: int, vectors: Array, at: int) -> None:
    """out[n] = matrix[rows[n]] · vectors[at], for n < count."""
    # Backwards, so that it and `add_rows` each start on the rows that the other left in cache.
    for n0 in range((count - 1) // 4 * 4, -1, -4):
        n1, n2, n3 = min(n0 + 1, count - 1), min(n0 + 2, count - 1), min(n0 + 3, count - 1)
        r0, r1, r2, r3 = rows[n0], rows[n1], rows[n2], rows[n3]
        s0 = s1 = s2 = s3 = splat(0)
        for j in range(0, matrix.shape[1], LANES):
            vector = load(vectors, at, j)
            s0 += vector * load(matrix, r0, j)
            s1 += vector * load(matrix, r1, j)
            s2 += vector * load(matrix, r2, j)
            s3 += vector * load(matrix, r3, j)
        out[n0], out[n1], out[n2], out[n3] = total(s0), total(s1), total(s2), total(s3)


@helper
def dense_dots(out: Array, matrix: Array, rows: Array, vectors: Array) -> None:
    """out[t, n] = matrix[rows[n]] · vectors[t], for up to TILE vectors and all of `rows`."""
    width, last = matrix.shape[1], len(rows) - 1
    across = np.zeros((width, TILE), np.float32)
    for t in range(len(vectors)):
        for j in range(width):
            across[j, t] = vectors[t, j]
    block = np.empty((LANES, TILE), np.float32)
    for first in range(0, len(rows), LANES):
        for n in range(0, LANES, 4):
            r0, r1 = rows[min(first + n, last)], rows[min(first + n + 1, last)]
            r2, r3 = rows[min(first + n + 2, last)], rows[min(first + n + 3, last)]
            _four_by_tile(block, n, matrix, r0, r1, r2, r3, across)
        for t in range(len(vectors)):
            for n in range(min(LANES, len(rows) - first)):
                out[t, np.uint32(first + n)] = block[n, t]


@part
def _four_by_tile(
    out: Array, n: int, matrix: Array, r0: int, r1: int, r2: int, r3: int, across: Array
) -> None:
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0)
    for j in range(len(across)):
        a, b = load(across, j, 0), load(across, j, LANES)
        w0, w1 = splat(matrix[r0, j]), splat(matrix[r1, j])
        w2, w3 = splat(matrix[r2, j]), splat(matrix[r3, j])
        a0, a1, a2, a3 = a0 + w0 * a, a1 + w1 * a, a2 + w2 * a, a3 + w3 * a
        b0, b1, b2, b3 = b0 + w0 * b, b1 + w1 * b, b2 + w2 * b, b3 + w3 * b
    for offset, (left, right) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
        store(out, n + offset, 0, left)
        store(out, n + offset, LANES, right)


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


@part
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
