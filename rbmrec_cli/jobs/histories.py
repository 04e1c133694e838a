"""Putting a person's history together: from the model's data, their exports and a session."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Union

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.matching import NoSuchTitleError
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import Note, RbmrecError, UsageError
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.recommend.arguments import several
from rbmrec_cli.recommend.filters import Filters
from rbmrec_cli.recommend.lookup import ItemId, Lookup
from rbmrec_cli.recommend.people import Given, person
from rbmrec_cli.recommend.snapshot import Snapshot

if TYPE_CHECKING:
    from rbmrec_cli.readers.personal import Personal

Export = Union[str, Path, "Personal"]
Exports = Export | Iterable[Export]
Unknown = Literal["error", "fallback"]
Session = Sequence[tuple[str, float]]  # ids or titles with their ratings, oldest first


class Histories:
    """Reads what people say of one dataset's items. The readers load only when a file is given."""

    def __init__(self, dataset: Dataset, lookup: Lookup, note: Note) -> None:
        self._dataset, self._lookup, self._note = dataset, lookup, note

    def person(
        self,
        snapshot: Snapshot,
        user: str | None,
        exports: Sequence[Export],
        session: Session,
        unknown: Unknown,
    ) -> tuple[Users, list[str]]:
        """One row with all three, and the names in them that are no item's."""
        index = UNKNOWN if user is None else self.users([user], unknown)[0]
        if not (exports or session):
            return snapshot.users(np.array([index])), []
        files = [
            self.read_export(it) if isinstance(it, str | os.PathLike) else it for it in exports
        ]
        exported = Given.joined([Given(file.items, file.values, file.times) for file in files])
        if not self._dataset.repeats and (count := len(exported.items)):
            exported = exported.last_rated()
            if dropped := count - len(exported.items):
                self._note(f"Of an item's several rows the last rated stays: dropped {dropped:,}.")
        given, skipped = self._session(session, unknown)
        unmatched = [name for file in files for name in file.unmatched] + skipped
        return person(snapshot, index, exported, given), unmatched

    def users(self, ids: Sequence[str], unknown: Unknown) -> Array:
        """The index of each. With the fall-back, that of an unknown one is UNKNOWN."""
        if unknown not in ("error", "fallback"):
            raise UsageError(f"--unknown takes error or fallback, not {unknown!r}.")
        indices = self._lookup.users(ids, strict=unknown == "error")
        if count := np.count_nonzero(indices == UNKNOWN):
            example = ids[int(indices.argmin())]
            self._note(f"Unknown users are taken as strangers: {count:,}, such as {example!r}.")
        return indices

    def read_export(
        self, path: str | Path, *, encoding: str = "utf-8", show_matches: bool = False
    ) -> "Personal":
        """One person's file, matched to the catalogue, to pass as one of `exports`."""
        from rbmrec_cli.readers.personal import read_personal

        dataset, path = self._dataset, Path(path).expanduser()
        found = read_personal(path, dataset.catalogue, dataset.scale, encoding)
        self._report(found, show_matches)
        return found

    def read_items(
        self,
        path: str | Path,
        *,
        wished: bool = True,
        encoding: str = "utf-8",
        show_matches: bool = False,
    ) -> list[str]:
        """The items in a list of ids or titles, or in an export, for `only` or `exclude`.

        With `wished`, an export's watchlist or to-read shelf is among them. Text that
        names no file may be one item's id or title.
        """
        if isinstance(path, str) and path != "-" and not os.path.lexists(path):
            (item,) = self._lookup.items([path])
            if item == UNKNOWN:
                raise RbmrecError(
                    f"There is no file {path}, and no one item has that id or title. "
                    "Check the path, or add the title's year."
                )
            return [ItemId(self._dataset.catalogue.ids[item])]
        from rbmrec_cli.readers.pairs import read_ids
        from rbmrec_cli.readers.sources import Bundle

        bundle, catalogue = Bundle.at(Path(path)), self._dataset.catalogue
        lines = read_ids(bundle, encoding)
        if lines is not None and (not lines or (catalogue.ids.find(lines) != UNKNOWN).any()):
            return lines
        from rbmrec_cli.readers.personal import read_mentions

        found = read_mentions(bundle, catalogue, encoding, wished=wished)
        self._report(found, show_matches)
        ids = [catalogue.ids[item] for item in found.items.tolist()] or found.unmatched
        return [ItemId(text) for text in ids]

    def with_files_read(self, filters: Filters) -> Filters:
        """`filters`, with the items of each path among `only` and `exclude` in its place."""

        def items(entries: Any, wished: bool) -> list[Any]:
            return [
                item
                for it in several(entries)
                for item in (self.read_items(it, wished=wished) if isinstance(it, Path) else [it])
            ]

        only = None if filters.only is None else items(filters.only, wished=True)
        return replace(filters, only=only, exclude=items(filters.exclude, wished=False))

    def check_rating(self, stars: float, owner: str) -> None:
        scale = self._dataset.scale
        if scale and not scale.floor <= stars <= scale.high:
            raise RbmrecError(
                f"The rating {stars:g} for {owner} is off this model's scale. "
                f"Give one from {scale.floor:g} to {scale.high:g}."
            )

    def _session(self, session: Session, unknown: Unknown) -> tuple[Given, list[str]]:
        """The entries whose items are known, and the names of the rest."""
        items, values, skipped = [], [], []
        for text, stars in session:
            if not math.isnan(stars):
                self.check_rating(stars, repr(text))
            try:
                items.append(self._lookup.item(text))
                values.append(stars if self._dataset.scale else math.nan)
            except NoSuchTitleError:
                if unknown == "error":
                    raise
                skipped.append(text)
        if skipped:
            self._note(f"Skipped the unknown items: {len(skipped):,}, such as {skipped[0]!r}.")
        if not self._dataset.scale and not all(math.isnan(stars) for _, stars in session):
            self._note("The model knows no ratings, so each item counts as chosen.")
        undated = np.full(len(items), np.nan)
        return Given(np.array(items, np.int32), np.array(values, np.float32), undated), skipped

    def _report(self, found: "Personal", show_matches: bool) -> None:
        for note in [*found.notes, *(found.details if show_matches else ())]:
            self._note(note)
        if found.abridged and not show_matches:
            self._note("--show-matches lists every guess and every row that was left out.")
