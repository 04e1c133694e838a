"""The figures that describe a dataset to a person."""

from itertools import pairwise
from typing import Any

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.ordering import tally
from rbmrec_cli.data.scale import MAX_LEVELS

_BINS = 10


def summary(dataset: Dataset) -> dict[str, Any]:
    ratings = dataset.ratings
    (levels, counts), lengths = tally(ratings.values), ratings.lengths[ratings.lengths > 0]
    return {
        "unrated": ratings.size - int(counts.sum()),
        "ratings_per_user": {
            "min": int(lengths.min()),
            "median": float(np.median(lengths)),
            "mean": float(lengths.mean()),
            "max": int(lengths.max()),
        },
        "density": ratings.size / (len(lengths) * (ratings.n_columns - dataset.new_items)),
        "histogram": _histogram(levels, counts),
        "dropped": dataset.origin.get("dropped", {}),
    }


def _histogram(levels: Array, counts: Array) -> dict[str, int]:
    """The count of each level, or of ten ranges where the scale is continuous."""
    labels = [np.format_float_positional(level, trim="-") for level in levels[:MAX_LEVELS]]
    if len(levels) > MAX_LEVELS:
        counts, edges = np.histogram(levels.astype(float), _BINS, weights=counts)
        labels = [f"{low:.6g} to {high:.6g}" for low, high in pairwise(edges)]
    return dict(zip(labels, counts.tolist(), strict=True))
