"""The sparse operations too, for very many lists. Training does not wait for these to compile."""

from collections.abc import Sequence

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets
from rbmrec_cli.model.lists import NOTHING, Lists
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.training.engines.numba.jit import helper, kernel, padded, shares
from rbmrec_cli.training.engines.numba.linear import dots
from rbmrec_cli.training.engines.numba.matrix_ops import NumbaMatrixOps
from rbmrec_cli.training.engines.numba.simd import f32, lowest_bit, u64
from rbmrec_cli.training.engines.numba.threads import spread, this_call

Csr = tuple[Array, Array, Array]  # indptr, indices and values
Guess = tuple[Array, Array]  # (rows, clusters) products, and (columns,) the cluster of each
_IN_STEP = 64  # searches, whose reads from memory then overlap
_BISECTIONS = 24


class BulkMatrixOps(NumbaMatrixOps):
    """It keeps the copy, in the kernels' layout, of each read-only table."""

    def __init__(self) -> None:
        self._tables: dict[tuple[object, ...], tuple[Array, Array]] = {}

    def row_sums(self, rows: CsrMatrix, factors: Array, table: Array) -> Array:
        return super().row_sums(rows, factors, self._resident(table))[:, : table.shape[2]]

    def pair_dots(self, pairs: CsrMatrix, left: Array, right: Array, count: int) -> Array:
        return super().pair_dots(pairs, left, self._resident(right), count)

    def greatest_dots(self, pairs: CsrMatrix, others: CsrMatrix, table: Array) -> Array:
        out, table = np.zeros(pairs.size, np.float32), padded(self._resident(table))
        _greatest_dots(shares(others.indptr), _csr(pairs), _csr(others), table, out)
        return out

    def dense(self, vectors: Array, table: Array) -> Array:
        return super().dense(vectors, self._resident(table))

    def best(
        self, vectors: Array, table: Array, bias: Array, sparse: Sequence[CsrMatrix], top: int
    ) -> Lists:
        return super().best(vectors, self._resident(table), bias, sparse, top)

    def sparse_product(self, left: CsrMatrix, right: CsrMatrix) -> CsrMatrix:
        room = offsets(right.indptr[left.indices + 1] - right.indptr[left.indices])[left.indptr]
        bounds, lengths = shares(room), np.zeros(left.n_rows, np.int64)
        out = np.empty(room[-1], np.int32), np.empty(room[-1], np.float32)
        _product(bounds, _csr(left), _csr(right), right.n_columns, room, lengths, *out)
        indptr = offsets(lengths)
        filled = [*map(slice, room[bounds], room[bounds[:-1]] + np.diff(indptr[bounds]))]
        columns, values = (np.concatenate([it[at] for at in filled]) for it in out)
        return CsrMatrix(indptr, columns, values, right.n_columns)

    def values_at(self, matrix: CsrMatrix, pairs: CsrMatrix) -> Array:
        out = np.zeros(pairs.size, np.float32)
        _values_at(shares(pairs.indptr), _csr(matrix), _csr(pairs), out)
        return out

    def searchsorted(self, keys: Array, wanted: Array) -> Array:
        out = np.zeros(len(wanted), np.uint64)
        _search(_frozen(keys, np.int64), _frozen(wanted, np.int64), out)
        return out.view(np.int64)

    def best_of_pool(
        self, logits: Logits, guesses: Sequence[Guess], head: int, kept: int, top: int
    ) -> Lists:
        """Each row's `top` columns, in no order, of a pool that spares most of the products.

        The pool is the columns of its sparse parts, and the `head` others with the highest bias.
        Only its `kept` best by the `guesses`, one for each of the products, get the real ones.
        """
        bias, n_rows = logits.bias, logits.sparse[0].n_rows
        vectors, tables = zip(*logits.dots, strict=True)
        shape, by_bias = (n_rows, min(top, len(bias))), np.argsort(-bias).astype(np.uint32)
        lists = Lists(np.full(shape, NOTHING, np.int32), np.full(shape, -np.inf, np.float32))
        _best_of_pool(
            tuple(map(padded, vectors)), tuple(padded(self._resident(it)) for it in tables),
            tuple((_frozen(it, np.float32), _frozen(own, np.uint16)) for it, own in guesses), kept,
            _frozen(bias, np.float32), by_bias, head, tuple(map(_csr, logits.sparse)),
            lists.items, lists.scores,
        )  # fmt: skip
        return lists

    def _resident(self, table: Array) -> Array:
        """Callers take a new view each time, so a table is known by the memory that it shows."""
        if (table := np.asarray(table)).flags.writeable:
            return table
        if (key := (table.ctypes.data, table.shape, table.strides)) not in self._tables:
            self._tables[key] = padded(table), table
        return self._tables[key][0]


def _frozen(array: Array, dtype: type) -> Array:
    """A read-only view, as a model's arrays are: Numba compiles once for each kind."""
    view: Array = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def _csr(matrix: CsrMatrix) -> Csr:
    indices = _frozen(matrix.indices, np.int32).view(np.uint32)
    return _frozen(matrix.indptr, np.int64), indices, _frozen(matrix.values, np.float32)


@kernel
def _product(
    thread: int, threads: int, bounds: Array, left: Csr, right: Csr, width: int, room: Array,
    lengths: Array, columns: Array, values: Array,
) -> None:  # fmt: skip
    """A thread fills `columns` and `values` with no gap, from the `room` of its first row."""
    if spread(thread, threads, this_call()):
        return
    (starts, picks, factors), (indptr, indices, weights) = left, right
    sums, met = np.zeros(width, np.float32), np.zeros(width // 64 + 1, np.uint64)
    words, at = np.zeros(width // 4096 + 1, np.uint64), u64(room[bounds[thread]])
    for row in range(bounds[thread], bounds[thread + 1]):
        for a in range(starts[row], starts[row + 1]):
            for b in range(u64(indptr[picks[a]]), u64(indptr[picks[a] + 1])):
                column = u64(indices[b])
                sums[column] += factors[a] * weights[b]
                met[column >> u64(6)] |= u64(1) << (column & u64(63))
                words[column >> u64(12)] |= u64(1) << (column >> u64(6) & u64(63))
        first = at
        for group in range(len(words)):  # a bit for each word of `met` that has any
            own, words[group] = words[group], 0
            while own:
                word, own = u64(64 * group) + lowest_bit(own), own & (own - u64(1))
                bits, met[word] = met[word], 0
                while bits:
                    column, bits = u64(64) * word + lowest_bit(bits), bits & (bits - u64(1))
                    columns[at], values[at], sums[column] = column, sums[column], 0
                    at += u64(values[at] != 0)
        lengths[row] = at - first


@kernel
def _greatest_dots(
    thread: int, threads: int, bounds: Array, pairs: Csr, others: Csr, table: Array, out: Array
) -> None:
    if spread(thread, threads, this_call()):
        return
    (starts, columns, _), (indptr, indices, _) = pairs, others
    for row in range(bounds[thread], bounds[thread + 1]):
        start, stop = u64(starts[row]), u64(starts[row + 1])
        found = np.empty((1, starts[row + 1] - starts[row]), np.float32)
        for other in range(indptr[row], indptr[row + 1]):
            dots(found, 0, 0, table, 0, columns, start, stop, table, np.int64(indices[other]))
            for n in range(found.shape[1]):
                at = starts[row] + n
                out[at] = found[0, n] if other == indptr[row] else max(out[at], found[0, n])


@kernel
def _values_at(
    thread: int, threads: int, bounds: Array, matrix: Csr, pairs: Csr, out: Array
) -> None:
    if spread(thread, threads, this_call()):
        return
    (indptr, indices, values), (starts, columns, _) = matrix, pairs
    for row in range(bounds[thread], bounds[thread + 1]):
        for n in range(starts[row], starts[row + 1]):
            at, count = u64(indptr[row]), u64(indptr[row + 1] - indptr[row])
            while count > u64(1):
                half = count >> u64(1)
                at, count = at + half * u64(indices[at + half] <= columns[n]), count - half
            if count and indices[at] == columns[n]:
                out[n] = values[at]


@kernel
def _search(thread: int, threads: int, keys: Array, wanted: Array, out: Array) -> None:
    if spread(thread, threads, this_call()):
        return
    for first in range(thread * _IN_STEP, len(wanted), threads * _IN_STEP):
        count = u64(len(keys) + 1)  # of the places that are left
        while count > u64(1):
            half = count >> u64(1)
            for n in range(u64(first), u64(min(first + _IN_STEP, len(wanted)))):
                out[n] += half * u64(keys[out[n] + half - u64(1)] < wanted[n])
            count -= half


@kernel
def _best_of_pool(
    thread: int, threads: int, vectors: tuple[Array, ...], tables: tuple[Array, ...],
    guesses: tuple[Guess, ...], kept: int, bias: Array, by_bias: Array, head: int,
    sparse: tuple[Csr, ...], items: Array, best: Array,
) -> None:  # fmt: skip
    if spread(thread, threads, this_call()):
        return
    room, top = len(bias) + 2, items.shape[1]
    places = np.zeros(len(bias), np.uint32)  # in `met` and `scores`, from 1
    met, scores, products = np.empty(room, np.uint32), np.empty(room, f32), np.empty((1, room), f32)
    for row in range(thread, len(items), threads):
        count = u64(1)
        for indptr, indices, values in sparse:
            for n in range(u64(indptr[row]), u64(indptr[row + 1])):
                column = indices[n]
                if not places[column]:
                    places[column], met[count], scores[count] = count, column, bias[column]
                    count += u64(1)
                scores[places[column]] += values[n]
        stop = count + u64(head)
        for other in by_bias:
            if count == stop or bias[other] == -np.inf:
                break
            met[count], scores[count] = other, bias[other]
            count += u64(places[other] == 0)
        for n in range(u64(1), count):
            places[met[n]], products[0, n] = 0, scores[n]
        for guess, clusters in guesses:
            for n in range(u64(1), count):
                products[0, n] += guess[row, clusters[met[n]]]
        least, _ = _bounds(products[0], count, kept)
        stop, count = count, u64(1)
        for n in range(u64(1), stop):
            met[count], scores[count] = met[n], scores[n]
            count += u64(products[0, n] >= least)
        for at in range(len(tables)):
            dots(products, 0, 1, tables[at], 0, met, u64(1), count, vectors[at], row)
            for n in range(u64(1), count):
                scores[n] += products[0, n]
        low, high = _bounds(scores, count, top)
        filled = 0
        for n in range(u64(1), count):
            if scores[n] > high:
                items[row, filled], best[row, filled] = met[n], scores[n]
                filled += 1
        for n in range(u64(1), count * u64(filled < top)):
            if (low <= scores[n]) & (scores[n] <= high) & (filled < top):
                items[row, filled], best[row, filled] = met[n], scores[n]
                filled += 1


@helper
def _bounds(scores: Array, count: u64, size: int) -> tuple[f32, f32]:
    """Two close bounds on the `size`-th best of scores[1:count], or on the least finite one."""
    low, high = f32(3e38), f32(-3e38)
    for n in range(u64(1), count):
        low, high = min(low, scores[n] if scores[n] > -np.inf else low), max(high, scores[n])
    for _ in range(_BISECTIONS):
        middle, above = (low + high) * f32(0.5), 0
        for n in range(u64(1), count):
            above += scores[n] > middle
        if above == size:
            return middle, middle
        low, high = (middle, high) if above > size else (low, middle)
    return low, high
