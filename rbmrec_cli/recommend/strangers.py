"""What to list for someone with no history: where there are dates, what is liked lately."""

from dataclasses import replace

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.model.terms.base import RankingTerm
from rbmrec_cli.model.terms.trend import DAY

_HALF_LIFE = 14 * DAY  # or longer, on quiet data: ...
_LEAST_USERS = 50  # ... as long as it has taken this many users to come by
_PRIOR_USERS = 5  # the weight of the model's own opinion, which orders what nobody took lately


class Lately(RankingTerm):
    """log(the share of recent users who took an item)"""

    name = "lately"

    @classmethod
    def of(cls, inputs: Observed) -> None:
        """No model is trained with it."""

    def logits(self, query: Query) -> Logits:
        return Logits(self.bound["logs"])


def by_recent_choices(scorer: ModelScorer, events: CsrMatrix, stranger: Users) -> ModelScorer:
    """`scorer`, ranking by what was taken lately. P(like) still has its say."""
    assert events.times is not None
    times = np.asarray(events.times)
    last_seen = np.sort(times[events.indptr[1:][events.lengths > 0] - 1])
    end = last_seen[-1]
    half_life = max(_HALF_LIFE, end - last_seen[-_LEAST_USERS:][0])
    pairs = events.distinct() if scorer.repeats else events
    takers = pairs.column_sums(0.5 ** ((end - np.asarray(pairs.times)) / half_life))
    users = (0.5 ** ((end - last_seen) / half_life)).sum()
    prior = _PRIOR_USERS * takers.sum() / users * _chances(scorer, stranger)
    logs = np.log((takers + prior) / (users + _PRIOR_USERS)).astype(np.float32)
    blend = replace(scorer.model.blend, ranking={Lately.name: 1.0}, repeat_ranking=None)
    terms: dict[str, RankingTerm] = {Lately.name: Lately({}, {"logs": logs})}
    return replace(scorer, model=replace(scorer.model, terms=terms, blend=blend))


def _chances(scorer: ModelScorer, user: Users) -> Array:
    """(items,): the softmax of one user's scores."""
    scores = scorer.scores(user, np.arange(len(scorer.popularity)))[0].astype(float)
    return np.exp(scores - np.logaddexp.reduce(scores))
