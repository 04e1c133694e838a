"""Calibrated lists (Steck 2018): a new user's list has the tastes that their history has.

Where data is thin, four Westerns move the scores too little to pass the films that everyone likes.
So the items of each taste are raised until they have about its share of the places, but by no more
than the evidence for it. What an item gains depends on the user and the item alone. It is one more
part of a score, so filters, pages and reasons need not know of it.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.lists import NOTHING, Lists
from rbmrec_cli.model.model import SHORTLIST, ModelScorer
from rbmrec_cli.model.scorer import UNRATED, Candidates, Users, blocks
from rbmrec_cli.recommend.tastes import Profile, Tastes

_DEPTH = SHORTLIST // 2  # the best items of a taste, which may be raised
_MARGIN = 0.01  # by which the first of them passes the item whose place it takes
_NO_SCORE = -1e9  # below any, and finite
Scores = dict[int, float]  # by item, best first


class Raised(NamedTuple):
    gain: float
    score: float  # with the gain
    feature: int


@dataclass(frozen=True, eq=False)
class CalibratedScorer(ModelScorer):
    """A model's scores, and the part "taste"."""

    plain: ModelScorer
    tastes: Tastes

    @classmethod
    def of(cls, scorer: ModelScorer, tastes: Tastes) -> "CalibratedScorer":
        own = {it.name: getattr(scorer, it.name) for it in fields(ModelScorer)}
        return cls(**own, plain=scorer, tastes=tastes)

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        lists = self.plain.rank(users, top, candidates)
        if not (raised := self.raised(users, include_rated=candidates.include_rated)):
            return lists
        items, scores, skipped = lists.items.copy(), lists.scores.copy(), candidates.skipped(users)
        for row, own in raised.items():
            more = np.array([*own])
            higher = np.array([it.score for it in own.values()], np.float32)
            higher[np.isin(more, skipped.indices[slice(*skipped.indptr[row : row + 2])])] = -np.inf
            if candidates.offsets is not None:
                higher += candidates.offsets[more]
            rest = np.where(np.isin(items[row], more), -np.inf, scores[row])
            both = np.append(items[row], more)[None], np.append(rest, higher)[None]
            best = Lists.ranked(*both, items.shape[1])
            items[row], scores[row] = best.items, best.scores
        return Lists(items, scores)

    def contributions(
        self, users: Users, pairs: CsrMatrix, *, include_rated: bool = False
    ) -> dict[str, Array]:
        gains, spans = np.zeros(pairs.size, np.float32), pairs.spans()
        for row, own in self.raised(users, include_rated=include_rated).items():
            items = pairs.indices[spans[row]].tolist()
            gains[spans[row]] = [own[it].gain if it in own else 0 for it in items]
        parts = self.plain.contributions(users, pairs, include_rated=include_rated)
        return parts | {"taste": gains}

    def taste_names(self, user: Users, items: Array, *, include_rated: bool) -> list[str]:
        """Return the taste that raises each of `items` for one user, as "western (genres)"."""
        raised = self.raised(user, include_rated=include_rated).get(0, {})
        names = (self.tastes.names[raised[it].feature] if it in raised else "=" for it in items)
        return ["{1} ({0})".format(*name.split("=", 1)) for name in names]

    @cached_property
    def item_vectors(self) -> Array:
        return self.plain.item_vectors

    def raised(self, users: Users, *, include_rated: bool) -> dict[int, dict[int, Raised]]:
        """Return the items that gain, by row and item, for the rows that have any."""
        if not (profiles := self.tastes.profiles(users.histories)):
            return {}

        # One batch has each row's best items of all (None), and those of each of its tastes.
        asked = [(row, it) for row, profile in profiles.items() for it in (None, *profile.counts)]
        masks = {it: self.tastes.items_with(it) for it in {feature for _, feature in asked}}
        best: dict[tuple[int, int | None], Scores] = {}
        for block in blocks(len(asked), len(self.popularity)):
            rows, features = zip(*(own := asked[block[0] : block[-1] + 1]), strict=True)
            allowed = np.array([masks[it] for it in features])
            candidates = Candidates.among(allowed, include_rated=include_rated)
            lists = self.plain.rank(users.take(np.array(rows)), _DEPTH, candidates)
            for key, *each in zip(own, lists.items.tolist(), lists.scores.tolist(), strict=True):
                best[key] = {it: score for it, score in zip(*each, strict=True) if it != NOTHING}
        found = {
            row: _raised(profile, best[row, None], {it: best[row, it] for it in profile.counts})
            for row, profile in profiles.items()
        }
        return {row: own for row, own in found.items() if own}


def _raised(profile: Profile, of_all: Scores, of_taste: dict[int, Scores]) -> dict[int, Raised]:
    """Merge each taste's items into the others', at even steps.

    The taste that needs least help comes first, so that the later ones get their share of its
    places too.
    """
    merged = {
        item: score
        for item, score in of_all.items()
        if not any(item in own for own in of_taste.values())
    }
    weight, raised = profile.others, {}
    for feature in sorted(of_taste, key=lambda it: (-len(of_taste[it].keys() & of_all), it)):
        own, count = of_taste[feature], profile.counts[feature]
        others = sorted((score for it, score in merged.items() if it not in own), reverse=True)
        others.append(_NO_SCORE)
        places = np.arange(len(own)) + 0.5
        due = np.interp(places * weight / count - 0.5, range(len(others)), others)
        gains = (due + _MARGIN / (2 * places) - [*own.values()]).clip(0, profile.evidence)
        for (item, score), gain in zip(own.items(), gains.tolist(), strict=True):
            if gain and score + gain > merged.get(item, -np.inf):
                raised[item] = Raised(gain, score + gain, feature)
            merged[item] = max(score + gain, merged.get(item, -np.inf))
        weight += count
    return raised
