"""`model.rbm()` and `eval --likelihood`, against the textbook's formulas and exact enumeration."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
from scipy.special import expit, logit, logsumexp

import rbmrec_cli
from rbmrec_cli import RbmrecError, Recommender
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.evaluation.likelihood import free_energy_gap, log_partition
from rbmrec_cli.model.energy import Energy, Row
from rbmrec_cli.model.scorer import Users

ITEMS, HIDDEN = 6, 3
STATES = np.array(list(product([0, 1], repeat=HIDDEN)), float)
MODELS = {
    "binary": {"preset": "binary"},
    "softmax": {"preset": "softmax"},
    "dense": {"preset": "dense"},
    "users": {"members": "users", "features": 2},
    "thumbs": {"members": "users", "units": "binary"},
    "items": {"members": "items"},
    "choice": {"members": "choice"},
}


@cache
def tiny(kind):
    """A model of three-star ratings whose weights are large, so that no shortcut comes close."""
    rng = np.random.default_rng(0)
    users, items = (rng.random((40, ITEMS)) < 0.7).nonzero()
    data = dataset_of("tiny", users, items, rng.integers(1, 4, len(users)), ratios=(70, 0, 30))
    stored = rbmrec_cli.train(data, hidden=HIDDEN, epochs=1, **MODELS[kind]).stored
    ((name, member),) = stored.model.members.items()
    weights = {n: rng.normal(0, 0.8, it.shape).astype("f4") for n, it in member.weights.items()}
    if kind == "binary":
        weights["w"][:, 1] = 0  # as it is trained: not conditioned on what is rated
    model = replace(stored.model, members={name: type(member)(weights, member.constants)})
    return Recommender(replace(stored, scorer=model.scorer(data)))


def times(v, table):
    return np.tensordot(v, table, v.ndim - 1)


def log_joint(rbm, v):
    """(rows, 2^H): minus the textbook's energy of each v with each h."""
    inputs = times(v, rbm.weights) + rbm.hidden_bias
    return times(v, rbm.visible_bias)[:, None] + inputs @ STATES.T


def every_state(rbm, columns):
    """The levels of some columns in every combination, and those as rows of v."""
    levels = np.array(list(product(range(len(rbm.levels)), repeat=len(columns))))
    v = np.zeros((len(levels), ITEMS, len(rbm.levels)))
    v[:, columns] = np.eye(len(rbm.levels))[levels]
    return levels, v[..., 1] if rbm.weights.ndim == 2 else v


@pytest.mark.parametrize("kind", ["binary", "softmax", "dense"])
def test_a_textbook_rbm_is_its_three_arrays(kind):
    rbm = tiny(kind).rbm()
    joint = log_joint(rbm, rbm.visible())
    assert rbm.free_energy() == pytest.approx(-logsumexp(joint, 1), abs=1e-4)
    hidden = np.exp(joint - logsumexp(joint, 1, keepdims=True)) @ STATES
    assert rbm.hidden() == pytest.approx(hidden, abs=1e-5)
    odds = np.exp(rbm.visible_bias + np.moveaxis(rbm.weights @ hidden.T, -1, 0))
    means = odds / (1 + odds) if odds.ndim == 2 else odds @ rbm.levels / odds.sum(2)
    assert rbm.reconstruct() == pytest.approx(means, abs=1e-4)


@pytest.mark.parametrize("kind", MODELS)
def test_any_rbm_is_a_plain_one_under_each_rows_conditions(kind):
    rbm = tiny(kind).rbm()
    v, (a, c, gain) = rbm.visible(), rbm.conditions()
    x = c + gain[:, None] * times(v, rbm.weights)
    assert rbm.hidden() == pytest.approx(expit(x), abs=1e-5)
    free = -(v * a).reshape(len(v), -1).sum(1) - np.logaddexp(0, x).sum(1) / gain
    assert rbm.free_energy() == pytest.approx(free, abs=1e-4)


@pytest.mark.parametrize("kind", MODELS)
def test_it_is_the_rbm_that_recommends(kind):
    rbm, stored = tiny(kind).rbm(), tiny(kind).stored
    ratings, (member,) = stored.dataset.ratings, stored.model.members.values()
    query = stored.scorer.query(Users.of(ratings, np.arange(ratings.n_rows)))
    if kind == "items":
        hidden, means = member.item_activations(np.arange(ITEMS)), rbm.reconstruct().T
    else:
        hidden, means = member.user_activations(query), rbm.reconstruct()
    assert rbm.hidden() == pytest.approx(hidden, abs=1e-5)
    if kind == "choice":
        assert means.sum(1) == pytest.approx(ratings.lengths, abs=1e-3)
        shifts = logit(means) - member.rbm.weights.b.T - (hidden - 0.5) @ rbm.weights.T
        assert np.ptp(shifts[ratings.lengths < ITEMS], 1).max() < 1e-3
    else:
        pairs = CsrMatrix.from_coo(*np.ones(means.shape).nonzero(), means.ravel(), means.shape)
        own = member.predict(query, pairs)
        assert means.ravel() == pytest.approx(own[len(rbm.levels) == 2], abs=1e-4)


@pytest.mark.parametrize("kind", ["users", "items", "choice"])
def test_ratings_stand_for_the_row_that_has_them(kind):
    rbm = tiny(kind).rbm(kind)
    v = rbm.visible(rbm.rows[2])[0].reshape(len(rbm.columns), -1)
    stars = 3 * v[:, 0] if kind == "choice" else v @ rbm.levels
    given = {column: it for column, it in zip(rbm.columns, stars, strict=True) if it}
    by_id, by_ratings = rbm.reconstruct([rbm.rows[2], given])
    assert by_ratings == pytest.approx(by_id, abs=0.01)
    assert rbm.hidden(given).shape == rbm.hidden({}).shape == (1, HIDDEN)


def test_a_long_chain_samples_the_model():
    rbm = tiny("binary").rbm()
    levels, v = every_state(rbm, [0, 1, 2])
    exact = np.exp(logsumexp(joint := log_joint(rbm, v), 1) - logsumexp(joint))
    rows = [dict.fromkeys(rbm.columns[:3], 1)] * 600
    samples = rbm.sample(rows, steps=5, seed=1)
    assert (samples[:, None, :3] == levels).all(2).mean(0) == pytest.approx(exact, abs=0.06)
    assert (rbm.sample(rows[:20], steps=5, seed=1) == samples[:20]).all()


@pytest.mark.parametrize("kind", ["binary", "softmax"])
def test_the_likelihoods_of_ratings_are_those_of_enumeration(kind):
    rbm, data = tiny(kind).rbm(), tiny(kind).stored.dataset
    known, held_out, singly, jointly = data.before(Part.TEST), data.part(Part.TEST), 0, 0
    v = rbm.visible().reshape(len(rbm.rows), ITEMS, -1)
    truth = v[..., 0] if kind == "binary" else v.argmax(2)

    def log_p(user, given, asked):
        levels, v = every_state(rbm, columns := [*given, *asked])
        merits, agree = logsumexp(log_joint(rbm, v), 1), levels == truth[user, columns]
        return merits[agree.all(1)][0] - logsumexp(merits[agree[:, : len(given)].all(1)])

    for user in np.flatnonzero(held_out.lengths):
        given, asked = (it.take(user[None]).indices for it in (known, held_out))
        singly += sum(log_p(user, given, [it]) for it in asked) / held_out.size
        jointly += log_p(user, given, asked) / held_out.size
    found = rbmrec_cli.evaluate(tiny(kind), likelihood=True).document["likelihood"]["users"]
    assert found["interactions"] == held_out.size
    assert found["pseudo_log_likelihood"] == pytest.approx(singly, abs=1e-5)
    assert abs(found["log_likelihood"] - jointly) < 3 * found["log_likelihood_error"] < 0.02


@pytest.mark.parametrize("kind", ["choice", "users"])
def test_with_a_gain_the_pseudo_likelihood_follows_the_free_energy(kind):
    model, data = tiny(kind), tiny(kind).stored.dataset
    known, held_out, logs = data.before(Part.TEST), data.part(Part.TEST), []
    energy = Energy.of(
        model.stored.model.members[kind], model.stored.scorer_before(Part.TEST), known
    )
    for user, item, value in zip(held_out.rows, held_out.indices, held_out.values, strict=True):
        row = energy.row(energy.cases(known), user)
        if kind == "choice":
            others, value = [(it, 1) for it in range(ITEMS) if it not in row.columns], 1
        else:
            others = [(item, it) for it in (1, 2, 3)]
        merits = {it: -energy.free_energy(row.joined(Row(*it, 0))) for it in others}
        logs.append(merits[item, value] - logsumexp([*merits.values()]))
    found = rbmrec_cli.evaluate(model, likelihood=True).document["likelihood"][kind]
    assert found["pseudo_log_likelihood"] == pytest.approx(np.mean(logs), abs=1e-4)
    assert found["log_likelihood"] is found["log_likelihood_error"] is None


def test_the_gap_is_between_rows_of_one_length():
    rbm, stored = tiny("binary").rbm(), tiny("binary").stored
    energy = Energy.of(stored.model.members["users"], stored.scorer, stored.dataset.ratings)
    row, new = Row(np.arange(3), np.full(3, 3), 0), Row(np.array([4, 5]), np.array([3, 1]), 0)
    before, after = -logsumexp(
        log_joint(rbm, np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 0, 1, 0]])), 1
    )
    assert free_energy_gap(energy, row, new) == pytest.approx((after - before, 2), abs=1e-4)


def test_the_gap_grows_as_an_rbm_overfits(club):
    def gap(epochs):
        model = rbmrec_cli.train(club, preset="softmax", hidden=32, k=1, epochs=epochs, lr=0.1)
        return rbmrec_cli.evaluate(model, likelihood=True).document["likelihood"]["users"]

    assert gap(40)["free_energy_gap"] > gap(1)["free_energy_gap"] + 0.1


def test_annealing_finds_the_partition_function_and_knows_its_error():
    rng = np.random.default_rng(0)
    a, c, w = rng.normal(size=(12, 3)), rng.normal(size=HIDDEN), rng.normal(size=(12, 3, HIDDEN))
    exact = logsumexp(STATES @ c + logsumexp(a[..., None] + w @ STATES.T, 1).sum(0))
    found, variances = np.array([log_partition(a, c, w, 40, 32, rng) for _ in range(30)]).T
    assert abs(found.mean() - exact) < 0.03
    assert 0.5 < np.sqrt(variances.mean()) / found.std() < 2
    assert np.mean([log_partition(a, c, w, 1, 32, rng)[1] for _ in range(30)]) > variances.mean()


@pytest.mark.parametrize("member", ["users", "items", "choice"])
def test_pcd_starts_as_cd_and_then_parts_from_it(club, member):
    settings = {"members": member, "hidden": 8, "epochs": 2, "final_epochs": 0}
    cd, pcd = (rbmrec_cli.train(club, method=it, **settings).epochs for it in ("cd", "pcd"))
    assert cd[0]["losses"] == pcd[0]["losses"] and cd[1]["losses"] != pcd[1]["losses"]


def test_what_has_no_answer_is_refused(cli, trained, series):
    rbm = rbmrec_cli.load().rbm()
    for call, message in [
        (lambda: rbm.hidden("nobody"), "knows no user"),
        (lambda: rbm.hidden({"1": 9}), "off this model's scale"),
        (lambda: rbm.hidden({"1": None}), "needs a rating"),
        (lambda: rbm.hidden([]), "at least one row"),
        (lambda: rbm.sample(1, steps=0), "steps must be"),
        (lambda: rbmrec_cli.load().rbm("next"), "Choose from users, items, choice"),
        (lambda: rbmrec_cli.train(series, method="pcd"), "trains only next"),
    ]:
        with pytest.raises(RbmrecError, match=message):
            call()
    assert "--final-epochs 0" in cli.error("eval", "--likelihood", "--split", "valid")
    assert "--likelihood" in cli.error("eval", "--likelihood", "--lists", "a.csv", code=2)


def test_the_next_rbm_has_a_likelihood_and_no_rows(series):
    model = rbmrec_cli.train(series, hidden=16, epochs=5)
    with pytest.raises(RbmrecError, match="conditioned on a history"):
        model.rbm()
    found = rbmrec_cli.evaluate(model, likelihood=True).document["likelihood"]["next"]
    assert 0 > found["pseudo_log_likelihood"] > 0.5 - np.log(len(series.catalogue))
    assert found["free_energy_gap"] is None


def test_python_has_what_the_commands_print(cli, trained):
    model, shown = rbmrec_cli.load(), cli.json("models", "show", "first")
    assert [model.metrics, model.config, model.epochs] == [
        shown[it] for it in ("metrics", "config", "epochs")
    ]
    assert rbmrec_cli.models(sort="rmse") == cli.json("models", "list", "--sort", "rmse")["models"]
