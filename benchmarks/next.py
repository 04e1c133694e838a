"""What comes next: rbmrec and its parts, beside counting and the sequential peers."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import ease, lightfm, process, terms
from benchmarks.bench import NDCG, Bench, Rows, headline
from benchmarks.markdown import amount, beside, grid, score
from benchmarks.process import BenchmarkError
from benchmarks.results import Results, Row, cores
from rbmrec_cli.baselines import methods
from rbmrec_cli.baselines.fitting import FitOptions
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import Scorer


class Task(NamedTuple):
    data: str
    contenders: tuple[str, ...]
    include_rated: bool = False


_OURS, _IDS = ("rbmrec", "rbm", "terms"), ("rbmrec-ids", "rbm-ids")
_COUNTS = ("popular", "transitions", "item-knn")
_EASE = ("ease", "ease+terms")
_PEERS = (*_EASE, "lightfm", "lightfm-ids", "sasrec")
_AMAZON = (*_OURS, *_IDS, *_COUNTS, "content", *_PEERS)
_NEW = ("rbmrec", "content", "lightfm")
TASKS = {
    "beauty": Task("beauty", _AMAZON),
    "sports": Task("sports", _AMAZON),
    "ml-1m-last": Task("ml-1m-last", (*_OURS, *_IDS, *_COUNTS, "trending", *_PEERS)),
    "ml-1m-latest": Task("ml-1m-dated", (*_OURS, *_COUNTS, "trending", *_EASE)),
    "retail": Task("retail", (*_OURS, *_COUNTS, "trending", *_PEERS)),
    "retail-repeats": Task("retail", (*_OURS, "trending", "favourites", *_EASE, "sasrec"), True),
    "beauty-new": Task("beauty-new", _NEW),
    "ml-1m-new": Task("ml-1m-new", _NEW),
}
_LABELS = {
    "rbmrec": "**rbmrec**",
    "rbm": "… its RBMs alone",
    "terms": "… its counts alone",
    "rbmrec-ids": "**rbmrec**, from ids alone",
    "rbm-ids": "… its RBMs alone, from ids",
    **{name: f"`{name}`" for name in (*_COUNTS, "trending", "favourites", "content")},
    "ease": "EASE with recency",
    "ease+terms": "EASE in the RBMs' place",
    "lightfm": "LightFM with features",
    "lightfm-ids": "LightFM, from ids alone",
    "sasrec": "SASRec, from ids alone",
}
_NEXT = {
    "beauty": "Beauty",
    "sports": "Sports",
    "ml-1m-last": "ML-1M, last",
    "ml-1m-latest": "ML-1M, latest",
    "retail": "Retail, new",
    "retail-repeats": "Retail, repeats",
}
_NEW_ITEMS = {"beauty-new": "Beauty", "ml-1m-new": "ML-1M"}


def rows(bench: Bench) -> Rows:
    def measure(task: Task, name: str) -> Row:
        own = _MEASURES.get(name) or partial(_baseline, name)
        return own(bench, task) | {"split": bench.dataset(task.data).fingerprint}

    for label, task in TASKS.items():
        for name in task.contenders:
            yield f"{label}/{name}", partial(measure, task, name)


def _tested(bench: Bench, task: Task, scorer: Scorer) -> Row:
    evaluator = Evaluator.of(bench.dataset(task.data), Part.TEST, include_rated=task.include_rated)
    return headline(evaluator.evaluate(scorer).metrics)


def _rbmrec(bench: Bench, task: Task) -> Row:
    run = bench.train(task.data)
    scorer = bench.scorer(run)
    weights = scorer.model.blend.ranking_weights(include_rated=task.include_rated)
    return _tested(bench, task, scorer) | run.cost | {"settings": weights}


def _part(bench: Bench, task: Task, *, rbm: bool) -> Row:
    return _blended(bench, task, terms.part(bench, task.data, rbm=rbm)[Part.TEST])


def _ease_with_terms(bench: Bench, task: Task) -> Row:
    return _blended(bench, task, ease.with_terms(bench, task.data, task.include_rated)[Part.TEST])


def _blended(bench: Bench, task: Task, scorer: ModelScorer) -> Row:
    weights = scorer.model.blend.ranking_weights(include_rated=task.include_rated)
    return _tested(bench, task, scorer) | {"settings": weights, "rmse": None}


def _from_ids(measure: Callable[[Bench, Task], Row]) -> Callable[[Bench, Task], Row]:
    return lambda bench, task: measure(bench, task._replace(data=f"{task.data}-ids"))


def _baseline(name: str, bench: Bench, task: Task) -> Row:
    options = FitOptions(include_rated=task.include_rated)
    fitted = methods.fit(name, bench.dataset(task.data), Part.TEST, options)
    return _tested(bench, task, fitted.scorer) | {"settings": fitted.settings}


def _lightfm(bench: Bench, task: Task, *, features: bool) -> Row:
    dataset = bench.dataset(task.data)
    return lightfm.measure(dataset, features=features, include_rated=task.include_rated)


def _sasrec(bench: Bench, task: Task) -> Row:
    """As any other tool is scored: from `export split`, and through `eval --lists`."""
    if bench.rectools is None:
        raise BenchmarkError("SASRec needs --rectools, the Python of an environment that has it")
    folder, repeats = bench.export(task.data), ["--include-rated"] * task.include_rated
    script, lists = Path(__file__).with_name("sasrec.py"), folder / "sasrec.csv"
    limits = (
        "--threads",
        cores(),
        "--minutes",
        bench.minutes,
        "--epochs",
        2 if bench.shrink else 500,
    )
    done = process.python(["-P", script, folder, lists, *limits, *repeats], program=bench.rectools)
    report = bench.json("eval", "--data", task.data, "--lists", lists, *repeats)
    found = headline(report["metrics"]) | {"gb": done.gb, "lists": report["lists"]}
    return found | json.loads(done.stdout.splitlines()[-1])


_MEASURES: dict[str, Callable[[Bench, Task], Row]] = {
    "rbmrec": _rbmrec,
    "rbm": partial(_part, rbm=True),
    "terms": partial(_part, rbm=False),
    "rbmrec-ids": _from_ids(_rbmrec),
    "rbm-ids": _from_ids(partial(_part, rbm=True)),
    "ease": lambda bench, task: ease.alone(bench, task.data, include_rated=task.include_rated),
    "ease+terms": _ease_with_terms,
    "lightfm": partial(_lightfm, features=True),
    "lightfm-ids": partial(_lightfm, features=False),
    "sasrec": _sasrec,
}


def tables(got: Results) -> dict[str, str]:
    def ndcg(name: str, task: str) -> str:
        stopped = got.rows.get(row := f"{task}/{name}", {}).get("out_of_time")
        return score(got(row, NDCG)) + ", stopped by its time budget" * bool(stopped)

    def seconds(name: str, task: str) -> str:
        row = f"{task}/{name}"
        least = "≥ " * bool(got.rows.get(row, {}).get("out_of_time"))
        figures = amount(got(row, "seconds"), " s"), amount(got.ratio(row, f"{task}/rbmrec"), "×")
        own, ratio = (least * it[0].isdigit() + it for it in figures)
        return own if name == "rbmrec" else beside(own, ratio)

    return {
        "next": grid("nDCG@10", _LABELS, _NEXT, ndcg),
        "next-time": grid("Time", _LABELS, _NEXT, seconds),
        "new-items": grid("nDCG@10", _LABELS, _NEW_ITEMS, ndcg),
    }
