"""What the server says of its model, of some items, and of a user's history."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rbmrec_cli.data.catalogue import OWN_COLUMNS, Catalogue
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.erasure import present_users
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.http.schemas import MAX_HISTORY
from rbmrec_cli.recommend.received import Recent
from rbmrec_cli.recommend.results import rounded
from rbmrec_cli.recommender import Recommender

Document = dict[str, Any]
_MOST_GENRES = 200  # the commonest


def model_facts(model: Recommender) -> Document:
    """Return the sizes, the kind of data, the catalogue's columns and the epochs. No user's id."""
    stored, dataset = model.stored, model.dataset
    catalogue, scale = dataset.catalogue, dataset.scale
    years = catalogue.years[catalogue.years > 0]
    columns = {name: catalogue.column(name) for name in catalogue.column_names}
    return {
        "model": model.name,
        "data": dataset.name,
        "users": len(present_users(dataset)),
        "items": len(catalogue),
        "interactions": dataset.ratings.size,
        "scale": scale and {"low": scale.floor, "high": scale.high},
        "has_titles": "title" in columns,
        "has_dates": dataset.has_dates,
        "has_orders": stored.model.cart is not None,
        "repeats": dataset.repeats,
        "genres": _genres(catalogue),
        "years": [int(years.min()), int(years.max())] if len(years) else None,
        "columns": {name: it.type.kind for name, it in columns.items() if it},
        "rule": None if dataset.rule == "true" else dataset.rule,
        "max_history": MAX_HISTORY,
        "members": list(stored.model.members),
        "updates": len(stored.updates),
        "epochs": stored.curves["epochs"],
    }


def _genres(catalogue: Catalogue) -> list[str]:
    if not (column := catalogue.column("genres")) or column.words is None:
        return []
    commonest = np.argsort(-np.bincount(column.data), kind="stable")[:_MOST_GENRES]
    return sorted(column.words[code] for code in commonest.tolist())


def item_facts(dataset: Dataset, ids: Sequence[str]) -> list[Document | None]:
    """Return what the catalogue says of each of `ids`, or None for an unknown one."""
    catalogue, counts = dataset.catalogue, dataset.ratings.column_counts
    items = catalogue.ids.find(ids)
    columns = {
        name: catalogue.columns[name].take(items).tolist(len(items))
        for name in catalogue.column_names
        if name != "item" and name not in OWN_COLUMNS
    }

    def facts(at: int, item: int) -> Document:
        return {
            "item": catalogue.ids[item],
            "title": catalogue.label(item),
            "genres": [it for it in catalogue.genres[item].split("|") if it],
            "year": int(catalogue.years[item]) or None,
            "ratings": int(counts[item]),
            "columns": {name: it[at] for name, it in columns.items() if it[at] is not None},
        }

    return [None if item == UNKNOWN else facts(at, item) for at, item in enumerate(items.tolist())]


def history(dataset: Dataset, user: str, news: Recent, top: int) -> Document:
    """Return a user's `top` newest interactions, with the `news` of their received events."""
    catalogue, index = dataset.catalogue, dataset.users.find([user])
    own = dataset.ratings.take(index[index != UNKNOWN])
    added = catalogue.ids.find([item for item, _, _ in news.history])
    kept = ~np.isin(np.arange(own.size), news.returned)
    if not dataset.repeats:
        kept &= ~np.isin(own.indices, added)
    own = own.where(kept)
    times = own.times if dataset.has_dates and own.times is not None else np.full(own.size, np.nan)

    def row(item: int, rating: float | None, time: float | None, waiting: bool) -> Document:
        names = {"item": catalogue.ids[item], "title": catalogue.label(item)}
        return names | {"rating": rating, "time": time, "waiting": waiting}

    stored = own.indices[-top:].tolist(), _or_none(own.values[-top:]), _or_none(times[-top:])
    rows = [row(item, rating, time, False) for item, rating, time in zip(*stored, strict=True)]
    rows += [row(item, *it[1:], True) for item, it in zip(added, news.history, strict=True)]
    return {"user": user, "interactions": own.size + len(added), "history": rows[::-1][:top]}


def _or_none(values: Array) -> list[float | None]:
    return [None if math.isnan(it) else it for it in rounded(values)]
