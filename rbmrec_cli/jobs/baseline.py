"""Scoring simpler methods, and a model beside them, on the same held-out part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from rbmrec_cli.baselines import methods
from rbmrec_cli.baselines.fitting import FitOptions
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.errors import Progress, no_progress
from rbmrec_cli.evaluation.evaluator import Metrics
from rbmrec_cli.jobs import holdout
from rbmrec_cli.jobs.compute import Compute
from rbmrec_cli.jobs.datasets import open_dataset
from rbmrec_cli.jobs.holdout import Holdout
from rbmrec_cli.jobs.models import open_model
from rbmrec_cli.jobs.options import BaselineOptions, HoldoutOptions, Model, ModelChoice
from rbmrec_cli.jobs.rivals import Rivals
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel
from rbmrec_cli.store.models import ModelInfo
from rbmrec_cli.store.scores import Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Comparison:
    """The scores of several methods on one held-out part."""

    document: dict[str, Any]  # what `baseline --json` prints

    @property
    def metrics(self) -> dict[str, Metrics]:
        """Of each method, by its name."""
        return {result["name"]: result["metrics"] for result in self.document["results"]}

    def rows(self) -> list[dict[str, Any]]:
        """Each method's name, metrics and seconds."""
        results = self.document["results"]
        return [{"name": it["name"], **it["metrics"], "seconds": it["seconds"]} for it in results]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each method."""
        import pandas as pd

        return pd.DataFrame(self.rows())


def baseline(
    options: BaselineOptions, progress: Progress = no_progress, *, default_model: bool = False
) -> Comparison:
    """Score some simpler methods, or else those that `eval` chooses among. Models come last.

    Args:
        options: Which methods, and on what.
        progress: Shown while each is fitted.
        default_model: Whether the default model is added, where no method or model is named.
    """
    compute, data, note = options.compute(), options.data, options.note
    models = [_model(it, options) for it in options.given().get("model", ())]
    dataset = models[0].dataset if models and data is None else open_dataset(data, note)
    if default_model and not (models or options.methods) and (name := _comparable_default(dataset)):
        models = [open_model(ModelChoice(model=name), note)]
    for model in models:
        holdout.check_unseen(model)
        holdout.check_trained_on(model, dataset)
    with compute.limited():
        return _compared(dataset, [*map(compute.scoring, models)], options, compute, progress)


def _model(model: Model, options: BaselineOptions) -> StoredModel:
    data = options.data if model == "best" else None
    stored = open_model(ModelChoice(model=model, data=data), options.note)
    if options.data is None and holdout.is_stored(model):
        holdout.check_current(stored)
    return stored


def _compared(
    dataset: Dataset,
    models: list[StoredModel],
    options: BaselineOptions,
    compute: Compute,
    progress: Progress,
) -> Comparison:
    note, include_rated, given = options.note, options.include_rated, options.given()
    usual = methods.contenders(dataset, include_rated=include_rated)
    names = options.methods or usual + ["mf"] * ("factors" in given)
    for name in names:
        methods.check(name, dataset)
    if "favourites" in names and not include_rated:
        note("Without --include-rated no repeat may be listed, so favourites is only popularity.")
    fullest = max(models, key=lambda it: it.learnt, default=None)
    part = Holdout.of(dataset, fullest, note=note, **options.given(HoldoutOptions))
    rivals = Rivals(part, fullest, compute.gpu() or "cpu", progress)
    results = [it for name in names for it in _results(name, rivals, options)]
    for model in models:
        with progress(f"Scoring {model.name}"):
            metrics = part.run_model(model).scores.metrics
        results.append(Result(model.name, metrics, model.summary["seconds"], {}, [], {}))
    if rivals.learnt_validation and (
        behind := [it.name for it in models if it.learnt == Part.TRAIN]
    ):
        note(
            f"The others have learnt the validation part, and these have not: {', '.join(behind)}. "
            "Leave the others out for a fair comparison."
        )
    facts = part.facts() | {"baselines_learnt_validation": rivals.learnt_validation}
    own = {"models": [it.name for it in models], "results": [it.as_json() for it in results]}
    return Comparison(facts | own)


def _results(method: str, rivals: Rivals, options: BaselineOptions) -> Iterator[Result]:
    """A method's result, or one for each number of factors of `mf`."""
    own: dict[str, Any] = {"value": options.value} if method == "constant" else {}
    if method in ("mf", "autoencoder"):
        own = {"epochs": options.epochs, "seed": options.seed}
    sizes = cast(Sequence[int], options.factors) if method == "mf" else [FitOptions.factors]
    for factors in sizes:
        result = rivals.result(method, factors=factors, **own)
        yield result._replace(name=f"{method}-{factors}") if len(sizes) > 1 else result


def _comparable_default(dataset: Dataset) -> str | None:
    """The name of the dataset's default model, if it may be scored beside the baselines."""
    name = (home := Home()).default_model(dataset.name)
    entry = ModelInfo.of(home.models.open(name)) if name else None
    if entry and entry.fingerprint == dataset.fingerprint and not entry.summary["config"]["refit"]:
        return entry.model
    return None
