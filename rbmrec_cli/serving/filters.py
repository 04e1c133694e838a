"""Which items may be listed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.ratings import Array
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import RbmrecError

_LISTED_GENRES = 30


@dataclass(frozen=True, kw_only=True)
class Filters:
    """An item must pass every filter that is given."""

    genres: Sequence[str] = ()  # any of these, in any letter case
    years: tuple[int, int] | None = None  # the first and the last
    only: Sequence[str] | None = None  # item ids
    exclude: Sequence[str] = ()


def allowed(filters: Filters, catalogue: Catalogue, note: Callable[[str], None]) -> Array:
    """A mask over the catalogue."""
    mask = np.ones(len(catalogue), bool)
    if filters.genres:
        mask &= _of_genres(_several(filters.genres), catalogue)
    if filters.years:
        if not catalogue.years.any():
            raise RbmrecError("This model knows no item's year. Leave out --year.")
        first, last = filters.years
        mask &= (catalogue.years >= max(1, first)) & (catalogue.years <= last)
    if filters.only is not None:
        mask &= _among(_several(filters.only), catalogue, "--only", note)
    return mask & ~_among(_several(filters.exclude), catalogue, "--exclude", note)


def _several(texts: Iterable[str]) -> list[str]:
    """One bare string is one entry, not a sequence of letters."""
    return [texts] if isinstance(texts, str) else [str(text) for text in texts]


def _of_genres(genres: list[str], catalogue: Catalogue) -> Array:
    cells = catalogue.genres.tolist()
    known = {genre.casefold(): genre for cell in set(cells) for genre in cell.split("|") if genre}
    if not known:
        raise RbmrecError(
            "This model knows no item's genre. Leave out --genre, or prepare the data with "
            "--titles and train again."
        )
    if unknown := [genre for genre in genres if genre.strip().casefold() not in known]:
        listed = ", ".join(sorted(known.values())[:_LISTED_GENRES])
        more = ", …" * (len(known) > _LISTED_GENRES)
        raise RbmrecError(f"No item has the genre {unknown[0]!r}. Choose from {listed}{more}.")
    wanted = {genre.strip().casefold() for genre in genres}
    return np.array([not wanted.isdisjoint(cell.casefold().split("|")) for cell in cells])


def _among(ids: list[str], catalogue: Catalogue, flag: str, note: Callable[[str], None]) -> Array:
    indices, mask = catalogue.ids.find(ids), np.zeros(len(catalogue), bool)
    if len(unknown := np.flatnonzero(indices == UNKNOWN)):
        example = ids[unknown[0]]
        if len(unknown) == len(ids) and flag == "--only":
            raise RbmrecError(
                f"No id of --only is in the catalogue: the first is {example!r}. "
                "Give one item id on each line."
            )
        note(f"Ids of {flag} that are not in the catalogue: {len(unknown):,}, such as {example!r}.")
    mask[indices[indices != UNKNOWN]] = True
    return mask
