"""95% intervals, by drawing users with replacement."""

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.evaluation.evaluator import Scores

Interval = list[float]
Draws = dict[str, Array]  # each metric's value in each draw of the users
_DRAWS = 1000
_UNITS = 20_000  # more users than this are drawn in groups, which leaves the spread as it is
_DRAWS_AT_ONCE = 50


def draws(scores: Scores) -> Draws:
    """Resample each metric that has a value. The same users always give the same draws."""
    metrics = {name: it for name, it in scores.per_user.items() if scores.metrics[name] is not None}
    if not metrics:
        return {}
    parts = [part for it in metrics.values() for part in (it.sums, it.counts)]
    terms = np.array([np.bincount(np.arange(len(it)) % _UNITS, it) for it in parts])
    rng, size = np.random.default_rng(0), terms.shape[1]
    totals = np.hstack([terms @ _times_drawn(rng, size).T for _ in range(_DRAWS // _DRAWS_AT_ONCE)])
    return {
        name: (sums / np.where(counts > 0, counts, np.nan)) ** metrics[name].power
        for name, sums, counts in zip(metrics, totals[0::2], totals[1::2], strict=True)
    }


def intervals(drawn: Draws) -> dict[str, Interval]:
    return {name: np.nanpercentile(it, [2.5, 97.5]).tolist() for name, it in drawn.items()}


def differences(ours: Draws, theirs: Draws) -> dict[str, Interval]:
    """Intervals of ours − theirs. Each draw takes the same users on both sides."""
    return intervals({name: it - theirs[name] for name, it in ours.items() if name in theirs})


def _times_drawn(rng: np.random.Generator, size: int) -> Array:
    """Return how often each unit is taken in each of some draws, as (draws, size)."""
    picks = rng.integers(size, size=(_DRAWS_AT_ONCE, size))
    picks += size * np.arange(_DRAWS_AT_ONCE)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)
