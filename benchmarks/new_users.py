"""New users: those whom the model was not trained on, and who give it a few ratings."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from benchmarks.bench import NDCG, Bench, Rows, Run, headline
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
from rbmrec_cli.recommend.calibration import CalibratedScorer
from rbmrec_cli.recommend.histories import given_emphasis
from rbmrec_cli.recommend.lookup import ItemId
from rbmrec_cli.recommend.snapshot import Snapshot
from rbmrec_cli.recommend.tastes import Tastes
from rbmrec_cli.recommender import Recommender

_EVERY = 10  # one user in this many is left out of training
_GIVEN = {"5": 5, "20": 20, "all": None}
_FILMS = {"ml-1m-1": "ML-1M", "ml-latest-small": "ml-latest-small"}
_RANKS = slice(100, 900, 4)  # by count, of the 200 films that each start a list
_FEW, _DRAWS = (1, 5), 10
_WITH_FEATURES = {
    "ml-1m-features": "ML-1M",
    "ml-latest-small-features": "ml-latest-small",
    "ml-1m-dated": "Half of ML-1M, `--split latest`",
}
_SMALL_GENRE, _FAMOUS, _LIKED, _SOME = 0.05, 20, 4, (5, 20)  # the first is a share of the films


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
        if name != "rbmrec":
            return methods.fit(name, _others(bench.dataset(data)), Part.TEST, FitOptions()).scorer
        return bench.scorer(_of_others(bench, data))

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

    def calibrated(data: str) -> Row:
        plain, others = scorer(data, "rbmrec"), _others(bench.dataset(data))
        ours = CalibratedScorer.of(plain, Tastes(others, plain.popularity, others.listable))
        return {
            f"{given} {name}": np.mean([scores(data, own, given, it)[NDCG] for it in range(_DRAWS)])
            for given in _SOME
            for name, own in {"on": ours, "off": plain}.items()
        }

    for label, given in _GIVEN.items():
        for name in ("rbmrec", "bias", "popular"):
            yield f"{label}/{name}", partial(measure, name, given)
    yield "trained-on/rbmrec", trained_on
    for data in _FILMS:
        yield f"{data}/bland", partial(_bland, bench, data)
        yield f"{data}/kept", partial(kept, data)
    for data in _WITH_FEATURES:
        yield f"{data}/genres", lambda data=data: _genres(bench, _of_others(bench, data))
        yield f"{data}/calibrated", partial(calibrated, data)


def _of_others(bench: Bench, data: str) -> Run:
    """A model that is trained without the new users."""
    if (name := f"{data}-others") not in bench.home.datasets:
        bench.home.datasets.save(_others(bench.dataset(data)))
    return bench.train(name)


def _genres(bench: Bench, run: Run) -> Row:
    """The share of a list in a small genre, from four of that genre's films with most likes."""
    stored, rng = bench.home.models.load(run.model), np.random.default_rng(0)
    dataset, ratings = stored.dataset, stored.dataset.ratings
    genres = [{*it.split("|")} for it in dataset.catalogue.genres.tolist()]
    by_likes = np.argsort(-ratings.column_sums(ratings.values >= 4), kind="stable").tolist()
    counts = Counter(genre for own in genres for genre in own - {"", "(no genres listed)"})
    small = sorted(it for it, n in counts.items() if 2 * _FAMOUS <= n <= _SMALL_GENRE * len(genres))
    snapshot = Snapshot.whole(stored)
    scorers = {"on": snapshot.for_new_users, "off": stored.scorer}
    shares: dict[str, list[float]] = {name: [] for name in scorers}
    for genre in small:
        famous = [it for it in by_likes if genre in genres[it]][:_FAMOUS]
        liked = np.concatenate([rng.choice(famous, _LIKED, replace=False) for _ in range(_DRAWS)])
        rows = np.arange(_DRAWS).repeat(_LIKED)
        given = CsrMatrix.from_coo(rows, liked, np.full(len(rows), 5), (_DRAWS, len(genres)))
        given = replace(given, times=snapshot.end + 1 + np.arange(len(rows)) % _LIKED)
        users = replace(Users.new(given), emphasis=given_emphasis(given, dataset.scale))
        for name, scorer in scorers.items():
            lists = scorer.rank(users, 10, Candidates.among(dataset.listable)).items.tolist()
            shares[name] += [np.mean([genre in genres[it] for it in own]) for own in lists]
    figures = {name: float(np.mean(own)) for name, own in shares.items()}
    halves = {f"half {it}": float(np.mean(np.array(own) >= 0.5)) for it, own in shares.items()}
    return figures | halves | {"genres": len(small)}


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
    tastes = [
        [
            label,
            *(amount(100 * got(f"{data}/genres", it), "%") for it in ("on", "off", "half on")),
            *(amount(got(own, f"{n} on") / got(own, f"{n} off"), "×") for n in _SOME),
        ]
        for data, label in _WITH_FEATURES.items()
        if (own := f"{data}/calibrated")
    ]
    of_tastes = ["Set", "Places in the genre", "Uncalibrated", "Lists with half or more"]
    of_tastes += [f"nDCG@10 kept, from {given}" for given in _SOME]
    return {
        "tastes": table(of_tastes, tastes),
        "new-users": table(["Users", "RMSE", "`bias`", "nDCG@10", "`popular`"], lines),
        "variety": table(header, variety),
    }
