"""rbmrec 1.0, taken from the repository's history, as a yardstick."""

import io
import json
import subprocess
import tarfile
from functools import cache

from benchmarks import process
from benchmarks.bench import RBMREC, Bench
from benchmarks.process import Finished
from benchmarks.results import ROOT

COMMIT = "e21afe6"


class Release:
    """It has a home of its own, and its kernels are compiled before anything is timed."""

    def __init__(self, bench: Bench) -> None:
        folder = bench.scratch / "1.0"
        archive = subprocess.check_output(["git", "archive", COMMIT, "rbmrec_cli"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        own = {"PYTHONPATH": str(folder), "RBMREC_HOME": str(folder / "home")}
        self.environment = bench.environment | own
        self.run("prepare", bench.generated("warm-up"))
        self.run("train", "--max-epochs", 2)

    def run(self, *arguments: object) -> Finished:
        return process.python(["-P", *RBMREC, *arguments], self.environment)

    def json(self, *arguments: object) -> dict:
        return json.loads(self.run(*arguments, "--json").stdout)


release = cache(Release)
