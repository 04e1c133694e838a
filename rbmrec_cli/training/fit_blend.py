"""Fitting the blend on validation. A default stays unless the evidence against it is clear."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.evaluation import metrics
from rbmrec_cli.evaluation.evaluator import TOP, Evaluator
from rbmrec_cli.model.blend import POPULARITY, Blend
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.members import KINDS
from rbmrec_cli.model.members.base import Ranker, Rater
from rbmrec_cli.model.model import SHORTLIST, ModelScorer
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.scorer import Users, blocks
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.model.terms import TERMS
from rbmrec_cli.training.fit_ranking import fit_ranking
from rbmrec_cli.training.fit_ratings import fit_rating_weights

# Tuned on the validation parts of MovieLens 100K, 1M and latest-small, FilmTrust and Last.fm.
_LIKED_POPULARITY = 0.15  # added back, since what is widely chosen is more often liked
_RATING_RISE = 0.8  # an input's weight at the top of the scale, less that at the foot
_RATING_PIVOT = 0.625  # the share of the way up at which that weight is 1
_LIKE_POWERS = (0.0, 0.5, 1.0, 2.0, 3.0, 5.0)
_RANKER_WEIGHTS = (0.0, 0.4, 0.7)
_HALF_LIVES, _MEMORIES = (1.5, 3.0, 8.0, 20.0, 60.0), (0.0, 0.1)
_DEPTH = 20  # lists are compared on this many places, which is steadier than ten
# Tuned on the validation parts of MovieLens 1M and latest-small.
_NOVELTIES = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6)
_COMMONEST_SHARE = 0.25  # of the lists, on which one item may stand
_WELL_KNOWN = slice(100, 900, 5)  # places by popularity


def default_blend(settings: Settings, terms: Sequence[str], observed: Observed) -> Blend:
    """Return the blend of the members and terms before any fitting."""
    kinds = [KINDS[name] for name in settings.members]
    raters = [kind for kind in kinds if issubclass(kind, Rater)]
    rankers = [it.name for it in kinds if issubclass(it, Ranker) and it.will_rank(settings)]
    blend = Blend(
        {kind.name: kind.share / sum(it.share for it in raters) for kind in raters},
        {kind.name: kind.popularity_slope if len(raters) > 1 else 0.0 for kind in raters},
        float(np.average(observed.popularity, weights=observed.pairs.column_counts)),
        default_ranking(rankers, terms, observed.scale),
    )
    if observed.scale is None:
        return blend
    low, span = observed.scale.low, observed.scale.high - observed.scale.low
    return replace(blend, rating_slope=_RATING_RISE / span, rating_pivot=low + _RATING_PIVOT * span)


def default_ranking(
    rankers: Sequence[str], terms: Sequence[str], scale: Scale | None, weight: float = 1.0
) -> dict[str, float]:
    """The rankers share `weight`, and popularity has what they leave."""
    popularity = 1 - weight + _LIKED_POPULARITY * bool(scale) if rankers else 1.0
    return {
        **{name: weight / len(rankers) for name in rankers},
        **{name: TERMS[name].weight for name in terms},
        POPULARITY: round(popularity, 4),
    }


def fit_blend(scorer: ModelScorer, evaluator: Evaluator, observed: Observed) -> Blend:
    """Fit the rating weights, recency, ranking weights and like power, in that order.

    Args:
        scorer: The model with its default blend, bound to the training part.
        evaluator: The validation part.
        observed: The training part.
    """
    model, query, truth = scorer.model, scorer.query(evaluator.users), evaluator.rated
    if model.raters and truth.size:
        blend = fit_rating_weights(scorer, query, scorer.predictions(query, truth), truth)
        scorer = scorer.with_blend(blend)
    if (
        observed.ordered
        and model.rankers
        and not any(it.uses_order for it in model.rankers.values())
    ):
        scorer = scorer.with_blend(_fit_recency(scorer, evaluator))
    if model.terms or len(model.rankers) > 1:
        scorer = scorer.with_blend(fit_ranking(scorer, evaluator))
    elif model.rankers:
        scorer = scorer.with_blend(_fit_one_ranker(scorer, evaluator))
    return _fit_like_power(scorer, evaluator, query) if model.raters else scorer.model.blend


def _fit_recency(scorer: ModelScorer, evaluator: Evaluator) -> Blend:
    """Fit how fast a history's weights decay, for rankers that do not use order."""
    blend, fadings = scorer.model.blend, product(_HALF_LIVES, _MEMORIES)
    return _best(scorer, evaluator, [replace(blend, half_life=h, memory=m) for h, m in fadings])


def _fit_one_ranker(scorer: ModelScorer, evaluator: Evaluator) -> Blend:
    """How far it may depart from popularity."""
    model = scorer.model
    rankings = (default_ranking(list(model.rankers), [], model.scale, it) for it in _RANKER_WEIGHTS)
    return _best(scorer, evaluator, [replace(model.blend, ranking=it) for it in rankings])


def _best(scorer: ModelScorer, evaluator: Evaluator, others: list[Blend]) -> Blend:
    """The scorer's own blend, unless another finds clearly more of what was chosen."""
    options = [scorer.model.blend, *others]
    lists = [_shortlist(scorer.with_blend(it), evaluator, _DEPTH).items for it in options]
    return options[_clear_best(lists, evaluator.chosen)]


def _fit_like_power(scorer: ModelScorer, evaluator: Evaluator, query: Query) -> Blend:
    blend, found = scorer.model.blend, _shortlist(scorer, evaluator, SHORTLIST)
    likes = scorer.likes(query, found)
    options = [blend, *(replace(blend, like_power=power) for power in _LIKE_POWERS)]
    lists = [Lists.ranked(found.items, it.scores(found.scores, likes), _DEPTH) for it in options]
    return options[_clear_best([ranked.items for ranked in lists], evaluator.relevant)]


def _shortlist(scorer: ModelScorer, evaluator: Evaluator, size: int) -> Lists:
    weights = scorer.model.blend.ranking_weights(include_rated=False)
    users = map(evaluator.users.take, blocks(len(evaluator.users), len(scorer.popularity)))
    return Lists.joined(
        scorer.best(query, scorer.logits(query, weights), size, evaluator.candidates)
        for query in map(scorer.query, users)
    )


def _clear_best(lists: Sequence[Array], wanted: CsrMatrix) -> int:
    """Which lists are best by nDCG, less a standard error of their lead on the first."""
    each = np.array([metrics.ndcg(metrics.hits(items, wanted), wanted.lengths) for items in lists])
    leads = each - each[0]
    return int(np.argmax(leads.sum(1) - np.sqrt(np.square(leads).sum(1))))


def fit_novelty(scorer: ModelScorer) -> Blend:
    """Find the least novelty at which short histories do not all get the same list.

    Each trial history is one well-known item, rated at the top of the scale.
    """
    model, width = scorer.model, len(scorer.popularity)
    items = np.argsort(-scorer.popularity, kind="stable")[_WELL_KNOWN].astype(np.int32)
    if not model.rankers or len(items) < 2 * TOP:  # lists from so few items are bound to overlap
        return model.blend
    ratings = np.full(len(items), model.scale.high if model.scale else np.nan, np.float32)
    users = Users.new(CsrMatrix(np.arange(len(items) + 1), items, ratings, width))
    for novelty in _NOVELTIES:
        tried = scorer.with_blend(replace(model.blend, short_history_novelty=novelty))
        lists = Lists.joined(tried.rank(users.take(at), TOP) for at in blocks(len(users), width))
        if lists.pairs(width).column_counts.max() <= _COMMONEST_SHARE * len(users):
            break
    return tried.model.blend
