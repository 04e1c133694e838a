"""Lists of recommendations: for a block of users at a time, or one for a whole group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.model.lists import NOTHING, Lists
from rbmrec_cli.model.model import SHORTLIST, ModelScorer
from rbmrec_cli.model.scorer import Candidates, Users
from rbmrec_cli.recommend.explanations import Explainer
from rbmrec_cli.recommend.options import ListOptions
from rbmrec_cli.recommend.pages import page
from rbmrec_cli.recommend.results import DIGITS, Recommendation, rounded
from rbmrec_cli.recommend.similar import likeness

_FULL_NOVELTY = 0.9  # the share of popularity taken off at most. The rest still breaks ties
_LEAST_TRIED = 50  # items whose rating is predicted for `min_rating`, before all of them are
_POOL_PER_PLACE, _LEAST_POOL = 5, 100
_MOST_REORDERED = 1000  # the likeness of every two of them is held at once
_FULL_DIVERSITY = 0.8  # the weight of likeness at most. The rest keeps a list relevant


@dataclass(frozen=True, eq=False)
class _NotInCarts(Candidates):
    carts: CsrMatrix | None = None

    def skipped(self, users: Users) -> CsrMatrix:
        return super().skipped(users) if self.carts is None else self.carts


@dataclass(frozen=True, eq=False)
class Lister:
    scorer: ModelScorer
    dataset: Dataset
    options: ListOptions
    allowed: Array  # (items,) bool
    min_rating: float | None
    boosts: Array | None = None  # (items,) float32, added to the scores
    carts: CsrMatrix | None = None  # a row for each user, of items that are not listed

    def without(self, items: Sequence[str]) -> "Lister":
        """Return a lister that leaves out the items with these ids too, such as dislikes."""
        if not items:
            return self
        allowed, indices = self.allowed.copy(), self.dataset.catalogue.ids.find(items)
        allowed[indices[indices != UNKNOWN]] = False
        return replace(self, allowed=allowed)

    def for_carts(self, scorer: ModelScorer, carts: Sequence[Array]) -> "Lister":
        """Return a lister by `scorer`, for a row with each cart. Carts let earlier purchases in.

        They are empty for customers who have only a visit.
        """
        if not len(items := np.concatenate(carts)):
            return replace(self, scorer=scorer)
        indptr = offsets(np.array([len(cart) for cart in carts]))
        rows = CsrMatrix(indptr, items, np.zeros(len(items), np.float32), len(self.allowed))
        return replace(self, scorer=scorer, carts=rows)

    def ranked(self, users: Users) -> Lists:
        return self.page(partial(self._best, users))

    def lists(self, users: Users, ids: Sequence[str | None]) -> list[list[Recommendation]]:
        """A list for each user."""
        lists = self.ranked(users)
        bases = ["history" if length else "popular" for length in users.histories.lengths.tolist()]
        found = self._described(lists, self._ratings(users, lists), ids, bases)
        if not self.options.explain:
            return found
        return [
            self._explained(own, [users.take(np.array([row]))], lists.items[row, : len(own)])
            for row, own in enumerate(found)
        ]

    def shared_list(self, group: Sequence[Users]) -> list[Recommendation]:
        """One list, by the members' mean score, of what none of them has seen or would dislike.

        Each member is one row. An item's predicted rating is the lowest of theirs.
        """
        allowed, lowest = self.allowed.copy(), None
        if self.options.again:
            had = np.concatenate([member.histories.indices for member in group])
            allowed &= np.isin(np.arange(len(allowed)), had)
        for member in group:
            allowed[self._candidates.skipped(member).indices] = False
        if (scale := self.scorer.model.scale) and self.scorer.model.units:
            lowest = np.min([self._all_ratings(member, allowed) for member in group], axis=0)
            neutral = scale.middle if scale.middle < scale.high else (scale.low + scale.high) / 2
            allowed &= _reaches(
                lowest, neutral if self.min_rating is None else max(neutral, self.min_rating)
            )
        if not len(items := np.flatnonzero(allowed)):
            return []
        own_scores = partial(self.scorer.scores, include_rated=self._include_rated)
        scores = np.mean([own_scores(member, items)[0] for member in group], axis=0)
        scores += self._candidates.added_to(np.zeros(len(allowed), np.float32))[items]
        lists = self.page(partial(Lists.ranked, items[None], scores[None]))
        listed = lists.items[lists.filled]
        basis = "history" if any(member.histories.size for member in group) else "popular"
        ratings = None if lowest is None else lowest[listed]
        (found,) = self._described(lists, ratings, [None], [basis])
        return self._explained(found, group, listed) if self.options.explain else found

    @property
    def ranking_weights(self) -> dict[str, float]:
        return self.scorer.model.blend.ranking_weights(include_rated=self._include_rated)

    @property
    def _include_rated(self) -> bool:
        return self.options.include_rated or self.options.again or self.carts is not None

    @cached_property
    def _candidates(self) -> Candidates:
        offsets = Candidates.among(self.allowed).offsets
        candidates = _NotInCarts(offsets, self._include_rated, self.carts)
        if self.boosts is not None:
            candidates = replace(candidates, offsets=candidates.added_to(self.boosts))
        if not self.options.novelty:
            return candidates
        popularity = self.scorer.popularity
        penalties = _FULL_NOVELTY * self.options.novelty * (popularity - popularity.min())
        return replace(candidates, offsets=candidates.added_to(-penalties).astype(np.float32))

    @property
    def size(self) -> int:
        """About how many of the best items a list is chosen from."""
        end = self.options.offset + self.options.top
        return pool_size(end) if self.options.diversity else end

    def page(self, best: Callable[[int], Lists]) -> Lists:
        """Return the places that the options ask for. `best` gives the best lists of a length."""
        top, start, diversity = self.options.top, self.options.offset, self.options.diversity
        if not diversity:  # the first page is the list that `eval` scores
            return page(best, top, SHORTLIST // 2, start, start + top)

        def diverse(length: int) -> Lists:
            return diversified(self.scorer, best(pool_size(length)), length, diversity)

        step = _LEAST_POOL // _POOL_PER_PLACE
        return page(diverse, min(start + top, step), step, start, start + top)

    def _best(self, users: Users, size: int) -> Lists:
        """Each user's best items, among those whose predicted rating reaches `min_rating`."""
        rank = partial(best_of_own, self.scorer) if self.options.again else self.scorer.rank
        if (least := self.min_rating) is None:
            return rank(users, size, self._candidates)
        tried = rank(users, max(_LEAST_TRIED, 2 * size), self._candidates)
        ratings, passes = self._ratings(users, tried), tried.filled
        assert ratings is not None
        passes[tried.filled] = _reaches(ratings, least)
        best = Lists.ranked(tried.items, np.where(passes, tried.scores, -np.inf), size)
        for row in np.flatnonzero(tried.filled[:, -1] & ~best.filled[:, -1]):
            user = users.take(np.array([row]))
            passes = _reaches(self._all_ratings(user, self.allowed), least)
            added = self._candidates.added_to(np.where(passes, 0, -np.inf).astype(np.float32))
            own = rank(user, size, replace(self._candidates, offsets=added))
            best.items[row], best.scores[row] = own.items[0], own.scores[0]
        return best

    def _ratings(self, users: Users, lists: Lists) -> Array | None:
        """The predicted rating of each listed pair, if the model predicts any."""
        if lists.ratings is not None:
            return lists.ratings[lists.filled]
        predicted = self.scorer.predict(users, lists.pairs(len(self.dataset.catalogue)))
        return predicted.ratings if predicted else None

    def _all_ratings(self, user: Users, among: Array) -> Array:
        """(items,): one user's predicted rating of each item in a mask, and −∞ for the others."""
        items, ratings = np.flatnonzero(among).astype(np.int32), np.full(len(among), -np.inf)
        pairs = CsrMatrix(np.array([0, len(items)]), items, np.zeros(len(items), "f4"), len(among))
        predicted = self.scorer.predict(user, pairs)
        assert predicted
        ratings[items] = predicted.ratings
        return ratings

    def _explained(
        self, found: list[Recommendation], group: Sequence[Users], items: Array
    ) -> list[Recommendation]:
        explainer = Explainer(self.scorer, self.dataset, self._include_rated)
        explained = zip(found, explainer.explain(group, items), strict=True)
        return [replace(it, because=because, why=why) for it, (because, why) in explained]

    def _described(
        self, lists: Lists, ratings: Array | None, ids: Sequence[str | None], bases: list[str]
    ) -> list[list[Recommendation]]:
        filled, catalogue = lists.filled, self.dataset.catalogue
        items, scores = lists.items[filled].tolist(), rounded(lists.scores[filled])
        stars = [None] * len(items) if ratings is None else rounded(ratings)
        distinct = np.array([*{*items}], np.int64)
        texts = zip(
            distinct.tolist(),
            *(it.take(distinct) for it in (catalogue.ids, catalogue.titles)),
            strict=True,
        )
        names = {item: (id_, title or id_) for item, id_, title in texts}
        places, first = zip(items, scores, stars, strict=True), self.options.offset + 1
        return [
            [
                Recommendation(user, rank, *names[item], score, rating, (), basis)
                for rank, (item, score, rating) in enumerate(islice(places, length), first)
            ]
            for user, basis, length in zip(ids, bases, filled.sum(1).tolist(), strict=True)
        ]


def best_of_own(scorer: ModelScorer, users: Users, top: int, candidates: Candidates) -> Lists:
    """Return each user's `top` candidates among the items of their own history."""
    own = users.histories.distinct()
    own = own.where(~np.isin(own.keys, candidates.skipped(users).keys))
    parts = scorer.contributions(users, own, include_rated=True)
    scores = sum(parts.values(), np.zeros(own.size, np.float32))
    if candidates.offsets is not None:
        scores += candidates.offsets[own.indices]
    order = np.lexsort((own.indices, -scores, own.rows))
    places = np.arange(own.size) - own.indptr[own.rows]
    kept = (places < top) & (scores[order] > -np.inf)
    shape, at = (len(users), min(top, own.n_columns)), (own.rows[kept], places[kept])
    lists = Lists(np.full(shape, NOTHING, np.int32), np.full(shape, -np.inf, np.float32))
    lists.items[at], lists.scores[at] = own.indices[order[kept]], scores[order[kept]]
    return lists


def _reaches(ratings: Array, least: float) -> Array:
    """Compared as they are shown."""
    return ratings.astype(float).round(DIGITS) >= least


def pool_size(top: int) -> int:
    """How many of the best items a diverse list of `top` is chosen from."""
    return max(top, min(_MOST_REORDERED, max(_LEAST_POOL, _POOL_PER_PLACE * top)))


def diversified(scorer: ModelScorer, pools: Lists, top: int, diversity: float) -> Lists:
    """The first `top` of each pool, reordered so that an item loses by being like one above it.

    This is maximal marginal relevance (Carbonell and Goldstein 1998).
    """
    items, scores = pools.items.copy(), pools.scores.copy()
    for row, size in enumerate(pools.filled.sum(1).clip(max=_MOST_REORDERED).tolist()):
        if size > 1:
            pool = items[row, :size]
            similarity = likeness(scorer, pool, pool)
            order = _greedy(scores[row, :size], similarity, top, _FULL_DIVERSITY * diversity)
            items[row, : len(order)], scores[row, : len(order)] = pool[order], scores[row, order]
    return Lists(items[:, :top], scores[:, :top])


def _greedy(scores: Array, similarity: Array, top: int, weight: float) -> list[int]:
    relevance = (1 - weight) * (scores - scores.min()) / (np.ptp(scores) or 1)
    redundancy, order = np.zeros(len(scores)), []
    for _ in range(min(top, len(scores))):
        order.append(best := int(np.argmax(relevance - weight * redundancy)))
        relevance[best] = -np.inf
        redundancy = np.maximum(redundancy, similarity[best])
    return order
