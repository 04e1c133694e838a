"""Choosing a baseline's settings on validation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np

from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.ratings import Ratings
from rbmrec_cli.scoring.evaluator import TOP, Evaluator, Predictions
from rbmrec_cli.scoring.scorer import Scorer

_VALID_USERS = 10_000
_BLIND_EPOCHS, _MOST_EPOCHS = 30, 100
_PATIENCE = 10  # mf rests on a plateau between learning the biases and the tastes
_MOST_DOUBLINGS = 6

Learn = Callable[[Ratings], Iterator[Scorer]]


@dataclass(frozen=True, eq=False)
class Learned:
    scorer: Scorer
    epochs: int
    curve: list[float]


def validation(dataset: Dataset) -> Evaluator:
    return Evaluator.of(dataset, Part.VALID, _VALID_USERS)


def rmse(evaluator: Evaluator, scorer: Scorer) -> float:
    return (
        evaluator.score(Predictions(*evaluator.predict_ratings(scorer), None)).metrics["rmse"]
        or 0.0
    )


def ndcg(evaluator: Evaluator, scorer: Scorer) -> float:
    return (
        evaluator.score(Predictions(None, None, evaluator.lists(scorer))).metrics[f"ndcg@{TOP}"]
        or 0.0
    )


def best_epoch(learn: Learn, dataset: Dataset, part: Part, epochs: int | None) -> Learned:
    """Run `epochs`, or until validation stalls. For a test, learn again up to the best of them."""
    evaluator, curve = validation(dataset), []
    best = epochs or _BLIND_EPOCHS
    if evaluator.rated.size:
        for scorer in islice(learn(dataset.part(Part.TRAIN)), epochs or _MOST_EPOCHS):
            curve.append(rmse(evaluator, scorer))
            best = int(np.argmin(curve)) + 1
            if best == len(curve):
                kept = scorer
            elif not epochs and len(curve) - best >= _PATIENCE:
                break
        if part == Part.VALID:
            return Learned(kept, best, curve)
    return Learned(next(islice(learn(dataset.before(part)), best - 1, None)), best, curve)


def climb(merit: Callable[[float], float], start: float) -> float:
    """Double or halve `start` for as long as that raises its merit."""
    merit, best = cache(merit), start
    for factor in (2, 0.5):
        for _ in range(_MOST_DOUBLINGS):
            if merit(best * factor) <= merit(best):
                break
            best *= factor
    return best
