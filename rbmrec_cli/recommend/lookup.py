"""From the ids, titles and ratings that a caller gives, in any shape, to a model's indices."""

import math
import os
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.matching import NoSuchTitleError, TitleIndex, all_at_once, readable
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import Note, RbmrecError, UsageError, ignore
from rbmrec_cli.recommend.options import Unknown
from rbmrec_cli.recommend.results import SearchResult

_HOW_TO_RATE = 'Give ratings as {"Heat": 4.5}, [("Heat", 4.5)], or ["Heat"] for what was seen.'
_EARLIEST = 1e8  # Unix seconds. A smaller number is no date, but a year or a second rating


class ItemId(str):
    """Text that is known to be an id, and so is never matched as a title."""


def as_id(value: Any) -> str:
    """An id as text. A whole number is one id, whether pandas holds it as 17850 or as 17850.0."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if (
        isinstance(value, list | tuple)
        or np.ndim(value)
        or value is None
        or str(value) in ("nan", "<NA>", "NaT")
    ):
        raise UsageError(f"An id is text or a number, not {value!r:.60}.")
    return str(value)


def as_path(value: Any) -> Path:
    """A file's path, with ~ for the home folder."""
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"A file is given by its path, not as {value!r:.60}.")
    return Path(value).expanduser()


class Lookup:
    """Finds one model's users and items. `note` is told of every guess."""

    def __init__(self, model: str, dataset: Dataset, note: Note) -> None:
        self._model, self._dataset, self._catalogue = model, dataset, dataset.catalogue
        self._note = note

    def users(self, ids: Sequence[str], *, strict: bool = True) -> Array:
        """The index of each. An unknown one is an error, or else UNKNOWN."""
        known = self._dataset.users
        indices = known.find(ids)
        if strict and (indices == UNKNOWN).any():
            raise RbmrecError(
                f"{self._model} knows no user {ids[int(indices.argmin())]!r}. Its "
                f"{len(known):,} users have ids such as {self._dataset.example_user!r}. "
                "Describe a new user with --rate or --from."
            )
        return indices

    def user_ids(self, ids: Sequence[str]) -> list[str]:
        """As the data spells them, or as they are if they are unknown."""
        known = self._dataset.users
        found = zip(ids, known.find(ids).tolist(), strict=True)
        return [given if index == UNKNOWN else known[index] for given, index in found]

    def item(self, text: str) -> int:
        """The index of the item with this id, or else with this title."""
        return self.each([text])[0]

    def each(
        self, texts: Sequence[str], unknown: Unknown = "error", *, quiet: bool = False
    ) -> list[int]:
        """The index of each id or title. One error names all that fit several items, or none.

        With the fall-back, one that fits none is UNKNOWN. `quiet` leaves out the notes.
        """
        indices = self._catalogue.ids.find(texts).tolist()
        if UNKNOWN not in indices and all(isinstance(text, ItemId) for text in texts):
            return indices
        note = ignore if quiet else self._note

        def resolved(text: str, index: int) -> int:
            try:
                return self._resolved(text, index, note)
            except NoSuchTitleError:
                if unknown == "error":
                    raise
                return UNKNOWN

        return all_at_once(partial(resolved, *it) for it in zip(texts, indices, strict=True))

    def _resolved(self, text: str, by_id: int, note: Note) -> int:
        catalogue = self._catalogue
        if isinstance(text, ItemId):
            if by_id == UNKNOWN:
                raise NoSuchTitleError(f"{self._model} knows no item with the id {text!r}.")
            return by_id
        if by_id != UNKNOWN:
            text = catalogue.ids[by_id]
        index, guess = self.titles.resolve(text)
        label = catalogue.label(index)
        if guess or text.strip() not in (label, readable(label), catalogue.ids[index]):
            note(guess or f'Took "{text}" as {readable(label)}.')
        return index

    def items(self, texts: Sequence[str]) -> Array:
        """The index of each id or title in a list, or UNKNOWN. No typo is guessed at."""
        indices = self._catalogue.ids.find(texts)
        unknown = np.flatnonzero(indices == UNKNOWN).tolist()
        has_ids = len(unknown) < len(texts)  # among ids, 1917 is an unknown id and not a film
        for at in unknown:
            if not (isinstance(texts[at], ItemId) or (has_ids and texts[at].isdecimal())):
                found = self.titles.search(texts[at], typos=False).items
                indices[at] = found[0] if len(found) == 1 else UNKNOWN
        if has_ids and (indices[unknown] != UNKNOWN).any():  # among titles, 300 may be meant as one
            for at in np.delete(np.arange(len(texts)), unknown).tolist():
                if not isinstance(texts[at], ItemId) and (
                    note := self.titles.resolve(texts[at]).note
                ):
                    self._note(note)
        return indices

    def search(self, text: str, top: int) -> list[SearchResult]:
        """The titles that match `text`, the best known first."""
        catalogue, index = self._catalogue, self.titles.words
        return [
            SearchResult(
                catalogue.ids[item],
                catalogue.label(item),
                tuple(filter(None, catalogue.genres[item].split("|"))),
                int(index.counts[item]),
            )
            for item in index.search(text, top)
        ]

    @cached_property
    def titles(self) -> TitleIndex:
        return TitleIndex(self._catalogue, lambda: self._dataset.ratings.column_counts)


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


def ratings_in(ratings: Any) -> list[tuple[str, float, float]]:
    """Each item's id or title, its rating and its time, in order. NaN stands for none."""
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


def _rating(
    item: Any = None, stars: Any = None, seconds: Any = None, *more: Any
) -> tuple[str, float, float]:
    if more or item is None:
        raise UsageError(_HOW_TO_RATE)
    if seconds is not None and not (
        isinstance(seconds, Real) and _EARLIEST <= float(seconds) < math.inf
    ):
        raise UsageError(f"{seconds!r:.60} is no time in Unix seconds. {_HOW_TO_RATE}")
    try:
        rating = math.nan if stars is None or str(stars) == "<NA>" else float(stars)
        return as_id(item), rating, math.nan if seconds is None else float(seconds)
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
