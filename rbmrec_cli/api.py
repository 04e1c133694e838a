"""The functions that `rbmrec_cli` exports. Their keywords are the flags of the commands.

None of them prints. `note` hears what the command would say on stderr. Each imports its workflow
when it is called, so that a program that only serves a model loads no pandas and no Numba.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import Note, RbmrecError, UsageError, file_faults, ignore
from rbmrec_cli.jobs.compute import Compute
from rbmrec_cli.keywords import checked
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
Data: TypeAlias = "Dataset | str | Recommender | DataFrame | Path | None"  # see `_dataset`


def load(model: str | Path | None = None, *, note: Note | None = None) -> Recommender:
    """Open a model by name or path: by default, the latest one of the default dataset.

    `note` hears of every guess, such as the film that a title was taken for.
    """
    return Recommender(_stored(model, lazy=True), note)


def prepare(
    source: "Sources", *, name: str | None = None, note: Note | None = None, **flags: Any
) -> Dataset:
    """Read ratings and split them. `source`, `titles` and `test` are paths or DataFrames.

    With a `name`, the dataset is stored under it and becomes the default one.
    """
    from rbmrec_cli.jobs import prepare as workflow

    given = checked(flags | {"name": name}, workflow.prepare, withheld={"save", "note"})
    with file_faults():
        return workflow.prepare(source, save=name is not None, note=note or ignore, **given)


def train(
    data: Data = None,
    *,
    name: str | None = None,
    force: bool = False,
    no_default: bool = False,
    resume: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    on_epoch: Callable[[dict[str, Any]], object] | None = None,
    note: Note | None = None,
    **settings: Any,
) -> Recommender:
    """Train a model. `on_epoch` gets each epoch, as in the JSON of `rbmrec train`.

    With a `name`, the model is registered under it and becomes its dataset's default.
    """
    from rbmrec_cli.jobs import train as workflow

    config, home, note = Config.of(**checked(settings, Config)), Home(), note or ignore
    named = {"name": name, "force": force, "no_default": no_default}
    naming = workflow.Naming(**checked(named, workflow.Naming))
    if not callable(on_epoch or ignore):
        raise UsageError(f"on_epoch must be a function, such as print, not {on_epoch!r}.")
    callbacks = workflow.Callbacks(note, on_epoch or ignore)
    compute, run = Compute.of(device, threads), None
    if resume is not None:
        workflow.check_nothing_set(settings)
        data = None if data is None else _dataset(data).name
        dataset, run = workflow.resumed_run(home, str(resume), data, naming, note)
    elif name is None:
        dataset = _dataset(data, note)
    else:
        naming.check(home)
        dataset = _dataset(data, note)
        run = workflow.new_run(home, dataset, config, naming, note)
    with compute.backend(note, entries=dataset.ratings.size) as backend:
        if run is None:
            stored = workflow.train(dataset, config, backend, callbacks)
        else:
            stored = workflow.train_and_register(home, dataset, run, backend, callbacks)
    return Recommender(stored, note)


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

    compute, note = Compute.of(device, threads), note or ignore
    with file_faults(), compute.limited():
        if predictions is not None or lists is not None:
            if model is not None:
                raise UsageError("predictions and lists are scored alone. Pass a model as against.")
            given = checked(flags, workflow.evaluate_outputs)
            dataset = _dataset(data, note)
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

    compute, note = Compute.of(device, threads), note or ignore
    given = checked(flags | {"names": methods}, workflow.baseline, withheld={"progress"})
    stored = None if model is None else _scoring_on(compute, _stored(model))
    dataset = stored.dataset if stored and data is None else _dataset(data, note)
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
    config, note = Config.of(**checked(flags, Config)), note or ignore
    compute = Compute.of(device, threads)
    return workflow.crossval(_dataset(data, note), config, compute, note=note, **given)


def export_split(data: Data = None) -> dict[str, "DataFrame"]:
    """The parts of a dataset by their names, as `rbmrec export split` writes them."""
    from rbmrec_cli.jobs.export import split_frames

    return split_frames(_dataset(data))


def _dataset(data: Data, note: Note = ignore) -> Dataset:
    """Text is a stored dataset's name, and None the default one. A frame or a Path is prepared."""
    if isinstance(data, Dataset):
        return data
    if isinstance(data, Recommender):
        return data.stored.split_dataset()
    if data is None or isinstance(data, str):
        with file_faults():
            return Home().dataset(data, note)
    return prepare(data, note=note)


def _stored(model: Model | None, data: Data = None, *, lazy: bool = False) -> StoredModel:
    if not isinstance(model, Model | None):
        raise UsageError(
            f"A {type(model).__name__} is no model. Give what `train` returns, or a name."
        )
    dataset, home = None if data is None else _dataset(data), Home()
    name = dataset.name if dataset else None
    with file_faults():
        if isinstance(model, Recommender):
            stored = model.stored
        else:
            stored = home.models.load(home.choose(model, name), lazy=lazy)
    if dataset and dataset.fingerprint != stored.dataset.fingerprint:
        raise RbmrecError(f"{stored.name} was trained on other data, or another split. Omit data.")
    return stored


def _reading_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Takes those out of `flags` that say how to read a file of entries."""
    from rbmrec_cli.readers.options import Reading, ReadingFlags

    names = flags.keys() & ReadingFlags.__annotations__.keys() - {"title_columns"}
    return checked({name: flags.pop(name) for name in names}, Reading.of)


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
