"""`--device` and `--threads`"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.errors import Note
from rbmrec_cli.workflows import compute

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
            help="cpu, cuda, cuda:N or auto, which trains on a GPU if there is one.",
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

    @contextmanager
    def backend(self, note: Note = terminal.note, *, shared: bool = False) -> Iterator["Backend"]:
        _size_pools(_BLAS_POOLS, 1)
        # Left to spin as long as they like, the kernels' threads would starve a sweep's other runs.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        with super().backend(note, shared=shared) as backend:
            terminal.state.quiet |= backend.rank > 0
            yield backend


def _size_pools(variables: tuple[str, ...], threads: int) -> None:
    if "numpy" not in sys.modules:  # each library reads its variable once, as it loads
        os.environ.update(dict.fromkeys(variables, str(threads)))
