"""What the suites share: rbmrec's command line, in a scratch home."""

import json
import os
import pickle
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from benchmarks import process, sets
from benchmarks.process import Finished
from benchmarks.results import ROOT, Results, Row
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.files import Places
from rbmrec_cli.model.members import KINDS
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.store.home import Home

Rows = Iterator[tuple[str, Callable[[], Row]]]  # each row's name, and how to measure it
RBMREC = ("-m", "rbmrec_cli")
NDCG, HIT_RATE = "ndcg@10", "hit_rate@10"
HEADLINE = ("--hidden", 100, "--k", 10, "--epochs", 10)
_SAMPLE = ("--top-items", 400, "--sample-users", 400)


@dataclass(frozen=True)
class Selection:
    only: Sequence[str]
    skip: Sequence[str]
    redo: bool

    def wants(self, row: str, results: Results) -> bool:
        named, skipped = (any(fnmatchcase(row, p) for p in it) for it in (self.only, self.skip))
        return named and not skipped and (self.redo or row not in results.rows)


@dataclass(frozen=True)
class Run:
    """One `rbmrec train`: its JSON, and the cost of its whole process."""

    report: dict[str, Any]
    seconds: float
    gb: float
    validated: Path | None  # a default model of real data, before it learnt from validation

    @property
    def model(self) -> str:
        return self.report["model"]

    @property
    def cost(self) -> Row:
        return {"seconds": self.seconds, "gb": self.gb}

    @property
    def epoch_seconds(self) -> float:
        """Of a typical epoch. The first starts on cold memory, so it counts only if alone."""
        seconds = [epoch["seconds"] for epoch in self.report["epochs"]]
        return statistics.median(seconds[1:] or seconds)


@dataclass(eq=False)
class Bench:
    data: Path
    scratch: Path
    shrink: bool = False  # a trial on small samples
    rectools: Path | None = None  # the Python of an environment that has RecTools
    minutes: float = 10  # that SASRec may train for
    given: dict[str, list[object]] = field(default_factory=dict)  # sets that a suite has written
    _prepared: dict[str, Finished] = field(default_factory=dict)
    _datasets: dict[str, Dataset] = field(default_factory=dict)
    _runs: dict[tuple[object, ...], Run] = field(default_factory=dict)

    @property
    def home(self) -> Home:
        return Home(Places(self.scratch / "downloads", self.scratch))

    @property
    def environment(self) -> dict[str, str]:
        """With bytecode kept, as it is in any installed package."""
        own = {"RBMREC_HOME": str(self.scratch), "RBMREC_DEVICE": "cpu", "PYTHONPATH": str(ROOT)}
        return {**os.environ, **own, "PYTHONDONTWRITEBYTECODE": ""}

    def python(self, *arguments: object) -> Finished:
        return process.python(arguments, self.environment)

    def json(self, *arguments: object) -> dict[str, Any]:
        return json.loads(self.python(*RBMREC, *arguments, "--json").stdout)

    def typical(self, *arguments: object) -> Row:
        """The median time of a short process, once its files are in the system's cache."""
        runs = [self.python(*arguments) for _ in range(2 if self.shrink else 6)]
        return {"seconds": statistics.median(run.seconds for run in runs[1:]), "gb": runs[-1].gb}

    def generated(self, name: str) -> Path:
        if not (path := self.scratch / f"{name}.csv").exists():
            sets.generated(name, shrink=self.shrink).write(path)
        return path

    def sources(self, name: str) -> list[object]:
        """The arguments of `prepare`."""
        if name in self.given:
            return self.given[name]
        if name in sets.GENERATED:
            return [self.generated(name), *sets.GENERATED[name].flags]
        words = [self.data / it if isinstance(it, Path) else it for it in sets.REAL[name]]
        return [*words, *_SAMPLE * self.shrink]

    def prepare(self, name: str) -> Finished:
        if name not in self._prepared:
            words = self.sources(name)
            self._prepared[name] = self.python(*RBMREC, "prepare", *words, "--name", name)
            if name in sets.KNOWN_USERS_ONLY:
                self.home.datasets.save(sets.known_users_only(self.home.datasets.load(name)))
        return self._prepared[name]

    def dataset(self, name: str) -> Dataset:
        if name not in self._datasets:  # only the last is kept
            self._datasets = {name: self.home.datasets.load(self._ready(name))}
        return self._datasets[name]

    def export(self, name: str) -> Path:
        """The folder of `export split`."""
        if not (folder := self.scratch / f"{name}-split").exists():
            self.python(*RBMREC, "export", "split", "--data", self._ready(name), "--out", folder)
        return folder

    def train(self, name: str, *flags: object) -> Run:
        """Suites that ask for the same run share it."""
        if (name, *flags) not in self._runs:
            self._runs[name, *flags] = self.train_afresh(name, *flags)
        return self._runs[name, *flags]

    def train_afresh(self, name: str, *flags: object) -> Run:
        if name != "warm-up":  # so that no timed run compiles the kernels
            self.train("warm-up", "--members", ",".join(KINDS), "--max-epochs", 2)
        kept, plain = self.scratch / f"{name}.pickle", flags or name in sets.GENERATED
        command = (*RBMREC, "train") if plain else ("-m", "benchmarks.train", kept)
        done = self.python(*command, "--data", self._ready(name), *flags, "--json")
        return Run(json.loads(done.stdout), done.seconds, done.gb, None if plain else kept)

    def test(self, run: Run, *flags: object) -> Row:
        return headline(self.json("eval", "--model", run.model, *flags)["metrics"])

    def scorer(self, run: Run, part: Part | None = Part.TEST) -> ModelScorer:
        """The model as it was when it knew only what comes before `part`, or for None all."""
        stored = self.home.models.load(run.model)
        model = pickle.loads(run.validated.read_bytes()) if part == Part.VALID else stored.model
        return model.scorer(stored.dataset, part)

    def _ready(self, name: str) -> str:
        if name not in self.home.datasets:
            self.prepare(name)
        return name


def headline(metrics: Row) -> Row:
    return {name: metrics[name] for name in ("rmse", NDCG, HIT_RATE)}
