"""Choosing a ranking baseline's settings, one at a time, by validation nDCG."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from rbmrec_cli.baselines.fitting import Options
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.evaluation.evaluator import TOP, Evaluator, Predictions
from rbmrec_cli.model.scorer import Scorer

_VALID_USERS, _ROUNDS = 4000, 2

Settings = dict[str, float]
Build = Callable[[Settings], Scorer]


class Range(NamedTuple):
    values: Sequence[float]  # in order
    default: float


def tuned(
    count: Callable[[CsrMatrix], Build],
    ranges: Mapping[str, Range],
    dataset: Dataset,
    part: Part,
    options: Options,
) -> tuple[Scorer, Settings]:
    """The scorer for `part`, and its settings. `count` does the work that no setting affects."""
    evaluator = Evaluator.of(dataset, Part.VALID, _VALID_USERS, include_rated=options.include_rated)
    if not evaluator.relevant.size:
        settings = {name: own.default for name, own in ranges.items()}
        return count(dataset.before(part))(settings), settings
    build = count(dataset.part(Part.TRAIN))
    settings = climb(lambda it: _ndcg(evaluator, build(it)), ranges)
    if part != Part.VALID:
        del build  # its memory is needed
        build = count(dataset.before(part))
    return build(settings), settings


def climb(merit: Callable[[Settings], float], ranges: Mapping[str, Range]) -> Settings:
    """From the defaults, step each setting along its range for as long as that raises the merit."""

    @cache
    def merit_at(*places: int) -> float:
        return merit(settings_at(places))

    def settings_at(places: Sequence[int]) -> Settings:
        return {name: ranges[name].values[at] for name, at in zip(ranges, places, strict=True)}

    best = [own.values.index(own.default) for own in ranges.values()]
    for axis, own in _ROUNDS * list(enumerate(ranges.values())):
        for step in (1, -1):
            while 0 <= best[axis] + step < len(own.values):
                moved = [*best[:axis], best[axis] + step, *best[axis + 1 :]]
                if merit_at(*best) >= merit_at(*moved):
                    break
                best = moved
    return settings_at(best)


def _ndcg(evaluator: Evaluator, scorer: Scorer) -> float:
    scores = evaluator.score(Predictions(None, None, evaluator.lists(scorer)))
    return scores.metrics[f"ndcg@{TOP}"] or 0.0
