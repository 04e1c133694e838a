"""A tenth of the users are left out of training, and then give some of their ratings."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from benchmarks.bench import NDCG, Bench, Rows, headline
from benchmarks.markdown import score, table
from benchmarks.results import Results, Row
from rbmrec_cli.baselines import methods
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.ratings import Ratings
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import Texts
from rbmrec_cli.scoring.evaluator import Evaluator
from rbmrec_cli.scoring.lists import Lists
from rbmrec_cli.scoring.metrics import hits
from rbmrec_cli.scoring.scorer import UNRATED, Candidates, PredictedRatings, Scorer, Users
from rbmrec_cli.serving.people import given_emphasis

_EVERY = 10
_GIVEN = {"5": 5, "20": 20, "all": None}


@dataclass(frozen=True, eq=False)
class _AsNewcomers(Scorer):
    """Hears at most `given` of each history, as `recommend --rate` would.

    A list still leaves out the whole history, so that every row ranks the same candidates.
    """

    scorer: Scorer
    scale: Scale | None
    given: int | None

    def predict(self, users: Users, pairs: Ratings) -> PredictedRatings | None:
        return self.scorer.predict(self._new(users.histories), pairs)

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists | None:
        whole = users.histories
        found = self.scorer.rank(self._new(whole), top + whole.lengths.max(), candidates)
        if found is None:
            return None
        return Lists.ranked(
            found.items, np.where(hits(found.items, whole), -np.inf, found.scores), top
        )

    def _new(self, histories: Ratings) -> Users:
        if self.given:
            rng = np.random.default_rng(0)
            places = np.concatenate([rng.permutation(length) for length in histories.lengths])
            histories = histories.where(places < self.given)
        return replace(Users.new(histories), emphasis=given_emphasis(histories, self.scale))


def rows(bench: Bench) -> Rows:
    @cache
    def evaluator() -> Evaluator:
        whole = Evaluator.of(bench.dataset("reference"), Part.TEST)
        own = np.flatnonzero(whole.users.indices % _EVERY == 0)
        return Evaluator(whole.users.take(own), whole.held_out.take(own), whole.scale)

    @cache
    def scorer(name: str) -> Scorer:
        others = _others(bench.dataset("reference"))
        if name != "rbmrec":
            return next(methods.fit(name, others, Part.TEST, methods.Options())).scorer
        bench.home.datasets.save(others)
        return bench.scorer(bench.train(others.name))

    def measure(name: str, given: int | None) -> Row:
        return headline(
            evaluator().evaluate(_AsNewcomers(scorer(name), evaluator().scale, given)).metrics
        )

    for label, given in _GIVEN.items():
        for name in ("rbmrec", "bias", "popular"):
            yield f"{label}/{name}", partial(measure, name, given)
    yield (
        "trained-on/rbmrec",
        lambda: headline(evaluator().evaluate(bench.scorer(bench.train("reference"))).metrics),
    )


def _others(dataset: Dataset) -> Dataset:
    kept = np.flatnonzero(np.arange(len(dataset.users)) % _EVERY)
    return replace(
        dataset,
        name="others",
        users=Texts.of(dataset.users[index] for index in kept.tolist()),
        ratings=dataset.ratings.take(kept),
        parts=dataset.parts[dataset.ratings.positions(kept)],
    )


def tables(got: Results) -> dict[str, str]:
    labels = {given: f"New, giving {given} ratings" for given in _GIVEN}
    columns = [("rbmrec", "rmse"), ("bias", "rmse"), ("rbmrec", NDCG), ("popular", NDCG)]
    lines = [
        [label, *(score(got(f"{given}/{name}", metric)) for name, metric in columns)]
        for given, label in (labels | {"trained-on": "The same users, trained on"}).items()
    ]
    return {"newcomers": table(["Users", "RMSE", "`bias`", "nDCG@10", "`popular`"], lines)}
