"""Which device does a job, and on how many threads. Importing this loads no NumPy."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rbmrec_cli.errors import Note, Progress, RbmrecError, UsageError, ignore, no_progress
from rbmrec_cli.options import Options, option

if TYPE_CHECKING:
    from rbmrec_cli.model.matrix_ops import MatrixOps
    from rbmrec_cli.store.model_file import StoredModel
    from rbmrec_cli.training.backend import Backend

_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # version 2, and 1


def _device(name: str) -> str:
    if not re.fullmatch(r"cpu|auto|cuda(:\d{1,3})?", name.lower()):
        raise UsageError(f"There is no device {name!r}. Use cpu, cuda, cuda:N or auto.")
    return name.lower()


class ComputeOptions(Options):
    device: str = option(
        "auto",
        "cpu, cuda, cuda:N or auto, which is the CPU.",
        parse=_device,
        envvar="RBMREC_DEVICE",
    )
    threads: int | None = option(
        None, "CPU threads.", min=1, max=1024, envvar="RBMREC_THREADS", shown="every usable core"
    )

    def compute(self, progress: Progress = no_progress) -> "Compute":
        """Raises RbmrecError if the device is not there."""
        return Compute(self.device, self.threads, progress)


@dataclass
class Compute:
    device: str = "auto"
    threads: int | None = None  # None is every usable core
    progress: Progress = no_progress  # shown while kernels compile

    def __post_init__(self) -> None:
        self.threads = self.threads or share_of_cores()
        if self.gpu():
            _check_gpu(self.device)

    def gpu(self) -> str | None:
        """The CUDA device, if one is named. `auto` is the CPU until a GPU is measured to win."""
        return self.device if self.device.startswith("cuda") else None

    def ops(self) -> "MatrixOps":
        """The matrix products for scoring."""
        if self.gpu():
            from rbmrec_cli.training.engines.torch.matrix_ops import TorchMatrixOps

            return TorchMatrixOps(self.device)
        from rbmrec_cli.model.matrix_ops import MatrixOps

        return MatrixOps()

    def scoring(self, stored: "StoredModel") -> "StoredModel":
        """The model, with its scorer on this device."""
        return replace(stored, scorer=replace(stored.scorer, ops=self.ops()))

    @contextmanager
    def limited(self) -> Iterator[None]:
        """Hold BLAS and OpenMP to the threads, and give them back their own numbers afterwards."""
        import numpy  # noqa: F401  (only a pool that is loaded can be limited)
        from threadpoolctl import threadpool_info, threadpool_limits

        now = max((pool["num_threads"] for pool in threadpool_info()), default=1)
        with threadpool_limits(self.threads or min(now, usable_cores())):
            yield

    @contextmanager
    def backend(self, note: Note = ignore, *, shared: bool = False) -> Iterator["Backend"]:
        """Where to train. With `shared`, torchrun's processes do so together."""
        from threadpoolctl import threadpool_limits

        from rbmrec_cli.training.backend import Backend

        together = shared and _local_processes()
        device = (self._own_gpu() if together else self.gpu()) or "cpu"
        with ExitStack() as stack:
            backend = Backend.on(device)
            if together:
                from rbmrec_cli.training.distributed import processes

                backend = stack.enter_context(processes(backend))
            if device == "cpu":
                stack.enter_context(self._kernels(note))
            else:
                stack.enter_context(self.limited())
                stack.enter_context(_memory_faults(device))
            # The kernels have their own threads, and BLAS's would spin beside them.
            stack.enter_context(threadpool_limits(1, "blas"))
            yield backend

    @contextmanager
    def _kernels(self, note: Note) -> Iterator[None]:
        import numba

        from rbmrec_cli.training.engines.numba.cache import compiling

        before = numba.get_num_threads()
        wanted = self.threads or min(before, usable_cores())
        numba.set_num_threads(min(wanted, numba.config.NUMBA_NUM_THREADS))
        message = "Compiling the CPU kernels. This takes some seconds, and happens once."
        try:
            with compiling(lambda: note(message), lambda it: self.progress(f"Compiling {it}")):
                yield
        finally:
            numba.set_num_threads(before)

    def _own_gpu(self) -> str | None:
        """This process's GPU under torchrun. NCCL lets no two processes share one."""
        device, processes = self.gpu(), _local_processes()
        if device is None:
            return None
        if processes <= (count := _gpu_count() if device == "cuda" else 1):
            return f"cuda:{os.environ['LOCAL_RANK']}" if device == "cuda" else device
        raise RbmrecError(
            f"Each of the {processes} processes needs its own GPU, and they have only {count}. "
            "Lower --nproc-per-node, or use --device cpu."
        )


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container has a quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = map(int, " ".join((_CGROUP / it).read_text() for it in names).split())
            if quota > 0:
                return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def share_of_cores() -> int | None:
    """Of each of torchrun's processes, if this is one."""
    processes = _local_processes()
    return max(1, usable_cores() // processes) if processes else None


def _local_processes() -> int:
    """How many torchrun started on this machine, or 0 without it."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 0)) if "TORCHELASTIC_RUN_ID" in os.environ else 0


def is_follower() -> bool:
    """Whether this is one of torchrun's processes, and not the first."""
    return bool(_local_processes() and int(os.environ.get("RANK", 0)))


@contextmanager
def _memory_faults(device: str) -> Iterator[None]:
    import torch

    try:
        yield
    except torch.OutOfMemoryError as error:
        raise RbmrecError(
            f"The GPU {device} is out of memory. "
            "Lower --batch-size or --hidden, or use --device cpu."
        ) from error


def _gpu_count() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _gpu_fault(device: str) -> str | None:
    """Why a tiny kernel fails there. A card can be counted and yet be too old for the wheel."""
    import torch

    if device == "cuda" and _local_processes():  # so that they do not all set up the first card
        device = f"cuda:{int(os.environ['LOCAL_RANK']) % _gpu_count()}"
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        return str(error).partition("\n")[0].rstrip(".") + "."
    return None


def _check_gpu(device: str) -> None:
    if not (count := _gpu_count()):
        raise RbmrecError(
            f"--device {device} needs an NVIDIA GPU, its driver and a CUDA build of PyTorch, and "
            "no usable GPU was found. Use --device cpu."
        )
    if int(device.partition(":")[2] or 0) >= count:
        raise RbmrecError(f"There is no {device}. Choose from cuda:0 to cuda:{count - 1}.")
    if fault := _gpu_fault(device):
        raise RbmrecError(
            f"PyTorch cannot run on {device}: {fault} Install a build of it that supports this "
            "card, or use --device cpu."
        )
