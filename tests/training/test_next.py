"""The next RBM's engines and its scorer, against its equations written out the slow way."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

from rbmrec_cli.data.csr import CsrMatrix, offsets
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.members.next import Next
from rbmrec_cli.model.model import Model
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.periods import DECAYS, OFFSET
from rbmrec_cli.model.problem import inclusion
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.training import defaults
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.fit_blend import default_blend

HIDDEN, ITEMS = 3, 7
DISTINCT = [[0, 1, 2, 3, 4], [5, 2, 0], [6], [3, 6, 1, 5]]
REPEATED = [[0, 1, 0, 3, 1], [5, 5, 2], [6], [3, 6, 4, 3]]
FEATURES = [[0], [0, 1], [], [2], [1, 2], [0, 2], [1]]
LEARNT = ("own", "t", "u", "b", "c", "g", "alpha")
NUMBA = Backend()
TORCHES = [
    pytest.param(Backend("torch"), id="torch"),
    pytest.param(Backend("torch", "cuda"), id="cuda", marks=pytest.mark.gpu),
]
engines = pytest.mark.parametrize("backend", [pytest.param(NUMBA, id="numba"), *TORCHES])
variants = pytest.mark.parametrize(
    ("features", "repeats"),
    [(False, False), (True, False), (True, True)],
    ids=["ids", "features", "repeats"],
)


def rows_of(lists, width, **more):
    columns = np.concatenate(lists).astype("i4")
    indptr = offsets(np.array([len(row) for row in lists]))
    return CsrMatrix(indptr, columns, np.ones(len(columns), "f4"), width, **more)


class Tiny:
    """Random weights, with every item a candidate and nothing dropped."""

    def __init__(self, histories=None, *, features=False, repeats=False, hidden=HIDDEN):
        rng, self.histories = np.random.default_rng(0), histories or [DISTINCT, REPEATED][repeats]
        size = sum(map(len, self.histories))
        weights = rng.uniform(0.5, 4, size).astype("f4") if repeats else None
        # Histories overlap in time, and each day is a period.
        days = np.concatenate([np.arange(len(it)) + n % 3 for n, it in enumerate(self.histories)])
        events = rows_of(self.histories, ITEMS, times=days.astype(float), weights=weights)
        x = rows_of(FEATURES, 3) if features else None
        self.observed = Observed(events, x, ordered=True, has_dates=True, repeats=repeats)
        settings, _ = defaults.resolve(Config.of(members="next", hidden=hidden), self.observed)
        problem = Next.problem(self.observed, settings)
        self.constants, self.rule = problem.constants | {"length": 2.0}, problem.rule
        self.cases = replace(
            problem.cases, inclusion=np.ones(ITEMS, "f4"), length=2.0,
            dropout=0.0, input_dropout=0.0, own_dropout=0.0,
        )  # fmt: skip
        self.weights = problem.start(rng)
        for name in LEARNT:
            self.weights[name] = rng.normal(0, 0.6, self.weights[name].shape).astype("f4")

    def parameters(self):
        return {n: torch.tensor(self.weights[n]).double().requires_grad_() for n in LEARNT}

    def rows(self, parameters):
        """W"""
        features, x = (
            self.observed.feature_weights,
            np.zeros((ITEMS, self.observed.feature_weights.n_columns)),
        )
        x[features.rows, features.indices] = features.values
        w = parameters["own"] + torch.tensor(x) @ parameters["t"]
        return self.cases.length * w / w.norm(dim=1, keepdim=True)

    def biases(self, parameters, day):
        """b(t)"""
        events, counts = self.observed.events, np.zeros((len(DECAYS), ITEMS))
        for item, then, strength in zip(
            events.indices, events.times, events.strengths, strict=True
        ):
            if then < day:
                counts[:, item] += strength * DECAYS.astype(float) ** (day - 1 - then)
        return parameters["b"] + parameters["alpha"] @ torch.tensor(np.log(OFFSET + counts))

    def drive(self, parameters, history, amounts):
        """d"""
        if not history:
            return parameters["c"]
        ages = np.arange(len(history))[::-1, None]
        memory = torch.tensor(amounts[:, None] * self.cases.decays.astype(float) ** ages)
        heard = (memory * (self.rows(parameters) + parameters["u"])[history]).sum(0)
        return parameters["c"] + parameters["g"] * heard / memory.sum(0).sqrt()

    def softmax_gradient(self):
        """Of the log likelihood of every entry, as predicted from those before it."""
        parameters, events, total = self.parameters(), self.observed.events, 0
        for history, span in zip(self.histories, events.spans(), strict=True):
            amounts = events.strengths[span]
            for at, item in enumerate(history):
                h = torch.sigmoid(self.drive(parameters, history[:at], amounts[:at]))
                b = self.biases(parameters, events.times[span][at])
                logits = b + self.rows(parameters) @ (h - 0.5)
                allowed = [i for i in range(ITEMS) if self.cases.repeats or i not in history[:at]]
                total = total + float(amounts[at]) * (logits[item] - logits[allowed].logsumexp(0))
        found = torch.autograd.grad(total, list(parameters.values()), materialize_grads=True)
        return np.concatenate([gradient.ravel() for gradient in found])

    def joint(self, history):
        """p(v, h) after a history, by enumeration: (items, 2^H), and the 2^H states."""
        parameters, hs = self.parameters(), np.array(list(product([0.0, 1.0], repeat=HIDDEN)))
        w, d = self.rows(parameters), self.drive(parameters, history, np.ones(len(history)))
        b = self.biases(parameters, self.observed.events.times[-1]).detach().numpy()
        odds = np.exp(b[:, None] + w.detach().numpy() @ (hs - 0.5).T)
        odds *= np.exp(hs @ d.detach().numpy())
        odds[history] = 0
        return odds / odds.sum(), hs

    def learnt(self, backend, k, batches, rule=None, **cases):
        engine = backend.start(replace(self.cases, **cases), rule or self.rule, self.weights, None)
        for batch in engine.batches(batches, key=7):
            engine.update(engine.chain(batch, k))
        return engine.weights()

    def statistics(self, backend, k=1, **cases):
        """Of one batch of everyone. With so large an ε, Adagrad adds them as they are."""
        plain = replace(self.rule, learning_rates=dict.fromkeys(LEARNT, 1e8), epsilon=1e16)
        learnt = self.learnt(backend, k, [np.arange(len(self.histories))], plain, **cases)
        return {name: learnt[name] - self.weights[name] for name in LEARNT}

    def last_case(self, backend, **cases):
        """The statistics of the last entry alone."""
        importance = np.eye(self.observed.events.size, dtype="f4")[-1]
        return self.statistics(backend, importance=importance, **cases)

    def served(self, histories):
        """The member, and its query of some histories on the day of the last interaction."""
        blend = default_blend(Config.of(members="next"), [], self.observed)
        model = Model({"next": Next(self.weights, self.constants)}, {}, blend, None, None, (0, 0))
        scorer = model.bind(replace(self.observed, held_back=True), MatrixOps())
        users = replace(Users.new(histories), query_time=self.observed.events.times[-1:])
        return scorer.model.members["next"], scorer.query(users)


def flat(tensors):
    return np.concatenate([tensors[name].ravel() for name in LEARNT])


@engines
def test_undamped_the_way_down_is_the_conditional_of_the_energy(backend):
    """Huge hidden biases hold h at one state, so that b's statistic is [v = v0] − p(v | h)."""
    tiny = Tiny([[3, 0, 0, 5], [4, 1, 2]], features=True)
    joint, hs = tiny.joint([4, 1])
    for h, given_h in zip(hs, (joint / joint.sum(0)).T, strict=True):
        tiny.weights["c"] = (60 * (h - 0.5)).astype("f4")
        found = np.eye(ITEMS)[2] - tiny.last_case(backend, damping=1.0)["b"]
        assert found == pytest.approx(given_h, abs=1e-4)


@engines
def test_undamped_the_way_up_is_the_conditional_of_the_energy(backend):
    """A huge visible bias ends the chain at v1, so that c's statistic is p(h | v0) − p(h | v1)."""
    joint, hs = Tiny([[4, 1, 2]], features=True).joint([4, 1])
    for end in (0, 3, 5, 6):
        tiny = Tiny([[4, 1, 2]], features=True)
        tiny.weights["b"][end] = 25
        first, last = (joint[v] @ hs / joint[v].sum() for v in (2, end))
        assert tiny.last_case(backend, damping=1.0)["c"] == pytest.approx(first - last, abs=1e-4)


@engines
@variants
def test_with_less_damping_the_update_nears_the_softmax_gradient(backend, features, repeats):
    tiny = Tiny(features=features, repeats=repeats)
    exact = tiny.softmax_gradient()
    errors = [abs(flat(tiny.statistics(backend, damping=s)) - exact).max() for s in (1, 0.1, 0.001)]
    assert errors[2] < 0.01 < errors[1] < errors[0]


@pytest.mark.parametrize("backend", TORCHES)
@pytest.mark.parametrize("k", [1, 3])
@variants
def test_the_kernels_learn_what_the_definition_does(backend, k, features, repeats):
    tiny = Tiny(features=features, repeats=repeats, hidden=37)  # more than whole vectors
    batches = [np.array(rows) for rows in ([0, 1], [2], [3, 0], [1, 2, 3])]
    cases = {"damping": 0.5, "inclusion": inclusion(np.arange(1.0, ITEMS + 1), 4)}
    ours, theirs = (tiny.learnt(it, k, batches, **cases) for it in (NUMBA, backend))
    for name, start in tiny.weights.items():
        assert ours[name] == pytest.approx(theirs[name], rel=1e-3, abs=2e-4), name
        assert not start.size or abs(ours[name] - start).max() > 2e-3, name
    other = tiny.learnt(NUMBA, 4 - k, batches, **cases)
    assert abs(flat(ours) - flat(other)).max() > 2e-3
    cases["importance"] = np.resize(np.float32([0, 2, 0, 0, 1]), tiny.cases.rows.size)
    ours, theirs = (flat(tiny.learnt(it, k, batches, **cases)) for it in (NUMBA, backend))
    assert ours == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("backend", TORCHES)
@pytest.mark.parametrize("kind", ["dropout", "input_dropout"])
def test_on_average_they_drop_inputs_alike(backend, kind):
    copies = 2000
    tiny = Tiny(DISTINCT * copies)
    tiny.weights["g"] *= 3
    ours, theirs = (flat(tiny.statistics(it, **{kind: 0.4})) / copies for it in (NUMBA, backend))
    whole = flat(tiny.statistics(NUMBA)) / copies
    assert 3 * abs(ours - theirs).max() < abs(ours - whole).max()


@engines
def test_an_item_that_plays_new_learns_through_its_features_alone(backend):
    tiny, bare = Tiny(features=True), Tiny(features=True)
    described = np.array([bool(features) for features in FEATURES])
    bare.weights["own"][described] = 0
    found, expected = tiny.statistics(backend, own_dropout=1.0), bare.statistics(backend)
    expected["own"][described] = 0
    assert flat(found) == pytest.approx(flat(expected), abs=1e-4)


@engines
@variants
def test_the_scorer_predicts_what_training_does(backend, features, repeats):
    history = [DISTINCT, REPEATED][repeats][0]
    tiny = Tiny([[6, 4, 2, 5, 1], history], features=features, repeats=repeats)
    own = tiny.observed.events.take(np.array([1]))
    past = own.where(own.ages > 0)
    member, query = tiny.served(past)
    d = tiny.drive(tiny.parameters(), history[:-1], past.strengths).detach()
    assert member.user_activations(query)[0] == pytest.approx(torch.sigmoid(d).numpy(), abs=1e-5)

    odds = np.exp(member.logits(query).at(rows_of([range(ITEMS)], ITEMS), MatrixOps()))
    odds[history[:-1]] *= repeats
    trained = np.eye(ITEMS)[history[-1]] - tiny.last_case(backend, damping=1e-5)["b"]
    assert trained == pytest.approx(odds / odds.sum(), abs=1e-4)


def test_the_scorer_hears_the_order_of_baskets_and_none_within_one():
    def hidden(items, times):
        member, query = Tiny().served(rows_of([items], ITEMS, times=np.array(times, float)))
        return member.user_activations(query)[0]

    assert hidden([0, 1, 2, 3], [1, 2, 2, 2]) == pytest.approx(hidden([0, 3, 1, 2], [1, 2, 2, 2]))
    assert abs(hidden([0, 1, 2], [1, 2, 3]) - hidden([0, 2, 1], [1, 2, 3])).max() > 0.01


def test_training_takes_each_basket_in_every_order_and_the_baskets_in_theirs():
    rows = rows_of([[0, 1, 2, 3], [4, 5]], ITEMS, times=np.array([1.0, 2, 2, 3, 3, 3]))
    cases, rng = replace(Tiny().cases, rows=rows), np.random.default_rng(0)
    orders = {tuple(cases.shuffled(rng).tolist()) for _ in range(60)}
    assert orders == {(0, *a, 3, *b) for a in [(1, 2), (2, 1)] for b in [(4, 5), (5, 4)]}


def test_candidates_are_distinct_and_come_as_often_as_their_correction_assumes():
    chances = inclusion(np.array([0, 1, 1, 2, 3, 5, 40.0]), 3)
    drawn = replace(Tiny().cases, inclusion=chances).candidates(4000, np.random.default_rng(0))
    assert np.diff(np.sort(drawn), axis=1).all()
    assert np.bincount(drawn.ravel()) / len(drawn) == pytest.approx(chances, abs=0.03)
