"""The shapes in which a program may pass ids and ratings."""

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

from rbmrec_cli.errors import UsageError
from rbmrec_cli.recommend.lookup import Id, as_id

GivenRatings = Mapping[Any, float | None] | Iterable[Id | tuple[Id, float | None]]
_HOW_TO_RATE = 'Give ratings as {"Heat": 4.5}, [("Heat", 4.5)], or ["Heat"] for what was seen.'


def several(values: Any) -> list[Any]:
    """One bare value is one entry: "42" is not a sequence of two digits."""
    if isinstance(values, list | tuple):
        return list(values)
    is_one = isinstance(values, str | bytes | os.PathLike) or not isinstance(values, Iterable)
    return [values] if is_one else list(values)


def ids_in(values: Any) -> list[str]:
    if _is_frame(values):
        raise UsageError("Give one column of ids, such as frame['user'], and not a whole frame.")
    return [as_id(value) for value in several(values)]


def ratings_in(ratings: Any) -> list[tuple[str, float]]:
    """Each item's id or title and its rating, in order. NaN is "seen, not rated"."""
    if ratings is None:
        return []
    if _is_frame(ratings):
        if len(ratings.columns) > 2:
            raise UsageError("Give ratings as a frame of two columns: the item, then its rating.")
        ratings = ratings.itertuples(index=False)
    elif hasattr(ratings, "items") and not _is_column(ratings):
        ratings = ratings.items()
    return [_rating(*several(entry)) for entry in several(ratings)]


def pairs_in(pairs: Any) -> tuple[list[str], list[str]]:
    """The user ids and the item ids of some pairs."""
    rows = [several(pair) for pair in several(pairs)]
    if wrong := [row for row in rows if len(row) != 2]:
        raise UsageError(
            f'Give pairs of a user and an item, as in [("42", "1")], not {wrong[0]!r:.60}.'
        )
    return [as_id(user) for user, _ in rows], [as_id(item) for _, item in rows]


def _rating(item: Any = None, stars: Any = None, *more: Any) -> tuple[str, float]:
    if more or item is None:
        raise UsageError(_HOW_TO_RATE)
    try:
        return as_id(item), math.nan if stars is None or str(stars) == "<NA>" else float(stars)
    except (TypeError, ValueError):
        raise UsageError(f"{stars!r:.60} is no rating for {item!r:.60}. {_HOW_TO_RATE}") from None


def _is_frame(value: Any) -> bool:
    return hasattr(value, "itertuples")


def _is_column(series: Any) -> bool:
    """Whether a Series holds items, rather than ratings with the items as its index."""
    if not hasattr(series, "dtype"):
        return False
    if series.dtype.kind not in "iufb":
        return any(isinstance(value, str) for value in series)
    if series.index.name is None and list(series.index) == list(range(len(series))) and len(series):
        raise UsageError(
            "A Series of numbers needs the items as its index, as from "
            "frame.set_index('item')['rating']. For items alone, give series.tolist()."
        )
    return False
