"""Initial weights and learning rates of the members whose weights are w, b and c."""

import math
from collections.abc import Sequence

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.problem import ChoiceCases, Problem, RatingCases, Sgd, Tensors
from rbmrec_cli.model.rbm import Gain

CENTRE = 0.5  # taken off the hidden units: the same family of models, but easier to learn
# Tuned on the validation parts of MovieLens 100K, 1M and latest-small, FilmTrust and Last.fm.
_SPREAD = 0.02  # of the first weights
_HALVING = 10  # epochs
_COUNT_OFFSET, _TYPICAL_COUNT, _COUNT_POWER = 20, 120, -0.45  # of a column's learning rate


def problem(
    cases: RatingCases | ChoiceCases,
    rule: Sgd,
    gain: Gain,
    b: Array,
    hidden: int,
    batch_size: int,
    average: float,
    spread: float = _SPREAD,
) -> Problem:
    """Return a problem that starts from small random weights and the visible biases `b`."""

    def start(rng: "np.random.Generator") -> Tensors:
        w = rng.random((len(b), len(rule.lr_scale) - 1, hidden), np.float32)
        w -= np.float32(0.5)
        w *= (spread * math.sqrt(12) * (rule.lr_scale[:-1, None] > 0)).astype(np.float32)
        w[cases.rows.column_counts == 0] = 0  # nothing will ever be learnt of these
        return {"w": w, "b": b.astype(np.float32), "c": np.zeros(hidden, np.float32)}

    return Problem(cases, rule, start, {"gain": gain, "centre": cases.centre}, batch_size, average)


def tuned_rule(
    rows: CsrMatrix,
    batch_size: int,
    lr: float,
    momentum: float,
    lr_scale: Sequence[float],
    decays: Sequence[float],
    inclusion: Array | float = 1.0,
) -> Sgd:
    """Return SGD in which a column with more ratings has a lower learning rate.

    Decay is a prior, spread over the epoch. A column that is drawn in one batch of n has n times
    its statistic there. It counts as n times as common, since a rare column's high rate would
    overshoot, further at each draw.
    """
    lr *= 1 - momentum  # so that momentum smooths the path without lengthening it
    batches = math.ceil(np.count_nonzero(rows.lengths) / batch_size)
    counts = rows.column_counts / inclusion
    rates = lr * ((counts + _COUNT_OFFSET) / _TYPICAL_COUNT) ** _COUNT_POWER
    decay = np.array(decays) / batches
    return Sgd(rates, np.array(lr_scale, float), decay, lr / 2, momentum, _HALVING)


def plain_rule(
    columns: int,
    batch_size: int,
    lr: float,
    lr_scale: Sequence[float],
    decay: float = 0.0,
    momentum: float = 0.0,
) -> Sgd:
    """Return the textbook's SGD: one learning rate, on the mean statistic of a batch."""
    rate, decays = lr / batch_size, np.append(np.full(len(lr_scale) - 1, decay * batch_size), 0)
    return Sgd(np.full(columns, rate), np.array(lr_scale, float), decays, rate, momentum)


def sigmoid_problem(
    rows: CsrMatrix, rule: Sgd, hidden: int, batch_size: int, average: float, spread: float
) -> Problem:
    """Return the problem of a plain RBM on values from 0 to 1. A missing value is 0."""
    cases = ChoiceCases(rows, Gain().of(rows.lengths), 0.0, np.ones(rows.n_columns, np.float32))
    b = np.zeros((rows.n_columns, 1))
    return problem(cases, rule, Gain(), b, hidden, batch_size, average, spread)
