"""How likely each RBM finds the held-out interactions, given the earlier ones of their rows.

Every figure is in nats for each interaction.
"""

import math
from itertools import pairwise

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.evaluation.evaluator import users_before
from rbmrec_cli.model.energy import Energy, Row, draw, log_softmax, softplus
from rbmrec_cli.model.members.base import Ranker
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.rbm import sigmoid
from rbmrec_cli.model.scorer import Users

Likelihood = dict[str, float | None]
_FIELDS = ("pseudo_log_likelihood", "free_energy_gap", "log_likelihood", "log_likelihood_error")
_MOST_ROWS, _MOST_HELD_OUT = 1000, 100  # that are sampled: rows, and interactions in each
_MOST_CELLS, _LEAST_ROWS = 5e8, 50  # rows × columns × H, where every column has a unit
_CHUNK = 512  # columns at once
_CHAINS = 16


def likelihoods(scorer: ModelScorer, dataset: Dataset, part: Part) -> dict[str, Likelihood]:
    """Return the likelihoods of each member, on a fixed sample of its rows.

    Args:
        scorer: A model that knows nothing from `part` on.
        dataset: The split data.
        part: The held-out part.
    """
    everyone = users_before(dataset, part, np.arange(len(dataset.users)))
    known, held_out = everyone.histories.distinct(), dataset.part(part).distinct()
    held_out = held_out.where(~np.isin(held_out.keys, known.keys))
    found: dict[str, Likelihood] = {}
    for name, member in scorer.model.members.items():
        if energy := Energy.of(member, scorer, known):
            learnt = energy.cases(dataset.before(part)).lengths > 0
            own = _of_energy(energy, energy.cases(known), energy.cases(held_out), learnt)
        elif isinstance(member, Ranker):
            own = _of_ranker(member, scorer, everyone, held_out)
        else:
            continue
        found[name] = dict.fromkeys(_FIELDS) | own
    return found


def _of_energy(energy: Energy, known: CsrMatrix, held_out: CsrMatrix, learnt: Array) -> Likelihood:
    rng, pairs, gaps = np.random.default_rng(0), [], []
    for index in _sampled_rows(held_out, energy.w.size * energy.is_dense):
        row, new = energy.row(known, index), energy.row(held_out, index)
        new = new.take(rng.permutation(len(new.columns))[:_MOST_HELD_OUT])
        pairs.append((row, new))
        if learnt[index]:
            gaps.append(free_energy_gap(energy, row.take(rng.permutation(len(row.columns))), new))
    found = _summary([conditional_log_likelihoods(energy, *pair) for pair in pairs])
    if gaps:
        total, count = np.sum(gaps, 0)
        found["free_energy_gap"] = float(total / count)
    if pairs and energy.is_exact:
        total, variance = np.sum([log_likelihood(energy, *pair, rng) for pair in pairs], 0)
        count = sum(len(new.columns) for _, new in pairs)
        found["log_likelihood"] = float(total / count)
        found["log_likelihood_error"] = math.sqrt(variance) / count
    return found


def _of_ranker(
    ranker: Ranker, scorer: ModelScorer, everyone: Users, held_out: CsrMatrix
) -> Likelihood:
    """An RBM that is conditioned on the history, by the softmax with which it predicts."""
    count = held_out.n_columns
    items = CsrMatrix(np.array([0, count]), np.arange(count, dtype="i4"), np.ones(count), count)

    def log_chances(index: Array) -> Array:
        user = everyone.take(index)
        logits = ranker.logits(scorer.query(user)).at(items, scorer.ops)
        logits[user.histories.indices] = -np.inf
        return log_softmax(logits)[held_out.take(index).indices[:_MOST_HELD_OUT]]

    rows = _sampled_rows(held_out, ranker.item_vectors().size)
    return _summary([log_chances(index) for index in rows[:, None]])


def _sampled_rows(held_out: CsrMatrix, cells: int) -> Array:
    """Evenly spread rows that hold something out: fewer, the more `cells` each costs."""
    rows = np.flatnonzero(held_out.lengths)
    size = min(len(rows), _MOST_ROWS, max(_LEAST_ROWS, int(_MOST_CELLS / max(1, cells))))
    return rows[np.arange(size) * len(rows) // max(1, size)]


def _summary(by_row: list[Array]) -> Likelihood:
    mean = float(np.concatenate(by_row).mean(dtype=float)) if by_row else None
    return {
        "pseudo_log_likelihood": mean,
        "rows": len(by_row),
        "interactions": sum(map(len, by_row)),
    }


def conditional_log_likelihoods(energy: Energy, row: Row, new: Row) -> Array:
    """Return the exact log probability of each interaction of `new`, as the one more in `row`.

    For a rating, it is that of its level. For a choice, it is that of its column among all that
    the row lacks, since the choice RBM takes a row's length as given.
    """
    gain = energy.gain(len(row.columns) + 1)
    drive = (energy.rbm.weights.c + gain * energy.input(row)).astype(np.float32)

    def merits(biases: Array, inputs: Array) -> Array:
        """−F of the row with each of some additions, but for a constant."""
        return biases + (softplus(drive + gain * inputs) - softplus(drive)).sum(-1) / gain

    if not energy.is_dense:
        at = row.baseline, new.columns
        by_level = log_softmax(merits(energy.visible_bias(*at), energy.level_inputs(*at)))
        return (energy.states(new) * by_level).sum(1)
    biases = energy.visible_bias(None, np.arange(len(energy.w)))[:, 1]
    chunks = (slice(start, start + _CHUNK) for start in range(0, len(biases), _CHUNK))
    by_column = np.concatenate([merits(biases[at], energy.w[at, 0]) for at in chunks])
    by_column[row.columns] = -np.inf
    return log_softmax(by_column)[new.columns]


def free_energy_gap(energy: Energy, row: Row, new: Row) -> tuple[float, int]:
    """Put `new` in the place of the row's first interactions, and return F's rise and their count.

    Free energy grows with a row's length, so only rows of one length can be compared.
    """
    count = min(len(row.columns), len(new.columns))
    swapped = row.take(np.arange(count, len(row.columns))).joined(new.take(np.arange(count)))
    return energy.free_energy(swapped) - energy.free_energy(row), count


def log_likelihood(
    energy: Energy, row: Row, new: Row, rng: np.random.Generator
) -> tuple[float, float]:
    """Estimate log p(`new` | `row`) under an exact RBM, and the variance of that estimate.

    With `row` clamped, the columns of `new` are an RBM of their own, which is to be normalised.
    """
    at, drive, states = (row.baseline, new.columns), energy.drive(row), energy.states(new)
    biases, inputs = energy.visible_bias(*at), energy.level_inputs(*at)
    merit = (states * biases).sum() + softplus(drive + np.tensordot(states, inputs, 2)).sum()
    log_z, variance = log_partition(biases, drive, inputs, 5 + len(states) // 3, _CHAINS, rng)
    return float(merit - log_z), variance


def log_partition(
    a: Array, c: Array, w: Array, steps: int, chains: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Estimate log Z of an RBM with softmax units, by annealed importance sampling (Neal 2001).

    The path is p_β(v) ∝ exp(v · a + (1 − β) v · W m) Π_j (1 + exp(c_j + β v · W_j)). It starts from
    independent units, which see the hidden units at their mean-field values m.

    Args:
        a: (n, K), the visible biases.
        c: (H,), the hidden biases.
        w: (n, K, H), the weights.
        steps: From β = 0 to 1, each with one Gibbs step.
        chains: How many run side by side.
        rng: For the chains.

    Returns:
        The estimate, and its variance as the spread of the chains' weights gives it.
    """
    means = sigmoid(c)
    for _ in range(5):
        means = sigmoid(c + np.tensordot(np.exp(log_softmax(a + w @ means)), w, 2))
    field, flat, one_hot = w @ means, w.reshape(-1, len(c)).astype(float), np.eye(a.shape[1])
    log_z = np.logaddexp.reduce(a + field, axis=1).sum() + softplus(c).sum()
    logits, log_weights = np.broadcast_to(a + field, (chains, *a.shape)), np.zeros(chains)
    for before, beta in pairwise(np.linspace(0, 1, steps + 1)):
        v = one_hot[draw(np.exp(log_softmax(logits)), rng)].reshape(chains, -1)
        x = v @ flat
        log_weights += (softplus(c + beta * x) - softplus(c + before * x)).sum(1)
        log_weights -= (beta - before) * v @ field.ravel()
        h = rng.random(x.shape) < sigmoid(c + beta * x)
        logits = a + (1 - beta) * field + beta * (h @ flat.T).reshape(logits.shape)
    log_mean = np.logaddexp.reduce(log_weights) - math.log(chains)
    return float(log_z + log_mean), float(np.exp(log_weights - log_mean).var(ddof=1) / chains)
