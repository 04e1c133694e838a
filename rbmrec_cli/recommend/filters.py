"""Which items may be listed, and which are boosted."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.expressions import matching
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import Note, RbmrecError
from rbmrec_cli.recommend.lookup import ItemId, Lookup, ids_in
from rbmrec_cli.recommend.options import Boost, Filters
from rbmrec_cli.recommend.snapshot import Snapshot

_LISTED_GENRES = 30
_MASKS_KEPT = 64


class ItemFilter:
    """Turns filters into masks over one catalogue, whose genres it indexes once."""

    def __init__(self, catalogue: Catalogue, lookup: Lookup, note: Note) -> None:
        self._catalogue, self._lookup, self._note = catalogue, lookup, note
        self._matching = lru_cache(_MASKS_KEPT)(partial(matching, catalogue=catalogue))

    def where(self, expression: str, flag: str = "--where") -> Array:
        """Return a mask of the items for which an expression holds. It must not be written to."""
        return self._matching(expression, flag=flag)

    def boosts(self, boosts: Sequence[Boost]) -> Array | None:
        """Return what some boosts add to each item's log odds, or None if there are none."""
        found = [np.float32(math.log(it.factor)) * self.where(it.where, "--boost") for it in boosts]
        return sum(found[1:], found[0]) if found else None

    def allowed(self, filters: Filters, snapshot: Snapshot) -> Array:
        """The items that pass every filter but `min_rating`, which differs by user."""
        mask = snapshot.listable
        if filters.new_items:
            mask = snapshot.new_items
            if not mask.any():
                raise RbmrecError(
                    "This model has no new items. Leave out --new-items, or prepare the data "
                    "with a --titles file that has items which nobody has chosen yet."
                )
            mask = mask & snapshot.dataset.permitted
        if genres := ids_in(filters.genres):
            mask = mask & self._of_genres(genres, "--genre")
        if genres := ids_in(filters.not_genres):
            mask = mask & ~self._of_genres(genres, "--not-genre")
        if isinstance(years := filters.years, tuple):
            mask = mask & self._of_years(*years)
        if filters.only is not None:
            mask = mask & self._among(ids_in(filters.only), "--only")
        if excluded := ids_in(filters.exclude):
            mask = mask & ~self._among(excluded, "--exclude")
        return mask

    def _of_genres(self, genres: list[str], flag: str) -> Array:
        if not self._genres:
            raise RbmrecError(
                f"This model knows no item's genre. Leave out {flag}, or prepare the data with "
                "--titles and train again."
            )
        mask = np.zeros(len(self._catalogue), bool)
        for genre in dict.fromkeys(genres):
            if (found := self._genres.get(genre.strip().casefold())) is None:
                names = sorted(name for name, _ in self._genres.values())
                listed = ", ".join(names[:_LISTED_GENRES]) + ", …" * (len(names) > _LISTED_GENRES)
                raise RbmrecError(f"No item has the genre {genre!r}. Choose from {listed}.")
            mask[found[1]] = True
        return mask

    def _of_years(self, first: int, last: int) -> Array:
        years = np.asarray(self._catalogue.years)
        if not years.any():
            raise RbmrecError("This model knows no item's year. Leave out --year.")
        return (years >= max(1, first)) & (years <= last)

    def _among(self, texts: list[str], flag: str) -> Array:
        indices, mask = self._lookup.items(texts), np.zeros(len(self._catalogue), bool)
        if len(unknown := np.flatnonzero(indices == UNKNOWN)):
            example = texts[unknown[0]]
            self._check_not_lists([texts[at] for at in unknown], flag)
            if len(unknown) == len(texts) and flag == "--only":
                raise RbmrecError(
                    f"Nothing in --only is in the catalogue: the first is {example!r}. "
                    "Give one item in each value, or on each line of a file."
                )
            self._note(
                f"Entries of {flag} that name no one item: {len(unknown):,}, such as {example!r}."
            )
        mask[indices[indices != UNKNOWN]] = True
        return mask

    def _check_not_lists(self, unknown: list[str], flag: str) -> None:
        """A query's `exclude=7,8` would otherwise exclude nothing."""
        for text in unknown:
            parts = text.split(",")
            could_be = isinstance(text, ItemId) and len(parts) > 1 and " " not in text
            if could_be and (self._catalogue.ids.find(parts) != UNKNOWN).any():
                raise RbmrecError(
                    f"{text!r:.80} is no item's id. If it lists several, repeat {flag} for each."
                )

    @cached_property
    def _genres(self) -> dict[str, tuple[str, Array]]:
        """By its name in lower case, each genre's name as written and its items."""
        names, items = {}, defaultdict(list)
        for item, cell in enumerate(self._catalogue.genres.tolist()):
            for genre in filter(None, cell.split("|")):
                names[genre.casefold()] = genre
                items[genre.casefold()].append(item)
        return {key: (name, np.array(items[key])) for key, name in names.items()}
