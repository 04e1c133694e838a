"""The counts from item to item. A thread adds up one item's at a time, in a dense row."""

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets, ranges, stable_order
from rbmrec_cli.training.engines.numba.jit import arrays_of, helper, kernel, shares
from rbmrec_cli.training.engines.numba.threads import spread, this_call


def window_sums(
    rows: CsrMatrix, sources: Array, targets: Array, by_gap: Array, kept: int
) -> CsrMatrix:
    """As `MatrixOps.window_sums`, but a row's columns are in no order."""
    entries, width = np.flatnonzero(sources), rows.n_columns
    own = rows.indices[entries]
    counts, entries = np.bincount(own, minlength=width), entries[stable_order(own)]
    starts, room = offsets(counts), offsets(np.minimum(kept, counts * len(by_gap)))
    columns, values = np.empty(room[-1], np.int32), np.empty(room[-1], np.float32)
    lengths = np.zeros(width, np.int64)
    _add_up(
        shares(starts), starts, entries, rows.rows[entries], *arrays_of(rows), sources, targets,
        by_gap, room, lengths, columns, values,
    )  # fmt: skip
    filled = ranges(room[:-1], lengths)
    return CsrMatrix(offsets(lengths), columns[filled], values[filled], width)


@kernel
def _add_up(
    thread: int,
    threads: int,
    bounds: Array,  # the columns, shared out among the threads
    starts: Array,  # (columns + 1,) into ...
    entries: Array,  # ... the entries whose source is not 0, in order of column
    owners: Array,  # the row of each of those
    indptr: Array,
    indices: Array,
    sources: Array,
    targets: Array,
    by_gap: Array,
    room: Array,  # (columns + 1,) into `columns` and `values`
    lengths: Array,  # out, from zeros: how much of each column's room is filled
    columns: Array,  # out
    values: Array,  # out
) -> None:
    if spread(thread, threads, this_call()):
        return
    reach, width = len(by_gap) // 2, len(lengths)
    sums, met, found = np.zeros(width), np.empty(width + 1, np.uint32), np.empty(width, np.float32)
    bits = found.view(np.int32)  # positive floats sort as their bits do
    for column in range(bounds[thread], bounds[thread + 1]):
        count, sums[column] = 0, 1  # so that it is never met
        for n in range(starts[column], starts[column + 1]):
            a = entries[n]
            first, last = indptr[owners[n]], indptr[owners[n] + 1]
            for b in range(max(first, a - reach), min(last, a + reach + 1)):
                other = met[count] = indices[b]
                weight = sources[a] * targets[b] * by_gap[reach + b - a]
                count += (sums[other] == 0) & (weight > 0)
                sums[other] += weight
        sums[column] = 0
        for n in range(count):
            found[n], sums[met[n]] = sums[met[n]], 0
        bound = _bound(bits, count, room[column + 1] - room[column])
        for n in range(count):
            if bits[n] > bound:
                at = room[column] + lengths[column]
                columns[at], values[at] = met[n], found[n]
                lengths[column] += 1


@helper
def _bound(bits: Array, count: int, kept: int) -> int:
    """By bisection, a number that the `kept` greatest pass, less any that tie with the next."""
    low, high = 0, 2**31 * (count > kept)
    while high - low > 1:
        middle, above = (low + high) // 2, 0
        for n in range(count):
            above += bits[n] > middle
        if above == kept:
            return middle
        low, high = (middle, high) if above > kept else (low, middle)
    return high
