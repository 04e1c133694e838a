"""From the ids and titles that a caller gives to a model's users and items."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.matching import NoSuchTitleError, TitleIndex
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import Note, RbmrecError, UsageError

Id = str | int | float


class ItemId(str):
    """Text that is known to be an id, and so is never matched as a title."""


def as_id(value: Any) -> str:
    """An id as text. A whole number is one id, whether pandas holds it as 17850 or as 17850.0."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if np.ndim(value) or value is None or str(value) in ("nan", "<NA>", "NaT"):
        raise UsageError(f"An id is text or a number, not {value!r:.60}.")
    return str(value)


class Lookup:
    """Finds one model's users and items. `note` hears of every guess."""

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
                f"{len(known):,} users have ids such as {known[0]!r}. "
                "Describe someone new with --rate or --from."
            )
        return indices

    def user_ids(self, ids: Sequence[str]) -> list[str]:
        """As the data spells them, or as they are if they are unknown."""
        known = self._dataset.users
        found = zip(ids, known.find(ids).tolist(), strict=True)
        return [given if index == UNKNOWN else known[index] for given, index in found]

    def item(self, text: str) -> int:
        """The index of the item with this id, or else with this title."""
        catalogue = self._catalogue
        index = int(catalogue.ids.find([text])[0])
        if isinstance(text, ItemId):
            if index == UNKNOWN:
                raise NoSuchTitleError(f"{self._model} knows no item with the id {text!r}.")
            return index
        if index != UNKNOWN:
            text = catalogue.ids[index]
        index, note = self.titles.resolve(text)
        if note or text.strip() not in (catalogue.label(index), catalogue.ids[index]):
            self._note(note or f'Took "{text}" as {catalogue.label(index)}.')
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

    @cached_property
    def titles(self) -> TitleIndex:
        return TitleIndex(self._catalogue)
