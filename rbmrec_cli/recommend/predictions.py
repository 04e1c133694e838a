"""A rating for any pair, from as much as is known of its user and its item."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, stable_order
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import Users, blocks
from rbmrec_cli.recommend.results import Prediction, rounded

_BASES = np.array(["mean", "item", "user", "model", "rated"])


class Predicted(NamedTuple):
    ratings: Array
    likes: Array  # P(like) if the model is binary, else NaN
    bases: Array  # what each rests on

    def results(self, users: Sequence[str | None], items: Sequence[str]) -> Iterator[Prediction]:
        """With the ids of the pairs."""
        columns = rounded(self.ratings), self.bases.tolist(), rounded(self.likes)
        for user, item, rating, basis, like in zip(users, items, *columns, strict=True):
            verdict = () if math.isnan(like) else (like >= 0.5, like)
            yield Prediction(user, item, rating, basis, *verdict)


def predict(scorer: ModelScorer, everyone: Users, users: Array, items: Array) -> Predicted:
    """For pairs of a row of `everyone` and an item's index, either of which may be UNKNOWN."""
    bias, units, scale = scorer.bias, scorer.model.units, scorer.model.scale
    assert bias and units and scale
    has_user, has_item = users != UNKNOWN, items != UNKNOWN
    values = bias.mean + np.where(has_item, bias.items[items], 0)
    likes, bases = np.full(len(users), np.nan), 2 * has_user + has_item

    order = np.flatnonzero(has_user)[stable_order(users[has_user])]
    indices, starts = np.unique(users[order], return_index=True)
    wanted = CsrMatrix(np.append(starts, len(order)), items[order], values[order], len(bias.items))
    for rows in blocks(len(indices), 1):
        people, pairs = everyone.take(indices[rows]), wanted.take(rows)
        at, known = order[wanted.positions(rows)], pairs.indices != UNKNOWN
        values[at] = bias.users(people.histories)[pairs.rows]
        at, pairs = at[known], pairs.where(known)
        forecast = scorer.predict(people, pairs)
        assert forecast
        values[at] = forecast.ratings
        if forecast.likes is not None:
            likes[at] = forecast.likes
        bases[at] += np.isin(pairs.keys, people.histories.keys)

    if scorer.model.binary:  # where only a mean is known, it is read as a mix of the two levels
        likes = np.where(np.isnan(likes), np.interp(values, units.values, [0, 1]), likes)
    return Predicted(values.clip(scale.low, scale.high), likes, _BASES[bases])
