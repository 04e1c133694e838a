"""One training run, from its first epoch or its last saved one to a model."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

from rbmrec_cli.baselines.bias import BiasScorer
from rbmrec_cli.baselines.popular import Popular
from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.command import check_interrupted
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.errors import DivergedError, RbmrecError
from rbmrec_cli.files import check_writable
from rbmrec_cli.scoring.evaluator import TOP, Metrics, Predictions
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import Stored
from rbmrec_cli.store.run_file import Run, write_run
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.trainer import Epoch, Trainer

_SAVE_SECONDS = 2.0  # the least time between saves ...
_SAVE_SHARE = 0.03  # ... and the most of a run that they may take


def registered(home: Home, dataset: Dataset, run: Run, backend: Backend) -> Stored:
    """Train and register a model. Whatever stops that leaves a run to resume."""
    if backend.rank:
        return trained(dataset, run, backend)
    for folder in (home.models, home.runs):
        check_writable(folder.root, create=True)
    home.runs.sweep()
    with _saving(home, run.name) as on_epoch:
        stored = trained(dataset, run, backend, on_epoch)
        check_interrupted()
        name = home.models.save(stored, force=run.force)
    if name != run.name:
        terminal.note(f"Another run took the name {run.name} meanwhile, so this one is {name}.")
    return replace(stored, name=name)


def trained(
    dataset: Dataset, run: Run, backend: Backend, on_epoch: Callable[[Run], None] = lambda _: None
) -> Stored:
    started = time.perf_counter() - run.seconds
    trainer = Trainer(dataset, run.config, backend, run.checkpoint)
    config = trainer.config
    for note in trainer.notes:
        terminal.note(note)
    with epochs.live(config.max_epochs if config.epochs else None) as show:
        for checkpoint in trainer.epochs():
            seconds = time.perf_counter() - started
            on_epoch(replace(run, config=config, checkpoint=checkpoint, seconds=seconds))
            show([_record(epoch) for epoch in checkpoint.epochs[-epochs.LIVE_ROWS :]])
            check_interrupted()
    with terminal.progress("Finishing"):
        result = trainer.finish()
        scorer = result.model.bind(dataset.ratings, backend.products())
    _warn_if_beaten(trainer, result.metrics)
    summary = {
        "config": config.as_json(),
        "given": run.given,
        "metrics": result.metrics,
        "best_epoch": result.best_epoch,
        "device": backend.device,
        "seconds": time.perf_counter() - started,
        "finished": time.time(),
        "default": run.default,
    }
    records = [_record(epoch) for epoch in trainer.checkpoint.epochs]
    curves = {"epochs": records, "stack_losses": result.stack_losses}
    return Stored(run.name, summary, curves, dataset, scorer, result.predictions)


def _record(epoch: Epoch) -> dict[str, Any]:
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
def _saving(home: Home, name: str) -> Iterator[Callable[[Run], None]]:
    """Yield what to call after each epoch. It saves now and then, and when the block fails."""
    path, unsaved, due = home.runs.path(name), None, time.monotonic() + _SAVE_SECONDS

    def save(run: Run) -> None:
        try:
            write_run(path, run)
        except RbmrecError as error:  # the model itself is smaller, and may yet fit
            terminal.note(f"This epoch cannot be resumed from. {error}")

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
            terminal.note(f"To go on with this run: rbmrec train --resume {shlex.quote(name)}")
        raise
    path.unlink(missing_ok=True)


def _warn_if_beaten(trainer: Trainer, metrics: Metrics) -> None:
    evaluator, ndcg = trainer.evaluator, f"ndcg@{TOP}"
    lists = evaluator.lists(Popular(trainer.dataset.part(Part.TRAIN)))
    ratings = evaluator.predict_ratings(BiasScorer(trainer.bias))[0] if trainer.bias else None
    simple = evaluator.score(Predictions(ratings, None, lists)).metrics
    for name, metric, sign in (("bias", "rmse", 1), ("popular", ndcg, -1)):
        ours, theirs = metrics[metric], simple[metric]
        if ours is not None and theirs is not None and sign * (ours - theirs) >= 1e-4:
            terminal.note(
                f"On validation this model loses to the `{name}` baseline: "
                f"{metric} {ours:.4f} against {theirs:.4f}."
            )
