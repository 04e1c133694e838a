"""The data that a model may know at one point of a dataset."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.model.bias import DEFAULT_SHRINK, Bias, Shrink
from rbmrec_cli.model.periods import Periods, RecentLogs
from rbmrec_cli.model.rbm import Visibles
from rbmrec_cli.model.units import Units

_SEQUENTIAL_SPLITS = ("latest", "leave-one-out", "time")


@dataclass(frozen=True, eq=False)
class Observed:
    """The interactions, item features and facts that members are trained on and bound to.

    It holds no held-out interaction.
    """

    events: CsrMatrix  # users × items, each history in order
    item_features: CsrMatrix | None = None  # items × features, of ones
    scale: Scale | None = None
    units: Units | None = None  # of the rating members, if there are any
    shrink: Shrink = DEFAULT_SHRINK  # of the bias baseline that they start from
    split_method: str = "random"
    ordered: bool = False
    has_dates: bool = False
    repeats: bool = False  # whether a pair may come several times
    held_back: bool = False  # whether later parts are held out, and so may be scored
    unlearnt: Array | None = None  # (events,) bool, those that the weights have yet to learn

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        before: Part | None = None,
        units: Units | None = None,
        shrink: Shrink = DEFAULT_SHRINK,
    ) -> "Observed":
        """Return what comes before a part of `dataset`, or all of it if `before` is None."""
        events = dataset.ratings if before is None else dataset.before(before)
        facts = dataset.split_method, dataset.dated, dataset.has_dates, dataset.repeats
        features = dataset.catalogue.features
        return cls(events, features, dataset.scale, units, shrink, *facts, before is not None)

    @property
    def n_items(self) -> int:
        return self.events.n_columns

    @property
    def sequential(self) -> bool:
        """Whether the held-out interactions come later than these."""
        return self.split_method in _SEQUENTIAL_SPLITS

    @property
    def uses_order(self) -> bool:
        """Whether order counts. It misleads about held-out items, which lie anywhere in it."""
        return self.ordered and self.split_method != "new-items"

    @property
    def asks_about_past(self) -> bool:
        """Whether held-out users ask at moments of their own, before the end of the data."""
        return self.has_dates and self.held_back and self.split_method != "time"

    @cached_property
    def periods(self) -> Periods:
        events = self.events
        if not self.uses_order:
            return Periods.of(events, np.zeros(events.size))
        return Periods.of(events, np.asarray(events.times if self.has_dates else -events.mean_ages))

    @cached_property
    def recent_logs(self) -> RecentLogs:
        return self.periods.recent_logs(past=self.asks_about_past)

    @cached_property
    def pairs(self) -> CsrMatrix:
        """The newest event of each pair."""
        return self.events.distinct() if self.repeats else self.events

    @cached_property
    def popularity(self) -> Array:
        """The log odds that a user has chosen each item."""
        counts = self.pairs.column_counts
        return np.log((counts + 0.5) / (self.pairs.n_rows - counts + 0.5)).astype(np.float32)

    @cached_property
    def bias(self) -> Bias | None:
        return Bias.fit(self.pairs, self.shrink) if self.units else None

    @cached_property
    def item_cases(self) -> tuple[CsrMatrix, Array]:
        """Each item's ratings, and their priors."""
        assert self.units and self.bias
        return self.units.cases(self.pairs, self.bias, over_items=True)

    @cached_property
    def item_visibles(self) -> Visibles:
        """Each item's ratings, as a row of visible units."""
        assert self.units
        return self.units.visibles(*self.item_cases)

    @cached_property
    def feature_weights(self) -> CsrMatrix:
        """x: each item's features, the rarer weighing more, scaled to unit length."""
        ones = self.item_features
        if ones is None:
            none = np.empty(0, np.int32)
            return CsrMatrix.from_coo(none, none, none, (self.n_items, 0))
        rarities = np.log1p(self.n_items / ones.column_counts[ones.indices])
        return ones.with_values(rarities / np.sqrt(ones.row_sums(rarities**2))[ones.rows])
