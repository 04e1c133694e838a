"""SGD with momentum and decay that touches only a batch's columns.

A column that a batch leaves out still decays and coasts on its momentum. That is linear, so the
column makes up for any number of missed steps at once, when it is next needed.
"""

import numpy as np

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.training.cpu.jit import inline, kernel, part
from rbmrec_cli.training.cpu.linear import add_rows
from rbmrec_cli.training.cpu.simd import LANES, load, splat, store
from rbmrec_cli.training.cpu.threads import spread, this_call

_STRIPE = 16  # neighbouring columns go to one thread, so that threads share no cache line


@kernel
def advance(
    thread: int,
    threads: int,
    now: int,  # bring the columns named below up to this step ...
    learn: bool,  # ... and then take one more, on the statistics
    columns: Array,  # (entries,)
    sources: Array,  # (entries,) a row of `ends`
    levels: Array,  # (entries,)
    factors: Array,  # (entries, G): Δw[column, g] += factors[g] · ends[source]
    ends: Array,
    w: Array,  # (columns · G, H)
    w_velocity: Array,  # empty without momentum
    b: Array,  # (columns, levels): Δb[column, level] += the last factor
    b_velocity: Array,
    clock: Array,  # (columns,) the step that each column has reached
    steps: Array,  # (columns,)
    lr_scale: Array,  # (G + 1,) a multiple of the step for each feature of w, then for b
    decay: Array,  # (G + 1,)
    momentum: float,
) -> None:
    if spread(thread, threads, this_call()):
        return
    groups = len(lr_scale) - 1
    newest = np.zeros(len(clock), np.uint32)  # each column's entries, as a linked list from 1
    earlier = np.empty(len(columns) + 1, np.uint32)
    for entry in range(len(columns)):
        earlier[entry + 1], newest[columns[entry]] = newest[columns[entry]], entry + 1

    entries, picks = np.empty(len(ends), np.uint32), np.empty(len(ends), np.uint32)
    amounts = np.empty(len(ends), np.float32)
    w_gradient = np.zeros((1, w.shape[1]), np.float32)
    b_gradient = np.zeros(b.shape[1], np.float32)
    for stripe in range(thread * _STRIPE, len(clock), threads * _STRIPE):
        for column in range(stripe, min(stripe + _STRIPE, len(clock))):
            missed = now - clock[column]
            if not newest[column] or not (missed or learn):
                continue
            clock[column] = now + learn
            n, link = 0, newest[column]
            while learn and link:
                at = np.uint32(link - 1)
                entries[n], picks[n] = at, sources[at]
                b_gradient[levels[at]] += factors[at, groups - 1]
                n, link = n + 1, earlier[link]
            for g in range(groups + 1):
                step = steps[column] * lr_scale[g]
                mix = _transition(step * decay[g], momentum, missed + learn)
                if g < groups:
                    for i in range(n):
                        amounts[i] = factors[entries[i], g]
                    add_rows(w_gradient, 0, ends, picks, amounts, n)
                    _move_row(w, w_velocity, column * groups + g, w_gradient, step, mix)
                else:
                    _move_bias(b, b_velocity, column, b_gradient, step, mix)


Mix = tuple[float, float, float, float]


@inline
def _transition(shrink: float, momentum: float, count: int) -> Mix:
    """The 2 × 2 matrix that takes (weight, velocity) through `count` steps with no gradient."""
    result, power = (1.0, 0.0, 0.0, 1.0), (1.0 - shrink, momentum, 0.0 - shrink, momentum)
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


@part
def _move_row(w: Array, velocity: Array, row: int, gradient: Array, step: float, mix: Mix) -> None:
    """Apply the transition and the gradient, and leave the gradient at zero."""
    ww, ws, sw, ss = splat(mix[0]), splat(mix[1]), splat(mix[2]), splat(mix[3])
    for j in range(0, w.shape[1], LANES):
        weight, push = load(w, row, j), splat(step) * load(gradient, 0, j)
        store(gradient, 0, j, splat(0))
        if len(velocity):
            store(w, row, j, push + ww * weight + ws * load(velocity, row, j))
            store(velocity, row, j, push + sw * weight + ss * load(velocity, row, j))
        else:
            store(w, row, j, push + ww * weight)


@part
def _move_bias(b: Array, velocity: Array, row: int, gradient: Array, step: float, mix: Mix) -> None:
    for j in range(b.shape[1]):
        weight, push, gradient[j] = b[row, j], step * gradient[j], 0
        b[row, j] = push + mix[0] * weight + mix[1] * velocity[row, j]
        velocity[row, j] = push + mix[2] * weight + mix[3] * velocity[row, j]
