"""The true future: rbmrec gets a log up to a date and no flags, and its lists are scored here.

Each set is cut three times. Settings were chosen on the first two cuts, and never on the last.
"""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import product, starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import ease, terms
from benchmarks.bench import NDCG, RBMREC, Bench, Rows
from benchmarks.markdown import beside, grid, score
from benchmarks.results import Results, Row
from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.lists import top_n
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import Candidates, Users, blocks

_TOP, _DAY = 10, 86_400
_HALF_LIVES = (1, 3, 7, 14, 30, 90, 180, 365, 10_000)  # days
_OFFSET = 0.3  # added to a count before its log is taken
_COLUMNS = ["user", "item", "rating", "timestamp"]
_RETAIL = {"CustomerID": "user", "StockCode": "item", "InvoiceDate": "timestamp"}


class Log(NamedTuple):
    label: str
    file: str
    like_from: float | None = None  # None is a shop, where customers buy again
    # The first day of each future of 30 days. Else each is a tenth of the rows, from 70% on.
    dates: tuple[str, ...] = ()


LOGS = {
    "movietweetings": Log("MovieTweetings", "movietweetings-50k.csv.xz", 8),
    "music": Log("Music", "music.csv.xz", 4),
    "ml-100k": Log("ML-100K", "ml-100k.zip", 4),
    "retail": Log(
        "Retail", "online-retail.csv.xz", None, ("2011-06-10", "2011-09-10", "2011-11-10")
    ),
}
_CUTS = (1, 2, 3)


@dataclass(frozen=True, eq=False)
class Cut:
    """A log's past and future, with the columns user, item, timestamp and liked."""

    name: str  # of the dataset that rbmrec makes of the past
    past: pd.DataFrame
    future: pd.DataFrame
    repeats: bool  # whether a list may hold the user's own items

    @cached_property
    def wanted(self) -> "pd.Series[set[str]]":
        """By known user: the known items that they went on to like."""
        past, later = self.past, self.future[self.future.liked]
        later = later[later.user.isin(past.user) & later.item.isin(past.item)]
        if not self.repeats:
            pairs = [pd.MultiIndex.from_frame(it[["user", "item"]]) for it in (later, past)]
            later = later[~pairs[0].isin(pairs[1])]
        return later.groupby("user").item.agg(set)

    def scored(self, lists: dict[str, list[str]]) -> Row:
        """Return the mean nDCG and its standard error. A user with no list scores 0."""
        gains = 1 / np.log2(np.arange(_TOP) + 2)
        each = [
            sum(gain for gain, item in zip(gains, lists.get(user, []), strict=False) if item in own)
            / gains[: len(own)].sum()
            for user, own in self.wanted.items()
        ]
        error = float(np.std(each) / len(each) ** 0.5)
        return {NDCG: float(np.mean(each)), "standard_error": error, "users": len(each)}


def rows(bench: Bench) -> Rows:
    def measure(name: str, number: int, repeats: bool, contender: str) -> Row:
        return _MEASURES[contender](bench, _cut(bench, name, number, repeats))

    for name, log in LOGS.items():
        for number in _CUTS:
            for task in _tasks(name, log):
                for contender in _MEASURES:
                    row = partial(measure, name, number, task != name, contender)
                    yield f"{task}-{number}/{contender}", row


def _tasks(name: str, log: Log) -> dict[str, str]:
    if log.like_from:
        return {name: log.label}
    return {name: f"{log.label}, new items", f"{name}-repeats": f"{log.label}, with repeats"}


@cache
def _read(path: Path) -> pd.DataFrame:
    """The file's rows as it has them, with ids as text."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open("ml-100k/u.data") as file:
            return pd.read_csv(file, sep="\t", names=_COLUMNS, dtype={"user": str, "item": str})
    return pd.read_csv(path, dtype=dict.fromkeys(["user", "item", "CustomerID", "StockCode"], str))


def _cut(bench: Bench, name: str, number: int, repeats: bool) -> Cut:
    """Cut a log, and give `bench` the past as a set: the file's own rows and columns."""
    log = LOGS[name]
    original = _read(bench.data / log.file)
    events = original.rename(columns=_RETAIL)
    if log.dates:
        seconds = pd.to_datetime(events.timestamp).astype("datetime64[s]").astype(int)
        events = events.assign(timestamp=seconds)
        start = pd.Timestamp(log.dates[number - 1]).timestamp()
        end = start + 30 * _DAY
    else:
        start, end = events.timestamp.quantile([(6 + number) / 10, (7 + number) / 10])
        end += number == _CUTS[-1]
    if (dataset := f"{name}-{number}") not in bench.given:
        original[events.timestamp < start].to_csv(
            path := bench.scratch / f"{dataset}.csv", index=False
        )
        bench.given[dataset] = [path]
    if log.like_from:
        events = events.assign(liked=events.rating >= log.like_from)
    else:
        events = events[events.Quantity > 0].assign(liked=True)
    times = events.timestamp
    return Cut(dataset, events[times < start], events[(times >= start) & (times < end)], repeats)


def _rbmrec(bench: Bench, cut: Cut) -> Row:
    """`prepare FILE`, `train` and `recommend --all`."""
    out, model = bench.scratch / "lists.csv", bench.train(cut.name).model
    out.unlink(missing_ok=True)
    flags = ["--include-rated"] * cut.repeats
    bench.python(*RBMREC, "recommend", "--all", "--model", model, "--out", out, *flags)
    lists = pd.read_csv(out, dtype=str)
    return cut.scored(lists.groupby("user").item.agg(list).to_dict())


def _listed(bench: Bench, cut: Cut, scorer: ModelScorer) -> Row:
    dataset, lists = bench.dataset(cut.name), {}
    ids, items = np.array(dataset.users.tolist()), np.array(dataset.catalogue.ids.tolist())
    known = np.flatnonzero(np.isin(ids, cut.wanted.index))
    candidates = Candidates.among(dataset.listable, include_rated=cut.repeats)
    for at in blocks(len(known), len(items)):
        found = scorer.rank(Users.of(dataset.ratings, known[at]), _TOP, candidates)
        lists |= dict(zip(ids[known[at]], items[found.items].tolist(), strict=True))
    return cut.scored(lists)


def _part(bench: Bench, cut: Cut, *, rbm: bool) -> Row:
    return _listed(bench, cut, terms.part(bench, cut.name, rbm=rbm)[None])


def _ease(bench: Bench, cut: Cut) -> Row:
    return _listed(bench, cut, ease.with_terms(bench, cut.name, cut.repeats)[None])


def _best_count(bench: Bench, cut: Cut) -> Row:
    """The best of many decayed counts, chosen on the future itself, which flatters it.

    It counts all rows or the liked ones. Where repeats count, it tilts each user's own counts.
    """
    past, users = cut.past, cut.wanted.index
    columns, items = pd.factorize(past.item)
    rows, names = users.get_indexer(past.user), np.array(items)
    is_own, ages = rows >= 0, (past.timestamp.max() - past.timestamp.to_numpy()) / _DAY

    @cache
    def own(half_life: int) -> Array:
        counts = np.zeros((len(users), len(items)), np.float32)
        np.add.at(counts, (rows[is_own], columns[is_own]), 0.5 ** (ages[is_own] / half_life))
        return np.log1p(counts / _OFFSET) if cut.repeats else np.where(counts > 0, -np.inf, 0)

    def scored(half_life: int, only_liked: bool, own_half_life: int, tilt: float) -> Row:
        weights = 0.5 ** (ages / half_life) * (past.liked.to_numpy() | (not only_liked))
        scores = own(own_half_life) + tilt * np.log(np.bincount(columns, weights) + _OFFSET)
        best = names[top_n(scores, _TOP).items].tolist()
        return cut.scored(dict(zip(users, best, strict=True))) | {"half_life": half_life}

    if cut.repeats:
        choices = product((3, 14), [False], (90, 365), (0.25, 0.5, 1.0))
    else:
        choices = product(_HALF_LIVES, {False, not past.liked.all()}, _HALF_LIVES[-1:], [1.0])
    return max(starmap(scored, choices), key=lambda it: it[NDCG])


_MEASURES: dict[str, Callable[[Bench, Cut], Row]] = {
    "rbmrec": _rbmrec,
    "rbm": partial(_part, rbm=True),
    "terms": partial(_part, rbm=False),
    "count": _best_count,
    "ease": _ease,
}
_LABELS = {
    "rbmrec": "**rbmrec**",
    "rbm": "Its RBMs alone",
    "terms": "Its counts alone",
    "count": "The best plain count",
    "ease": "EASE in the RBMs' place",
}


def tables(got: Results) -> dict[str, str]:
    def ndcg(task: str, contender: str) -> str:
        figure, error = (
            score(got(f"{task}/{contender}", it), 3) for it in (NDCG, "standard_error")
        )
        return (
            beside(figure, f"± {error}" if error[0].isdigit() else error)
            if contender == "rbmrec"
            else figure
        )

    tasks = {key: label for name, log in LOGS.items() for key, label in _tasks(name, log).items()}
    cuts = {f"{key}-{n}": f"{label}, cut {n}" for key, label in tasks.items() for n in _CUTS}
    last = {f"{key}-{_CUTS[-1]}": label for key, label in tasks.items()}
    rivals = {name: _LABELS[name] for name in ("rbmrec", "count", "ease")}
    return {
        "future": grid("nDCG@10", cuts, _LABELS, ndcg),
        "readme-future": grid("What people took next, as nDCG@10", last, rivals, ndcg),
    }
