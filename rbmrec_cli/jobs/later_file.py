"""Reading the later entries of `eval --test`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.texts import UNKNOWN, Texts
from rbmrec_cli.errors import Note, RbmrecError, UsageError
from rbmrec_cli.jobs.export import SplitTable
from rbmrec_cli.jobs.sources import Sources, inherited_reading, listed, tables
from rbmrec_cli.readers.formats import Tabular
from rbmrec_cli.readers.log import read_log
from rbmrec_cli.readers.table import Table


def read_later(test: Sources, dataset: Dataset, given: Mapping[str, Any], note: Note) -> CsrMatrix:
    """The entries of some files or frames, as `Later.of` takes them.

    Flags that are not `given` are the dataset's, unless the files are as `export split` writes.
    """
    if not (sources := tables(listed(test))):
        raise UsageError("--test names no file.")
    flags = dataset.origin.get("reading", {})
    if all(_is_exported(source, dataset) for source in sources):
        flags = {"unrated": ""} if dataset.scale else {}
    reading = inherited_reading(flags, given)
    if dataset.scale is None and reading.unrated is None:
        reading = replace(reading, implicit=True)
    entries = read_log(sources, reading, ReadReport(note), later=True)
    if entries.quantities is not None:
        entries = entries.take(entries.quantities > 0)
    own, times = dataset.ratings.times, entries.times
    if (
        dataset.has_dates
        and own is not None
        and times is not None
        and 0 < times.max(initial=0) < own.min()
    ):
        note("Every entry of --test is dated before all of the model's own. Check its dates.")
    return _matrix(entries, dataset)


def _is_exported(source: Tabular, dataset: Dataset) -> bool:
    header = [*SplitTable(dataset, dataset.ratings.take(np.arange(0))).columns]
    with suppress(RbmrecError):  # the reader proper will name the cause, or have the right flags
        return Table(source, header.__contains__, ReadReport()).header == header
    return False


def _matrix(entries: Interactions, dataset: Dataset) -> CsrMatrix:
    """`entries` by the dataset's indices, oldest first. Ids that it lacks follow its own."""
    users, n_users = _indices(entries.user_ids, dataset.users)
    items, n_items = _indices(entries.item_ids, dataset.catalogue.ids)
    rows, columns, times = users[entries.users], items[entries.items], entries.times
    order = np.lexsort((rows,) if times is None else (times, rows))
    return CsrMatrix(
        offsets(np.bincount(rows, minlength=n_users)),
        columns[order].astype(np.int32),
        entries.values[order],
        n_items,
        None if times is None else times[order].astype(float),
    )


def _indices(ids: list[str], known: Texts) -> tuple[Array, int]:
    indices = known.find(ids)
    new = np.flatnonzero(indices == UNKNOWN)
    indices[new] = len(known) + np.arange(len(new))
    return indices, len(known) + len(new)
