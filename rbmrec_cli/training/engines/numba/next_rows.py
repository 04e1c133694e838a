"""The next RBM's rows: made from own weights and features, and their statistics on the way back."""

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.training.engines.numba.jit import kernel
from rbmrec_cli.training.engines.numba.linear import add_rows, clear, dot, mix
from rbmrec_cli.training.engines.numba.simd import LANES, f32, load, splat, store, u64
from rbmrec_cli.training.engines.numba.threads import spread, this_call

_TINY = 1e-12


@kernel
def compose(
    thread: int,
    threads: int,
    items: Array,  # (M,)
    kept: Array,  # (M,) 1, or 0 where the item's own weights are dropped
    own: Array,
    t: Array,
    indptr: Array,  # these three are x
    indices: Array,
    values: Array,
    length: f32,
    w: Array,  # out, from zeros: (M, H) own + x T, scaled to `length` ...
    scales: Array,  # out: (M,) ... by this factor
) -> None:
    if spread(thread, threads, this_call()):
        return
    for slot in range(thread * len(items) // threads, (thread + 1) * len(items) // threads):
        item = items[slot]
        mix(w, slot, f32(0), own, item, kept[slot])
        add_rows(w, slot, t, 0, indices, values, u64(indptr[item]), u64(indptr[item + 1]))
        scales[slot] = length / np.sqrt(dot(w, slot, w, slot) + f32(_TINY))
        mix(w, slot, scales[slot], w, slot, f32(0))


@kernel
def running_counts(
    thread: int,
    threads: int,
    items: Array,  # the candidates
    indptr: Array,  # these three are items × periods
    periods: Array,
    counts: Array,
    decays: Array,  # (M,)
    offset: f32,
    out: Array,  # (P · M, C) the offset plus each candidate's decayed count before each period
) -> None:
    """A thread has whole vectors of candidates. The offset keeps the counts from denormals."""
    if spread(thread, threads, this_call()):
        return
    half_lives, vectors = len(decays), out.shape[1] // LANES
    added = np.empty((len(out) // half_lives, LANES), np.float32)
    for vector in range(thread * vectors // threads, (thread + 1) * vectors // threads):
        added[:], first = 0, vector * LANES
        for slot in range(first, min(first + LANES, len(items))):
            for at in range(indptr[items[slot]], indptr[items[slot] + 1]):
                added[periods[at], slot - first] = counts[at]
        for m in range(half_lives):
            count, rest = splat(offset), (f32(1) - decays[m]) * offset
            for period in range(len(added)):
                store(out, period * half_lives + m, first, count)
                count = decays[m] * count + (load(added, period, 0) + rest)


@kernel
def collect(
    thread: int,
    threads: int,
    count: int,  # C
    slots: Array,  # these five are as `next_chain` has them
    targets: Array,
    histories: Array,
    inputs: Array,
    of_w: Array,
    w: Array,  # and these as `compose` has them
    scales: Array,
    length: f32,
    of_rows: Array,  # out, from zeros: (M, H) the statistic of own + x T ...
    of_u: Array,  # ... and of U
) -> None:
    """A thread has its share of the candidates, and its share of the other items."""
    if spread(thread, threads, this_call()):
        return
    others = len(w) - count
    low, high = thread * count // threads, (thread + 1) * count // threads
    first, last = count + thread * others // threads, count + (thread + 1) * others // threads
    for slot in range(low, high):
        for row in range(slot, len(of_w), count):
            mix(of_rows, slot, f32(1), of_w, row, f32(1))
    for case in range(len(slots)):
        if low <= slots[case] < high or first <= slots[case] < last:
            mix(of_rows, slots[case], f32(1), targets, case, f32(1))
    for place in range(len(histories)):
        if low <= histories[place] < high or first <= histories[place] < last:
            mix(of_u, histories[place], f32(1), inputs, place, f32(1))
    for slot in range(len(w)):
        if low <= slot < high or first <= slot < last:
            mix(of_rows, slot, f32(1), of_u, slot, f32(1))
            along = dot(of_rows, slot, w, slot) / (length * length)  # which scaling would undo
            mix(of_rows, slot, scales[slot], w, slot, -along * scales[slot])


@kernel
def share_among_features(
    thread: int,
    threads: int,
    items: Array,
    of_rows: Array,  # (items, H) the statistic of own + x T
    indptr: Array,  # these three are x
    indices: Array,
    values: Array,
    places: Array,  # (features,) each one's row of ...
    out: Array,  # ... the statistic of T
) -> None:
    if spread(thread, threads, this_call()):
        return
    low, high = thread * len(out) // threads, (thread + 1) * len(out) // threads
    for place in range(low, high):
        clear(out, place)
    for slot in range(len(items)):
        for at in range(indptr[items[slot]], indptr[items[slot] + 1]):
            if low <= places[indices[at]] < high:
                mix(out, places[indices[at]], f32(1), of_rows, slot, values[at, 0])


@kernel
def adagrad(
    thread: int,
    threads: int,
    table: Array,
    squares: Array,
    rows: Array,  # distinct
    statistics: Array,  # (rows, H)
    width: int,  # of the table without its padding
    lr: f32,
    retention: f32,
    epsilon: f32,
) -> None:
    if spread(thread, threads, this_call()):
        return
    for n in range(thread * len(rows) // threads, (thread + 1) * len(rows) // threads):
        squares[rows[n]] *= retention
        squares[rows[n]] += dot(statistics, n, statistics, n) / f32(width)
        mix(table, rows[n], f32(1), statistics, n, lr / np.sqrt(squares[rows[n]] + epsilon))
