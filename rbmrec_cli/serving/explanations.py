"""The items of a history that `--explain` names."""

from collections.abc import Sequence

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.ratings import Array
from rbmrec_cli.rbm.model import ModelScorer
from rbmrec_cli.scoring.scorer import Users
from rbmrec_cli.serving.reasons import effects
from rbmrec_cli.serving.results import Reason, rounded

_REASONS = 3


def explanations(
    scorer: ModelScorer, catalogue: Catalogue, group: Sequence[Users], items: Array
) -> list[tuple[Reason, ...]]:
    """For each of `items`, those in the histories of a group that raise its mean score most.

    An item that comes several times is one reason, with its last rating and its summed effect.
    """
    gains: dict[int, Array] = {}
    ratings: dict[int, float] = {}
    for member in group:
        if (history := member.histories).size and len(items):
            positions, member_gains = effects(scorer, member, items)
            ratings.update(zip(history.indices.tolist(), rounded(history.values), strict=True))
            for item, gain in zip(history.indices[positions].tolist(), member_gains, strict=True):
                gains[item] = gains.get(item, 0) + gain / len(group)
    sources = list(gains)

    def reason(item: int, gain: float) -> Reason:
        rating = None if np.isnan(ratings[item]) else ratings[item]
        return Reason(catalogue.ids[item], catalogue.label(item), rating, gain)

    return [
        tuple(
            reason(sources[at], gain)
            for best in [np.argsort(-own, kind="stable")[:_REASONS]]
            for at, gain in zip(best, rounded(own[best]), strict=True)
            if gain > 0
        )
        for own in np.reshape([*gains.values()], (len(sources), len(items))).T
    ]
