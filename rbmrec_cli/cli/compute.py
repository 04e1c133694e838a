"""`--device` and `--threads`"""

import os
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.errors import Note
from rbmrec_cli.jobs import compute

if TYPE_CHECKING:
    from rbmrec_cli.training.backend import Backend

_BLAS_POOLS = ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_OTHER_POOLS = ("MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")


@dataclass
class Compute(compute.Compute):
    """A command owns its process, so it also sizes the thread pools before they start."""

    device: Annotated[
        str,
        typer.Option(
            envvar=compute.DEVICE_VARIABLE,
            metavar="NAME",
            help="cpu, cuda, cuda:N or auto, which trains large sets on a GPU.",
        ),
    ] = "auto"
    threads: Annotated[
        int | None,
        typer.Option(
            envvar=compute.THREADS_VARIABLE,
            min=1,
            max=compute.MAX_THREADS,
            metavar="N",
            help="[default: every usable core]",
        ),
    ] = None

    def __post_init__(self) -> None:
        pools = _BLAS_POOLS + _OTHER_POOLS
        if threads := self.threads or compute.share_of_cores():
            _size_pools(pools, threads)
        elif not any(pool in os.environ for pool in pools):
            _size_pools(pools, compute.usable_cores())
        super().__post_init__()

    def set_up_training(self, *, shared: bool = False) -> None:
        """What must come before NumPy is loaded, and so before the data is."""
        _size_pools(_BLAS_POOLS, 1)
        # Left to spin as long as they like, the kernels' threads would starve a sweep's other runs.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        terminal.state.quiet |= shared and compute.is_follower()

    def backend(  # type: ignore[override]
        self, note: Note = terminal.note, *, entries: int = 0, shared: bool = False
    ) -> AbstractContextManager["Backend"]:
        self.set_up_training(shared=shared)
        return super().backend(note, entries=entries, shared=shared)

    def _compiling(self, kernel: str) -> AbstractContextManager[object]:
        return terminal.progress(f"Compiling {kernel}")


def _size_pools(variables: tuple[str, ...], threads: int) -> None:
    if "numpy" not in sys.modules:  # each library reads its variable once, as it loads
        os.environ.update(dict.fromkeys(variables, str(threads)))
