"""A search of the settings with Optuna. It sees the training and validation parts alone."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import optuna

from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.errors import DivergedError, RbmrecError
from rbmrec_cli.evaluation.evaluator import TOP
from rbmrec_cli.evaluation.metrics import RATING_METRICS, as_loss
from rbmrec_cli.model.members import KINDS
from rbmrec_cli.model.members.base import Rater
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.trainer import Trainer

# What is searched, by the endings of the settings that members read.
_SIZES = ("hidden", "batch_size")  # a member that has no size of its own shares these
_RATES = ("lr", "weight_decay", "dropout")
_MOST_DROPOUT = 0.8
_REACH = 4  # each setting runs from its default divided by this, to its default times it ...
_SIZE_REACH = 2  # ... but sizes, which cost time and memory, only go up this far
_STARTUP_TRIALS, _WARM_EPOCHS = 4, 4


def direction(metric: str) -> Literal["minimize", "maximize"]:
    return "minimize" if as_loss(metric, 1) > 0 else "maximize"


def pruner() -> optuna.pruners.BasePruner:
    return optuna.pruners.MedianPruner(_STARTUP_TRIALS, _WARM_EPOCHS)


@dataclass(frozen=True, eq=False)
class Search:
    dataset: Dataset
    fixed: dict[str, Any]  # the settings that the user gave
    defaults: Config  # those, with every blank filled in
    metric: str
    backend: Backend

    @classmethod
    def of(
        cls, dataset: Dataset, fixed: dict[str, Any], metric: str | None, backend: Backend
    ) -> "Search":
        blind, config = _without_test_part(dataset), Config.of(**fixed)
        trainer, fixed = Trainer(blind, config, backend), {n: getattr(config, n) for n in fixed}
        can_rate, can_rank = (
            trainer.units and trainer.evaluator.rated.size,
            trainer.evaluator.relevant.size,
        )
        metric = metric or ("rmse" if can_rate else f"ndcg@{TOP}")
        if not (can_rate if metric in RATING_METRICS else can_rank):
            raise RbmrecError(
                f"There is no validation {metric} to search by. Choose another --metric, or "
                "prepare the data with a validation part."
            )
        return cls(blind, fixed, trainer.config, metric, backend)

    @property
    def members(self) -> tuple[str, ...]:
        """Those that the metric depends on."""
        names, ranks = self.defaults.members or (), self.metric not in RATING_METRICS
        return tuple(name for name in names if ranks or issubclass(KINDS[name], Rater))

    def start(self) -> dict[str, Any]:
        """The default of each setting that is searched."""
        reads = [KINDS[name].reads for name in self.members]
        names = [
            next((name for name in own if name.endswith(size)), size)
            for size in _SIZES
            if size not in self.fixed
            for own in reads
        ]
        names += [name for own in reads for name in own if name.endswith(_RATES)]
        start = {name: getattr(self.defaults, name) for name in names if name not in self.fixed}
        return {name: value for name, value in start.items() if value}

    def settings(self, found: dict[str, Any]) -> dict[str, Any]:
        """What to give `train`, from a trial's parameters. Three digits make a readable line."""
        short = {n: v if isinstance(v, int) else float(f"{v:.3g}") for n, v in found.items()}
        return self.fixed | short

    def objective(self, trial: optuna.Trial) -> float:
        for name, default in self.start().items():
            if isinstance(default, int):
                trial.suggest_int(name, -(-default // _REACH), default * _SIZE_REACH, log=True)
            else:
                most = _MOST_DROPOUT if name.endswith("dropout") else math.inf
                trial.suggest_float(name, default / _REACH, min(most, default * _REACH), log=True)
        config = Config.of(**self.settings(trial.params))
        config = replace(config, members=self.members, final_epochs=0, stack=())
        trainer = Trainer(self.dataset, config, self.backend)
        try:
            for checkpoint in trainer.epochs():
                epoch = checkpoint.epochs[-1]
                # Pruning goes by RMSE or nDCG, whichever is of the metric's kind and direction.
                score = epoch.valid_rmse if self.metric in RATING_METRICS else epoch.valid_ndcg
                trial.report(score or 0, epoch.number)
                if trial.should_prune():
                    raise optuna.TrialPruned
        except DivergedError as error:
            raise optuna.TrialPruned from error
        value = trainer.finish().metrics[self.metric]
        assert value is not None
        return value


def _without_test_part(dataset: Dataset) -> Dataset:
    seen = dataset.parts < Part.TEST
    fold_in = None if dataset.fold_in is None else dataset.fold_in[seen]
    ratings, parts = dataset.ratings.where(seen), dataset.parts[seen]
    return replace(dataset, ratings=ratings, parts=parts, fold_in=fold_in)
