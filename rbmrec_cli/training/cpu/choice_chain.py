"""The choice RBM's Gibbs chain. Only the downward product is dense: sampled visibles are sparse."""

import numpy as np

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.rbm.problem import LONGEST_SHIFT
from rbmrec_cli.training.cpu.jit import helper, kernel, part
from rbmrec_cli.training.cpu.linear import TILE, add_rows, dense_dots, dots
from rbmrec_cli.training.cpu.sampling import activate, draw_hidden, exp, f32, fork, sigmoid, uniform
from rbmrec_cli.training.cpu.simd import LANES, load, splat, total
from rbmrec_cli.training.cpu.threads import spread, this_call


@kernel
def run_chains(
    thread: int,
    threads: int,
    bounds: Array,  # the batch's rows, shared out among the threads
    rows: Array,  # (B,)
    starts: Array,  # (B + 1,) into `columns` and `values`
    columns: Array,
    values: Array,
    active: Array,  # the columns that every row of this batch draws, in order
    inclusion: Array,  # each column's chance of being active
    counts: Array,  # out: (B,) how many units are on after k steps ...
    on: Array,  # out: (B, room) ... their columns ...
    masses: Array,  # out: ... and their values
    ends: Array,  # out: (2B, H) p(h | v) − centre at the start and the end of each chain
    errors: Array,  # out: (B,) Σ |v0 − vk|
    gains: Array,
    w: Array,  # (columns, H)
    b: Array,  # (columns,)
    c: Array,
    centre: f32,
    rounds: int,  # spent on finding each shift
    k: int,
    key: np.uint64,
) -> None:
    if spread(thread, threads, this_call()):
        return
    for low in range(bounds[thread], bounds[thread + 1], TILE):
        at = slice(low, min(low + TILE, bounds[thread + 1]))
        _chains(
            rows[at], starts[low:], columns, values, active, inclusion, counts[at], on[at],
            masses[at], ends[2 * low :], errors[at], gains, w, b, c, centre, rounds, k, key,
        )  # fmt: skip


@part
def _chains(
    rows: Array, starts: Array, columns: Array, values: Array, active: Array, inclusion: Array,
    counts: Array, on: Array, masses: Array, ends: Array, errors: Array, gains: Array,
    w: Array, b: Array, c: Array, centre: f32, rounds: int, k: int, key: np.uint64,
) -> None:  # fmt: skip
    """The chains of up to TILE rows, in step, so that they share each read of the weights."""
    hidden = np.zeros((len(rows), w.shape[1]), np.float32)
    wide = (len(active) + LANES - 1) // LANES * LANES
    logits = np.empty((len(rows), wide), np.float32)
    logits[:, len(active) :] = 0
    bias, boost = np.empty(len(active), np.float32), np.zeros((1, wide), np.float32)
    for a in range(len(active)):
        bias[a], boost[0, a] = b[active[a]], f32(1) / inclusion[active[a]]

    for r in range(len(rows)):
        at = slice(starts[r], starts[r + 1])
        _up(ends[2 * r], columns[at], values[at], gains[rows[r]], w, c, centre)
    for step in range(k):
        for r in range(len(rows)):
            branch = fork(fork(key, rows[r]), 3 * step)
            draw_hidden(hidden[r], ends[2 * r + min(step, 1)], len(c), centre, branch)
        dense_dots(logits, w, active, hidden)
        for r in range(len(rows)):
            at, row_key = slice(starts[r], starts[r + 1]), fork(key, rows[r])
            cells = logits[r, : len(active)]
            _odds_against(cells, bias)
            shift = _shift(logits, r, boost, f32(starts[r + 1] - starts[r]), rounds)
            _draw_active(cells, boost[0], shift, fork(row_key, 3 * step + 1))
            n = _draw_own_tail(
                on[r], masses[r], cells, columns[at], active, inclusion, hidden[r : r + 1],
                w, b, shift, fork(row_key, 3 * step + 2),
            )  # fmt: skip
            n = counts[r] = _collect(on[r], masses[r], n, cells, active)
            _up(ends[2 * r + 1], on[r, :n], masses[r, :n], gains[rows[r]], w, c, centre)

    wanted = np.zeros(len(b), np.float32)
    for r in range(len(rows)):
        at = slice(starts[r], starts[r + 1])
        errors[r] = _distance(columns[at], values[at], on[r, : counts[r]], masses[r], wanted)


@helper
def _up(
    out: Array, columns: Array, values: Array, gain: f32, w: Array, c: Array, centre: f32
) -> None:
    drive = np.zeros((1, w.shape[1]), np.float32)
    add_rows(drive, 0, w, columns, values, len(columns))
    activate(out, drive[0], gain, c, centre)


@helper
def _odds_against(cells: Array, bias: Array) -> None:
    """Logits in, odds out: p at any shift is then one division away, and needs no new `exp`."""
    for a in range(len(cells)):
        cells[a] = exp(-cells[a] - bias[a])


@part
def _shift(odds: Array, row: int, boost: Array, length: f32, rounds: int) -> f32:
    """The shift of every logit at which `length` units are expected on, by Newton's method."""
    shift = f32(0)
    for _ in range(rounds):
        means, slopes, lift = splat(1e-10), splat(1e-10), exp(shift)
        for a in range(0, odds.shape[1], LANES):
            p = lift / (lift + load(odds, row, a))
            means += p * load(boost, 0, a)
            slopes += p * (f32(1) - p) * load(boost, 0, a)
        step = np.log(length / total(means)) * total(means) / total(slopes)
        shift += min(f32(LONGEST_SHIFT), max(f32(-LONGEST_SHIFT), step))
    return shift


@helper
def _draw_active(cells: Array, boost: Array, shift: f32, key: np.uint64) -> None:
    """Odds against in, visible values out.

    A column that is active in one batch of `boost` makes up for the others by turning on that
    much more often, and past certainty by a larger value. So its mean over batches is exact.
    """
    lift = exp(shift)
    for a in range(len(cells)):
        mean = lift / (lift + cells[a]) * boost[a]
        cells[a] = max(mean, f32(1)) * f32(uniform(key, a) < mean)


@part
def _draw_own_tail(
    on: Array, masses: Array, cells: Array, columns: Array, active: Array, inclusion: Array,
    hidden: Array, w: Array, b: Array, shift: f32, key: np.uint64,
) -> int:  # fmt: skip
    """Draw a row's own rare columns exactly, since they are the likeliest of the tail to be on."""
    rare = 0
    for column in columns:
        if inclusion[column] < 1:
            on[rare] = column
            rare += 1
    dots(masses, w, on, rare, hidden, 0)
    n = 0
    for i in range(rare):
        low, high = 0, len(active)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if active[middle] < on[i] else (low, middle)
        if low < len(active) and active[low] == on[i]:
            cells[low] = 0
        if uniform(key, i) < sigmoid(masses[i] + b[on[i]] + shift):
            on[n], masses[n] = on[i], 1
            n += 1
    return n


@helper
def _collect(on: Array, masses: Array, n: int, cells: Array, active: Array) -> int:
    for a in range(len(cells)):
        on[np.uint32(n)], masses[np.uint32(n)] = active[a], cells[a]
        n += cells[a] > 0
    return n


@part
def _distance(columns: Array, values: Array, on: Array, masses: Array, wanted: Array) -> float:
    """Σ |v0 − vk| of two sparse rows. `wanted` is all zeros, and is left so."""
    distance = 0.0
    for i in range(len(columns)):
        wanted[columns[i]] = values[i]
        distance += values[i]
    for i in range(len(on)):
        distance += abs(masses[i] - wanted[on[i]]) - wanted[on[i]]
    for column in columns:
        wanted[column] = 0
    return distance
