"""Scores by the length of a user's history and by an item's popularity."""

from itertools import pairwise
from typing import Any

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.evaluation import metrics
from rbmrec_cli.evaluation.evaluator import Evaluator, Predictions, Scores
from rbmrec_cli.model.lists import NOTHING

_GROUPS = 4


def by_history_length(evaluator: Evaluator, scores: Scores) -> list[dict[str, Any]]:
    """Each metric that is a mean, for each quarter of the users, the shortest histories first."""
    lengths = evaluator.users.histories.lengths
    return [
        _span(lengths[group])
        | {
            "users": int(group.sum()),
            "metrics": {name: it.among(group).value() for name, it in scores.per_user.items()},
        }
        for group in _quarters(lengths, lengths)
    ]


def by_item_popularity(
    evaluator: Evaluator, predictions: Predictions, counts: Array, top: int
) -> list[dict[str, Any]]:
    """The items, by their `counts` before the split, in groups with a quarter of the pairs each.

    A group's recall is the share of its relevant pairs that are listed, and `list_share` is the
    share of all the places on the lists that it takes.
    """
    held_out, rated, relevant = evaluator.held_out, evaluator.rated, evaluator.relevant
    names = "rmse", f"recall@{top}", f"list_share@{top}"
    allowed, rows = evaluator.candidates.allowed(len(counts)), []
    if predictions.items is not None:
        lists = predictions.items[:, :top]
        found, listed = lists[metrics.hits(lists, relevant)], lists[lists != NOTHING]
    for group in _quarters(counts, counts[held_out.indices]):
        group &= allowed | (held_out.column_counts > 0)
        rmse = recall = share = None
        if predictions.ratings is not None and (own := group[rated.indices]).any():
            errors = predictions.ratings[own].astype(float) - rated.values[own]
            rmse = float(np.sqrt(np.square(errors).mean()))
        if predictions.items is not None:
            recall = _ratio(group[found].sum(), group[relevant.indices].sum())
            share = _ratio(group[listed].sum(), len(listed))
        sizes = {"items": int(group.sum()), "ratings": int(group[held_out.indices].sum())}
        values = dict(zip(names, (rmse, recall, share), strict=True))
        rows.append(_span(counts[group]) | sizes | {"metrics": values})
    return rows


def _quarters(values: Array, sample: Array) -> list[Array]:
    """Masks of `values`, cut at the quartiles of `sample`. Ties make fewer groups."""
    cuts = np.quantile(sample, np.arange(1, _GROUPS) / _GROUPS, method="lower")
    edges = [-np.inf, *np.unique(cuts[cuts < sample.max()]), np.inf]
    return [(low < values) & (values <= high) for low, high in pairwise(edges)]


def _span(values: Array) -> dict[str, Any]:
    return {"from": int(values.min()), "to": int(values.max())}


def _ratio(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
