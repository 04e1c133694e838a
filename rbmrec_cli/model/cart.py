"""What else goes in an order: a model's scores for a cart, with or without its customer.

    score = Σ weight · part + network(the parts, and facts of the cart and the customer)

The weights are fixed, and serve any model. The network is fitted on validation's orders.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.model import SHORTLIST, ModelScorer
from rbmrec_cli.model.orders import CHANCE, Orders, order_starts
from rbmrec_cli.model.scorer import UNRATED, Candidates, Users

# Tuned on Online Retail before October 2011, and on TaFeng before each customer's last basket.
WEIGHTS = {
    "together": 0.6,  # log(1 + the item's share of the orders like the cart / its chance share)
    "popularity": 0.6,  # the log of that chance share
    "trend": 0.2,  # log(its count of the last weeks / that of the last months)
    "features": 0.6,  # the greatest cosine of its features with a cart item's
    "cart": 0.3,  # the RBM's log odds given the cart, less its visible bias
    "customer": 0.1,  # the same, given the customer's past
    "repeats": 0.5,  # arsinh(how many of the customer's last orders held it)
}
_OWN_HALF_LIFE, _OWN_UNIT = 10, 0.5  # orders
_REORDER_GAIN = 0.4  # `repeats` counts this much more for a cart of nothing but earlier purchases
_MOST_ITEMS = 20  # the last of a cart, which are counted. The RBM takes them all
_ZERO = np.zeros(1, np.float32)
INPUTS = len(WEIGHTS) + 4  # of the network


class Evidence(NamedTuple):
    """All that bears on some carts' scores."""

    carts: CsrMatrix
    parts: dict[str, Logits]  # as in WEIGHTS, before those
    facts: Array  # (carts, 3): its size, the customer's orders, and the share bought before

    @property
    def logits(self) -> Logits:
        total = reduce(add, (part * WEIGHTS[name] for name, part in self.parts.items()))
        if not total.dots:
            return total
        # The RBM's two parts share its weights, so one product serves both.
        hidden = np.sum([it for it, _ in total.dots], axis=0)
        return replace(total, dots=((hidden, total.dots[0][1]),))


@dataclass(frozen=True, eq=False)
class CartScorer(ModelScorer):
    """Takes the end of each history as a cart, and the rest as its customer's past."""

    plain: ModelScorer
    orders: Orders
    since: Array | float  # the time at which the cart begins, for each user or for all

    @classmethod
    def of(cls, scorer: ModelScorer, orders: Orders, since: Array | float) -> "CartScorer":
        own = {it.name: getattr(scorer, it.name) for it in fields(ModelScorer)}
        return cls(**own, plain=scorer, orders=orders, since=since)

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        evidence, network = self.evidence(users), self.model.cart
        size = max(SHORTLIST, 2 * top) if network else top
        shortlist = self.best(self.query(users), evidence.logits, size, candidates).by_item()
        pairs = shortlist.pairs(len(self.popularity))
        parts = self._parts(evidence, pairs).values()
        scores = shortlist.scores + shortlist.spread(sum(parts, candidates.offsets_at(pairs)))
        return Lists.ranked(shortlist.items, scores, top)

    def contributions(
        self, users: Users, pairs: CsrMatrix, *, include_rated: bool = False
    ) -> dict[str, Array]:
        return self._parts(self.evidence(users, among=pairs.column_counts > 0), pairs)

    def _parts(self, evidence: Evidence, pairs: CsrMatrix) -> dict[str, Array]:
        inputs, network = self.inputs(evidence, pairs), self.model.cart
        parts = {name: WEIGHTS[name] * inputs[:, n] for n, name in enumerate(WEIGHTS)}
        return parts | ({"reranker": network(inputs)} if network else {})

    def usual(self, name: str) -> float:
        """Return what a part adds to an item that it has nothing to say for."""
        if name == "trend":
            return WEIGHTS[name] * np.average(self.orders.trend, weights=self.orders.chance_shares)
        return WEIGHTS[name] * np.log1p(1 / CHANCE) if name == "together" else 0.0

    def sources(self, user: Users, items: Array, name: str) -> Array:
        """Return, for each of `items`, the cart's item that alone gives most of a counted part."""
        cart = np.array(_last_items(user.histories.indices[self._in_cart(user)]))
        count = self.orders.together if name == "together" else self.orders.likeness
        alone = [count(source)[items] * (items != source) for source in cart[:, None]]
        return cart[np.argmax(alone, axis=0)]

    @cached_property
    def item_vectors(self) -> Array:
        return self.plain.item_vectors

    def evidence(self, users: Users, among: Array | bool = True) -> Evidence:
        """Gather what bears on the users' carts. It holds for the items in the mask `among`."""
        in_cart, width = self._in_cart(users), len(self.popularity)
        carts, past = (_part(users, it) for it in (in_cart, ~in_cart))
        own, orders = self._own_counts(past.histories)
        items = carts.histories
        bought = Logits(_ZERO, sparse=(own,)).at(items, self.ops) > 0
        reordered = items.row_sums(bought) / items.lengths.clip(1)
        repeats = np.arcsinh(own.values / _OWN_UNIT) * (1 + _REORDER_GAIN * reordered[own.rows])
        together, features = self._counted(items, among)
        parts = {
            "together": Logits(_ZERO, sparse=(together,)),
            "popularity": Logits(np.log(self.orders.chance_shares * width)),
            "trend": Logits(self.orders.trend),
            "features": Logits(_ZERO, sparse=(features,)),
            "cart": self._rbm(carts),
            "customer": self._rbm(past),
            "repeats": Logits(_ZERO, sparse=(own.with_values(repeats),)),
        }
        facts = np.column_stack([np.log1p(items.lengths), np.log1p(orders), reordered])
        return Evidence(items, parts, facts)

    def inputs(self, evidence: Evidence, pairs: CsrMatrix) -> Array:
        """Return (pairs, INPUTS): the parts, the facts, and the likeness to the nearest item."""
        parts = [evidence.parts[name].at(pairs, self.ops) for name in WEIGHTS]
        nearest = np.zeros(pairs.size)
        if self.model.rankers:
            for span, cart in zip(pairs.spans(), evidence.carts.spans(), strict=True):
                own = self._directions(evidence.carts.indices[cart][-_MOST_ITEMS:])
                nearest[span] = (self._directions(pairs.indices[span]) @ own.T).max(1, initial=0)
        return np.column_stack([*parts, evidence.facts[pairs.rows], nearest]).astype(np.float32)

    def _in_cart(self, users: Users) -> Array:
        histories = users.histories
        assert histories.times is not None
        return histories.times >= np.broadcast_to(self.since, len(users))[histories.rows]

    def _counted(self, carts: CsrMatrix, among: Array | bool) -> tuple[CsrMatrix, CsrMatrix]:
        """The parts `together` and `features`. Carts that are alike are counted once."""
        keys = [_last_items(carts.indices[at]) for at in carts.spans()]
        together, features = {}, {}
        for key in dict.fromkeys(keys):
            cart = np.array(key, np.int64)
            lifts = np.log1p(self.orders.together(cart) / self.orders.chance_shares)
            together[key] = _sparse(lifts * among, cart)
            features[key] = _sparse(self.orders.likeness(cart) * among, cart)
        rows = [together[key] for key in keys], [features[key] for key in keys]
        return CsrMatrix.stacked(rows[0]), CsrMatrix.stacked(rows[1])

    def _own_counts(self, past: CsrMatrix) -> tuple[CsrMatrix, Array]:
        """Each user's count of each item, fading with every order; and their number of orders."""
        starts = order_starts(past, has_dates=self.orders.observed.has_dates)
        firsts, rows = np.searchsorted(starts, past.indptr), past.rows
        ages = firsts[rows + 1] - 1 - np.arange(len(starts) - 1).repeat(np.diff(starts))
        weights = 0.5 ** (ages / _OWN_HALF_LIFE) * self.repeats
        shape = past.n_rows, past.n_columns
        return CsrMatrix.summed(rows, past.indices, weights, shape), np.diff(firsts)

    def _rbm(self, users: Users) -> Logits:
        """What the last ranker's hidden units add. It is 0 for an empty history."""
        if not (self.model.rankers and users.histories.size):
            return Logits(_ZERO)
        ((hidden, table),) = [*self.model.rankers.values()][-1].logits(self.query(users)).dots
        return Logits(_ZERO, ((hidden * (users.histories.lengths > 0)[:, None], table),))

    def _directions(self, items: Array) -> Array:
        vectors = [*self.model.rankers.values()][-1].item_vectors()[items]
        return vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-12)[:, None]


def _part(users: Users, keep: Array) -> Users:
    emphasis = None if users.emphasis is None else users.emphasis[keep]
    return replace(users, histories=users.histories.where(keep), emphasis=emphasis)


def _last_items(cart: Array) -> tuple[int, ...]:
    return (*dict.fromkeys(cart[::-1].tolist()),)[:_MOST_ITEMS]


def _sparse(values: Array, cart: Array) -> CsrMatrix:
    """One row, of the values that are not 0. An item is no evidence for itself."""
    values[cart] = 0
    items = np.flatnonzero(values != 0)
    row = offsets(np.array([len(items)]))
    return CsrMatrix(row, items.astype(np.int32), values[items].astype(np.float32), len(values))
