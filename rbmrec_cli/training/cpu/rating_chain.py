"""The rating RBM's Gibbs chain. One thread runs a row's whole chain, with its weights in cache."""

import numpy as np

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.training.cpu.jit import kernel, part
from rbmrec_cli.training.cpu.linear import add_rows, dots
from rbmrec_cli.training.cpu.sampling import activate, draw_hidden, exp, f32, fork, uniform
from rbmrec_cli.training.cpu.simd import LANES, at_most, larger, load, splat, store
from rbmrec_cli.training.cpu.threads import spread, this_call


@kernel
def run_chains(
    thread: int,
    threads: int,
    bounds: Array,  # the batch's rows, shared out among the threads
    rows: Array,  # (B,)
    starts: Array,  # (B + 1,) into the arrays of entries
    columns: Array,
    origins: Array,  # (B,) where each row starts in the next two, which are of the whole matrix
    all_priors: Array,
    all_levels: Array,
    sources: Array,  # out: (2, entries) as in `Statistics`, for the data and then the chain's end
    levels: Array,  # out: (2, entries)
    factors: Array,  # out: (2, entries, F + 1)
    ends: Array,  # out: (2B, H) p(h | v) − centre at the start and the end of each chain
    errors: Array,  # out: (B,) Σ |v0 − vk|, with each level standing at ...
    points: Array,  # ... one of these
    gains: Array,
    w: Array,  # (columns · (F + 1), H)
    b: Array,
    c: Array,
    phi: Array,
    psi: Array,
    log_prior: Array,
    centre: f32,
    k: int,
    key: np.uint64,
) -> None:
    if spread(thread, threads, this_call()):
        return
    for r in range(bounds[thread], bounds[thread + 1]):
        at = slice(starts[r], starts[r + 1])
        own = slice(origins[r], origins[r] + starts[r + 1] - starts[r])
        priors, first, last = all_priors[own], all_levels[own], levels[1, at]
        _chain(
            columns[at], priors, first, last, ends[2 * r : 2 * r + 2], gains[rows[r]],
            w, b, c, phi, psi, log_prior, centre, k, fork(key, rows[r]),
        )  # fmt: skip
        error = 0.0
        for i in range(len(first)):
            entry = np.uint64(starts[r] + i)
            error += abs(points[first[i]] - points[last[i]])
            levels[0, entry], sources[0, entry], sources[1, entry] = first[i], 2 * r, 2 * r + 1
        for g in range(psi.shape[2]):
            for i in range(len(first)):
                entry = np.uint64(starts[r] + i)
                factors[0, entry, g] = psi[priors[i], first[i], g]
                factors[1, entry, g] = -psi[priors[i], last[i], g]
        errors[r] = error


@part
def _chain(
    columns: Array, priors: Array, first: Array, last: Array, ends: Array, gain: f32,
    w: Array, b: Array, c: Array, phi: Array, psi: Array, log_prior: Array,
    centre: f32, k: int, key: np.uint64,
) -> None:  # fmt: skip
    n, (levels, features) = len(columns), phi.shape
    wide = (n + LANES - 1) // LANES * LANES  # so that sampling has no scalar remainder
    picks = np.empty(n * features, np.uint32)
    factors = np.empty(n * features, np.float32)
    own = np.empty((features + 1, n), np.uint32)  # each rating's rows of w
    resting = np.zeros((levels, wide), np.float32)  # each level's logit before h is heard
    fields = np.zeros((features, wide), np.float32)
    scratch = np.empty((levels, LANES), np.float32)
    drawn = np.empty((1, wide), np.float32)
    state = np.zeros((2, w.shape[1]), np.float32)  # the drive on the hidden units, and h

    for f in range(features + 1):  # short loops go outside: starting one costs more than its body
        for i in range(n):
            own[f, i] = columns[i] * (features + 1) + f
            factors[i] = psi[priors[i], first[i], f]
        add_rows(state, 0, w, own[f], factors, n)
    for level in range(levels):
        for i in range(n):
            resting[level, i] = log_prior[priors[i], level] + b[columns[i], level]
    for i in range(n):
        last[i] = first[i]
    activate(ends[0], state[0], gain, c, centre)

    for step in range(k):
        draw_hidden(state[1], ends[min(step, 1)], len(c), centre, fork(key, 2 * step))
        for f in range(features):
            dots(fields[f], w, own[f], n, state, 1)
        _draw_levels(drawn, resting, fields, phi, scratch, fork(key, 2 * step + 1))
        moved = 0  # only a rating that moved changes the drive
        for f in range(features):
            for i in range(n):
                change = phi[np.uint8(drawn[0, i]), f] - phi[last[i], f]
                picks[np.uint32(moved)], factors[np.uint32(moved)] = own[f, i], change
                moved += change != 0
        for i in range(n):
            last[i] = np.uint8(drawn[0, i])
        add_rows(state, 0, w, picks, factors, moved)
        activate(ends[1], state[0], gain, c, centre)


@part
def _draw_levels(
    out: Array, resting: Array, fields: Array, phi: Array, scratch: Array, key: np.uint64
) -> None:
    """Draw each rating from its softmax, a vector of ratings at a time."""
    levels, n = resting.shape
    for i in range(n):
        out[0, i] = uniform(key, i)
    for i in range(0, n, LANES):
        peak, mass, drawn = splat(-1e30), splat(0), splat(0)
        for level in range(levels):
            logit = load(resting, level, i)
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
