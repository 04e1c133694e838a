"""Both engines, and the scorers' conditionals, against exact enumeration of a tiny RBM."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest
import torch

from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.problem import ChoiceCases, RatingCases, Sgd
from rbmrec_cli.model.rbm import Gain, Rbm, Visibles, Weights
from rbmrec_cli.model.units import Units
from rbmrec_cli.training.backend import Backend

HIDDEN, COLUMNS, CHAINS = 3, 4, 30_000
RATED = np.array([0, 1, 3])  # a rating RBM has no unit for column 2
NOISE = 0.03  # five standard errors of a mean over the chains
KINDS = ["ordinal-1", "ordinal-2", "softmax", "binary", "choice"]
BACKENDS = [
    pytest.param(Backend(), id="numba"),
    pytest.param(Backend("torch"), id="torch"),
    pytest.param(Backend("torch", "cuda"), id="cuda", marks=pytest.mark.gpu),
]


@dataclass
class Tiny:
    """The RBM as an energy, written without any of the package's arithmetic."""

    kind: str
    gain: float = 1.0
    shift_rounds: int = 0

    def __post_init__(self):
        name = self.kind.partition("-")[0]
        rng = np.random.default_rng(5 if name == "binary" else 1)  # one step must not mix it
        self.choice, self.centre = name == "choice", 0.0 if name == "binary" else 0.5
        if self.choice:
            self.columns, self.start = np.arange(COLUMNS), (1, 0, 0, 1)
            self.psi, self.log_prior = np.tile([[0.0], [1.0]], (COLUMNS, 1, 1)), np.zeros((4, 2))
        else:
            stars, tilt = np.array([1, 3, 3, 5, 5, 5], "f4"), name != "binary"
            features = 2 if self.kind == "ordinal-2" else 1
            self.units = Units.fit(stars, Scale.of(stars), name, features, tilt=tilt)
            self.priors = np.array([300, 500, 800] if tilt else [0, 0, 0], np.uint16)
            self.columns, self.start = RATED, (len(self.units.values) - 1, 0, 1)
            self.log_prior = self.units.log_prior[self.priors].astype(float)
            phi = self.units.phi.astype(float)
            centred = phi - (np.exp(self.log_prior) @ phi)[:, None] * tilt
            self.psi = np.dstack([centred, np.ones(self.log_prior.shape)])
        levels = self.log_prior.shape[1]
        shapes = (
            (COLUMNS, self.psi.shape[2], HIDDEN),
            (COLUMNS, 1 if self.choice else levels),
            HIDDEN,
        )
        spreads = 2.0 if name in ("choice", "binary") else 1.0, 0.4, 0.4
        self.weights = Weights(
            *(rng.normal(0, s, n).astype("f4") for s, n in zip(spreads, shapes, strict=True))
        )
        self.vs = np.array(list(product(range(levels), repeat=len(self.columns))))
        self.hs = np.array(list(product([0, 1], repeat=HIDDEN)), float)
        self.first = self.vs.tolist().index(list(self.start))
        at = np.arange(len(self.columns))
        self.x = np.zeros((len(self.vs), COLUMNS, self.psi.shape[2]))  # ψ(v), by column
        self.x[:, self.columns] = self.psi[at, self.vs]
        self.hot = np.zeros((len(self.vs), *self.weights.b.shape))  # what b multiplies
        self.hot[:, self.columns] = self.vs[..., None] if self.choice else np.eye(levels)[self.vs]
        self.bias_logits = self.log_prior[at, self.vs].sum(1)

    def log_joint(self, w, b, c):
        """(vs, hs): minus the energy."""
        x, hot, hs = map(torch.tensor, (self.x, self.hot, self.hs))
        alone = torch.tensor(self.bias_logits) + (hot * b).sum((1, 2))
        return alone[:, None] + hs @ c + torch.einsum("vig,igh->vh", x, w) @ (hs - self.centre).T

    def parameters(self):
        return [torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in self.weights]

    def joint(self):
        odds = self.log_joint(*self.parameters()).detach().exp().numpy()
        return odds / odds.sum()

    def true_gradient(self):
        parameters = self.parameters()
        log_joint = self.log_joint(*parameters)
        (log_joint[self.first].logsumexp(0) - log_joint.logsumexp((0, 1))).backward()
        return np.concatenate([parameter.grad.ravel() for parameter in parameters])

    def hidden(self):
        """(vs, H): p(h | v), with the gain."""
        drive = np.einsum("vig,igh->vh", self.x, self.weights.w)
        return 1 / (1 + np.exp(-self.weights.c - self.gain * drive))

    def after(self, k):
        """The distribution of v after k steps from the start."""
        on = self.hidden()[:, None]
        up, down = np.where(self.hs, on, 1 - on).prod(2), (self.joint() / self.joint().sum(0)).T
        if self.shift_rounds:  # tilt each p(v | h) by the number of units on, until its mean is 2
            shift, counts = np.zeros((len(down), 1)), self.vs.sum(1)
            for reach in 8 * 0.5 ** np.arange(30):
                tilted = down * np.exp(shift * counts)
                tilted /= tilted.sum(1, keepdims=True)
                shift += reach * np.sign(sum(self.start) - tilted @ counts)[:, None]
            down = tilted
        return np.linalg.matrix_power(up @ down, k)[self.first]

    def expected_statistics(self, k):
        mass, p = np.eye(len(self.vs))[self.first] - self.after(k), self.hidden()
        w = np.einsum("v,vig,vh->igh", mass, self.x, p - self.centre)
        return np.concatenate([w.ravel(), np.tensordot(mass, self.hot, 1).ravel(), mass @ p])

    def engine(self, backend, inclusion=1.0, persistent=False, velocity=None):
        on = np.flatnonzero(self.start) if self.choice else self.columns
        starts, columns = np.arange(CHAINS + 1) * len(on), np.tile(on, CHAINS).astype("i4")
        rows = CsrMatrix(starts, columns, np.ones(len(columns), "f4"), COLUMNS)
        gains = np.full(CHAINS, self.gain, "f4")
        if self.choice:
            cases = ChoiceCases(
                rows, gains, self.centre, np.full(COLUMNS, inclusion, "f4"), self.shift_rounds
            )
        else:
            levels, priors = np.tile(self.start, CHAINS).astype("u1"), np.tile(self.priors, CHAINS)
            cases = RatingCases(
                rows, gains, self.centre, self.units, levels, priors, self.units.values
            )
        groups = self.psi.shape[2] + 1
        rule = Sgd(np.full(COLUMNS, 1 / CHAINS), np.ones(groups), np.zeros(groups), 1 / CHAINS, 0)
        rule = replace(rule, persistent=persistent)
        return backend.start(cases, rule, self.weights._asdict(), velocity)

    def statistics(self, backend, k, engine=None):
        """The mean CD-k statistics, as one step of length 1 leaves them in the weights."""
        engine = engine or self.engine(backend)
        for batch in engine.batches([np.arange(CHAINS)], key=7):
            engine.update(engine.chain(batch, k))
        moved = zip(Weights(**engine.weights()), self.weights, strict=True)
        return np.concatenate([(new - old).ravel() for new, old in moved])

    def frequencies(self, backend, k):
        engine, seen = self.engine(backend), []
        batch = next(engine.batches([np.arange(CHAINS)], key=7))
        if backend.engine == "torch":
            layer = engine.visible.of

            def watched(*arguments):
                own = layer(*arguments)
                own.distance = seen.append
                return own

            engine.visible.of = watched
        found = engine.chain(batch, k)
        if backend.engine == "torch" and self.choice:
            ends = seen[0][:CHAINS, :COLUMNS].cpu().numpy().astype(int)
        elif backend.engine == "torch":
            ends = seen[0][: CHAINS * len(RATED)].cpu().numpy().reshape(CHAINS, -1)
        else:
            last, ends = found.sources % 2 == 1, np.zeros((CHAINS, COLUMNS), int)
            ends[found.sources[last] // 2, found.columns[last]] = self.choice or found.levels[last]
            ends = ends[:, self.columns]
        codes = np.ravel_multi_index(ends.T, self.vs.max(0) + 1)
        return np.bincount(codes, minlength=len(self.vs)) / CHAINS


@pytest.mark.parametrize("kind", KINDS)
def test_scoring_uses_the_conditionals_of_the_energy(kind):
    tiny = Tiny(kind)
    joint, count, (w, b, _) = tiny.joint(), len(tiny.columns), tiny.weights
    starts, columns = np.arange(len(tiny.vs) + 1) * count, np.tile(tiny.columns, len(tiny.vs))
    if tiny.choice:
        rows = CsrMatrix(starts, columns, tiny.vs.ravel().astype("f4"), COLUMNS)
        visibles = Visibles.weighted(rows, rows.values)
    else:
        rows = CsrMatrix(starts, columns, tiny.units.values[tiny.vs.ravel()], COLUMNS)
        visibles = tiny.units.visibles(rows, np.tile(tiny.priors, len(tiny.vs)))
    hidden = Rbm(tiny.weights, Gain(), tiny.centre).hidden(visibles, MatrixOps()) + tiny.centre
    assert hidden == pytest.approx(joint @ tiny.hs / joint.sum(1, keepdims=True), abs=1e-5)
    for h, given_h in zip(tiny.hs, (joint / joint.sum(0)).T, strict=True):
        exact = np.tensordot(given_h, tiny.hot, 1)[tiny.columns]
        fields = w[tiny.columns] @ (h - tiny.centre)
        if tiny.choice:
            ours = 1 / (1 + np.exp(-b - fields))
        else:
            ours = tiny.units.probabilities(tiny.priors, b[RATED], fields[:, :-1]).T
        assert ours == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", KINDS)
class TestEngines:
    def test_one_step_draws_from_the_conditionals(self, kind, backend):
        tiny = Tiny(kind)
        assert tiny.frequencies(backend, 1) == pytest.approx(tiny.after(1), abs=NOISE / 2.5)

    def test_a_long_chain_draws_from_the_model(self, kind, backend):
        tiny = Tiny(kind)
        assert tiny.frequencies(backend, 30) == pytest.approx(tiny.joint().sum(1), abs=NOISE / 2.5)

    def test_cd_k_approaches_the_true_gradient(self, kind, backend):
        tiny = Tiny(kind)
        errors = [abs(tiny.statistics(backend, k) - tiny.true_gradient()).max() for k in (1, 30)]
        assert errors[1] < NOISE < errors[0]

    @pytest.mark.parametrize(("gain", "k"), [(0.4, 1), (2.0, 3)])
    def test_at_other_gains_it_follows_the_transition_matrix(self, kind, backend, gain, k):
        exact = Tiny(kind, gain).expected_statistics(k)
        assert Tiny(kind, gain).statistics(backend, k) == pytest.approx(exact, abs=NOISE)
        assert abs(Tiny(kind).expected_statistics(k) - exact).max() > 2 * NOISE

    def test_a_persistent_chain_goes_on_where_it_stopped(self, kind, backend):
        """Its first visit is CD's, and it carries over to another engine, as on resuming."""
        tiny = Tiny(kind)
        engine = tiny.engine(backend, persistent=True)
        for key in (1, 2):
            engine.chain(next(engine.batches([np.arange(CHAINS)], key)), 2)
            chains = engine.velocity()["chains"]
            assert chains.mean(0) == pytest.approx(tiny.after(2 * key) @ tiny.hidden(), abs=NOISE)
        resumed = tiny.engine(backend, persistent=True, velocity={"chains": chains})
        exact = tiny.expected_statistics(5)
        assert tiny.statistics(backend, 1, resumed) == pytest.approx(exact, abs=NOISE)
        assert abs(tiny.expected_statistics(1) - exact).max() > NOISE


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", KINDS[:-1])
def test_an_unrated_column_gets_no_gradient(kind, backend):
    tiny = Tiny(kind)
    w, b, _ = np.split(tiny.statistics(backend, 2), np.cumsum([a.size for a in tiny.weights[:2]]))
    moved = np.hstack([w.reshape(COLUMNS, -1), b.reshape(COLUMNS, -1)]).any(1)
    assert moved.tolist() == [True, True, False, True]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("k", [1, 5])
def test_a_shifted_chain_keeps_the_length_of_its_row(backend, k):
    tiny, plain = Tiny("choice", 0.7, shift_rounds=4), Tiny("choice", 0.7)
    assert tiny.frequencies(backend, k) @ tiny.vs.sum(1) == pytest.approx(2, abs=NOISE)
    assert tiny.statistics(backend, k) == pytest.approx(tiny.expected_statistics(k), abs=NOISE)
    assert abs(plain.expected_statistics(k) - tiny.expected_statistics(k)).max() > 2 * NOISE


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_sampled_tail_leaves_the_mean_of_each_unit_exact(backend):
    tiny = Tiny("choice")
    engine, total = tiny.engine(backend, inclusion=0.4), np.zeros(COLUMNS)
    for batch in engine.batches(np.split(np.arange(CHAINS), 1000), key=7):
        found = engine.chain(batch, 1)
        if backend.engine == "torch":
            total += np.bincount(found.rows["b"].cpu(), found.sums["b"][:, 0].cpu())[:COLUMNS]
        else:
            total += np.bincount(found.columns, found.factors[:, 0], COLUMNS)
    assert total / CHAINS == pytest.approx(tiny.start - tiny.after(1) @ tiny.vs, abs=2 * NOISE)
