"""Metrics, kept per user so that they can be resampled."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.lists import NOTHING

RATING_METRICS = ("rmse", "mse", "mae", "like_error")
RANKING_METRICS = ("ndcg", "recall", "precision", "map", "hit_rate", "mrr", "coverage", "novelty")
_LOWER_IS_BETTER = (*RATING_METRICS, "sampled_loss")


@dataclass(frozen=True, eq=False)
class PerUser:
    """A metric as Σ sums / Σ counts, with a term for each user."""

    sums: Array
    counts: Array
    power: float = 1.0

    def value(self) -> float | None:
        total = self.counts.sum()
        return float((self.sums.sum() / total) ** self.power) if total else None

    def among(self, users: Array) -> "PerUser":
        """The same metric, of the users that a mask keeps."""
        return PerUser(self.sums[users], self.counts[users], self.power)


def metric_names(*tops: int) -> list[str]:
    return [*RATING_METRICS, *(f"{name}@{top}" for top in tops for name in RANKING_METRICS)]


def default_metric(results: Iterable[Mapping[str, float | None]]) -> str:
    """RMSE, unless none of the results has one."""
    return "rmse" if any(own["rmse"] is not None for own in results) else "ndcg@10"


def is_judged(metric: str) -> bool:
    """Whether one value is better than another. A random list has the most coverage and novelty."""
    return not metric.startswith(("coverage", "novelty"))


def as_loss(metric: str, value: float | None) -> float:
    """A key that sorts the best value first, and a missing one last."""
    if value is None:
        return np.inf
    return value if metric in _LOWER_IS_BETTER else -value


def rating_metrics(truth: CsrMatrix, predicted: Array, wrong_side: Array) -> dict[str, PerUser]:
    errors = predicted.astype(float) - truth.values
    squares = truth.row_sums(errors**2)
    return {
        "rmse": PerUser(squares, truth.lengths, 0.5),
        "mse": PerUser(squares, truth.lengths),
        "mae": PerUser(truth.row_sums(np.abs(errors)), truth.lengths),
        "like_error": PerUser(truth.row_sums(wrong_side), truth.lengths),
    }


def hits(items: Array, relevant: CsrMatrix) -> Array:
    """Which places of each user's list hold a relevant item."""
    wanted = np.append(np.sort(relevant.keys), -1)
    listed = np.arange(len(items))[:, None] * relevant.n_columns + items
    return (wanted[np.searchsorted(wanted[:-1], listed)] == listed) & (items != NOTHING)


def ndcg(hit: Array, wanted: Array) -> Array:
    """Each user's nDCG, from their hits and how many relevant items they have."""
    gains = 1 / np.log2(np.arange(hit.shape[1]) + 2)
    return hit @ gains / np.cumsum(gains)[wanted.clip(1, hit.shape[1]) - 1]


def ranking_metrics(items: Array, relevant: CsrMatrix, top: int) -> dict[str, PerUser]:
    """Means over the users who have a relevant item."""
    hit, wanted = hits(items[:, :top], relevant), relevant.lengths
    precisions = np.cumsum(hit, axis=1) / np.arange(1, hit.shape[1] + 1)
    each = {
        "ndcg": ndcg(hit, wanted),
        "recall": hit.sum(1) / wanted.clip(1),
        "precision": hit.sum(1) / top,
        "map": (hit * precisions).sum(1) / wanted.clip(1, top),
        "hit_rate": hit.any(1).astype(float),
        "mrr": hit.any(1) / (hit.argmax(1) + 1),
    }
    return {f"{name}@{top}": PerUser(values, wanted > 0) for name, values in each.items()}


def coverage(items: Array, n_candidates: int) -> float:
    """The share of the candidates that are on some list."""
    return int(np.count_nonzero(np.bincount(items[items != NOTHING]))) / n_candidates


def novelty(items: Array, shares: Array) -> PerUser:
    """The mean of −log₂(the share of users who have the item) over a list, and then over users."""
    filled = items != NOTHING
    bits = np.where(filled, -np.log2(shares[items]), 0).sum(1)
    return PerUser(bits / filled.sum(1).clip(1), filled.any(1))


def rmse(predicted: Array, truth: CsrMatrix) -> float:
    return float(np.sqrt(np.square(predicted - truth.values, dtype=float).mean()))


def mean_ndcg(items: Array, wanted: CsrMatrix) -> float | None:
    each = ndcg(hits(items, wanted), wanted.lengths)
    return PerUser(each, wanted.lengths > 0).value()
