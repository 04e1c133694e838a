"""A check of the weights that are about to be saved, whatever update came last.

A sound member fits entries that it has learnt from at least as well as the simple baselines do.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rbmrec_cli.evaluation.metrics import mean_ndcg, rmse
from rbmrec_cli.model.blend import POPULARITY
from rbmrec_cli.model.inputs import Inputs
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.member import Member
from rbmrec_cli.model.model import Model
from rbmrec_cli.model.scorer import Candidates, Users, blocks

_USERS = 300  # whose own entries are predicted
_RMSE_RATIO, _RMSE_MARGIN = 1.2, 0.02  # to the bias baseline's; the latter as a share of the scale
_NDCG_RATIO, _DEPTH = 0.5, 40  # to popularity's


def checked(
    model: Model, earlier: Mapping[str, Member], inputs: Inputs, ops: MatrixOps
) -> tuple[Model, list[str]]:
    """The model with no unsound member in its blend, and a note on each that was.

    Such a member goes back to its `earlier` self if that is sound, and else loses its weight.
    """
    failures, notes = unsound(model, inputs, ops), []
    restored = {name: earlier[name] for name in failures if name in earlier}
    lasting = failures
    if restored:
        model = replace(model, members=model.members | restored)
        lasting = unsound(model, inputs, ops)
    for name, cause in failures.items():
        remedy = (
            "It is left out of the blend" if name in lasting else "It keeps its earlier weights"
        )
        notes.append(f"The {name} RBM's last weights are unsound: {cause}. {remedy}.")
    return _without(model, list(lasting)), notes


def unsound(model: Model, inputs: Inputs, ops: MatrixOps) -> dict[str, str]:
    """The members that fail, each with the figures."""
    scorer = replace(model, terms={}, rating_terms={}).bind(inputs, ops)
    filled = np.flatnonzero(inputs.events.lengths)
    count = len(next(blocks(min(_USERS, len(filled)), inputs.n_items)))
    query = scorer.query(Users.of(inputs.events, filled[np.arange(count) * len(filled) // count]))
    failures, truth = {}, query.pairs.rated()
    if model.raters and model.scale and truth.size:
        simple, span = rmse(query.baseline(truth), truth), model.scale.high - model.scale.low
        for name, predicted in scorer.predictions(query, truth).items():
            if (
                not (own := rmse(predicted.ratings, truth))
                <= _RMSE_RATIO * simple + _RMSE_MARGIN * span
            ):
                failures[name] = f"RMSE {own:.4f} on its own data, where `bias` has {simple:.4f}"

    def ndcg(name: str) -> float:
        logits = scorer.logits(query, {name: 1})
        lists = scorer.best(query, logits, _DEPTH, Candidates(include_rated=True))
        return mean_ndcg(lists.items, query.pairs) or 0

    for name in model.rankers:
        if not (own := ndcg(name)) >= _NDCG_RATIO * (simple := ndcg(POPULARITY)):
            failures[name] = f"nDCG {own:.4f} on its own data, where `popular` has {simple:.4f}"
    return failures


def _without(model: Model, names: list[str]) -> Model:
    def zeroed(weights: dict[str, float]) -> dict[str, float]:
        return {name: 0.0 if name in names else weight for name, weight in weights.items()}

    def ranked(weights: dict[str, float]) -> dict[str, float]:
        freed = sum(weights.get(name, 0) for name in names)
        return zeroed(weights) | {POPULARITY: weights[POPULARITY] + freed}

    blend = model.blend
    blend = replace(
        blend,
        rating_weights=zeroed(blend.rating_weights),
        popularity_slopes=zeroed(blend.popularity_slopes),
        ranking=ranked(blend.ranking),
        repeat_ranking=blend.repeat_ranking and ranked(blend.repeat_ranking),
        like_power=0.0 if model.raters and {*model.raters} <= {*names} else blend.like_power,
    )
    return replace(model, blend=blend)
