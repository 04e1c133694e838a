"""SGD with momentum and decay that touches only a batch's columns.

A column that a batch leaves out still decays and coasts on its momentum. That is linear, so the
column makes up for any number of missed steps at once, when it is next needed.
"""

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.training.engines.numba.jit import inline, kernel
from rbmrec_cli.training.engines.numba.linear import STRIP, strip
from rbmrec_cli.training.engines.numba.simd import (
    LANES,
    f32,
    load,
    prefetch,
    splat,
    store,
    u32,
    u64,
)
from rbmrec_cli.training.engines.numba.threads import spread, this_call

_STRIPE = 16  # neighbouring columns go to one thread, so that threads share no cache line
Mix = tuple[float, float, float, float]


@kernel
def descend(
    thread: int,
    threads: int,
    columns: Array,  # (entries,) which have all caught up
    sources: Array,  # (entries,) a row of `ends`
    levels: Array,  # (entries,)
    factors: Array,  # (entries, G): Δw[column, g] += factors[g] · ends[source]
    ends: Array,
    w: Array,  # (columns, G · H)
    w_velocity: Array,  # empty without momentum
    b: Array,  # (columns, levels): Δb[column, level] += the last factor
    b_velocity: Array,
    clock: Array,  # (columns,) the step that each column has reached
    rates: Array,  # (columns,) learning rates
    lr_scale: Array,  # (G + 1,) a multiple of the rate for each statistic of w, then for b
    decay: Array,  # (G + 1,)
    momentum: f32,
) -> None:
    """One step of each column that has statistics."""
    if spread(thread, threads, this_call()):
        return
    groups, width = factors.shape[1], ends.shape[1]
    order, indptr = np.empty(len(columns), u32), np.empty(len(clock) + 1, u32)
    _sort(order, indptr, columns)
    for stripe in range(thread * _STRIPE, len(clock), threads * _STRIPE):
        for column in range(u64(stripe), u64(min(stripe + _STRIPE, len(clock)))):
            first, last = indptr[column], indptr[column + u64(1)]
            if first == last:
                continue
            clock[column] += 1
            following = columns[order[min(last, u32(len(order) - 1))]]
            for j in range(0, width, STRIP):
                j0, j1, j2, j3 = strip(j, width)
                for pair in range(0, groups, 2):  # two features share each read of `ends`
                    s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = splat(0)
                    second = min(pair + 1, groups - 1)
                    for n in range(first, last):
                        row = sources[order[n]]
                        s, t = factors[order[n], u64(pair)], factors[order[n], u64(second)]
                        e0, e1 = load(ends, row, j0), load(ends, row, j1)
                        e2, e3 = load(ends, row, j2), load(ends, row, j3)
                        s0, s1, s2, s3 = s0 + s * e0, s1 + s * e1, s2 + s * e2, s3 + s * e3
                        t0, t1, t2, t3 = t0 + t * e0, t1 + t * e1, t2 + t * e2, t3 + t * e3
                    for g in range(pair, second + 1):
                        lr = f32(rates[column] * lr_scale[g])
                        for at in range(g * width + j, g * width + min(j + STRIP, width), LANES):
                            prefetch(w, following, at)
                            weight = load(w, column, at)
                            change = lr * (s0 - f32(decay[g]) * weight)
                            if len(w_velocity):
                                prefetch(w_velocity, following, at)
                                change += momentum * load(w_velocity, column, at)
                                store(w_velocity, column, at, change)
                            store(w, column, at, weight + change)
                            s0, s1, s2 = s1, s2, s3
                        s0, s1, s2, s3 = t0, t1, t2, t3
            lr = f32(rates[column] * lr_scale[groups])
            for level in range(b.shape[1]):
                b_velocity[column, level] *= momentum
                b_velocity[column, level] -= lr * f32(decay[groups]) * b[column, level]
            for n in range(first, last):
                b_velocity[column, levels[order[n]]] += lr * factors[order[n], u64(groups - 1)]
            for level in range(b.shape[1]):
                b[column, level] += b_velocity[column, level]


@inline
def _sort(order: Array, indptr: Array, columns: Array) -> None:
    """The entries by column, and where each column starts among them."""
    for column in range(len(indptr)):
        indptr[column] = 0
    for entry in range(len(columns)):
        indptr[columns[entry]] += 1
    total = 0
    for column in range(len(indptr)):
        total += indptr[column]
        indptr[column] = total
    for entry in range(len(columns)):
        indptr[columns[entry]] -= 1
        order[indptr[columns[entry]]] = entry


@kernel
def catch_up(
    thread: int, threads: int, now: int, rows: Array, indptr: Array, indices: Array, w: Array,
    w_velocity: Array, b: Array, b_velocity: Array, clock: Array, rates: Array, lr_scale: Array,
    decay: Array, momentum: f32,
) -> None:  # fmt: skip
    """Bring the columns of some rows up to step `now`. The rest is as `descend` has it."""
    if spread(thread, threads, this_call()):
        return
    groups = len(lr_scale) - 1
    width = w.shape[1] // groups
    for r in range(len(rows)):
        for entry in range(u64(indptr[rows[r]]), u64(indptr[rows[r] + 1])):
            column = indices[entry]
            if clock[column] == now or column // u32(_STRIPE) % u32(threads) != thread:
                continue
            for g in range(groups + 1):
                shrink = rates[column] * lr_scale[g] * decay[g]
                ww, wv, vw, vv = _transition(shrink, momentum, now - clock[column])
                for j in range(g * width, min(g + 1, groups) * width, LANES):
                    weight = load(w, column, j)
                    if len(w_velocity):
                        velocity = load(w_velocity, column, j)
                        store(w_velocity, column, j, vw * weight + vv * velocity)
                        store(w, column, j, ww * weight + wv * velocity)
                    else:
                        store(w, column, j, ww * weight)
            for level in range(b.shape[1]):  # with the last transition, which is b's
                bias, drift = b[column, level], b_velocity[column, level]
                b[column, level] = ww * bias + wv * drift
                b_velocity[column, level] = vw * bias + vv * drift
            clock[column] = now


@inline
def _transition(shrink: float, momentum: f32, count: int) -> Mix:
    """The 2 × 2 matrix that takes (weight, velocity) through `count` steps with no gradient."""
    kept = np.float64(momentum)
    power: Mix = (1.0 - shrink, kept, 0.0 - shrink, kept)
    result, count = power, count - 1
    while count:
        if count & 1:
            result = _times(result, power)
        power, count = _times(power, power), count >> 1
    return result


@inline
def _times(x: Mix, y: Mix) -> Mix:
    return (
        x[0] * y[0] + x[1] * y[2], x[0] * y[1] + x[1] * y[3],
        x[2] * y[0] + x[3] * y[2], x[2] * y[1] + x[3] * y[3],
    )  # fmt: skip
