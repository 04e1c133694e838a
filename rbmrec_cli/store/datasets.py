"""Prepared datasets: their tensors, and the folder that holds them."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rbmrec_cli.data.attributes import Column, ColumnType
from rbmrec_cli.data.catalogue import OWN_COLUMNS, Catalogue
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.dislikes import NO_DISLIKES, Dislikes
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
        "columns": {name: it._asdict() for name, it in dataset.catalogue.types.items()},
        "listable": dataset.origin.get("listable"),
        "dislikes": len(dataset.dislikes),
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
    origin = header["origin"]
    return origin.get("growth", [origin.get("state", header["fingerprint"])])[-1]


def dataset_tensors(dataset: Dataset) -> dict[str, Array]:
    catalogue, ratings, features = dataset.catalogue, dataset.ratings, dataset.catalogue.features
    columns = {f"columns.{at}": it for at, it in enumerate(catalogue.columns.values())}
    dislikes = dataset.dislikes or None
    texts = {
        "user_ids": dataset.users,
        "item_ids": catalogue.ids,
        "titles": catalogue.titles,
        "genres": catalogue.genres,
        "authors": catalogue.authors,
        "isbns": catalogue.isbns,
        "feature_names": catalogue.feature_names,
        "dislikes.users": dislikes and dislikes.users,
        "dislikes.items": dislikes and dislikes.items,
        **{f"{name}.words": it.words for name, it in columns.items()},
    }
    tensors = {
        **{f"{name}.bytes": text.data for name, text in texts.items() if text is not None},
        **{f"{name}.offsets": text.offsets for name, text in texts.items() if text is not None},
        **{f"{name}.data": it.data for name, it in columns.items() if len(it.data)},
        **{f"{name}.starts": it.starts for name, it in columns.items()},
        "dislikes.starts": dislikes and dislikes.starts,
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
    catalogue, dislikes = _catalogue(header, tensors), NO_DISLIKES
    if "dislikes.starts" in tensors:
        users, disliked = (_texts(tensors, f"dislikes.{it}") for it in ("users", "items"))
        dislikes = Dislikes(users, np.asarray(tensors["dislikes.starts"]), disliked)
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
        dislikes=dislikes,
    )


def _texts(tensors: Mapping[str, Array], name: str) -> Texts:
    return Texts(tensors[f"{name}.bytes"], np.asarray(tensors[f"{name}.offsets"]))


def _catalogue(header: dict[str, Any], tensors: Mapping[str, Array]) -> Catalogue:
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
    catalogue = Catalogue(ids, titles, genres, years, imdb, authors, isbns, features, names)
    if "columns" not in header:
        return replace(catalogue, columns=_from_features(catalogue))
    types = enumerate(header["columns"].items())
    found = {name: _column(tensors, f"columns.{at}", ColumnType(**it)) for at, (name, it) in types}
    return replace(catalogue, columns=found)


def _column(tensors: Mapping[str, Array], name: str, type: ColumnType) -> Column:
    return Column(
        type,
        np.asarray(tensors.get(f"{name}.data", np.zeros(0, np.int32))),
        _texts(tensors, f"{name}.words") if type.kind in ("text", "list") else None,
        np.asarray(tensors[f"{name}.starts"]) if type.kind == "list" else None,
    )


def _from_features(catalogue: Catalogue) -> dict[str, Column]:
    """Format 2 kept tags and further columns as features alone, and so only in part.

    They give the features again after an update, under names that no expression can use.
    """
    if catalogue.features is None or catalogue.feature_names is None:
        return {}
    roles, _, words = zip(
        *(it.partition("=") for it in catalogue.feature_names.tolist()), strict=True
    )
    columns = {}
    for role in sorted(set(roles) - {*OWN_COLUMNS, "years"}):
        has_role = np.array([it == role for it in roles])
        own = catalogue.features.where(has_role[catalogue.features.indices])
        type = ColumnType("list", roles=role)
        columns[f"_{role}"] = Column(type, own.indices, Texts.of(words), own.indptr)
    return columns


@dataclass(frozen=True)
class Datasets(Folder):
    kind = "dataset"
    when_missing = "See `rbmrec datasets`, or add it with `rbmrec fetch` or `rbmrec prepare`."

    def save(self, dataset: Dataset) -> None:
        check_writable(self.root, create=True)
        sweep(self.root)
        header, tensors = dataset_header(dataset), dataset_tensors(dataset)
        write_file(self.path(dataset.name), self.kind, header, tensors)
        shutil.rmtree(self.scores_folder(dataset.name), ignore_errors=True)

    def remove(self, name: str) -> int:
        shutil.rmtree(self.scores_folder(name), ignore_errors=True)
        return super().remove(name)

    def scores_folder(self, name: str) -> Path:
        """Where the baselines' scores on a dataset are cached."""
        return self.path(name).with_suffix(".baselines")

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
