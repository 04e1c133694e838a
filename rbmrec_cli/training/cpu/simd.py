"""A vector of float32 lanes for Numba kernels: load, store, `+`, `*` and a total.

Left to itself, LLVM unrolls a loop over 100 hidden units into mostly scalar remainder, and keeps
no block of a matrix product in registers. Spelling the vectors out mends both, on any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 16 if "+avx512f" in binding.get_host_cpu_features().flatten() else 8
_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


class LanesType(types.Type):
    pass


_lanes = LanesType("lanes")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: list[Any]) -> Any:
    fields = context.make_array(kind)(context, builder, array)
    element = cgutils.get_item_pointer(context, builder, kind, fields, index)
    return builder.bitcast(element, _VECTOR.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def load(_typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES]"""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = _address(context, builder, matrix, args[0], list(args[1:]))
        return builder.load(address, align=4, typ=_VECTOR)

    return _lanes(matrix, types.intp, types.intp), generate


@intrinsic
def store(_typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """matrix[row, column : column + LANES] = vector"""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, matrix, args[0], list(args[1:3])), 4)

    return types.void(matrix, types.intp, types.intp, _lanes), generate


@intrinsic
def splat(_typing: Any, number: Any) -> Any:
    """One number in every lane."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), args[0], _INDEX(0))
        return _shuffle(builder, first, [0] * LANES)

    return _lanes(types.float32), generate


@intrinsic
def total(_typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        value = args[0]
        while half := value.type.count // 2:
            halves = (_shuffle(builder, value, [*range(at, at + half)]) for at in (0, half))
            value = builder.fadd(*halves)
        return builder.extract_element(value, _INDEX(0))

    return types.float32(_lanes), generate


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=("contract",))  # fuses a * b + c

        return _lanes(_lanes, _lanes), generate

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None

    overload(symbol)(choose)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.mul, "fmul")
