"""Prepared datasets: their tensors, and the folder that holds them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import Texts
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.files import atomic_write, check_writable
from rbmrec_cli.store.folder import Folder
from rbmrec_cli.store.tensor_file import write_file


def dataset_header(dataset: Dataset) -> dict[str, Any]:
    rated = dataset.ratings.rated().values
    return {
        "data": dataset.name,
        "users": len(dataset.users),
        "items": len(dataset.catalogue),
        "ratings": dataset.ratings.size,
        "mean_rating": float(rated.mean(dtype=np.float64)) if len(rated) else None,
        "splits": dataset.split_sizes(),
        "scale": asdict(dataset.scale) if dataset.scale else None,
        "dated": dataset.dated,
        "fingerprint": dataset.fingerprint,
        "origin": dataset.origin,
    }


def dataset_tensors(dataset: Dataset) -> dict[str, Array]:
    catalogue, ratings = dataset.catalogue, dataset.ratings
    texts = {
        "user_ids": dataset.users,
        "item_ids": catalogue.ids,
        "titles": catalogue.titles,
        "genres": catalogue.genres,
    }
    return {
        **{f"{name}.bytes": text.data for name, text in texts.items()},
        **{f"{name}.offsets": text.offsets for name, text in texts.items()},
        "years": catalogue.years,
        "imdb": catalogue.imdb,
        "ratings.starts": ratings.indptr,
        "ratings.items": ratings.indices,
        "ratings.values": ratings.values,
        "ratings.parts": dataset.parts,
    }


def dataset_from(header: dict[str, Any], tensors: Mapping[str, Array]) -> Dataset:
    users, ids, titles, genres = (
        Texts(tensors[f"{name}.bytes"], np.asarray(tensors[f"{name}.offsets"]))
        for name in ("user_ids", "item_ids", "titles", "genres")
    )
    starts, items, values, parts = (
        tensors[f"ratings.{name}"] for name in ("starts", "items", "values", "parts")
    )
    return Dataset(
        header["data"],
        users,
        Catalogue(ids, titles, genres, np.asarray(tensors["years"]), np.asarray(tensors["imdb"])),
        Ratings(starts, items, values, len(ids)),
        parts,
        Scale(**header["scale"]) if header["scale"] else None,
        header["dated"],
        header["origin"],
    )


@dataclass(frozen=True)
class Datasets(Folder):
    kind = "dataset"
    when_missing = "See `rbmrec datasets`, or add it with `rbmrec fetch` or `rbmrec prepare`."

    def save(self, dataset: Dataset) -> None:
        check_writable(self.root, create=True)
        header, tensors = dataset_header(dataset), dataset_tensors(dataset)
        write_file(self.path(dataset.name), self.kind, header, tensors)

    def load(self, name: str) -> Dataset:
        file = self.open(name)
        return dataset_from({**file.header, "data": name}, file.tensors())

    def default(self) -> str:
        """The name of the set last fetched or prepared."""
        if not self._pointer.is_file():
            raise RbmrecError(
                "There is no dataset yet. Run `rbmrec fetch ml-1m` or `rbmrec prepare FILE`."
            )
        return self._pointer.read_text("utf-8", "replace").strip()

    def make_default(self, name: str) -> None:
        with atomic_write(self._pointer) as scratch:
            scratch.write_text(name, "utf-8")

    @property
    def _pointer(self) -> Path:
        return self.root / "default.txt"
