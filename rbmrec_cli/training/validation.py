"""Scores on the validation part, for stopping and for the table of epochs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.rbm.machine import Visibles, Weights
from rbmrec_cli.rbm.model import Model, ModelScorer, popularity
from rbmrec_cli.scoring import metrics
from rbmrec_cli.scoring.bias import Bias
from rbmrec_cli.scoring.evaluator import TOP, Evaluator
from rbmrec_cli.scoring.lists import Lists
from rbmrec_cli.scoring.products import Products
from rbmrec_cli.scoring.scorer import blocks
from rbmrec_cli.training.blending import fit_weights

T = TypeVar("T")
_LISTED_USERS = 3000  # whose lists are made after every epoch
_DEPTH = 40  # of those lists. The choice RBM is judged on all of it, which is steadier than ten


@dataclass(frozen=True)
class EpochScores:
    losses: dict[str, float]  # of each member alone; lower is better
    rmse: float | None  # of the blend
    ndcg: float | None


class Validation:
    """Judges a model again and again, working out only once what the weights do not affect."""

    def __init__(
        self,
        evaluator: Evaluator,
        train: Ratings,
        bias: Bias | None,
        items: Visibles | None,
        products: Products,
    ) -> None:
        self.evaluator, self.bias, self.products = evaluator, bias, products
        self._popularity, self._items = popularity(train), items
        self._listed = np.arange(
            0, len(evaluator.users), -(-len(evaluator.users) // _LISTED_USERS) or 1
        )
        self._listed_users = evaluator.users.take(self._listed)
        self._chosen, self._liked = (
            r.take(self._listed) for r in (evaluator.held_out, evaluator.relevant)
        )
        self._users: Visibles | None = None
        self._memory: dict[str, tuple[Weights | None, Any]] = {}

    def scorer(self, model: Model) -> ModelScorer:
        """The same as `model.bind(train)`."""
        hidden = self._hidden(model, "items", self._items)
        item_hidden = None if hidden is None else hidden[:, None]
        return ModelScorer(model, self._popularity, self.bias, item_hidden, self.products)

    def scores(self, model: Model, *, fit_blend: bool) -> EpochScores:
        if not len(self.evaluator.users):
            return EpochScores({}, None, None)
        scorer, truth, losses, rmse = self.scorer(model), self.evaluator.rated, {}, None
        if "users" in model.members and self._users is None:
            self._users = scorer.visibles(self.evaluator.users)
        tastes = scorer.tastes(self.evaluator.users, self._hidden(model, "users", self._users))
        if tastes and truth.size:
            baseline, opinions = tastes.baseline(truth), tastes.opinions(truth)
            losses = {name: _rmse(own.ratings, truth) for name, own in opinions.items()}
            if fit_blend:
                scorer = scorer.with_blend(fit_weights(scorer, baseline, opinions, truth))
            blended = scorer.model.blend.ratings(
                baseline, opinions, self._popularity[truth.indices]
            )
            rmse = _rmse(blended.clip(tastes.scale.low, tastes.scale.high), truth)

        shortlist = self._remembered(model, "choice", lambda: self._shortlist(scorer))
        losses["choice"] = -(_ndcg(shortlist.items, self._chosen) or 0)
        likes = scorer.likes(tastes and tastes.take(self._listed), shortlist)
        lists = Lists.ranked(shortlist.items, model.blend.scores(shortlist.scores, likes), TOP)
        return EpochScores(losses, rmse, _ndcg(lists.items, self._liked))

    def _shortlist(self, scorer: ModelScorer) -> Lists:
        users, hidden = self._listed_users, scorer.choice_hidden(self._listed_users)
        return Lists.joined(
            scorer.shortlist(hidden[rows], users.histories.take(rows), _DEPTH)
            for rows in blocks(len(users), len(self._popularity))
        )

    def _hidden(self, model: Model, member: str, visibles: Visibles | None) -> Array | None:
        if visibles is None:
            return None
        rbm = model.members[member]
        return self._remembered(model, member, lambda: rbm.hidden(visibles, self.products))

    def _remembered(self, model: Model, member: str, work: Callable[[], T]) -> T:
        """A member that has stopped gives the same result every time."""
        weights = model.members[member].weights if member in model.members else None
        if member not in self._memory or self._memory[member][0] is not weights:
            self._memory[member] = weights, work()
        return self._memory[member][1]


def _rmse(predicted: Array, truth: Ratings) -> float:
    return float(np.sqrt(np.square(predicted - truth.values, dtype=float).mean()))


def _ndcg(items: Array, wanted: Ratings) -> float | None:
    each = metrics.ndcg(metrics.hits(items, wanted), wanted.lengths)
    return metrics.PerUser(each, wanted.lengths > 0).value()
