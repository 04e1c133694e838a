"""Fitting the re-ranker on held-out interactions, by a softmax over each user's shortlist.

A prior pulls its output weights to 0, which is the plain blend. The prior's strength is fixed, so
the fewer the users, the less the network departs from the blend.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.model import SHORTLIST, ModelScorer
from rbmrec_cli.model.reranker import Network, Reranker
from rbmrec_cli.model.scorer import blocks
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.fit_ranking import gains

# Tuned on the earlier cuts of MovieTweetings, Amazon Music and Online Retail, and on Beauty.
_UNITS = 16
_PRECISION, _HIDDEN_PRECISION = 30.0, 3.0  # of the prior on the output and the hidden weights
_LEAST_USERS = 100  # with a hit on their shortlist
_ENOUGH_USERS = 2000  # beyond which another held-out part is not worth its time
_BATCH, _EPOCHS, _LEAST_STEPS, _MOST_STEPS, _LR = 64, 12, 120, 800, 0.03
_MOMENTUM, _RETENTION = 0.9, 0.99  # Adam's
EMPTY = -1e4  # the score of a place that no item fills


class Examples(NamedTuple):
    """The shortlists of the users who have a held-out item on theirs."""

    inputs: Array  # (users, places, n)
    scores: Array  # (users, places), by the blend
    gains: Array  # (users, places), the weight of each hit


ByRepeats = Mapping[bool, Sequence[Examples]]  # by whether lists may hold repeats


def examples(scorer: ModelScorer, evaluator: Evaluator) -> dict[bool, list[Examples]]:
    """Return a held-out part's examples. `scorer` has a re-ranker, and has not learnt the part."""
    found = {}
    for include_rated in (False, True)[: 1 + scorer.repeats]:
        candidates = replace(evaluator.candidates, include_rated=include_rated)
        own = replace(evaluator, candidates=candidates)
        groups = (own.ranked[at] for at in blocks(len(own.ranked), len(scorer.popularity)))
        found[include_rated] = [_examples(scorer, own, rows) for rows in groups]
    return found


def is_thin(part: ByRepeats) -> bool:
    """Whether a held-out part has so few examples that those of another would help."""
    return sum(len(block.scores) for block in part[False]) < _ENOUGH_USERS


def fit_reranker(
    parts: Sequence[ByRepeats], seed: int, backend: Backend | None = None
) -> Reranker | None:
    """Fit on the examples of some held-out parts. Return None if they are too few."""

    def network(include_rated: bool) -> Network | None:
        return fit_network([it for part in parts for it in part.get(include_rated, ())], seed)

    networks = (backend or Backend()).both(partial(network, False), partial(network, True))
    return Reranker(*networks) if any(networks) else None


def fit_network(found: Sequence[Examples], seed: int) -> Network | None:
    """Return the most probable network, by Adam on standardised inputs."""
    if sum(len(block.scores) for block in found) < _LEAST_USERS:
        return None
    inputs, scores, hits = map(np.concatenate, zip(*found, strict=True))
    seen = inputs[scores > EMPTY]
    low, high, centre = seen.min(0), seen.max(0), seen.mean(0, dtype=float).astype("f4")
    seen -= centre
    spread = np.sqrt(np.square(seen, seen).mean(0, dtype=float)) + 1e-3
    inputs -= centre
    inputs /= spread.astype("f4")

    rng, (count, _, width) = np.random.default_rng(seed), inputs.shape
    first = rng.normal(0, width**-0.5, (width, _UNITS)), rng.normal(0, 0.5, _UNITS)
    weights = [it.astype("f4") for it in (*first, np.zeros(_UNITS), np.zeros(width))]
    precisions = _HIDDEN_PRECISION, 0, _PRECISION, _PRECISION
    means, squares = ([np.zeros_like(it) for it in weights] for _ in range(2))
    steps = min(_MOST_STEPS, max(_LEAST_STEPS, _EPOCHS * count // _BATCH))
    for step in range(1, steps + 1):
        at = rng.integers(count, size=_BATCH)
        gradients = _gradients(weights, Examples(inputs[at], scores[at], hits[at]))
        lr = _LR * (1 - step / steps) * (1 - _RETENTION**step) ** 0.5 / (1 - _MOMENTUM**step)
        for n, weight in enumerate(weights):
            gradient = gradients[n] / _BATCH - precisions[n] / count * weight
            means[n] += (1 - _MOMENTUM) * (gradient - means[n])
            squares[n] += (1 - _RETENTION) * (gradient**2 - squares[n])
            weight += lr * means[n] / (np.sqrt(squares[n]) + 1e-8)

    hidden, bias, output, linear = weights
    hidden, linear = (hidden / spread[:, None]).astype("f4"), (linear / spread).astype("f4")
    return Network(low, high, hidden, bias, output, linear, centre)


def _gradients(weights: list[Array], batch: Examples) -> list[Array]:
    """Of the hits' log likelihood. Sums run over users in order, whatever threads BLAS has."""
    (hidden, bias, output, linear), x = weights, batch.inputs
    units = np.tanh(x @ hidden + bias)
    logits = batch.scores + units @ output + x @ linear
    odds = np.exp((logits - logits.max(1, keepdims=True)).clip(-40))
    errors = batch.gains - odds * (batch.gains.sum(1) / odds.sum(1))[:, None]
    of_units = errors[..., None] * output * (1 - units**2)
    return [
        (x.transpose(0, 2, 1) @ of_units).sum(0),
        of_units.sum((0, 1)),
        (errors[:, None] @ units).sum((0, 1)),
        (errors[:, None] @ x).sum((0, 1)),
    ]


def _examples(scorer: ModelScorer, evaluator: Evaluator, rows: Array) -> Examples:
    include_rated, width = evaluator.candidates.include_rated, len(scorer.popularity)
    query = scorer.query(evaluator.users.take(rows))
    logits = scorer.logits(query, scorer.model.blend.ranking_weights(include_rated=include_rated))
    lists = scorer.best(query, logits, SHORTLIST, evaluator.candidates)
    hits = gains(lists.items, evaluator.relevant.take(rows))
    found = hits.sum(1) > 0
    filled = lists.filled & found[:, None]
    pairs = replace(lists, items=np.where(filled, lists.items, -1)).pairs(width)
    parts = scorer.blend_parts(query, pairs, include_rated=include_rated)
    of_pairs = scorer.reranker_inputs(query, pairs, parts, include_rated=include_rated)
    inputs = np.zeros((np.count_nonzero(found), hits.shape[1], of_pairs.shape[1]), np.float32)
    scores = np.full(inputs.shape[:2], EMPTY, np.float32)
    inputs[filled[found]], scores[filled[found]] = of_pairs, sum(parts.values())
    return Examples(inputs, scores, hits[found])
