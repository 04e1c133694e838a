"""Random numbers and hidden units, in forms that vectorise.

A draw is a hash of its key and position. So there is no generator to share between threads or
to save, and a row's chain is the same whichever thread or process runs it.
"""

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.training.engines.numba.jit import helper, inline
from rbmrec_cli.training.engines.numba.simd import (
    f32,
    larger,
    rounded,
    scrambled,
    smaller,
    times_two_to,
    u32,
    u64,
)


@inline
def fork(key: u64, branch: int) -> u64:
    """An independent key for each branch: one step of SplitMix64."""
    z = u64(key) + u64(branch + 1) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return z ^ (z >> u64(31))


@inline
def uniform(key: u64, position: int) -> f32:
    """A number in [0, 1), by MurmurHash3's finaliser with the key mixed in twice."""
    z = scrambled(key + u64(position) * u64(0x9E3779B9), 16, 0, 0x85EBCA6B)
    z = scrambled(z, 13, key >> u64(32), 0xC2B2AE35)
    return f32(np.int32(z >> u32(8))) * f32(2.0**-24)


@inline
def exp(x: f32) -> f32:
    """eˣ of a number or a vector, to five digits, with x held to ±80: a short series times 2ⁿ."""
    twos = smaller(larger(x, -80), 80) * f32(1.4426950409)
    whole = rounded(twos)
    r = (twos - whole) * f32(0.6931471806)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * f32(1 / 120))
    series = f32(1) + r * (f32(1) + r * (f32(0.5) + r * series))
    return times_two_to(series, whole)


@inline
def sigmoid(x: f32) -> f32:
    return f32(1) / (f32(1) + exp(-x))


@helper
def activate(out: Array, at: int, drive: Array, gain: f32, c: Array, centre: f32) -> None:
    """out[at] = p(h | v) − centre, from drive[0]. The padding beyond `c` stays zero."""
    for j in range(len(c)):
        out[u64(at), j] = sigmoid(c[j] + gain * drive[0, j]) - centre


@helper
def draw_hidden(
    out: Array, at: int, centred: Array, row: int, count: int, centre: f32, key: u64
) -> None:
    """out[at] = h − centre, for h drawn from a row that `activate` gave."""
    for j in range(count):
        out[u64(at), j] = f32(uniform(key, j) < centred[u64(row), j] + centre) - centre
