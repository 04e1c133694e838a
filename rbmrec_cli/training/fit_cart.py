"""Fitting the cart's network: given a few items of an order, find those that validation holds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.model.cart import INPUTS, CartScorer
from rbmrec_cli.model.model import SHORTLIST, ModelScorer
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.orders import Orders, order_starts
from rbmrec_cli.model.reranker import Network
from rbmrec_cli.model.scorer import Users, blocks
from rbmrec_cli.training.fit_ranking import gains
from rbmrec_cli.training.fit_reranker import EMPTY, Examples, fit_network

_CART_SIZES = (1, 2, 3, 5)
# One case for so many interactions keeps the fit to a few per cent of training.
_INTERACTIONS_PER_CASE, _LEAST_CASES, _MOST_CASES = 600, 100, 2000


class _Case(NamedTuple):
    """Positions in the interactions before the test part."""

    past: Array
    cart: Array
    wanted: Array  # in the validation part
    order: Array


def fit_cart(
    scorer: ModelScorer, observed: Observed, dataset: Dataset, seed: int
) -> Network | None:
    """Return the network, or None if the data has no orders. With few held out, it adds nothing.

    Args:
        scorer: A model that has learnt `observed` alone, and is bound to it.
        observed: The training part.
        dataset: Its validation part gives the orders to complete. The test part is not read.
        seed: Of the cases and the fit.
    """
    orders = Orders(observed)
    if observed.scale or not orders.are_baskets:
        return None
    events = dataset.before(Part.TEST)
    is_valid = dataset.parts[dataset.parts < Part.TEST] == Part.VALID
    cases = _cases(events, is_valid, dataset.has_dates, np.random.default_rng(seed))
    cart_scorer = CartScorer.of(scorer, orders, np.inf)
    found = [
        _examples(cart_scorer, events, [cases[n] for n in at])
        for at in blocks(len(cases), 8 * events.n_columns)
    ]
    zeros = np.zeros(INPUTS, np.float32)
    idle = Network(zeros, zeros, zeros[:, None], zeros[:1], zeros[:1], zeros, zeros)
    return fit_network(found, seed) or idle


def _cases(
    events: CsrMatrix, is_valid: Array, has_dates: bool, rng: np.random.Generator
) -> list[_Case]:
    """Each drawn order twice: with its customer's past, and without.

    Where a split cuts through an order, the cart is drawn from what training has of it.
    """
    starts = order_starts(events, has_dates=has_dates)
    held_out = np.diff(offsets(is_valid)[starts])
    orders = rng.permutation(np.flatnonzero((held_out > 0) & (np.diff(starts) > 1)))
    count = np.clip(events.size // _INTERACTIONS_PER_CASE, _LEAST_CASES, _MOST_CASES)
    cases = []
    for number in orders[:count].tolist():
        order = np.arange(starts[number], starts[number + 1])
        drawn = rng.permutation(order)
        drawn = drawn[np.argsort(is_valid[drawn], kind="stable")]
        size = min(rng.choice(_CART_SIZES), len(order) - 1)
        cart, rest = np.sort(drawn[:size]), drawn[size:]
        first = events.indptr[np.searchsorted(events.indptr, order[0], side="right") - 1]
        case = _Case(np.arange(first, order[0]), cart, rest[is_valid[rest]], order)
        cases += [case, case._replace(past=order[:0])] if len(case.past) else [case]
    return cases


def _examples(scorer: CartScorer, events: CsrMatrix, cases: list[_Case]) -> Examples:
    def rows(positions: list[Array]) -> CsrMatrix:
        return events.gather(offsets(np.array([*map(len, positions)])), np.concatenate(positions))

    assert events.times is not None
    histories = rows([np.append(it.past, it.cart) for it in cases])
    scorer = replace(scorer, since=events.times[[it.order[0] for it in cases]])
    evidence = scorer.evidence(Users(np.full(len(cases), UNKNOWN), histories))
    known = rows([np.setdiff1d(it.order, it.wanted) for it in cases])
    lists = evidence.logits.best(known, SHORTLIST, None, scorer.ops)
    hits = gains(lists.items, rows([it.wanted for it in cases]).distinct())
    inputs = np.zeros((*hits.shape, INPUTS), np.float32)
    inputs[lists.filled] = scorer.inputs(evidence, lists.pairs(events.n_columns))
    found = hits.any(1)
    return Examples(inputs[found], np.where(lists.filled, lists.scores, EMPTY)[found], hits[found])
