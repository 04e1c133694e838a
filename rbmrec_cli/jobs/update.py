"""Updating: from a model and new entries to a child that has learnt them."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.growth import Growth
from rbmrec_cli.errors import Note, Progress, RbmrecError, ignore, no_progress
from rbmrec_cli.evaluation.evaluator import Evaluator, Metrics, Predictions
from rbmrec_cli.files import locked
from rbmrec_cli.jobs.later import Later
from rbmrec_cli.jobs.models import open_model
from rbmrec_cli.jobs.options import ModelChoice, Naming, UpdateOptions
from rbmrec_cli.jobs.prepare import extend
from rbmrec_cli.jobs.sources import Sources
from rbmrec_cli.jobs.train import register
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel
from rbmrec_cli.store.models import ModelInfo
from rbmrec_cli.training import defaults
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.updating import updated

_GROWTH_KEPT = 100  # which keeps a model's header small


def update(
    options: UpdateOptions,
    choice: ModelChoice,
    progress: Progress = no_progress,
    *,
    save: bool = True,
) -> StoredModel:
    """Make a model that has also learnt some new interactions, users and items.

    Args:
        options: What to read, and how. Reading options that are not given are the dataset's.
        choice: The model to go on from, which stays as it is.
        progress: Shown while it works.
        save: Whether to register the new model.
    """
    home, source, note = Home(), options.source, options.note
    given: dict[str, Any] = {"titles": options.titles, "note": note, **options.reading_flags()}
    with options.compute(progress).backend(note) as backend:
        if not save:
            return child_of(open_model(choice, note), source, backend, **given)
        options.check(home)
        parent = None if choice.model is None else open_model(choice, note)
        with progress("Updating"):
            return update_and_register(
                home, parent, source, backend, options, data=choice.data, **given
            )


def child_of(
    parent: StoredModel,
    source: Sources,
    backend: Backend,
    *,
    titles: Sources = None,
    note: Note = ignore,
    **flags: Any,
) -> StoredModel:
    """The child of `parent`. Nothing is written."""
    started = time.perf_counter()
    growth = extend(parent.dataset, source, titles=titles, note=note, **flags)
    dataset = growth.dataset
    if growth.added["ratings"]:
        steps = [*dataset.growth, dataset.fingerprint][-_GROWTH_KEPT:]
        dataset = replace(dataset, origin=dataset.origin | {"growth": steps})
    elif source is not None:
        note(f"There is no entry that {parent.name} does not hold already.")
    before, before_with_repeats = _scores_before(parent, growth)
    scorer = _learnt(parent, growth, backend, note)
    summary = parent.summary | {
        "config": parent.config | {"refit": True},
        "metrics": dict.fromkeys(parent.summary["metrics"]),
        "parent": parent.name,
        "added": growth.added,
        "replaced": growth.replaced,
        "skipped": growth.skipped,
        "dropped": growth.dropped,
        "before": before,
        "before_with_repeats": before_with_repeats,
        "device": backend.device,
        "seconds": time.perf_counter() - started,
        "finished": time.time(),
        "default": True,
    }
    earlier = parent.updates
    name = f"{earlier[0]['parent'] if earlier else parent.name}+{len(earlier) + 1}"
    curves = parent.curves | {"updates": earlier}
    child = StoredModel(name, summary, curves, dataset, scorer, Predictions(None, None, None))
    brought = sum(it["added"]["ratings"] - it["replaced"] for it in child.updates)
    if 2 * brought > dataset.ratings.size:
        note(
            "Updates have brought most of this model's entries, and its size and blend were chosen "
            "without them. `rbmrec train --data MODEL --refit` chooses them afresh."
        )
    return child


def update_and_register(
    home: Home,
    parent: StoredModel | None,
    source: Sources,
    backend: Backend,
    naming: Naming,
    *,
    data: Any = None,
    note: Note = ignore,
    **flags: Any,
) -> StoredModel:
    """Updates of a dataset take turns. `parent` None is its default when the turn comes."""
    naming.check(home)
    data = parent.dataset.name if parent else data or home.datasets.default()
    default = home.models.latest(data)
    with locked(Path(f"{home.models.path(data)}.update")):
        naming.check(home)
        if parent is None:
            parent = home.models.load(home.choose(None, data, note=note))
            note(f"Model: {parent.name}, of {data}")
        elif not naming.no_default:
            _check_default(home.models.latest(data), default, parent, note)
        child = child_of(parent, source, backend, note=note, **flags)
        summary = child.summary | {"default": not naming.no_default}
        child = replace(child, name=naming.name or home.models.new_name(data), summary=summary)
        return register(home, child, note, force=naming.force)


def _check_default(
    default: ModelInfo | None, earlier: ModelInfo | None, parent: StoredModel, note: Note
) -> None:
    """A child must not unwittingly take the place of a default whose entries it lacks."""
    if not (default and default.is_ahead_of(parent.dataset)):
        return
    if default != earlier:
        raise RbmrecError(
            f"Another update made {default.model} the default meanwhile, and a child of "
            f"{parent.name} would lack its entries. Run this again on {default.model}."
        )
    note(f"The new model replaces {default.model} as the default, without that one's updates.")


def _scores_before(parent: StoredModel, growth: Growth) -> tuple[Metrics | None, Metrics | None]:
    """Those of `eval --test` on the new entries: as it is, and with `--include-rated`."""
    later = Later.of(parent, growth.dataset.ratings.where(growth.is_added))
    if not later.size:
        return None, None
    scorer = (
        parent.model.scorer(later.dataset, Part.TEST) if later.from_test_part else parent.scorer
    )

    def scores(include_rated: bool) -> Metrics:
        limit = parent.config["valid_users"]
        evaluator = Evaluator.of(later.dataset, Part.TEST, limit, include_rated=include_rated)
        return evaluator.evaluate(scorer).metrics

    return scores(False), scores(True) if parent.dataset.repeats else None


def _learnt(parent: StoredModel, growth: Growth, backend: Backend, note: Note) -> ModelScorer:
    """Whatever was held out from the parent to the end is as new to it as the added entries."""
    inputs, config = parent.model.observed(growth.dataset), Config.from_json(parent.config)
    is_new = growth.is_added
    if not config.refit:
        unlearnt = Part.TEST if config.final_epochs else Part.VALID
        is_new = is_new | (growth.dataset.parts >= unlearnt)
    settings, _ = defaults.resolve(config, inputs)
    epochs = {name: n + settings.final_epochs for name, n in parent.summary["best_epoch"].items()}
    seed = config.seed + 1 + len(parent.updates)
    model, notes = updated(parent.model, inputs, is_new, settings, epochs, seed, backend)
    for message in notes:
        note(message)
    return model.bind(inputs, backend.ops())
