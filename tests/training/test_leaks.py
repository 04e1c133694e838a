"""Neither the future nor the numbering of the items may reach a model."""

from dataclasses import replace

import numpy as np
import pytest

from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.model import Model
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.trainer import train

MONTH = 30 * 86_400


def with_another_future(dataset):
    """Every entry of the test part has another item, rating, weight and date."""
    ratings, test = dataset.ratings, dataset.parts == Part.TEST
    if dataset.fold_in is not None:
        test &= ~dataset.fold_in
    changed = {
        "indices": (ratings.indices + 7) % (ratings.n_columns - dataset.new_items),
        "values": ratings.values % 5 + 1,
        "weights": ratings.weights + 3,
        "times": ratings.times + 5 * MONTH,
    }
    changed = {name: np.where(test, it, getattr(ratings, name)) for name, it in changed.items()}
    return replace(dataset, ratings=replace(ratings, **changed))


def known(scorer):
    """Every array that a scorer goes by."""
    arrays = {"popularity": scorer.popularity, "item biases": scorer.bias.items}
    model = scorer.model
    for name, part in (model.members | model.terms | model.rating_terms).items():
        arrays |= {f"{name} {own}": it for own, it in getattr(part, "weights", {}).items()}
        arrays |= {f"{name} {own}": it for own, it in part.bound.items()}
    return arrays


def differing(first, second):
    ours, theirs = known(first), known(second)
    return {name.split()[0] for name in ours if not np.array_equal(ours[name], theirs[name])}


@pytest.mark.parametrize("split", ["latest", "leave-one-out", "time", "new-users", "new-items"])
def test_another_test_part_changes_nothing_that_it_is_scored_by(shop, split, monkeypatch):
    monkeypatch.setattr(Model, "without_unused_terms", lambda model: model)
    config = Config.of(members="users,items,choice,next", hidden=8, max_epochs=2, final_epochs=1)
    real = shop(split)
    other = with_another_future(real)
    ours, theirs = train(real, config), train(other, config)
    assert (ours.model.blend, ours.metrics) == (theirs.model.blend, theirs.metrics)
    scorers = ours.model.scorer(real, Part.TEST), theirs.model.scorer(other, Part.TEST)
    assert differing(*scorers) == set()

    items = np.arange(real.ratings.n_columns)
    scores = (
        scorer.scores(Evaluator.of(dataset, Part.TEST).users, items, include_rated=True)
        for scorer, dataset in zip(scorers, (real, other), strict=True)
    )
    assert np.array_equal(*scores)
    served = differing(ours.model.scorer(real), theirs.model.scorer(other))  # which may know all
    assert served >= {"links", "trend", "repeats", "item_prior", "items", "popularity"}


def test_renumbered_items_score_the_same_within_noise():
    """Each user takes half a shelf at once. An order by id would give their last item away."""
    rng, users = np.random.default_rng(0), np.arange(800).repeat(10)
    items = users % 3 * 20 + rng.random((800, 20)).argsort()[:, :10].ravel()

    def ndcg(items, times):
        unrated = np.full(len(items), np.nan)
        dataset = dataset_of("baskets", users, items, unrated, times, split="leave-one-out")
        scorer = train(dataset, Config.of(hidden=16, max_epochs=3)).model.scorer(dataset, Part.TEST)
        return Evaluator.of(dataset, Part.TEST).evaluate(scorer).metrics["ndcg@10"]

    numbered, renumbered = ndcg(items, 0 * items), ndcg(rng.permutation(60)[items], 0 * items)
    ordered_by_id = ndcg(items, items)
    assert abs(numbered - renumbered) < 0.04 and ordered_by_id > numbered + 0.1
