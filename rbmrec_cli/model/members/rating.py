"""The two rating RBMs. One has a row for each user, and the other a row for each item.

p(h_j | v)     = σ(c_j + s Σ_i ψ(v_i) · W_ij)               over the rated columns i
p(v_i = k | h) ∝ prior_i[k] exp(b_ik + φ(k) · W_i (h − ½))

They model how a column is rated, given that it is, and so say nothing of which items a user would
choose. In a model with no other ranker, a linear readout of the hidden units says that.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.model.blend import Blend, MemberPrediction
from rbmrec_cli.model.imputation import times
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.members import sgd
from rbmrec_cli.model.members.base import Ranker, Rater
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.problem import Problem, RatingCases, Sgd, Tensors
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.rbm import Gain, Rbm, Visibles, sigmoid
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.model.settings import Settings

# Tuned on the validation parts of MovieLens 100K, 1M and latest-small, and FilmTrust.
_D_DECAY, _B_DECAY = 0.08, 0.04  # as shares of the decay on W
_FOLD_IN_DECAY = 0.5  # the share that suits one column fitted alone
_LONG_ROW, _SHORT_ROW = 250, 180  # beyond these, rows take a lower learning rate and less decay
_LEVEL_PRIOR = 4  # ratings' worth of everyone's levels in each column's first textbook biases
_READOUT_RIDGE = 0.5  # as a multiple of a hidden unit's mean sum of squares


class RatingRbm(Rater, Ranker):
    reads = ("lr", "weight_decay", "momentum", "units", "features", "method")

    @classmethod
    def is_default(cls, observed: Observed) -> bool:
        return True

    @classmethod
    def will_rank(cls, settings: Settings) -> bool:
        """The first member does, if all are rating RBMs. A textbook RBM stays as published."""
        alone = {*settings.members} <= {OverUsers.name, OverItems.name}
        return alone and settings.members[0] == cls.name and not settings.textbook

    @property
    def ranks(self) -> bool:
        return self.constants.get("ranks", False)

    @classmethod
    def problem(cls, observed: Observed, settings: Settings) -> Problem:
        problem = cls._problem(observed, settings)
        assert isinstance(problem.rule, Sgd)
        return replace(
            problem,
            rule=replace(problem.rule, persistent=settings.method == "pcd"),
            constants=problem.constants | {"ranks": cls.will_rank(settings)},
        )

    @classmethod
    def _problem(cls, observed: Observed, settings: Settings) -> Problem:
        units, size = observed.units, settings.batch_size
        assert units and observed.bias
        rows, priors = (
            observed.item_cases
            if cls.rows == "items"
            else units.cases(observed.pairs, observed.bias, over_items=False)
        )
        sizes = settings.hidden, size, settings.average

        def plain_rule(lr_scale: list[float]) -> Sgd:
            decay, momentum = settings.weight_decay, settings.momentum
            return sgd.plain_rule(rows.n_columns, size, settings.lr, lr_scale, decay, momentum)

        if units.kind == "sigmoid":
            scaled = rows.with_values(units.visibles(rows, priors).factors[:, 0])
            return sgd.sigmoid_problem(scaled, plain_rule([1, 1]), *sizes, spread=0.0)
        levels, b = units.levels(rows.values), np.zeros((rows.n_columns, len(units.values)))
        lr_scale = [1.0] * units.n_statistics + [float(settings.conditional), 1.0]
        if settings.textbook:
            gain, rule = Gain(), plain_rule(lr_scale)
            np.add.at(b, (rows.indices, levels), 1)
            b += _LEVEL_PRIOR * (b.sum(0) + 1) / (b.sum() + b.shape[1])
            b = np.log(b / b.sum(1, keepdims=True))
        else:
            # More data can bear a stronger upward pass, and is learnt sooner with one.
            gain = Gain(10, min(120, max(50, 3.6 * rows.size**0.25)), -0.65)
            lr = settings.lr * min(1, math.sqrt(_LONG_ROW / rows.mean_length))
            decay = settings.weight_decay * min(1, math.sqrt(rows.mean_length / _SHORT_ROW))
            decays = [decay] * units.n_statistics + [
                decay * _D_DECAY,
                settings.weight_decay * _B_DECAY,
            ]
            rule = sgd.tuned_rule(rows, size, lr, settings.momentum, lr_scale, decays)
        points = np.arange(2, dtype=np.float32) if units.kind == "binary" else units.values
        cases = RatingCases(rows, gain.of(rows.lengths), sgd.CENTRE, units, levels, priors, points)
        return sgd.problem(cases, rule, gain, b, *sizes)

    @cached_property
    def rbm(self) -> Rbm:
        return Rbm.of(self.weights, self.constants)

    def bind(self, observed: Observed, ops: MatrixOps) -> Self:
        return self._with_readout(observed, ops)

    def _with_readout(self, observed: Observed, ops: MatrixOps) -> Self:
        if not self.ranks:
            return self
        users = Users.of(observed.pairs, np.flatnonzero(observed.pairs.lengths))
        facts = observed.scale, observed.units, observed.bias
        hidden = self.user_activations(Query(users, Blend({}, {}, 0, {}), *facts, False, ops))
        return replace(self, bound=self.bound | readout(hidden, users.histories, ops))

    def logits(self, query: Query) -> Logits:
        b, w = (np.asarray(self.bound[name]) for name in ("readout_b", "readout_w"))
        return Logits(b, ((self.user_activations(query) - np.float32(0.5), w),))

    def _drawn(self, centred: Array, rng: "np.random.Generator | None") -> Array:
        if rng is None:
            return centred
        centre = np.float32(self.rbm.centre)
        return (rng.random(centred.shape) < centred + centre) - centre

    def _down(
        self, query: Query, pairs: CsrMatrix, users: Array, items: Array, b: Array
    ) -> MemberPrediction:
        """From the two factors of W · h, each (rows, 1 or G, H), and the b of each pair."""
        units, scale = query.units, query.scale
        assert units and scale
        fields = query.ops.pair_dots(pairs, users, items, units.n_statistics)
        levels = units.probabilities(units.priors(query.baseline(pairs)), b, fields)
        liked = units.values >= min(scale.like_from, units.values[-1])
        return MemberPrediction(*np.array([units.values, liked], np.float32) @ levels)


class OverUsers(RatingRbm):
    """The rating RBM with a row for each user and a visible unit for each item."""

    name, similarity = "users", 0.4
    share, popularity_slope = 0.35, 0.1  # a much-rated item has a well-trained column

    @classmethod
    def size(cls, observed: Observed) -> int:
        assert observed.units
        return (observed.units.n_statistics + 1) * observed.n_items

    def predict(
        self, query: Query, pairs: CsrMatrix, rng: "np.random.Generator | None" = None
    ) -> MemberPrediction:
        hidden, (w, b, _) = self._drawn(self._hidden(query)[:, None], rng), self.rbm.weights
        return self._down(query, pairs, hidden, w, b[pairs.indices])

    def user_activations(self, query: Query) -> Array:
        return self._hidden(query) + np.float32(self.rbm.centre)

    def item_vectors(self) -> Array:
        return np.asarray(self.rbm.weights.w)[:, 0]

    def _hidden(self, query: Query) -> Array:
        return query.once(self.name, self, lambda: self.rbm.hidden(query.ratings, query.ops))


class OverItems(RatingRbm):
    """The rating RBM with a row for each item. Binding computes every item's hidden units."""

    name, rows = "items", "items"
    share, popularity_slope = 0.65, -0.12  # a rare item is better as a row

    @classmethod
    def size(cls, observed: Observed) -> int:
        assert observed.units
        return (observed.units.n_statistics + 1) * observed.events.n_rows + observed.n_items

    @classmethod
    def problem(cls, observed: Observed, settings: Settings) -> Problem:
        problem, decay = super().problem(observed, settings), _FOLD_IN_DECAY * settings.weight_decay
        return replace(problem, constants=problem.constants | {"fold_in_decay": max(1, decay)})

    def bind(self, observed: Observed, ops: MatrixOps) -> Self:
        hidden = self.rbm.hidden(observed.item_visibles, ops)
        return replace(self, bound={"hidden": hidden[:, None]})._with_readout(observed, ops)

    def predict(
        self, query: Query, pairs: CsrMatrix, rng: "np.random.Generator | None" = None
    ) -> MemberPrediction:
        (w, b), hidden = self._columns(query), self._drawn(self.bound["hidden"], rng)
        return self._down(query, pairs, w, hidden, b.repeat(pairs.lengths, 0))

    def user_activations(self, query: Query) -> Array:
        return sigmoid(4 * self._columns(query)[0][:, 0])

    def item_vectors(self) -> Array:
        return np.asarray(self.bound["hidden"])[:, 0]

    def item_activations(self, items: Array) -> Array:
        return self.bound["hidden"][items][:, 0] + np.float32(self.rbm.centre)

    def _columns(self, query: Query) -> tuple[Array, Array]:
        """The users' own w and b: as trained, or fitted for someone new."""

        def columns() -> tuple[Array, Array]:
            indices, (w, b, _) = query.users.indices, self.rbm.weights
            known = np.maximum(indices, 0)
            w, b = w[known], b[known]
            if len(new := np.flatnonzero(indices == UNKNOWN)):
                decay = self.constants["fold_in_decay"]
                fitted = fold_in(query.ratings, new, self.bound["hidden"], decay)
                w[new, : fitted.shape[1]], b[new] = fitted, 0
            return w, b

        return query.once(self.name, self, columns)


def readout(hidden: Array, chosen: CsrMatrix, ops: MatrixOps) -> Tensors:
    """Fit which items each user has chosen to their hidden activations, by ridge regression.

    The predictions are divided by the share of users who have a typical interaction's item. Then
    they move about as log odds do, whatever the density.
    """
    mean, shares = hidden.mean(0), chosen.column_counts / chosen.n_rows
    centred = hidden - mean
    gram = (centred.T @ centred).astype(float)
    gram += (_READOUT_RIDGE * gram.diagonal().mean() + 1e-6) * np.eye(len(gram))
    sums = times(chosen.with_values(np.ones(chosen.size)).transposed(), centred, ops)
    w, typical = sums @ np.linalg.inv(gram), shares @ shares / shares.sum()
    b = shares - w @ (mean - 0.5)
    return {"readout_w": (w / typical).astype("f4"), "readout_b": (b / typical).astype("f4")}


def fold_in(visibles: Visibles, new: Array, item_hidden: Array, decay: float) -> Array:
    """Fit new users' columns of the RBM over items, and return them as (new, F, H).

    The items' hidden units stay as they are, which leaves a ridge regression of ψ on them.

    Args:
        visibles: The users' ratings.
        new: The rows of `visibles` to fit.
        item_hidden: (items, 1, H), the items' centred hidden activations.
        decay: The ridge penalty.
    """
    rows, n_statistics = visibles.rows, max(1, visibles.factors.shape[1] - 1)
    columns = np.zeros((len(new), n_statistics, item_hidden.shape[2]), np.float32)
    own, factors = rows.take(new), visibles.factors[rows.positions(new), :n_statistics]
    for at, entries in own.by_length():
        h, psi = item_hidden[own.indices[entries]][:, :, 0].astype(float), factors[entries]
        ridge = decay * np.eye(min(h.shape[1:]))
        if h.shape[1] < h.shape[2]:
            columns[at] = np.linalg.solve(h @ h.mT + ridge, psi).mT @ h
        else:
            columns[at] = np.linalg.solve(h.mT @ h + ridge, h.mT @ psi).mT
    return columns
