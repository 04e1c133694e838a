"""The rating RBM's Gibbs chain. One thread runs a row's whole chain, with its weights in cache."""

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.training.engines.numba.jit import helper, kernel
from rbmrec_cli.training.engines.numba.linear import add_rows, clear, dots
from rbmrec_cli.training.engines.numba.sampling import activate, draw_hidden, exp, fork, uniform
from rbmrec_cli.training.engines.numba.simd import (
    LANES,
    at_most,
    f32,
    larger,
    load,
    splat,
    store,
    u32,
    u64,
)
from rbmrec_cli.training.engines.numba.threads import spread, this_call

_BLOCK = 64  # ratings whose weights stay in a near cache, down and up again


@kernel
def run_chains(
    thread: int,
    threads: int,
    bounds: Array,  # the batch's rows, shared out among the threads
    rows: Array,  # (B,)
    starts: Array,  # (B + 1,) among the batch's entries
    longest: int,  # of those rows, rounded up to whole vectors
    indptr: Array,  # these four are of the whole matrix
    indices: Array,
    priors: Array,
    data: Array,  # the level of each rating
    columns: Array,  # out: these four are as in `Statistics`, each row's data before its end
    sources: Array,
    levels: Array,
    factors: Array,
    ends: Array,  # out: (2B, H) p(h | v) − centre at the start and the end of each chain
    resumed: Array,  # (B,) 1 where a persistent chain goes on, from the h at its end in `ends`
    errors: Array,  # out: (B,) Σ |v0 − vk|, with each level standing at ...
    points: Array,  # ... one of these
    gains: Array,
    w: Array,  # (columns, (F + 1) · H)
    b: Array,
    c: Array,
    phi: Array,
    psi: Array,  # (priors, K, F + 1)
    log_prior: Array,
    centre: f32,
    k: int,
    key: np.uint64,
) -> None:
    if spread(thread, threads, this_call()):
        return
    n_levels, features = phi.shape
    state = np.zeros((2, ends.shape[1]), f32)  # the drive on the hidden units, and h
    bias_logits = np.zeros((n_levels, longest), f32)  # each level's logit before h is added
    fields, drawn = np.zeros((features, _BLOCK), f32), np.zeros((1, _BLOCK), f32)
    moved, changes = np.empty(_BLOCK, u32), np.empty((_BLOCK, features), f32)
    scratch = np.empty((n_levels, LANES), f32)
    for r in range(bounds[thread], bounds[thread + 1]):
        own, n = u64(indptr[rows[r]]), u64(starts[r + 1] - starts[r])
        first, last = u64(2 * starts[r]), u64(2 * starts[r]) + n
        gain, row_key = gains[rows[r]], fork(key, rows[r])
        for i in range(n):
            columns[first + i] = columns[last + i] = indices[own + i]
            levels[first + i] = levels[last + i] = data[own + i]
            sources[first + i], sources[last + i] = 2 * r, 2 * r + 1
        clear(state, 0)
        for g in range(features + 1):  # short loops go outside: they are slow to start
            for i in range(n):
                factors[first + i, g] = psi[priors[own + i], data[own + i], g]
            add_rows(state, 0, w, g, columns, factors, first, last)
        activate(ends, 2 * r, state, gain, c, centre)
        for level in range(n_levels):
            for i in range(n):
                bias_logits[level, i] = (
                    log_prior[priors[own + i], level] + b[indices[own + i], level]
                )

        for step in range(k):
            hidden_key, step_key = fork(row_key, 2 * step), fork(row_key, 2 * step + 1)
            source = 2 * r + min(step + resumed[r], 1)
            draw_hidden(state, 1, ends, source, len(c), centre, hidden_key)
            for low in range(0, np.int64(n), _BLOCK):
                size, start = min(u64(_BLOCK), n - u64(low)), last + u64(low)
                for f in range(features):
                    dots(fields, f, 0, w, f, columns, start, start + size, state, 1)
                _draw_levels(drawn, low, size, bias_logits, fields, phi, scratch, step_key)
                for f in range(features):  # only a rating that moved changes the drive
                    count = u64(0)
                    for i in range(size):
                        change = phi[np.uint8(drawn[0, i]), f] - phi[levels[start + i], f]
                        moved[count], changes[count, f] = columns[start + i], change
                        count += u64(change != 0)
                    add_rows(state, 0, w, f, moved, changes, u64(0), count)
                for i in range(size):
                    levels[start + i] = np.uint8(drawn[0, i])
            activate(ends, 2 * r + 1, state, gain, c, centre)

        for g in range(features + 1):
            for i in range(n):
                factors[last + i, g] = -psi[priors[own + i], levels[last + i], g]
        error = f32(0)
        for i in range(n):
            error += abs(points[levels[first + i]] - points[levels[last + i]])
        errors[r] = error


@helper
def _draw_levels(
    out: Array, first: int, n: u64, bias_logits: Array, fields: Array, phi: Array, scratch: Array,
    key: u64,
) -> None:  # fmt: skip
    """Draw n of a row's ratings from their softmaxes, a vector of them at a time."""
    levels = len(bias_logits)
    for i in range(_BLOCK):
        out[0, i] = uniform(key, first + i)
    for i in range(0, np.int64(n), LANES):
        peak, mass, drawn = splat(-1e30), splat(0), splat(0)
        for level in range(levels):
            logit = load(bias_logits, level, first + i)
            for f in range(len(fields)):
                logit += phi[level, f] * load(fields, f, i)
            store(scratch, level, 0, logit)
            peak = larger(peak, logit)
        for level in range(levels):
            mass += exp(load(scratch, level, 0) - peak)
            store(scratch, level, 0, mass)
        dart = mass * load(out, 0, i)
        for level in range(levels - 1):
            drawn += at_most(load(scratch, level, 0), dart)
        store(out, 0, i, drawn)
