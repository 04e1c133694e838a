"""EASE (Steck 2019): a ridge regression of each item on all the others, in closed form."""

import os
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.scoring.lists import Lists
from rbmrec_cli.scoring.products import Products
from rbmrec_cli.scoring.scorer import UNRATED, Candidates, Scorer, Users, blocks

_BYTES_PER_CELL = 40  # of the item matrix, at the peak of inverting it
_ASSUMED_MEMORY = 16e9  # where the system does not say
_TIE_BREAK = 1e-6  # the score of the most popular item to an empty history


@dataclass(frozen=True, eq=False)
class Ease(Scorer):
    weights: Array  # (items, items): what choosing the row's item adds to the column's
    prior: Array

    def scores(self, users: Users) -> Array:
        """(users, items)"""
        histories = users.histories
        emphasis = np.ones(histories.size) if users.emphasis is None else users.emphasis
        factors = emphasis.astype(np.float32)[:, None]
        return Products().row_sums(histories, factors, self.weights[:, None]) + self.prior

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        return candidates.best(self.scores(users), users, top)


class Gram:
    """How many users chose each pair of items: all that EASE needs, whatever its penalty.

    With far fewer users than items, the users' matrix is inverted instead (Woodbury's identity).
    """

    def __init__(self, inputs: Ratings, device: str = "cpu") -> None:
        _check_memory(inputs.n_columns)
        self.device, self.popularity = device, inputs.column_counts.astype(np.float32)
        self.chosen = _dense(inputs) if 2 * inputs.n_rows < inputs.n_columns else None
        if self.chosen is not None:
            self.counts = self.chosen @ self.chosen.T
            return
        self.counts = np.zeros((inputs.n_columns, inputs.n_columns), np.float32)
        for rows in blocks(inputs.n_rows, inputs.n_columns):
            block = _dense(inputs.take(rows))
            self.counts += block.T @ block

    def solve(self, penalty: float) -> Ease:
        ridge = self.counts.copy()
        np.fill_diagonal(ridge, ridge.diagonal() + penalty)
        weights = self._inverse(ridge)
        if self.chosen is not None:
            weights = self.chosen.T @ (weights @ self.chosen)
            np.fill_diagonal(weights, weights.diagonal() - 1)
        weights /= -weights.diagonal()
        np.fill_diagonal(weights, 0)
        return Ease(weights, _TIE_BREAK * self.popularity / self.popularity.max(initial=1))

    def _inverse(self, matrix: Array) -> Array:
        if self.device == "cpu":
            return np.linalg.inv(matrix)
        import torch

        return torch.tensor(matrix, device=self.device).inverse().contiguous().cpu().numpy()


def default_penalty(inputs: Ratings) -> float:
    return float(round(inputs.size**0.5) or 1)


def _dense(rows: Ratings) -> Array:
    chosen = np.zeros((rows.n_rows, rows.n_columns), np.float32)
    chosen[rows.rows, rows.indices] = 1
    return chosen


def _check_memory(items: int) -> None:
    needed, memory = _BYTES_PER_CELL * items**2, _ASSUMED_MEMORY
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise RbmrecError(
            f"ease learns a matrix of {items:,} × {items:,} items, which needs about "
            f"{needed / 1e9:,.0f} GB of memory, and there are {memory / 1e9:,.0f} GB. "
            "Prepare the data with --top-items or --min-item-ratings, or leave ease out."
        )
