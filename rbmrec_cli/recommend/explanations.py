"""Why an item is on a list: take each interaction out, and see how far its score falls."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, offsets
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.matching import readable
from rbmrec_cli.model.cart import CartScorer
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.recommend.calibration import CalibratedScorer
from rbmrec_cli.recommend.results import Reason, rounded
from rbmrec_cli.recommend.similar import likeness

_REASONS = 3
_WORTH_SAYING = 0.1  # in log odds: the least that a term must add to be named
_PHRASES = {
    "repeats": "{verb} {times} before",
    "links": "often {verb} together with or soon after {source}",
    "cooccurrence": "often {verb} by the same people as {source}",
    "trend": "{verb} more than usual lately",
    "lately": "{verb} by many lately",
    "together": "often {verb} together with {source}",
    "features": "has features in common with {source}",
    "taste": "fits a taste for {source}",
}

Explanation = tuple[tuple[Reason, ...], tuple[str, ...] | None]  # `because` and `why`
_TRIED = 300  # of a longer history, only the ratings most like some listed item, ...
_NEWEST = 20  # ... and the newest
_ENTRIES = 1 << 18  # in the altered histories that are scored at once


class Effects(NamedTuple):
    """Of one user's history on the scores of some items. A part is a member, a term or P(like)."""

    parts: dict[str, Array]  # (items,): what each adds to the scores
    sources: Array  # (tried,): the item of each interaction that was taken out
    by_part: dict[str, Array]  # (tried, items): what that interaction adds to each part

    @property
    def total(self) -> Array:
        return np.sum([*self.by_part.values()], axis=0)


def effects(
    scorer: ModelScorer, user: Users, items: Array, *, include_rated: bool = False
) -> Effects:
    history = user.histories
    tried = np.arange(history.size)
    if history.size > _TRIED:
        places = np.argsort(np.argsort(-likeness(scorer, items, history.indices), axis=1), axis=1)
        places[:, -_NEWEST:] = -1
        tried = np.argsort(places.min(0), kind="stable")[: _TRIED + _NEWEST]

    def parts(users: Users) -> dict[str, Array]:
        listed = np.broadcast_to(items.astype(np.int32), (len(users), len(items)))
        pairs = Lists(listed, np.zeros(listed.shape, np.float32)).pairs(history.n_columns)
        found = scorer.contributions(users, pairs, include_rated=include_rated)
        each = {name: part.reshape(listed.shape) for name, part in found.items()}
        return defaultdict(lambda: np.zeros(listed.shape), each)  # an empty history lacks some

    groups = np.array_split(tried, -(-len(tried) * history.size // _ENTRIES) or 1)
    without, whole = [parts(_without(user, group)) for group in groups if len(group)], parts(user)
    by_part = {
        name: part - np.vstack([part[:0], *(it[name] for it in without)])
        for name, part in whole.items()
    }
    return Effects({name: it[0] for name, it in whole.items()}, history.indices[tried], by_part)


def _without(user: Users, positions: Array) -> Users:
    """A copy of the user for each position, lacking that one rating."""
    copies = user.take(np.zeros(len(positions), np.int64))
    keep = np.ones(copies.histories.size, bool)
    keep[offsets(copies.histories.lengths)[:-1] + positions] = False
    emphasis = None if copies.emphasis is None else copies.emphasis[keep]
    return Users(copies.indices, copies.histories.where(keep), emphasis, copies.query_time)


@dataclass(frozen=True, eq=False)
class Explainer:
    scorer: ModelScorer
    dataset: Dataset
    include_rated: bool

    def explain(self, group: Sequence[Users], items: Array) -> list[Explanation]:
        """Why each of `items` has its mean score for a group, whose members are a row each."""
        if not len(items):
            return []
        found = [effects(self.scorer, it, items, include_rated=self.include_rated) for it in group]
        because = self._reasons(group, found, len(items))
        is_raised = np.any(found[0].parts.get("taste", 0))
        if not (self.scorer.model.terms or isinstance(self.scorer, CartScorer) or is_raised):
            return [(reasons, None) for reasons in because]
        return list(zip(because, self._phrases(group, found, items), strict=True))

    def _reasons(
        self, group: Sequence[Users], found: list[Effects], count: int
    ) -> list[tuple[Reason, ...]]:
        """An item that comes several times is one reason, with its last rating."""
        ratings: dict[int, float] = {}
        catalogue = self.dataset.catalogue
        for history in (member.histories for member in group):
            ratings.update(zip(history.indices.tolist(), rounded(history.values), strict=True))
        sources, gains = _by_source(found, [it.total for it in found])

        def reason(item: int, gain: float) -> Reason:
            rating = None if np.isnan(ratings[item]) else ratings[item]
            return Reason(catalogue.ids[item], catalogue.label(item), rating, gain)

        best = np.argsort(-gains, axis=0, kind="stable")[:_REASONS]
        return [
            tuple(
                reason(sources[at], gain)
                for at, gain in zip(best[:, n], rounded(gains[best[:, n], n]), strict=True)
                if gain > 0
            )
            for n in range(count)
        ]

    def _phrases(
        self, group: Sequence[Users], found: list[Effects], items: Array
    ) -> list[tuple[str, ...]]:
        """The terms that raise each item, the strongest first."""
        gains = {
            name: np.mean([it.parts[name] for it in found], axis=0)
            - np.mean([self._usual(member, name) for member in group])
            for name in _PHRASES
            if name in found[0].parts
        }
        chosen = np.concatenate([member.histories.indices for member in group])
        sources = {
            name: self._sources(name, group, found, items)
            for name in gains
            if "{source}" in _PHRASES[name]
        }

        def phrase(name: str, at: int) -> str:
            count = int(np.count_nonzero(chosen == items[at]))
            source = sources[name][at] if name in sources else ""
            times = {1: "once", 2: "twice"}.get(count, f"{count:,} times")
            return _PHRASES[name].format(verb=_verb(self.dataset), times=times, source=source)

        def named(at: int) -> list[str]:
            strongest_first = sorted(gains, key=lambda name: -gains[name][at])
            return [name for name in strongest_first if gains[name][at] >= _WORTH_SAYING]

        return [tuple(phrase(name, at) for name in named(at)) for at in range(len(items))]

    def _sources(
        self, name: str, group: Sequence[Users], found: list[Effects], items: Array
    ) -> list[str]:
        """For each of `items`, the title in the history that a term owes most to, or the taste."""
        scorer = self.scorer
        if name == "taste" and isinstance(scorer, CalibratedScorer):
            return scorer.taste_names(group[0], items, include_rated=self.include_rated)
        if isinstance(scorer, CartScorer):  # two of a cart's items can stand in for each other
            best = scorer.sources(group[0], items, name)
        else:
            sources, gains = _by_source(found, [it.by_part[name] for it in found])
            best = np.array(sources)[gains.argmax(0)] if sources else items
        return [readable(self.dataset.catalogue.label(it)) for it in best.tolist()]

    def _usual(self, user: Users, name: str) -> float:
        """What a term gives an item of the usual popularity, without the user's own history."""
        if isinstance(self.scorer, CartScorer):
            return self.scorer.usual(name)
        if name == "taste":
            return 0.0
        weight = self.scorer.model.blend.ranking_weights(include_rated=self.include_rated)[name]
        logits = self.scorer.logits(self.scorer.query(user), {name: weight})
        return float(np.average(logits.bias.ravel(), weights=np.exp(self.scorer.popularity)))


def _verb(dataset: Dataset) -> str:
    """What its users do to an item. Only a log of purchases has quantities and no other events."""
    if dataset.scale:
        return "rated"
    is_sales = dataset.quantities is not None and dataset.ratings.weights is None
    return "bought" if is_sales else "chosen"


def _by_source(found: list[Effects], gains: list[Array]) -> tuple[list[int], Array]:
    """The items that were tried, and (those items, listed items): their mean gain over a group."""
    sources, rows = np.unique(np.concatenate([it.sources for it in found]), return_inverse=True)
    summed = np.zeros((len(sources), gains[0].shape[1]))
    np.add.at(summed, rows, np.vstack(gains) / len(found))
    return sources.tolist(), summed
