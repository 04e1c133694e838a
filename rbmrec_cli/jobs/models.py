"""Listing and removing models and unfinished runs."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, NamedTuple

from rbmrec_cli.errors import Note, ignore
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.models import ModelInfo, comparable, ranked, usual_metric


class Removal(NamedTuple):
    names: list[str]
    freed_bytes: int


def list_models(
    home: Home, data: str | None = None, metric: str | None = None, note: Note = ignore
) -> list[dict[str, Any]]:
    """The latest first. With a `metric`, the best first within each group that is comparable."""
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


def list_runs(home: Home, data: str | None = None, note: Note = ignore) -> list[str]:
    return [run.path.stem for run in home.runs.files(note) if data in (None, run.header["data"])]


def remove(home: Home, names: Iterable[str], note: Note = ignore) -> Removal:
    """All of them, or none if one is unknown. Of a run and a model of one name, the run goes."""
    with home.models.lock_all():
        folders = {name: home.runs if name in home.runs else home.models for name in names}
        for name, folder in folders.items():
            folder.existing(name)
        freed = sum(folder.remove(name) for name, folder in folders.items())
    for name in folders:
        if name in home.models:
            note(f"Only the unfinished run {name} went. The finished model of that name stays.")
    return Removal([*folders], freed)


def prune(
    home: Home,
    keep: int,
    data: str | None = None,
    metric: str | None = None,
    note: Note = ignore,
    *,
    dry_run: bool = False,
) -> Removal:
    """Remove all but the best `keep` of each group that is comparable."""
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
