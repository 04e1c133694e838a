"""The choice RBM's Gibbs chain. Only the downward product is dense: sampled visibles are sparse."""

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.problem import LONGEST_SHIFT
from rbmrec_cli.training.engines.numba.jit import helper, kernel
from rbmrec_cli.training.engines.numba.linear import TILE, add_rows, clear, dense_dots, dots
from rbmrec_cli.training.engines.numba.sampling import (
    activate,
    draw_hidden,
    exp,
    fork,
    sigmoid,
    uniform,
)
from rbmrec_cli.training.engines.numba.simd import (
    LANES,
    bits_above,
    f32,
    load,
    lowest_bit,
    splat,
    store,
    total,
    u64,
)
from rbmrec_cli.training.engines.numba.threads import spread, this_call

_SETTLED = 0.05  # a step of Newton's method that leaves an error of about a thousandth


@kernel
def run_chains(
    thread: int,
    threads: int,
    bounds: Array,  # the batch's rows, shared out among the threads
    rows: Array,  # (B,)
    indptr: Array,  # these three are the whole matrix
    indices: Array,
    values: Array,  # (entries, 1)
    active: Array,  # (A,) the columns that every row of this batch draws
    places: Array,  # (columns,) where each of those stands among them
    sampled: Array,  # (2, A in whole tiles) their b, and one over their `inclusion`
    inclusion: Array,  # (columns,) the chance of being active
    cursors: Array,  # (threads,) where each starts in the next three, and out: where it stops
    columns: Array,  # out: these three are as in `Statistics`, each row's end before its data
    sources: Array,
    factors: Array,
    ends: Array,  # out: (2B, H) p(h | v) − centre at the start and the end of each chain
    resumed: Array,  # (B,) 1 where a persistent chain goes on, from the h at its end in `ends`
    errors: Array,  # out: (B,) Σ |v0 − vk|
    gains: Array,
    w: Array,  # (columns, H)
    b: Array,  # (columns, 1)
    c: Array,
    centre: f32,
    rounds: int,  # spent on finding each shift, at most
    k: int,
    key: np.uint64,
) -> None:
    """The chains of a tile of rows go in step, so that they share each read of the weights."""
    if spread(thread, threads, this_call()):
        return
    drive, hidden = np.empty((1, w.shape[1]), f32), np.zeros((TILE, w.shape[1]), f32)
    cells, spare = np.zeros((TILE, sampled.shape[1]), f32), np.zeros((1, len(w)), f32)
    at = u64(cursors[thread])
    for low in range(bounds[thread], bounds[thread + 1], TILE):
        high = min(low + TILE, bounds[thread + 1])
        for r in range(low, high):
            first, last = u64(indptr[rows[r]]), u64(indptr[rows[r] + 1])
            clear(drive, 0)
            add_rows(drive, 0, w, 0, indices, values, first, last)
            activate(ends, 2 * r, drive, gains[rows[r]], c, centre)
        for step in range(k):
            for r in range(low, high):
                branch = fork(fork(key, rows[r]), 3 * step)
                source = 2 * r + min(step + resumed[r], 1)
                draw_hidden(hidden, r - low, ends, source, len(c), centre, branch)
            dense_dots(cells, 0, w, active, hidden, 0)
            for r in range(low, high):
                t, first, last = r - low, u64(indptr[rows[r]]), u64(indptr[rows[r] + 1])
                row_key = fork(key, rows[r])
                shift = _shift(cells, t, sampled, last - first, rounds)
                _draw_active(cells, t, sampled, shift, fork(row_key, 3 * step + 1))

                # The row's own rare columns are drawn exactly: of the tail they are likeliest on.
                rare = stop = at
                for i in range(first, last):
                    columns[rare] = indices[i]
                    rare += u64(inclusion[indices[i]] < 1)
                dots(spare, 0, 0, w, 0, columns, at, rare, hidden, t)
                for i in range(rare - at):
                    column = columns[stop] = columns[at + i]
                    factors[stop, 0], logit, spare[0, i] = 1, spare[0, i] + b[column, 0] + shift, 0
                    stop += u64(uniform(fork(row_key, 3 * step + 2), i) < sigmoid(logit))
                    if places[column] < len(active) and active[places[column]] == column:
                        cells[t, places[column]] = 0

                stop = _collect(columns, factors, stop, cells, t, active)
                clear(drive, 0)
                add_rows(drive, 0, w, 0, columns, factors, at, stop)
                activate(ends, 2 * r + 1, drive, gains[rows[r]], c, centre)
                if step < k - 1:
                    continue
                for i in range(at, stop):
                    sources[i], factors[i, 0] = 2 * r + 1, -factors[i, 0]
                for i in range(first, last):
                    columns[stop], sources[stop], factors[stop, 0] = indices[i], 2 * r, values[i, 0]
                    stop += u64(1)
                errors[r], at = _norm(columns, factors, at, stop, spare), stop
    cursors[thread] = at


@helper
def _shift(cells: Array, t: int, sampled: Array, length: u64, rounds: int) -> f32:
    """The shift of every logit at which `length` units are expected on, by Newton's method.

    Row t goes from W · h to the odds against: p at any shift is then one division away.
    """
    for a in range(0, cells.shape[1], LANES):
        store(cells, t, a, exp(f32(0) - load(cells, t, a) - load(sampled, 0, a)))
    shift = f32(0)
    for _ in range(rounds):
        means, slopes, lift = splat(1e-10), splat(1e-10), exp(shift)
        for a in range(0, cells.shape[1], LANES):
            p = lift / (lift + load(cells, t, a))
            means += p * load(sampled, 1, a)
            slopes += p * (f32(1) - p) * load(sampled, 1, a)
        step = np.log(f32(length) / total(means)) * total(means) / total(slopes)
        shift += min(f32(LONGEST_SHIFT), max(f32(-LONGEST_SHIFT), step))
        if abs(step) < _SETTLED:
            break
    return shift


@helper
def _draw_active(cells: Array, t: int, sampled: Array, shift: f32, key: u64) -> None:
    """Row t goes from the odds against to visible values.

    A column that is active in one batch of n makes up for the others by turning on n times as
    often, and past certainty by a larger value. So its mean over batches is exact.
    """
    lift = exp(shift)
    for a in range(cells.shape[1]):
        mean = lift / (lift + cells[u64(t), a]) * sampled[1, a]
        cells[u64(t), a] = max(mean, f32(1)) * f32(uniform(key, a) < mean)


@helper
def _collect(on: Array, masses: Array, at: u64, cells: Array, t: int, active: Array) -> u64:
    """List the cells of row t that are on, from `at`. Returns where the list stops."""
    for first in range(0, cells.shape[1], TILE):
        bits = bits_above(load(cells, t, first), 0)
        bits |= bits_above(load(cells, t, first + LANES), 0) << u64(LANES)
        while bits:
            a = u64(first) + lowest_bit(bits)
            on[at], masses[at, 0] = active[a], cells[u64(t), a]
            at, bits = at + u64(1), bits & (bits - u64(1))
    return at


@helper
def _norm(columns: Array, values: Array, start: u64, stop: u64, spare: Array) -> f32:
    """Σ |v| of a sparse row that may name a column twice. `spare` is all zeros, and is left so."""
    norm = f32(0)
    for i in range(start, stop):
        spare[0, columns[i]] += values[i, 0]
    for i in range(start, stop):
        norm += abs(spare[0, columns[i]])
        spare[0, columns[i]] = 0
    return norm
