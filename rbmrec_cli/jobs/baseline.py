"""Scoring simpler methods, and a model beside them, on the same held-out part."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rbmrec_cli.baselines import methods
from rbmrec_cli.baselines.fitting import Options
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import Note, ignore
from rbmrec_cli.evaluation.evaluator import TOP, Metrics
from rbmrec_cli.jobs import holdout
from rbmrec_cli.jobs.holdout import Holdout, Top
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel

if TYPE_CHECKING:
    import pandas as pd

Progress = Callable[[str], AbstractContextManager[Any]]  # is entered, with a label, for each step


@dataclass(frozen=True)
class Comparison:
    document: dict[str, Any]  # what `baseline --json` prints

    @property
    def metrics(self) -> dict[str, Metrics]:
        """Of each method, by its name."""
        return {result["name"]: result["metrics"] for result in self.document["results"]}

    def rows(self) -> list[dict[str, Any]]:
        results = self.document["results"]
        return [{"name": it["name"], **it["metrics"], "seconds": it["seconds"]} for it in results]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each method."""
        import pandas as pd

        return pd.DataFrame(self.rows())


def baseline(
    dataset: Dataset,
    names: str | Iterable[str] | None = None,
    *,
    model: StoredModel | None = None,
    split: str = "test",
    top: Top = TOP,
    include_rated: bool = False,
    value: float | None = None,
    factors: int | Iterable[int] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    note: Note = ignore,
    progress: Progress = nullcontext,
) -> Comparison:
    """Fit and score the methods in `names`, or else the quick ones. `model` is the last row."""
    sizes = Options.factors if factors is None else holdout.whole_numbers(factors, "--factors")
    options = Options(value, sizes, epochs, seed, device, include_rated)
    if model:
        holdout.check_unseen(model)
        holdout.check_trained_on(model, dataset)
    quick = methods.quick(dataset, include_rated=include_rated)
    names = method_names(names) or quick + ["mf"] * (factors is not None)
    for name in names:
        methods.check(name, dataset)
    if "favourites" in names and not include_rated:
        note("Without --include-rated no repeat may be listed, so favourites is only popularity.")
    part = Holdout.of(dataset, model, split=split, top=top, include_rated=include_rated, note=note)
    results = []
    for name in names:
        with progress(f"Fitting {name}"):
            for it in methods.fit(name, dataset, part.part, options):
                metrics = part.run(it.scorer).scores.metrics
                results.append(_result(it.name, metrics, it.seconds, it.settings, it.curve))
    if model:
        metrics = part.run_model(model).scores.metrics
        results.append(_result(model.name, metrics, model.summary["seconds"], {}, []))
    return Comparison(part.facts() | {"results": results})


def method_names(names: str | Iterable[str] | None) -> list[str]:
    """From a list, or a text with commas. Each comes once."""
    listed = names.split(",") if isinstance(names, str) else names or ()
    return list(dict.fromkeys(str(name).strip() for name in listed))


def comparable_default(home: Home, dataset: Dataset) -> str | None:
    """The name of the dataset's default model, if it may be scored beside the baselines."""
    entry = home.models.latest(dataset.name)
    if entry and entry.fingerprint == dataset.fingerprint and not entry.summary["config"]["refit"]:
        return entry.model
    return None


def _result(
    name: str, metrics: Metrics, seconds: float, settings: dict[str, Any], curve: list[float]
) -> dict[str, Any]:
    own = {"name": name, "metrics": metrics, "seconds": seconds}
    return own | {"settings": settings, "valid_rmse_by_epoch": curve}
