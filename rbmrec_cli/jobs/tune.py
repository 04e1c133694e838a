"""A search of the settings on validation, which ends by training and registering the winner."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.trial import TrialState

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import RbmrecError, ignore
from rbmrec_cli.interrupts import check_interrupted
from rbmrec_cli.jobs.options import Naming
from rbmrec_cli.jobs.study import open_study, writing_study
from rbmrec_cli.jobs.train import SILENT, Callbacks, new_run, train_and_register
from rbmrec_cli.options import flag
from rbmrec_cli.store.home import Home
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.search import Search


@dataclass(frozen=True, eq=False)
class Tuning:
    dataset: Dataset
    search: Search
    study: optuna.Study

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        fixed: dict[str, Any],
        backend: Backend,
        *,
        metric: str | None = None,
        storage: str | None = None,
        study: str | None = None,
    ) -> "Tuning":
        search = Search.of(dataset, fixed, metric, backend)
        name = study or f"{dataset.name}-{search.metric}-{dataset.fingerprint[:8]}"
        with writing_study():
            return cls(dataset, search, open_study(search, name, storage))

    def run_trials(self, count: int, progress: Callable[[float, float], None] = ignore) -> None:
        for done in range(count):
            progress(done, count)
            with writing_study():
                self._run_trial()
            check_interrupted()
        if all(_value(trial) is None for trial in self.study.trials):
            raise RbmrecError("Every trial diverged. Lower the steps, such as --lr, or omit them.")

    def _run_trial(self) -> None:
        """Not by `Study.optimize`, which hides a failed write behind an AssertionError."""
        trial = self.study.ask()
        try:
            value = self.search.objective(trial)
        except optuna.TrialPruned:
            self.study.tell(trial, state=TrialState.PRUNED)
        except BaseException:
            with suppress(Exception):  # the storage may be what failed
                self.study.tell(trial, state=TrialState.FAIL)
            raise
        else:
            self.study.tell(trial, value)

    def register_winner(
        self, home: Home, naming: Naming, callbacks: Callbacks = SILENT, data: str | None = None
    ) -> dict[str, Any]:
        """Train the best trial's settings in full, and return the report of `tune`.

        `data` is what --data named, which may be a model.
        """
        dataset, search, winner = self.dataset, self.search, self.study.best_trial
        best = search.settings(winner.params)
        callbacks.note(f"Training the winner, trial {winner.number}, in full.")
        run = new_run(home, dataset, Config.of(**best), naming, callbacks.note)
        stored = train_and_register(home, dataset, run, search.backend, callbacks)
        flags = [word for name, value in best.items() for word in (flag(name), as_text(value))]
        return {
            "model": stored.name,
            "data": dataset.name,
            "study": self.study.study_name,
            "metric": search.metric,
            "best_trial": winner.number,
            "command": shlex.join(["rbmrec", "train", "--data", data or dataset.name, *flags]),
            "config": stored.config,
            "metrics": stored.summary["metrics"],
            "trials": [
                {"trial": it.number, "state": it.state.name.lower(), "value": _value(it)}
                | {"settings": search.settings(it.params)}
                for it in self.study.trials
            ],
        }


def as_text(setting: Any) -> str:
    """A setting as its flag takes it."""
    return ",".join(map(str, setting)) if isinstance(setting, tuple) else str(setting)


def _value(trial: optuna.trial.FrozenTrial) -> float | None:
    return trial.value if trial.state == TrialState.COMPLETE else None
