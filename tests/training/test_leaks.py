"""Neither the future nor the numbering of the items may reach a model."""

from dataclasses import replace

import numpy as np
import pytest

from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.model import Model
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.training import fit_reranker, soundness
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
    reranker = model.reranker
    for name in ("network", "repeat_network") if reranker else ():
        arrays |= {f"reranker {name} {n}": it for n, it in enumerate(getattr(reranker, name))}
    return arrays | {f"reranker {n}": it for n, it in (reranker.bound if reranker else {}).items()}


def differing(first, second):
    ours, theirs = known(first), known(second)
    return {name.split()[0] for name in ours if not np.array_equal(ours[name], theirs[name])}


@pytest.mark.parametrize("split", ["latest", "leave-one-out", "time", "new-users", "new-items"])
def test_another_test_part_changes_nothing_that_it_is_scored_by(shop, split, monkeypatch):
    monkeypatch.setattr(Model, "without_unused_terms", lambda model: model)
    monkeypatch.setattr(fit_reranker, "_LEAST_USERS", 5)
    monkeypatch.setattr(fit_reranker, "_LEAST_STEPS", 5)
    monkeypatch.setattr(soundness, "unsound", lambda *_: {})  # so that every member stays
    config = Config.of(members="users,items,choice,next", hidden=8, max_epochs=2, final_epochs=1)
    real = shop(split)
    other = with_another_future(real)
    ours, theirs = train(real, config), train(other, config)
    scorers = ours.model.scorer(real, Part.TEST), theirs.model.scorer(other, Part.TEST)
    assert (scorers[0].model.blend, ours.metrics) == (scorers[1].model.blend, theirs.metrics)
    assert differing(*scorers) == set()

    items = np.arange(real.ratings.n_columns)
    scores = (
        scorer.scores(Evaluator.of(dataset, Part.TEST).users, items, include_rated=True)
        for scorer, dataset in zip(scorers, (real, other), strict=True)
    )
    assert np.array_equal(*scores)
    served = differing(ours.model.scorer(real), theirs.model.scorer(other))  # which may know all
    assert served >= {
        "links",
        "cooccurrence",
        "trend",
        "repeats",
        "item_prior",
        "items",
        "popularity",
    }
    if not split.startswith("new"):  # then the weights that serve learn the test part too
        assert served >= {"users", "choice", "next", "reranker"}


def test_a_visible_bias_knows_nothing_of_its_own_period_or_a_later_one(shop):
    observed = Observed.of(shop("latest"), Part.TEST)
    events, periods = observed.events, observed.periods
    cut = len(periods.starts) // 2
    is_later = periods.of_events >= cut
    moved = np.where(is_later, (events.indices + 7) % events.n_columns, events.indices)
    other = replace(observed, events=replace(events, indices=moved))

    ours, theirs = observed.recent_logs.logs, other.recent_logs.logs
    assert np.array_equal(ours[: cut + 1], theirs[: cut + 1])
    assert not np.array_equal(ours[cut + 1], theirs[cut + 1])
    in_training = other.periods.own_logs(events.indices)[periods.of_events <= cut]
    assert np.array_equal(
        in_training, ours[periods.of_events, :, events.indices][periods.of_events <= cut]
    )


def test_renumbered_items_score_the_same_within_noise():
    """Each user takes half a shelf at once. An order by id would give their last item away."""
    rng, users = np.random.default_rng(0), np.arange(800).repeat(10)
    items = users % 3 * 20 + rng.random((800, 20)).argsort()[:, :10].ravel()

    def ndcg(items, times):
        unrated = np.full(len(items), np.nan)
        dataset = dataset_of("baskets", users, items, unrated, times, split="leave-one-out")
        config = Config.of(hidden=16, max_epochs=3, final_epochs=0)
        scorer = train(dataset, config).model.scorer(dataset, Part.TEST)
        return Evaluator.of(dataset, Part.TEST).evaluate(scorer).metrics["ndcg@10"]

    numbered, renumbered = ndcg(items, 0 * items), ndcg(rng.permutation(60)[items], 0 * items)
    ordered_by_id = ndcg(items, items)
    assert abs(numbered - renumbered) < 0.04 and ordered_by_id > numbered + 0.1
