"""The choice RBM: which items a user has chosen at all, in any order and with any rating.

p(h_j | v) = σ(c_j + s Σ_i v_i W_ij)
p(v_i | h) = σ(b_i + W_i · (h − ½))
"""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.imputation import imputed
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.members import sgd
from rbmrec_cli.model.members.base import Ranker
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.problem import ChoiceCases, Problem, Tensors, inclusion
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.rbm import Gain, Rbm, Visibles
from rbmrec_cli.model.settings import Settings

# Tuned on the validation parts of MovieLens 100K and 1M, and Last.fm.
_MOMENTUM = 0.9  # without it, popular items' weights oscillate under long chains
_GAIN_OFFSET, _GAIN_POWER = 5, -0.75
_SHIFT_ROUNDS = 4  # at most
_LONG_HISTORY = 30  # items


class Choice(Ranker):
    name, similarity = "choice", 0.6
    reads = ("choice_lr", "choice_weight_decay", "sampled_items", "method")
    terms = ("repeats",)

    @classmethod
    def is_default(cls, observed: Observed) -> bool:
        """Beside the next RBM, it pays only on long dated histories."""
        if observed.sequential:
            return observed.has_dates and observed.pairs.mean_length >= _LONG_HISTORY
        return observed.split_method != "new-items"

    @classmethod
    def size(cls, observed: Observed) -> int:
        return observed.n_items

    @classmethod
    def problem(cls, observed: Observed, settings: Settings) -> Problem:
        rows, size = observed.pairs.with_values(np.ones(observed.pairs.size)), settings.batch_size
        gain = Gain(_GAIN_OFFSET, rows.mean_length + _GAIN_OFFSET, _GAIN_POWER)
        decays = [settings.choice_weight_decay, 0]
        chances = inclusion(rows.column_counts + 1.0, settings.sampled_items)
        rule = sgd.tuned_rule(rows, size, settings.choice_lr, _MOMENTUM, [1, 1], decays, chances)
        rule = replace(rule, persistent=settings.method == "pcd")
        cases = ChoiceCases(rows, gain.of(rows.lengths), sgd.CENTRE, chances, _SHIFT_ROUNDS)
        b = observed.popularity[:, None]
        return sgd.problem(cases, rule, gain, b, settings.hidden, size, settings.average)

    def continued_problem(self, observed: Observed, settings: Settings) -> Problem:
        """Each b first moves as far as the unlearnt interactions have moved its item's popularity.

        A few epochs could not raise a new item from the bias of one that nobody has chosen.
        """
        problem = super().continued_problem(observed, settings)
        if observed.unlearnt is None:
            return problem
        earlier = replace(observed, events=observed.events.where(~observed.unlearnt))

        def start(rng: np.random.Generator) -> Tensors:
            weights = problem.start(rng)
            moved = weights["b"][:, 0] + observed.popularity - earlier.popularity
            b = np.where(earlier.pairs.column_counts, moved, observed.popularity)
            return weights | {"b": b[:, None]}

        return replace(problem, start=start)

    @cached_property
    def rbm(self) -> Rbm:
        return Rbm.of(self.weights, self.constants)

    def with_new_items(self, observed: Observed, ops: MatrixOps) -> Self:
        w, b, _ = self.rbm.weights
        rows = imputed(np.hstack([b, w[:, 0]]), observed, ops)
        if rows is None:
            return self
        return replace(self, weights=self.weights | {"w": rows[:, None, 1:], "b": rows[:, :1]})

    def logits(self, query: Query) -> Logits:
        hidden = query.once(self.name, self, lambda: self.rbm.hidden(query.choices, query.ops))
        return Logits(np.asarray(self.rbm.weights.b)[:, 0], ((hidden, self.item_vectors()),))

    def user_activations(self, query: Query) -> Array:
        chosen = Visibles.weighted(query.pairs, np.ones(query.pairs.size))
        return self.rbm.hidden(chosen, query.ops) + np.float32(self.rbm.centre)

    def item_vectors(self) -> Array:
        return np.asarray(self.rbm.weights.w)[:, 0]
