"""rbmrec and its peers on the same splits, through the one evaluator."""

import statistics
from collections.abc import Callable
from functools import partial

from benchmarks import ease
from benchmarks.bench import HEADLINE, NDCG, Bench, Rows, Run, headline
from benchmarks.markdown import amount, code, score, settings, table
from benchmarks.peers import PEERS
from benchmarks.results import Results, Row
from rbmrec_cli.baselines import methods
from rbmrec_cli.baselines.fitting import Options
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
_FRESH = {f"ml-1m-{seed}": f"Seed {seed}" for seed in (1, 2, 3)}
_OTHERS = {
    "u1": "ML-100K u1",
    "ml-latest-small": "ml-latest-small",
    "filmtrust": "FilmTrust",
    "lastfm": "Last.fm",
}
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
        fitted = next(methods.fit(name, dataset, Part.TEST, Options()))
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
    def across(sets: dict[str, str], metric: str) -> str:
        lines = [
            [label, *(score(got(row, metric)) for row in own), code(got.commits(*own))]
            for name, label in NAMES.items()
            if (own := [f"{data}/{name}" for data in sets])
            if any(got(row, metric) >= 0 for row in own)
        ]
        return table(["Recommender", *sets.values(), "Measured at"], lines)

    reference = [
        [
            label,
            *(score(got(row, metric)) for metric in ("rmse", NDCG)),
            amount(got(row, "gb"), " GB"),
            amount(got(row, "seconds"), " s"),
            amount(got(row, "training"), " s"),
            *(
                amount(got.ratio(row, f"reference/{ours}"), "×")
                for ours in ("rbmrec", "rbmrec-fast")
            ),
            settings(got.rows[row]),
            code(got.commits(row)),
        ]
        for name, label in NAMES.items()
        if (row := f"reference/{name}") in got.rows
    ]
    header = [
        "Recommender",
        "RMSE",
        "nDCG@10",
        "Peak memory",
        "Time",
        "Of it, training",
        "Over rbmrec's",
        "Over fast's",
    ]
    return {
        "reference": table([*header, "Settings", "Measured at"], reference),
        "fresh-rmse": across(_FRESH, "rmse"),
        "fresh-ndcg": across(_FRESH, NDCG),
        "others-rmse": across(_OTHERS, "rmse"),
        "others-ndcg": across(_OTHERS, NDCG),
    }
