"""Each user's own commonest items, tilted to what everyone has chosen lately."""

from dataclasses import dataclass

import numpy as np

from rbmrec_cli.baselines.fitting import Fitted, Options
from rbmrec_cli.baselines.search import Build, Range, Settings, tuned
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users
from rbmrec_cli.model.terms.repeats import own_counts
from rbmrec_cli.model.terms.trend import RecentCounts

_OWN_OFFSET, _COUNT_OFFSET = 0.02, 0.3  # what a count of 0 stands for, under the logarithm
_RANGES = {"tilt": Range([0.001, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0], 0.2)}
_DATED_RANGES = {
    "half_life_days": Range([7, 15, 30, 60, 90, 180, 365, 1500], 180),
    "trend_half_life_days": Range([2, 4, 7, 14, 30, 90, 365], 14),
}


@dataclass(frozen=True, eq=False)
class Favourites(Scorer):
    """log(the user's own count of an item) + tilt · log(everyone's). With dates, both decay."""

    trend: RecentCounts
    end: float | None  # of the inputs, where they have dates
    half_life: float  # of the user's own count, in days
    tilt: float

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        tilts = self.tilt * np.log(self.trend.at(users.query_time) + _COUNT_OFFSET)
        scores = np.broadcast_to(tilts, (len(users), tilts.shape[-1])).copy()
        query_time = self.end if users.query_time is None else users.query_time
        own = own_counts(users.histories, query_time, self.half_life)
        scores[own.rows, own.indices] += np.log1p(own.values / _OWN_OFFSET)
        return candidates.best(scores, users, top)


def fit(dataset: Dataset, part: Part, options: Options) -> Fitted:
    counter = _count_dated if dataset.has_dates else _count
    ranges = _RANGES | (_DATED_RANGES if dataset.has_dates else {})
    return Fitted("favourites", *tuned(counter, ranges, dataset, part, options))


def _count(inputs: CsrMatrix) -> Build:
    totals = RecentCounts(
        np.empty(0), inputs.column_sums(inputs.strengths)[None].astype(np.float32)
    )
    return lambda settings: Favourites(totals, None, np.inf, settings["tilt"])


def _count_dated(inputs: CsrMatrix) -> Build:
    assert inputs.times is not None
    end = float(inputs.times.max())

    def build(settings: Settings) -> Favourites:
        trend = RecentCounts.of(inputs, settings["trend_half_life_days"])
        return Favourites(trend, end, settings["half_life_days"], settings["tilt"])

    return build
