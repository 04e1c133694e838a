"""At 200,000 items: what a filter adds to a list's cost, a change of stock, and a search."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.bench import RBMREC, Bench, Rows
from benchmarks.markdown import amount, beside, grid, table
from benchmarks.results import Results, Row
from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.search import WordIndex
from rbmrec_cli.recommender import Recommender

_ITEMS, _HIDDEN, _LISTS = 200_000, 64, 100
_MODELS = {
    "rbm": (f"An RBM of {_HIDDEN} hidden units", {"choice": 1.0}),
    "popular": ("Popularity alone", {"popularity": 1.0}),
}
# Each list gets an expression of its own, so that none is answered from a cache.
_CASES: dict[str, tuple[str, Callable[[int], dict[str, Any]]]] = {
    "plain": ("No filter", lambda n: {}),
    "half": (
        "`price < P and stock > 0`, which keeps about half",
        lambda n: {"where": f"price < {30 + n / 100} and stock > 0"},
    ),
    "few": (
        '`brand in (A, B) and "T" in tags`, which keeps about 30',
        lambda n: {"where": f'brand in ("B{n}", "B{n + 1}") and "t{n % 50}" in tags'},
    ),
    "boost": ("`--boost '2:price > P'`", lambda n: {"boost": (2, f"price > {30 + n / 100}")}),
}
_TYPED = 300
_SEARCHES: dict[str, tuple[str, Callable[[str], str]]] = {
    "letter": ("Its first letter", lambda it: it[0]),
    "half": ("Its first half", lambda it: it[: len(it) // 2]),
    "whole": ("All of it", lambda it: it),
    "typo": ("All of it, with two letters swapped", lambda it: it[0] + it[2] + it[1] + it[3:]),
}


def rows(bench: Bench) -> Rows:
    yield "200k", partial(_measure, bench)
    yield "search", partial(_search, bench)


def _search(bench: Bench) -> Row:
    """The CPU time of searches among titles of made-up words, whose counts follow Zipf's law."""
    count, rng = _ITEMS // (100 if bench.shrink else 1), np.random.default_rng(0)
    syllables = [first + vowel for first in "bcdfghklmnprstvw" for vowel in "aeiou"]
    words = ["".join(it[: 2 + at % 3]) for at, it in enumerate(rng.choice(syllables, (count, 4)))]
    drawn = (len(words) ** rng.random((count, 6))).astype(int).tolist()
    names = [" ".join(words[it] for it in own[: 1 + at % 6]) for at, own in enumerate(drawn)]
    titles = [f"{it}{', The' * (at % 5 == 0)} ({1920 + at % 105})" for at, it in enumerate(names)]
    catalogue = Catalogue.of([str(it) for it in range(count)], titles)
    started = time.thread_time()
    index = WordIndex(catalogue, rng.zipf(2, count))
    figures = {"index": time.thread_time() - started}
    for case, (_, typed) in _SEARCHES.items():
        seconds = []
        for name in rng.choice(np.array(names, object), _TYPED):
            started = time.thread_time()
            index.search(typed(name), 10)
            seconds.append(time.thread_time() - started)
        figures |= {f"{case}/{it}": float(np.percentile(seconds, it)) for it in (50, 99)}
    return figures


def _measure(bench: Bench) -> Row:
    """The log is random and the blend is set by hand: a list's cost follows from their shape."""
    count, rng = _ITEMS // (100 if bench.shrink else 1), np.random.default_rng(0)
    orders, products, stock = (bench.scratch / f"{it}.csv" for it in ("log", "products", "stock"))
    items = np.append(np.arange(count), (count * rng.random(count // 4) ** 4).astype(int))
    users = rng.integers(0, count // 20, len(items))
    pd.DataFrame({"user": users, "item": items}).to_csv(orders, index=False)
    catalogue = pd.DataFrame(
        {
            "item": np.arange(count),
            "price": rng.lognormal(3, 1, count).round(2),
            "stock": rng.integers(0, 5, count),
            "brand": [f"B{it}" for it in rng.integers(0, 500, count)],
            "tags": [f"t{a}|t{b}" for a, b in rng.integers(0, 50, (count, 2))],
        }
    )
    catalogue.to_csv(products, index=False)
    catalogue.assign(stock=rng.integers(0, 5, count))[["item", "stock"]].to_csv(stock, index=False)
    bench.json("prepare", orders, "--titles", products, "--name", "stock", "--ratios", "100/0/0")
    name = bench.json("train", "--data", "stock", "--epochs", 1, "--hidden", _HIDDEN)["model"]
    stored, figures = bench.home.models.load(name), {}
    for kind, (_, ranking) in _MODELS.items():
        scorer = stored.scorer.with_blend(replace(stored.model.blend, ranking=ranking))
        seconds = _list_seconds(Recommender(replace(stored, scorer=scorer)))
        figures |= {f"{kind}/{case}": it for case, it in seconds.items()}
    update = bench.python(*RBMREC, "update", "--data", "stock", "--titles", stock)
    return figures | {"update": update.seconds}


def _list_seconds(model: Recommender) -> Row:
    """The median CPU time of a list on one thread. The cases take turns."""
    from threadpoolctl import threadpool_limits

    model.warm_up()
    seconds: dict[str, list[float]] = {case: [] for case in _CASES}
    with threadpool_limits(1):
        for n in range(_LISTS):
            for case, (_, options) in _CASES.items():
                started = time.thread_time()
                model.recommend(model.stored.dataset.users[n], **options(n))
                seconds[case].append(time.thread_time() - started)
    return {case: float(np.median(own)) for case, own in seconds.items()}


def tables(got: Results) -> dict[str, str]:
    def cell(case: str, kind: str) -> str:
        seconds, plain = (got("200k", f"{kind}/{it}") for it in (case, "plain"))
        return beside(amount(1000 * seconds, " ms"), amount(seconds / plain, "×"))

    cases, kinds = ({name: it[0] for name, it in group.items()} for group in (_CASES, _MODELS))
    searches = [
        [label, *(amount(1000 * got("search", f"{case}/{it}"), " ms") for it in (50, 99))]
        for case, (label, _) in _SEARCHES.items()
    ]
    return {
        "catalogue": grid("CPU time of a list", cases, kinds, cell),
        "search": table(["Typed, of a title", "Median", "99th percentile"], searches),
    }
