"""Updating: from a model and new entries to a child that has learnt them."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.growth import Growth
from rbmrec_cli.data.ratings import Array
from rbmrec_cli.errors import Note, RbmrecError, ignore
from rbmrec_cli.files import check_writable, locked
from rbmrec_cli.rbm.model import Model
from rbmrec_cli.readers.options import ReadingFlags
from rbmrec_cli.scoring.evaluator import Predictions
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import Stored
from rbmrec_cli.training import defaults
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.updating import updated
from rbmrec_cli.workflows.evaluate import later_metrics
from rbmrec_cli.workflows.inputs import Inputs
from rbmrec_cli.workflows.prepare import extend
from rbmrec_cli.workflows.train import Naming, register


def update(
    parent: Stored,
    source: Inputs,
    backend: Backend,
    *,
    titles: Inputs = None,
    note: Note = ignore,
    **flags: Unpack[ReadingFlags],
) -> Stored:
    """The child of `parent`. Nothing is written."""
    started = time.perf_counter()
    growth = extend(parent.dataset, source, titles=titles, note=note, **flags)
    dataset, products = growth.dataset, backend.products()
    if growth.added["ratings"]:
        dataset = replace(dataset, origin=dataset.origin | {"grown": True})
    elif not growth.added["new_items"]:
        note(f"There is no entry that {parent.name} does not hold already.")
    before = later_metrics(parent, dataset.ratings.where(growth.is_added))
    model = _learnt(parent, growth, backend, note)
    scorer = model.scorer(dataset, products=products)
    summary = parent.summary | {
        "config": parent.config | {"refit": True},
        "metrics": dict.fromkeys(parent.summary["metrics"]),
        "parent": parent.name,
        "added": growth.added,
        "replaced": growth.replaced,
        "skipped": growth.skipped,
        "dropped": growth.dropped,
        "before": before,
        "device": backend.device,
        "seconds": time.perf_counter() - started,
        "finished": time.time(),
        "default": True,
    }
    earlier = parent.updates
    name = f"{earlier[0]['parent'] if earlier else parent.name}+{len(earlier) + 1}"
    curves = parent.curves | {"updates": earlier}
    return Stored(name, summary, curves, dataset, scorer, Predictions(None, None, None))


def update_and_register(
    home: Home,
    parent: Stored | None,
    source: Inputs,
    backend: Backend,
    naming: Naming,
    *,
    data: str | None = None,
    note: Note = ignore,
    **flags: Any,
) -> Stored:
    """Updates of a dataset take turns. `parent` None is the default when the turn comes."""
    data = parent.dataset.name if parent else data or home.datasets.default()
    naming.check(home)
    check_writable(home.models.root, create=True)
    default = _default(home, data)
    with locked(Path(f"{home.models.path(data)}.update")):
        if parent is None:
            parent = home.models.load(home.choose(None, data, note=note))
            note(f"Model: {parent.name}, of {data}")
        elif not naming.no_default and (newer := _default(home, data)) not in (
            default,
            parent.name,
        ):
            raise RbmrecError(
                f"{newer} became the default of {data} meanwhile, and a child of {parent.name} "
                f"would lack its entries. Update {newer} instead."
            )
        child = update(parent, source, backend, note=note, **flags)
        summary = child.summary | {"default": not naming.no_default}
        child = replace(child, name=naming.name or home.models.new_name(data), summary=summary)
        return register(home, child, note, force=naming.force)


def _default(home: Home, data: str) -> str | None:
    latest = home.models.latest(data)
    return latest.model if latest else None


def _learnt(parent: Stored, growth: Growth, backend: Backend, note: Note) -> Model:
    inputs, config = parent.model.inputs(growth.dataset), Config.from_json(parent.config)
    settings, _ = defaults.resolve(config, inputs)
    epochs = {name: n + settings.final_epochs for name, n in parent.summary["best_epoch"].items()}
    seed = config.seed + 1 + len(parent.updates)
    is_new = growth.is_added | _unlearnt(config, growth.dataset.parts)
    model, notes = updated(parent.model, inputs, is_new, settings, epochs, seed, backend)
    for message in notes:
        note(message)
    return model


def _unlearnt(config: Config, parts: Array) -> Array:
    """Which entries were held out from a model to the end."""
    if config.refit:
        return np.zeros(len(parts), bool)
    return parts >= (Part.TEST if config.final_epochs else Part.VALID)
