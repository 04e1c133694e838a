"""The functions that `rbmrec_cli` exports. Their keywords are the flags of the commands.

None of them prints. `note` hears what the command would say on stderr. Each imports its workflow
when it is called, so that a program that only serves a model loads no pandas and no Numba.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import Note, UsageError, file_faults, ignore
from rbmrec_cli.jobs.compute import Compute, ComputeOptions
from rbmrec_cli.jobs.datasets import open_dataset
from rbmrec_cli.jobs.models import open_model
from rbmrec_cli.jobs.options import Data, LoadOptions, ModelChoice, PrepareOptions, TrainOptions
from rbmrec_cli.keywords import checked
from rbmrec_cli.options import declared, keywords
from rbmrec_cli.readers.options import LogOptions
from rbmrec_cli.recommender import Recommender
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel
from rbmrec_cli.training.config import Config

if TYPE_CHECKING:
    from pandas import DataFrame

    from rbmrec_cli.jobs.baseline import Comparison
    from rbmrec_cli.jobs.crossval import CrossValidation
    from rbmrec_cli.jobs.evaluate import Evaluation
    from rbmrec_cli.jobs.sources import Sources

Model: TypeAlias = Recommender | str | Path  # or a registered name, "best", or a file


@keywords(LoadOptions)
def load(options: LoadOptions) -> Recommender:
    """Open a model. `note` is then told of every guess, such as how a title was matched."""
    return Recommender(open_model(ModelChoice(model=options.model), lazy=True), options.note)


@keywords(PrepareOptions)
def prepare(options: PrepareOptions) -> Dataset:
    """Read ratings and split them. `source`, `titles` and `test` are paths or DataFrames.

    With a `name`, the dataset is stored under it and becomes the default one.
    """
    from rbmrec_cli.jobs import prepare as job

    return job.prepare(options, save=options.name is not None)


@keywords(TrainOptions)
def train(options: TrainOptions) -> Recommender:
    """Train a model.

    With a `name`, the model is registered under it and becomes its dataset's default.
    """
    from rbmrec_cli.jobs import train as job

    callbacks = job.Callbacks(options.note, options.on_epoch)
    return Recommender(job.train(options, callbacks, save=options.name is not None), options.note)


def evaluate(
    model: Model | None = None,
    *,
    data: Data = None,
    against: Model | None = None,
    predictions: "Sources" = None,
    lists: "Sources" = None,
    device: str | None = None,
    threads: int | None = None,
    note: Note | None = None,
    **flags: Any,
) -> "Evaluation":
    """Score a model on held-out ratings, or another tool's `predictions` or `lists` on `data`.

    `against` adds the paired difference from another model, or from a baseline by its name.
    """
    from rbmrec_cli.jobs import evaluate as workflow

    compute, note = (
        ComputeOptions.parse({"device": device, "threads": threads}).compute(),
        note or ignore,
    )
    with file_faults(), compute.limited():
        if predictions is not None or lists is not None:
            if model is not None:
                raise UsageError("predictions and lists are scored alone. Pass a model as against.")
            given = checked(flags, workflow.evaluate_outputs)
            dataset = open_dataset(data, note)
            given |= {"predictions": predictions, "lists": lists, "note": note}
            rival = _rival(against, dataset, compute)
            return workflow.evaluate_outputs(dataset, against=rival, **given)
        reading = _reading_flags(flags)
        given = checked(flags, workflow.evaluate, withheld={"home", "reading"})
        given["reading"] = reading
        stored = _scoring_on(compute, _stored(model, data))
        rival = _rival(against, stored.dataset, compute)
        home = None if isinstance(model, Recommender) else Home()
        return workflow.evaluate(stored, against=rival, home=home, note=note, **given)


def baseline(
    data: Data = None,
    methods: str | Iterable[str] | None = None,
    *,
    model: Model | None = None,
    device: str | None = None,
    threads: int | None = None,
    note: Note | None = None,
    **flags: Any,
) -> "Comparison":
    """Score simpler methods, by default the quick ones. `model` adds a row of its own."""
    from rbmrec_cli.jobs import baseline as workflow

    compute, note = (
        ComputeOptions.parse({"device": device, "threads": threads}).compute(),
        note or ignore,
    )
    given = checked(flags | {"names": methods}, workflow.baseline, withheld={"progress"})
    stored = None if model is None else _scoring_on(compute, _stored(model))
    dataset = stored.dataset if stored and data is None else open_dataset(data, note)
    with compute.limited():
        gpu = compute.gpu(note)
        return workflow.baseline(dataset, model=stored, device=gpu or "cpu", note=note, **given)


def crossval(
    data: Data = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    note: Note | None = None,
    **flags: Any,
) -> "CrossValidation":
    """Train and score on each of several folds. It takes the settings of `train` too."""
    from rbmrec_cli.jobs import crossval as workflow

    names = "folds", "seeds", "baselines", "top", "include_rated"
    given = checked({it: flags.pop(it, None) for it in names}, workflow.crossval)
    config, note = Config.of(**flags), note or ignore
    compute = ComputeOptions.parse({"device": device, "threads": threads}).compute()
    return workflow.crossval(open_dataset(data, note), config, compute, note=note, **given)


def export_split(data: Data = None) -> dict[str, "DataFrame"]:
    """The parts of a dataset by their names, as `rbmrec export split` writes them."""
    from rbmrec_cli.jobs.export import split_frames

    return split_frames(open_dataset(data))


def _stored(model: Model | None, data: Data = None, *, lazy: bool = False) -> StoredModel:
    with file_faults():
        return open_model(ModelChoice(model=model, data=data), lazy=lazy)


def _reading_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Takes those out of `flags` that say how to read a file of entries."""
    names = flags.keys() & declared(LogOptions).keys()
    return LogOptions.parse({name: flags.pop(name) for name in names}).given()


def _scoring_on(compute: Compute, stored: StoredModel) -> StoredModel:
    return replace(stored, scorer=replace(stored.scorer, ops=compute.ops()))


def _rival(against: Model | None, dataset: Dataset, compute: Compute) -> StoredModel | str | None:
    """A model wins over a baseline of the same name."""
    from rbmrec_cli.baselines.methods import METHODS
    from rbmrec_cli.jobs.evaluate import BASELINE_PREFIX

    if against is None or (isinstance(against, str) and against.startswith(BASELINE_PREFIX)):
        return against
    if isinstance(against, str) and against in METHODS and against not in Home().models:
        return against
    return _scoring_on(compute, _stored(against, dataset if against == "best" else None))
