"""Fitting the blend on validation. A default stays unless the evidence against it is clear."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.rbm.blend import Blend
from rbmrec_cli.rbm.model import SHORTLIST, ModelScorer
from rbmrec_cli.rbm.tastes import Opinion
from rbmrec_cli.scoring import metrics
from rbmrec_cli.scoring.exam import Exam
from rbmrec_cli.scoring.lists import Lists
from rbmrec_cli.scoring.scorer import blocks

_SHARES = {"users": 0.35, "items": 0.65}
_DOUBT = 0.3  # the prior's standard deviation about those shares
_CROWD, _FONDNESS = 0.15, 0.8  # the latter: an input's weight at the top of the scale less the foot
_LIKE_POWERS = (0.0, 0.5, 1.0, 2.0, 3.0, 5.0)
_TRUSTS = (0.0, 0.4, 0.7)
_HALF_LIVES, _MEMORIES = (1.5, 3.0, 8.0, 20.0, 60.0), (0.0, 0.1)
_DEPTH = 20  # lists are compared on this many places, which is steadier than ten


def default_blend(members: Sequence[str], scale: Scale | None) -> Blend:
    shares = {name: share for name, share in _SHARES.items() if name in members}
    blend = Blend({name: share / sum(shares.values()) for name, share in shares.items()})
    if scale is None:
        return blend
    span = scale.high - scale.low
    return replace(blend, crowd=_CROWD, slope=_FONDNESS / span, pivot=scale.low + 0.625 * span)


def fit_weights(
    prior: Mapping[str, float], baseline: Array, opinions: Mapping[str, Opinion], truth: Array
) -> dict[str, float]:
    """Non-negative ridge regression of the baseline's errors on the members' departures from it."""
    shifts = np.array([own.ratings - baseline for own in opinions.values()], float)
    errors, start = (truth - baseline).astype(float), np.array([prior[name] for name in opinions])
    ridge = errors.var() / _DOUBT**2 + 1e-9
    gram, target = shifts @ shifts.T + ridge * np.eye(len(start)), shifts @ errors + ridge * start
    weights = start.copy()
    for member in list(range(len(start))) * 100:
        slope = (target[member] - gram[member] @ weights) / gram[member, member]
        weights[member] = max(0, weights[member] + slope)
    return dict(zip(opinions, weights.round(4).tolist(), strict=True))


def fit_blend(scorer: ModelScorer, exam: Exam, *, dated: bool) -> Blend:
    blend, tastes = scorer.model.blend, scorer.tastes(exam.users)
    if tastes and exam.rated.size:
        baseline, opinions = tastes.baseline(exam.rated), tastes.opinions(exam.rated)
        weights = fit_weights(blend.weights, baseline, opinions, exam.rated.values)
        blend = replace(blend, weights=weights)

    def shortlist(blend: Blend, size: int) -> Lists:
        bound = scorer.with_blend(blend)
        groups = map(exam.users.take, blocks(len(exam.users), len(scorer.popularity)))
        return Lists.joined(
            bound.shortlist(bound.choice_hidden(users), users.histories, size) for users in groups
        )

    def best_at_choice(options: list[Blend]) -> Blend:
        lists = [shortlist(option, _DEPTH).items for option in options]
        return options[_clear_best(lists, exam.held_out)]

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
        blend = options[_clear_best([ranked.items for ranked in lists], exam.relevant)]
    return blend


def _clear_best(lists: Sequence[Array], wanted: Ratings) -> int:
    """Which lists are best by nDCG, less a standard error of their lead on the first."""
    each = np.array([metrics.ndcg(metrics.hits(items, wanted), wanted.lengths) for items in lists])
    leads = each - each[0]
    return int(np.argmax(leads.sum(1) - np.sqrt(np.square(leads).sum(1))))
