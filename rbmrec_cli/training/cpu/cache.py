"""Numba's cache on disk, adapted to short runs and to many runs at once."""

import contextlib
import functools
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_PATIENCE = 120  # seconds to wait for another process's compiling


class KernelCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first readies the whole compiler, which takes half a second."""
        rtsys.initialize(context)
        with contextlib.suppress(OSError):
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk only means compiling again
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Numba watches a kernel's own file, but not those of the helpers that it calls."""
        return super()._index_key(signature, codegen), _sources()


@functools.cache
def _sources() -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def keep(kernel: Any) -> None:
    """Cache a kernel. Of a sweep's runs one compiles it, and the others find it done."""
    try:
        kernel._cache = cache = KernelCache(kernel.py_func)
    except RuntimeError:  # no folder can be written: compile on every run
        return
    lock = FileLock(Path(cache.cache_path, f"{kernel.__module__}.{kernel.__name__}.lock"))
    load_or_compile = kernel.compile

    def in_turn(signature: Any) -> Any:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # a time-out is one, and only costs time
                stack.enter_context(lock.acquire(_PATIENCE))
            return load_or_compile(signature)

    kernel.compile = in_turn


@contextlib.contextmanager
def on_first_compile(tell: Callable[[], None]) -> Iterator[None]:
    """Call `tell` once, if some kernel is not in the cache."""
    once = functools.cache(tell)

    class Listener(event.Listener):
        def on_start(self, _event: object) -> None:
            once()

        def on_end(self, _event: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
