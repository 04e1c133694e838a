"""Several tasks at once, a thread each, such as the members' work.

The threads of one kernel pass its weights from cache to cache at every batch, and two of them can
be slower than one. Tasks share nothing. No result depends on the threads, either way.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numba

S = TypeVar("S")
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
    """The task's result for each name. The last should be the longest: it starts first.

    Spare threads all go to the first worker that is still busy, since some of Numba's threading
    layers serve one caller at a time.
    """
    threads = kernel_threads()
    if not 1 < threads < 2 * len(names):
        return {name: task(name) for name in names}
    waiting, results, stopped = deque(names), {}, threading.Event()
    firsts = [waiting.pop() for _ in range(min(threads, len(names)))]
    busy, outer_check = [True] * len(firsts), _this.between_batches  # this may be a task itself

    def work(worker: int) -> None:
        def check() -> None:
            outer_check()
            if stopped.is_set():
                raise CancelledError
            _this.count = 1 if any(busy[:worker]) else threads - sum(busy[worker + 1 :])

        before, name = vars(_this).copy(), firsts[worker]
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
            vars(_this).update(before)
            busy[worker] = False

    limit = partial(numba.set_num_threads, threads)  # which holds for the thread that sets it
    with ThreadPoolExecutor(len(firsts) - 1, initializer=limit) as pool:
        try:
            others = [pool.submit(work, worker) for worker in range(1, len(firsts))]
            work(0)
            for other in others:
                other.result()
        finally:
            stopped.set()
    return {name: results[name] for name in names}


def in_order(task: Callable[[S], T], inputs: Iterable[S]) -> Iterator[T]:
    """As `map`, with every thread at work on an input of its own while the caller reads."""
    threads, started = kernel_threads(), deque[Future[T]]()
    with ThreadPoolExecutor(threads, initializer=setattr, initargs=(_this, "count", 1)) as pool:
        for each in inputs:
            started.append(pool.submit(task, each))
            if len(started) > threads:
                yield started.popleft().result()
        yield from (it.result() for it in started)
