"""A search of the settings with Optuna. It sees the training and validation parts alone."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import optuna

from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.errors import DivergedError, RbmrecError
from rbmrec_cli.scoring.evaluator import TOP
from rbmrec_cli.scoring.metrics import RATING_METRICS, as_loss
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.trainer import Trainer

_RATING_SETTINGS = ("lr", "weight_decay")
_CHOICE_SETTINGS = ("choice_lr", "choice_weight_decay")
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
        seen = dataset.parts < Part.TEST
        blind = replace(dataset, ratings=dataset.ratings.where(seen), parts=dataset.parts[seen])
        trainer = Trainer(blind, Config.of(**fixed), backend)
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
        idle = "choice" if self.metric in RATING_METRICS else None
        return tuple(member for member in self.defaults.members or () if member != idle)

    def start(self) -> dict[str, Any]:
        """The default of each setting that is searched."""
        names = ["hidden", "batch_size"]
        names += _RATING_SETTINGS * (self.members != ("choice",))
        names += _CHOICE_SETTINGS * ("choice" in self.members)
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
                trial.suggest_float(name, default / _REACH, default * _REACH, log=True)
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
