"""The choice of device and threads. The GPUs here are mocks."""

import os
from contextlib import nullcontext

import numba
import pytest
import torch
from threadpoolctl import threadpool_info

from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs import compute
from rbmrec_cli.jobs.compute import Compute


@pytest.fixture
def cards(monkeypatch):
    def install(count, works=True):
        def ones(size, device):
            if not works:
                raise RuntimeError("CUDA error: no kernel image is available\nFor debugging…")
            return torch.zeros(size)

        monkeypatch.setattr(compute, "_gpu_count", lambda: count)
        monkeypatch.setattr(torch, "ones", ones)

    return install


def test_a_card_that_cannot_run_a_kernel_is_not_trusted(cards):
    cards(1)
    assert Compute("cuda").gpu() == "cuda"
    cards(1, works=False)
    with pytest.raises(RbmrecError, match=r"no kernel image is available\..*--device cpu"):
        Compute("cuda")


@pytest.mark.parametrize(("asked", "device"), [("auto", "cpu"), ("cpu", "cpu"), ("cuda", "cuda")])
def test_a_card_is_taken_only_when_it_is_named(cards, asked, device):
    cards(1)
    with Compute(asked, 1).backend() as backend:
        assert backend.device == device


def test_a_full_card_is_named_with_the_remedies(cards):
    cards(1)
    remedies = pytest.raises(RbmrecError, match=r"GPU cuda is out of memory.*--batch-size")
    with remedies, Compute("cuda").backend():
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


def test_under_torchrun_each_process_needs_its_own_card(cards, monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "x", "LOCAL_WORLD_SIZE": 2, "LOCAL_RANK": 1}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr("rbmrec_cli.training.distributed.processes", nullcontext)

    def device(asked):
        with Compute(asked).backend(shared=True) as backend:
            return backend.device

    cards(2)
    assert (device("auto"), device("cuda")) == ("cpu", "cuda:1")
    with pytest.raises(RbmrecError, match="its own GPU"):
        device("cuda:0")
    cards(1)
    with pytest.raises(RbmrecError, match="--nproc-per-node"):
        device("cuda")


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
    ],
)
def test_cores_follow_the_affinity_and_the_quota(monkeypatch, tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(compute, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert compute.usable_cores() == cores


def test_thread_limits_hold_once_numpy_is_loaded_and_are_then_undone():
    def threads():
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        return numba.get_num_threads(), max(blas)

    before, two = threads(), Compute("cpu", 2)
    with two.backend():
        assert threads() == (2, 1)
        with two.limited():
            assert threads() == (2, 2)
    assert threads() == before
