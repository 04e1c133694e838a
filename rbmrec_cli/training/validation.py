"""Scores on the validation part, for stopping and for the table of epochs."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rbmrec_cli.data.csr import Array, offsets
from rbmrec_cli.evaluation.evaluator import TOP, Evaluator
from rbmrec_cli.evaluation.metrics import mean_ndcg, rmse
from rbmrec_cli.model.blend import POPULARITY, MemberPrediction
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.members.base import Member, Ranker, Rater
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.scorer import blocks
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.fit_blend import default_ranking
from rbmrec_cli.training.fit_ratings import fit_rating_weights

_LISTED_USERS = 3000  # whose lists are made after every epoch
_DEPTH = 40  # of those lists. A ranker is judged on all of it, which is steadier than ten


@dataclass(frozen=True)
class EpochScores:
    losses: dict[str, float]  # of each member alone; lower is better
    rmse: float | None  # of the blend
    ndcg: float | None


class Validation:
    """Judges a model again and again. Its queries remember whatever has not changed."""

    def __init__(self, evaluator: Evaluator, scorer: ModelScorer, backend: Backend) -> None:
        """`scorer` has all of the model but its members."""
        self.evaluator, self._empty, self._backend = evaluator, scorer, backend
        count = len(evaluator.users)
        self._listed = np.arange(0, count, -(-count // _LISTED_USERS) or 1)
        self._chosen, self._liked = (
            it.take(self._listed) for it in (evaluator.chosen, evaluator.relevant)
        )
        self._everyone = scorer.query(evaluator.users)
        self._blocks = [
            scorer.query(evaluator.users.take(self._listed[rows]))
            for rows in blocks(len(self._listed), len(scorer.popularity))
        ]

    def loss(self, member: Member) -> float | None:
        """Of one member alone, if validation has anything to judge it by."""
        if isinstance(member, Rater):
            truth = self.evaluator.rated
            return rmse(self._predicted(member).ratings, truth) if truth.size else None
        if isinstance(member, Ranker) and len(self.evaluator.users):
            return -(mean_ndcg(self._lists(member).items, self._chosen) or 0)
        return None

    def scores(self, scorer: ModelScorer, *, fit_blend: bool) -> EpochScores:
        if not len(self.evaluator.users):
            return EpochScores({}, None, None)
        model, truth, query, blended_rmse = scorer.model, self.evaluator.rated, self._everyone, None
        losses = {n: loss for n, it in model.members.items() if (loss := self.loss(it)) is not None}
        if model.raters and truth.size:
            predictions = {name: self._predicted(it) for name, it in model.raters.items()}
            if fit_blend:
                scorer = scorer.with_blend(fit_rating_weights(scorer, query, predictions, truth))
            blended_rmse = rmse(scorer.blended(query, truth, predictions).ratings, truth)

        lists = [self._lists(ranker) for ranker in model.rankers.values()] or [self._lists(None)]
        shortlist = self._blended(scorer, lists)
        scores = scorer.model.blend.scores(shortlist.scores, self._likes(scorer, shortlist))
        ndcg = mean_ndcg(Lists.ranked(shortlist.items, scores, TOP).items, self._liked)
        return EpochScores(losses, blended_rmse, ndcg)

    def _predicted(self, rater: Rater) -> MemberPrediction:
        predict = partial(rater.predict, self._everyone, self.evaluator.rated)
        return self._everyone.once(f"ratings by {rater.name}", rater, predict)

    def _lists(self, ranker: Ranker | None) -> Lists:
        """By one ranker alone, or by popularity."""
        rankers: dict[str, Member] = {ranker.name: ranker} if ranker else {}
        scorer = replace(self._empty, model=replace(self._empty.model, members=rankers))
        weights = default_ranking(list(rankers), [], scorer.model.scale)

        def lists(query: Query) -> Lists:
            logits = scorer.logits(query, weights)
            return scorer.best(query, logits, _DEPTH, self.evaluator.candidates)

        name = f"lists by {ranker.name if ranker else POPULARITY}"
        return self._everyone.once(name, ranker, lambda: Lists.joined(map(lists, self._blocks)))

    def _blended(self, scorer: ModelScorer, lists: list[Lists]) -> Lists:
        """The rankers' lists together, scored by the whole blend."""
        if len(lists) == 1 and not scorer.model.terms:
            return lists[0]
        pool, width, start = Lists.pooled(lists), len(scorer.popularity), 0
        for query in self._blocks:
            rows, start = slice(start, start + len(query)), start + len(query)
            own = Lists(pool.items[rows], pool.scores[rows])
            logits = scorer.logits(query, scorer.model.blend.ranking_weights(include_rated=False))
            own.scores[own.filled] = logits.at(own.pairs(width), scorer.ops)
        return pool

    def _likes(self, scorer: ModelScorer, lists: Lists) -> Array | None:
        """Through the query of everyone, whose hidden units are known already."""
        if not scorer.model.raters:
            return None
        pairs, lengths = lists.pairs(len(scorer.popularity)), np.zeros(len(self._everyone), int)
        lengths[self._listed] = pairs.lengths
        spread = replace(pairs, indptr=offsets(lengths))
        raters = scorer.model.raters
        predictions = self._backend.each(
            raters, lambda it: raters[it].predict(self._everyone, spread)
        )
        return lists.spread(scorer.model.blend.likes(predictions))
