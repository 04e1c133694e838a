"""The registry of models. Listing and choosing read the files' headers alone."""

import secrets
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import Note, RbmrecError, ignore
from rbmrec_cli.evaluation.metrics import as_loss, default_metric
from rbmrec_cli.files import locked
from rbmrec_cli.store.folder import SUFFIX, Folder
from rbmrec_cli.store.model_file import StoredModel, read_model, write_model
from rbmrec_cli.store.tensor_file import TensorFile

BEST = "best"
_STEM_BYTES = 100


class ModelInfo(NamedTuple):
    model: str
    data: str
    fingerprint: str
    bytes: int
    summary: dict[str, Any]
    sample: int  # bounds the users that it was validated on: where equal, they are the same users
    growth: list[str]  # as `Dataset.growth`

    @classmethod
    def of(cls, file: TensorFile) -> "ModelInfo":
        dataset, summary = file.header["dataset"], file.header["summary"]
        sample = min(summary["config"]["valid_users"], dataset["users"], dataset["splits"]["valid"])
        name, size, growth = file.path.stem, file.size, dataset["origin"].get("growth", [])
        return cls(name, dataset["data"], dataset["fingerprint"], size, summary, sample, growth)

    @property
    def grown(self) -> bool:
        """Whether its data has entries that the stored dataset lacks."""
        return bool(self.growth)

    def is_ahead_of(self, dataset: Dataset) -> bool:
        """Whether it has the entries of an update that `dataset` has not been through."""
        return self.grown and self.growth[-1] not in dataset.growth

    @property
    def updated(self) -> bool:
        """Whether it has learnt from further entries, which leaves it no validation of its own."""
        return bool(self.summary.get("parent"))

    def score(self, metric: str) -> float | None:
        return None if self.updated else self.summary["metrics"].get(metric)

    def has(self, metric: str) -> bool:
        return self.score(metric) is not None


def usual_metric(rivals: list[ModelInfo]) -> str:
    return default_metric({"rmse": entry.score("rmse")} for entry in rivals)


def comparable(entries: list[ModelInfo]) -> list[list[ModelInfo]]:
    """Groups of models that were validated on the same ratings, and each dataset's updated ones.

    The splits keep their order. Within one, the group with the larger sample comes first.
    """
    splits: dict[tuple[str, str | None], dict[int, list[ModelInfo]]] = {}
    for entry in entries:
        split, sample = (None, 0) if entry.updated else (entry.fingerprint, entry.sample)
        splits.setdefault((entry.data, split), {}).setdefault(sample, []).append(entry)
    return [own[sample] for own in splits.values() for sample in sorted(own, reverse=True)]


def ranked(rivals: list[ModelInfo], metric: str | None = None) -> list[ModelInfo]:
    """The best first. A model refitted on the test part loses a tie, as `eval` cannot take it."""
    name = metric or usual_metric(rivals)
    return sorted(
        rivals,
        key=lambda it: (
            as_loss(name, it.score(name)),
            it.has(name) and it.summary["config"]["refit"],
        ),
    )


@dataclass(frozen=True)
class Models(Folder):
    kind = "model"
    when_missing = "See `rbmrec models`, or make one with `rbmrec train`."

    def entries(self, data: str | None = None, on_error: Note = ignore) -> list[ModelInfo]:
        """The models of one dataset or of all, the latest to finish first."""
        entries = [it for it in map(ModelInfo.of, self.files(on_error)) if data in (None, it.data)]
        return sorted(entries, key=lambda entry: -entry.summary["finished"])

    def trained_on(self, data: str, fingerprint: str) -> list[str]:
        """The names of the models of one preparation of a dataset."""
        return [entry.model for entry in self.entries(data) if entry.fingerprint == fingerprint]

    def latest(self, data: str, on_error: Note = ignore) -> ModelInfo | None:
        """A dataset's default model, if it has one."""
        return next((it for it in self.entries(data, on_error) if it.summary["default"]), None)

    def file(self, model: str | Path) -> TensorFile:
        """A registered model, or any file if `model` is written as a path."""
        path = Path(model).expanduser()
        is_path = isinstance(model, Path) or path.name != model or path.suffix == SUFFIX
        if not is_path and (path.name in self or not path.is_file()):
            return self.open(str(model))
        if not path.is_file():
            raise RbmrecError(f"There is no model file at {path}. {self.when_missing}")
        return TensorFile(path, self.kind)

    def load(self, model: str | Path, *, lazy: bool = False) -> StoredModel:
        return read_model(self.file(model), lazy=lazy)

    def new_name(self, stem: str) -> str:
        """Random, so that parallel runs need not agree on anything."""
        stem = stem.encode()[:_STEM_BYTES].decode(errors="ignore")
        name = f"{stem}-{secrets.token_hex(3)}"
        return self.new_name(stem) if name in self else name

    def lock_all(self) -> AbstractContextManager[None]:
        """Held by whoever adds or removes a model."""
        return locked(self.root / "registry")

    def save(self, stored: StoredModel, *, force: bool = False) -> str:
        """Return the name that it got: a new one, if another run has taken its own meanwhile."""
        with self.lock_all():
            self.sweep()
            name = stored.name if force or stored.name not in self else self.new_name(stored.name)
            write_model(self.path(name), stored)
        return name


@dataclass(frozen=True)
class Runs(Folder):
    kind = "run"
    when_missing = "`rbmrec models` lists the unfinished runs. Or start again with `rbmrec train`."

    def trained_on(self, data: str, fingerprint: str) -> list[str]:
        """The names of the unfinished runs that need one preparation of a dataset."""
        return [
            file.path.stem
            for file in self.files()
            if (file.header["data"], file.header["fingerprint"]) == (data, fingerprint)
        ]
