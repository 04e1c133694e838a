"""The items that most often followed the user's latest ones in other histories."""

from dataclasses import dataclass

import numpy as np

from rbmrec_cli.baselines.fitting import Fitted, Options
from rbmrec_cli.baselines.search import Build, Range, tuned
from rbmrec_cli.baselines.sparse import tie_break
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users
from rbmrec_cli.model.terms.transitions import count_transitions, follow_transitions

_RANGES = {
    "decay": Range([0.1, 0.25, 0.4, 0.6, 0.75, 0.85, 0.95], 0.6),
    "floor": Range([0.0, 0.01, 0.03, 0.1, 0.3, 1.0], 0.03),
}


@dataclass(frozen=True, eq=False)
class Transitions(Scorer):
    links: CsrMatrix
    prior: Array
    decay: float  # an entry's links weigh decay^age + floor
    floor: float

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        histories = users.histories
        found = follow_transitions(
            self.links, histories, histories.strengths, self.decay, self.floor
        )
        scores = np.tile(self.prior, (len(users), 1))
        scores[found.rows, found.indices] += found.values
        return candidates.best(scores, users, top)


def fit(dataset: Dataset, part: Part, options: Options) -> Fitted:
    return Fitted("transitions", *tuned(count, _RANGES, dataset, part, options))


def count(inputs: CsrMatrix) -> Build:
    links = count_transitions(inputs)
    return lambda settings: Transitions(links, tie_break(inputs), **settings)
