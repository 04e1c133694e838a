"""`--device` and `--threads`"""

import ctypes
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.errors import RbmrecError, UsageError

if TYPE_CHECKING:
    from rbmrec_cli.scoring.products import Products
    from rbmrec_cli.training.backend import Backend

_BLAS_POOLS = ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_OTHER_POOLS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


@dataclass
class Compute:
    device: Annotated[
        str,
        typer.Option(
            envvar="RBMREC_DEVICE",
            metavar="NAME",
            help="cpu, cuda, cuda:N or auto, which trains on a GPU if there is one.",
        ),
    ] = "auto"
    threads: Annotated[
        int | None,
        typer.Option(
            envvar="RBMREC_THREADS", min=1, max=1024, metavar="N", help="[default: every core]"
        ),
    ] = None

    def __post_init__(self) -> None:
        self.device = self.device.lower()
        if not re.fullmatch(r"cpu|auto|cuda(:\d{1,3})?", self.device):
            raise UsageError(f"There is no device {self.device!r}. Use cpu, cuda, cuda:N or auto.")
        if _under_torchrun() and not self.threads:
            self.threads = max(1, (os.cpu_count() or 1) // int(os.environ["LOCAL_WORLD_SIZE"]))
        if self.threads:
            _set_pools(_BLAS_POOLS + _OTHER_POOLS, self.threads)
        if self.device.startswith("cuda"):
            _check_gpu(self.device)

    def gpu(self) -> str | None:
        """The CUDA device to train on, if any."""
        if self.device == "auto":
            return "cuda" if _has_gpu() else None
        return None if self.device == "cpu" else self.device

    def products(self) -> "Products":
        """For scoring, where `auto` means the CPU."""
        if self.device.startswith("cuda"):
            from rbmrec_cli.scoring.torch_products import TorchProducts

            return TorchProducts(self.device)
        from rbmrec_cli.scoring.products import Products

        return Products()

    @contextmanager
    def backend(self, *, shared: bool = False) -> Iterator["Backend"]:
        """Those who train. With `shared`, that is all of torchrun's processes."""
        # The kernels have their own threads. BLAS's would spin beside them, and theirs, left to
        # spin as long as they like, would starve the other runs of a sweep.
        _set_pools(_BLAS_POOLS, 1)
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        device = self.gpu()
        from rbmrec_cli.training.backend import Backend

        with ExitStack() as stack:
            backend = Backend.on(device or "cpu")
            if shared and _under_torchrun():
                from rbmrec_cli.training.distributed import processes

                own = f"cuda:{os.environ['LOCAL_RANK']}" if device == "cuda" else device
                backend = stack.enter_context(processes(Backend.on(own or "cpu")))
                terminal.state.quiet |= backend.rank > 0
            if not device:
                from rbmrec_cli.training.cpu.cache import on_first_compile

                message = "Compiling the CPU kernels. This takes some seconds, and happens once."
                stack.enter_context(on_first_compile(lambda: terminal.note(message)))
            yield backend


def _under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and "LOCAL_WORLD_SIZE" in os.environ


def _set_pools(variables: tuple[str, ...], threads: int) -> None:
    if "numpy" not in sys.modules:  # each library reads its variable once, as it loads
        os.environ.update(dict.fromkeys(variables, str(threads)))


def _has_gpu() -> bool:
    """Asks for the driver first, since importing PyTorch takes longer than many a whole run."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


def _check_gpu(device: str) -> None:
    if not _has_gpu():
        raise RbmrecError(
            f"--device {device} needs an NVIDIA GPU, its driver and a CUDA build of PyTorch, and "
            "no usable GPU was found. Use --device cpu."
        )
    import torch

    if int(device.partition(":")[2] or 0) >= (count := torch.cuda.device_count()):
        raise RbmrecError(f"There is no {device}. Choose from cuda:0 to cuda:{count - 1}.")
