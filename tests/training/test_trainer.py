import math
from dataclasses import replace
from unittest.mock import patch

import numba
import numpy as np
import pytest

from rbmrec_cli.baselines import methods
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.errors import DivergedError, RbmrecError
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.members import KINDS
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.training import defaults
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.trainer import Trainer, train

SMALL = {"hidden": 16, "max_epochs": 4}


def weights(trained):
    return np.concatenate(
        [a.ravel() for rbm in trained.model.members.values() for a in rbm.weights.values()]
    )


def scores(dataset, model=None, method=None):
    if method:
        scorer = methods.fit(method, dataset, Part.TEST, methods.FitOptions()).scorer
    else:
        scorer = model.scorer(dataset, Part.TEST)
    return Evaluator.of(dataset, Part.TEST).evaluate(scorer).metrics


def with_test_part_changed(dataset):
    ratings, test = dataset.ratings, dataset.parts == Part.TEST
    values = np.where(test, 6 - ratings.values, ratings.values)
    return replace(dataset, ratings=ratings.with_values(values))


@pytest.mark.parametrize("threads", [2, 3])
def test_the_same_seed_gives_the_same_weights_on_any_number_of_threads(club, threads):
    first = weights(train(club, Config.of(**SMALL)))
    numba.set_num_threads(threads)
    try:
        assert np.array_equal(weights(train(club, Config.of(**SMALL))), first)
    finally:
        numba.set_num_threads(1)


@pytest.mark.parametrize("preset", ["default", "binary", "dense", "softmax"])
def test_test_ratings_reach_neither_the_weights_nor_the_predictions(club, preset):
    config, other = Config.of(preset, **SMALL), with_test_part_changed(club)
    ours, theirs = train(club, config), train(other, config)
    assert np.array_equal(weights(ours), weights(theirs))
    assert ours.model.blend == theirs.model.blend
    first, second = (
        Evaluator.of(data, Part.TEST).predict_ratings(it.model.scorer(data, Part.TEST))[0]
        for data, it in ((club, ours), (other, theirs))
    )
    assert np.array_equal(first, second)


def test_nor_does_which_items_are_in_the_test_part(club):
    seen = club.parts < Part.TEST
    without = replace(club, ratings=club.ratings.where(seen), parts=club.parts[seen])
    config = Config.of(**SMALL)
    assert np.array_equal(weights(train(club, config)), weights(train(without, config)))


def test_refit_does_learn_from_the_test_part(club):
    config = Config.of(refit=True, **SMALL)
    ours, theirs = train(club, config), train(with_test_part_changed(club), config)
    assert not np.array_equal(weights(ours), weights(theirs))
    assert ours.metrics == theirs.metrics


def test_validation_metrics_are_from_before_the_final_pass(club):
    before, after = (train(club, Config.of(final_epochs=n, **SMALL)) for n in (0, 3))
    assert before.metrics == after.metrics
    assert not np.array_equal(weights(before), weights(after))


def test_each_member_keeps_its_best_epoch_and_stops_when_it_stalls(club):
    config = Config.of(hidden=64, weight_decay=0, choice_weight_decay=0, patience=2, max_epochs=200)
    trainer = Trainer(club, config, Backend())
    history = list(trainer.epochs())
    best = trainer.finish().best_epoch
    for name, progress in history[-1].members.items():
        assert best[name] <= progress.epoch < 200
        assert progress.kept is history[best[name] - 1].members[name].average
    assert any(best[name] < progress.epoch for name, progress in history[-1].members.items())
    last = train(club, replace(config, keep="last")).best_epoch
    assert last == {name: progress.epoch for name, progress in history[-1].members.items()}


def test_a_schedule_gives_each_k_a_share_of_the_epochs(club):
    trainer = Trainer(club, Config.of(hidden=8, epochs=6, k_schedule=[1, 3, 5]), Backend())
    assert [epoch.k for epoch in list(trainer.epochs())[-1].epochs] == [1, 1, 3, 3, 5, 5]


@pytest.mark.parametrize(("hidden", "k"), [(10, 1), (10, 25), (1000, 1), (300, 10)])
def test_any_size_trains_well_at_the_default_step(club, hidden, k):
    config = Config.of(hidden=hidden, k=k, epochs=12, keep="last")
    ours = scores(club, train(club, config).model)
    assert ours["rmse"] < scores(club, method="bias")["rmse"] - 0.035
    assert ours["ndcg@10"] > 1.4 * scores(club, method="popular")["ndcg@10"]


def test_a_large_batch_trains_well_at_the_default_step():
    dataset = dataset_of("wide", *synthetic(3000, 200, 120_000), ratios=(80, 10, 10))
    config = Config.of(members=["users"], hidden=32, batch_size=3000, epochs=12, keep="last")
    ours = scores(dataset, train(dataset, config).model)
    assert ours["rmse"] < scores(dataset, method="bias")["rmse"] - 0.01


@pytest.mark.parametrize(
    "rescale",
    [
        lambda stars, noise: (2 * stars + noise).round().clip(0, 10),
        lambda stars, noise: stars - 3,
        lambda stars, noise: 4 * (stars - 3) + noise,
        lambda stars, noise: (2 * stars + noise).round().clip(1, 10) / 2,
        lambda stars, noise: 1000 * stars,
        lambda stars, noise: (stars > 3).astype(float),
    ],
    ids=["0 to 10", "negative", "continuous", "half stars", "thousands", "thumbs"],
)
def test_defaults_follow_the_scale(rescale):
    users, items, stars = synthetic(400, 120, 12_000)
    values = rescale(stars, np.random.default_rng(0).normal(0, 0.6, len(stars)))
    dataset = dataset_of("other", users, items, values, ratios=(80, 10, 10))
    ours = scores(dataset, train(dataset, Config.of(members="users,items")).model)
    assert ours["rmse"] < 0.97 * scores(dataset, method="bias")["rmse"]


@pytest.mark.parametrize("shape", [(3000, 3000, 7000), (40, 3000, 8000), (4000, 20, 9000)])
def test_where_there_is_nothing_to_learn_it_falls_back_on_the_baselines(shape):
    """Over 40 users a lead in nDCG varies by 0.01 from draw to draw, so four draws are pooled."""
    users, items, _ = synthetic(*shape)
    leads = []
    for rng in map(np.random.default_rng, range(math.ceil(160 / shape[0]))):
        pairs = np.unique(np.stack([users, rng.permutation(items)]), axis=1)
        stars = rng.integers(1, 6, pairs.shape[1])
        dataset = dataset_of("noise", *pairs, stars, ratios=(70, 15, 15))
        ours = scores(dataset, train(dataset, Config()).model)
        assert ours["rmse"] < 1.003 * scores(dataset, method="bias")["rmse"]
        leads.append(ours["ndcg@10"] - scores(dataset, method="popular")["ndcg@10"])
    assert np.mean(leads) > -0.01


@pytest.mark.parametrize("drifts", [True, False])
def test_recent_ratings_weigh_more_only_where_that_helps(drifts):
    """Each user works through one shelf, and then, if tastes drift, through another."""
    rng, rows = np.random.default_rng(0), []
    for user in range(500):
        old, new = rng.choice(8, 2, replace=False)
        items = [*(old * 25 + rng.permutation(25)[:15]), *(new * 25 + rng.permutation(25)[:12])]
        rows += [
            (user, item, at) for at, item in enumerate(items if drifts else rng.permutation(items))
        ]
    users, items, times = np.array(rows).T
    dataset = dataset_of("dated", users, items, np.full(len(rows), np.nan), times, split="latest")
    blend = train(dataset, Config.of(members="choice", hidden=32)).model.blend
    assert (blend.half_life is not None) == drifts


def test_without_validation_the_epochs_and_the_blend_are_fixed():
    dataset = dataset_of("whole", *synthetic(100, 50, 1500), ratios=(100, 0, 0))
    trained = train(dataset, Config.of(hidden=8))
    assert set(trained.metrics.values()) == {None}
    assert len(set(trained.best_epoch.values())) == 1
    assert sum(trained.model.blend.rating_weights.values()) == pytest.approx(1)


def test_each_layer_of_a_stack_learns_the_one_below(club):
    trained = train(club, Config.of(stack=[12, 6], hidden=32, epochs=10))
    scorer = trained.model.scorer(club)
    for side, layers in trained.stack_losses.items():
        found = [scorer.activations(club.ratings, side, np.arange(5), n) for n in (1, 2, 3)]
        assert [it.shape for it in found] == [(5, 32), (5, 12), (5, 6)]
        assert layers[0][-1] < layers[0][0]
        assert scorer.activations(club.ratings, side, np.arange(100), 3).std(0).mean() > 0.05


@pytest.mark.parametrize(("flag", "setting"), [("--lr", "lr"), ("--choice-lr", "choice_lr")])
def test_divergence_names_the_step_to_lower(club, flag, setting):
    with pytest.raises(DivergedError, match=f"Lower {flag} "):
        train(club, Config.of(**{setting: 1e6}, **SMALL))


def test_sizes_follow_a_memory_budget(club):
    units = Trainer(club, Config(), Backend()).units
    starts = np.arange(3_000_001)
    events = CsrMatrix(starts, starts[1:] % 500, np.ones(3_000_000, "f4"), 500)
    inputs = Observed(events, scale=club.scale, units=units)
    settings, notes = defaults.resolve(Config(), inputs)
    assert settings.members == ("users", "choice")
    assert "over items is left out" in notes[0]
    with pytest.raises(RbmrecError, match=r"GB of memory.*Lower --hidden"):
        defaults.resolve(Config.of(hidden=10**8), inputs)


@pytest.mark.parametrize(("member", "is_noted"), [("choice", True), ("next", False)])
def test_fewer_hidden_units_are_noted_only_where_a_member_would_have_had_more(member, is_noted):
    starts = np.arange(0, 400_001, 20)
    events = CsrMatrix(starts, np.arange(400_000) % 500, np.full(400_000, np.nan, "f4"), 500)
    inputs = Observed(events)
    with patch.object(defaults, "_WEIGHT_BUDGET", 200 * 4 * KINDS[member].size(inputs)):
        _, notes = defaults.resolve(Config.of(members=member), inputs)
    assert (
        notes == ["Each RBM has 192 hidden units, to fit in memory. --hidden sets more."] * is_noted
    )


def test_few_sampled_items_shorten_the_step_and_are_noted():
    inputs = Observed.of(dataset_of("long", *synthetic(100, 600, 10_000)), Part.VALID)
    (whole, quiet), (few, notes) = (
        defaults.resolve(Config.of(members="choice", sampled_items=count), inputs)
        for count in (600, 200)
    )
    assert few.choice_lr < whole.choice_lr / 4
    assert not quiet and "--sampled-items 200 is few" in notes[0]


def test_rare_items_that_are_seldom_sampled_do_not_overshoot():
    """At a rare item's own step, its weights grow at each draw until it heads every list."""
    dataset = dataset_of("tail", *synthetic(8000, 4000, 160_000, stars=False))
    flags = {"hidden": 64, "batch_size": 400, "epochs": 12, "keep": "last", "valid_users": 500}
    sampled, whole = (
        train(dataset, Config.of(sampled_items=count, **flags)).metrics["ndcg@10"]
        for count in (280, 4000)
    )
    assert sampled > 0.9 * whole
