"""Who will take an item soon: how much each user will take, and how much of that will be this.

score = log(expected interactions) + the item's own count + the lift of the items like it
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.orders import DAYS_PER_ORDER, Orders
from rbmrec_cli.model.scorer import blocks
from rbmrec_cli.recommend.results import AudienceMember, rounded

# Tuned on Online Retail before October 2011, and on TaFeng before each customer's last basket.
_HALF_LIFE, _ABSENCE_HALF_LIFE = 120, 40  # days
_OWN_UNIT, _LIFT_WEIGHT, _VOLUME_WEIGHT = 1 / 3, 0.7, -0.2
_RBM_POWER, _BUYERS_POWER = 4, 3  # of the cosines: only items that are much alike count
_PRIOR_INTERACTIONS = 10
_SOON, _WINDOWS = 30, 3  # days; and how many such spans of the past teach who comes back
_MOST_USERS = 20_000  # that teach that, or what else an item's buyers take
_NEWTON_STEPS = 20


@dataclass(frozen=True, eq=False)
class Audiences:
    """Scores every user in a few passes over the interactions, with no RBM run for any of them."""

    dataset: Dataset
    scorer: ModelScorer
    orders: Orders

    def best(self, items: Array, top: int, *, exclude_owners: bool) -> list[AudienceMember]:
        """Return the `top` users for any of `items`, leaving out those who dislike one."""
        scores, is_owner = self.scores(items)
        if exclude_owners:
            scores[is_owner] = -np.inf
        dislikers, disliked = self._dislikes
        scores[dislikers[np.isin(disliked, items) & (dislikers != UNKNOWN)]] = -np.inf
        last = -min(top, len(scores))
        near = np.flatnonzero(scores >= np.partition(scores, last)[last])  # with all that tie
        best = Lists.ranked(near[None], scores[near][None], top).pairs(len(scores))
        found = enumerate(zip(best.indices.tolist(), rounded(best.values), strict=True), 1)
        return [AudienceMember(rank, self.dataset.users[at], score) for rank, (at, score) in found]

    def scores(self, items: Array) -> tuple[Array, Array]:
        """Return each user's score for taking any of `items`, and whether they have one of them.

        Someone with no history scores −∞. Where nobody takes an item twice, its owners come last.
        """
        events, volumes = self._events, self._volumes
        is_wanted = np.zeros(events.n_columns, bool)
        is_wanted[items] = True
        at = np.flatnonzero(is_wanted[events.indices])
        owners = np.searchsorted(events.indptr, at, side="right") - 1
        own = np.bincount(owners, events.values[at], events.n_rows)
        has = np.bincount(owners, minlength=events.n_rows) > 0

        by_rbm = self._as_lift(self._alike_by_rbm(items) * ~is_wanted)
        by_buyers = self._as_lift(self._alike_by_buyers(own) * ~is_wanted)
        lifts = (by_rbm + by_buyers).astype(np.float32) / 2
        alike = events.row_sums(lifts[events.indices] * events.values)
        lift = np.log((alike + _PRIOR_INTERACTIONS) / (volumes + _PRIOR_INTERACTIONS))
        scores = self._activity + _VOLUME_WEIGHT * np.log1p(volumes) + _LIFT_WEIGHT * lift
        if self.scorer.repeats:
            scores += np.arcsinh(own / _OWN_UNIT)
        else:
            scores -= has * (np.ptp(scores) + 1)
        return np.where(events.lengths > 0, scores, -np.inf), has

    def _alike_by_rbm(self, items: Array) -> Array:
        """By the RBMs' weights, which a new item has from its features."""
        vectors = self.scorer.item_vectors
        total = np.zeros(len(vectors))
        for at in blocks(len(items), len(vectors)):
            total += ((vectors[items[at]] @ vectors.T).clip(0) ** _RBM_POWER).sum(0)
        return total

    def _alike_by_buyers(self, own: Array) -> Array:
        """By the cosine of each item's buyers with those whose counts are `own`."""
        buyers = np.flatnonzero(own)
        buyers = buyers[:: len(buyers) // _MOST_USERS + 1]
        theirs = self._events.take(buyers)
        shares = own[buyers] ** 0.5 / (self._volumes[buyers] + _PRIOR_INTERACTIONS)
        dots = theirs.column_sums(theirs.values**0.5 * shares.repeat(theirs.lengths))
        return (dots / self._norms) ** _BUYERS_POWER

    def _as_lift(self, kernel: Array) -> Array:
        """Scaled to a mean of 1 over the interactions; or 1, if it is 0 on all of them."""
        mean = kernel @ self._shares
        return kernel / mean if mean > 1e-30 else np.ones(len(kernel))

    @cached_property
    def _events(self) -> CsrMatrix:
        """The histories, with each interaction's weight by its age as its value."""
        events = self.orders.observed.events
        weights = self.orders.weights(_HALF_LIFE)
        return CsrMatrix(events.indptr, events.indices, weights, events.n_columns)

    @cached_property
    def _dislikes(self) -> tuple[Array, Array]:
        """The user and the item of each dislike."""
        dislikes = self.dataset.dislikes
        users = self.dataset.users.find(dislikes.users.tolist()).repeat(np.diff(dislikes.starts))
        return users, self.dataset.catalogue.ids.find(dislikes.items.tolist())

    @cached_property
    def _shares(self) -> Array:
        return self._events.column_sums(self._events.values) / self._volumes.sum()

    @cached_property
    def _volumes(self) -> Array:
        return self._events.row_sums(self._events.values)

    @cached_property
    def _norms(self) -> Array:
        events = self._events
        shares = (1 / (self._volumes + _PRIOR_INTERACTIONS)).astype(np.float32)
        return np.sqrt(events.column_sums(events.values * shares.repeat(events.lengths)) + 0.05)

    @cached_property
    def _activity(self) -> Array:
        """(users,): the log of how much each will take soon, over the mean.

        A Poisson regression learns this from the log's own last months, since an order of
        yesterday means a pause in one shop, and more to come in another.
        """
        ages, sizes = self.orders.by_user, np.diff(self.orders.starts)
        span = _SOON if self.orders.observed.has_dates else DAYS_PER_ORDER
        users = np.arange(0, ages.n_rows, ages.n_rows // _MOST_USERS + 1)
        sample, own_sizes, cases = ages.take(users), sizes[ages.positions(users)], []
        for window in range(1, _WINDOWS + 1):
            shifted = sample.with_values(sample.values - window * span)
            is_past = shifted.values >= 0
            past = shifted.where(is_past)
            taken = sample.row_sums(own_sizes * (~is_past & (shifted.values >= -span)))
            if (taken := taken[past.lengths > 0]).any():
                facts = _facts(past, own_sizes[is_past])[past.lengths > 0]
                cases.append((facts, taken / taken.mean()))
        return _facts(ages, sizes) @ _regression(cases)


def _facts(ages: CsrMatrix, sizes: Array) -> Array:
    """(users, 4): a constant, their recent interactions and orders, and how lately they came."""
    weights, lately = 0.5 ** (ages.values / _HALF_LIFE), np.zeros(ages.n_rows)
    lasts = ages.indptr[1:][ages.lengths > 0] - 1
    lately[ages.lengths > 0] = 0.5 ** (ages.values[lasts] / _ABSENCE_HALF_LIFE)
    counts = np.log1p(ages.row_sums(weights * sizes)), np.log(ages.row_sums(weights) + 0.2)
    return np.column_stack([np.ones(ages.n_rows), *counts, lately])


def _regression(cases: list[tuple[Array, Array]]) -> Array:
    """The weights of `_facts`, by Newton's method. With no cases, users go on as they have."""
    prior = np.array([0.0, 1, 0, 0])
    if not cases:
        return prior
    facts, taken = map(np.concatenate, zip(*cases, strict=True))
    weights = np.zeros(len(prior))
    for _ in range(_NEWTON_STEPS):
        means = np.exp(facts @ weights)
        gradient = facts.T @ (taken - means) - (weights - prior)
        step = np.linalg.solve((facts.T * means) @ facts + np.eye(len(prior)), gradient)
        weights += step / max(1, abs(step).max())
    return weights
