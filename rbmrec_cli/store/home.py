"""Everything that rbmrec keeps, and which of it is meant when nothing is named."""

import math
from collections.abc import Callable
from pathlib import Path

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import Note, RbmrecError, ignore
from rbmrec_cli.files import Places
from rbmrec_cli.scoring.metrics import default_metric
from rbmrec_cli.store.datasets import Datasets
from rbmrec_cli.store.models import BEST, Entry, Models, Runs


class Home:
    def __init__(self, places: Places | None = None) -> None:
        places = places or Places.default()
        self.downloads = places.downloads
        self.datasets = Datasets(places.data / "datasets")
        self.models = Models(places.data / "models")
        self.runs = Runs(places.data / "runs")

    def dataset(self, data: str | None = None, note: Note = ignore) -> Dataset:
        """The dataset of this name, or else the default one."""
        dataset = self.datasets.load(self.datasets.default() if data is None else data)
        note(f"Dataset: {dataset.name}")
        return dataset

    def choose(
        self,
        model: str | Path | None,
        data: str | None = None,
        metric: str | None = None,
        note: Callable[[str], None] = lambda _: None,
    ) -> str | Path:
        """What to load for `model`, which may also be None for the latest, or "best"."""
        if model not in (None, BEST):
            assert model is not None
            return model
        data = data or self.datasets.default()
        if model is None and (latest := self.models.latest(data, note)):
            return latest.model
        entries = self.models.entries(data, note if model else lambda _: None)
        if not entries:
            self.datasets.open(data)
            raise RbmrecError(f"There is no model of {data} yet. Run `rbmrec train`.")
        if model is None:
            raise RbmrecError(
                f"Every model of {data} was trained with --no-default. Name one with --model, "
                "or take --model best."
            )
        return self._best(entries, metric).model

    def fingerprint(self, data: str) -> str | None:
        """Of a dataset as it is prepared now, if it is still there."""
        return self.datasets.open(data).header["fingerprint"] if data in self.datasets else None

    def _best(self, entries: list[Entry], metric: str | None) -> Entry:
        data = entries[0].data
        fingerprint = self.fingerprint(data) or entries[0].fingerprint
        rivals = [entry for entry in entries if entry.fingerprint == fingerprint]
        metric = metric or default_metric(entry.summary["metrics"] for entry in rivals)
        # A model refitted on the test part loses a tie, since `eval` cannot take it.
        rivals.sort(key=lambda entry: (entry.loss(metric), entry.summary["config"]["refit"]))
        if not rivals or rivals[0].loss(metric) == math.inf:
            raise RbmrecError(
                f"No model of {data}, as it is split now, has a validation {metric}. "
                "Train one, choose another --metric, or name a --model."
            )
        return rivals[0]
