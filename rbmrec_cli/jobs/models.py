"""Opening, listing and removing models and unfinished runs."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from rbmrec_cli.errors import Note, RbmrecError, UsageError, ignore
from rbmrec_cli.jobs.datasets import open_dataset
from rbmrec_cli.jobs.options import ListModelsOptions, ModelChoice, PruneOptions
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel
from rbmrec_cli.store.models import ModelInfo, comparable, ranked, usual_metric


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


def list_models(options: ListModelsOptions) -> list[dict[str, Any]]:
    """The latest first. With `sort`, the best first within each group that is comparable."""
    home, data, metric, note = Home(), options.data, options.sort, options.note
    entries = home.models.entries(data, note)
    defaults = _defaults(entries)
    if metric:
        groups = comparable(entries)
        entries = [entry for rivals in groups for entry in ranked(rivals, metric)]
        _note_groups(groups, "sorted", note)
    return [
        {"model": entry.model, "data": entry.data, **entry.summary}
        | {"default": entry.model in defaults}
        | {"fingerprint": entry.fingerprint, "bytes": entry.bytes}
        for entry in entries
    ]


def list_runs(data: str | None = None, note: Note = ignore) -> list[str]:
    """The names of the unfinished runs, of one dataset or of all."""
    return [run.path.stem for run in Home().runs.files(note) if data in (None, run.header["data"])]


def remove(names: Iterable[str], note: Note = ignore) -> Removal:
    """All of them, or none if one is unknown. Of a run and a model of one name, the run goes."""
    home = Home()
    with home.models.lock_all():
        folders = {name: home.runs if name in home.runs else home.models for name in names}
        for name, folder in folders.items():
            folder.existing(name)
        freed = sum(folder.remove(name) for name, folder in folders.items())
    for name in folders:
        if name in home.models:
            note(f"Only the unfinished run {name} went. The finished model of that name stays.")
    return Removal([*folders], freed)


def prune(options: PruneOptions) -> Removal:
    """Remove all but the best `keep` of each group that is comparable."""
    home, keep, data, metric = Home(), options.keep, options.data, options.sort
    note, dry_run = options.note, options.dry_run
    with nullcontext() if dry_run else home.models.lock_all():
        entries = home.models.entries(data, note)
        groups = [part for rivals in comparable(entries) for part in _by_metric(rivals, metric)]
        defaults = _defaults(entries)
        surplus = [
            entry
            for rivals in groups
            for entry in rivals[keep:]
            # It alone may have the newest entries.
            if not ((entry.updated or entry.grown) and entry.model in defaults)
        ]
        if keep:
            _note_groups(groups, "pruned", note)
        names = [entry.model for entry in surplus]
        if dry_run:
            return Removal(names, sum(entry.bytes for entry in surplus))
        freed = sum(map(home.models.remove, names))
        return Removal(names, freed + home.models.sweep() + home.runs.sweep())


def _defaults(entries: list[ModelInfo]) -> set[str]:
    return {*{it.data: it.model for it in reversed(entries) if it.summary["default"]}.values()}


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
