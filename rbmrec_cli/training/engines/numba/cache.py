"""Numba's cache on disk, with three things that it lacks.

Of several processes, one compiles a kernel and the others find it done. A damaged file or a full
disk only means compiling again. And a change to a helper clears the cache, where Numba watches a
kernel's own file alone.
"""

import contextlib
import functools
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core import event

from rbmrec_cli import interrupts

Show = Callable[[str], contextlib.AbstractContextManager[object]]
_PATIENCE = 120  # seconds to wait for another process's compiling


def cached(function: Callable[..., Any], **options: Any) -> Any:
    """Return `numba.njit(function, **options)`, cached on disk if some folder can be written."""
    try:
        kernel = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no such folder
        return numba.njit(**options)(function)
    folder, load_or_compile = Path(kernel.stats.cache_path), kernel.compile

    def in_turn(signature: Any) -> Any:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # a time-out is one, and only costs time
                stack.enter_context(FileLock(folder / "kernels.lock").acquire(_PATIENCE))
            if not (folder / _stamp()).exists():
                _clear(folder)
            for _ in range(2):  # one failure to load, and one to save what was then compiled
                try:
                    return load_or_compile(signature)
                except Exception:  # a file that is cut short can raise anything as it is unpickled
                    _clear(folder)
            return load_or_compile(signature)

    kernel.compile = in_turn
    return kernel


def _clear(folder: Path) -> None:
    with contextlib.suppress(OSError):
        for path in [*folder.glob("*.nb[ic]"), *folder.glob("*.stamp")]:
            path.unlink(missing_ok=True)
        (folder / _stamp()).touch()


@functools.cache
def _stamp() -> str:
    """A file name that changes with the source of any kernel or helper."""
    sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    return f"{zlib.crc32(sources):08x}.stamp"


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
