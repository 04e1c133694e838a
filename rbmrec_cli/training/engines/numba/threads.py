"""How a kernel comes to run on every thread. It takes `thread` and `threads` first, and begins:

    if spread(thread, threads, this_call()):
        return

A `prange` loop of its own would do the same, but Numba compiles such a loop's body, with all that
it calls, four times over. Here there is one loop, and it knows each kernel only by its address.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

CALLER = -1  # the `thread` with which Python calls a kernel
_WORD = ir.IntType(types.intp.bitwidth)
_TASK = ir.FunctionType(ir.VoidType(), [_WORD, _WORD])  # of a record's address, and a thread


@numba.njit(parallel=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def spread(thread: int, threads: int, call: tuple[int, int]) -> bool:
    """For the caller, make the call again as each of the threads. For those, False."""
    if thread != CALLER:
        return False
    task, record = call
    if threads == 1:  # which leaves Numba's pool to another caller
        _run(task, record, 0)
    else:
        for each in numba.prange(threads):
            _run(task, record, each)
    if _failed(record):
        raise MemoryError  # a kernel has no other way to fail
    return True


@intrinsic
def this_call(_typing: Any) -> Any:
    """The addresses of a task and of its record: a flag for failure, and the kernel's arguments."""

    def generate(context: Any, builder: Any, signature: Any, _args: Any) -> Any:
        arguments = context.call_conv.get_arguments(builder.function)[1:]
        values = cgutils.make_anonymous_struct(builder, [_WORD(0), *map(_uncounted, arguments)])
        record = cgutils.alloca_once_value(builder, values)
        task = _task(context, builder.function, values.type)
        addresses = [builder.ptrtoint(pointer, _WORD) for pointer in (task, record)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(types.intp, 2)(), generate


def _uncounted(argument: Any) -> Any:
    """Null for an array's first field, its count of references, which threads would fight over."""
    is_count = argument.name.endswith(".0") and isinstance(argument.type, ir.PointerType)
    return argument.type(None) if is_count else argument


def _task(context: Any, kernel: Any, layout: Any) -> Any:
    """A function that calls the kernel with a thread and the arguments in a record."""
    task = ir.Function(kernel.module, _TASK, f"{kernel.name}.task")
    task.linkage, (address, thread) = "internal", task.args
    builder = ir.IRBuilder(task.append_basic_block())
    values = builder.load(builder.inttoptr(address, layout.as_pointer()), typ=layout)
    _, *arguments = cgutils.unpack_tuple(builder, values, len(layout.elements))
    results = kernel.args[: -len(context.call_conv.get_arguments(kernel))]  # and any exception
    places = [builder.alloca(result.type.pointee) for result in results]
    status = builder.call(kernel, [*places, thread, *arguments], attrs=("noinline",))
    with builder.if_then(builder.icmp_signed(">", status, status.type(0)), likely=False):
        builder.store(_WORD(1), builder.inttoptr(address, _WORD.as_pointer()))
    builder.ret_void()
    return task


@intrinsic
def _run(_typing: Any, task: Any, record: Any, thread: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], _TASK.as_pointer()), args[1:])

    return types.void(types.intp, types.intp, types.intp), generate


@intrinsic
def _failed(_typing: Any, record: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], _WORD.as_pointer()), typ=_WORD)

    return types.intp(types.intp), generate
