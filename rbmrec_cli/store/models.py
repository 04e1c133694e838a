"""The registry of models. Listing and choosing read the files' headers alone."""

import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rbmrec_cli.errors import Note, RbmrecError, ignore
from rbmrec_cli.evaluation.metrics import as_loss, default_metric
from rbmrec_cli.files import locked
from rbmrec_cli.store.datasets import state_of
from rbmrec_cli.store.folder import SUFFIX, Folder
from rbmrec_cli.store.model_file import StoredModel, read_model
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
    log: dict[str, Any]  # as `Dataset.log_facts`
    states: list[str]

    @classmethod
    def of(cls, file: TensorFile) -> "ModelInfo":
        dataset, summary = file.header["dataset"], file.header["summary"]
        sample = min(summary["config"]["valid_users"], dataset["users"], dataset["splits"]["valid"])
        facts = dataset["data"], dataset["fingerprint"], file.size, summary, sample
        states = dataset["origin"].get("growth", [])
        log = {"state": state_of(dataset), "updates": dataset["origin"].get("updates", len(states))}
        return cls(file.path.stem, *facts, log | {"ratings": dataset["ratings"]}, states)

    @property
    def state(self) -> str:
        """Of the log that it was made of."""
        return self.log["state"]

    def recency(self, states: Sequence[str]) -> tuple[int, float]:
        """By how much of the log with these `states` it has learnt, and only then by the clock."""
        return states.index(self.state) if self.state in states else -1, self.summary["finished"]

    @property
    def updated(self) -> bool:
        """Whether it has learnt from further entries, which leaves it no validation of its own."""
        return bool(self.summary.get("parent"))

    def score(self, metric: str) -> float | None:
        return None if self.updated else self.summary["metrics"].get(metric)

    def has(self, metric: str) -> bool:
        return self.score(metric) is not None


def usual_metric(rivals: list[ModelInfo]) -> str:
    return default_metric({"rmse": info.score("rmse")} for info in rivals)


def newest_split(infos: list[ModelInfo], states: Sequence[str]) -> list[ModelInfo]:
    """The trained models that share their split with the most recent of them."""
    trained = [it for it in infos if not it.updated]
    newest = max(trained, key=lambda it: it.recency(states), default=None)
    return [it for it in trained if newest and it.fingerprint == newest.fingerprint]


def comparable(infos: list[ModelInfo]) -> list[list[ModelInfo]]:
    """Groups of models that were validated on the same ratings, and each dataset's updated ones.

    The splits keep their order. Within one, the group with the larger sample comes first.
    """
    splits: dict[tuple[str, str | None], dict[int, list[ModelInfo]]] = {}
    for info in infos:
        split, sample = (None, 0) if info.updated else (info.fingerprint, info.sample)
        splits.setdefault((info.data, split), {}).setdefault(sample, []).append(info)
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

    def infos(self, data: str | None = None, on_error: Note = ignore) -> list[ModelInfo]:
        """The models of one dataset or of all, the latest to finish first."""
        infos = [it for it in map(ModelInfo.of, self.files(on_error)) if data in (None, it.data)]
        return sorted(infos, key=lambda info: -info.summary["finished"])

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


@dataclass(frozen=True)
class Runs(Folder):
    kind = "run"
    when_missing = "`rbmrec models` lists the unfinished runs. Or start again with `rbmrec train`."

    def of(self, data: str | None, on_error: Note = ignore) -> list[str]:
        """The names of the unfinished runs of one dataset, or of all."""
        return [it.path.stem for it in self.files(on_error) if data in (None, it.header["data"])]
