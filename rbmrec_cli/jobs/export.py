"""For other tools: a dataset's parts as tables of ids, and a model's hidden activations."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.erasure import present_users
from rbmrec_cli.data.texts import Texts
from rbmrec_cli.errors import Progress, RbmrecError, no_progress
from rbmrec_cli.files import check_writable
from rbmrec_cli.jobs.datasets import open_dataset
from rbmrec_cli.jobs.models import open_model
from rbmrec_cli.jobs.options import ExportOptions
from rbmrec_cli.model.scorer import blocks
from rbmrec_cli.store.model_file import StoredModel

if TYPE_CHECKING:
    import pandas as pd

_BLOCK = 50_000  # rows


@dataclass(frozen=True, eq=False)
class SplitTable:
    """Each user's interactions, oldest first, in the columns that the dataset has."""

    dataset: Dataset
    entries: CsrMatrix

    @cached_property
    def columns(self) -> dict[str, Array]:
        dataset, entries = self.dataset, self.entries
        columns = {
            "user": np.array(dataset.users.tolist(), object)[entries.rows],
            "item": np.array(dataset.catalogue.ids.tolist(), object)[entries.indices],
            "rating": entries.values if dataset.scale else None,
            "time": entries.times,
            "weight": entries.weights,
        }
        return {name: column for name, column in columns.items() if column is not None}

    def blocks(self) -> Iterator[list[dict[str, Any]]]:
        """The rows, with numbers in their shortest exact form, and None for NaN."""
        for start in range(0, self.entries.size, _BLOCK):
            cells = [_cells(column[start : start + _BLOCK]) for column in self.columns.values()]
            yield [dict(zip(self.columns, row, strict=True)) for row in zip(*cells, strict=True)]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns)


def split_tables(dataset: Dataset) -> dict[str, SplitTable]:
    """train, valid and test; and under `--split new-users`, valid-input and test-input."""
    parts = {part.name.lower(): dataset.part(part) for part in Part}
    if dataset.fold_in is not None:
        for part in (Part.VALID, Part.TEST):
            is_input = (dataset.parts == part) & dataset.fold_in
            parts[f"{part.name.lower()}-input"] = dataset.ratings.where(is_input)
    return {name: SplitTable(dataset, entries) for name, entries in parts.items()}


def split_frames(dataset: Dataset) -> dict[str, "pd.DataFrame"]:
    """The same tables, as frames."""
    return {name: table.to_frame() for name, table in split_tables(dataset).items()}


def split_files(options: ExportOptions, folder: Path) -> tuple[str, dict[Path, SplitTable]]:
    """Return the dataset's name and the tables to write in `folder`, which is ready for them."""
    if options.model is None:
        dataset = open_dataset(options.data, options.note)
    else:
        dataset = open_model(options, options.note).split_dataset()
    tables = {folder / f"{name}.csv": table for name, table in split_tables(dataset).items()}
    if not options.force and (taken := next(filter(Path.exists, tables), None)):
        raise RbmrecError(f"{taken} exists. Choose another --out, or pass --force to replace it.")
    check_writable(folder, create=True)
    return dataset.name, tables


@dataclass(frozen=True, eq=False)
class Activations:
    """One hidden layer of a model, with a row for each user or for each item."""

    model: StoredModel
    side: str  # users or items
    layer: int  # from 1

    @cached_property
    def columns(self) -> dict[str, type]:
        width = self._values(np.arange(1)).shape[1]
        return {self.side.removesuffix("s"): str} | {f"h{n + 1}": float for n in range(width)}

    @property
    def ids(self) -> Texts:
        dataset = self.model.dataset
        return dataset.users if self.side == "users" else dataset.catalogue.ids

    def blocks(self, progress: Progress = no_progress) -> Iterator[list[dict[str, Any]]]:
        """The rows, a block at a time."""
        with progress("Exporting") as update:
            ids = self.ids
            listed = (
                present_users(self.model.dataset) if self.side == "users" else np.arange(len(ids))
            )
            for block in (listed[it] for it in blocks(len(listed), 1)):
                rows = zip(block, self._values(block).astype(float).round(6).tolist(), strict=True)
                yield [dict(zip(self.columns, [ids[at], *own], strict=True)) for at, own in rows]
                update(block[-1] + 1, len(ids))

    def _values(self, rows: Array) -> Array:
        model = self.model
        return model.scorer.activations(model.dataset.ratings, self.side, rows, self.layer)


def activations(options: ExportOptions) -> Activations:
    """Open the layer that `export users` or `export items` writes: by default, the top one."""
    model, side = options.compute().scoring(open_model(options, options.note)), options.what
    layers = 1 + len(model.model.stacks.get(side, ()))
    found = Activations(model, side, options.layer or layers)
    if found.layer > layers:
        raise RbmrecError(
            f"{model.name} has no layer {found.layer}: its top one is {layers}. "
            "Lower --layer, or train with --stack."
        )
    options.note(
        f"Layer {found.layer} of {layers}: {len(found.columns) - 1:,} features for each of "
        f"{len(found.ids):,} {side}."
    )
    return found


def _cells(column: Array) -> list[Any]:
    if column.dtype == object:
        return column.tolist()
    levels, codes = np.unique(column, return_inverse=True)
    exact = [float(text) for text in levels.astype(str)]
    cells = [None if np.isnan(it) else int(it) if it.is_integer() else it for it in exact]
    return np.array(cells, object)[codes].tolist()
