"""Choosing a learned baseline's number of epochs on validation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.evaluation.evaluator import Evaluator, Predictions
from rbmrec_cli.model.scorer import Scorer

_VALID_USERS = 10_000
_BLIND_EPOCHS, _MOST_EPOCHS = 30, 100
_PATIENCE = 10  # mf rests on a plateau between learning the biases and the tastes

Learn = Callable[[CsrMatrix], Iterator[Scorer]]


@dataclass(frozen=True, eq=False)
class Learned:
    scorer: Scorer
    epochs: int
    curve: list[float]


def _rmse(evaluator: Evaluator, scorer: Scorer) -> float:
    predictions = Predictions(*evaluator.predict_ratings(scorer), None)
    return evaluator.score(predictions).metrics["rmse"] or 0.0


def best_epoch(learn: Learn, dataset: Dataset, part: Part, epochs: int | None) -> Learned:
    """Run `epochs`, or until validation stalls. For a test, learn again up to the best of them."""
    evaluator, curve = Evaluator.of(dataset, Part.VALID, _VALID_USERS), []
    best = epochs or _BLIND_EPOCHS
    if evaluator.rated.size:
        for scorer in islice(learn(dataset.part(Part.TRAIN)), epochs or _MOST_EPOCHS):
            curve.append(_rmse(evaluator, scorer))
            best = int(np.argmin(curve)) + 1
            if best == len(curve):
                kept = scorer
            elif not epochs and len(curve) - best >= _PATIENCE:
                break
        if part == Part.VALID:
            return Learned(kept, best, curve)
    return Learned(next(islice(learn(dataset.before(part)), best - 1, None)), best, curve)
