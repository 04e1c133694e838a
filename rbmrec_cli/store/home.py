"""Everything that rbmrec keeps, and which of it is meant when nothing is named."""

from pathlib import Path

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import Note, RbmrecError, ignore
from rbmrec_cli.files import Places
from rbmrec_cli.store.datasets import Datasets
from rbmrec_cli.store.folder import SUFFIX
from rbmrec_cli.store.models import BEST, ModelInfo, Models, Runs, comparable, ranked, usual_metric


class Home:
    def __init__(self, places: Places | None = None) -> None:
        self.downloads, datasets, models, runs = (places or Places.default()).folders()
        self.datasets, self.models, self.runs = Datasets(datasets), Models(models), Runs(runs)

    def dataset(self, data: str | None = None, note: Note = ignore) -> Dataset:
        """The dataset of this name, or the data of this model, or else the default dataset."""
        if data is not None and self._is_model(data):
            stored = self.models.load(data)
            note(f"Dataset: {stored.dataset.name}, as the model {stored.name} holds it")
            return stored.split_dataset()
        dataset = self.datasets.load(self.datasets.default() if data is None else data)
        note(f"Dataset: {dataset.name}")
        return dataset

    def choose(
        self,
        model: str | Path | None,
        data: str | None = None,
        metric: str | None = None,
        note: Note = ignore,
    ) -> str | Path:
        """What to load for `model`, which may also be None for the latest, or "best"."""
        if model is not None and model != BEST:
            return model
        data = data or self.datasets.default()
        if model is None and (latest := self.models.latest(data, note)):
            return latest.model
        entries = self.models.entries(data, note if model else ignore)
        if not entries:
            self.datasets.open(data)
            raise RbmrecError(f"There is no model of {data} yet. Run `rbmrec train`.")
        if model is None:
            raise RbmrecError(
                f"Every model of {data} was trained with --no-default. Name one with --model, "
                "or take --model best."
            )
        return self._best(entries, metric, note).model

    def model_to_serve(self, data: str) -> tuple[str, str | None]:
        """The model that a server should answer from, and the reason if it is not the default."""
        return str(self.choose(None, data)), None

    def fingerprint(self, data: str) -> str | None:
        """Of a dataset as it is prepared now, if it is still there."""
        return self.datasets.open(data).header["fingerprint"] if data in self.datasets else None

    def _is_model(self, data: str) -> bool:
        """A dataset wins over a model of the same name."""
        if Path(data).suffix == SUFFIX:
            return True
        return data not in self.datasets and data in self.models

    def _best(self, entries: list[ModelInfo], metric: str | None, note: Note) -> ModelInfo:
        data, trained = entries[0].data, [entry for entry in entries if not entry.updated]
        fingerprint = self.fingerprint(data) or (trained or entries)[0].fingerprint
        rivals = [entry for entry in trained if entry.fingerprint == fingerprint]
        metric = metric or usual_metric(rivals)
        groups = comparable([entry for entry in rivals if entry.has(metric)])
        if not groups:
            raise RbmrecError(
                f"No model of {data}, as it is split now, has a validation {metric}. "
                "Train one, choose another --metric, or name a --model."
            )
        if others := sum(map(len, groups[1:])):
            note(f"Passed over, as their smaller --valid-users gives other scores: {others:,}.")
        return ranked(groups[0], metric)[0]
