"""Updating: adding new interactions to a dataset's log, and making a model that has learnt them."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.growth import HELD
from rbmrec_cli.data.revision import Revision, difference, revised
from rbmrec_cli.errors import (
    DamagedFileError,
    Note,
    Progress,
    RbmrecError,
    UsageError,
    ignore,
    no_progress,
)
from rbmrec_cli.evaluation.evaluator import Predictions
from rbmrec_cli.jobs.events import with_events
from rbmrec_cli.jobs.later import Scores, scores_before
from rbmrec_cli.jobs.models import open_model, register, weakness_of
from rbmrec_cli.jobs.new_rows import NewRows
from rbmrec_cli.jobs.options import ModelChoice, UpdateOptions
from rbmrec_cli.jobs.sources import listed
from rbmrec_cli.model.model import Model
from rbmrec_cli.store.erasing import erased_model
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.log import Default, Index, Log
from rbmrec_cli.store.model_file import StoredModel
from rbmrec_cli.store.present import as_at_present
from rbmrec_cli.training import defaults
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.updating import updated

OpenBackend = Callable[[], AbstractContextManager[Backend]]  # is called only if there is learning


def update(
    options: UpdateOptions,
    choice: ModelChoice,
    progress: Progress = no_progress,
    *,
    save: bool = True,
) -> StoredModel:
    """Add new interactions, users and items to a dataset, and make a model that has learnt them.

    The events that servers have received join them. The log, the new model and the default
    change in one step, or not at all.

    Args:
        options: What to read, and how. Reading options that are not given are the dataset's.
        choice: The model to go on from, which stays as it is.
        progress: Shown while it works.
        save: Whether to store anything.
    """
    home, note = Home(), options.note
    options.check(home)
    named = None if choice.model is None else open_model(choice, note)
    log = home.log(named.dataset.name if named else str(choice.data or home.datasets.default()))
    backend = partial(options.compute(progress).backend, note)
    given = listed(options.source) or listed(options.titles) or options.listable
    if not (given or log.events().path.exists()):
        raise UsageError(
            "There is nothing to add, and no server has taken events for this dataset. "
            "Give new interactions, --titles or --listable."
        )
    with progress("Updating"):
        if named and not save:
            start = Start(log, erased_model(named, log.erasures()))
            return start.child(NewRows.read(start.dataset, options), backend, note)[0]
        log.migrate(note)
        seen = (index := log.index()), log.states(index)
        start = Start.of(home, log, named, trial=options.no_default, note=note)
        rows = NewRows.read(start.dataset, options)  # a pipe may be slow, so not under the lock
        with log.editing(note) as index:
            options.check(home)
            if seen[1][:1] not in ([], log.states(index)[:1]):
                raise RbmrecError(
                    f"{log.name} was prepared again meanwhile, and these rows were not added. "
                    "Run `rbmrec train`, and then this update again."
                )
            if index != seen[0]:
                start = Start.of(home, log, named, trial=options.no_default, note=note)
            child, revision = start.child(rows, backend, note)
            child = replace(child, name=options.name or home.models.new_name(log.name))
            if options.no_default:
                return register(home, index, child, force=options.force, note=note)
            if log.name not in home.datasets:
                index = _restored(home, log, index, start.parent, note)
            elif start.dataset.state != log.states(index)[-1]:
                note(f"Adding to {log.name} what only {start.parent.name} held, too.")
                revision = difference(log.load(), child.dataset)
            known = (it.weakness for it in index.defaults if it.model == start.parent.name)
            default = Default(child.name, len(index.updates) + 1, next(known, weakness_of(child)))
            return register(home, index, child, default, revision, force=options.force, note=note)


def undo(data: str | None = None, note: Note = ignore) -> dict[str, Any]:
    """Take a dataset's last update out again, and go back to the model that was the default before.

    Received events that it took wait for the next one. Returns the report of `update --undo`.
    """
    home = Home()
    log = home.log(data or home.datasets.default())
    with log.editing(note) as index:
        home.datasets.existing(log.name)
        if not index.updates:
            raise RbmrecError(f"{log.name} has had no update, so there is nothing to undo.")
        *kept, last = index.updates
        index = replace(index, updates=tuple(kept))
        earlier = [it for it in log.defaults(index) if it.updates <= len(kept)]
        states = log.states(index)
        if not earlier and (
            others := [it for it in home.models.infos(log.name) if it.state in states]
        ):
            newest = max(others, key=lambda it: it.recency(states))
            earlier = [Default(newest.model, len(kept))]
        if not earlier:
            earlier = [replace(it, updates=len(kept)) for it in log.defaults(index)[:1]]
            note("No model from before that update is left. Run `rbmrec train` to be rid of it.")
        log.commit(replace(index, defaults=tuple(earlier)))
    if waiting := log.waiting():
        note(f"Received events that wait for the next update: {waiting:,}.")
    return {"data": log.name, "model": home.default_model(log.name), "undone": last.report}


@dataclass(frozen=True, eq=False)
class Start:
    """The model that an update goes on from, and what the log has gained since it was made."""

    log: Log
    parent: StoredModel
    missed: Sequence[Revision] = ()

    @classmethod
    def of(
        cls, home: Home, log: Log, named: StoredModel | None, *, trial: bool, note: Note = ignore
    ) -> "Start":
        """From the `named` model, or else from the latest default that the log has grown from."""
        index = log.index()
        states = log.states(index)
        foreign: list[str] = []
        for parent in [named] if named else _defaults(home, log, note):
            parent = erased_model(parent, log.erasures())
            state = parent.dataset.state
            if foreign and state in states:
                note(f"{foreign[0]} was not made of what {log.name} holds, so it is passed over.")
            if not named and (state in states or not states):
                note(f"Model: {parent.name}, of {log.name}")
            if state in states:
                listing = home.datasets.open(log.name).header["origin"].get("listing")
                if listing != parent.dataset.origin.get("listing"):  # the same rows, other titles
                    parent = replace(parent, dataset=as_at_present(home, parent))
                return cls(log, parent, log.revisions(log.since(parent.dataset, index)))
            if not states or (named and (trial or states[-1] in parent.dataset.states)):
                return cls(log, parent)
            foreign.append(parent.name)
        raise RbmrecError(
            f"{foreign[0]} was not made of what {log.name} holds now, so it cannot go on, and "
            "nothing was added. Run `rbmrec train`, and then this update again."
            if foreign
            else f"No sound model of {log.name} is left. Run `rbmrec train`, and then this again."
        )

    @cached_property
    def dataset(self) -> Dataset:
        """All of the log, numbered as the parent has it."""
        return revised(self.parent.dataset, self.missed)[0]

    def child(
        self, rows: NewRows | None, backend: OpenBackend, note: Note
    ) -> tuple[StoredModel, Revision | None]:
        """The model that has learnt the missed updates, `rows` and the received events.

        Also returns what the last two changed. With no `rows`, the events go on waiting.
        """
        parent, started = self.parent, time.perf_counter()
        revision = with_events(self.log, self.dataset, rows) if rows else None
        revisions = [*self.missed, *([revision] if revision else [])]
        dataset, is_new = revised(parent.dataset, revisions)
        if rows and revision and len(rows.events) and not revision.changes_interactions:
            note(f"There is no interaction that {dataset.name} does not hold already.")
        has_new_items = len(dataset.catalogue) > len(parent.dataset.catalogue)
        learns = has_new_items or any(it.changes_interactions for it in revisions)
        child, (before, before_with_repeats) = (
            _learnt(parent, dataset, is_new, backend, note) if learns else (parent, (None, None))
        )
        dropped = dict(rows.report.dropped) if rows else {}
        summary = child.summary | {
            "parent": parent.name,
            "added": _added(self.dataset, dataset, revision),
            "replaced": revision.replaced if revision else 0,
            "skipped": dropped.get(HELD, 0),
            "dropped": dropped,
            "before": before,
            "before_with_repeats": before_with_repeats,
            "seconds": time.perf_counter() - started,
            "finished": time.time(),
        }
        earlier = parent.updates
        name = f"{earlier[0]['parent'] if earlier else parent.name}+{len(earlier) + 1}"
        curves = parent.curves | {"updates": earlier}
        child = replace(child, name=name, summary=summary, curves=curves, dataset=dataset)
        brought = sum(it["added"]["ratings"] - it["replaced"] for it in child.updates)
        if 2 * brought > dataset.ratings.size:
            note(
                "Updates have brought most of this model's interactions, and its size and blend "
                "were chosen without them. `rbmrec train` chooses them afresh."
            )
        return child, revision


def _defaults(home: Home, log: Log, note: Note) -> Iterator[StoredModel]:
    """The default model and those before it, each opened when it is wanted."""
    home.choose(None, log.name, note=note)  # which says what to do if there is none
    for name in dict.fromkeys(it.model for it in log.defaults()):
        try:
            yield home.models.load(name)
        except DamagedFileError as error:
            note(f"Going on from an earlier model, which loses no interaction. {error}")


def _restored(home: Home, log: Log, index: Index, model: StoredModel, note: Note) -> Index:
    """Store the data of a model whose dataset is not here, as the start of a log."""
    index = log.commit(index.without_updates())
    home.datasets.save(model.dataset)
    if not home.datasets.has_default():
        home.datasets.make_default(log.name)
    note(f"There was no dataset {log.name}, so it now starts from what {model.name} holds.")
    return index


def _added(old: Dataset, new: Dataset, revision: Revision | None) -> dict[str, int]:
    had_any = np.append(~old.is_new, np.zeros(len(new.catalogue) - len(old.catalogue), bool))
    return {
        "users": len(new.users) - len(old.users),
        "items": int(np.count_nonzero(~new.is_new & ~had_any)),
        "ratings": int(np.count_nonzero(revision.is_new)) if revision else 0,
        "new_items": int(np.count_nonzero(new.is_new[len(old.catalogue) :])),
    }


def _learnt(
    parent: StoredModel, dataset: Dataset, is_new: Array, open_backend: OpenBackend, note: Note
) -> tuple[StoredModel, Scores]:
    """The parent once it has learnt the new interactions, and its scores on them before.

    Whatever was held out from it to the end is as new to it as what was added.
    """
    unlearnt, config = is_new | (dataset.parts > parent.learnt), Config.from_json(parent.config)
    observed = replace(parent.model.observed(dataset), unlearnt=unlearnt)
    seed, counts = config.seed + 1 + len(parent.updates), parent.dataset.ratings.column_counts

    def learn() -> tuple[Model, list[str]]:
        settings, _ = defaults.resolve(config, observed)
        epochs = {
            name: n + settings.final_epochs for name, n in parent.summary["best_epoch"].items()
        }
        return updated(parent.model, observed, unlearnt, settings, epochs, seed, backend)

    def count() -> tuple[Scores, Model]:
        bound = replace(parent.model, members={}).bind(observed, backend.ops(), counts).model
        return scores_before(parent, dataset.ratings.where(is_new)), bound

    with open_backend() as backend:
        tasks: dict[str, Callable[[], Any]] = {"count": count, "learn": learn}
        (scores, counted), (model, notes) = backend.each(tasks, lambda it: tasks[it]()).values()
        scorer = replace(model, terms={}, rating_terms={}, reranker=None).bind(
            observed, backend.ops()
        )
    model = replace(
        scorer.model,
        terms=counted.terms,
        rating_terms=counted.rating_terms,
        reranker=model.reranker and counted.reranker,
    )
    for message in notes:
        note(message)
    summary = parent.summary | {
        "config": parent.config | {"refit": True},
        "metrics": dict.fromkeys(parent.summary["metrics"]),
        "device": backend.device,
    }
    scorer, predictions = replace(scorer, model=model), Predictions(None, None, None)
    return replace(parent, summary=summary, scorer=scorer, predictions=predictions), scores
