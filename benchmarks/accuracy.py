"""rbmrec and its peers on the same splits, through the one evaluator."""

import time
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from benchmarks.bench import HEADLINE, NDCG, Bench, Rows, headline
from benchmarks.markdown import amount, score, table
from benchmarks.peers import PEERS
from benchmarks.results import Results, Row
from rbmrec_cli.baselines import methods
from rbmrec_cli.baselines.ease import Ease, Gram
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.rbm.model import SHORTLIST, ModelScorer
from rbmrec_cli.scoring.evaluator import Evaluator
from rbmrec_cli.scoring.lists import Lists
from rbmrec_cli.scoring.scorer import Scorer, Users

NAMES = {
    "rbmrec": "rbmrec",
    "rbmrec-fast": "rbmrec --preset fast",
    "rbmrec-headline": "rbmrec --hidden 100 --k 10 --epochs 10",
    "myfm": "myFM",
    "cmfrec": "cmfrec",
    "svdpp": "Surprise SVD++",
    "svd-tuned": "Surprise SVD, tuned",
    "svd": "Surprise SVD, default",
    "bias": "bias",
    "ease": "EASE",
    "ease+rbmrec": "EASE with rbmrec's P(like) and recency",
    "als": "implicit ALS",
    "popular": "popular",
}
_FLAGS = {"rbmrec": (), "rbmrec-fast": ("--preset", "fast"), "rbmrec-headline": HEADLINE}
_QUICK = ("rbmrec", "rbmrec-fast", "cmfrec", "bias", "ease", "ease+rbmrec", "popular")
_SMALL = (*_QUICK, "svd", "svd-tuned", "myfm", "als")
_POWERS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
_FRESH = {f"ml-1m-{seed}": f"Seed {seed}" for seed in (1, 2, 3)}
_OTHERS = {
    "u1": "ML-100K u1",
    "ml-latest-small": "ml-latest-small",
    "filmtrust": "FilmTrust",
    "lastfm": "Last.fm",
    "ml-1m-dated": "ML-1M, latest held out",
}
_CONTENDERS = {
    "reference": tuple(NAMES),
    **dict.fromkeys(_FRESH, _QUICK),
    "u1": (*_SMALL, "svdpp"),
    "ml-latest-small": _SMALL,
    "filmtrust": (*_SMALL, "svdpp"),
    "lastfm": ("rbmrec", "rbmrec-fast", "ease", "als", "popular"),
    "ml-1m-dated": (*_QUICK, "als"),
}


def rows(bench: Bench) -> Rows:
    for data, contenders in _CONTENDERS.items():
        for name in contenders:
            yield f"{data}/{name}", partial(_measure, bench, data, name)


def _measure(bench: Bench, data: str, name: str) -> Row:
    dataset = bench.dataset(data)
    evaluator = Evaluator.of(dataset, Part.TEST)
    if name in _FLAGS:
        run = bench.train(data, *_FLAGS[name])
        row = bench.test(run) | run.cost
    elif name in PEERS:
        row = PEERS[name].measure(dataset)
    elif name == "ease+rbmrec":
        ease, facts = _ease(bench, data)
        power = _like_power(bench, data, facts["settings"]["lambda"])
        helped = _Helped(ease, bench.scorer(bench.train(data)), power)
        row = headline(evaluator.evaluate(helped).metrics) | {"settings": {"beta": power}}
    elif name == "ease":
        ease, facts = _ease(bench, data)
        row = headline(evaluator.evaluate(ease).metrics) | facts
    else:
        fitted = next(methods.fit(name, dataset, Part.TEST, methods.Options()))
        row = headline(evaluator.evaluate(fitted.scorer).metrics) | {"seconds": fitted.seconds}
    return row | {"split": dataset.fingerprint}


@lru_cache(maxsize=1)
def _ease(bench: Bench, data: str) -> tuple[Ease, Row]:
    dataset = bench.dataset(data)
    penalty, started = methods.ease_penalty(dataset), time.perf_counter()
    ease = Gram(dataset.before(Part.TEST)).solve(penalty)
    return ease, {"seconds": time.perf_counter() - started, "settings": {"lambda": penalty}}


def _like_power(bench: Bench, data: str, penalty: float) -> float:
    """EASE's own best β, found with a model that has not learnt from validation."""
    dataset = bench.dataset(data)
    evaluator, ease = (
        Evaluator.of(dataset, Part.VALID),
        Gram(dataset.part(Part.TRAIN)).solve(penalty),
    )
    rbm = bench.scorer(bench.train(data, "--final-epochs", 0), Part.VALID)
    return max(
        _POWERS, key=lambda power: evaluator.evaluate(_Helped(ease, rbm, power)).metrics[NDCG]
    )


@dataclass(frozen=True, eq=False)
class _Helped(Scorer):
    """EASE in the place of the choice RBM, with the rest of the model as it is."""

    ease: Ease
    rbm: ModelScorer
    power: float

    def rank(self, users: Users, top: int) -> Lists:
        blend = self.rbm.model.blend
        found = self.ease.rank(replace(users, emphasis=blend.recency(users.histories)), SHORTLIST)
        likes = self.rbm.likes(self.rbm.tastes(users), found)
        assert likes is not None
        scores = found.scores.clip(0) * likes**self.power
        return Lists.ranked(found.items, np.where(found.filled, scores, -np.inf), top)


def tables(got: Results) -> dict[str, str]:
    for data in _CONTENDERS:
        if len({row["split"] for name, row in got.rows.items() if name.startswith(f"{data}/")}) > 1:
            raise SystemExit(f"The splits of {data} differ. Run accuracy --only '{data}/*' --redo.")

    def across(sets: dict[str, str], metric: str) -> str:
        show = partial(amount, unit=" s") if metric == "seconds" else score
        lines = [
            [label, *(show(got(f"{data}/{name}", metric)) for data in sets)]
            for name, label in NAMES.items()
        ]
        return table(["Recommender", *sets.values()], lines)

    reference = [
        [
            label,
            *(score(got(row, metric)) for metric in ("rmse", NDCG)),
            amount(got(row, "seconds"), " s"),
            amount(got(row, "gb"), " GB"),
            ", ".join(f"{k} {v}" for k, v in got.rows[row].get("settings", {}).items()),
        ]
        for name, label in NAMES.items()
        if (row := f"reference/{name}") in got.rows
    ]
    header = ["Recommender", "RMSE", "nDCG@10", "Time", "Peak memory", "Settings"]
    return {
        "reference": table(header, reference),
        "fresh-rmse": across(_FRESH, "rmse"),
        "fresh-ndcg": across(_FRESH, NDCG),
        "others-rmse": across(_OTHERS, "rmse"),
        "others-ndcg": across(_OTHERS, NDCG),
        "others-time": across(_OTHERS, "seconds"),
    }
