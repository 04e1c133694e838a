"""A rating or choice RBM as a distribution over one row, with its hidden units not centred.

    x(v)       = Σ_i ψ(v_i) · W_i                     the input to the hidden units
    p(h_j | v) = σ(c_j + s x_j)
    F(v)       = −Σ_i a_i(v_i) − (1/s) Σ_j softplus(c_j + s x_j)

With a gain s of 1 this is the textbook's free energy. At another gain it is that of an RBM with 1/s
copies of each hidden unit: its mean-field conditionals are those that the member uses, and its
gradient in W is the statistic that the member learns from.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.members.base import Member
from rbmrec_cli.model.members.choice import Choice
from rbmrec_cli.model.members.rating import RatingRbm
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.rbm import Rbm, sigmoid
from rbmrec_cli.model.units import Units

_CHOSEN = Units("sigmoid", *(np.array(it, np.float32) for it in ([], [0, 1], [[0], [1]], [[0, 0]])))


class Row(NamedTuple):
    """One training case: the ratings, or the choices, of a user or of an item."""

    columns: Array
    values: Array
    baseline: float  # its part of the bias baseline's ratings, which set the priors

    def take(self, entries: Array) -> "Row":
        return Row(self.columns[entries], self.values[entries], self.baseline)

    def joined(self, other: "Row") -> "Row":
        columns, values = map(np.append, self[:2], other[:2])
        return Row(columns, values, self.baseline)


@dataclass(frozen=True, eq=False)
class Energy:
    """Each visible unit has K levels. A Bernoulli unit has two, and the first is off."""

    member: RatingRbm | Choice
    units: Units
    baselines: tuple[Array, Array]  # of each row, and of each column

    @classmethod
    def of(cls, member: Member, scorer: ModelScorer, histories: CsrMatrix) -> "Energy | None":
        """Return a member's energy, or None if it has none over whole rows.

        Args:
            member: One of the scorer's.
            scorer: The model, with its bias baseline.
            histories: What is known of every user, with each pair once.
        """
        if isinstance(member, Choice):
            return cls(member, _CHOSEN, (np.zeros(histories.n_rows), np.zeros(histories.n_columns)))
        if not isinstance(member, RatingRbm):
            return None
        assert scorer.model.units and scorer.bias
        users, items = scorer.bias.users(histories), scorer.bias.items
        baselines = (users, items) if member.rows == "users" else (items, users)
        return cls(member, scorer.model.units, baselines)

    @property
    def rbm(self) -> Rbm:
        return self.member.rbm

    @cached_property
    def w(self) -> Array:
        """(columns, G, H), in memory."""
        return np.asarray(self.rbm.weights.w)

    @property
    def is_dense(self) -> bool:
        """Whether every row has a unit for every column, which is off without an interaction."""
        return self.units.kind == "sigmoid"

    @property
    def is_binary(self) -> bool:
        return self.is_dense or self.units.kind == "binary"

    @property
    def is_exact(self) -> bool:
        """Whether its rows are states of an RBM whose Gibbs sampler is the training chain."""
        return self.rbm.gain.exponent == 0 and not self.is_dense

    def cases(self, histories: CsrMatrix) -> CsrMatrix:
        """Return users × items interactions as this RBM's rows and columns."""
        if isinstance(self.member, Choice):
            return histories.with_values(np.ones(histories.size))
        return histories.rated() if self.member.rows == "users" else histories.rated().transposed()

    def row(self, cases: CsrMatrix, index: int) -> Row:
        at = slice(cases.indptr[index], cases.indptr[index + 1])
        return Row(cases.indices[at], cases.values[at], self.baselines[0][index])

    def gain(self, length: int) -> float:
        return float(self.rbm.gain.of(np.array(length)))

    def states(self, row: Row) -> Array:
        """(n, K): one-hot, or the shares of off and on for a scaled rating."""
        if not self.is_dense:
            return np.eye(len(self.units.values))[self.units.levels(row.values)]
        low, high = self.units.values
        on = (row.values - low) / (high - low)
        return np.stack([1 - on, on], axis=1)

    def statistics(self, baseline: float, columns: Array) -> Array:
        """(n, K, G): the ψ of each level of some columns."""
        return self.units.psi[self._priors(baseline, columns), :, : self.w.shape[1]]

    def level_inputs(self, baseline: float, columns: Array) -> Array:
        """(n, K, H): what each level of some columns adds to x."""
        return self.statistics(baseline, columns) @ self.w[columns]

    def visible_bias(self, baseline: float | None, columns: Array) -> Array:
        """(n, K): the a of some columns. With no `baseline`, it lacks the row's own priors."""
        a = self._uncentred_bias[columns]
        if baseline is not None:
            a = a + self.units.log_prior[self._priors(baseline, columns)]
        return a - a[:, :1] if self.is_binary else a

    def input(self, row: Row, states: Array | None = None) -> Array:
        """(H,): x, of the row's own values or of other `states` of its columns."""
        states = self.states(row) if states is None else states
        psi = np.einsum("nk,nkg->ng", states, self.statistics(row.baseline, row.columns))
        return np.tensordot(psi, self.w[row.columns], 2)

    def drive(self, row: Row) -> Array:
        """(H,): c + s x, the log odds of the hidden units."""
        return self.rbm.weights.c + self.gain(len(row.columns)) * self.input(row)

    def free_energy(self, row: Row) -> float:
        biases = self.states(row) * self.visible_bias(row.baseline, row.columns)
        return float(-biases.sum() - softplus(self.drive(row)).sum() / self.gain(len(row.columns)))

    def probabilities(self, row: Row, hidden: Array) -> Array:
        """(columns, K): p(v | h) for every column, with the choice RBM's shift."""
        fields = self.w[:, : self.units.n_statistics] @ hidden.astype(np.float32)
        logits = self.visible_bias(row.baseline, np.arange(len(fields))) + fields @ self.units.phi.T
        if isinstance(self.member, Choice):
            logits[:, 1] += _shift(logits[:, 1], len(row.columns))
        return np.exp(log_softmax(logits))

    def sample(self, row: Row, steps: int, rng: "np.random.Generator") -> Array:
        """(columns,): every column's level after some Gibbs steps from the row, as in training."""
        c, gain, x = self.rbm.weights.c, self.gain(len(row.columns)), self.input(row)
        for _ in range(steps):
            hidden = rng.random(len(c)) < sigmoid(c + gain * x)
            levels = draw(self.probabilities(row, hidden), rng)
            units = np.flatnonzero(levels) if self.is_dense else row.columns
            x = self.input(row._replace(columns=units), np.eye(len(self.units.phi))[levels[units]])
        return levels

    def _priors(self, baseline: float, columns: Array) -> Array:
        return self.units.priors(baseline + self.baselines[1][columns])

    @cached_property
    def _uncentred_bias(self) -> Array:
        """(columns, K): φ · W (h − ½) is φ · W h, and a part of the bias."""
        b, sums = np.asarray(self.rbm.weights.b), self.w[:, : self.units.n_statistics].sum(2)
        b = np.hstack([0 * b, b]) if self.is_dense else b
        return b - np.float32(self.rbm.centre) * sums @ self.units.phi.T


def softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def log_softmax(logits: Array) -> Array:
    logits = logits - logits.max(-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def draw(probabilities: Array, rng: "np.random.Generator") -> Array:
    """Draw a level from each distribution along the last axis."""
    darts = rng.random((*probabilities.shape[:-1], 1))
    return (probabilities[..., :-1].cumsum(-1) < darts).sum(-1)


def _shift(logits: Array, length: int) -> float:
    """The shift of every logit at which `length` units are expected on, by bisection."""
    shift = 0.0
    for reach in 16 * 0.5 ** np.arange(20):
        shift += float(reach * np.sign(length - sigmoid(logits + shift).sum()))
    return shift
