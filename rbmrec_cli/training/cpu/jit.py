"""How the kernels are compiled, and the arrays that they expect."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.training.cpu import cache
from rbmrec_cli.training.cpu.simd import LANES

Function = TypeVar("Function", bound=Callable[..., Any])
# Not "reassoc": a kernel just compiled and its cached copy would add up in different orders.
_FAST_MATH = {"contract", "nsz", "nnan"}
_OPTIONS = {"fastmath": _FAST_MATH, "error_model": "numpy"}
_CACHE_LINE = 16  # in float32s


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inline(function: Function) -> Function:
    """The same for the body of a loop, which must vanish for the loop to vectorise."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """Compile a function whose `prange` loop runs on every thread, and cache it on disk."""
    only_prange = dict.fromkeys(("comprehension", "reduction", "numpy", "setitem", "fusion"), False)
    compiled = numba.njit(parallel=only_prange, no_cfunc_wrapper=True, **_OPTIONS)(function)
    cache.keep(compiled)
    return compiled


def zeros(*shape: int, multiple: int = LANES) -> Array:
    """Zeros that start on a cache line, with the last axis rounded up to whole vectors."""
    shape = (*shape[:-1], -(-shape[-1] // multiple) * multiple)
    memory = np.zeros(math.prod(shape) + _CACHE_LINE, np.float32)
    start = -(memory.ctypes.data // 4) % _CACHE_LINE
    return memory[start : start + math.prod(shape)].reshape(shape)


def padded_copy(array: Array, multiple: int = LANES) -> Array:
    result = zeros(*array.shape, multiple=multiple)
    result[..., : array.shape[-1]] = array
    return result


def padded(array: Array) -> Array:
    """`array` in the layout that kernels take, copied only if need be."""
    fits = array.shape[-1] % LANES == 0 and array.dtype == np.float32 and array.flags.carray
    return array if fits else padded_copy(array)


def shares(work: Array) -> Array:
    """Bounds that give each thread an equal share, from a running total of work from 0."""
    threads = numba.get_num_threads()
    bounds = work.searchsorted(np.arange(threads + 1) * work[-1] // threads)
    bounds[-1] = len(work) - 1
    return bounds
