"""The next RBM's chain: along each history, CD-k for each case, and back along the histories."""

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.problem import EMPTY
from rbmrec_cli.training.engines.numba.jit import helper, inline, kernel
from rbmrec_cli.training.engines.numba.linear import add_product, clear, dot, mix
from rbmrec_cli.training.engines.numba.sampling import exp, fork, uniform
from rbmrec_cli.training.engines.numba.simd import (
    LANES,
    f32,
    larger,
    load,
    splat,
    square_root,
    store,
    total,
)
from rbmrec_cli.training.engines.numba.threads import spread, this_call

RULED_OUT = -1e4  # a logit
_CASES = 84  # whose logits stay in the second-level cache


@kernel
def condition(
    thread: int,
    threads: int,
    bounds: Array,  # the batch's users, shared out among the threads
    starts: Array,  # (users + 1,) into the arrays of cases
    entries: Array,  # (B,) each case's place in the training matrix, which keys its dropout
    items: Array,  # (B,) its item, ...
    slots: Array,  # ... that item's row of `w` ...
    amounts: Array,  # ... and its weight as an input
    w: Array,  # (M, H): the C candidates, and then the batch's other items
    u: Array,  # (items, H)
    units: Array,  # (3, H): c, g and λ
    dropout: f32,
    input_dropout: f32,
    key: np.uint64,
    inputs: Array,  # out: (B, H) the factor on each element of a case's item as an input
    past: Array,  # out: (B, H) n^−½ Σ λ^age (W + U), over the history before each case
    scales: Array,  # out: (B, H) n^−½
    drives: Array,  # out: (B, H) d
) -> None:
    if spread(thread, threads, this_call()):
        return
    state = np.empty((2, w.shape[1]), np.float32)  # Σ λ^age (W + U), and n
    for user in range(bounds[thread], bounds[thread + 1]):
        clear(state, 0)
        clear(state, 1)
        for t in range(starts[user], starts[user + 1]):
            amount = _dropped(inputs[t], amounts[t], dropout, input_dropout, fork(key, entries[t]))
            for j in range(0, w.shape[1], LANES):
                history, n, decay = load(state, 0, j), load(state, 1, j), load(units, 2, j)
                scale = f32(1) / square_root(n + f32(EMPTY))
                store(scales, t, j, scale)
                store(past, t, j, scale * history)
                store(drives, t, j, load(units, 0, j) + load(units, 1, j) * scale * history)
                row = load(w, slots[t], j) + load(u, items[t], j)
                store(state, 0, j, decay * history + load(inputs, t, j) * row)
                store(state, 1, j, decay * n + amount)


@kernel
def run_chains(
    thread: int,
    threads: int,
    histories: Array,  # the slots of all the batch's interactions, of which B are cases
    firsts: Array,  # (B,) the place among those from which on the items are ruled out for each, ...
    places: Array,  # ... and its own
    slots: Array,
    importance: Array,  # (B,) the factor on each case's statistics
    w: Array,
    own_biases: Array,  # (B,) b(t) of each case's item
    across: Array,  # (H, C): the candidates' rows of `w`, transposed
    bias_logits: Array,  # (1, C): their b, less the log of their chance to be drawn
    logs: Array,  # (P · len(α), C): their log recent counts before each period
    alpha: Array,
    periods: Array,  # (B,)
    damping: f32,
    k: int,
    drives: Array,  # d comes in, and Δd goes out
    targets: Array,  # out: (B, H) the statistic of the true item's W ...
    misses: Array,  # out: (B,) ... and of its b: 1 − q
    of_logs: Array,  # out, from zeros: (groups, len(α)) the candidates' statistics of α, ...
    of_w: Array,  # out: (groups · C, H) ... of W, from each group of cases, ...
    of_b: Array,  # out: (groups, C) ... and of b
) -> None:
    """A thread takes whole groups, so that no sum depends on the number of threads."""
    if spread(thread, threads, this_call()):
        return
    groups, count = of_b.shape
    all_q, all_ends = np.empty((_CASES, count), f32), np.empty((_CASES, w.shape[1]), f32)
    allowed = np.empty_like(bias_logits)
    for group in range(thread * groups // threads, (thread + 1) * groups // threads):
        first, last = group * len(slots) // groups, (group + 1) * len(slots) // groups
        sums, seen = of_w[group * count : (group + 1) * count], -1
        clear(of_b, group)
        for row in range(count):
            clear(sums, row)
        for low in range(first, last, _CASES):
            at = slice(low, min(low + _CASES, last))
            q, ends = all_q[: at.stop - low], all_ends[: at.stop - low]
            for t in range(low, at.stop):
                if seen <= firsts[t]:
                    _copy(allowed, 0, bias_logits, 0)
                # The history is ruled out, and the true item has a place of its own in the softmax.
                for earlier in range(max(seen, firsts[t]), places[t] + 1):
                    if histories[earlier] < count:
                        allowed[0, histories[earlier]] = RULED_OUT
                seen = places[t]
                _copy(q, t - low, allowed, 0)
                for m in range(len(alpha)):
                    mix(q, t - low, f32(1), logs, periods[t] * len(alpha) + m, alpha[m])
            _chains(
                drives[at], slots[at], importance[at], w, own_biases[at], across, damping, k, q,
                ends, targets[at], misses[at],
            )  # fmt: skip
            add_product(sums, q.T, ends)
            for t in range(low, at.stop):
                mix(of_b, group, f32(1), q, t - low, f32(1))
                for m in range(len(alpha)):
                    of_logs[group, m] += dot(q, t - low, logs, periods[t] * len(alpha) + m)


@kernel
def flow_back(
    thread: int,
    threads: int,
    bounds: Array,  # these five are as `condition` has them
    starts: Array,
    units: Array,
    past: Array,
    scales: Array,
    changes: Array,  # (B, H) Δd
    inputs: Array,  # becomes the statistic of W + U, from the later cases conditioned on each
    sums: Array,  # out: (users · 2, H) the statistics of c and g
) -> None:
    if spread(thread, threads, this_call()):
        return
    later = np.empty((1, units.shape[1]), np.float32)
    for user in range(bounds[thread], bounds[thread + 1]):
        clear(later, 0)
        for t in range(starts[user + 1] - 1, starts[user] - 1, -1):
            for j in range(0, units.shape[1], LANES):
                change, flow = load(changes, t, j), load(later, 0, j)
                store(inputs, t, j, load(inputs, t, j) * flow)
                store(sums, 2 * user, j, load(sums, 2 * user, j) + change)
                store(
                    sums, 2 * user + 1, j, load(sums, 2 * user + 1, j) + change * load(past, t, j)
                )
                added = load(units, 1, j) * load(scales, t, j) * change
                store(later, 0, j, load(units, 2, j) * flow + added)


@inline
def _dropped(out: Array, amount: f32, dropout: f32, input_dropout: f32, key: np.uint64) -> f32:
    """out = the factor on each element of an input. Returns what the input adds to n."""
    amount *= f32(uniform(key, len(out)) >= input_dropout)
    factor = amount / (f32(1) - dropout)
    for j in range(len(out)):
        out[j] = factor * f32(uniform(key, j) >= dropout)
    return amount


@helper
def _chains(
    drives: Array, slots: Array, importance: Array, w: Array, own_biases: Array, across: Array,
    damping: f32, k: int, q: Array, ends: Array, targets: Array, misses: Array,
) -> None:  # fmt: skip
    """CD-k for some cases. d goes out as Δd, and `ends` as the last p(h | v) − ½.

    `q` comes in as their bias logits, and goes out as −q times their importance.
    """
    bias_logits, first = np.empty_like(q), np.empty_like(ends)
    visible = np.empty_like(ends)  # Σ q W
    for t in range(len(q)):
        _up(first, t, drives, w, slots[t], damping)
        _copy(ends, t, first, t)
        if k > 1:
            _copy(bias_logits, t, q, t)
    for step in range(k):
        for t in range(len(q) if step else 0):
            _copy(q, t, bias_logits, t)
        add_product(q, ends, across)
        for t in range(len(q)):
            misses[t] = _softmax(q, t, own_biases[t] + dot(ends, t, w, slots[t]))
            for j in range(0, w.shape[1], LANES):
                store(visible, t, j, (f32(1) - misses[t]) * load(w, slots[t], j))
        add_product(visible, q, w[: q.shape[1]])
        for t in range(len(q)):
            _up(ends, t, drives, visible, t, damping)
    for t in range(len(q)):
        for j in range(0, w.shape[1], LANES):
            p0, pk = load(first, t, j), load(ends, t, j)
            store(drives, t, j, importance[t] / damping * (p0 - pk))
            store(targets, t, j, importance[t] * (p0 - (f32(1) - misses[t]) * pk))
        mix(q, t, -importance[t], q, t, f32(0))
        misses[t] *= importance[t]


@inline
def _up(out: Array, t: int, drives: Array, rows: Array, row: int, damping: f32) -> None:
    """out[t] = σ(d + s · rows[row]) − ½"""
    for j in range(0, out.shape[1], LANES):
        against = exp(f32(0) - load(drives, t, j) - damping * load(rows, row, j))
        store(out, t, j, f32(1) / (f32(1) + against) - f32(0.5))


@inline
def _softmax(logits: Array, t: int, own: f32) -> f32:
    """A row's logits become its candidates' q, beside the true item's. Returns their sum."""
    masses = splat(0)
    for j in range(0, logits.shape[1], LANES):
        # Relative to the true item. Bounded below, since denormal products are very slow.
        odds = exp(larger(load(logits, t, j) - own, -30))
        store(logits, t, j, odds)
        masses += odds
    whole = f32(1) + total(masses)
    mix(logits, t, f32(1) / whole, logits, t, f32(0))
    return total(masses) / whole


@inline
def _copy(out: Array, row: int, matrix: Array, other: int) -> None:
    for j in range(0, out.shape[1], LANES):
        store(out, row, j, load(matrix, other, j))
