"""The next RBM: a conditional RBM, in which a user's past sets the biases of the hidden units.

Its one softmax visible unit is the item that comes next. `age` is 0 for the newest interaction.

    W_i          = own_i + Σ_f x_if T_f, scaled to a fixed length
    d_j          = c_j + g_j n_j^−½ Σ_history a λ_j^age (W_ij + U_ij)     n_j = Σ_history a λ_j^age
    b_i(t)       = b_i + Σ_m α_m log(offset + item i's count before t, with the half-life τ_m)
    p(h_j | v=i) = σ(d_j + s W_ij)
    p(v=i | h)   ∝ exp(b_i(t) + W_i · (h − ½))

The visible biases follow what everyone chose lately, so the hidden units learn how a person differs
from the others of their day. To predict, h = σ(d). Taylor, Hinton and Roweis (2006) conditioned
an RBM on the past in this way.
"""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.imputation import imputed, times
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.members.base import Ranker
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.periods import DECAYS, moment_of
from rbmrec_cli.model.problem import EMPTY, Adagrad, NextCases, Problem, Tensors, inclusion
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.rbm import sigmoid
from rbmrec_cli.model.settings import Settings

_WINDOW = 256  # interactions: the longest memory has all but forgotten older ones

# Tuned on the validation parts of Amazon Beauty, MovieLens 1M and Online Retail.
# The half-lives of λ, in interactions. The longest follows the mean history, within limits.
_SHORTEST_MEMORY, _MEMORY_MULTIPLE, _LONGEST_MEMORY = 0.25, 1.5, (8.0, 20.0)
_LENGTH = 6.0  # of each row of W
_DAMPING = 0.1  # s
_SPREAD, _FIRST_POPULARITY, _FIRST_GAIN = 0.05, 0.3, 0.7
_LR_SCALE = {"own": 1.0, "t": 1.0, "b": 1.0, "c": 1.0, "g": 0.7, "alpha": 0.5}
_U_LR_SCALE, _U_COUNT = (3.0, 10.0), 4  # U's is 1 for each 4 interactions that an item has
_RETENTION, _EPSILON = 0.99, 1e-4
_INPUT_DROPOUT_SHARE, _OWN_DROPOUT = 0.3, 0.3
_AVERAGE = 3.0  # epochs
_EMPHASIS_SLOPE, _MOST_EMPHASIS = 60, 3  # on unlearnt interactions, by their share of all


class Next(Ranker):
    name, similarity = "next", 0.6
    reads = ("next_lr", "next_dropout", "next_hidden", "next_batch_size", "sampled_items")
    terms, uses_order = ("links", "cooccurrence", "trend", "repeats"), True

    @classmethod
    def is_default(cls, observed: Observed) -> bool:
        return observed.sequential or observed.split_method == "new-items"

    @classmethod
    def size(cls, observed: Observed) -> int:
        return 3 * observed.n_items + observed.feature_weights.n_columns

    @classmethod
    def problem(cls, observed: Observed, settings: Settings) -> Problem:
        events, x, hidden = observed.events, observed.feature_weights, settings.next_hidden
        ordered, periods = observed.uses_order, observed.periods
        if not ordered:  # then each history is one basket
            events = replace(events, times=np.zeros(events.size))
        longest = float(np.clip(round(_MEMORY_MULTIPLE * events.mean_length), *_LONGEST_MEMORY))
        counts, half_lives = events.column_counts, [_SHORTEST_MEMORY, longest]
        constants = {"half_lives": half_lives, "length": _LENGTH, "ordered": ordered}
        cases = NextCases(
            events.with_values(events.strengths),
            events.strengths * _emphasis(observed),
            periods,
            x,
            _decays(half_lives, hidden),
            _DAMPING,
            inclusion(np.sqrt(counts + 2.0) * (counts > 0), settings.next_sampled_items),
            _LENGTH,
            observed.repeats,
            settings.next_dropout,
            settings.next_dropout * _INPUT_DROPOUT_SHARE,
            _OWN_DROPOUT,
        )

        def start(rng: np.random.Generator) -> Tensors:
            own, t = (
                _SPREAD * rng.standard_normal((rows, hidden), np.float32)
                for rows in (observed.n_items, x.n_columns)
            )
            own[counts == 0] = 0
            first_b = 0 if periods.counts.size else _FIRST_POPULARITY  # α stands for popularity
            weights = {
                "own": own,
                "t": t,
                "u": np.zeros_like(own),
                "b": (first_b * np.log1p(counts)).astype(np.float32),
                "c": np.zeros(hidden, np.float32),
                "g": np.full(hidden, _FIRST_GAIN, np.float32),
                "alpha": np.full(len(DECAYS), 1 / len(DECAYS), np.float32),
            }
            return weights | {f"{n}_squares": np.zeros(len(it), "f4") for n, it in weights.items()}

        u_scale = float(np.clip(counts[counts > 0].mean() / _U_COUNT, *_U_LR_SCALE))
        scales = _LR_SCALE | {"u": u_scale}
        rates = {name: settings.next_lr * scale for name, scale in scales.items()}
        rule = Adagrad(rates, _RETENTION, _EPSILON)
        return Problem(cases, rule, start, constants, settings.next_batch_size, _AVERAGE)

    def bind(self, observed: Observed, ops: MatrixOps) -> Self:
        w = self.weights["own"] + times(
            observed.feature_weights, np.asarray(self.weights["t"]), ops
        )
        w *= self.constants["length"] / np.sqrt(np.vecdot(w, w) + np.float32(1e-12))[:, None]
        if "alpha" not in self.weights:  # as in a model of format 2
            return replace(self, bound={"w": w})
        moments, logs = observed.recent_logs
        b = self.weights["b"] + np.einsum("m,smi->si", self.weights["alpha"], logs)
        return replace(self, bound={"w": w, "b": b, "moments": moments})

    def continued_problem(self, observed: Observed, settings: Settings) -> Problem:
        """It keeps the half-lives that it has learnt with."""
        problem, half_lives = (
            super().continued_problem(observed, settings),
            self.constants["half_lives"],
        )
        assert isinstance(problem.cases, NextCases)
        cases = replace(problem.cases, decays=_decays(half_lives, settings.next_hidden))
        return replace(
            problem, cases=cases, constants=problem.constants | {"half_lives": half_lives}
        )

    def grown(self, first: Tensors) -> Tensors:
        """An item that had no interaction starts afresh.

        Scaling a row of zeros to its length has a vast gradient, which Adagrad would never forget.
        """
        first["alpha"][:] = 0  # if it had none, its b has learnt popularity already
        fresh = first["own"].copy()
        weights = super().grown(first)
        is_blank = ~weights["own"].any(1)
        weights["own"][is_blank] = fresh[is_blank]
        return weights

    def with_new_items(self, observed: Observed, ops: MatrixOps) -> Self:
        b = imputed(self.weights["b"][:, None], observed, ops)
        return self if b is None else replace(self, weights=self.weights | {"b": b[:, 0]})

    def logits(self, query: Query) -> Logits:
        hidden = query.once(self.name, self, lambda: self.user_activations(query) - np.float32(0.5))
        b = np.asarray(self.bound.get("b", self.weights["b"]))
        if "moments" in self.bound:
            b = b[moment_of(np.asarray(self.bound["moments"]), query.users.query_time)]
        return Logits(b, ((hidden, self.item_vectors()),))

    def user_activations(self, query: Query) -> Array:
        """Return σ(d). The items of a basket share the weight of its places evenly."""
        events, w, u = query.events, self.bound["w"], self.weights["u"]
        if not self.constants["ordered"]:
            events = replace(events, times=np.zeros(events.size))
        newest, sizes = events.basket_ages
        amounts = (query.amounts / sizes).astype(np.float32)
        first, last = newest.clip(max=_WINDOW), (newest + sizes).clip(max=_WINDOW)
        places = CsrMatrix(events.indptr, np.arange(events.size), amounts, 0)
        recent = places.where(newest < _WINDOW)
        past, n = np.zeros((2, events.n_rows, w.shape[1]), np.float32)
        for rows, entries in recent.by_length():
            at, own = recent.indices[entries], recent.values[entries][:, None]
            memory, items = self._totals[last[at]] - self._totals[first[at]], events.indices[at]
            n[rows] = (np.abs(own) @ memory)[:, 0]
            past[rows] = (own @ (memory * (w[items] + u[items])))[:, 0]
        return sigmoid(self.weights["c"] + self.weights["g"] * past / np.sqrt(n + EMPTY))

    def item_vectors(self) -> Array:
        return np.asarray(self.bound["w"])

    @cached_property
    def _totals(self) -> Array:
        """(window + 1, H): Σ λ^age over the ages below each."""
        decays = _decays(self.constants["half_lives"], len(self.weights["c"])).astype(float)
        return ((1 - decays ** np.arange(_WINDOW + 1)[:, None]) / (1 - decays)).astype(np.float32)


def _emphasis(observed: Observed) -> Array:
    """(events,) with a mean of 1. The newest interactions say most, and the final pass is short."""
    if observed.unlearnt is None or not observed.sequential:
        return np.ones(observed.events.size, np.float32)
    emphasis = min(_MOST_EMPHASIS, 1 + _EMPHASIS_SLOPE * observed.unlearnt.mean())
    weights = np.where(observed.unlearnt, emphasis, 1).astype(np.float32)
    return weights / weights.mean()


def _decays(half_lives: list[float], hidden: int) -> Array:
    """λ: each hidden unit has its own memory, from the shortest half-life to the longest."""
    return (0.5 ** (1 / np.geomspace(half_lives[0], half_lives[1], hidden))).astype(np.float32)
