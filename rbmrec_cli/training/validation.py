"""Scores on the validation part, for stopping and for the table of epochs."""

from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.ratings import Array, offsets
from rbmrec_cli.rbm.blend import POPULARITY
from rbmrec_cli.rbm.member import Ranker, Rater, mean_ndcg, rmse
from rbmrec_cli.rbm.model import ModelScorer
from rbmrec_cli.rbm.query import Query
from rbmrec_cli.scoring.evaluator import TOP, Evaluator
from rbmrec_cli.scoring.lists import Lists
from rbmrec_cli.scoring.scorer import blocks
from rbmrec_cli.training.blending import default_ranking
from rbmrec_cli.training.rating_weights import fit_rating_weights

_LISTED_USERS = 3000  # whose lists are made after every epoch
_DEPTH = 40  # of those lists. A ranker is judged on all of it, which is steadier than ten


@dataclass(frozen=True)
class EpochScores:
    losses: dict[str, float]  # of each member alone; lower is better
    rmse: float | None  # of the blend
    ndcg: float | None


class Validation:
    """Judges a model again and again. Its queries remember whatever has not changed."""

    def __init__(self, evaluator: Evaluator, scorer: ModelScorer) -> None:
        self.evaluator, count = evaluator, len(evaluator.users)
        self._listed = np.arange(0, count, -(-count // _LISTED_USERS) or 1)
        self._chosen, self._liked = (
            it.take(self._listed) for it in (evaluator.chosen, evaluator.relevant)
        )
        self._everyone = scorer.query(evaluator.users)
        self._blocks = [
            scorer.query(evaluator.users.take(self._listed[rows]))
            for rows in blocks(len(self._listed), len(scorer.popularity))
        ]

    def scores(self, scorer: ModelScorer, *, fit_blend: bool) -> EpochScores:
        if not len(self.evaluator.users):
            return EpochScores({}, None, None)
        truth, query, losses, blended_rmse = self.evaluator.rated, self._everyone, {}, None
        if scorer.model.raters and truth.size:
            predictions = scorer.predictions(query, truth)
            losses = {name: Rater.loss(own, truth) for name, own in predictions.items()}
            if fit_blend:
                scorer = scorer.with_blend(fit_rating_weights(scorer, query, predictions, truth))
            blended_rmse = rmse(scorer.blended(query, truth, predictions).ratings, truth)

        lists = {name: self._lists(scorer, name) for name in scorer.model.rankers or [POPULARITY]}
        losses |= {name: Ranker.loss(lists[name], self._chosen) for name in scorer.model.rankers}
        shortlist = self._blended(scorer, list(lists.values()))
        scores = scorer.model.blend.scores(shortlist.scores, self._likes(scorer, shortlist))
        ndcg = mean_ndcg(Lists.ranked(shortlist.items, scores, TOP).items, self._liked)
        return EpochScores(losses, blended_rmse, ndcg)

    def _lists(self, scorer: ModelScorer, name: str) -> Lists:
        """By one ranker alone, or by popularity."""
        rankers = {it: scorer.model.rankers[it] for it in [name] if it != POPULARITY}
        weights = default_ranking(list(rankers), [], scorer.model.scale)

        def lists(query: Query) -> Lists:
            logits = scorer.logits(query, weights)
            return scorer.best(query, logits, _DEPTH, self.evaluator.candidates)

        return self._everyone.once(
            f"lists of {name}", rankers.get(name), lambda: Lists.joined(map(lists, self._blocks))
        )

    def _blended(self, scorer: ModelScorer, lists: list[Lists]) -> Lists:
        """The rankers' lists together, scored by the whole blend."""
        if len(lists) == 1 and not scorer.model.terms:
            return lists[0]
        pool, width, start = Lists.pooled(lists), len(scorer.popularity), 0
        for query in self._blocks:
            rows, start = slice(start, start + len(query)), start + len(query)
            own = Lists(pool.items[rows], pool.scores[rows])
            logits = scorer.logits(query, scorer.model.blend.ranking_weights(include_rated=False))
            own.scores[own.filled] = logits.at(own.pairs(width), scorer.products)
        return pool

    def _likes(self, scorer: ModelScorer, lists: Lists) -> Array | None:
        """Through the query of everyone, whose hidden units are known already."""
        if not scorer.model.raters:
            return None
        pairs, lengths = lists.pairs(len(scorer.popularity)), np.zeros(len(self._everyone), int)
        lengths[self._listed] = pairs.lengths
        spread = replace(pairs, indptr=offsets(lengths))
        likes = np.ones(lists.items.shape, np.float32)
        likes[lists.filled] = scorer.model.blend.likes(scorer.predictions(self._everyone, spread))
        return likes
