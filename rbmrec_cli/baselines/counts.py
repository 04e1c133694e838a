"""The baselines that count in time: what is trending, what follows what, and what repeats."""

from dataclasses import dataclass

import numpy as np

from rbmrec_cli.baselines.fitting import Build, FitOptions, Fitted, Range, Settings, tuned
from rbmrec_cli.baselines.histories import tie_break
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users
from rbmrec_cli.model.terms.repeats import own_counts
from rbmrec_cli.model.terms.transitions import count_transitions, follow_transitions
from rbmrec_cli.model.terms.trend import RecentCounts

_TRENDING_RANGES = {"half_life_days": Range([0.25, 1, 2, 4, 7, 14, 30, 60, 180, 365, 1500], 14)}
_TRANSITIONS_RANGES = {
    "decay": Range([0.1, 0.25, 0.4, 0.6, 0.75, 0.85, 0.95], 0.6),
    "floor": Range([0.0, 0.01, 0.03, 0.1, 0.3, 1.0], 0.03),
}
_OWN_OFFSET, _COUNT_OFFSET = 0.02, 0.3  # what a count of 0 stands for, under the logarithm
_FAVOURITES_RANGES = {"tilt": Range([0.001, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0], 0.2)}
_DATED_FAVOURITES_RANGES = {
    "half_life_days": Range([7, 15, 30, 60, 90, 180, 365, 1500], 180),
    "trend_half_life_days": Range([2, 4, 7, 14, 30, 90, 365], 14),
}


@dataclass(frozen=True, eq=False)
class Trending(Scorer):
    """The items that were chosen most lately, as of each user's query time."""

    trend: RecentCounts

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        counts = self.trend.at(users.query_time)
        scores = np.broadcast_to(counts, (len(users), counts.shape[-1])).copy()
        return candidates.best(scores, users, top)


def fit_trending(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    return Fitted("trending", *tuned(trending_builder, _TRENDING_RANGES, dataset, part, options))


def trending_builder(inputs: CsrMatrix) -> Build:
    return lambda settings: Trending(RecentCounts.of(inputs, settings["half_life_days"]))


@dataclass(frozen=True, eq=False)
class Transitions(Scorer):
    """The items that most often followed the user's latest ones in other histories."""

    transitions: CsrMatrix
    prior: Array
    decay: float  # an interaction's transitions weigh decay^age + floor
    floor: float

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        histories = users.histories
        found = follow_transitions(
            self.transitions, histories, histories.strengths, self.decay, self.floor
        )
        scores = np.tile(self.prior, (len(users), 1))
        scores[found.rows, found.indices] += found.values
        return candidates.best(scores, users, top)


def fit_transitions(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    return Fitted(
        "transitions", *tuned(transitions_builder, _TRANSITIONS_RANGES, dataset, part, options)
    )


def transitions_builder(inputs: CsrMatrix) -> Build:
    transitions = count_transitions(inputs)
    return lambda settings: Transitions(transitions, tie_break(inputs), **settings)


@dataclass(frozen=True, eq=False)
class Favourites(Scorer):
    """Each user's own commonest items, tilted to what everyone has chosen lately.

    The score is log(own count) + tilt · log(everyone's count). With dates, both decay.
    """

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


def fit_favourites(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    builder = _dated_favourites_builder if dataset.has_dates else _favourites_builder
    ranges = _FAVOURITES_RANGES | (_DATED_FAVOURITES_RANGES if dataset.has_dates else {})
    return Fitted("favourites", *tuned(builder, ranges, dataset, part, options))


def _favourites_builder(inputs: CsrMatrix) -> Build:
    totals = RecentCounts(
        np.empty(0), inputs.column_sums(inputs.strengths)[None].astype(np.float32)
    )
    return lambda settings: Favourites(totals, None, np.inf, settings["tilt"])


def _dated_favourites_builder(inputs: CsrMatrix) -> Build:
    assert inputs.times is not None
    end = float(inputs.times.max())

    def build(settings: Settings) -> Favourites:
        trend = RecentCounts.of(inputs, settings["trend_half_life_days"])
        return Favourites(trend, end, settings["half_life_days"], settings["tilt"])

    return build
