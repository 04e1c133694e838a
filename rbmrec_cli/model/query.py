"""The users to score, in each form that the members and the terms take as input."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.model.bias import Bias
from rbmrec_cli.model.blend import Blend
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.rbm import Visibles
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.model.units import Units

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Query:
    """Some users' histories. Each derived form is computed on first use, and cached."""

    users: Users
    blend: Blend
    scale: Scale | None
    units: Units | None
    bias: Bias | None
    repeats: bool
    ops: MatrixOps
    _memory: dict[str, tuple[object, Any]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def events(self) -> CsrMatrix:
        return self.users.histories

    @cached_property
    def pairs(self) -> CsrMatrix:
        """The newest event of each pair."""
        return self.events.distinct() if self.repeats else self.events

    @cached_property
    def amounts(self) -> Array:
        """(events,) how much each says about what its user would choose, whatever its age."""
        amounts = self.events.strengths * self.blend.rating_factors(self.events.values)
        return amounts if self.users.emphasis is None else amounts * self.users.emphasis

    @cached_property
    def choices(self) -> Visibles:
        """The pairs as chosen, weighing more when liked, when recent and when often repeated."""
        events, emphasis = self.events, self.users.emphasis
        factors = self.blend.rating_factors(events.values)
        weights = factors * (self.blend.recency(events) if emphasis is None else emphasis)
        if not self.repeats and events.weights is None:
            return Visibles.weighted(events, weights)
        counts = np.ones(events.size, np.float32) if events.weights is None else events.weights
        pairs = replace(events, values=weights, weights=counts).distinct()
        mean_strengths = pairs.row_sums(pairs.strengths) / pairs.lengths.clip(1)
        return Visibles.weighted(pairs, pairs.values * pairs.strengths / mean_strengths[pairs.rows])

    @cached_property
    def novelties(self) -> Array:
        """(users,) the share of an anonymous visitor's scores that each loses: 0 but for new users.

        One liked film moves the scores too little to pass the films that everyone likes, though
        its owner wants more of its kind. A dislike says nothing of what they do want.
        """
        events, emphasis, new = self.events, self.users.emphasis, self.users.indices == UNKNOWN
        if not new.any():
            return np.zeros(len(self), np.float32)
        liked = events.lengths if emphasis is None else events.row_sums(emphasis.clip(0, 1))
        shares = self.blend.short_history_novelty * new * liked / events.lengths.clip(1) ** 2
        return shares.astype(np.float32)

    @cached_property
    def ratings(self) -> Visibles:
        """The users' ratings, as the visible units of a rating RBM."""
        assert self.units and self.bias
        rated = self.pairs.rated()
        priors = self.units.priors(self.bias.predict(self._user_means, rated))
        return self.units.visibles(rated, priors)

    @cached_property
    def residuals(self) -> CsrMatrix:
        """The ratings, less the bias baseline's."""
        assert self.bias
        rated = self.pairs.rated()
        return rated.with_values(rated.values - self.bias.predict(self._user_means, rated))

    def baseline(self, pairs: CsrMatrix) -> Array:
        """Return the bias baseline's rating of each of `pairs`, which has a row per user."""
        bias, scale = self.bias, self.scale
        assert bias and scale
        ratings = partial(bias.predict, self._user_means, pairs)
        return self.once("baseline", pairs, lambda: ratings().clip(scale.low, scale.high))

    def once(self, name: str, owner: object, work: Callable[[], T]) -> T:
        """Return `work()`, cached under `name` until it is called with another `owner`."""
        if name not in self._memory or self._memory[name][0] is not owner:
            self._memory[name] = owner, work()
        return self._memory[name][1]

    @cached_property
    def _user_means(self) -> Array:
        assert self.bias
        return self.bias.users(self.pairs)
