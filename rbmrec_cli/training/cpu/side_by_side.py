"""Several members' work at once, a thread each.

The threads of one kernel pass its weights from cache to cache at every batch, and two of them can
be slower than one. Members share nothing. No result depends on the threads, either way.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TypeVar

import numba

T = TypeVar("T")


class _Thread(threading.local):
    count: int | None = None  # of threads for this one's kernels; None is all of Numba's
    between_batches: Callable[[], None] = staticmethod(lambda: None)


_this = _Thread()


def kernel_threads() -> int:
    return _this.count or numba.get_num_threads()


def between_batches() -> None:
    """Where a task may gain the threads of those that have ended, or be stopped."""
    _this.between_batches()


def side_by_side(names: Sequence[str], task: Callable[[str], T]) -> dict[str, T]:
    """The task's result for each name. The last should be the longest: it gains threads."""
    threads = kernel_threads()
    if not 1 < threads < 2 * len(names):
        return {name: task(name) for name in names}
    waiting, results, stopped = deque(names), {}, threading.Event()
    workers: list[Future[None]] = []

    def work(name: str, count: Callable[[], int]) -> None:
        def check() -> None:
            if stopped.is_set():
                raise CancelledError
            _this.count = count()

        _this.between_batches = check
        try:
            while True:
                check()
                results[name] = task(name)
                try:
                    name = waiting.pop()
                except IndexError:
                    return
        finally:
            vars(_this).clear()

    # Only the caller ever has several: some of Numba's threading layers serve one thread alone.
    own, *others = (waiting.pop() for _ in range(min(threads, len(names))))
    with ThreadPoolExecutor(len(others)) as pool:
        try:
            workers += [pool.submit(work, name, lambda: 1) for name in others]
            work(own, lambda: threads - sum(not worker.done() for worker in workers))
            for worker in workers:
                worker.result()
        finally:
            stopped.set()
    return {name: results[name] for name in names}
