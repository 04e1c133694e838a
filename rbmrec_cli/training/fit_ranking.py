"""The weights of several rankers and terms, by a softmax regression on validation.

Each user's pool holds the best items by every one of them, so that no term is judged only on
what another has proposed.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.evaluation import metrics
from rbmrec_cli.evaluation.evaluator import TOP, Evaluator
from rbmrec_cli.model.blend import POPULARITY, Blend, log
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import blocks

_POOLED = 40  # items by each ranker and term
_CELLS, _LEAST_USERS = 400_000_000, 2000  # a huge catalogue is searched for fewer users
_PRIOR_STD = 0.5  # about the default weights
_LEAST_GAIN = 2.0  # in log likelihood, that earns a term its place: about p < 0.05
_ITERATIONS, _SHORTEST_STEP, _TOLERANCE = 30, 1e-3, 1e-3
_LIKE = "like"


def fit_ranking(scorer: ModelScorer, evaluator: Evaluator) -> Blend:
    """Return the blend with fitted ranking weights, and a second set if items repeat."""
    blend = replace(scorer.model.blend, ranking=_fitted(scorer, evaluator))
    if not scorer.repeats:
        return blend
    evaluator = replace(evaluator, candidates=replace(evaluator.candidates, include_rated=True))
    return replace(blend, repeat_ranking=_fitted(scorer, evaluator))


def _sampled_blocks(evaluator: Evaluator) -> list[Array]:
    """Return blocks of the users who have something to find: fewer, on a huge catalogue."""
    width = evaluator.held_out.n_columns
    stride = math.ceil(len(evaluator.ranked) / max(_LEAST_USERS, _CELLS // width))
    users = evaluator.ranked[:: stride or 1]
    return [users[at] for at in blocks(len(users), width)]


def gains(items: Array, liked: CsrMatrix) -> Array:
    """Weigh each hit as nDCG does: for less, where its user has more to find."""
    ideal = np.cumsum(1 / np.log2(np.arange(TOP) + 2))[liked.lengths.clip(1, TOP) - 1]
    return (metrics.hits(items, liked) / ideal[:, None]).astype(np.float32)


def _fitted(scorer: ModelScorer, evaluator: Evaluator) -> dict[str, float]:
    model = scorer.model
    first = model.blend.ranking | ({_LIKE: model.blend.like_power} if model.raters else {})
    names = list(first)
    pools = [_pool(scorer, evaluator, rows, names) for rows in _sampled_blocks(evaluator)]
    if not any(len(regressors) for regressors, _, _ in pools):
        return model.blend.ranking
    regressors, filled, targets = map(np.concatenate, zip(*pools, strict=True))
    regression = Regression(
        regressors,
        filled,
        targets,
        prior=np.array(list(first.values())),
        signed=np.array([name == POPULARITY for name in names]),
    )
    weights = regression.pruned(np.array([name in model.terms for name in names]))
    found = dict(zip(names, weights.round(4).tolist(), strict=True))
    return {name: found[name] for name in model.blend.ranking}


def _pool(
    scorer: ModelScorer, evaluator: Evaluator, rows: Array, names: list[str]
) -> tuple[Array, Array, Array]:
    """A `Regression`'s arrays, for those of some users whose pool holds an item that they liked."""
    query, liked = scorer.query(evaluator.users.take(rows)), evaluator.relevant.take(rows)
    ranking = scorer.model.blend.ranking
    logits = {name: scorer.logits(query, {name: 1}) for name in ranking}
    pool = Lists.pooled(
        [scorer.best(query, own, _POOLED, evaluator.candidates) for own in logits.values()]
    )
    pairs, regressors = pool.pairs(liked.n_columns), np.zeros((*pool.items.shape, len(names)), "f4")
    for column, own in enumerate(logits.values()):
        regressors[pool.filled, column] = own.at(pairs, scorer.ops)
    if (likes := scorer.likes(query, pool)) is not None:
        regressors[..., -1] = log(likes)
    targets = gains(pool.items, liked)
    found = targets.any(1)
    return regressors[found], pool.filled[found], targets[found]


@dataclass(frozen=True, eq=False)
class Regression:
    regressors: Array  # (users, places, terms)
    filled: Array  # (users, places) bool
    targets: Array  # (users, places) the weight of each hit
    prior: Array  # (terms,)
    signed: Array  # (terms,) bool: the weights that may be negative

    def pruned(self, optional: Array) -> Array:
        """The best weights, with 0 for each optional term that adds too little to the rest."""
        used = np.ones(len(self.prior), bool)
        weights = self.fit(used, self.prior)
        for term in np.flatnonzero(optional):
            fewer = used & (np.arange(len(used)) != term)
            without = self.fit(fewer, weights)
            if self._likelihood(weights) - self._likelihood(without) < _LEAST_GAIN:
                used, weights = fewer, without
        return weights

    def fit(self, used: Array, start: Array) -> Array:
        """By Newton's method, with the weights that are not `used` held at 0."""
        weights, precision = start * used, _PRIOR_STD**-2
        totals, value = self.targets.sum(1), self._posterior(weights)
        for _ in range(_ITERATIONS):
            p = np.exp(self._log_p(weights))
            centred = (self.regressors - p[:, None] @ self.regressors).reshape(-1, len(weights))
            gradient = self.targets.ravel() @ centred - precision * (weights - self.prior)
            hessian = (centred.T * (p * totals[:, None]).ravel()) @ centred
            hessian = hessian + precision * np.eye(len(weights))
            free = used & (self.signed | (weights > 0) | (gradient > 0))
            step, before = np.zeros(len(weights)), value
            step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
            while value == before and abs(step).max() > _SHORTEST_STEP:
                moved = np.where(self.signed, weights + step, (weights + step).clip(0))
                if (reached := self._posterior(moved)) > value:
                    weights, value = moved, reached
                step /= 2
            if value - before < _TOLERANCE:
                break
        return weights

    def _log_p(self, weights: Array) -> Array:
        logits = np.where(
            self.filled, self.regressors @ weights.astype(np.float32), np.float32(-1e9)
        )
        logits -= logits.max(1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(1, keepdims=True))

    def _likelihood(self, weights: Array) -> float:
        return float((self.targets * self._log_p(weights)).sum(dtype=float))

    def _posterior(self, weights: Array) -> float:
        return self._likelihood(weights) - np.square((weights - self.prior) / _PRIOR_STD).sum() / 2
