"""What a baseline is asked for, and what it gives back."""

import math
from dataclasses import dataclass, field
from typing import Any

from rbmrec_cli.errors import UsageError
from rbmrec_cli.model.scorer import Scorer

_MOST_FACTORS, _SEEDS = 1000, range(2**32)


@dataclass(frozen=True)
class Options:
    value: float | None = None  # of constant
    factors: tuple[int, ...] = (16,)  # of mf, which gives a row for each
    epochs: int | None = None  # exactly this many; else until validation stalls
    seed: int = 0
    device: str = "cpu"
    include_rated: bool = False  # whether settings are chosen for lists that may hold repeats

    def __post_init__(self) -> None:
        if (most := max(self.factors)) > _MOST_FACTORS:
            raise UsageError(f"--factors must be from 1 to {_MOST_FACTORS:,}, not {most:,}.")
        if self.value is not None and not math.isfinite(self.value):
            raise UsageError(f"--value must be a number, not {self.value}.")
        if self.epochs is not None and self.epochs < 1:
            raise UsageError(f"--epochs must be 1 or more, not {self.epochs}.")
        if not _SEEDS.start <= self.seed < _SEEDS.stop:
            raise UsageError(f"--seed must be from 0 to {_SEEDS[-1]:,}, not {self.seed}.")


@dataclass(frozen=True, eq=False)
class Fitted:
    name: str
    scorer: Scorer
    settings: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0  # the search and the fit
    curve: list[float] = field(default_factory=list)  # validation RMSE by epoch
