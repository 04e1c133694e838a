"""The time and peak memory of a whole process."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a bare interpreter stands between.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - started} {usage.ru_maxrss}", end="")
sys.exit(status != 0)
"""
_RSS_BYTES = 1 if sys.platform == "darwin" else 1024


class BenchmarkError(Exception):
    """One row could not be measured. The others go on."""


class Finished(NamedTuple):
    stdout: str
    seconds: float
    gb: float


def python(
    arguments: Sequence[object],
    environment: Mapping[str, str] | None = None,
    program: object = sys.executable,
) -> Finished:
    """Run this interpreter, or another, with `arguments`."""
    words = [str(word) for word in arguments]
    command = [sys.executable, "-I", "-S", "-c", _LAUNCHER, str(program), *words]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)
    if done.returncode:
        raise BenchmarkError(f"python {' '.join(words)}: {done.stderr.strip()[-600:]}")
    stdout, _, usage = done.stdout.rpartition("\n")
    seconds, peak = map(float, usage.split())
    return Finished(stdout, seconds, peak * _RSS_BYTES / 1e9)
