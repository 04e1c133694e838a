"""95% intervals, by drawing users with replacement."""

from collections.abc import Sequence

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.evaluation.evaluator import Scores
from rbmrec_cli.evaluation.metrics import PerUser

Interval = list[float]
_DRAWS = 1000
_UNITS = 20_000  # more users than this are drawn in groups, which leaves the spread as it is


def intervals(scores: Scores) -> dict[str, Interval]:
    names = [name for name in scores.per_user if scores.metrics[name] is not None]
    draws = _resampled([scores.per_user[name] for name in names])
    return {name: _middle(values) for name, values in zip(names, draws, strict=True)}


def differences(ours: Scores, theirs: Scores) -> dict[str, Interval]:
    """Intervals of ours − theirs. Each draw takes the same users on both sides."""
    names = [n for n in ours.per_user if None not in (ours.metrics[n], theirs.metrics.get(n))]
    draws = _resampled([scores.per_user[name] for name in names for scores in (ours, theirs)])
    return {name: _middle(draws[2 * n] - draws[2 * n + 1]) for n, name in enumerate(names)}


def _resampled(per_user: Sequence[PerUser]) -> list[Array]:
    if not per_user:
        return []
    groups = np.arange(len(per_user[0].sums)) % _UNITS
    terms = np.array([np.bincount(groups, part) for t in per_user for part in (t.sums, t.counts)])
    rng, size = np.random.default_rng(0), terms.shape[1]
    picks = (np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(_DRAWS))
    totals = np.array([terms @ times for times in picks]).T
    return [
        (sums[counts > 0] / counts[counts > 0]) ** metric.power
        for metric, sums, counts in zip(per_user, totals[0::2], totals[1::2], strict=True)
    ]


def _middle(values: Array) -> Interval:
    return np.percentile(values, [2.5, 97.5]).tolist()
