"""A check of the weights that are about to be saved, whatever update came last.

A sound member fits its own training data nearly as well as the simple baselines do, or better.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.evaluation import metrics
from rbmrec_cli.model.blend import POPULARITY
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.members.base import Member
from rbmrec_cli.model.model import Model, ModelScorer
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.scorer import UNRATED, Users, blocks

_USERS = 300  # whose own interactions are predicted
_RMSE_RATIO, _RMSE_MARGIN = 1.2, 0.02  # to the bias baseline's; the latter as a share of the scale
_LEAD_SHARE, _DEPTH = 0.5, 40  # of popularity's lead over a random order, by nDCG at this depth
_HIDDEN_SHARE = 0.2  # of each history, which a ranker must find from the rest
_STANDARD_ERRORS = 2.0  # by which a ranker must fall short, so that noise fails none on small data


def checked(
    model: Model, earlier: Mapping[str, Member], observed: Observed, ops: MatrixOps
) -> tuple[Model, list[str]]:
    """Check each member, and return the mended model and a note on each that failed.

    Args:
        model: The model to check.
        earlier: Members to fall back on. One that fails and has no sound fallback loses its weight
            in the blend.
        observed: The data that the model has learnt from.
        ops: The matrix operations to use.
    """
    failures, notes = unsound(model, observed, ops), []
    restored = {name: earlier[name] for name in failures if name in earlier}
    lasting = failures
    if restored:
        model = replace(model, members=model.members | restored)
        lasting = unsound(model, observed, ops)
    for name, cause in failures.items():
        remedy = (
            "It is left out of the blend" if name in lasting else "It keeps its earlier weights"
        )
        notes.append(f"The {name} RBM's last weights are unsound: {cause}. {remedy}.")
    return _without(model, list(lasting)), notes


def unsound(model: Model, observed: Observed, ops: MatrixOps) -> dict[str, str]:
    """Return the members that fit their own data too badly, each with its figures."""
    scorer = replace(model, terms={}, rating_terms={}, reranker=None).bind(observed, ops)
    filled = np.flatnonzero(observed.events.lengths)
    if observed.has_dates and observed.sequential:  # a ranker answers for now, not for long ago
        last_times = np.asarray(observed.events.times)[observed.events.indptr[filled + 1] - 1]
        filled = np.sort(filled[np.argsort(last_times, kind="stable")[-_USERS:]])
    count = len(next(blocks(min(_USERS, len(filled)), observed.n_items)))
    users = Users.of(observed.pairs, filled[np.arange(count) * len(filled) // count])
    n_items = int(np.count_nonzero(observed.pairs.column_counts))
    return _unsound_raters(scorer, users) | _unsound_rankers(scorer, users, n_items)


def _unsound_raters(scorer: ModelScorer, users: Users) -> dict[str, str]:
    scale, query, truth = scorer.model.scale, scorer.query(users), users.histories.rated()
    if not (scorer.model.raters and scale and truth.size):
        return {}
    simple = metrics.rmse(query.baseline(truth), truth)
    limit, failures = _RMSE_RATIO * simple + _RMSE_MARGIN * (scale.high - scale.low), {}
    for name, predicted in scorer.predictions(query, truth).items():
        if not (own := metrics.rmse(predicted.ratings, truth)) <= limit:
            failures[name] = f"RMSE {own:.4f} on its own data, where `bias` has {simple:.4f}"
    return failures


def _unsound_rankers(scorer: ModelScorer, users: Users, n_items: int) -> dict[str, str]:
    """Judge each on the ends of the histories, with those hidden from its input.

    An RBM uses the same weights up and down, so even random ones reconstruct their own input.
    """
    histories = users.histories
    hidden = histories.ages < np.ceil(_HIDDEN_SHARE * histories.lengths)[histories.rows]
    wanted, given = histories.where(hidden), histories.where(~hidden)
    query = scorer.query(replace(users, histories=given))

    def ndcg(name: str) -> Array:
        lists = scorer.best(query, scorer.logits(query, {name: 1}), _DEPTH, UNRATED)
        return metrics.ndcg(metrics.hits(lists.items, wanted), wanted.lengths)

    candidates = (n_items - given.lengths)[:, None]
    hit_chances = (np.arange(_DEPTH) < candidates) * wanted.lengths[:, None] / candidates
    simple, chance = ndcg(POPULARITY), metrics.ndcg(hit_chances, wanted.lengths)
    failures = {}
    for name in scorer.model.rankers:
        own = ndcg(name)
        lead = own - chance - _LEAD_SHARE * (simple - chance)
        if lead.sum() < -_STANDARD_ERRORS * np.linalg.norm(lead) - 1e-6:
            failures[name] = (
                f"nDCG {own.mean():.4f} on its own data, where `popular` has {simple.mean():.4f}"
            )
    return failures


def _without(model: Model, names: list[str]) -> Model:
    if not names:
        return model

    def zeroed(weights: dict[str, float]) -> dict[str, float]:
        return {name: 0.0 if name in names else weight for name, weight in weights.items()}

    def ranked(weights: dict[str, float]) -> dict[str, float]:
        freed = sum(weights.get(name, 0) for name in names)
        return zeroed(weights) | {POPULARITY: weights[POPULARITY] + freed}

    blend = model.blend
    blend = replace(
        blend,
        rating_weights=zeroed(blend.rating_weights),
        popularity_slopes=zeroed(blend.popularity_slopes),
        ranking=ranked(blend.ranking),
        repeat_ranking=blend.repeat_ranking and ranked(blend.repeat_ranking),
        like_power=0.0 if model.raters and {*model.raters} <= {*names} else blend.like_power,
    )
    return replace(model, blend=blend, reranker=None)
