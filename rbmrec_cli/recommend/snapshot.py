"""What a model takes as known: all of its data, or what `eval` gives it before a part."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import Note, RbmrecError
from rbmrec_cli.evaluation.evaluator import candidates_of, users_before
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.orders import Orders
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.model.terms.base import RankingTerm
from rbmrec_cli.model.terms.trend import DAY
from rbmrec_cli.recommend.audience import Audiences
from rbmrec_cli.recommend.calibration import CalibratedScorer
from rbmrec_cli.recommend.tastes import Tastes
from rbmrec_cli.store.model_file import StoredModel

_HALF_LIFE = 14 * DAY  # or longer, on quiet data: ...
_LEAST_USERS = 50  # ... as long as it has taken this many users to come by
_PRIOR_USERS = 5  # the weight of the model's own opinion, which orders what nobody chose lately


@dataclass(frozen=True, eq=False)
class Snapshot:
    dataset: Dataset
    scorer: ModelScorer  # bound to `ratings`
    ratings: CsrMatrix
    listable: Array  # (items,) bool: those that may be listed by default. All pass the rule
    everyone: Users  # a row for each of the dataset's users

    @classmethod
    def whole(cls, stored: StoredModel) -> "Snapshot":
        dataset = stored.dataset
        everyone = Users(np.arange(len(dataset.users)), dataset.ratings)
        listable = dataset.listable & dataset.permitted
        return cls(dataset, stored.scorer, dataset.ratings, listable, everyone)

    @classmethod
    def before(cls, stored: StoredModel, name: str, note: Note) -> "Snapshot":
        """The input that `eval --split name` scores the model on."""
        dataset, part = stored.dataset, Part[name.upper()]
        if stored.config["refit"] or not dataset.split_sizes()[name]:
            raise RbmrecError(
                f"{stored.name} has no {name} part that it has not learnt from. Leave out "
                "--before, or train without --refit on data that has such a part."
            )
        if part == Part.VALID and stored.config["final_epochs"]:
            note(
                f"{stored.name} ended by learning from the validation part, so this flatters it, "
                "and differs from `eval`. Use --before test, or train with --final-epochs 0."
            )
        everyone = users_before(dataset, part, np.arange(len(dataset.users)))
        listable = candidates_of(dataset, part).allowed(len(dataset.catalogue)) & dataset.permitted
        return cls(dataset, stored.scorer_before(part), dataset.before(part), listable, everyone)

    def users(self, indices: Array) -> Users:
        """Those with these indices. UNKNOWN stands for an anonymous visitor, with no history."""
        known = indices != UNKNOWN
        found = self.everyone.take(indices[known])
        if known.all():
            return found
        indices, lengths, query_time = indices.copy(), np.zeros(len(indices), np.int64), None
        indices[known], lengths[known] = found.indices, found.histories.lengths
        if found.query_time is not None:
            query_time = np.full(len(indices), self.end)
            query_time[known] = found.query_time
        histories = found.histories.gather(offsets(lengths), np.arange(found.histories.size))
        return Users(indices, histories, query_time=query_time)

    def user(self, index: int) -> Users:
        return self._visitor if index == UNKNOWN else self.everyone.take(np.array([index]))

    @cached_property
    def _visitor(self) -> Users:
        return self.users(np.array([UNKNOWN]))

    @cached_property
    def for_anonymous(self) -> ModelScorer:
        """The scorer for someone with no history: where there are dates, what is liked lately."""
        if not self.dataset.has_dates:
            return self.scorer
        return by_recent_choices(self.scorer, self.ratings, self._visitor)

    @cached_property
    def for_new_users(self) -> ModelScorer:
        """The scorer for someone known only by what they give: it follows their tastes."""
        if self.dataset.catalogue.features is None:
            return self.scorer
        tastes = Tastes(self.dataset, self.scorer.popularity, self.listable)
        return CalibratedScorer.of(self.scorer, tastes)

    @cached_property
    def orders(self) -> Orders:
        """They read all of `ratings`, so what a file would load row by row is loaded whole."""
        events = self.ratings
        loaded = {it: np.asarray(getattr(events, it)) for it in ("indptr", "indices")}
        times = None if events.times is None else np.asarray(events.times)
        events = CsrMatrix(**loaded, values=events.values, n_columns=events.n_columns, times=times)
        return Orders(replace(Observed.of(self.dataset), events=events))

    @cached_property
    def audiences(self) -> Audiences:
        return Audiences(self.dataset, self.scorer, self.orders)

    @cached_property
    def end(self) -> float:
        """The time of the last interaction, or 0 where there are no times."""
        ratings = self.ratings
        if ratings.times is None:
            return 0.0
        return float(ratings.times[ratings.indptr[1:][ratings.lengths > 0] - 1].max(initial=0))

    @cached_property
    def new_items(self) -> Array:
        """(items,) bool: those that nobody has chosen."""
        return self.ratings.column_counts == 0


class Lately(RankingTerm):
    """log(the share of recent users who chose an item)"""

    name = "lately"

    @classmethod
    def of(cls, inputs: Observed) -> None:
        """No model is trained with it."""

    def logits(self, query: Query) -> Logits:
        return Logits(self.bound["logs"])


def by_recent_choices(scorer: ModelScorer, events: CsrMatrix, visitor: Users) -> ModelScorer:
    """`scorer`, ranking by what was chosen lately. P(like) still has its say."""
    assert events.times is not None
    times = np.asarray(events.times)
    last_seen = np.sort(times[events.indptr[1:][events.lengths > 0] - 1])
    end = last_seen[-1]
    half_life = max(_HALF_LIFE, end - last_seen[-_LEAST_USERS:][0])
    pairs = events.distinct() if scorer.repeats else events
    choosers = pairs.column_sums(0.5 ** ((end - np.asarray(pairs.times)) / half_life))
    users = (0.5 ** ((end - last_seen) / half_life)).sum()
    prior = _PRIOR_USERS * choosers.sum() / users * _chances(scorer, visitor)
    logs = np.log((choosers + prior) / (users + _PRIOR_USERS)).astype(np.float32)
    blend = replace(scorer.model.blend, ranking={Lately.name: 1.0}, repeat_ranking=None)
    terms: dict[str, RankingTerm] = {Lately.name: Lately({}, {"logs": logs})}
    return replace(scorer, model=replace(scorer.model, terms=terms, blend=blend, reranker=None))


def _chances(scorer: ModelScorer, user: Users) -> Array:
    """(items,): the softmax of one user's scores."""
    scores = scorer.scores(user, np.arange(len(scorer.popularity)))[0].astype(float)
    return np.exp(scores - np.logaddexp.reduce(scores))
