"""Prepared datasets: their tensors, and the folder that holds them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import Texts
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.files import atomic_write, check_writable
from rbmrec_cli.store.folder import Folder, sweep
from rbmrec_cli.store.tensor_file import write_file


def dataset_header(dataset: Dataset) -> dict[str, Any]:
    values, features = dataset.ratings.values, dataset.catalogue.features
    rated = values[~np.isnan(values)]
    return {
        "data": dataset.name,
        "users": int(np.count_nonzero(dataset.ratings.lengths)),
        "items": len(dataset.catalogue) - dataset.new_items,
        "new_items": dataset.new_items,
        "item_features": features.n_columns if features else 0,
        "ratings": dataset.ratings.size,
        "mean_rating": float(rated.mean(dtype=np.float64)) if len(rated) else None,
        "splits": dataset.split_sizes(),
        "scale": asdict(dataset.scale) if dataset.scale else None,
        "dated": dataset.dated,
        "has_dates": dataset.has_dates,
        "repeats": dataset.repeats,
        "weighted": dataset.ratings.weights is not None,
        "fingerprint": dataset.fingerprint,
        "state": dataset.state,
        "origin": dataset.origin,
    }


def state_of(header: dict[str, Any]) -> str:
    """`Dataset.state`, from a header of any format."""
    return header["origin"].get("growth", [header["fingerprint"]])[-1]


def dataset_tensors(dataset: Dataset) -> dict[str, Array]:
    catalogue, ratings, features = dataset.catalogue, dataset.ratings, dataset.catalogue.features
    texts = {
        "user_ids": dataset.users,
        "item_ids": catalogue.ids,
        "titles": catalogue.titles,
        "genres": catalogue.genres,
        "authors": catalogue.authors,
        "isbns": catalogue.isbns,
        "feature_names": catalogue.feature_names,
        "other_columns": catalogue.others,
    }
    tensors = {
        **{f"{name}.bytes": text.data for name, text in texts.items() if text is not None},
        **{f"{name}.offsets": text.offsets for name, text in texts.items() if text is not None},
        "years": catalogue.years,
        "imdb": catalogue.imdb,
        "item_states": dataset.item_states,
        "features.starts": features.indptr if features else None,
        "features.columns": features.indices if features else None,
        "ratings.starts": ratings.indptr,
        "ratings.items": ratings.indices,
        "ratings.values": ratings.values,
        "ratings.times": ratings.times,
        "ratings.weights": ratings.weights,
        "ratings.parts": dataset.parts,
        "ratings.fold_in": None if dataset.fold_in is None else dataset.fold_in.view(np.uint8),
        "ratings.quantities": dataset.quantities,
        "events": dataset.events,
    }
    return {name: tensor for name, tensor in tensors.items() if tensor is not None}


def dataset_from(header: dict[str, Any], tensors: Mapping[str, Array]) -> Dataset:
    """Of any format: what came after the first is optional."""
    catalogue = _catalogue(tensors)
    starts, items, values, parts = (
        tensors[f"ratings.{name}"] for name in ("starts", "items", "values", "parts")
    )
    times, weights, fold_in = (
        tensors.get(f"ratings.{name}") for name in ("times", "weights", "fold_in")
    )
    return Dataset(
        header["data"],
        _texts(tensors, "user_ids"),
        catalogue,
        CsrMatrix(starts, items, values, len(catalogue), times, weights),
        parts,
        Scale(**header["scale"]) if header["scale"] else None,
        dated=header["dated"],
        origin=header["origin"],
        has_dates=header.get("has_dates", False),
        repeats=header.get("repeats", False),
        item_states=np.asarray(tensors["item_states"]) if "item_states" in tensors else None,
        fold_in=None if fold_in is None else np.asarray(fold_in).view(bool),
        events=tensors.get("events"),
        quantities=tensors.get("ratings.quantities"),
    )


def _texts(tensors: Mapping[str, Array], name: str) -> Texts:
    return Texts(tensors[f"{name}.bytes"], np.asarray(tensors[f"{name}.offsets"]))


def _catalogue(tensors: Mapping[str, Array]) -> Catalogue:
    years, imdb = np.asarray(tensors["years"]), np.asarray(tensors["imdb"])
    ids, titles, genres, authors, isbns = (
        _texts(tensors, name) if f"{name}.bytes" in tensors else Texts.blank(len(years))
        for name in ("item_ids", "titles", "genres", "authors", "isbns")
    )
    features = names = None
    if "features.starts" in tensors:
        names = _texts(tensors, "feature_names")
        starts, columns = (np.asarray(tensors[f"features.{it}"]) for it in ("starts", "columns"))
        features = CsrMatrix(starts, columns, np.ones(len(columns), np.float32), len(names))
    others = _texts(tensors, "other_columns") if "other_columns.bytes" in tensors else None
    return Catalogue(ids, titles, genres, years, imdb, authors, isbns, features, names, others)


@dataclass(frozen=True)
class Datasets(Folder):
    kind = "dataset"
    when_missing = "See `rbmrec datasets`, or add it with `rbmrec fetch` or `rbmrec prepare`."

    def save(self, dataset: Dataset) -> None:
        check_writable(self.root, create=True)
        sweep(self.root)
        header, tensors = dataset_header(dataset), dataset_tensors(dataset)
        write_file(self.path(dataset.name), self.kind, header, tensors)

    def load(self, name: str) -> Dataset:
        file = self.open(name)
        return dataset_from({**file.header, "data": name}, file.tensors())

    def default(self) -> str:
        """The name of the set last fetched or prepared."""
        if not self.has_default():
            raise RbmrecError(
                "There is no dataset yet. Run `rbmrec fetch ml-1m` or `rbmrec prepare FILE`."
            )
        return self._pointer.read_text("utf-8", "replace").strip()

    def has_default(self) -> bool:
        return self._pointer.is_file()

    def make_default(self, name: str) -> None:
        with atomic_write(self._pointer) as scratch:
            scratch.write_text(name, "utf-8")

    @property
    def _pointer(self) -> Path:
        return self.root / "default.txt"
