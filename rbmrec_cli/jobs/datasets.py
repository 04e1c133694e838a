"""Opening, describing, listing and removing prepared datasets."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from rbmrec_cli.data.build import refreshed
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.ordering import tally
from rbmrec_cli.data.scale import MAX_LEVELS
from rbmrec_cli.errors import DamagedFileError, Note, RbmrecError, ignore
from rbmrec_cli.jobs.options import Data, PrepareOptions
from rbmrec_cli.store.datasets import dataset_header
from rbmrec_cli.store.folder import sweep
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel

_BINS = 10
_LISTED = ("users", "items", "ratings", "mean_rating", "splits", "dated", "fingerprint")


def open_dataset(data: Data, note: Note = ignore) -> Dataset:
    """Open the dataset that a user means.

    Args:
        data: A dataset; a model, for the data that it holds; the name of either; None, for the
            default dataset; or a frame or a Path, which is prepared with the defaults.
        note: Told which dataset it is.
    """
    if isinstance(data, Dataset):
        return data
    if isinstance(data, str | None):
        return Home().dataset(data, note)
    if isinstance(stored := getattr(data, "stored", None), StoredModel):
        return stored.split_dataset()
    from rbmrec_cli.jobs.prepare import prepare  # which loads pandas

    return prepare(PrepareOptions.parse({"source": data, "note": note}), save=False)


def describe(dataset: Dataset) -> dict[str, Any]:
    """A dataset's size, scale and split, and what was dropped, as in the JSON of `prepare`."""
    log = Home().log(dataset.name)
    index = log.index()
    reached = [number for number, state in enumerate(log.states(index)) if state == dataset.state]
    updates = [it.report | {"state": it.state} for it in index.updates[: max(reached, default=0)]]
    own: dict[str, Any] = {"updates": updates, "waiting_events": None}
    with suppress(RbmrecError):  # as in a read-only home
        own["waiting_events"] = log.waiting()
    return {**dataset_header(dataset), **_summary(dataset), **own}


def list_datasets(note: Note = ignore) -> list[dict[str, Any]]:
    """A row for each stored dataset."""
    home, rows = Home(), []
    for file in home.datasets.files(note):
        log = home.log(file.path.stem)
        try:
            log.migrate(note)
            updates = len(log.index().updates)
            header = dataset_header(refreshed(log.load())) if updates else file.header
        except DamagedFileError as error:
            note(str(error))
            continue
        own = {"updates": updates, "bytes": file.size + log.size()}
        facts = {name: header[name] for name in _LISTED}
        rows.append({"data": log.name, **facts, **own, "default": log.name == _default(home)})
    return rows


def remove(name: str, note: Note = ignore) -> int:
    """Remove a dataset with its updates, and return the bytes freed.

    If it was the default, the newest of the others takes its place. Received events that no update
    has learnt stay until it is removed a second time, and the hashes of forgotten users for good.
    """
    home = Home()
    datasets, log = home.datasets, home.log(name)
    if name not in datasets and not log.waiting():
        datasets.existing(name)
    with log.editing(note, even_if_damaged=True) as index, log.events() as events:
        if name not in datasets:
            return events.delete()
        learnt = 0
        with suppress(DamagedFileError):
            learnt = log.received(index)
        freed = log.size() + datasets.remove(name) + sweep(datasets.root)
        if log.folder.exists():
            log.commit(index.without_updates())
        freed += events.delete(learnt)
        if waiting := events.count():
            note(
                f"Received events that no update has learnt stay, for the next dataset named "
                f"{name}: {waiting:,}. To delete them too, run this command again."
            )
        if _default(home) == name and (others := [file.path for file in datasets.files()]):
            newest = max(others, key=lambda path: path.stat().st_mtime).stem
            datasets.make_default(newest)
            note(f"The default dataset is now {newest}.")
    if runs := home.runs.of(name):
        note(f"To resume {', '.join(runs)}, first prepare {name} again as it was.")
    return freed


def _default(home: Home) -> str | None:
    with suppress(RbmrecError):
        return home.datasets.default()
    return None


def _summary(dataset: Dataset) -> dict[str, Any]:
    ratings = dataset.ratings
    (levels, counts), lengths = tally(ratings.values), ratings.lengths[ratings.lengths > 0]
    return {
        "unrated": ratings.size - int(counts.sum()),
        "ratings_per_user": {
            "min": int(lengths.min()),
            "median": float(np.median(lengths)),
            "mean": float(lengths.mean()),
            "max": int(lengths.max()),
        },
        "density": ratings.size / (len(lengths) * (ratings.n_columns - dataset.new_items)),
        "histogram": _histogram(levels, counts),
        "dropped": dataset.origin.get("dropped", {}),
    }


def _histogram(levels: Array, counts: Array) -> dict[str, int]:
    """The count of each level, or of ten ranges where the scale is continuous."""
    labels = [np.format_float_positional(level, trim="-") for level in levels[:MAX_LEVELS]]
    if len(levels) > MAX_LEVELS:
        counts, edges = np.histogram(levels.astype(float), _BINS, weights=counts)
        labels = [f"{low:.6g} to {high:.6g}" for low, high in pairwise(edges)]
    return dict(zip(labels, counts.tolist(), strict=True))
