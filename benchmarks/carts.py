"""Carts, clicks, buying again and audiences, on the true future of two shops.

rbmrec gets the past and no flags, and its lists are scored here. Each count is the best of a grid,
chosen on the future itself, which flatters it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.bench import Bench, Rows
from benchmarks.markdown import beside, grid, score
from benchmarks.results import Results, Row
from rbmrec_cli.data.csr import Array
from rbmrec_cli.recommend.lookup import ItemId
from rbmrec_cli.recommender import Recommender

_TOP, _AUDIENCE = 10, 200
_LEAST_ORDER, _CART, _LEAST_BUYERS = 6, 3, 15
_MOST_CASES = 2000  # drawn at random, where there are more
_DAYS_PER_BASKET = 10  # only so that one grid of half-lives serves both shops
_HALF_LIVES = (14, 30, 60, 120, 365, 10_000)  # days
_GAINS = 1 / np.log2(np.arange(_TOP) + 2)
# Settings were chosen on the first two, and on half of TaFeng's customers a basket earlier.
_DATES = ("2011-06-10", "2011-09-10", "2011-10-10", "2011-11-10")
_SETS = {f"retail-{date}": f"Retail, {date}" for date in _DATES} | {"tafeng": "TaFeng"}


class Case(NamedTuple):
    user: int
    given: Array  # items
    wanted: Array


@dataclass(frozen=True, eq=False)
class Shop:
    """A log's past, and what its known users went on to take of its known items."""

    bench: Bench
    name: str
    users: pd.Index
    items: pd.Index
    past: pd.DataFrame  # user, item, order, age in days. The first two are indices
    future: pd.DataFrame  # user, item, time

    @cached_property
    def model(self) -> Recommender:
        return Recommender(self.bench.home.models.load(self.bench.train(self.name).model))

    def listed(self, user: int | None, **keywords: object) -> Array:
        found = self.model.recommend(None if user is None else self.users[user], **keywords)
        return self.items.get_indexer([it.item for it in found])

    def ids(self, items: Array) -> list[ItemId]:
        """Those that the model knows: it has none whose every purchase was returned."""
        known = self.model.stored.dataset.catalogue.ids.find(ids := self.items[items].tolist()) >= 0
        return [ItemId(it) for it, is_known in zip(ids, known, strict=True) if is_known]

    def matrix(self, rows: str, half_life: float = np.inf) -> sparse.csr_array:
        """Users or orders × items: the purchases, halved every `half_life` days."""
        weights = 0.5 ** (self.past.age.to_numpy("f4") / half_life)
        return sparse.csr_array((weights, (self.past[rows], self.past.item)))

    def carts(self, size: int) -> list[Case]:
        """Each customer's first order of six items or more, of which some are given."""
        rng, orders = np.random.default_rng(0), self.future.groupby(["user", "time"]).item.unique()
        orders = orders[orders.map(len) >= _LEAST_ORDER].groupby(level=0).head(1)
        drawn = [(user, rng.permutation(items)) for (user, _), items in orders.items()]
        return _sample([Case(user, items[:size], items[size:]) for user, items in drawn])


def _sample(cases: list[Case]) -> list[Case]:
    return [cases[at] for at in np.random.default_rng(0).permutation(len(cases))[:_MOST_CASES]]


@cache
def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=dict.fromkeys(["user", "item", "CustomerID", "StockCode"], str))


@lru_cache(1)
def _shop(bench: Bench, name: str) -> Shop:
    """Cut a log, and give `bench` the past as a set: the file's own rows and columns."""
    if name == "tafeng":
        original = _read(bench.data / "tafeng.csv.xz")
        later = original.groupby("user").position.transform("max") - original.position
        log = original.assign(time=original.position, age=(later - 1) * _DAYS_PER_BASKET)
        is_past = later > 0
    else:
        original = _read(bench.data / "online-retail.csv.xz")
        times = pd.to_datetime(original.InvoiceDate)
        ages = (pd.Timestamp(name.removeprefix("retail-")) - times) / pd.Timedelta(days=1)
        columns = {"user": original.CustomerID, "item": original.StockCode, "time": times}
        log = pd.DataFrame(columns | {"age": ages})[(original.Quantity > 0) & (ages > -30)]
        is_past = ages > 0
    original[is_past].to_csv(path := bench.scratch / f"{name}.csv", index=False)
    bench.given[name] = [path]
    log = log.drop_duplicates(["user", "item", "time"])
    past, future = log[is_past[log.index]], log[~is_past[log.index]]
    known = pd.Index(bench.dataset(name).users.tolist())
    users, items = known[known.isin(past.user)], pd.Index(past.item.unique())

    def numbered(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.assign(user=users.get_indexer(rows.user), item=items.get_indexer(rows.item))
        return rows[(rows.user >= 0) & (rows.item >= 0)]

    past = numbered(past)
    past = past.assign(order=past.groupby(["user", "time"]).ngroup())
    return Shop(bench, name, users, items, past, numbered(future))


def _summary(each: Sequence[float]) -> Row:
    error = float(np.std(each) / len(each) ** 0.5)
    return {"score": float(np.mean(each)), "standard_error": error, "cases": len(each)}


def _ndcg(lists: Iterable[Array], cases: Sequence[Case]) -> Row:
    return _summary([
        np.isin(own, case.wanted) @ _GAINS[: len(own)] / _GAINS[: len(case.wanted)].sum()
        for own, case in zip(lists, cases, strict=True)
    ])  # fmt: skip


def _best(scores: Array, top: int) -> list[Array]:
    """Each row's best columns, in order. −∞ rules one out."""
    found = np.argpartition(-scores, top, axis=1)[:, :top]
    ranked = (own[np.argsort(-row[own])] for row, own in zip(scores, found, strict=True))
    return [own[row[own] > -np.inf] for row, own in zip(scores, ranked, strict=True)]


def _tuned(results: Iterable[tuple[Row, Row]]) -> Row:
    settings, best = max(results, key=lambda it: it[1]["score"])
    return best | {"settings": settings}


def _shared_orders(shop: Shop, cases: Sequence[Case]) -> Iterator[tuple[Row, Array]]:
    """Counts of the items that share an order with those given, as (cases, items).

    Recent orders weigh more, and small ones; and a common item's orders may weigh less.
    """
    orders, given = shop.matrix("order"), np.array([it.given for it in cases])
    places = np.arange(len(cases)).repeat(given.shape[1]), given.ravel()
    ages, sizes = shop.past.groupby("order").age.first().to_numpy("f4"), orders.sum(1)
    for half_life, size_power, item_power in product((30, 60, 180), (0.5, 1), (0, 0.5, 1)):
        weighted = (orders.T * (0.5 ** (ages / half_life) / sizes**size_power)).tocsr()
        votes = (weighted.sum(1)[places[1]] + 1e-9) ** -item_power
        carts = sparse.csr_array((votes, places), (len(cases), len(shop.items)))
        counts = (carts @ weighted @ orders).toarray()
        counts[places] = -np.inf
        yield {"half_life": half_life, "size_power": size_power, "item_power": item_power}, counts


def _cart(shop: Shop, contender: str, *, size: int = _CART) -> Row:
    cases = shop.carts(size)
    if contender == "rbmrec":
        return _ndcg((shop.listed(None, cart=shop.ids(it.given)) for it in cases), cases)
    return _tuned((own, _ndcg(_best(it, _TOP), cases)) for own, it in _shared_orders(shop, cases))


def _customer(shop: Shop, contender: str) -> Row:
    """The count is the best for a cart alone, times a power of the customer's own purchases."""
    cases = shop.carts(_CART)
    if contender == "rbmrec":
        return _ndcg((shop.listed(it.user, cart=shop.ids(it.given)) for it in cases), cases)
    counted = (counts for _, counts in _shared_orders(shop, cases))
    counts = max(counted, key=lambda it: _ndcg(_best(it, _TOP), cases)["score"])
    counts += 0.01 * counts.max(1, keepdims=True)

    def scored(half_life: int, power: float) -> tuple[Row, Row]:
        own = shop.matrix("user", half_life)[[it.user for it in cases]].toarray()
        lists = _best(counts * (1 + 2 * own) ** power, _TOP)
        return {"half_life": half_life, "power": power}, _ndcg(lists, cases)

    return _tuned(scored(*it) for it in product((30, 120, 10_000), (0.5, 0.75, 1, 1.5, 2)))


def _click(shop: Shop, contender: str) -> Row:
    """One item of the order as a known customer's session. The rest, if new to them, is wanted."""
    own = shop.matrix("user")
    cases = [it._replace(wanted=np.setdiff1d(it.wanted, own[[it.user]].indices))
             for it in shop.carts(1)]  # fmt: skip
    cases = [it for it in cases if len(it.wanted)]
    if contender == "count":
        skipped = np.where(own[[it.user for it in cases]].toarray(), -np.inf, np.float32(0))
        found = _shared_orders(shop, cases)
        return _tuned((named, _ndcg(_best(it + skipped, _TOP), cases)) for named, it in found)
    before = [shop.listed(it.user) for it in cases]
    after = [shop.listed(it.user, ratings=shop.ids(it.given)) for it in cases]
    moved = np.mean([len(np.setdiff1d(*it)) for it in zip(after, before, strict=True)])
    return _ndcg(after, cases) | {"before": _ndcg(before, cases)["score"], "moved": float(moved)}


def _again(shop: Shop, contender: str) -> Row:
    """What each customer went on to buy again. The count is their own, with ties by popularity."""
    own, later = shop.matrix("user"), shop.future.groupby("user").item.unique()
    wanted = {user: np.intersect1d(items, own[[user]].indices) for user, items in later.items()}
    cases = _sample([Case(user, items[:0], items) for user, items in wanted.items() if len(items)])
    if contender == "rbmrec":
        return _ndcg((shop.listed(it.user, again=True) for it in cases), cases)
    popularity = np.log(shop.matrix("user", 14).sum(0) + 0.3)

    def scored(half_life: int, power: float) -> tuple[Row, Row]:
        counts = shop.matrix("user", half_life)[[it.user for it in cases]]
        counts.data = np.log(counts.data) + power * popularity[counts.indices]
        rows = (slice(*counts.indptr[row : row + 2]) for row in range(len(cases)))
        lists = (counts.indices[at][np.argsort(-counts.data[at])[:_TOP]] for at in rows)
        return {"half_life": half_life, "popularity_power": power}, _ndcg(lists, cases)

    return _tuned(scored(*it) for it in product(_HALF_LIVES[1:], (1e-4, 0.15, 0.3)))


def _audience(shop: Shop, contender: str) -> Row:
    """The share of an item's buyers among the best 200 customers."""
    buyers = shop.future.groupby("item").user.unique()
    buyers = buyers[buyers.map(len) >= _LEAST_BUYERS]

    def recall(lists: Iterable[Array]) -> Row:
        return _summary([np.isin(*it).mean() for it in zip(buyers, lists, strict=True)])

    def listed(item: int) -> Array:
        found = shop.model.audience(shop.ids(np.array([item])), top=_AUDIENCE)
        return shop.users.get_indexer([it.user for it in found])

    def scored(half_life: int, by: str) -> tuple[Row, Row]:
        """Past buyers first, by their activity, their count or that per order; then the rest."""
        counts, firsts = shop.matrix("user", half_life), shop.past.drop_duplicates("order")
        own, active = counts[:, buyers.index.to_numpy()].T.toarray(), counts.sum(1, dtype=float)
        orders = np.bincount(firsts.user, 0.5 ** (firsts.age / half_life)) + 1
        first = {"activity": 0, "count": own, "count per order": own / orders}[by]
        scores = 1e3 * ((own > 0) + first) + active / active.max()
        return {"half_life": half_life, "buyers_by": by}, recall(_best(scores, _AUDIENCE))

    if contender == "rbmrec":
        return recall(map(listed, buyers.index))
    ways = "activity", "count", "count per order"
    return _tuned(scored(*it) for it in product(_HALF_LIVES[1:], ways))


_TASKS: dict[str, tuple[str, Callable[[Shop, str], Row]]] = {
    "one": ("A cart of one", partial(_cart, size=1)),
    "cart": ("A cart of three", _cart),
    "customer": ("… with its customer", _customer),
    "click": ("A customer's click", _click),
    "again": ("Buy again", _again),
    "audience": ("An audience", _audience),
}


def rows(bench: Bench) -> Rows:
    def measure(name: str, task: str, contender: str) -> Row:
        return _TASKS[task][1](_shop(bench, name), contender)

    for name, task, contender in product(_SETS, _TASKS, ("rbmrec", "count")):
        yield f"{name}/{task}/{contender}", partial(measure, name, task, contender)


def tables(got: Results) -> dict[str, str]:
    def pair(task: str, name: str) -> str:
        return beside(
            *(score(got(f"{name}/{task}/{it}", "score"), 3) for it in ("rbmrec", "count"))
        )

    def click(field: str, name: str) -> str:
        return score(got(f"{name}/click/rbmrec", field), 1 if field == "moved" else 3)

    labels = {task: label for task, (label, _) in _TASKS.items()}
    fields = {"before": "nDCG@10 before it", "score": "After it", "moved": "New items, of ten"}
    return {
        "carts": grid("rbmrec (the best count)", labels, _SETS, pair),
        "click": grid("One click", fields, _SETS, click),
    }
