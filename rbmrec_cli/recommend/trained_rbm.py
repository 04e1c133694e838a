"""One RBM of a model, as the arrays and the functions of a textbook."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.keywords import python_errors
from rbmrec_cli.model.energy import Energy, Row
from rbmrec_cli.model.members.choice import Choice
from rbmrec_cli.model.rbm import sigmoid
from rbmrec_cli.options import Options, option
from rbmrec_cli.recommend.histories import Histories
from rbmrec_cli.recommend.inspection import member_named
from rbmrec_cli.recommend.lookup import Lookup, as_id, ids_in, ratings_in, several
from rbmrec_cli.recommend.options import Id
from rbmrec_cli.store.model_file import StoredModel

Case: TypeAlias = Id | Mapping[Any, float | None]
Rows: TypeAlias = Case | Iterable[Case] | None


class _Sampling(Options):
    steps: int = option(10, "Gibbs steps.", min=1, max=10**6, flag=False)
    seed: int = option(0, "For the chains.", min=0, flag=False)


class Conditions(NamedTuple):
    """What some rows set for themselves. In a textbook RBM, every row has the RBM's own."""

    visible_bias: Array  # with the priors: (rows, columns), or (rows, columns, K)
    hidden_bias: Array  # (rows, H), with the input of which columns are rated at all
    gain: Array  # (rows,)


class TrainedRbm:
    """One RBM of a model, with the weights that serve. Get one from `Recommender.rbm`.

    A row is a user and a column an item, or the other way round in the RBM over items. Each method
    takes `rows`: an id, `{column: rating}`, a list of those, or None for all. It returns an array
    with a row for each. docs/python.md has the formulas.
    """

    def __init__(
        self, stored: StoredModel, name: str | None, lookup: Lookup, histories: Histories
    ) -> None:
        model, dataset = stored.model, stored.dataset
        own = dataset.ratings  # whose arrays may still be in the file
        indptr, indices, values = map(np.asarray, (own.indptr, own.indices, own.values))
        pairs = CsrMatrix(indptr, indices, values, own.n_columns)
        pairs = pairs.distinct() if dataset.repeats else pairs
        member = next(iter(model.members.values())) if name is None else member_named(model, name)
        if not (energy := Energy.of(member, stored.scorer, pairs)):
            raise RbmrecError(
                f"The {member.name} RBM is conditioned on a history, and its visible unit is the "
                "next item, so it has no rows to reconstruct or sample. `inspect` describes its "
                "hidden units. For an RBM over whole rows, train with --members choice."
            )
        self.name, self._energy, self._cases = member.name, energy, energy.cases(pairs)
        self._stored, self._lookup, self._histories = stored, lookup, histories
        self._over_items = member.rows == "items"
        ids = dataset.users, dataset.catalogue.ids
        self._row_ids, self._column_ids = ids[::-1] if self._over_items else ids

    def __repr__(self) -> str:
        sizes = f"{len(self._column_ids):,} visible and {len(self.hidden_bias):,} hidden units"
        return f"<TrainedRbm {self.name!r} with {sizes}>"

    @cached_property
    def rows(self) -> list[str]:
        """The id of each row."""
        return self._row_ids.tolist()

    @cached_property
    def columns(self) -> list[str]:
        """The id of each visible unit."""
        return self._column_ids.tolist()

    @property
    def levels(self) -> Array:
        """What each of a visible unit's K levels stands for: a rating, or 0 and 1."""
        return np.array([0, 1], np.float32) if self._energy.is_binary else self._energy.units.values

    @cached_property
    def weights(self) -> Array:
        """(columns, H) for binary units, or else (columns, K, H)."""
        w, phi = self._energy.w, self._energy.units.phi
        return w[:, 0].copy() if self._energy.is_binary else phi @ w[:, :-1] + w[:, -1:]

    @cached_property
    def visible_bias(self) -> Array:
        """(columns,) for binary units, or else (columns, K)."""
        return self._visible_bias(None)

    @cached_property
    def hidden_bias(self) -> Array:
        """(H,)"""
        return np.array(self._energy.rbm.weights.c)

    def visible(self, rows: Rows = None) -> Array:
        """Return v, each row in the shape of `visible_bias`: 0 or 1, or one-hot. Missing is 0."""
        found = self._rows(rows)
        v = np.zeros((len(found), len(self.columns), len(self.levels)), np.float32)
        for own, row in zip(v, found, strict=True):
            own[row.columns] = self._energy.states(row)
        return v[..., 1] if self._energy.is_binary else v

    def conditions(self, rows: Rows = None) -> Conditions:
        """Return the biases and the gain under which each row is a plain RBM."""
        energy, found = self._energy, self._rows(rows)
        gains = np.array([energy.gain(len(row.columns)) for row in found])

        def beyond_weights(row: Row) -> Array:
            """The part of the hidden units' input that is the same at every level."""
            lowest = energy.level_inputs(row.baseline, row.columns)[:, 0]
            return (lowest if energy.is_binary else lowest - self.weights[row.columns, 0]).sum(0)

        hidden = self.hidden_bias + gains[:, None] * [beyond_weights(row) for row in found]
        return Conditions(
            np.array([self._visible_bias(it.baseline) for it in found]), hidden, gains
        )

    def hidden(self, rows: Rows = None) -> Array:
        """Return p(h | v), as (rows, H)."""
        return sigmoid(np.array([self._energy.drive(row) for row in self._rows(rows)]))

    def reconstruct(self, rows: Rows = None) -> Array:
        """Return the mean of `levels` in every column at h = p(h | v), as (rows, columns)."""
        energy, found = self._energy, self._rows(rows)
        chances = (energy.probabilities(row, sigmoid(energy.drive(row))) for row in found)
        return np.array([p @ self.levels for p in chances], np.float32)

    @python_errors()
    def sample(self, rows: Rows = None, steps: int = 10, seed: int = 0) -> Array:
        """Return one of `levels` for every column after a Gibbs chain, as (rows, columns).

        Args:
            rows: Where the chains start. As in training, only a row's rated columns go back up.
            steps: The length of each chain.
            seed: For the chains.
        """
        given = _Sampling.parse({"steps": steps, "seed": seed})
        rng, sample = np.random.default_rng(given.seed), self._energy.sample
        return np.array([self.levels[sample(row, given.steps, rng)] for row in self._rows(rows)])

    def free_energy(self, rows: Rows = None) -> Array:
        """Return F(v), as (rows,). Among rows with the same units, the lower is the likelier."""
        return np.array([self._energy.free_energy(row) for row in self._rows(rows)])

    def _visible_bias(self, baseline: float | None) -> Array:
        a = self._energy.visible_bias(baseline, np.arange(len(self._column_ids)))
        return a[:, 1] if self._energy.is_binary else a

    @python_errors()
    def _rows(self, rows: Rows) -> list[Row]:
        if rows is None:
            return [self._energy.row(self._cases, at) for at in range(self._cases.n_rows)]
        given = [rows] if isinstance(rows, Mapping) else rows
        if not (given := several(given) if isinstance(given, list | tuple) else ids_in(given)):
            raise UsageError("Give at least one row: an id, or {column: rating}.")
        return [self._new(it) if isinstance(it, Mapping) else self._known(it) for it in given]

    def _known(self, row: Id) -> Row:
        return self._energy.row(self._cases, self._index(as_id(row), is_item=self._over_items))

    def _new(self, ratings: Mapping[Any, float | None]) -> Row:
        """A row with a bias of its own, as the bias baseline would give it."""
        by_column, bias = {}, self._stored.scorer.bias
        is_choice = isinstance(self._energy.member, Choice)
        for text, stars, _ in ratings_in(ratings):
            if not np.isnan(stars):
                self._histories.check_rating(stars, repr(text))
            elif not is_choice:
                raise UsageError(f"The {self.name} RBM needs a rating for {text!r}.")
            if self._stored.dataset.scale or not stars <= 0:
                by_column[self._index(text, is_item=not self._over_items)] = stars
        columns, values = np.array([*by_column], int), np.array([*by_column.values()], np.float32)
        if is_choice or bias is None:
            return Row(columns, np.ones_like(values), 0.0)
        mean, shrink = (0, bias.shrink[1]) if self._over_items else (bias.mean, bias.shrink[0])
        residuals = values - self._energy.baselines[1][columns] - mean
        return Row(columns, values, mean + residuals.sum() / (len(values) + shrink))

    def _index(self, text: str, *, is_item: bool) -> int:
        return self._lookup.item(text) if is_item else int(self._lookup.users([text])[0])
