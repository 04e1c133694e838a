"""The registry: opening, adding, listing, choosing and removing models."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rbmrec_cli.data.revision import Revision
from rbmrec_cli.errors import DamagedFileError, Note, RbmrecError, UsageError, ignore
from rbmrec_cli.interrupts import check_interrupted
from rbmrec_cli.jobs.datasets import open_dataset
from rbmrec_cli.jobs.options import ListModelsOptions, ModelChoice, PruneOptions
from rbmrec_cli.store.erasing import erased_model
from rbmrec_cli.store.folder import sweep
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.log import Default, Index
from rbmrec_cli.store.model_file import StoredModel, write_model
from rbmrec_cli.store.models import ModelInfo, comparable, newest_split, ranked, usual_metric


class Removal(NamedTuple):
    names: list[str]
    freed_bytes: int


def open_model(choice: ModelChoice, note: Note = ignore, *, lazy: bool = False) -> StoredModel:
    """Open the model that a user means.

    Args:
        choice: Its `model` is one in memory, a registered name, "best", a file, or None for the
            default. Its `data`, if given, must be what the model was trained on.
        note: Told which model it is.
        lazy: Whether a large file is read only as far as it is used.
    """
    home, model, data = Home(), getattr(choice.model, "stored", choice.model), choice.data
    if not isinstance(model, StoredModel | str | Path | None):
        raise UsageError(
            f"A {type(model).__name__} is no model. Give what `train` returns, or a name."
        )
    by_name = isinstance(data, str) and (data in home.datasets or data not in home.models)
    by_name &= not isinstance(model, StoredModel)
    dataset = None if data is None or by_name else open_dataset(data)
    name = dataset.name if dataset else None if data is None else str(data)
    if isinstance(model, StoredModel):
        stored = model
    else:
        stored = home.models.load(home.choose(model, name, choice.metric, note), lazy=lazy)
    if by_name and name != stored.dataset.name:
        raise RbmrecError(
            f"{stored.name} was trained on {stored.dataset.name}, not on {name}. "
            "Leave out --data, or name another --model."
        )
    if dataset and dataset.fingerprint != stored.dataset.fingerprint:
        raise RbmrecError(
            f"{stored.name} was trained on other data, or another split. Leave out --data."
        )
    if stored is not model:
        note(f"Model: {stored.name}, of {stored.dataset.name}")
    return stored


def register(
    home: Home,
    index: Index,
    model: StoredModel,
    default: Default | None = None,
    revision: Revision | None = None,
    *,
    force: bool = False,
    note: Note = ignore,
) -> StoredModel:
    """Add a model to the registry, under a new name if its own has been taken.

    Whoever was forgotten while it was being made is left out of it.

    Args:
        home: Where to add it.
        index: Of the model's dataset, which the caller is `editing`.
        model: What to add.
        default: Makes it the default.
        revision: The update that it has learnt, which joins the log in the same step.
        force: Whether it may replace a model of its name.
        note: Told of a new name.
    """
    check_interrupted()
    log, name = home.log(model.dataset.name), model.name
    model = erased_model(model, log.erasures())
    with home.models.lock_all():
        sweep(home.models.root)
        if name in home.models and not force:
            name = home.models.new_name(name)
            note(f"Another run took the name {model.name} meanwhile, so this one is {name}.")
        defaults = [it for it in log.defaults(index) if it.model != name]
        if default:
            defaults.insert(0, replace(default, model=name))
        elif name == home.default_model(log.name):
            raise RbmrecError(f"{name} is the default model, so --no-default cannot replace it.")
        model = replace(model, name=name, summary=model.summary | {"default": bool(default)})
        unmerged = tuple(it for it in index.unmerged if it != name)
        index = replace(index, defaults=tuple(defaults), unmerged=unmerged)
        log.commit(index, [(revision, model.updates[-1])] if revision else [], model)
    return model


def weakness_of(model: StoredModel) -> str | None:
    """Why a server should not take `model` in place of a sound one, unless it is told to."""
    if model.config["textbook"]:
        return "is a textbook RBM"
    lost = model.summary.get("loses_to")
    return f"loses to `{lost[0]}` on validation" if lost else None


def use(name: str, note: Note = ignore) -> ModelInfo:
    """Make a registered model, or "best", its dataset's default."""
    home = Home()
    name = str(home.choose(name, note=note))
    log = home.log(ModelInfo.of(home.models.open(name)).data)
    with log.editing(note) as index:
        model, erasures = home.models.load(name), log.erasures()  # a damaged model is refused
        if erasures.are_in(model.dataset):  # as a copy from before a `forget` does
            with home.models.lock_all():
                write_model(home.models.path(name), erased_model(model, erasures))
        info, states = ModelInfo.of(home.models.open(name)), log.states(index)
        log.commit(replace(index, defaults=(Default(name, len(index.updates)), *index.defaults)))
    if states and info.state not in states:
        note(f"{name} was not made of what {log.name} holds, so `update` cannot go on from it.")
    elif states and info.state != states[-1]:
        note(f"{name} lacks the latest updates of {log.name}. The next `update` learns them too.")
    return info


def list_models(options: ListModelsOptions) -> list[dict[str, Any]]:
    """The latest first. With `sort`, the best first within each group that is comparable."""
    home, metric, note = Home(), options.sort, options.note
    names = {file.path.stem for file in home.datasets.files()}
    defaults = set(map(home.default_model, names | {it.data for it in home.models.infos()}))
    infos = home.models.infos(options.data, note)
    if metric:
        groups = comparable(infos)
        infos = [info for rivals in groups for info in ranked(rivals, metric)]
        _note_groups(groups, "sorted", note)
    return [
        {"model": info.model, "data": info.data, **info.summary}
        | {"default": info.model in defaults, "log": info.log}
        | {"fingerprint": info.fingerprint, "bytes": info.bytes}
        for info in infos
    ]


def list_runs(data: str | None = None, note: Note = ignore) -> list[str]:
    """The names of the unfinished runs, of one dataset or of all."""
    return Home().runs.of(data, note)


def remove(names: Iterable[str], note: Note = ignore) -> Removal:
    """Remove all of them, or none if one is unknown. No dataset loses anything.

    Of a run and a model of one name, the run goes. Where a default goes, the one before it returns.
    """
    home, names = Home(), list(names)
    owners = sorted({it.data for it in home.models.infos() if it.model in names})
    with ExitStack() as locks:
        for data in owners:
            locks.enter_context(home.log(data).editing(note))
        locks.enter_context(home.models.lock_all())
        before = {data: home.default_model(data) for data in owners}
        folders = {name: home.runs if name in home.runs else home.models for name in names}
        for name, folder in folders.items():
            folder.existing(name)
        freed = sum(folder.remove(name) for name, folder in folders.items())
    for name in folders:
        if name in home.models:
            note(f"Only the unfinished run {name} went. The finished model of that name stays.")
    for data, default in before.items():
        if (now := home.default_model(data)) not in (None, default):
            note(f"The default model of {data} is now {now}.")
    return Removal([*folders], freed)


def prune(options: PruneOptions) -> Removal:
    """Remove a dataset's models but the default, the best `keep` and the latest `keep`.

    Nothing is removed unless the dataset and every model that stays are verified whole.
    """
    home, keep, note = Home(), options.keep, options.note
    log = home.log(options.data or home.datasets.default())
    with log.editing(note) as index, home.models.lock_all():
        infos, spared = home.models.infos(log.name, note), {*index.unmerged}
        if default := home.default_model(log.name):
            spared |= {default, home.model_to_serve(log.name)[0]}
        groups = _prune_groups(infos, log.states(index), options.sort)
        surplus = [it for rivals in groups for it in rivals[keep:] if it.model not in spared]
        names = [info.model for info in surplus]
        if keep:
            _note_groups(groups[:-1], "pruned", note)
        if index.unmerged:
            note(f"Kept, as they hold rows that {log.name} lacks: {', '.join(index.unmerged)}")
        try:
            for name in sorted({*spared, *(it.model for it in infos)} - {*names}) if names else ():
                home.models.open(name).tensors()
            if names and log.name in home.datasets:
                log.verify()
        except DamagedFileError as error:
            raise DamagedFileError(f"Nothing was removed, since {error}") from error
        if options.dry_run:
            return Removal(names, sum(info.bytes for info in surplus))
        freed = sum(map(home.models.remove, names))
        return Removal(names, freed + sweep(home.models.root) + sweep(home.runs.root))


def _prune_groups(
    infos: list[ModelInfo], states: list[str], metric: str | None
) -> list[list[ModelInfo]]:
    """The groups of the newest split, best first; and last all other models, the latest first.

    Those are the updated ones and those of earlier splits, which come best first within each.
    """
    newest = newest_split(infos, states)
    units = [[it] for it in infos if it.updated]
    units += comparable([it for it in infos if not it.updated and it not in newest])
    units.sort(key=lambda unit: max(it.recency(states) for it in unit), reverse=True)
    earlier = [info for unit in units for info in ranked(unit, metric)]
    return [
        *(part for rivals in comparable(newest) for part in _by_metric(rivals, metric)),
        earlier,
    ]


def _by_metric(rivals: list[ModelInfo], metric: str | None) -> list[list[ModelInfo]]:
    """Ranked. Lacking a metric is not losing by it, so such models are ranked apart."""
    if not rivals:
        return []
    ordered = ranked(rivals, metric)
    scored = [entry for entry in ordered if entry.has(metric or usual_metric(rivals))]
    if not scored:
        return [ranked(rivals)] if metric is None else _by_metric(rivals, None)
    return [scored, *_by_metric(ordered[len(scored) :], None)]


def _note_groups(groups: list[list[ModelInfo]], done: str, note: Note) -> None:
    if len(groups) > 1:
        note(
            f"These models make {len(groups)} groups, each {done} by itself: scores compare only "
            "within one split, one --valid-users and one metric."
        )
