"""A search of the settings on validation, which ends by training and registering the winner."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna.storages import journal
from optuna.trial import TrialState

from rbmrec_cli.errors import Progress, RbmrecError, no_progress
from rbmrec_cli.files import check_output
from rbmrec_cli.interrupts import check_interrupted
from rbmrec_cli.jobs.datasets import open_dataset
from rbmrec_cli.jobs.options import TuneOptions
from rbmrec_cli.jobs.train import SILENT, Callbacks, new_run, train_and_register
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.options import flag
from rbmrec_cli.store.home import Home
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.search import Search, direction, pruner

_JOURNAL_START = b'{"op_code":'


class Tuning(NamedTuple):
    document: dict[str, Any]  # what `tune --json` prints
    searched: list[str]  # the settings that were varied


def tune(
    options: TuneOptions, callbacks: Callbacks = SILENT, progress: Progress = no_progress
) -> Tuning:
    """Search the settings, then train the best trial's in full and register that model.

    Args:
        options: How to search. A setting that is given stays as it is.
        callbacks: Told of the winner's run as it goes.
        progress: Shown during the search.
    """
    home, note, fixed = Home(), options.note, options.given(Settings)
    Config.of(**fixed)  # refuses settings that conflict
    compute = options.compute(progress)
    options.check(home)
    dataset = open_dataset(options.data, note)
    with compute.backend(note) as backend:
        search = Search.of(dataset, fixed, options.metric, backend)
        name = options.study or f"{dataset.name}-{search.metric}-{dataset.fingerprint[:8]}"
        with _writing_study():
            study = _open_study(search, name, options.storage)
        with progress("Searching") as update:
            for done in range(options.trials):
                update(done, options.trials)
                with _writing_study():
                    _run_trial(search, study)
                check_interrupted()
        if all(_value(trial) is None for trial in study.trials):
            raise RbmrecError(
                "Every trial diverged. Lower the learning rates, such as --lr, or omit them."
            )
        best = search.settings((winner := study.best_trial).params)
        note(f"Training the winner, trial {winner.number}, in full.")
        run = new_run(home, dataset, Config.of(**best), options, note)
        stored = train_and_register(home, dataset, run, backend, callbacks)
    flags = [word for name, value in best.items() for word in (flag(name), as_text(value))]
    document = {
        "model": stored.name,
        "data": dataset.name,
        "study": study.study_name,
        "metric": search.metric,
        "best_trial": winner.number,
        "command": shlex.join(["rbmrec", "train", "--data", options.data or dataset.name, *flags]),
        "config": stored.config,
        "metrics": stored.summary["metrics"],
        "trials": [
            {"trial": it.number, "state": it.state.name.lower(), "value": _value(it)}
            | {"settings": search.settings(it.params)}
            for it in study.trials
        ],
    }
    return Tuning(document, [*search.start()])


def _run_trial(search: Search, study: optuna.Study) -> None:
    """Not by `Study.optimize`, which hides a failed write behind an AssertionError."""
    trial = study.ask()
    try:
        value = search.objective(trial)
    except optuna.TrialPruned:
        study.tell(trial, state=TrialState.PRUNED)
    except BaseException:
        with suppress(Exception):  # the storage may be what failed
            study.tell(trial, state=TrialState.FAIL)
        raise
    else:
        study.tell(trial, value)


def as_text(setting: Any) -> str:
    """A setting as its flag takes it."""
    return ",".join(map(str, setting)) if isinstance(setting, tuple) else str(setting)


def _value(trial: optuna.trial.FrozenTrial) -> float | None:
    return trial.value if trial.state == TrialState.COMPLETE else None


def _open_study(search: Search, name: str, storage: str | None) -> optuna.Study:
    """Begin a study, or join the one of that name if it is of the same search."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    file = _journal(Path(storage)) if storage and "://" not in storage else None
    try:
        study = optuna.create_study(
            storage=journal.JournalStorage(file) if file else storage or None,
            # Processes that share a study must not share a seed, or they would repeat each other.
            sampler=optuna.samplers.TPESampler(
                seed=None if storage else search.defaults.seed % 2**32
            ),
            pruner=pruner(),
            study_name=name,
            direction=direction(search.metric),
            load_if_exists=True,
        )
    except OSError:
        raise
    except Exception as error:  # each database driver has its own kinds
        if file:
            raise RbmrecError(
                f"The study in {storage} is damaged. Restore a copy, or name another --storage."
            ) from error
        cause = str(error).partition("\n")[0]
        raise RbmrecError(
            f"Cannot open a study in that --storage: {cause} "
            "Name a file of its own, or a database URL whose driver is installed."
        ) from error
    terms = f"{search.metric} on {search.dataset.fingerprint} with {sorted(search.fixed.items())}"
    if study.user_attrs.get("terms", terms) != terms:
        raise RbmrecError(
            f"The study {name!r} is of other data, another metric or other fixed settings. "
            "Choose another --study."
        )
    study.set_user_attr("terms", terms)
    study.enqueue_trial(search.start(), skip_if_exists=True)
    return study


@contextmanager
def _writing_study() -> Iterator[None]:
    try:
        yield
    except (OSError, optuna.exceptions.StorageInternalError) as error:
        cause = getattr(error, "strerror", None) or "the database refused"
        raise RbmrecError(
            f"Cannot write to --storage: {cause}. Check its permissions and free space, and run "
            "this again: the finished trials are kept."
        ) from error


def _journal(path: Path) -> journal.JournalFileBackend:
    check_output(path)
    if path.exists():
        with path.open("rb") as file:
            if not _JOURNAL_START.startswith(file.read(len(_JOURNAL_START))):
                raise RbmrecError(f"{path} holds something else. Give --storage a file of its own.")
    return journal.JournalFileBackend(str(path), _MendingLock(path))


class _MendingLock(journal.JournalFileOpenLock):  # the default kind needs symbolic links
    """Taken before each append. It first drops a last line that a full disk or a kill cut short.

    Optuna reads past such a line, but would append to it, and then never read the file again.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path

    def acquire(self) -> bool:
        held = super().acquire()
        try:
            self._drop_partial_line()
        except BaseException:
            self.release()
            raise
        return held

    def _drop_partial_line(self) -> None:
        with self._path.open("r+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            if file.read() not in (b"", b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
