"""Interactions that came after a model was trained, as a test part of their own."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets, stable_order
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.dislikes import without_dislikes
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.texts import UNKNOWN, Texts
from rbmrec_cli.errors import Note, RbmrecError, UsageError
from rbmrec_cli.evaluation.evaluator import Evaluator, Metrics
from rbmrec_cli.jobs.export import SplitTable
from rbmrec_cli.model.rbm import sigmoid
from rbmrec_cli.store.model_file import StoredModel

if TYPE_CHECKING:
    from rbmrec_cli.jobs.sources import Sources
    from rbmrec_cli.readers.formats import Tabular

Scores = tuple[Metrics | None, Metrics | None]
_SCORED_USERS = 1000  # at most, before an update


@dataclass(frozen=True, eq=False)
class Later:
    dataset: Dataset  # the model's inputs, and then the later ones as the test part
    left_out: dict[str, int]  # interactions, by cause: learnt, unknown_users, unknown_items
    from_test_part: bool  # whether some of them are in the model's own test part

    @classmethod
    def of(cls, model: StoredModel, newer: CsrMatrix) -> "Later":
        """`newer` has the model's users and items first, and any others after them.

        All the model's data is input, except a test part that shares a pair with `newer`.
        """
        dataset = model.dataset
        n_users, n_items = dataset.ratings.n_rows, dataset.ratings.n_columns
        known_user = newer.rows < n_users
        known = known_user & np.isin(newer.indices, np.flatnonzero(dataset.listable))
        own = newer.where(known)
        indptr = own.indptr[np.arange(n_users + 1).clip(max=own.n_rows)]
        own = replace(own, indptr=indptr, n_columns=n_items)

        overlaps = not model.config["refit"] and _held(own, dataset.part(Part.TEST), dataset).any()
        is_input, parts = np.ones(dataset.ratings.size, bool), dataset.parts.clip(max=Part.VALID)
        if overlaps:
            is_input, parts = dataset.parts < Part.TEST, dataset.parts
            is_input |= False if dataset.fold_in is None else dataset.fold_in
        inputs = dataset.ratings.where(is_input)
        learnt = _held(own, inputs, dataset)
        fold_in = None if dataset.fold_in is None else dataset.fold_in[is_input]
        dataset = replace(dataset, ratings=inputs, parts=parts[is_input], fold_in=fold_in)
        dataset = _with_test(dataset, own.where(~learnt).distinct())
        left_out = {
            "learnt": int(learnt.sum()),
            "unknown_users": int((~known_user).sum()),
            "unknown_items": int((known_user & ~known).sum()),
        }
        method = dataset.split_method if overlaps else "time" if dataset.dated else "random"
        return cls(split_by(dataset, method), left_out, bool(overlaps))

    def applied_to(self, stored: StoredModel) -> StoredModel:
        """Return `stored` on this data, with the newest weights that have learnt none of it."""
        model = stored.model if self.from_test_part else replace(stored.model, tested=None)
        return replace(stored, dataset=self.dataset, scorer=replace(stored.scorer, model=model))

    @property
    def size(self) -> int:
        """How many interactions there are to score."""
        return self.dataset.part(Part.TEST).size


def scores_before(model: StoredModel, newer: CsrMatrix) -> Scores:
    """Those of `eval --test` on `newer`, for some of its users: plain, and with `--include-rated`.

    Only their histories are read, unless the model must be bound to the data without its test part.
    """
    dataset, scorer = model.dataset, model.scorer
    known = newer.where(np.isin(newer.indices, np.flatnonzero(dataset.listable), kind="table"))
    users = np.flatnonzero(known.lengths[: len(dataset.users)])
    count = min(len(users), model.config["valid_users"] or _SCORED_USERS, _SCORED_USERS)
    users = users[np.arange(count) * len(users) // max(1, count)]
    later = Later.of(replace(model, dataset=_only(dataset, users)), newer.only(users))
    if not later.size:
        return None, None
    if later.from_test_part:
        later = Later.of(model, newer.only(users))
        evaluator = Evaluator.of(later.dataset, Part.TEST)
        scorer = model.model.scorer(later.dataset, Part.TEST)
    else:
        counts = np.rint((len(dataset.users) + 1) * sigmoid(scorer.popularity.astype(float)) - 0.5)
        shares = counts.clip(1).astype(float) / np.count_nonzero(dataset.ratings.lengths)
        evaluator = replace(Evaluator.of(later.dataset, Part.TEST), shares=shares)

    def scores(include_rated: bool) -> Metrics:
        candidates = replace(evaluator.candidates, include_rated=include_rated)
        return replace(evaluator, candidates=candidates).evaluate(scorer).metrics

    return scores(False), scores(True) if dataset.repeats else None


def _only(dataset: Dataset, users: Array) -> Dataset:
    at = dataset.ratings.positions(users)
    fold_in = None if dataset.fold_in is None else dataset.fold_in[at]
    ratings = dataset.ratings.only(users)
    return replace(dataset, ratings=ratings, parts=dataset.parts[at], fold_in=fold_in)


def split_by(dataset: Dataset, method: str) -> Dataset:
    """The dataset, saying that its parts were made by `method`."""
    split = dataset.origin["split"] | {"method": method}
    return replace(dataset, origin=dataset.origin | {"split": split})


def _held(newer: CsrMatrix, among: CsrMatrix, dataset: Dataset) -> Array:
    """Which of their pairs are in `among`. Where repeats are kept, a newer event is not."""
    keys, among = newer.keys, among.only(np.flatnonzero(newer.lengths))
    held = np.isin(keys, among.keys)
    if dataset.repeats and newer.times is not None and among.times is not None:
        newest = among.distinct()
        assert newest.times is not None
        order = np.argsort(newest.keys)
        at = order[np.searchsorted(newest.keys[order], keys[held])]
        held[held] = newer.times[held] <= newest.times[at]
    return held


def _with_test(dataset: Dataset, later: CsrMatrix) -> Dataset:
    """The dataset with `later` at the end of each row, in its test part."""
    own = dataset.ratings
    order = stable_order(np.concatenate([own.rows, later.rows]))

    def joined(first: Array, second: Array | float) -> Array:
        return np.append(first, np.broadcast_to(second, later.size).astype(first.dtype))[order]

    times, weights, fold_in = own.times, own.weights, dataset.fold_in
    if times is not None:
        times = joined(times, times.max() + 1 if later.times is None else later.times)
    if weights is not None:
        weights = joined(weights, 1)
    if fold_in is not None:
        fold_in = joined(fold_in, False)
    indices, values = joined(own.indices, later.indices), joined(own.values, later.values)
    ratings = CsrMatrix(own.indptr + later.indptr, indices, values, own.n_columns, times, weights)
    parts = joined(dataset.parts, Part.TEST)
    return replace(dataset, ratings=ratings, parts=parts, fold_in=fold_in)


def read_later(
    test: "Sources", dataset: Dataset, given: Mapping[str, Any], note: Note
) -> CsrMatrix:
    """The interactions of some files or frames, as `Later.of` takes them.

    Flags that are not `given` are the dataset's, unless the files are as `export split` writes.
    """
    from rbmrec_cli.jobs.sources import inherited_reading, listed, tables  # which load pandas
    from rbmrec_cli.readers.log import read_log

    if not (sources := tables(listed(test))):
        raise UsageError("--test names no file.")
    flags = dataset.origin.get("reading", {})
    if all(_is_exported(source, dataset) for source in sources):
        flags = {"unrated": ""} if dataset.scale else {}
    reading = inherited_reading(flags, given)
    if dataset.scale is None and reading.unrated is None:
        reading = replace(reading, implicit=True)
    report = ReadReport(note)
    newer, _ = without_dislikes(read_log(sources, reading, report, later=True), report)
    if newer.quantities is not None:
        newer = newer.take(newer.quantities > 0)
    own, times = dataset.ratings.times, newer.times
    if (
        dataset.has_dates
        and own is not None
        and times is not None
        and 0 < times.max(initial=0) < own.min()
    ):
        note("Every entry of --test is dated before all of the model's own. Check its dates.")
    return _matrix(newer, dataset)


def _is_exported(source: "Tabular", dataset: Dataset) -> bool:
    from rbmrec_cli.readers.table import Table

    header = [*SplitTable(dataset, dataset.ratings.take(np.arange(0))).columns]
    with suppress(RbmrecError):  # the reader proper will name the cause, or have the right flags
        return Table(source, header.__contains__, ReadReport()).header == header
    return False


def _matrix(newer: Interactions, dataset: Dataset) -> CsrMatrix:
    """`newer` by the dataset's indices, oldest first. Ids that it lacks follow its own."""
    users, n_users = _indices(newer.user_ids, dataset.users)
    items, n_items = _indices(newer.item_ids, dataset.catalogue.ids)
    rows, columns, times = users[newer.users], items[newer.items], newer.times
    order = np.lexsort((rows,) if times is None else (times, rows))
    return CsrMatrix(
        offsets(np.bincount(rows, minlength=n_users)),
        columns[order].astype(np.int32),
        newer.values[order],
        n_items,
        None if times is None else times[order].astype(float),
    )


def _indices(ids: list[str], known: Texts) -> tuple[Array, int]:
    indices = known.find(ids)
    new = np.flatnonzero(indices == UNKNOWN)
    indices[new] = len(known) + np.arange(len(new))
    return indices, len(known) + len(new)
