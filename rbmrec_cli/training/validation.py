"""Scores on the validation part, for stopping and for the table of epochs."""

from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.rbm.machine import Evidence, Rbm
from rbmrec_cli.rbm.model import Model, ModelScorer, popularity
from rbmrec_cli.scoring import metrics
from rbmrec_cli.scoring.bias import Bias
from rbmrec_cli.scoring.exam import TOP, Exam
from rbmrec_cli.scoring.lists import Lists
from rbmrec_cli.scoring.products import Products
from rbmrec_cli.scoring.scorer import blocks
from rbmrec_cli.training.blending import fit_weights

_LISTED_USERS = 2500  # whose lists are made after every epoch
_DEPTH = 40  # of those lists. The choice RBM is judged on all of it, which is steadier than ten


@dataclass(frozen=True)
class Scores:
    losses: dict[str, float]  # of each member alone; lower is better
    rmse: float | None  # of the blend
    ndcg: float | None


class Validation:
    """Judges a model again and again, working out only once what the weights do not affect."""

    def __init__(
        self,
        exam: Exam,
        train: Ratings,
        bias: Bias | None,
        items: Evidence | None,
        products: Products,
    ) -> None:
        self.exam, self.bias, self.products = exam, bias, products
        self._popularity, self._items = popularity(train), items
        self._listed = np.arange(0, len(exam.users), -(-len(exam.users) // _LISTED_USERS) or 1)
        self._listed_users = exam.users.take(self._listed)
        self._chosen, self._liked = (r.take(self._listed) for r in (exam.held_out, exam.relevant))
        self._users: Evidence | None = None
        self._item_hidden: tuple[Rbm, Array] | None = None

    def scorer(self, model: Model) -> ModelScorer:
        """The same as `model.bind(train)`."""
        rbm = model.members.get("items")
        if (
            rbm
            and self._items
            and (not self._item_hidden or self._item_hidden[0].weights is not rbm.weights)
        ):
            self._item_hidden = rbm, rbm.hidden(self._items, self.products)[:, None]
        item_hidden = self._item_hidden and self._item_hidden[1]
        return ModelScorer(model, self._popularity, self.bias, item_hidden, self.products)

    def scores(self, model: Model, *, fit_blend: bool) -> Scores:
        if not len(self.exam.users):
            return Scores({}, None, None)
        scorer, truth, losses, rmse = self.scorer(model), self.exam.rated, {}, None
        if "users" in model.members and self._users is None:
            self._users = scorer.evidence(self.exam.users)
        tastes = scorer.tastes(self.exam.users, self._users)
        if tastes and truth.size:
            baseline, opinions = tastes.baseline(truth), tastes.opinions(truth)
            losses = {name: _rmse(own.ratings, truth) for name, own in opinions.items()}
            if fit_blend:
                weights = fit_weights(model.blend.weights, baseline, opinions, truth.values)
                scorer = scorer.with_blend(replace(model.blend, weights=weights))
            blended = scorer.model.blend.ratings(baseline, opinions)
            rmse = _rmse(blended.clip(tastes.scale.low, tastes.scale.high), truth)

        users, hidden = self._listed_users, scorer.choice_hidden(self._listed_users)
        shortlist = Lists.joined(
            scorer.shortlist(hidden[rows], users.histories.take(rows), _DEPTH)
            for rows in blocks(len(users), truth.width)
        )
        losses["choice"] = -(_ndcg(shortlist.items, self._chosen) or 0)
        likes = scorer.likes(tastes and tastes.take(self._listed), shortlist)
        lists = Lists.ranked(shortlist.items, model.blend.scores(shortlist.scores, likes), TOP)
        return Scores(losses, rmse, _ndcg(lists.items, self._liked))


def _rmse(predicted: Array, truth: Ratings) -> float:
    return float(np.sqrt(np.square(predicted - truth.values, dtype=float).mean()))


def _ndcg(items: Array, wanted: Ratings) -> float | None:
    each = metrics.ndcg(metrics.hits(items, wanted), wanted.lengths)
    return metrics.Tally(each, wanted.lengths > 0).value()
