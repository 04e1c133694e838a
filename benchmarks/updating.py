"""A model kept up by `update`, beside one retrained each time and one left as it was."""

import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import rbmrec_cli
from benchmarks.bench import NDCG, Bench, Rows
from benchmarks.markdown import amount, score, table
from benchmarks.results import Results, Row
from rbmrec_cli import Recommender

_WEEKS, _TOP = 8, 10
_FIRST_SHARE, _BATCHES = 0.6, 20  # of MovieLens: what is trained on, and how the rest comes
_DISCOUNTS = 1 / np.log2(np.arange(_TOP) + 2)
_MODELS = {"retrained": "Retrained", "updated": "Updated", "stale": "Never updated"}


def rows(bench: Bench) -> Rows:
    yield "retail", partial(_retail, bench)
    yield "ml-100k", partial(_movielens, bench)


def _retail(bench: Bench) -> Row:
    """Each week's models, scored on the week that follows."""
    log = _sampled(_purchases(bench.data), bench)
    end = log.time.max().normalize() + pd.Timedelta(days=1)
    weeks_ago = (end - log.time) // pd.Timedelta(weeks=1)

    def with_titles(orders: pd.DataFrame) -> dict[str, pd.DataFrame]:
        titles = orders[["item", "title"]].drop_duplicates("item")
        return {"source": orders.drop(columns="title"), "titles": titles}

    def trainer(past: pd.DataFrame) -> Callable[[], Recommender]:
        data = rbmrec_cli.prepare(**with_titles(past), repeats=True, split="time")
        return partial(rbmrec_cli.train, data, refit=True, device="cpu")

    stale = updated = trainer(log[weeks_ago > _WEEKS])()
    weeks = []
    for week in reversed(range(_WEEKS)):
        past, added = log[weeks_ago > week], with_titles(log[weeks_ago == week + 1])
        updated, updating = _timed(partial(updated.update, **added, device="cpu"), bench)
        retrained, retraining = _timed(trainer(past), bench)
        figures = {"updated/seconds": updating, "retrained/seconds": retraining}
        for name, model in zip(_MODELS, (retrained, updated, stale), strict=True):
            for kind, repeats in (("new", False), ("repeats", True)):
                figures[f"{name}/{kind}"] = _ndcg(model, past, log[weeks_ago == week], repeats)
        weeks.append(figures)
    by_week = pd.DataFrame(weeks)
    return by_week.mean().to_dict() | {"weeks": by_week.round(4).to_dict("list")}


def _movielens(bench: Bench) -> Row:
    """The ratings come in order of time, less a random tenth that the last models are scored on."""
    with zipfile.ZipFile(bench.data / "ml-100k.zip") as archive:
        names = ["user", "item", "rating", "time"]
        log = pd.read_csv(archive.open("ml-100k/u.data"), sep="\t", names=names)
    log = _sampled(log, bench).sort_values("time", kind="stable")
    test = log.sample(frac=0.1, random_state=0)
    log = log.drop(test.index)
    first = round(_FIRST_SHARE * len(log))
    train = partial(rbmrec_cli.train, refit=True, device="cpu")
    prepare = partial(rbmrec_cli.prepare, split="random")  # as the rows that are scored lie

    updated, updating = train(prepare(log[:first])), 0.0
    for batch in np.array_split(np.arange(first, len(log)), _BATCHES):
        updated, seconds = _timed(partial(updated.update, log.iloc[batch], device="cpu"), bench)
        updating += seconds / _BATCHES
    retrained, retraining = _timed(partial(train, prepare(log)), bench)
    return {"updated/seconds": updating, "retrained/seconds": retraining} | {
        f"{name}/{metric}": metrics[metric]
        for name, model in (("retrained", retrained), ("updated", updated))
        for metrics in [rbmrec_cli.evaluate(model, test=test).metrics]
        for metric in ("rmse", NDCG)
    }


def _purchases(folder: Path) -> pd.DataFrame:
    """Online Retail, without the returns."""
    names = {
        "CustomerID": "user",
        "StockCode": "item",
        "InvoiceDate": "time",
        "Description": "title",
    }
    log = pd.read_csv(folder / "online-retail.csv.xz", parse_dates=["InvoiceDate"])
    return log[log.Quantity > 0].rename(columns=names)[[*names.values()]].astype({"user": int})


def _sampled(log: pd.DataFrame, bench: Bench) -> pd.DataFrame:
    return log[log.user % 20 == 0] if bench.shrink else log


def _timed(make: Callable[[], Recommender], bench: Bench) -> tuple[Recommender, float]:
    """A model, and the time to make it and write it."""
    started = time.perf_counter()
    model = make()
    model.save(bench.scratch / "timed.safetensors")
    return model, time.perf_counter() - started


def _ndcg(model: Recommender, past: pd.DataFrame, coming: pd.DataFrame, repeats: bool) -> float:
    """On what the customers of `past` go on to buy of its items.

    A customer whom the model does not know gets an anonymous visitor's list. Without `repeats`,
    what they have bought is taken out of it, even if the model does not know of that.
    """
    coming = coming[coming.user.isin(past.user.unique()) & coming.item.isin(past.item.unique())]
    wanted, each = coming.groupby("user").item.agg(set), []
    owned = past[past.user.isin(wanted.index)].groupby("user").item.agg(set)
    blocks = model.recommend_many(
        wanted.index, top=_TOP if repeats else 5 * _TOP, include_rated=repeats, unknown="fallback"
    )
    lists: dict[str, list[str]] = {str(user): [] for user in wanted.index}
    for found in (it for block in blocks for it in block):
        lists[found.user].append(found.item)
    for user, items in zip(wanted.index, lists.values(), strict=True):
        left_out = set() if repeats else owned[user]
        if relevant := wanted[user] - left_out:
            hits = [item in relevant for item in items if item not in left_out][:_TOP]
            each.append(_DISCOUNTS[: len(hits)] @ hits / _DISCOUNTS[: len(relevant)].sum())
    return float(np.mean(each))


def tables(got: Results) -> dict[str, str]:
    def compared(row: str, columns: dict[str, str]) -> str:
        def cells(figure: Callable[[str], float], unit: str) -> list[str]:
            return [*(score(figure(it)) for it in columns), amount(figure("seconds"), unit)]

        def of(name: str, field: str) -> float:
            return got(row, f"{name}/{field}")

        lines = [[label, *cells(partial(of, name), " s")] for name, label in _MODELS.items()]
        ratios = cells(lambda field: of("updated", field) / of("retrained", field), "")
        return table(
            ["Model", *columns.values(), "Time"], [*lines, ["Updated ÷ retrained", *ratios]]
        )

    lists = {"new": "nDCG@10, items new to the customer", "repeats": "nDCG@10, with repeats"}
    return {
        "updating-retail": compared("retail", lists),
        "updating-ratings": compared("ml-100k", {"rmse": "RMSE", NDCG: "nDCG@10"}),
    }
