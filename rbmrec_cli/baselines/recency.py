"""Weighing a user's recent entries more."""

from dataclasses import dataclass

from rbmrec_cli.baselines.search import Range, Settings
from rbmrec_cli.baselines.sparse import choices
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Dataset

RANGES = {
    "half_life": Range([2.0**power for power in range(-1, 9)], 8.0),
    "floor": Range([0.0, 0.01, 0.03, 0.1, 0.3, 1.0], 0.1),
}


def asks_what_comes_next(dataset: Dataset) -> bool:
    return dataset.split_method in ("latest", "time", "leave-one-out")


@dataclass(frozen=True)
class Recency:
    half_life: float = 1.0  # an entry's weight halves for every this many newer ones ...
    floor: float = 1.0  # ... on its way down to this

    @classmethod
    def of(cls, settings: Settings) -> "Recency":
        return cls(**{name: settings[name] for name in RANGES if name in settings})

    def weighed(self, histories: CsrMatrix) -> CsrMatrix:
        """Each pair once, with its weight as its value. A basket's entries have the same age."""
        own = choices(histories)
        if self.floor == 1:
            return own
        newer, basket = own.basket_ages
        decay = 0.5 ** ((newer + (basket - 1) / 2) / self.half_life)
        return own.with_values(own.values * (self.floor + (1 - self.floor) * decay))
