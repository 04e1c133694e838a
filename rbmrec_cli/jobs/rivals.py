"""The baselines that a model is set beside: what they learn from, and which is the strongest."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rbmrec_cli.baselines import methods
from rbmrec_cli.baselines.fitting import FitOptions
from rbmrec_cli.baselines.methods import METHODS
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.errors import Progress, no_progress
from rbmrec_cli.evaluation import bootstrap
from rbmrec_cli.evaluation.evaluator import TOP, Evaluator
from rbmrec_cli.evaluation.metrics import RANKING_METRICS, RATING_METRICS, as_loss, is_judged
from rbmrec_cli.jobs.holdout import Holdout
from rbmrec_cli.store.model_file import StoredModel
from rbmrec_cli.store.scores import Result, ScoreCache

_CHOOSING_USERS = 10_000  # of validation, on whom the strongest is chosen


@dataclass(frozen=True, eq=False)
class Rivals:
    """The baselines on one held-out part, each fitted once for a split and then cached.

    They learn from what `model` has learnt from. Its weights may lack the newest of its input, as
    a textbook RBM's lack validation. Then so do theirs, but for the counts that it keeps too.
    """

    holdout: Holdout
    model: StoredModel | None = None
    device: str = "cpu"
    progress: Progress = no_progress

    @property
    def learnt_validation(self) -> bool:
        """Whether their weights have learnt the validation part."""
        return self.holdout.part == Part.TEST and (not self.model or self.model.learnt > Part.TRAIN)

    def result(self, method: str, **options: Any) -> Result:
        """Return the scores of a baseline, with the settings that validation chooses.

        Args:
            method: A name in `METHODS`.
            options: Fields of `FitOptions`.
        """
        if not (METHODS[method].searches and (search := self._validated(method))):
            return self._scored(method, self.holdout, *self._data(method), **options)
        found = self._scored(method, self.holdout, *self._data(method), settings=search.settings)
        return found._replace(seconds=found.seconds + search.seconds)

    def strongest(self) -> dict[str, Result]:
        """Return the baseline to beat, for each metric that has a best.

        It is the best on validation: by RMSE for ratings, and by nDCG for lists of each length.
        """
        found = (
            dict.fromkeys(RATING_METRICS, self._best("rmse")) if self.holdout.dataset.scale else {}
        )
        for top in self.holdout.tops:
            names = filter(is_judged, (f"{name}@{top}" for name in RANKING_METRICS))
            found |= dict.fromkeys(names, self._best(f"ndcg@{top}"))
        return found

    def _best(self, metric: str) -> Result:
        """Where validation cannot tell, it is the one that is usually the strongest."""

        def loss(name: str) -> tuple[float, bool]:
            found = self._validated(name)
            is_other_kind = METHODS[name].rates != (metric in RATING_METRICS)
            return as_loss(metric, found.metrics[metric] if found else None), is_other_kind

        names = methods.contenders(self.holdout.dataset, include_rated=self.holdout.include_rated)
        return self.result(min(reversed(names), key=loss))

    def _data(self, method: str) -> tuple[Dataset, Part]:
        """What a method is fitted on: all that comes before a part of a dataset."""
        dataset, part, model = self.holdout.dataset, self.holdout.part, self.model
        if model is None or model.learnt == Part.TEST:
            return dataset, part
        if method == "popular" or (METHODS[method].counts and not model.config["textbook"]):
            return dataset, part
        if model.dataset.fingerprint != dataset.fingerprint:  # later interactions are scored
            dataset = replace(model.dataset, origin=dataset.origin)
        return dataset, min(part, Part(model.learnt + 1))

    def _validated(self, method: str) -> Result | None:
        valid = self._validation
        return self._scored(method, valid, valid.dataset, Part.VALID) if valid else None

    @cached_property
    def _validation(self) -> Holdout | None:
        own = self.holdout
        evaluator = Evaluator.of(
            own.dataset, Part.VALID, _CHOOSING_USERS, include_rated=own.include_rated
        )
        tops = tuple(sorted({*own.tops, TOP}))
        valid = replace(own, part=Part.VALID, tops=tops, evaluator=evaluator)
        return valid if len(evaluator.users) else None

    @cached_property
    def _cache(self) -> ScoreCache:
        return ScoreCache(self.holdout.dataset)

    def _scored(
        self, method: str, holdout: Holdout, dataset: Dataset, part: Part, **own: Any
    ) -> Result:
        """Fit a method on what comes before `part` of `dataset`, and score it on `holdout`."""
        options = FitOptions(device=self.device, include_rated=holdout.include_rated, **own)
        is_choosing = holdout is not self.holdout
        protocol = holdout.part, holdout.tops, len(holdout.evaluator.users), is_choosing
        key = self._cache.key(method, options, dataset.fingerprint, part, protocol)
        if found := self._cache.get(key):
            return found
        with self.progress(f"Fitting the baseline {method}, once for this split"):
            fitted = methods.fit(method, dataset, part, options)
            scores = holdout.run(fitted.scorer).scores
        draws = {} if is_choosing else bootstrap.draws(scores)
        found = Result(method, scores.metrics, fitted.seconds, fitted.settings, fitted.curve, draws)
        self._cache.put(key, found)
        return found
