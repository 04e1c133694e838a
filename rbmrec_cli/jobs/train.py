"""Training: from a dataset to a model in memory, or to a registered one by a resumable run."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from rbmrec_cli.baselines.simple import BiasScorer, Popular
from rbmrec_cli.data.build import refreshed
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.errors import (
    DivergedError,
    Note,
    Progress,
    RbmrecError,
    UsageError,
    ignore,
    no_progress,
)
from rbmrec_cli.evaluation.evaluator import TOP, Metrics, Predictions
from rbmrec_cli.files import check_writable
from rbmrec_cli.interrupts import check_interrupted
from rbmrec_cli.jobs.datasets import open_dataset
from rbmrec_cli.jobs.models import register, weakness_of
from rbmrec_cli.jobs.options import Naming, TrainOptions
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.store.folder import sweep
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.log import Default
from rbmrec_cli.store.model_file import StoredModel
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.run_file import Run, read_run, write_run
from rbmrec_cli.training.trainer import Epoch, Trainer

Record = dict[str, Any]  # an epoch, as in the JSON of `train`
_SAVE_SECONDS = 2.0  # the least time between saves ...
_SAVE_SHARE = 0.03  # ... and the most of a run that they may take
_LEAST_SHOWN = 1e-4  # a smaller loss to a baseline would not show in four places


@dataclass(frozen=True)
class Callbacks:
    """What hears of a run as it goes."""

    note: Note = ignore
    on_epoch: Callable[[Record], object] = ignore
    on_start: Callable[[Config], object] = ignore  # gets the settings with every blank filled in
    on_finishing: Callable[[], object] = ignore  # the epochs are over, and the blend comes next


SILENT = Callbacks()


def train(
    options: TrainOptions,
    callbacks: Callbacks = SILENT,
    progress: Progress = no_progress,
    *,
    save: bool = True,
    shared: bool = False,
) -> StoredModel:
    """Train a model, or go on with an unfinished run.

    Args:
        options: What to train on, and how.
        callbacks: Told of the run as it goes.
        progress: Shown while kernels compile.
        save: Whether to register the model. A resumed run always is.
        shared: Whether torchrun's processes train it together.
    """
    config, compute = Config.of(**options.given(Settings)), options.compute(progress)
    home, data, note, run = Home(), options.data, options.note, None
    if options.resume is not None:
        name = data if isinstance(data, str | None) else open_dataset(data).name
        dataset, run = resumed_run(home, options.resume, name, options, note)
    elif save:
        options.check(home)
        dataset = open_dataset(data, note)
        run = new_run(home, dataset, config, options, note)
    else:
        dataset = open_dataset(data, note)
    with compute.backend(note, shared=shared) as backend:
        if run is None:
            return fit(dataset, config, backend, callbacks)
        note(f"Training {run.name} on {backend.device}")
        return train_and_register(home, dataset, run, backend, callbacks)


def fit(
    dataset: Dataset,
    config: Config,
    backend: Backend,
    callbacks: Callbacks = SILENT,
    *,
    name: str = "rbmrec",
) -> StoredModel:
    """Train a model, and write nothing."""
    run = Run(name, dataset.name, dataset.fingerprint, config, given=config.overridden())
    return _completed(dataset, run, backend, callbacks, ignore)


def new_run(
    home: Home, dataset: Dataset, config: Config, naming: Naming, note: Note = ignore
) -> Run:
    name = naming.name or home.models.new_name(dataset.name)
    if name in home.runs:
        note(f"Starting {name} afresh, in place of its unfinished run.")
    default, given = not naming.no_default, config.overridden()
    run = Run(name, dataset.name, dataset.fingerprint, config, naming.force, default, given)
    return replace(run, state=dataset.state)


def resumed_run(
    home: Home, name: str, data: str | None, naming: Naming, note: Note = ignore
) -> tuple[Dataset, Run]:
    if name not in home.runs and name in home.models:
        raise RbmrecError(f"{name} has finished, so there is nothing to resume. Use it as --model.")
    run = read_run(home.runs.open(name))
    if naming.name not in (None, name) or data not in (None, run.data):
        raise UsageError("--resume keeps the run's own name and data. Leave out --name and --data.")
    log = home.log(run.data)
    updates = [number for number, state in enumerate(log.states()) if state == run.state]
    dataset = refreshed(log.load(max(updates, default=0)))  # as it was when the run began
    note(f"Dataset: {dataset.name}")
    if run.fingerprint not in (dataset.fingerprint, dataset.state):  # `forget` keeps the state
        raise RbmrecError(
            f"{run.data} has been prepared differently since {name} began, or has forgotten a "
            "user, so it cannot go on. Start again with `rbmrec train`."
        )
    note(f"Resuming after epoch {len(run.checkpoint.epochs)}.")
    force, default = run.force or naming.force, run.default and not naming.no_default
    return dataset, replace(run, force=force, default=default)


def train_and_register(
    home: Home, dataset: Dataset, run: Run, backend: Backend, callbacks: Callbacks = SILENT
) -> StoredModel:
    """Whatever stops it leaves a run to resume, if `home` has the dataset to resume it on."""
    backend.check_same((run.fingerprint, run.config, len(run.checkpoint.epochs)))
    if backend.rank:
        return _completed(dataset, run, backend, callbacks, ignore)
    for folder in (home.models, home.runs):
        check_writable(folder.root, create=True)
    sweep(home.runs.root)
    is_stored = dataset.state in home.log(run.data).states()
    with _saving(home, run.name, callbacks.note) as save:
        stored = _completed(dataset, run, backend, callbacks, save if is_stored else ignore)
        return _registered(home, stored, run, is_stored, backend, callbacks.note)


def _registered(
    home: Home, model: StoredModel, run: Run, was_stored: bool, backend: Backend, note: Note
) -> StoredModel:
    """Register a trained model. No default may lack what the log has gained during the run."""
    log, state, weakness = home.log(run.data), model.dataset.state, weakness_of(model)
    with log.editing(note) as index:
        states = log.states(index)
        add = partial(register, home, force=run.force, note=note)
        if not run.default:
            return add(index, model)
        if states and state not in states and (was_stored or index.updates):
            model = add(index, model)
            note(
                f"{model.name} was not made of what {log.name} holds now, so it is not the "
                f"default. To make it so: rbmrec models use {shlex.quote(model.name)}"
            )
            return model
        if state not in states[:-1] or state == states[-1]:
            return add(index, model, Default(model.name, len(index.updates), weakness))
        from rbmrec_cli.jobs.update import Start  # which loads pandas

        model = add(index, model)
        child, _ = Start.of(home, log, model, trial=False).child(
            None, lambda: nullcontext(backend), note
        )
        index, child = log.index(), replace(child, name=home.models.new_name(log.name))
        trained = Default(model.name, states.index(state), weakness)
        default = Default(child.name, len(index.updates), weakness)
        child = add(replace(index, defaults=(trained, *index.defaults)), child, default)
    note(f"The default is {child.name}: this model, after learning the updates that it lacked.")
    return model


def _completed(
    dataset: Dataset, run: Run, backend: Backend, callbacks: Callbacks, save: Callable[[Run], None]
) -> StoredModel:
    started = time.perf_counter() - run.seconds
    trainer = Trainer(dataset, run.config, backend, run.checkpoint)
    config = trainer.config
    for note in trainer.notes:
        callbacks.note(note)
    callbacks.on_start(config)
    for checkpoint in trainer.epochs():
        seconds = time.perf_counter() - started
        save(replace(run, config=config, checkpoint=checkpoint, seconds=seconds))
        callbacks.on_epoch(_record(checkpoint.epochs[-1]))
        check_interrupted()
    callbacks.on_finishing()
    told = len(trainer.notes)
    result = trainer.finish()
    scorer = result.model.scorer(dataset, ops=backend.ops())
    losses = dict(_losses_to_baselines(trainer, result.metrics))
    for note in [*trainer.notes[told:], *losses.values()]:
        callbacks.note(note)
    summary = {
        "config": config.as_json(),
        "given": run.given,
        "metrics": result.metrics,
        "loses_to": list(losses),
        "best_epoch": result.best_epoch,
        "device": backend.device,
        "seconds": time.perf_counter() - started,
        "finished": time.time(),
        "default": run.default,
    }
    records = [_record(epoch) for epoch in trainer.checkpoint.epochs]
    curves = {"epochs": records, "stack_losses": result.stack_losses}
    return StoredModel(run.name, summary, curves, dataset, scorer, result.predictions)


def _record(epoch: Epoch) -> Record:
    own = asdict(epoch)
    return {
        "epoch": epoch.number,
        "train_loss": next(iter(epoch.losses.values())),
        "losses": own["losses"],
        "valid_rmse": epoch.valid_rmse,
        f"valid_ndcg@{TOP}": epoch.valid_ndcg,
        **{name: own[name] for name in ("seconds", "k", "trained", "valid_scores")},
    }


@contextmanager
def _saving(home: Home, name: str, note: Note) -> Iterator[Callable[[Run], None]]:
    """Yield what to call after each epoch. It saves now and then, and when the block fails."""
    path, unsaved, due = home.runs.path(name), None, time.monotonic() + _SAVE_SECONDS

    def save(run: Run) -> None:
        try:
            write_run(path, run)
        except RbmrecError as error:  # the model itself is smaller, and may yet fit
            note(f"This epoch cannot be resumed from. {error}")

    def on_epoch(run: Run) -> None:
        nonlocal unsaved, due
        unsaved, started = run, time.monotonic()
        if started >= due:
            save(run)
            unsaved, cost = None, time.monotonic() - started
            due = started + max(_SAVE_SECONDS, cost / _SAVE_SHARE)

    try:
        yield on_epoch
    except DivergedError:
        path.unlink(missing_ok=True)
        raise
    except BaseException:
        if unsaved:
            save(unsaved)
        if path.exists():
            note(f"To go on with this run: rbmrec train --resume {shlex.quote(name)}")
        raise
    path.unlink(missing_ok=True)


def _losses_to_baselines(trainer: Trainer, metrics: Metrics) -> Iterator[tuple[str, str]]:
    """Each baseline that does better on validation, with a note that says so."""
    evaluator, ndcg = trainer.evaluator, f"ndcg@{TOP}"
    lists = evaluator.lists(Popular(trainer.dataset.part(Part.TRAIN)))
    ratings = evaluator.predict_ratings(BiasScorer(trainer.bias))[0] if trainer.bias else None
    simple = evaluator.score(Predictions(ratings, None, lists)).metrics
    for name, metric, sign in (("bias", "rmse", 1), ("popular", ndcg, -1)):
        ours, theirs = metrics[metric], simple[metric]
        if ours is not None and theirs is not None and sign * (ours - theirs) >= _LEAST_SHOWN:
            yield (
                name,
                (
                    f"On validation this model loses to the `{name}` baseline: "
                    f"{metric} {ours:.4f} against {theirs:.4f}."
                ),
            )
