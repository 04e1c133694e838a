"""A model is a few RBMs and their blend. Bound to an input matrix, it is a Scorer."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.rbm.blend import Blend
from rbmrec_cli.rbm.machine import Rbm, Visibles
from rbmrec_cli.rbm.tastes import Sides, Tastes, fold_in
from rbmrec_cli.rbm.units import Units
from rbmrec_cli.scoring.bias import Bias, Shrink
from rbmrec_cli.scoring.lists import Lists
from rbmrec_cli.scoring.products import Products
from rbmrec_cli.scoring.scorer import UNRATED, Candidates, PredictedRatings, Scorer, Users

SHORTLIST = 100  # items per user, the likeliest to be chosen, that P(like) then reorders


@dataclass(frozen=True, eq=False)
class Model:
    members: dict[str, Rbm]  # any of "users", "items" and "choice"
    blend: Blend
    scale: Scale | None
    units: Units | None  # of the rating members, if there are any
    shrink: Shrink  # of the bias baseline that they start from
    fold_in_decay: float
    stacks: dict[str, list[Rbm]] = field(default_factory=dict)  # further layers, by side

    @property
    def binary(self) -> bool:
        return self.units is not None and self.units.kind == "binary"

    def bind(self, inputs: Ratings, products: Products) -> "ModelScorer":
        """The scorer that knows `inputs`, a matrix of all the dataset's users, and nothing else."""
        bias = Bias.fit(inputs, self.shrink) if self.units else None
        item_hidden = None
        if self.units and bias and "items" in self.members:
            visibles = self.units.visibles(*self.units.cases(inputs, bias, over_items=True))
            item_hidden = self.members["items"].hidden(visibles, products)[:, None]
        return ModelScorer(self, popularity(inputs), bias, item_hidden, products)


def popularity(ratings: Ratings) -> Array:
    """The log odds that a user has chosen each item."""
    counts = ratings.column_counts
    return np.log((counts + 0.5) / (ratings.n_rows - counts + 0.5)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class ModelScorer(Scorer):
    model: Model
    popularity: Array
    bias: Bias | None
    item_hidden: Array | None  # (items, 1, H) of the RBM over items, which has heard everyone
    products: Products

    def predict(self, users: Users, pairs: Ratings) -> PredictedRatings | None:
        tastes = self.tastes(users)
        return self.forecast(tastes, pairs) if tastes else None

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        reorders = self.model.units is not None and self.model.blend.like_power > 0
        size = max(SHORTLIST, 2 * top) if reorders else top
        shortlist = self.shortlist(
            self.choice_hidden(users), candidates.skipped(users), size, candidates.offsets
        )
        likes = self.likes(self.tastes(users), shortlist) if reorders else None
        return Lists.ranked(shortlist.items, self.model.blend.scores(shortlist.scores, likes), top)

    def scores(self, users: Users, items: Array) -> Array:
        """(users, items): what `rank` would score each of a few items."""
        vectors, table = self.choice_hidden(users), self._choice_table[items]
        logits = vectors @ table.T + self._choice_bias[items]
        asked = Lists(np.broadcast_to(items.astype(np.int32), logits.shape), logits)
        return self.model.blend.scores(logits, self.likes(self.tastes(users), asked))

    def with_blend(self, blend: Blend) -> "ModelScorer":
        return replace(self, model=replace(self.model, blend=blend))

    # How would they rate it?

    def visibles(self, users: Users) -> Visibles:
        assert self.model.units and self.bias
        units = self.model.units
        return units.visibles(*units.cases(users.histories, self.bias, over_items=False))

    def tastes(self, users: Users, hidden: Array | None = None) -> Tastes | None:
        """`hidden` is theirs in the RBM over users, if that is known already."""
        model = self.model
        if not (model.units and model.scale and self.bias):
            return None
        sides = {}
        if rbm := model.members.get("users"):
            hidden = rbm.hidden(self.visibles(users), self.products) if hidden is None else hidden
            sides["users"] = Sides(hidden[:, None], rbm.weights.w, rbm.weights.b)
        if self.item_hidden is not None:
            sides["items"] = self._columns(users, self.item_hidden)
        means = self.bias.users(users.histories)
        return Tastes(model.units, model.scale, self.bias, means, sides, self.products)

    def forecast(self, tastes: Tastes, pairs: Ratings) -> PredictedRatings:
        blend, opinions = self.model.blend, tastes.opinions(pairs)
        ratings = blend.ratings(tastes.baseline(pairs), opinions, self.popularity[pairs.indices])
        likes = blend.likes(opinions) if self.model.binary else None
        return PredictedRatings(ratings.clip(tastes.scale.low, tastes.scale.high), likes)

    def likes(self, tastes: Tastes | None, lists: Lists) -> Array | None:
        """P(like) of each place in `lists`."""
        if tastes is None:
            return None
        likes = np.ones(lists.items.shape, np.float32)
        opinions = tastes.opinions(lists.pairs(len(self.popularity)))
        likes[lists.filled] = self.model.blend.likes(opinions)
        return likes

    def _columns(self, users: Users, item_hidden: Array) -> Sides:
        """The users' own columns of the RBM over items: as trained, or fitted for someone new."""
        weights, new = self.model.members["items"].weights, users.indices == UNKNOWN
        w, b = weights.w[users.indices.clip(0)], weights.b[users.indices.clip(0)]
        if new.any():
            visibles = self.visibles(users.take(np.flatnonzero(new)))
            fitted = fold_in(visibles, item_hidden, self.model.fold_in_decay)
            w[new, : fitted.shape[1]], b[new] = fitted, 0
        return Sides(w, item_hidden, b)

    # Would they pick it at all?

    def choice_hidden(self, users: Users) -> Array:
        """Weighted by the trust in them. With no choice RBM, popularity is all that is left."""
        blend, rbm = self.model.blend, self.model.members.get("choice")
        if rbm is None:
            return np.zeros((len(users), 1), np.float32)
        weights = blend.inputs(users.histories, users.emphasis)
        hidden = rbm.hidden(Visibles.weighted(users.histories, weights), self.products)
        return hidden * np.float32(blend.trust)

    def shortlist(
        self, hidden: Array, skip: Ratings, size: int, offsets: Array | None = None
    ) -> Lists:
        """The items with the highest log odds of being chosen."""
        bias = self._choice_bias if offsets is None else self._choice_bias + offsets
        return self.products.best(hidden, self._choice_table, bias, skip, size)

    @cached_property
    def _choice_table(self) -> Array:
        rbm = self.model.members.get("choice")
        return np.asarray(rbm.weights.w)[:, 0] if rbm else np.zeros((len(self.popularity), 1), "f4")

    @cached_property
    def _choice_bias(self) -> Array:
        rbm, blend = self.model.members.get("choice"), self.model.blend
        if rbm is None:
            return self.popularity
        own = blend.trust * np.asarray(rbm.weights.b)[:, 0]
        return own + (1 - blend.trust + blend.crowd) * self.popularity
