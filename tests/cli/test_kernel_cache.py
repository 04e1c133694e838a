"""The cache of compiled kernels, tried on tiny kernels of its own."""

import json
import os
import runpy
import signal
import subprocess
import sys
from contextlib import contextmanager

import numba
import numpy as np
import pytest
from numba.core import event

from rbmrec_cli import interrupts
from rbmrec_cli.training.engines.numba import cache, jit
from rbmrec_cli.training.engines.numba.threads import spread, this_call

KERNEL = """
from rbmrec_cli.training.engines.numba import cache

@cache.cached
def double(x):
    return 2 * x

notes = []
with cache.compiling(lambda: notes.append(1)):
    assert double(21) == 42
"""
# With the options of the real kernels, which must not let the order of a sum vary.
SUMS = """
import json, numpy as np
from rbmrec_cli.training.engines.numba import cache
from rbmrec_cli.training.engines.numba import jit
from rbmrec_cli.training.engines.numba.threads import spread, this_call

@jit.kernel
def sums(thread, threads, values, totals):
    if spread(thread, threads, this_call()):
        return
    for row in range(thread, len(values), threads):
        total = np.float32(0)
        for value in values[row]:
            total += value * value
        totals[row] = total

notes, totals = [], np.zeros(4, np.float32)
with cache.compiling(lambda: notes.append(1)):
    sums(np.random.default_rng(0).random((4, 999), np.float32), totals)
print(json.dumps([len(notes), totals.tolist()]))
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (path := tmp_path / "kernel.py").write_text(KERNEL)
    return path


def compiles(script):
    return bool(runpy.run_path(str(script), run_name=__name__)["notes"])


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_file_that_is_cut_short_is_mended(script, suffix, share):
    assert compiles(script)
    (path,) = script.parent.rglob(f"*.{suffix}")
    os.truncate(path, int(share * path.stat().st_size))
    assert [compiles(script), compiles(script)] == [True, False]


def test_a_change_to_any_helper_clears_the_cache(script, monkeypatch):
    assert [compiles(script), compiles(script)] == [True, False]
    monkeypatch.setattr(cache, "_stamp", lambda: "changed.stamp")
    assert [compiles(script), compiles(script)] == [True, False]


@pytest.mark.parametrize("call", ["replace", "makedirs"])
def test_a_full_or_read_only_disk_only_means_compiling_again(script, monkeypatch, call):
    def fail(*args, **named):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, call, fail)
    assert [compiles(script), compiles(script)] == [True, True]


def test_of_several_processes_on_a_cold_cache_one_compiles_and_all_agree(script):
    script.write_text(SUMS)
    environment = os.environ | {"NUMBA_CACHE_DIR": numba.config.CACHE_DIR}
    runs = [
        subprocess.Popen([sys.executable, script], env=environment, stdout=subprocess.PIPE)
        for _ in range(3)
    ]
    compiled, totals = zip(*(json.loads(run.communicate()[0]) for run in runs), strict=True)
    assert sorted(compiled) == [0, 0, 1]
    assert totals[0] == totals[1] == totals[2]


def test_ctrl_c_inside_the_compiler_waits_for_its_next_pass(script, monkeypatch):
    handlers, passes = {}, []
    monkeypatch.setattr(interrupts, "_state", interrupts._State())
    monkeypatch.setattr(signal, "signal", handlers.setdefault)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    interrupts.catch_signals()

    def press():
        handlers[signal.SIGINT](signal.SIGINT, None)
        passes.append("survived")

    listener = cache._Listener(lambda: None, press)
    with event.install_listener("numba:run_pass", listener), pytest.raises(KeyboardInterrupt):
        compiles(script)
    assert 1 <= len(passes) <= 2
    assert not [*script.parent.rglob("*.nbc")]
    with pytest.raises(KeyboardInterrupt):
        press()


def test_a_kernel_is_shown_compiling_runs_on_each_thread_and_can_fail(script):
    @jit.kernel
    def count(thread, threads, out, size):
        if spread(thread, threads, this_call()):
            return
        room = np.empty(size, np.int64)
        room[0] = threads
        out[thread] += room[0]

    @contextmanager
    def show(name):
        yield
        shown.append(name)

    shown, out = [], np.zeros(4, np.int64)
    numba.set_num_threads(3)
    try:
        with cache.compiling(lambda: None, show):
            count(out, 1)
        with pytest.raises(MemoryError):
            count(out, 1 << 55)
    finally:
        numba.set_num_threads(1)
    assert (shown, out.tolist()) == (["test_kernel_cache.count"], [3, 3, 3, 0])


def test_no_kernel_may_reorder_a_sum():
    """Freshly compiled and cached, it could take different orders, and so give other weights."""
    assert jit._OPTIONS["fastmath"].isdisjoint({"reassoc", "fast"})
