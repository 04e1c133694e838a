"""rbmrec and its peers on the same splits, through the one evaluator."""

import statistics
from collections.abc import Callable
from functools import partial

from benchmarks import ease
from benchmarks.bench import HEADLINE, NDCG, Bench, Rows, Run, headline
from benchmarks.markdown import amount, grid, score
from benchmarks.peers import PEERS
from benchmarks.results import Results, Row
from rbmrec_cli.baselines import methods
from rbmrec_cli.baselines.fitting import FitOptions
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.evaluation.evaluator import Evaluator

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
_SHORT = 60  # seconds
_FRESH = {f"ml-1m-{seed}": f"ML-1M, {seed}" for seed in (1, 2, 3)}
_OTHERS = {
    "u1": "ML-100K u1",
    "ml-latest-small": "ml-latest-small",
    "filmtrust": "FilmTrust",
    "lastfm": "Last.fm",
}
_IN_README = ("rbmrec", "rbmrec-fast", "myfm", "cmfrec", "ease", "ease+rbmrec", "als")
_CONTENDERS = {
    "reference": tuple(NAMES),
    **dict.fromkeys(_FRESH, _QUICK),
    "u1": (*_SMALL, "svdpp"),
    "ml-latest-small": _SMALL,
    "filmtrust": (*_SMALL, "svdpp"),
    "lastfm": ("rbmrec", "rbmrec-fast", "ease", "als", "popular"),
}


def rows(bench: Bench) -> Rows:
    for data, contenders in _CONTENDERS.items():
        for name in contenders:
            yield f"{data}/{name}", partial(_measure, bench, data, name)


def _measure(bench: Bench, data: str, name: str) -> Row:
    dataset = bench.dataset(data)
    if name in _FLAGS:
        run = bench.train(data, *_FLAGS[name])
        row = bench.test(run) | run.cost | _times(run)
        row |= _medians(data, row, lambda: _times(bench.train_afresh(data, *_FLAGS[name])))
    elif name in PEERS:
        row = PEERS[name].measure(dataset)
        refit = partial(PEERS[name].fit, dataset.before(Part.TEST), **row["settings"])
        row |= _medians(data, row, lambda: {"seconds": refit().seconds})
    elif name == "ease+rbmrec":
        row = ease.reranked(bench, data)
    elif name == "ease":
        row = ease.alone(bench, data)
    else:
        fitted = methods.fit(name, dataset, Part.TEST, FitOptions())
        metrics = Evaluator.of(dataset, Part.TEST).evaluate(fitted.scorer).metrics
        row = headline(metrics) | {"seconds": fitted.seconds}
    return row | {"split": dataset.fingerprint}


def _times(run: Run) -> Row:
    return {"seconds": run.seconds, "training": run.report["seconds"]}


def _medians(data: str, first: Row, again: Callable[[], Row]) -> Row:
    """Of three times, where they are published and short enough for a moment's load to move."""
    if data != "reference" or first["seconds"] > _SHORT:
        return {}
    turns = first, again(), again()
    return {field: statistics.median(turn[field] for turn in turns) for field in turns[-1]}


def tables(got: Results) -> dict[str, str]:
    def reference(name: str, field: str) -> str:
        row = f"reference/{name}"
        if field == "ratio":
            return amount(got.ratio(row, "reference/rbmrec"), "×")
        unit = {"seconds": " s", "training": " s", "gb": " GB"}.get(field)
        return amount(got(row, field), unit) if unit else score(got(row, field))

    def others(metric: str) -> str:
        sets = _FRESH | _OTHERS
        return grid("Recommender", NAMES, sets, lambda it, data: score(got(f"{data}/{it}", metric)))

    main = {"rmse": "RMSE", NDCG: "nDCG@10", "seconds": "Time"}
    costs = {"ratio": "Over rbmrec's", "training": "Training", "gb": "Peak memory"}
    in_readme = {name: NAMES[name] for name in _IN_README}
    return {
        "readme-ratings": grid(
            "Ratings held out at random, on MovieLens 1M", in_readme, main, reference
        ),
        "reference": grid("Recommender", NAMES, main | costs, reference),
        "others-rmse": others("rmse"),
        "others-ndcg": others(NDCG),
    }
