"""Numba's cache on disk, adapted to short runs, to many runs at once and to damaged files.

It rests on names that Numba keeps private. A kernel is compiled afresh wherever one of them fails.
"""

import contextlib
import functools
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock
from numba.core import event

from rbmrec_cli import interrupts

Show = Callable[[str], contextlib.AbstractContextManager[object]]
_PATIENCE = 120  # seconds to wait for another process's compiling


def keep(kernel: Any) -> None:
    """Cache a kernel. Of a sweep's runs one compiles it, and the others find it done."""
    try:
        cache, load_or_compile = _cache_class()(kernel.py_func), kernel.compile
        lock = FileLock(Path(cache.cache_path, f"{kernel.__module__}.{kernel.__name__}.lock"))
    except Exception:  # no folder can be written, or Numba has changed
        return

    def in_turn(signature: Any) -> Any:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # a time-out is one, and only costs time
                stack.enter_context(lock.acquire(_PATIENCE))
            return load_or_compile(signature)

    kernel._cache, kernel.compile = cache, in_turn


@functools.cache
def _cache_class() -> Any:
    from numba.core.caching import FunctionCache
    from numba.core.runtime import rtsys

    class KernelCache(FunctionCache):
        def load_overload(self, signature: Any, context: Any) -> Any:
            """Numba's own first readies the whole compiler, which takes half a second."""
            try:
                rtsys.initialize(context)
                return self._load_overload(signature, context)
            except Exception:  # a file that is cut short can raise anything as it is unpickled
                with contextlib.suppress(Exception):
                    self.flush()  # an empty index, so that the next save can read it
                return None

        def save_overload(self, signature: Any, compiled: Any) -> None:
            with contextlib.suppress(Exception):  # a full disk only means compiling again
                super().save_overload(signature, compiled)

        def _index_key(self, signature: Any, codegen: Any) -> Any:
            """Numba watches a kernel's own file, but not those of the helpers that it calls."""
            return super()._index_key(signature, codegen), _sources()

    if not hasattr(FunctionCache, "_index_key"):  # a kernel could outlive a change to its helpers
        raise AttributeError("_index_key")
    return KernelCache


@functools.cache
def _sources() -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


class _Listener(event.Listener):
    def __init__(self, start: Callable[[], None], end: Callable[[], None] = lambda: None) -> None:
        self._start, self._end = start, end

    def on_start(self, _event: object) -> None:
        self._start()

    def on_end(self, _event: object) -> None:
        self._end()


class _Showing(event.Listener):
    """Keeps a display open while a kernel compiles, with all the functions that it calls."""

    def __init__(self, show: Show) -> None:
        self._show, self._display, self._depth = show, contextlib.ExitStack(), 0

    def on_start(self, started: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            function = started.data["dispatcher"].py_func
            name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
            self._display.enter_context(self._show(name))

    def on_end(self, _event: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._display.close()


@contextlib.contextmanager
def compiling(tell: Callable[[], None], show: Show = contextlib.nullcontext) -> Iterator[None]:
    """Call `tell` once if some kernel is not in the cache, and `show` each one by its name.

    Ctrl-C stops the compiler between its passes, since an exception inside LLVM's callbacks would
    be lost.
    """
    listeners = [
        ("numba:compile", _Listener(functools.cache(tell))),
        ("numba:compile", _Showing(show)),
        ("numba:compiler_lock", _Listener(interrupts.hold, interrupts.release)),
        ("numba:run_pass", _Listener(interrupts.check_interrupted)),
    ]
    with contextlib.ExitStack() as stack:
        for kind, listener in listeners:
            stack.enter_context(event.install_listener(kind, listener))
        yield
