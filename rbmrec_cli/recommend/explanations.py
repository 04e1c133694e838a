"""What `--explain` says: the items of a history that count most, and the counts in words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.recommend.reasons import Effects, effects
from rbmrec_cli.recommend.results import Reason, rounded

_REASONS = 3
_WORTH_SAYING = 0.1  # in log odds: the least that a term must add to be named
_PHRASES = {
    "repeats": "taken {times} before",
    "links": "often taken together with or soon after {source}",
    "trend": "taken more than usual lately",
    "lately": "taken by many lately",
}

Explanation = tuple[tuple[Reason, ...], tuple[str, ...] | None]  # `because` and `why`


@dataclass(frozen=True, eq=False)
class Explainer:
    scorer: ModelScorer
    catalogue: Catalogue
    include_rated: bool

    def explain(self, group: Sequence[Users], items: Array) -> list[Explanation]:
        """Why each of `items` has its mean score for a group, whose members are a row each."""
        if not len(items):
            return []
        found = [effects(self.scorer, it, items, include_rated=self.include_rated) for it in group]
        because = self._reasons(group, found, len(items))
        if not self.scorer.model.terms:
            return [(reasons, None) for reasons in because]
        return list(zip(because, self._phrases(group, found, items), strict=True))

    def _reasons(
        self, group: Sequence[Users], found: list[Effects], count: int
    ) -> list[tuple[Reason, ...]]:
        """An item that comes several times is one reason, with its last rating."""
        ratings: dict[int, float] = {}
        for history in (member.histories for member in group):
            ratings.update(zip(history.indices.tolist(), rounded(history.values), strict=True))
        sources, gains = _by_source(found, [it.total for it in found])

        def reason(item: int, gain: float) -> Reason:
            rating = None if np.isnan(ratings[item]) else ratings[item]
            return Reason(self.catalogue.ids[item], self.catalogue.label(item), rating, gain)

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
        weights = self.scorer.model.blend.ranking_weights(include_rated=self.include_rated)
        gains = {
            name: np.mean([it.parts[name] for it in found], axis=0)
            - np.mean([self._usual(member, name, weights[name]) for member in group])
            for name in _PHRASES
            if name in weights
        }
        taken = np.concatenate([member.histories.indices for member in group])
        if "links" in gains:
            sources, links = _by_source(found, [it.by_part["links"] for it in found])

        def phrase(name: str, at: int) -> str:
            count = int(np.count_nonzero(taken == items[at]))
            source = self.catalogue.label(sources[links[:, at].argmax()]) if name == "links" else ""
            times = {1: "once", 2: "twice"}.get(count, f"{count:,} times")
            return _PHRASES[name].format(times=times, source=source)

        def named(at: int) -> list[str]:
            strongest_first = sorted(gains, key=lambda name: -gains[name][at])
            return [name for name in strongest_first if gains[name][at] >= _WORTH_SAYING]

        return [tuple(phrase(name, at) for name in named(at)) for at in range(len(items))]

    def _usual(self, user: Users, name: str, weight: float) -> float:
        """What a term gives an item of the usual popularity, without the user's own history."""
        logits = self.scorer.logits(self.scorer.query(user), {name: weight})
        return float(np.average(logits.bias.ravel(), weights=np.exp(self.scorer.popularity)))


def _by_source(found: list[Effects], gains: list[Array]) -> tuple[list[int], Array]:
    """The items that were tried, and (those items, listed items): their mean gain over a group."""
    sources, rows = np.unique(np.concatenate([it.sources for it in found]), return_inverse=True)
    summed = np.zeros((len(sources), gains[0].shape[1]))
    np.add.at(summed, rows, np.vstack(gains) / len(found))
    return sources.tolist(), summed
