"""What the rating RBMs make of some users: the downward pass, for any pairs."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.rbm.machine import Visibles
from rbmrec_cli.rbm.units import Units
from rbmrec_cli.scoring.bias import Bias
from rbmrec_cli.scoring.products import Products


class Opinion(NamedTuple):
    ratings: Array  # the expected rating of each pair
    likes: Array  # its probability of a level from `like_from` up


class Sides(NamedTuple):
    """The two factors of W · h. In the RBM over users, h is the users'; over items, the items'."""

    users: Array  # (users, 1 or G, H)
    items: Array  # (items, G or 1, H)
    b: Array  # a row for each of whichever side holds W


@dataclass(frozen=True, eq=False)
class Tastes:
    units: Units
    scale: Scale
    bias: Bias
    user_means: Array  # from `bias.users`
    sides: dict[str, Sides]  # by member
    products: Products

    def take(self, rows: Array) -> "Tastes":
        sides = {
            name: Sides(users[rows], items, b[rows] if name == "items" else b)
            for name, (users, items, b) in self.sides.items()
        }
        return replace(self, user_means=self.user_means[rows], sides=sides)

    def baseline(self, pairs: Ratings) -> Array:
        return self.bias.predict(self.user_means, pairs).clip(self.scale.low, self.scale.high)

    def opinions(self, pairs: Ratings) -> dict[str, Opinion]:
        units, priors = self.units, self.units.priors(self.baseline(pairs))
        liked = units.values >= min(self.scale.like_from, units.values[-1])
        summaries = np.array([units.values, liked], np.float32)
        opinions = {}
        for name, (users, items, b) in self.sides.items():
            fields = self.products.pair_dots(pairs, users, items, units.features)
            own = np.repeat(b, pairs.lengths, 0) if name == "items" else b[pairs.indices]
            opinions[name] = Opinion(*summaries @ units.probabilities(priors, own, fields))
        return opinions


def fold_in(visibles: Visibles, item_hidden: Array, decay: float) -> Array:
    """(rows, F, H): a column of the RBM over items for each history that it was not trained on.

    The items' hidden units stay as they are, which leaves a ridge regression of ψ on them.
    """
    rows, features = visibles.rows, max(1, visibles.factors.shape[1] - 1)
    columns = np.zeros((rows.n_rows, features, item_hidden.shape[2]), np.float32)
    for row, span in enumerate(rows.spans()):
        h = item_hidden[rows.indices[span]][:, 0].astype(float)
        psi = visibles.factors[span, :features]
        ridge = decay * np.eye(min(h.shape))
        if len(h) < h.shape[1]:
            columns[row] = (h.T @ np.linalg.solve(h @ h.T + ridge, psi)).T
        else:
            columns[row] = np.linalg.solve(h.T @ h + ridge, h.T @ psi).T
    return columns
