"""Members work at once, and share out the threads."""

import threading
import time

import numba
import pytest

from rbmrec_cli.training.engines.numba.side_by_side import (
    between_batches,
    in_order,
    kernel_threads,
    side_by_side,
)

WAIT = 30  # seconds, which only a failing test spends


@pytest.fixture(autouse=True)
def two_threads():
    numba.set_num_threads(2)
    yield
    numba.set_num_threads(1)


def batches_until(done):
    deadline = time.monotonic() + WAIT
    while not done() and time.monotonic() < deadline:
        between_batches()
        time.sleep(0.001)
    return done()


def test_each_name_gets_its_own_result_in_the_order_given():
    assert list(side_by_side("abcde", str.upper).items()) == [(it, it.upper()) for it in "abcde"]


def test_a_lone_member_has_every_thread():
    assert side_by_side(["a"], lambda _: kernel_threads()) == {"a": 2}


@pytest.mark.parametrize("names", [["short", "long"], ["long", "short"]])
def test_a_member_gains_the_thread_of_one_that_has_ended(names):
    together, counts = threading.Barrier(2, timeout=WAIT), []

    def task(name):
        counts.append(kernel_threads())
        together.wait()
        return name == "long" and batches_until(lambda: kernel_threads() == 2)

    assert side_by_side(names, task) == {"short": False, "long": True}
    assert counts == [1, 1]


def test_one_member_at_most_has_several_threads(monkeypatch):
    monkeypatch.setattr(numba, "get_num_threads", lambda: 5)
    monkeypatch.setattr(numba, "set_num_threads", lambda _count: None)
    together, counts = threading.Barrier(2, timeout=WAIT), {}

    def task(name):
        if name == "c":
            return
        if name == "b":
            batches_until(lambda: kernel_threads() > 1)
        together.wait()
        between_batches()
        counts[name] = kernel_threads()
        together.wait()

    side_by_side("abc", task)
    assert counts == {"a": 1, "b": 4}


@pytest.mark.parametrize("failing", "ab")
def test_an_error_reaches_the_caller_who_has_its_threads_back(failing):
    def task(name):
        if name == failing:
            raise ValueError(name)

    with pytest.raises(ValueError, match=failing):
        side_by_side("ab", task)
    assert kernel_threads() == 2


def test_an_interrupt_stops_the_others_at_their_next_batch():
    together, finished = threading.Barrier(2, timeout=WAIT), []

    def task(name):
        together.wait()
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        batches_until(lambda: False)
        finished.append(name)

    with pytest.raises(KeyboardInterrupt):
        side_by_side("ab", task)
    assert not finished


def test_an_interrupt_stops_the_tasks_of_a_task_too():
    together, finished = threading.Barrier(2, timeout=WAIT), []

    def task(_name):
        if threading.current_thread() is threading.main_thread():
            together.wait()
            raise KeyboardInterrupt
        side_by_side("cd", lambda it: (it == "c" and together.wait(), batches_until(lambda: False)))
        finished.append(True)

    with pytest.raises(KeyboardInterrupt):
        side_by_side("ab", task)
    assert not finished


def test_inputs_are_worked_on_at_once_and_come_back_in_order():
    second_done = threading.Event()

    def task(number):
        waited = number > 0 or second_done.wait(WAIT)
        second_done.set()
        return number, waited, kernel_threads()

    assert list(in_order(task, range(7))) == [(number, True, 1) for number in range(7)]


def test_a_reader_who_stops_leaves_the_rest_undone():
    begun = []
    results = in_order(begun.append, range(100))
    next(results)
    results.close()
    assert sorted(begun) == [0, 1, 2]
