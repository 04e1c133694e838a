"""Scoring simpler methods, and a model beside them, on the same held-out part."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rbmrec_cli.baselines import methods
from rbmrec_cli.baselines.fitting import FitOptions
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import Progress, no_progress
from rbmrec_cli.evaluation.evaluator import Metrics
from rbmrec_cli.jobs import holdout
from rbmrec_cli.jobs.compute import Compute
from rbmrec_cli.jobs.datasets import open_dataset
from rbmrec_cli.jobs.holdout import Holdout
from rbmrec_cli.jobs.models import open_model
from rbmrec_cli.jobs.options import BaselineOptions, HoldoutOptions, ModelChoice
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel
from rbmrec_cli.store.models import ModelInfo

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
    """Fit and score some simpler methods, or else the quick ones. A model is the last row.

    Args:
        options: Which methods, and on what.
        progress: Shown while each is fitted.
        default_model: Whether the default model is added, where no method or model is named.
    """
    compute, data, note, model = options.compute(), options.data, options.note, None
    if options.model is not None:
        of_data = data if options.model == "best" else None
        model = open_model(ModelChoice(model=options.model, data=of_data), note)
        if data is None and holdout.is_stored(options.model):
            holdout.check_current(model)
    dataset = model.dataset if model and data is None else open_dataset(data, note)
    if default_model and not (model or options.methods) and (name := _comparable_default(dataset)):
        model = open_model(ModelChoice(model=name), note)
    if model:
        holdout.check_unseen(model)
        holdout.check_trained_on(model, dataset)
    with compute.limited():
        return _compared(dataset, model and compute.scoring(model), options, compute, progress)


def _compared(
    dataset: Dataset,
    model: StoredModel | None,
    options: BaselineOptions,
    compute: Compute,
    progress: Progress,
) -> Comparison:
    note, include_rated, given = options.note, options.include_rated, options.given()
    quick = methods.quick(dataset, include_rated=include_rated)
    names = options.methods or quick + ["mf"] * ("factors" in given)
    own = {name: given[name] for name in given.keys() & {"value", "factors", "epochs", "seed"}}
    fitting = FitOptions(device=compute.gpu() or "cpu", include_rated=include_rated, **own)
    for name in names:
        methods.check(name, dataset)
    if "favourites" in names and not include_rated:
        note("Without --include-rated no repeat may be listed, so favourites is only popularity.")
    part = Holdout.of(dataset, model, note=note, **options.given(HoldoutOptions))
    results = []
    for name in names:
        with progress(f"Fitting {name}"):
            for it in methods.fit(name, dataset, part.part, fitting):
                metrics = part.run(it.scorer).scores.metrics
                results.append(_result(it.name, metrics, it.seconds, it.settings, it.curve))
    if model:
        metrics = part.run_model(model).scores.metrics
        results.append(_result(model.name, metrics, model.summary["seconds"], {}, []))
    return Comparison(part.facts() | {"results": results})


def _comparable_default(dataset: Dataset) -> str | None:
    """The name of the dataset's default model, if it may be scored beside the baselines."""
    name = (home := Home()).default_model(dataset.name)
    entry = ModelInfo.of(home.models.open(name)) if name else None
    if entry and entry.fingerprint == dataset.fingerprint and not entry.summary["config"]["refit"]:
        return entry.model
    return None


def _result(
    name: str, metrics: Metrics, seconds: float, settings: dict[str, Any], curve: list[float]
) -> dict[str, Any]:
    own = {"name": name, "metrics": metrics, "seconds": seconds}
    return own | {"settings": settings, "valid_rmse_by_epoch": curve}
