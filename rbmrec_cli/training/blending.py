"""Fitting the blend on validation. A default stays unless the evidence against it is clear."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.rbm.blend import Blend
from rbmrec_cli.rbm.model import SHORTLIST, ModelScorer, popularity
from rbmrec_cli.rbm.tastes import Opinion
from rbmrec_cli.scoring import metrics
from rbmrec_cli.scoring.evaluator import Evaluator
from rbmrec_cli.scoring.lists import Lists
from rbmrec_cli.scoring.scorer import blocks

_SHARES = {"users": 0.35, "items": 0.65}
_LEANS = {"users": 0.1, "items": -0.12}
_PRIOR_STD = (0.3, 0.1)  # the prior's standard deviations about those two
_CROWD, _FONDNESS = 0.15, 0.8  # the latter: an input's weight at the top of the scale less the foot
_LIKE_POWERS = (0.0, 0.5, 1.0, 2.0, 3.0, 5.0)
_TRUSTS = (0.0, 0.4, 0.7)
_HALF_LIVES, _MEMORIES = (1.5, 3.0, 8.0, 20.0, 60.0), (0.0, 0.1)
_DEPTH = 20  # lists are compared on this many places, which is steadier than ten


def default_blend(members: Sequence[str], scale: Scale | None, train: Ratings) -> Blend:
    raters = [name for name in _SHARES if name in members]
    blend = Blend(
        {name: _SHARES[name] / sum(_SHARES[it] for it in raters) for name in raters},
        {name: _LEANS[name] if len(raters) > 1 else 0.0 for name in raters},
        usual=float(np.average(popularity(train), weights=train.column_counts)),
    )
    if scale is None:
        return blend
    span = scale.high - scale.low
    return replace(blend, crowd=_CROWD, slope=_FONDNESS / span, pivot=scale.low + 0.625 * span)


def fit_weights(
    scorer: ModelScorer, baseline: Array, opinions: Mapping[str, Opinion], truth: Ratings
) -> Blend:
    """Ridge regression of the baseline's errors on the members' departures from it.

    It pulls towards the scorer's blend, and keeps the weights from going below 0.
    """
    blend, count = scorer.model.blend, len(opinions)
    shifts = np.array([own.ratings - baseline for own in opinions.values()], float)
    shifts = np.vstack([shifts, shifts * blend.fame(scorer.popularity[truth.indices])])
    errors = (truth.values - baseline).astype(float)
    found = np.array([own[name] for own in (blend.weights, blend.leans) for name in opinions])
    ridge = errors.var() / np.repeat(_PRIOR_STD, count) ** 2 + 1e-9
    gram, target = shifts @ shifts.T + np.diag(ridge), shifts @ errors + ridge * found
    for at in list(range(2 * count)) * 100:
        found[at] += (target[at] - gram[at] @ found) / gram[at, at]
        found[:count] = found[:count].clip(0)
    weights, leans = (
        dict(zip(opinions, own, strict=True)) for own in found.round(4).reshape(2, -1).tolist()
    )
    return replace(blend, weights=weights, leans=leans)


def fit_blend(scorer: ModelScorer, evaluator: Evaluator, *, dated: bool) -> Blend:
    blend, tastes, truth = scorer.model.blend, scorer.tastes(evaluator.users), evaluator.rated
    if tastes and truth.size:
        blend = fit_weights(scorer, tastes.baseline(truth), tastes.opinions(truth), truth)

    def shortlist(blend: Blend, size: int) -> Lists:
        bound = scorer.with_blend(blend)
        groups = map(evaluator.users.take, blocks(len(evaluator.users), len(scorer.popularity)))
        return Lists.joined(
            bound.shortlist(bound.choice_hidden(users), users.histories, size) for users in groups
        )

    def best_at_choice(options: list[Blend]) -> Blend:
        lists = [shortlist(option, _DEPTH).items for option in options]
        return options[_clear_best(lists, evaluator.held_out)]

    if "choice" in scorer.model.members:
        if dated:
            fadings = product(_HALF_LIVES, _MEMORIES)
            blend = best_at_choice(
                [blend, *(replace(blend, half_life=h, memory=m) for h, m in fadings)]
            )
        blend = best_at_choice([blend, *(replace(blend, trust=trust) for trust in _TRUSTS)])
    if tastes:
        found = shortlist(blend, SHORTLIST)
        likes = scorer.with_blend(blend).likes(tastes, found)
        options = [blend, *(replace(blend, like_power=power) for power in _LIKE_POWERS)]
        lists = [Lists.ranked(found.items, o.scores(found.scores, likes), _DEPTH) for o in options]
        blend = options[_clear_best([ranked.items for ranked in lists], evaluator.relevant)]
    return blend


def _clear_best(lists: Sequence[Array], wanted: Ratings) -> int:
    """Which lists are best by nDCG, less a standard error of their lead on the first."""
    each = np.array([metrics.ndcg(metrics.hits(items, wanted), wanted.lengths) for items in lists])
    leads = each - each[0]
    return int(np.argmax(leads.sum(1) - np.sqrt(np.square(leads).sum(1))))
