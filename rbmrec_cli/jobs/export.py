"""A dataset's parts as tables of ids, for other tools to train and be scored on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part

if TYPE_CHECKING:
    import pandas as pd

_BLOCK = 50_000  # rows


@dataclass(frozen=True, eq=False)
class SplitTable:
    """Each user's entries, oldest first, in the columns that the dataset has."""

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
    return {name: table.to_frame() for name, table in split_tables(dataset).items()}


def _cells(column: Array) -> list[Any]:
    if column.dtype == object:
        return column.tolist()
    levels, codes = np.unique(column, return_inverse=True)
    exact = [float(text) for text in levels.astype(str)]
    cells = [None if np.isnan(it) else int(it) if it.is_integer() else it for it in exact]
    return np.array(cells, object)[codes].tolist()
