"""LightFM with the WARP loss, and with the recency that the other recommenders have."""

import time
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from benchmarks.bench import NDCG, headline
from benchmarks.peers import matrix, search
from benchmarks.results import Row, cores
from rbmrec_cli.baselines.fitting import Range, Settings, climb
from rbmrec_cli.baselines.histories import RECENCY_RANGES, Recency
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users

_FIXED = {"loss": "warp", "max_sampled": 30, "random_state": 0}
_START = {"factors": 64, "alpha": 1e-5, "tags": 1}
_LADDERS = {"alpha": (0, 1e-6, 1e-5, 1e-4, 1e-3), "factors": (32, 64, 128), "tags": (0.3, 1, 3)}
_READING = RECENCY_RANGES | {"history": Range((0, 0.25, 0.5, 0.7, 0.85, 1), 0.5)}
_STRIDE, _PATIENCE, _MOST_EPOCHS = 4, 2, 100  # it is validated after every stride of epochs
_VALID_USERS = 3000


@dataclass(frozen=True, eq=False)
class _Factors(Scorer):
    """LightFM knows no order, so a user's vector is mixed with their recent items' mean."""

    users: Array
    items: Array
    biases: Array
    reading: Settings

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        inputs, share = Recency.of(self.reading).weighted(users.histories), self.reading["history"]
        weights = inputs.values / inputs.row_sums(inputs.values)[inputs.rows]
        recent = matrix(inputs, weights.astype(np.float32)) @ self.items
        vectors = (1 - share) * self.users[users.indices] + share * recent
        return candidates.best(vectors @ self.items.T + (1 - share) * self.biases, users, top)


class _Best(NamedTuple):
    ndcg: float
    epochs: int
    factors: _Factors | None


class _Learner:
    def __init__(self, ratings: CsrMatrix, features: Any, factors: int, alpha: float) -> None:
        from lightfm import LightFM

        self.model = LightFM(factors, item_alpha=alpha, user_alpha=alpha, **_FIXED)
        self.chosen = matrix(ratings, np.ones(ratings.size, np.float32)).tocoo()
        self.features = features

    def after(self, epochs: int, reading: Settings) -> _Factors:
        model, features = self.model, self.features
        model.fit_partial(self.chosen, item_features=features, epochs=epochs, num_threads=cores())
        biases, items = model.get_item_representations(features)
        return _Factors(model.user_embeddings.copy(), items.copy(), biases.copy(), reading)


def measure(dataset: Dataset, *, features: bool, include_rated: bool = False) -> Row:
    """Search on validation, refit with it, and score the test part."""
    valid = Evaluator.of(dataset, Part.VALID, _VALID_USERS, include_rated=include_rated)
    reading = {name: own.default for name, own in _READING.items()}

    def ndcg(scorer: Scorer) -> float:
        return valid.evaluate(scorer).metrics[NDCG]

    def learner(part: Part, tags: float = 0, **settings: Any) -> _Learner:
        return _Learner(dataset.before(part), _features(dataset, tags), **settings)

    @cache
    def stopped(**settings: Any) -> _Best:
        own, best = learner(Part.VALID, **settings), _Best(-1, 0, None)
        for epochs in range(_STRIDE, _MOST_EPOCHS + 1, _STRIDE):
            if (found := ndcg(factors := own.after(_STRIDE, reading))) > best.ndcg:
                best = _Best(found, epochs, factors)
            elif epochs - best.epochs >= _PATIENCE * _STRIDE:
                break
        return best

    start = {name: value for name, value in _START.items() if features or name != "tags"}
    settings = search(lambda **it: -stopped(**it).ndcg, start, {it: _LADDERS[it] for it in start})
    best = stopped(**settings)
    reading = climb(lambda it: ndcg(replace(best.factors, reading=it)), _READING)
    final, started = learner(Part.TEST, **settings), time.perf_counter()
    scorer, seconds = final.after(best.epochs, reading), time.perf_counter() - started
    found = Evaluator.of(dataset, Part.TEST, include_rated=include_rated).evaluate(scorer).metrics
    settings |= {"epochs": best.epochs} | reading
    return headline(found) | {"seconds": seconds, "settings": settings}


def _features(dataset: Dataset, tags: float) -> Any:
    """Each item's id beside its features, which weigh `tags` in all. None is the ids alone.

    Where only new items are ranked, an id has nothing to say, and the features stand alone.
    """
    from scipy import sparse

    if not tags:
        return None
    own = dataset.catalogue.features
    shared = matrix(own, (tags / own.lengths[own.rows]).astype(np.float32))
    if dataset.split_method == "new-items":
        return shared
    return sparse.hstack([sparse.identity(own.n_rows, np.float32), shared], format="csr")
