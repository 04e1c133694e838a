"""EASE (Steck 2019): a ridge regression of each item on all the others, in closed form."""

import os
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np
from scipy.linalg import lapack

from rbmrec_cli.baselines.fitting import Build, FitOptions, Fitted, Range, tuned
from rbmrec_cli.baselines.histories import (
    RECENCY_RANGES,
    Recency,
    as_scipy,
    choices,
    is_sequential,
    product,
    tie_break,
)
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users, blocks

TOP_ITEMS = 6000  # that `ease-top` keeps. Their matrix takes seconds to invert
_BYTES_PER_CELL = 28  # of the item matrix, at the peak of the search
_SPARSE_COST = 1000  # of adding up one pair of interactions, in cells of a dense product
_STRIP = 64  # columns of the weights that stay in cache, while many users are scored on them
_ASSUMED_MEMORY = 16e9  # where the system does not say
_DOUBLINGS = range(-6, 7)  # of the default penalty, which are tried


@dataclass(frozen=True, eq=False)
class Ease(Scorer):
    weights: Array  # (n, n): what choosing the row's item adds to the column's
    items: Array  # (n,) those that have weights, in order
    prior: Array  # (items,)
    recency: Recency = field(default_factory=Recency)

    def scores(self, users: Users) -> Array:
        """(users, items). The users' `emphasis` takes the place of recency."""
        histories, scores = users.histories, np.tile(self.prior, (len(users), 1))
        if users.emphasis is None:
            inputs = self.recency.weighted(histories)
        else:
            inputs = histories.with_values(users.emphasis)
        rows, count = as_scipy(_among(inputs, self.items), np.float32), len(self.items)
        strips = np.array_split(self.weights, 1 + count // _STRIP * (rows.nnz > count), axis=1)
        scores[:, self.items] += np.hstack([rows @ strip for strip in strips])
        return scores

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        return candidates.best(self.scores(users), users, top)


class Gram:
    """How many users chose each pair of items: all that EASE needs, whatever its penalty.

    With far fewer users than items, the users' matrix is inverted instead (Woodbury's identity).
    """

    def __init__(
        self, inputs: CsrMatrix, device: str = "cpu", most_items: int | None = None
    ) -> None:
        self.device, self.prior = device, tie_break(inputs)
        n_items = int(inputs.indices.max()) + 1  # new items, at the end, need no weights
        inputs = choices(inputs)
        self.items = np.sort(
            np.argsort(-inputs.column_counts[:n_items], kind="stable")[:most_items]
        )
        _check_memory(len(self.items))
        inputs = _among(inputs, self.items)
        self.chosen = _dense(inputs) if 2 * inputs.n_rows < inputs.n_columns else None
        self.counts = _shared(inputs) if self.chosen is None else self.chosen @ self.chosen.T

    def solve(self, penalty: float) -> Ease:
        ridge = self.counts.copy()
        np.fill_diagonal(ridge, ridge.diagonal() + penalty)
        weights = self._inverse(ridge)
        if self.chosen is not None:
            weights = self.chosen.T @ (weights @ self.chosen)
            np.fill_diagonal(weights, weights.diagonal() - 1)
        weights /= -weights.diagonal()
        np.fill_diagonal(weights, 0)
        return Ease(weights, self.items, self.prior)

    def _inverse(self, matrix: Array) -> Array:
        """Invert a positive definite matrix, which it may overwrite, by its Cholesky factor."""
        if self.device == "cpu":
            lower, _ = lapack.spotrf(matrix.T, lower=True, overwrite_a=True)
            lower, _ = lapack.spotri(lower, lower=True, overwrite_c=True)
            return (lower + np.tril(lower, -1).T).T.copy()
        import torch

        factor = torch.linalg.cholesky(torch.from_numpy(matrix).to(self.device))
        return torch.cholesky_inverse(factor).T.contiguous().cpu().numpy()  # which is symmetric


def fit(dataset: Dataset, part: Part, options: FitOptions, most_items: int | None = None) -> Fitted:
    """Fit EASE on all the items, or on the `most_items` that most users chose."""
    default = float(round(dataset.split_sizes()["train"] ** 0.5) or 1)
    ranges = RECENCY_RANGES if is_sequential(dataset) else {}
    ranges = ranges | {"lambda": Range([default * 2.0**power for power in _DOUBLINGS], default)}
    builder = partial(_builder, options.device, most_items)
    return Fitted("ease", *tuned(builder, ranges, dataset, part, options))


def _builder(device: str, most_items: int | None, inputs: CsrMatrix) -> Build:
    solve = lru_cache(1)(Gram(inputs, device, most_items).solve)
    return lambda settings: replace(solve(settings["lambda"]), recency=Recency.of(settings))


def _among(rows: CsrMatrix, items: Array) -> CsrMatrix:
    """Return the columns of some items, which are in order."""
    kept = rows.where(np.isin(rows.indices, items))
    places = np.searchsorted(items, kept.indices).astype(np.int32)
    return replace(kept, indices=places, n_columns=len(items))


def _shared(inputs: CsrMatrix) -> Array:
    """XᵀX"""
    n_items = inputs.n_columns
    if _SPARSE_COST * np.square(inputs.lengths).sum() < inputs.n_rows * n_items**2:
        return product(inputs.transposed(), inputs)
    counts = np.zeros((n_items, n_items), np.float32)
    for rows in blocks(inputs.n_rows, n_items):
        block = _dense(inputs.take(rows))
        counts += block.T @ block
    return counts


def _dense(rows: CsrMatrix) -> Array:
    chosen = np.zeros((rows.n_rows, rows.n_columns), np.float32)
    chosen[rows.rows, rows.indices] = rows.values
    return chosen


def _check_memory(items: int) -> None:
    needed, memory = _BYTES_PER_CELL * items**2, _ASSUMED_MEMORY
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise RbmrecError(
            f"ease learns a matrix of {items:,} × {items:,} items, which needs about "
            f"{needed / 1e9:,.0f} GB of memory, and there are {memory / 1e9:,.0f} GB. "
            "Use ease-top, or prepare the data with --top-items or --min-item-ratings."
        )
