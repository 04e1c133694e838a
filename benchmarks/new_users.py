"""New users: those whom the model was not trained on, and who give it a few ratings."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from benchmarks.bench import NDCG, Bench, Rows, headline
from benchmarks.markdown import amount, count, score, table
from benchmarks.results import Results, Row
from rbmrec_cli.baselines import methods
from rbmrec_cli.baselines.fitting import FitOptions
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import Texts
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import UNRATED, Candidates, PredictedRatings, Scorer, Users
from rbmrec_cli.recommend.histories import given_emphasis
from rbmrec_cli.recommend.lookup import ItemId
from rbmrec_cli.recommender import Recommender

_EVERY = 10  # one user in this many is left out of training
_GIVEN = {"5": 5, "20": 20, "all": None}
_FILMS = {"ml-1m-1": "ML-1M", "ml-latest-small": "ml-latest-small"}
_RANKS = slice(100, 900, 4)  # by count, of the 200 films that each start a list
_FEW, _DRAWS = (1, 5), 10


@dataclass(frozen=True, eq=False)
class _Unseen(Candidates):
    """Leaves out the whole history, so that every row ranks the same candidates."""

    whole: CsrMatrix | None = None

    def skipped(self, users: Users) -> CsrMatrix:
        return self.whole


@dataclass(frozen=True, eq=False)
class _AsNewUsers(Scorer):
    """Is given at most `given` of each history, drawn at random, as `recommend --rate` would."""

    scorer: Scorer
    scale: Scale | None
    given: int | None
    seed: int = 0

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings | None:
        return self.scorer.predict(self._new(users.histories), pairs)

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists | None:
        unseen = _Unseen(candidates.offsets, whole=users.histories)
        return self.scorer.rank(self._new(users.histories), top, unseen)

    def _new(self, histories: CsrMatrix) -> Users:
        if self.given:
            rng = np.random.default_rng(self.seed)
            places = np.concatenate([rng.permutation(length) for length in histories.lengths])
            histories = histories.where(places < self.given)
        return replace(Users.new(histories), emphasis=given_emphasis(histories, self.scale))


def rows(bench: Bench) -> Rows:
    @cache
    def evaluator(data: str) -> Evaluator:
        whole = Evaluator.of(bench.dataset(data), Part.TEST)
        own = np.flatnonzero(whole.users.indices % _EVERY == 0)
        return replace(whole, users=whole.users.take(own), held_out=whole.held_out.take(own))

    @cache
    def scorer(data: str, name: str) -> Scorer:
        others = _others(bench.dataset(data))
        if name != "rbmrec":
            return methods.fit(name, others, Part.TEST, FitOptions()).scorer
        bench.home.datasets.save(others)
        return bench.scorer(bench.train(others.name))

    def scores(data: str, scorer: Scorer, given: int | None, seed: int = 0) -> Row:
        own = evaluator(data)
        return headline(own.evaluate(_AsNewUsers(scorer, own.scale, given, seed)).metrics)

    def measure(name: str, given: int | None) -> Row:
        return scores("reference", scorer("reference", name), given)

    def trained_on() -> Row:
        known = bench.scorer(bench.train("reference"))
        return headline(evaluator("reference").evaluate(known).metrics)

    def kept(data: str) -> Row:
        ours = scorer(data, "rbmrec")
        return {
            f"{given} {name}": np.mean([scores(data, own, given, it)[NDCG] for it in range(_DRAWS)])
            for given in _FEW
            for name, own in {"on": ours, "off": _uncorrected(ours)}.items()
        }

    for label, given in _GIVEN.items():
        for name in ("rbmrec", "bias", "popular"):
            yield f"{label}/{name}", partial(measure, name, given)
    yield "trained-on/rbmrec", trained_on
    for data in _FILMS:
        yield f"{data}/bland", partial(_bland, bench, data)
        yield f"{data}/kept", partial(kept, data)


def _others(dataset: Dataset) -> Dataset:
    kept = np.flatnonzero(np.arange(len(dataset.users)) % _EVERY)
    return replace(
        dataset,
        name=f"{dataset.name}-others",
        users=Texts.of(dataset.users[index] for index in kept.tolist()),
        ratings=dataset.ratings.take(kept),
        parts=dataset.parts[dataset.ratings.positions(kept)],
    )


def _uncorrected(scorer: ModelScorer) -> ModelScorer:
    return scorer.with_blend(replace(scorer.model.blend, short_history_novelty=0))


def _bland(bench: Bench, data: str) -> Row:
    """The most lists that one film stands on, of those that each start from one at five stars."""
    stored = bench.home.models.load(bench.train(data).model)
    by_count = np.argsort(-stored.dataset.ratings.column_counts, kind="stable")
    films = [ItemId(stored.dataset.catalogue.ids[it]) for it in by_count[_RANKS].tolist()]

    def most(scorer: ModelScorer) -> int:
        model = Recommender(replace(stored, scorer=scorer))
        listed = Counter(row.item for film in films for row in model.recommend(ratings={film: 5}))
        return max(listed.values())

    return {
        "lists": len(films),
        "on": most(stored.scorer),
        "off": most(_uncorrected(stored.scorer)),
    }


def tables(got: Results) -> dict[str, str]:
    labels = {given: f"New, giving {given} ratings" for given in _GIVEN}
    columns = [("rbmrec", "rmse"), ("bias", "rmse"), ("rbmrec", NDCG), ("popular", NDCG)]
    lines = [
        [label, *(score(got(f"{given}/{name}", metric)) for name, metric in columns)]
        for given, label in (labels | {"trained-on": "The same users, trained on"}).items()
    ]
    variety = [
        [
            label,
            *(count(got(f"{data}/bland", it)) for it in ("on", "off")),
            *(amount(got(kept, f"{n} on") / got(kept, f"{n} off"), "×") for n in _FEW),
        ]
        for data, label in _FILMS.items()
        if (kept := f"{data}/kept")
    ]
    header = ["Set", "Most lists with one film", "Uncorrected"]
    header += [f"nDCG@10 kept, from {given}" for given in _FEW]
    return {
        "new-users": table(["Users", "RMSE", "`bias`", "nDCG@10", "`popular`"], lines),
        "variety": table(header, variety),
    }
