"""Entries that came after a model was trained, as a test part of their own."""

from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, stable_order
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.store.model_file import StoredModel


@dataclass(frozen=True, eq=False)
class Later:
    dataset: Dataset  # the model's inputs, and then the later entries as the test part
    left_out: dict[str, int]  # entries, by cause: learnt, unknown_users, unknown_items
    from_test_part: bool  # whether some of them are in the model's own test part

    @classmethod
    def of(cls, model: StoredModel, entries: CsrMatrix) -> "Later":
        """`entries` has the model's users and items first, and any others after them.

        All the model's data is input, except a test part that shares an entry with `entries`.
        """
        dataset = model.dataset
        n_users, n_items = dataset.ratings.n_rows, dataset.ratings.n_columns
        known_user = entries.rows < n_users
        known = known_user & np.isin(entries.indices, np.flatnonzero(dataset.listable))
        own = entries.where(known)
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

    @property
    def size(self) -> int:
        """How many entries there are to score."""
        return self.dataset.part(Part.TEST).size


def split_by(dataset: Dataset, method: str) -> Dataset:
    """The dataset, saying that its parts were made by `method`."""
    split = dataset.origin["split"] | {"method": method}
    return replace(dataset, origin=dataset.origin | {"split": split})


def _held(entries: CsrMatrix, among: CsrMatrix, dataset: Dataset) -> Array:
    """Which entries' pairs are in `among`. Where repeats are kept, a newer event is not."""
    keys = entries.keys
    held = np.isin(keys, among.keys)
    if dataset.repeats and entries.times is not None and among.times is not None:
        newest = among.distinct()
        assert newest.times is not None
        order = np.argsort(newest.keys)
        at = order[np.searchsorted(newest.keys[order], keys[held])]
        held[held] = entries.times[held] <= newest.times[at]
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
