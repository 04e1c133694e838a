"""A command owns its process, so it sizes the thread pools before they start."""

import os
import sys

from rbmrec_cli.jobs.compute import ComputeOptions, share_of_cores, usable_cores

_BLAS_POOLS = ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_POOLS = (*_BLAS_POOLS, "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")


def size_pools(options: ComputeOptions) -> None:
    """To `--threads`, or else to the usable cores unless the user has sized a pool."""
    if threads := options.threads or share_of_cores():
        _set(_POOLS, threads)
    elif not any(pool in os.environ for pool in _POOLS):
        _set(_POOLS, usable_cores())


def set_up_training() -> None:
    """What must come before NumPy is loaded, and so before the job is imported."""
    _set(_BLAS_POOLS, 1)
    # Left to spin as long as they like, the kernels' threads would starve a sweep's other runs.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def _set(variables: tuple[str, ...], threads: int) -> None:
    if "numpy" not in sys.modules:  # each library reads its variable once, as it loads
        os.environ.update(dict.fromkeys(variables, str(threads)))
