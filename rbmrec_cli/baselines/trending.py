"""The items that were chosen most lately, as of the moment at which each user asks."""

from dataclasses import dataclass

import numpy as np

from rbmrec_cli.baselines.fitting import Fitted, Options
from rbmrec_cli.baselines.search import Build, Range, tuned
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users
from rbmrec_cli.model.terms.trend import RecentCounts

_RANGES = {"half_life_days": Range([0.25, 1, 2, 4, 7, 14, 30, 60, 180, 365, 1500], 14)}


@dataclass(frozen=True, eq=False)
class Trending(Scorer):
    trend: RecentCounts

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        counts = self.trend.at(users.query_time)
        scores = np.broadcast_to(counts, (len(users), counts.shape[-1])).copy()
        return candidates.best(scores, users, top)


def fit(dataset: Dataset, part: Part, options: Options) -> Fitted:
    return Fitted("trending", *tuned(count, _RANGES, dataset, part, options))


def count(inputs: CsrMatrix) -> Build:
    return lambda settings: Trending(RecentCounts.of(inputs, settings["half_life_days"]))
