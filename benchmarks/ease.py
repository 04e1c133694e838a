"""EASE alone, and with what rbmrec has beside its ranking RBM: recency, P(like) and counts."""

import time
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
from scipy.sparse import csr_array

from benchmarks import terms
from benchmarks.bench import NDCG, Bench, headline
from benchmarks.results import Row
from rbmrec_cli.baselines import ease
from rbmrec_cli.baselines.ease import Ease, Gram
from rbmrec_cli.baselines.fitting import FitOptions, Range, Settings, climb
from rbmrec_cli.baselines.histories import RECENCY_RANGES, Recency
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.model import SHORTLIST, ModelScorer
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users
from rbmrec_cli.model.terms.base import RankingTerm

_POWERS = Range((0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0), 0.75)
_UNITS = (0.003, 0.01, 0.03, 0.1, 0.3)


@dataclass(frozen=True, eq=False)
class _Solved:
    settings: Settings
    validated: Ease  # of the training part
    final: Ease  # of all before the test part
    seconds: float  # of that last fit


@dataclass(frozen=True, eq=False)
class Reranked(Scorer):
    """EASE in the place of rbmrec's rankers: its shortlist, times P(like)^β."""

    ease: Ease
    rbm: ModelScorer
    power: float

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        found = self.ease.rank(users, SHORTLIST, candidates)
        likes = self.rbm.likes(self.rbm.query(users), found)
        assert likes is not None
        scores = found.scores.clip(0) * likes**self.power
        return Lists.ranked(found.items, np.where(found.filled, scores, -np.inf), top)


class _AsTerm(RankingTerm):
    """arsinh(EASE's score / unit): its scores are nearer to probabilities than to log odds."""

    name = "ease"

    @classmethod
    def of(cls, inputs: object) -> None:
        """No model is trained with it."""

    def logits(self, query: Query) -> Logits:
        scores = query.once(self.name, self, lambda: self.constants["ease"].scores(query.users))
        return Logits(np.arcsinh(scores / np.float32(self.constants["unit"])))


class _Content(_AsTerm):
    """The cosine of an item's features with those of the history, since EASE reads none."""

    name = "content"

    def logits(self, query: Query) -> Logits:
        pairs, x = query.pairs, self.constants["x"]
        chosen = csr_array(
            (np.ones(pairs.size, "f4"), pairs.indices, pairs.indptr), (len(query), x.shape[0])
        )
        profiles = (chosen @ x).toarray()
        profiles /= np.linalg.norm(profiles, axis=1, keepdims=True) + np.float32(1e-6)
        return Logits(profiles @ x.T)


def alone(bench: Bench, data: str, *, include_rated: bool = False) -> Row:
    """As `rbmrec baseline ease`, which has recency where the split asks what comes next."""
    dataset = bench.dataset(data)
    solved = _solved(dataset, include_rated)
    evaluator = Evaluator.of(dataset, Part.TEST, include_rated=include_rated)
    found = headline(evaluator.evaluate(solved.final).metrics)
    return found | {"seconds": solved.seconds, "settings": solved.settings}


def reranked(bench: Bench, data: str) -> Row:
    """With the P(like) of rbmrec's default model, and its own best β and recency."""
    dataset, run = bench.dataset(data), bench.train(data)
    solved, valid = _solved(dataset, False), Evaluator.of(dataset, Part.VALID, 2000)
    ranges = {"beta": _POWERS}
    for name, own in RECENCY_RANGES.items() if dataset.dated else ():
        ranges[name] = own._replace(default=solved.settings.get(name, own.default))

    @cache
    def rbm(part: Part) -> ModelScorer:
        return bench.scorer(run, part)

    def scorer(own: Ease, part: Part, settings: Settings) -> Reranked:
        return Reranked(replace(own, recency=Recency.of(settings)), rbm(part), settings["beta"])

    def merit(settings: Settings) -> float:
        return valid.evaluate(scorer(solved.validated, Part.VALID, settings)).metrics[NDCG]

    settings = climb(merit, ranges)
    found = Evaluator.of(dataset, Part.TEST).evaluate(scorer(solved.final, Part.TEST, settings))
    return headline(found.metrics) | {"settings": solved.settings | settings}


def with_terms(bench: Bench, data: str, include_rated: bool) -> terms.Scorers:
    """EASE in the place of rbmrec's rankers, with its terms, P(like), features and re-ranker."""
    dataset, scorers = bench.dataset(data), terms.with_every_term(bench, data)
    solved, names = _solved(dataset, include_rated), [*scorers[Part.VALID].model.terms]
    valid = Evaluator.of(dataset, Part.VALID, include_rated=include_rated)
    eases: dict[terms.Stage, Ease] = {Part.VALID: solved.validated, Part.TEST: solved.final}
    for stage in scorers.keys() - eases.keys():
        own = Gram(terms.observed_at(dataset, stage).events).solve(solved.settings["lambda"])
        eases[stage] = replace(own, recency=solved.final.recency)
    features = Observed.of(dataset).feature_weights
    shape = features.n_rows, features.n_columns
    x = csr_array((features.values, features.indices, features.indptr), shape)
    content = [dict.fromkeys(scorers, _Content({"x": x}))] if features.size else []

    def fitted(unit: float) -> terms.Scorers:
        other = {stage: _AsTerm({"ease": it, "unit": unit}) for stage, it in eases.items()}
        return terms.refitted(scorers, dataset, names, [other, *content])

    best = max(map(fitted, _UNITS), key=lambda it: valid.evaluate(it[Part.VALID]).metrics[NDCG])
    return terms.reranked(best, dataset)


@lru_cache(maxsize=1)
def _solved(dataset: Dataset, include_rated: bool) -> _Solved:
    fitted = ease.fit(dataset, Part.VALID, FitOptions(include_rated=include_rated))
    started = time.perf_counter()
    final = Gram(dataset.before(Part.TEST)).solve(fitted.settings["lambda"])
    seconds = time.perf_counter() - started
    final = replace(final, recency=Recency.of(fitted.settings))
    return _Solved(fitted.settings, fitted.scorer, final, seconds)
