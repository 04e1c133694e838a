"""A vector of float32 lanes for Numba kernels: load, store, arithmetic and a total.

Left to itself, LLVM unrolls a loop over 100 hidden units into mostly scalar remainder, and keeps
no block of a matrix product in registers. Spelling the vectors out mends both, on any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# Numba checks a signed index for a count from the end, so the loops that matter use unsigned ones.
u32 = np.uint32
u64 = np.uint64
f32 = np.float32
_FEATURES = (
    binding.get_host_cpu_features().flatten()
    if config.CPU_FEATURES is None
    else config.CPU_FEATURES
)
LANES = 16 if "+avx512f" in _FEATURES else 8
_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_VECTOR, _INTEGERS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INDEX, LANES)


class LanesType(types.Type):
    pass


_lanes = LanesType("lanes")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: list[Any]) -> Any:
    # Loops over vectors, levels or features have few rounds, and lose by being unrolled.
    builder.function.attributes.add("optsize")
    fields = context.make_array(kind)(context, builder, array)
    element = cgutils.get_item_pointer(context, builder, kind, fields, index)
    return builder.bitcast(element, _VECTOR.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), number, _INDEX(0))
    return _shuffle(builder, first, [0] * LANES)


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
def prefetch(_typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring in matrix[row, column], for writing. The place need not exist."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        address = _address(context, builder, matrix, args[0], list(args[1:]))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(1), _INDEX(3), _INDEX(1)])  # write, keep, data

    return types.void(matrix, types.intp, types.intp), generate


@intrinsic
def splat(_typing: Any, number: Any) -> Any:
    """One number in every lane."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _spread(builder, args[0])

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


@intrinsic
def totals(_typing: Any, *vectors: Any) -> Any:
    """The `total` of each of four vectors, in half as many steps."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def folded(left: Any, right: Any, run: int) -> Any:
            """Each run of lanes, added to itself half way along."""
            firsts = [n for n in range(2 * LANES) if n % run < run // 2]
            sides = (_INTEGERS([n + at for n in firsts]) for at in (0, run // 2))
            return builder.fadd(*(builder.shuffle_vector(left, right, it) for it in sides))

        a, b, c, d = cgutils.unpack_tuple(builder, args[0])
        run, sums = LANES // 4, folded(folded(a, b, LANES), folded(c, d, LANES), LANES // 2)
        for step in range(run.bit_length() - 1):
            partners = [n ^ 1 << step for n in range(LANES)]
            sums = builder.fadd(sums, _shuffle(builder, sums, partners))
        numbers = [builder.extract_element(sums, _INDEX(n * run)) for n in range(4)]
        return context.make_tuple(builder, signature.return_type, numbers)

    return types.UniTuple(types.float32, 4)(types.StarArgTuple.from_types(vectors)), generate


@intrinsic
def transpose(_typing: Any, out: Any, row: Any, column: Any, block: Any, first: Any) -> Any:
    """The square of `out` from (row, column) = the transpose of block[:, first : first + LANES]."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        half, index = LANES // 2, args[1].type
        addresses = (
            _address(context, builder, block, args[3], [index(n), args[4]]) for n in range(LANES)
        )
        vectors = [builder.load(address, align=4, typ=_VECTOR) for address in addresses]
        zips = [[at + n + side for n in range(half) for side in (0, LANES)] for at in (0, half)]
        for _ in range(half.bit_length()):  # each round of zipping moves one bit of an index
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [builder.shuffle_vector(*it, _INTEGERS(z)) for it in pairs for z in zips]
        for n, vector in enumerate(vectors):
            place = [builder.add(args[1], index(n)), args[2]]
            builder.store(vector, _address(context, builder, out, args[0], place), 4)

    return types.void(out, types.intp, types.intp, block, types.intp), generate


@intrinsic
def bits_above(_typing: Any, vector: Any, bound: Any) -> Any:
    """A number with bit n set where lane n is above the bound."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        flags = builder.fcmp_ordered(">", args[0], _spread(builder, args[1]))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(_lanes, types.float32), generate


@intrinsic
def lowest_bit(_typing: Any, bits: Any) -> Any:
    """Its place, in a number that has one."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.uint64(types.uint64), generate


def _unary(function: str) -> Any:
    """One of LLVM's functions, of a float32 or of each lane."""

    @intrinsic
    def apply(_typing: Any, value: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(args[0].type, [args[0].type])
            name = f"llvm.{function}." + f"v{LANES}" * (value == _lanes) + "f32"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

        return value(value), generate

    return apply


rounded, square_root = _unary("rint"), _unary("sqrt")


def _elementwise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two float32s or vectors. Beside a vector, a number fills every lane."""

    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            if args[0].type != args[1].type:
                args = [_spread(builder, it) if it.type == _FLOAT else it for it in args]
            return emit(builder, *args)

        kinds = [kind if kind == _lanes else types.float32 for kind in (left, right)]
        return (_lanes if _lanes in kinds else types.float32)(*kinds), generate

    return apply


def _pick(builder: Any, sign: str, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(sign, left, right), left, right)


def _scaled(builder: Any, value: Any, power: Any) -> Any:
    whole = _INTEGERS if value.type == _VECTOR else _INDEX
    exponent = builder.shl(builder.fptosi(power, whole), whole(23))
    return builder.bitcast(builder.add(builder.bitcast(value, whole), exponent), value.type)


larger = _elementwise(lambda build, a, b: _pick(build, ">", a, b))
smaller = _elementwise(lambda build, a, b: _pick(build, "<", a, b))
at_most = _elementwise(lambda build, a, b: build.uitofp(build.fcmp_ordered("<=", a, b), a.type))
times_two_to = _elementwise(_scaled)  # a whole power, by which the product stays a normal float


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    """Not by `overload`, which would compile a function for each operator and pair of types."""

    @type_callable(symbol)
    def typed(_typing: Any) -> Any:
        return lambda left, right: _lanes if _lanes in (left, right) else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = (
            value
            if kind == _lanes
            else _spread(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(args, signature.args, strict=True)
        )
        return getattr(builder, instruction)(left, right, flags=("contract",))  # fuses a * b + c

    for kinds in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(symbol, *kinds)(generate)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def scrambled(_typing: Any, value: Any, shift: Any, salt: Any, factor: Any) -> Any:
    """(value ^ value >> shift ^ salt) · factor, in 32 bits.

    Numba's own operators widen to 64 bits, which AVX2 cannot multiply.
    """

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        value, shift, salt, factor = args
        mixed = builder.xor(value, builder.lshr(value, shift))
        return builder.mul(builder.xor(mixed, salt), factor)

    return types.uint32(*[types.uint32] * 4), generate
