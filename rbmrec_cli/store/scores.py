"""The cache of baselines' scores. Any file of it may be lost, and is then worked out again."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rbmrec_cli import __version__
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.evaluation.bootstrap import Draws
from rbmrec_cli.evaluation.evaluator import Metrics
from rbmrec_cli.store.folder import SUFFIX, sweep
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.tensor_file import TensorFile, write_file

_FILES_KEPT = 100  # for each dataset


class Result(NamedTuple):
    """A method's scores on one part. They are means, and hold nothing of any one user."""

    name: str
    metrics: Metrics
    seconds: float
    settings: dict[str, Any]
    valid_rmse_by_epoch: list[float]
    draws: Draws

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "draws"}


_IN_MEMORY: WeakKeyDictionary[Dataset, dict[str, Result]] = WeakKeyDictionary()


class ScoreCache:
    """The results on one dataset: in memory, and in the home too if that holds the dataset.

    A key includes the data's content, so no change to the data can bring up an old result.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._home, self._digest = dataset, Home(), _digest(dataset)
        self._results = _IN_MEMORY.setdefault(dataset, {})

    def key(self, *facts: object) -> str:
        """Return the key of the result that `facts` describe by their `repr`."""
        return hashlib.sha256(repr((__version__, self._digest, facts)).encode()).hexdigest()[:32]

    def get(self, key: str) -> Result | None:
        if key not in self._results:
            with suppress(RbmrecError, OSError):
                file = TensorFile(self._path(key), "scores")
                self._results[key] = Result(**file.header, draws=file.tensors())
        return self._results.get(key)

    def put(self, key: str, result: Result) -> None:
        self._results[key], dataset = result, self._dataset
        with suppress(RbmrecError, OSError):  # as in a read-only home
            log, path = self._home.log(dataset.name), self._path(key)
            if dataset.state not in log.states() or log.erasures().are_in(dataset):
                return
            path.parent.mkdir(exist_ok=True)
            write_file(path, "scores", result.as_json(), result.draws)
            files = sorted(path.parent.glob(f"*{SUFFIX}"), key=lambda it: it.stat().st_mtime)
            for old in files[:-_FILES_KEPT]:
                old.unlink()
            sweep(path.parent)

    def _path(self, key: str) -> Path:
        return self._home.datasets.scores_folder(self._dataset.name) / (key + SUFFIX)


def _digest(dataset: Dataset) -> str:
    """Of all that a baseline reads, which is more than the fingerprint covers."""
    facts = dataset.fingerprint, dataset.scale, dataset.split_method, dataset.has_dates
    digest = hashlib.sha256(repr((*facts, dataset.repeats)).encode())
    features = dataset.catalogue.features
    described = (features.indptr, features.indices) if features else ()
    for array in (dataset.ratings.times, dataset.listable, *described):
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
