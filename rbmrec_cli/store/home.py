"""Everything that rbmrec keeps, and which of it is meant when nothing is named."""

import shlex
from pathlib import Path

from rbmrec_cli.data.build import refreshed
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import Note, RbmrecError, ignore
from rbmrec_cli.files import Places
from rbmrec_cli.store.datasets import Datasets
from rbmrec_cli.store.folder import SUFFIX
from rbmrec_cli.store.log import Log
from rbmrec_cli.store.models import (
    BEST,
    ModelInfo,
    Models,
    Runs,
    comparable,
    newest_split,
    ranked,
    usual_metric,
)


class Home:
    def __init__(self, places: Places | None = None) -> None:
        self.downloads, datasets, models, runs = (places or Places.default()).folders()
        self.datasets, self.models, self.runs = Datasets(datasets), Models(models), Runs(runs)

    def log(self, data: str) -> Log:
        return Log(data, self.datasets, self.models)

    def dataset(self, data: str | None = None, note: Note = ignore) -> Dataset:
        """All that the dataset of this name holds, or this model's data, or the default dataset."""
        if data is not None and self._is_model(data):
            stored = self.models.load(data)
            note(f"Dataset: {stored.dataset.name}, as the model {stored.name} holds it")
            return stored.split_dataset()
        log = self.log(self.datasets.default() if data is None else data)
        log.migrate(note)
        dataset = refreshed(log.load())
        note(f"Dataset: {dataset.name}")
        return dataset

    def default_model(self, data: str) -> str | None:
        return next((it.model for it in self.log(data).defaults()), None)

    def choose(
        self,
        model: str | Path | None,
        data: str | None = None,
        metric: str | None = None,
        note: Note = ignore,
    ) -> str | Path:
        """What to load for `model`, which may also be None for the default one, or "best"."""
        if model is not None and model != BEST:
            return model
        data = data or self.datasets.default()
        if model is None and (default := self.default_model(data)):
            return default
        if not (infos := self.models.infos(data, note)):
            self.datasets.open(data)
            raise RbmrecError(f"There is no model of {data} yet. Run `rbmrec train`.")
        if model is None:
            raise RbmrecError(
                f"None of the models of {data} is its default. Choose one with `rbmrec models use "
                "NAME`, name one with --model, or take --model best."
            )
        return self._best(infos, metric, note).model

    def model_to_serve(self, data: str) -> tuple[str, str | None]:
        """The model that a server should answer from, and the reason if it is not the default."""
        if not (defaults := self.log(data).defaults()):
            return str(self.choose(None, data)), None
        default, sound = defaults[0], next((it for it in defaults if not it.weakness), None)
        if sound in (None, default):
            return default.model, None
        assert sound
        return sound.model, (
            f"The default model {default.model} {default.weakness}, so {sound.model} is served. "
            f"To serve it all the same: rbmrec models use {shlex.quote(default.model)}"
        )

    def fingerprint(self, data: str) -> str | None:
        """Of a dataset as it was prepared, if it is still there."""
        return self.datasets.open(data).header["fingerprint"] if data in self.datasets else None

    def _is_model(self, data: str) -> bool:
        """A dataset wins over a model of the same name."""
        if Path(data).suffix == SUFFIX:
            return True
        return data not in self.datasets and data in self.models

    def _best(self, infos: list[ModelInfo], metric: str | None, note: Note) -> ModelInfo:
        log = self.log(infos[0].data)
        log.migrate(note)
        states = log.states()
        rivals = newest_split([it for it in infos if not states or it.state in states], states)
        metric = metric or usual_metric(rivals)
        if not (groups := comparable([it for it in rivals if it.has(metric)])):
            raise RbmrecError(
                f"No model of {log.name}, as it is split now, has a validation {metric}. "
                "Train one, choose another --metric, or name a --model."
            )
        if others := sum(map(len, groups[1:])):
            note(f"Passed over, as their smaller --valid-users gives other scores: {others:,}.")
        return ranked(groups[0], metric)[0]
