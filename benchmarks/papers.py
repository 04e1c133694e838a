"""rbmrec under the protocols of the sequential papers, so that its figures may stand by theirs.

It never reads what they hold out: not for a weight, a count, the blend or the epoch to stop at.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.bench import Bench, Rows
from benchmarks.markdown import score, table
from benchmarks.results import Results, Row
from rbmrec_cli.data.csr import Array, CsrMatrix, offsets, ranges
from rbmrec_cli.model.scorer import Candidates, Users, blocks

_LAST_FOR_VALIDATION = ("--split", "leave-one-out", "--ratios", "95/5/0")


def _read(bench: Bench, file: str) -> pd.DataFrame:
    log = pd.read_csv(bench.data / file, dtype={"item": str})
    log = log[log.user % 20 == 0] if bench.shrink else log
    return log.sort_values(["user", "position"], ignore_index=True)


def _last_item(bench: Bench, name: str, file: str, titles: str | None = None) -> Row:
    """Train without each user's last two items, and find the last from all before it."""
    log = _read(bench, file)
    ages = log.groupby("user").cumcount(ascending=False).to_numpy()
    flags = [*_LAST_FOR_VALIDATION, *(("--titles", bench.data / titles) if titles else ())]
    return _scored(bench, name, log[ages >= 2], flags, log, ages == 0, 10)


def _next_click(bench: Bench, name: str) -> Row:
    """Train on the training sessions with no flags. Each prefix of a test session is a case."""
    train, test = (_read(bench, f"diginetica-{part}.csv.xz") for part in ("train", "test"))
    is_case = test.groupby("user").cumcount().to_numpy() > 0
    return _scored(bench, name, train, [], test, is_case, 20)


def _scored(
    bench: Bench, name: str, train: pd.DataFrame, flags: list[object],
    log: pd.DataFrame, is_case: Array, top: int,
) -> Row:  # fmt: skip
    """Rank the whole catalogue for some rows of `log`, each from its user's earlier rows."""
    train.to_csv(path := bench.scratch / f"{name}.csv", index=False)
    bench.given[name] = [path, *flags]
    stored = bench.home.models.load(bench.train(name).model)
    dataset, cases = stored.dataset, np.flatnonzero(is_case)
    items = pd.Index(dataset.catalogue.ids.tolist()).get_indexer(log.item).astype(np.int32)
    users = pd.Index(dataset.users.tolist()).get_indexer(log.user.astype(str))[cases]
    lengths = log.groupby("user").cumcount().to_numpy()[cases]
    earlier, width = ranges(cases - lengths, lengths), len(dataset.catalogue)
    unrated = np.full(len(earlier), np.nan, np.float32)
    histories = CsrMatrix(offsets(lengths), items[earlier], unrated, width, earlier.astype(float))
    everyone = Users(users, histories.where(histories.indices >= 0))
    candidates = Candidates(include_rated=dataset.repeats)
    lists = [
        stored.scorer.rank(everyone.take(at), top, candidates).items
        for at in blocks(len(cases), width)
    ]
    hits = (np.vstack(lists) == items[cases, None]) & (items[cases, None] >= 0)
    ranks = np.arange(1, top + 1)
    gains = {"hit_rate": ranks**0, "ndcg": 1 / np.log2(ranks + 1), "mrr": 1 / ranks}
    found = {f"{metric}@{top}": float((hits @ gain).mean()) for metric, gain in gains.items()}
    return found | {"cases": len(cases)}


class Task(NamedTuple):
    label: str
    measure: Callable[[Bench, str], Row]
    published: dict[str, str]  # by metric


_BEAUTY = partial(_last_item, file="beauty.csv.gz")
TASKS = {
    "beauty-ids": Task("Beauty, from ids alone", _BEAUTY, {"ndcg@10": "BSARec 0.0611"}),
    "beauty-titles": Task(
        "Beauty, with tags and titles",
        partial(_BEAUTY, titles="beauty-titles.csv.xz"),
        {"ndcg@10": "EAGER 0.0525, TIGER 0.0384"},
    ),
    "ml-1m": Task(
        "All of ML-1M",
        partial(_last_item, file="ml-1m-ordered.csv.xz"),
        {"ndcg@10": "SASRec+ 0.186, ICSRec 0.201; HSTU-large 0.189, or 0.216 as RecTools runs it"},
    ),
    "diginetica": Task(
        "Diginetica", _next_click, {"hit_rate@20": "GCE-GNN 0.542", "mrr@20": "GCE-GNN 0.190"}
    ),
}
_METRICS = {"ndcg@10": "nDCG@10", "hit_rate@20": "Hit rate@20", "mrr@20": "MRR@20"}


def rows(bench: Bench) -> Rows:
    for name, task in TASKS.items():
        yield f"{name}/rbmrec", partial(task.measure, bench, f"papers-{name}")


def tables(got: Results) -> dict[str, str]:
    lines = [
        [task.label, _METRICS[metric], score(got(f"{name}/rbmrec", metric)), published]
        for name, task in TASKS.items()
        for metric, published in task.published.items()
        if f"{name}/rbmrec" in got.rows
    ]
    return {"papers": table(["Set", "Metric", "rbmrec", "Published"], lines)}
