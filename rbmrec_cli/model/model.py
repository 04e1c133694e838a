"""A model is a few RBMs, some counts and their blend. Bound to data, it is a Scorer."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.model.bias import Bias, Shrink
from rbmrec_cli.model.blend import POPULARITY, Blend, MemberPrediction
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.members.base import Member, Ranker, Rater
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.rbm import Rbm
from rbmrec_cli.model.reranker import Network, Reranker
from rbmrec_cli.model.scorer import UNRATED, Candidates, PredictedRatings, Scorer, Users
from rbmrec_cli.model.terms.base import RankingTerm, RatingTerm
from rbmrec_cli.model.units import Units

SHORTLIST = 100  # items per user, the likeliest to be chosen, that are then reordered
# A share of the typical length is added to each item vector's: a barely trained one says little.
_LENGTH_PRIOR = 0.5


@dataclass(frozen=True, eq=False)
class Model:
    members: dict[str, Member]
    terms: dict[str, RankingTerm]
    blend: Blend
    scale: Scale | None
    units: Units | None  # of the raters, if there are any
    shrink: Shrink  # of the bias baseline that they start from
    stacks: dict[str, list[Rbm]] = field(default_factory=dict)  # further layers, by side
    rating_terms: dict[str, RatingTerm] = field(default_factory=dict)
    reranker: Reranker | None = None
    cart: Network | None = None  # corrects a cart's scores. None where the data has no orders
    # Where these weights ended by learning the test part: the model just before, for judging.
    tested: "Model | None" = None

    @property
    def binary(self) -> bool:
        return self.units is not None and self.units.kind == "binary"

    @cached_property
    def raters(self) -> dict[str, Rater]:
        return {name: it for name, it in self.members.items() if isinstance(it, Rater)}

    @cached_property
    def rankers(self) -> dict[str, Ranker]:
        members = self.members.items()
        return {name: it for name, it in members if isinstance(it, Ranker) and it.ranks}

    def with_new_items(self, observed: Observed, ops: MatrixOps) -> "Model":
        members = {name: it.with_new_items(observed, ops) for name, it in self.members.items()}
        return replace(self, members=members)

    def without_unused_terms(self) -> "Model":
        """Return the model without the terms that have no weight in the blend."""
        blend = self.blend
        weighed = blend.ranking, blend.repeat_ranking or {}, blend.rating_term_weights
        used = {name for weights in weighed for name, weight in weights.items() if weight}
        return replace(
            self,
            terms={name: it for name, it in self.terms.items() if name in used},
            rating_terms={name: it for name, it in self.rating_terms.items() if name in used},
        )

    def observed(self, dataset: Dataset, before: Part | None = None) -> Observed:
        return Observed.of(dataset, before, self.units, self.shrink)

    def scorer(
        self, dataset: Dataset, before: Part | None = None, ops: MatrixOps | None = None
    ) -> "ModelScorer":
        """Return a scorer bound to all of `dataset`, or to what comes before a part of it.

        Before a part, it has the weights that have not learnt the test part, if it keeps those.
        """
        model = self if before is None else self.tested or self
        return model.bind(self.observed(dataset, before), ops or MatrixOps())

    def bind(
        self, observed: Observed, ops: MatrixOps, counts: Array | None = None
    ) -> "ModelScorer":
        """Return a scorer that knows `observed` and no other data.

        With `counts`, those of the items in the earlier log that it is bound to, a term may keep
        what has hardly changed since.
        """
        terms = {
            name: it.bind(observed, ops) if counts is None else it.rebind(observed, ops, counts)
            for name, it in self.terms.items()
        }
        bound = replace(
            self,
            members={name: it.bind(observed, ops) for name, it in self.members.items()},
            terms=terms,
            rating_terms={n: it.bind(observed, ops) for n, it in self.rating_terms.items()},
            reranker=self.reranker and self.reranker.bind(observed),
        )
        return ModelScorer(bound, observed.popularity, observed.bias, observed.repeats, ops)


@dataclass(frozen=True, eq=False)
class ModelScorer(Scorer):
    model: Model  # its members and terms are bound
    popularity: Array
    bias: Bias | None
    repeats: bool
    ops: MatrixOps

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings | None:
        if not self.model.raters:
            return None
        query = self.query(users)
        return self.blended(query, pairs, self.predictions(query, pairs))

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        query, blend = self.query(users), self.model.blend
        include_rated = candidates.include_rated
        uses_likes = bool(self.model.raters) and blend.like_power > 0
        reorders = uses_likes or self._network(include_rated) is not None
        logits = self.logits(query, blend.ranking_weights(include_rated=include_rated))
        if query.novelties.any():
            logits += Logits(-query.novelties[:, None] * self._anonymous_scores)
        size = max(SHORTLIST, 2 * top) if reorders else top
        shortlist = self.best(query, logits, size, candidates).by_item()
        # Scored again pair by pair, so that a user's scores are the same in any batch.
        pairs = shortlist.pairs(len(self.popularity))
        parts = self._contributions(query, pairs, include_rated).values()
        scores = shortlist.scores + shortlist.spread(sum(parts, candidates.offsets_at(pairs)))
        if self.model.rating_terms or not uses_likes:  # then the ratings would not come free
            return Lists.ranked(shortlist.items, scores, top)
        predictions = self._shared_predictions(query, pairs)
        ratings = shortlist.spread(self.blended(query, pairs, predictions).ratings)
        return Lists.ranked(shortlist.items, scores, top, ratings)

    def scores(self, users: Users, items: Array, *, include_rated: bool = False) -> Array:
        """Return the score that `rank` gives each of some items, as (users, items)."""
        shape, width = (len(users), len(items)), len(self.popularity)
        wanted = Lists(np.broadcast_to(items.astype(np.int32), shape), np.zeros(shape, np.float32))
        parts = self.contributions(users, wanted.pairs(width), include_rated=include_rated)
        return sum(parts.values(), wanted.scores.ravel()).reshape(shape)

    def contributions(
        self, users: Users, pairs: CsrMatrix, *, include_rated: bool = False
    ) -> dict[str, Array]:
        """Return what each part of the blend, the re-ranker and novelty add to each score."""
        return self._contributions(self.query(users), pairs, include_rated)

    def _contributions(
        self, query: Query, pairs: CsrMatrix, include_rated: bool
    ) -> dict[str, Array]:
        parts = self.blend_parts(query, pairs, include_rated=include_rated)
        if network := self._network(include_rated):
            inputs = self.reranker_inputs(query, pairs, parts, include_rated=include_rated)
            parts["reranker"] = network(inputs)
        if query.novelties.any():
            parts["novelty"] = -query.novelties[pairs.rows] * self._anonymous_scores[pairs.indices]
        return parts

    def blend_parts(
        self, query: Query, pairs: CsrMatrix, *, include_rated: bool
    ) -> dict[str, Array]:
        """Return what each ranker, each term and P(like) add to each pair's score."""
        blend = self.model.blend
        parts = {
            name: np.float32(weight) * self._logits_at(query, pairs, name)
            for name, weight in blend.ranking_weights(include_rated=include_rated).items()
        }
        if self.model.raters and blend.like_power:
            likes = blend.likes(self._shared_predictions(query, pairs))
            parts["like"] = blend.scores(np.zeros_like(likes), likes)
        return parts

    def _logits_at(self, query: Query, pairs: CsrMatrix, name: str) -> Array:
        if name == POPULARITY:
            return self.popularity[pairs.indices]
        if name in self.model.terms:
            return self.model.terms[name].logits(query).at(pairs, self.ops)
        bias = Logits(self.model.rankers[name].logits(query).bias)
        return bias.at(pairs, self.ops) + self._personal(query, pairs, name)

    def _personal(self, query: Query, pairs: CsrMatrix, name: str) -> Array:
        """What a ranker's hidden units add to each pair's logit."""

        def work() -> Array:
            logits = self.model.rankers[name].logits(query)
            return replace(logits, bias=np.zeros(1, np.float32)).at(pairs, self.ops)

        return query.once(f"personal {name}", pairs, work)

    def reranker_inputs(
        self, query: Query, pairs: CsrMatrix, parts: dict[str, Array], *, include_rated: bool
    ) -> Array:
        """Return (pairs, n): the `blend_parts`, each ranker's hidden units' part, and context."""
        assert self.model.reranker
        rankers = list(self.model.rankers.values())
        personal = [self._personal(query, pairs, name) for name in self.model.rankers]
        vectors = (
            rankers[-1].item_vectors() if rankers else np.zeros((pairs.n_columns, 1), np.float32)
        )
        repeats = self.model.blend.weighs_repeats(include_rated=include_rated)
        context = self.model.reranker.context(
            query, pairs, self.popularity, vectors, repeats=repeats
        )
        return np.column_stack([*(parts[name] for name in sorted(parts)), *personal, context])

    def _network(self, include_rated: bool) -> Network | None:
        reranker = self.model.reranker or Reranker()
        repeats = self.model.blend.weighs_repeats(include_rated=include_rated)
        return reranker.repeat_network if repeats else reranker.network

    @cached_property
    def item_vectors(self) -> Array:
        """(items, n): their dot products say how alike items are, from −1 to 1."""
        members = self.model.members.values()
        shares = [it.similarity for it in members] if any(it.similarity for it in members) else [1]
        scaled = []
        for member, share in zip(members, shares, strict=False):
            if share:
                vectors = member.item_vectors()
                lengths = np.sqrt(np.vecdot(vectors, vectors))
                lengths = np.hypot(lengths, _LENGTH_PRIOR * lengths.mean()) + 1e-12
                scaled.append(vectors * (math.sqrt(share / sum(shares)) / lengths)[:, None])
        return np.hstack(scaled)

    def activations(self, ratings: CsrMatrix, side: str, rows: Array, layer: int = 1) -> Array:
        """Return the hidden activations of some users or items, as (rows, hidden units).

        Args:
            ratings: Every user's history.
            side: "users" or "items".
            rows: The indices of those users or items.
            layer: 1 is the first member whose rows they are, or failing that their own weights in
                the last member. Higher layers are those of the stack.
        """
        members = list(self.model.members.values())
        member = next((it for it in members if it.rows == side), members[-1])
        if side == "items":
            found = member.item_activations(rows)
        else:
            found = member.user_activations(self.query(Users.of(ratings, rows)))
        for rbm in self.model.stacks.get(side, [])[: layer - 1]:
            found = rbm.above(found)
        return found

    def with_blend(self, blend: Blend) -> "ModelScorer":
        """Return it with another blend, and so without the re-ranker, which corrects this one."""
        return replace(self, model=replace(self.model, blend=blend, reranker=None))

    def query(self, users: Users) -> Query:
        """Return the users' query. The last one is cached, for a list's ratings and reasons."""
        query = self._last_query.get("query")
        if query is None or query.users is not users:
            model = self.model
            facts = model.blend, model.scale, model.units, self.bias, self.repeats, self.ops
            self._last_query["query"] = query = Query(users, *facts)
        return query

    @cached_property
    def _last_query(self) -> dict[str, Query]:
        return {}

    # How would they rate it?

    def predictions(
        self, query: Query, pairs: CsrMatrix, rng: "np.random.Generator | None" = None
    ) -> dict[str, MemberPrediction]:
        return {name: it.predict(query, pairs, rng) for name, it in self.model.raters.items()}

    def _shared_predictions(self, query: Query, pairs: CsrMatrix) -> dict[str, MemberPrediction]:
        return query.once("predictions", pairs, lambda: self.predictions(query, pairs))

    def blended(
        self, query: Query, pairs: CsrMatrix, predictions: dict[str, MemberPrediction]
    ) -> PredictedRatings:
        blend, scale = self.model.blend, self.model.scale
        assert scale
        ratings = blend.ratings(query.baseline(pairs), predictions, self.popularity[pairs.indices])
        for name, weight in blend.rating_term_weights.items():
            if weight:
                ratings = ratings + weight * self.shifts(query, pairs, name)
        likes = blend.likes(predictions) if self.model.binary else None
        return PredictedRatings(ratings.clip(scale.low, scale.high), likes)

    def shifts(self, query: Query, pairs: CsrMatrix, name: str) -> Array:
        return query.once(name, pairs, lambda: self.model.rating_terms[name].shifts(query, pairs))

    def likes(self, query: Query, lists: Lists) -> Array | None:
        """P(like) of each place in `lists`, if the model has raters."""
        if not self.model.raters:
            return None
        predictions = self.predictions(query, lists.pairs(len(self.popularity)))
        return lists.spread(self.model.blend.likes(predictions))

    # Would they pick it at all?

    def logits(self, query: Query, weights: dict[str, float]) -> Logits:
        """The weighted sum of some rankers and terms."""
        parts: dict[str, Ranker | RankingTerm] = {**self.model.rankers, **self.model.terms}
        total = Logits(self.popularity) * weights.get(POPULARITY, 0)
        for name, weight in weights.items():
            if name != POPULARITY:
                total += parts[name].logits(query) * weight
        return total

    def best(self, query: Query, logits: Logits, size: int, candidates: Candidates) -> Lists:
        return logits.best(candidates.skipped(query.users), size, candidates.offsets, self.ops)

    @cached_property
    def _anonymous_scores(self) -> Array:
        none, items = np.empty(0, np.int32), np.arange(len(self.popularity))
        anonymous = Users.new(CsrMatrix.from_coo(none, none, none, (1, len(items))))
        return self.scores(anonymous, items)[0]
