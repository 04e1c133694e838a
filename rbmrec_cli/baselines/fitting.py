"""A baseline's options and result, and the choice of its settings on validation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.evaluation.evaluator import TOP, Evaluator, Predictions
from rbmrec_cli.model.scorer import Scorer

_SEARCH_USERS, _ROUNDS = 4000, 2

Settings = dict[str, float]
Build = Callable[[Settings], Scorer]
_VALID_USERS = 10_000
_BLIND_EPOCHS, _MOST_EPOCHS = 30, 100
_PATIENCE = 10  # mf rests on a plateau between learning the biases and the tastes

Learn = Callable[[CsrMatrix], Iterator[Scorer]]


@dataclass(frozen=True)
class FitOptions:
    value: float | None = None  # of constant
    factors: int = 16  # of mf
    epochs: int | None = None  # exactly this many; else until validation stalls
    seed: int = 0
    device: str = "cpu"
    include_rated: bool = False  # whether settings are chosen for lists that may hold repeats
    settings: Settings | None = None  # those that a search has chosen already


@dataclass(frozen=True, eq=False)
class Fitted:
    name: str
    scorer: Scorer
    settings: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0  # the search and the fit
    curve: list[float] = field(default_factory=list)  # validation RMSE by epoch


class Range(NamedTuple):
    values: Sequence[float]  # in order
    default: float


def tuned(
    builder: Callable[[CsrMatrix], Build],
    ranges: Mapping[str, Range],
    dataset: Dataset,
    part: Part,
    options: FitOptions,
    *,
    by_rmse: bool = False,
) -> tuple[Scorer, Settings]:
    """Choose a baseline's settings by validation nDCG, and return its scorer and them.

    Args:
        builder: Does the work on some ratings that no setting affects, and returns a function from
            settings to a scorer.
        ranges: The values to try for each setting.
        dataset: The split data.
        part: The part to be scored. The scorer is fitted on what comes before it.
        options: The baseline's options.
        by_rmse: Whether to choose by RMSE instead.
    """
    evaluator = Evaluator.of(
        dataset, Part.VALID, _SEARCH_USERS, include_rated=options.include_rated
    )
    if options.settings or not (evaluator.rated if by_rmse else evaluator.relevant).size:
        settings = options.settings or {name: own.default for name, own in ranges.items()}
        return builder(dataset.before(part))(settings), settings
    judge = (lambda *it: -_rmse(*it)) if by_rmse else _ndcg
    scorer, settings = _best(builder(dataset.part(Part.TRAIN)), partial(judge, evaluator), ranges)
    if part == Part.VALID:
        return scorer, settings
    del scorer  # its memory is needed
    return builder(dataset.before(part))(settings), settings


def _best(
    build: Build, judge: Callable[[Scorer], float], ranges: Mapping[str, Range]
) -> tuple[Scorer, Settings]:
    """Climb, and keep the best scorer, so that it need not be built again."""
    best: list[tuple[float, Scorer, Settings]] = []

    def score(settings: Settings) -> float:
        found = judge(scorer := build(settings))
        if not best or found > best[0][0]:
            best[:] = [(found, scorer, settings)]
        return found

    climb(score, ranges)
    return best[0][1:]


def climb(score: Callable[[Settings], float], ranges: Mapping[str, Range]) -> Settings:
    """Maximise `score` from the defaults, by moving one setting at a time along its range."""

    @cache
    def score_at(*places: int) -> float:
        return score(settings_at(places))

    def settings_at(places: Sequence[int]) -> Settings:
        return {name: ranges[name].values[at] for name, at in zip(ranges, places, strict=True)}

    best = [own.values.index(own.default) for own in ranges.values()]
    for axis, own in _ROUNDS * list(enumerate(ranges.values())):
        for step in (1, -1):
            while 0 <= best[axis] + step < len(own.values):
                moved = [*best[:axis], best[axis] + step, *best[axis + 1 :]]
                if score_at(*best) >= score_at(*moved):
                    break
                best = moved
    return settings_at(best)


def _ndcg(evaluator: Evaluator, scorer: Scorer) -> float:
    scores = evaluator.score(Predictions(None, None, evaluator.lists(scorer)))
    return scores.metrics[f"ndcg@{TOP}"] or 0.0


@dataclass(frozen=True, eq=False)
class Learned:
    scorer: Scorer
    epochs: int
    curve: list[float]


def _rmse(evaluator: Evaluator, scorer: Scorer) -> float:
    predictions = Predictions(*evaluator.predict_ratings(scorer), None)
    return evaluator.score(predictions).metrics["rmse"] or 0.0


def best_epoch(learn: Learn, dataset: Dataset, part: Part, epochs: int | None) -> Learned:
    """Choose a learned baseline's number of epochs by validation RMSE.

    Args:
        learn: Yields a scorer after each epoch on some ratings.
        dataset: The split data.
        part: The part to be scored. For the test, it learns again with validation.
        epochs: How many to run, or None to run until validation stalls.
    """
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
