"""The registry of models. Listing and choosing read the files' headers alone."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.files import locked
from rbmrec_cli.scoring.metrics import as_loss
from rbmrec_cli.store.folder import SUFFIX, Folder
from rbmrec_cli.store.model_file import Stored, read_model, write_model
from rbmrec_cli.store.tensor_file import TensorFile

BEST = "best"
_STEM_BYTES = 100


class Entry(NamedTuple):
    model: str
    data: str
    fingerprint: str
    bytes: int
    summary: dict[str, Any]

    def loss(self, metric: str) -> float:
        return as_loss(metric, self.summary["metrics"].get(metric))


@dataclass(frozen=True)
class Models(Folder):
    kind = "model"
    when_missing = "See `rbmrec models`, or make one with `rbmrec train`."

    def entries(
        self, data: str | None = None, on_error: Callable[[str], None] = lambda _: None
    ) -> list[Entry]:
        """The models of one dataset or of all, the latest to finish first."""
        entries = [
            Entry(
                file.path.stem, own["data"], own["fingerprint"], file.size, file.header["summary"]
            )
            for file in self.files(on_error)
            for own in [file.header["dataset"]]
            if data in (None, own["data"])
        ]
        return sorted(entries, key=lambda entry: -entry.summary["finished"])

    def trained_on(self, data: str, fingerprint: str) -> list[str]:
        """The names of the models of one preparation of a dataset."""
        return [entry.model for entry in self.entries(data) if entry.fingerprint == fingerprint]

    def latest(self, data: str, on_error: Callable[[str], None] = lambda _: None) -> Entry | None:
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

    def load(self, model: str | Path, *, lazy: bool = False) -> Stored:
        return read_model(self.file(model), lazy=lazy)

    def new_name(self, stem: str) -> str:
        """Random, so that parallel runs need not agree on anything."""
        stem = stem.encode()[:_STEM_BYTES].decode(errors="ignore")
        name = f"{stem}-{secrets.token_hex(3)}"
        return self.new_name(stem) if name in self else name

    def save(self, stored: Stored, *, force: bool = False) -> str:
        """Return the name that it got: a new one, if another run has taken its own meanwhile."""
        with locked(self.root / "registry"):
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
