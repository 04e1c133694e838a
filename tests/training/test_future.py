"""What makes lists good on the future: biases that follow time, the newest data, the re-ranker."""

from dataclasses import replace

import numpy as np
import pytest

from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.model import periods
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.members.choice import Choice
from rbmrec_cli.model.members.next import Next
from rbmrec_cli.model.model import Model
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.reranker import Reranker
from rbmrec_cli.model.scorer import Candidates, Users
from rbmrec_cli.store.model_file import StoredModel, read_model, write_model
from rbmrec_cli.store.tensor_file import TensorFile
from rbmrec_cli.training import continuing, defaults, fit_reranker
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.backtest import backtest
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.fit_blend import default_blend
from rbmrec_cli.training.fit_reranker import Examples, fit_network
from rbmrec_cli.training.trainer import train

ITEMS = 60


@pytest.fixture(scope="module")
def fashions():
    """Items come and go in order of number, and users take those of their own parity."""
    rng, count = np.random.default_rng(0), 6000
    users, times = rng.integers(600, size=count), np.linspace(0, 1, count)
    items = (times * (ITEMS - 8) + rng.uniform(0, 8, count)).astype(int) // 2 * 2 + users % 2
    dataset = dataset_of(
        "fashions", users, items, np.full(count, np.nan), 1.6e9 + 3e7 * times,
        split="time", ratios=(80, 10, 10), has_dates=True, repeats=True,
    )  # fmt: skip
    return dataset, train(dataset, Config.of(hidden=16, max_epochs=4))


def next_alone(scorer, dataset):
    query = scorer.query(Users.of(dataset.ratings, np.arange(200)))
    return scorer.best(query, scorer.logits(query, {"next": 1}), 3, Candidates(None, True)).items


def test_the_next_rbm_alone_lists_what_is_taken_now_and_to_the_users_taste(fashions):
    dataset, trained = fashions
    lists = next_alone(trained.model.scorer(dataset), dataset)
    parities = np.array(dataset.users.tolist()[:200], int)[:, None] % 2 == 0
    assert (lists >= ITEMS - 12).mean() > 0.95 and (lists % 2 == parities).mean() > 0.9


def test_the_serving_weights_learn_the_newest_items_and_the_tested_ones_do_not(fashions):
    dataset, trained = fashions
    newest = dataset.before(Part.TEST).column_counts == 0
    serving, tested = (
        trained.model.scorer(dataset, before).model.members["next"].weights
        for before in (None, Part.TEST)
    )
    assert newest.any() and not tested["own"][newest].any()
    # Rows that had begun at zero would have squares so vast that they never moved again.
    assert serving["u"][newest].any() and serving["own_squares"].max() < 1e7


def test_a_file_keeps_both_sets_of_weights_and_their_rerankers(fashions, tmp_path):
    dataset, trained = fashions
    summary = {"config": {"refit": False, "final_epochs": 2}}
    scorer, path = trained.model.scorer(dataset), tmp_path / "m.safetensors"
    stored = StoredModel("m", summary, {}, dataset, scorer, trained.predictions)
    write_model(path, stored)
    read = read_model(TensorFile(path, "model"), lazy=True)
    users, items = Users.of(dataset.ratings, np.arange(20)), np.arange(ITEMS)
    found = [
        [
            it.scores(users, items, include_rated=True)
            for it in (own.scorer, own.scorer_before(Part.TEST))
        ]
        for own in (stored, read)
    ]
    assert np.array_equal(*found) and not np.allclose(*found[0])
    assert read.learnt == Part.TEST and read.model.reranker and read.model.tested.reranker


@pytest.mark.parametrize("include_rated", [False, True])
def test_a_reranked_score_is_the_sum_of_its_parts_on_any_list(fashions, include_rated):
    dataset, trained = fashions
    scorer, users = trained.model.scorer(dataset), Users.of(dataset.ratings, np.arange(20))
    for allowed in (np.ones(ITEMS, bool), np.arange(ITEMS) % 3 == 0):
        pairs = scorer.rank(users, 5, Candidates.among(allowed, include_rated=include_rated)).pairs(
            ITEMS
        )
        parts = scorer.contributions(users, pairs, include_rated=include_rated)
        assert sum(parts.values()) == pytest.approx(pairs.values, abs=1e-4)
        assert parts["reranker"].std() > 0.01


def test_an_update_keeps_the_memory_and_the_fixed_biases_of_an_older_model(fashions):
    dataset, trained = fashions
    member, observed = trained.model.members["next"], Observed.of(dataset)
    weights = {name: it for name, it in member.weights.items() if not name.startswith("alpha")}
    old = type(member)(weights, member.constants | {"half_lives": [0.7, 30.0]})
    problem = old.continued_problem(observed, defaults.resolve(Config.of(hidden=16), observed)[0])
    assert problem.constants["half_lives"] == [0.7, 30.0]
    assert problem.cases.decays[[0, -1]] == pytest.approx(0.5 ** (1 / np.array([0.7, 30])))
    assert not problem.start(np.random.default_rng(0))["alpha"].any()


def test_the_rerankers_counts_and_cosines_are_those_of_the_dense_matrices(shop):
    observed = Observed.of(shop("time"))
    events, x, width = observed.events, observed.feature_weights, observed.n_items
    model = Model(
        {}, {}, default_blend(Config(members=()), [], observed), observed.scale, None, (0, 0)
    )
    query = model.bind(observed, MatrixOps()).query(Users.of(events, np.arange(3)))
    pairs = CsrMatrix.from_coo(
        *np.divmod(np.arange(3 * width), width), np.ones(3 * width), (3, width)
    )
    found = (
        Reranker()
        .bind(observed)
        .context(query, pairs, observed.popularity, np.zeros((width, 1), "f4"), repeats=False)
    )
    after_last, _, before_last, _, cosines = found[:, -5:].T.reshape(5, 3, width)

    features, counts = np.zeros((width, x.n_columns)), np.zeros((width, width))
    features[x.rows, x.indices] = x.values
    for items, times in ((events.indices[at], events.times[at]) for at in events.spans()):
        np.add.at(counts, (items[:-1], items[1:]), np.diff(times) > 0)
    for user, span in enumerate(events.spans()[:3]):
        history = events.indices[span]
        profile = features[np.unique(history)].sum(0)
        assert cosines[user] == pytest.approx(
            features @ profile / np.linalg.norm(profile), abs=1e-5
        )
        assert np.expm1(after_last[user]) == pytest.approx(counts[history[-1]], abs=1e-3)
        assert np.expm1(before_last[user]) == pytest.approx(counts[:, history[-1]], abs=1e-3)


def test_the_rerankers_nearest_item_likes_and_absence_are_those_of_the_log(shop):
    observed = Observed.of(shop("time"))
    events, width, starts = observed.events, observed.n_items, observed.periods.starts
    blend = default_blend(Config(members=()), [], observed)
    scorer = Model({}, {}, blend, observed.scale, None, (0, 0)).bind(observed, MatrixOps())
    pairs = CsrMatrix(np.array([0, width]), np.arange(width), np.ones(width), width)
    vectors = np.random.default_rng(0).normal(size=(width, 4)).astype("f4")
    query = scorer.query(Users.of(events, np.array([3])))
    found = (
        Reranker().bind(observed).context(query, pairs, scorer.popularity, vectors, repeats=False)
    )
    likes, _, _, _, absence, nearest = found.T[len(periods.DECAYS) + 1 :][:6]

    ages = len(starts) - 1 - observed.periods.of_events
    liked = (events.values >= observed.scale.like_from) * periods.DECAYS[1] ** ages
    assert np.exp(likes) == pytest.approx(periods.OFFSET + events.column_sums(liked), rel=1e-4)
    assert np.expm1(absence) == pytest.approx(ages[events.indptr[4] - 1], abs=1e-3)
    history = query.events.indices
    assert nearest == pytest.approx((vectors @ vectors[history].T).max(1), abs=1e-5)


def test_a_backtest_judges_each_window_by_weights_that_have_not_learnt_it(fashions):
    dataset, trained = fashions
    config = Config.of(hidden=16)
    config = replace(config, **vars(defaults.resolve(config, Observed.of(dataset))[0]))
    windows = list(backtest(trained.model, dataset, config, {"next": 4}, Backend()))
    ends = [it.observed.events.times.max() for it in windows]
    assert len(windows) == 4 and ends == sorted(set(ends))
    for window, end in zip(
        windows, [*ends[1:], dataset.before(Part.VALID).times.max()], strict=True
    ):
        held_out, unseen = window.evaluator.held_out, window.observed.events.column_counts == 0
        assert window.observed.events.times.max() < held_out.times.min()
        assert held_out.times.max() == end
        own = window.scorer.model.members["next"].weights["own"]
        assert unseen[held_out.indices].any() and np.array_equal(~own.any(1), unseen)
    assert not list(backtest(trained.model, dataset, replace(config, epochs=3), {}, Backend()))


def test_a_backtest_passes_over_the_windows_before_the_first_rating(shop):
    dataset = shop("time")
    ratings, start = dataset.ratings, np.quantile(dataset.before(Part.VALID).times, 0.85)
    ratings = ratings.with_values(np.where(ratings.times > start, ratings.values, np.nan))
    trained = train(replace(dataset, ratings=ratings), Config.of(hidden=4, max_epochs=1))
    assert np.isfinite(trained.metrics["rmse"])


def test_the_choice_rbm_starts_its_final_epochs_from_the_new_popularity(fashions):
    dataset, _ = fashions
    config, rng = Config.of(members="choice", hidden=4), np.random.default_rng(0)
    before, after = Observed.of(dataset, Part.VALID), Observed.of(dataset)
    settings, _ = defaults.resolve(config, before)
    first = Choice.problem(before, settings)
    member = Choice(first.start(rng), first.constants)
    member.weights["b"][:] += 1  # as if learnt
    after = replace(after, unlearnt=dataset.parts > Part.TRAIN)
    b = member.continued_problem(after, settings).start(rng)["b"][:, 0]
    assert b == pytest.approx(after.popularity + (before.events.column_counts > 0), abs=1e-5)


def test_later_epochs_on_a_long_log_take_its_newest_share_and_all_that_is_unlearnt(
    fashions, monkeypatch
):
    observed = Observed.of(fashions[0])
    times = observed.events.times
    problem = Next.problem(observed, defaults.resolve(Config.of(hidden=4), observed)[0])

    def learnt(**changes):
        return continuing.newest(problem, replace(observed, **changes), 0.3).cases.rows.times

    monkeypatch.setattr(continuing, "_LEAST_INTERACTIONS", 1000)
    assert len(learnt()) == len(times), "the histories are short"
    monkeypatch.setattr(continuing, "_LEAST_HISTORY", 1)
    assert len(learnt(split_method="latest")) == len(times)
    assert np.array_equal(learnt(), times[times >= learnt().min()])
    assert len(learnt()) == pytest.approx(0.3 * len(times), rel=0.02)
    unlearnt = times > np.quantile(times, 0.4)
    assert np.isin(times[unlearnt], learnt(unlearnt=unlearnt)).all()
    monkeypatch.setattr(continuing, "_LEAST_INTERACTIONS", len(times) + 1)
    assert len(learnt()) == len(times)


def correction(users, strength):
    """Fit to hits that follow the blend, plus `strength` times a product that no blend can have."""
    rng = np.random.default_rng(0)
    inputs, scores = rng.normal(size=(users, 20, 3)).astype("f4"), rng.normal(size=(users, 20))
    missed = strength * np.tanh(inputs[..., 0]) * np.tanh(inputs[..., 1])
    hits = np.eye(20, dtype="f4")[(scores + missed + rng.gumbel(size=scores.shape)).argmax(1)]
    network = fit_network([Examples(inputs, scores.astype("f4"), hits)], 0)
    return network and network(inputs.reshape(-1, 3)), missed.ravel()


def test_the_reranker_learns_what_the_blend_misses_and_shrinks_on_thin_validation():
    found, missed = correction(2000, 3)
    assert np.corrcoef(found, missed)[0, 1] > 0.9
    assert correction(fit_reranker._LEAST_USERS, 3)[0].std() < 0.5 * found.std()
    assert correction(2000, 0)[0].std() < 0.1
    assert correction(fit_reranker._LEAST_USERS - 1, 3)[0] is None


def test_counts_take_memory_by_the_interactions_whatever_the_catalogue(monkeypatch):
    monkeypatch.setattr(periods, "_MOST_CELLS", 400_000)
    items = np.random.default_rng(0).integers(20_000, size=1000).astype(np.int32)
    events = CsrMatrix(np.array([0, 1000]), items, np.ones(1000, "f4"), 20_000, np.arange(1000.0))
    observed = Observed(events, ordered=True, has_dates=True, split_method="latest")
    assert len(observed.periods.starts) > 200 and observed.periods.counts.size <= events.size
    assert len(observed.recent_logs.logs) == 1
    assert len(replace(observed, held_back=True).recent_logs.logs) == 5 + 1


@pytest.mark.parametrize("split", ["time", "latest", "leave-one-out"])
def test_the_data_chooses_the_members_under_any_split_by_time_or_order(shop, split):
    observed = Observed.of(shop(split), Part.VALID)
    assert defaults.members(Config.of(), observed) == ("users", "items", "next")
