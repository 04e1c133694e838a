"""How the kernels are compiled, and the arrays that they expect."""

import math
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core.types import unliteral

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.training.engines.numba import cache
from rbmrec_cli.training.engines.numba.side_by_side import kernel_threads
from rbmrec_cli.training.engines.numba.simd import LANES
from rbmrec_cli.training.engines.numba.threads import CALLER

Function = TypeVar("Function", bound=Callable[..., Any])
P = ParamSpec("P")
# Not "reassoc": a kernel just compiled and its cached copy would add up in different orders.
_FAST_MATH = {"contract", "nsz", "nnan"}
_OPTIONS = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}
_CACHE_LINE = 16  # in float32s


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return _callee(function)


def inline(function: Function) -> Function:
    """The same for the body of a loop, which must vanish for the loop to vectorise."""
    return _callee(function, forceinline=True)


def kernel(function: Callable[Concatenate[int, int, P], None]) -> Callable[P, None]:
    """Compile a function that runs on every thread, as `threads` explains, and cache it on disk."""
    compiled = cache.cached(function, nogil=True, **_OPTIONS)
    return lambda *args, **named: compiled(CALLER, kernel_threads(), *args, **named)


def _callee(function: Function, **options: object) -> Function:
    compiled = numba.njit(no_cpython_wrapper=True, **options, **_OPTIONS)(function)
    typed = compiled.get_call_template  # which would compile it again for each constant argument
    compiled.get_call_template = lambda args, named: typed(tuple(map(unliteral, args)), named)
    return compiled


def whole(count: int, multiple: int = LANES) -> int:
    """Rounded up to whole vectors, or to whole tiles."""
    return -(-count // multiple) * multiple


def flat(table: Array) -> Array:
    """(rows, G, H) as (rows, G · H)."""
    return table.reshape(len(table), table.shape[1] * table.shape[2])


def zeros(*shape: int, multiple: int = LANES) -> Array:
    """Zeros that start on a cache line, with the last axis rounded up to whole vectors."""
    shape = (*shape[:-1], whole(shape[-1], multiple))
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


def arrays_of(matrix: CsrMatrix) -> tuple[Array, Array]:
    """Its indptr and its indices. Numba would compile again for one that is read-only."""
    indptr, indices = (
        np.require(it, requirements=["C", "W"]) for it in (matrix.indptr, matrix.indices)
    )
    return indptr, indices.astype(np.int32, copy=False).view(np.uint32)


def shares(work: Array) -> Array:
    """Bounds that give each thread an equal share, from a running total of work from 0."""
    threads = kernel_threads()
    bounds = work.searchsorted(np.arange(threads + 1) * work[-1] // threads)
    bounds[-1] = len(work) - 1
    return bounds
