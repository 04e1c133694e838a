"""The visible units of a rating RBM: their levels, their statistics φ and their priors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.scale import MAX_LEVELS, Scale
from rbmrec_cli.model.bias import Bias
from rbmrec_cli.model.rbm import Visibles, sigmoid

_CONTINUOUS_LEVELS = 10
_PRIORS = 1024
_X_STD = 1.117  # that of MovieLens' stars, on which the learning rates were tuned
_FARTHEST = 4.0  # in units of that, from the mean: a rare level any farther out derails learning


@dataclass(frozen=True, eq=False)
class Units:
    """K levels with F statistics each, and a table of the priors that a rating can have."""

    kind: str  # ordinal, softmax, binary or sigmoid
    edges: Array  # (K − 1,) the lowest rating of each level but the first
    values: Array  # (K,) the mean rating of each level
    phi: Array  # (K, F)
    log_prior: Array  # (priors, K), with evenly spaced means. A textbook RBM has one, and flat

    @classmethod
    def fit(
        cls, ratings: Array, scale: Scale, kind: str, n_statistics: int, *, tilt: bool
    ) -> "Units":
        if kind == "sigmoid":
            return cls._of(kind, [], [min(0, scale.low), scale.high], [[0], [1]], [[0, 0]])
        edges = _edges(ratings, scale, kind)
        level = _levels(edges, ratings)
        counts = np.bincount(level, minlength=len(edges) + 1)
        lowest = np.append(scale.low, edges)
        values = np.where(counts, np.bincount(level, ratings, len(counts)) / counts.clip(1), lowest)
        shares = (counts + 1) / (counts + 1).sum()
        mean = shares @ values
        spread = max(np.sqrt(shares @ (values - mean) ** 2), abs(values - mean).max() / _FARTHEST)
        x = _X_STD * (values - mean) / (spread or 1)
        phi = {
            "ordinal": np.stack([x, 0.35 * (x.clip(-3, 3) ** 2 - 2)], axis=1)[:, :n_statistics],
            "softmax": np.eye(len(values)),
            "binary": np.arange(len(values))[:, None],
        }[kind]
        log_prior = _tilted(np.log(shares), x) if tilt else np.zeros((1, len(values)))
        return cls._of(kind, edges, values, phi, log_prior)

    @classmethod
    def _of(cls, kind: str, *arrays: ArrayLike) -> "Units":
        return cls(kind, *(np.array(array, np.float32, order="C") for array in arrays))

    @property
    def n_statistics(self) -> int:
        return self.phi.shape[1]

    @property
    def tilted(self) -> bool:
        return len(self.log_prior) > 1

    @cached_property
    def psi(self) -> Array:
        """(priors, K, F + 1): φ less its mean under the prior, then a 1 for D."""
        centred = self.phi - (np.exp(self.log_prior) @ self.phi)[:, None, :] * self.tilted
        return np.concatenate([centred, np.ones_like(centred[:, :, :1])], axis=2)

    def levels(self, ratings: Array) -> Array:
        return _levels(self.edges, ratings)

    def cases(self, ratings: CsrMatrix, bias: Bias, *, over_items: bool) -> tuple[CsrMatrix, Array]:
        """Return a rating RBM's rows, and each rating's prior, which has the baseline's mean."""
        rated = ratings.rated()
        users = bias.users(rated)
        if not over_items:
            return rated, self.priors(bias.predict(users, rated))
        rows = rated.transposed()
        return rows, self.priors(np.repeat(bias.items, rows.lengths) + users[rows.indices])

    def visibles(self, rows: CsrMatrix, priors: Array) -> Visibles:
        if self.kind == "sigmoid":
            low, high = self.values
            return Visibles(rows, ((rows.values - low) / (high - low))[:, None], rows.lengths)
        codes = priors.astype(np.int32) * len(self.phi) + self.levels(rows.values)
        return Visibles(
            rows, self.psi.reshape(-1, self.n_statistics + 1).take(codes, 0), rows.lengths
        )

    def priors(self, expected: Array) -> Array:
        """The prior whose mean is nearest to each expected rating."""
        count, low, high = len(self.log_prior), self.values[0], self.values[-1]
        place = (expected - low) * (count / ((high - low) or 1))
        return place.clip(0, count - 1).astype(np.uint16)

    def probabilities(self, priors: Array, bias: Array, fields: Array) -> Array:
        """(K, n): p(v = k | h), from each rating's prior, b (n, K) and W · (h − centre) (n, F)."""
        if self.kind == "sigmoid":
            on = sigmoid(fields + bias).T
            return np.concatenate([1 - on, on])
        logits = self.phi @ fields.T
        logits += (self.log_prior.take(priors, axis=0) + bias).T
        odds = np.exp(logits - logits.max(0))
        return odds / odds.sum(0)


def _levels(edges: Array, ratings: Array) -> Array:
    levels = np.zeros(len(ratings), np.uint8)
    for edge in edges:  # with so few edges, quicker than a binary search
        levels += ratings >= edge
    return levels


def _edges(ratings: Array, scale: Scale, kind: str) -> Array:
    if kind == "binary":
        return np.array([scale.middle], np.float32)
    distinct = np.unique(ratings)
    if len(distinct) <= MAX_LEVELS:
        return (distinct[1:] + distinct[:-1]) / 2
    even = np.linspace(distinct[0], distinct[-1], _CONTINUOUS_LEVELS + 1, dtype=np.float32)[1:-1]
    return even[np.diff(np.searchsorted(distinct, even), prepend=0) > 0]  # no empty level


def _tilted(log_shares: Array, x: Array) -> Array:
    """Priors ∝ share[k] · exp(θ x[k]), with each θ found by bisection to give the wanted mean."""
    wanted = x[0] + (x[-1] - x[0]) * ((np.arange(_PRIORS) + 0.5) / _PRIORS).clip(0.01, 0.99)
    theta = np.zeros(_PRIORS)
    for reach in 32 * 0.5 ** np.arange(24):
        logits = log_shares + theta[:, None] * x
        logits -= np.logaddexp.reduce(logits, axis=1, keepdims=True)
        theta += reach * np.sign(wanted - np.exp(logits) @ x)
    return logits
