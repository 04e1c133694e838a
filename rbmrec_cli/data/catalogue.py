"""What is known about the items."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.features import DEFAULT_FEATURES, feature_matrix, features_of, learnable
from rbmrec_cli.data.interactions import ReadReport, natural
from rbmrec_cli.data.texts import UNKNOWN, Texts

MAX_NEW_ITEMS = 20_000  # by default, or as many as are rated: each costs a model time and memory
_OWN_FEATURES = ("title", "genres", "year", "years", "authors")  # they come from `Details`' fields
_ISBN = re.compile(r"\d{13}|\d{6,9}[\dX]", re.ASCII)  # a spreadsheet drops leading zeros


class Details(NamedTuple):
    """One item, as a titles file describes it. What is unknown is the empty string, or 0."""

    title: str = ""
    genres: str = ""  # joined with "|", as are authors and the values of other columns
    year: int = 0
    imdb: int = 0
    authors: str = ""
    isbn: str = ""
    others: tuple[tuple[str, str], ...] = ()  # tags and further columns, each with its name

    def or_else(self, other: "Details") -> "Details":
        """These details, with the gaps filled from `other`."""
        return Details._make(own or theirs for own, theirs in zip(self, other, strict=True))

    def features(self, columns: Collection[str]) -> list[str]:
        cells = {**self._asdict(), **dict(self.others)}
        return [name for it in columns for name in features_of(it, str(cells.get(it) or ""))]


@dataclass(frozen=True, eq=False)
class Catalogue:
    """One element per item. What is unknown is the empty string, or 0."""

    ids: Texts
    titles: Texts
    genres: Texts  # joined with "|"
    years: Array  # int32
    imdb: Array  # int32: the number in tt0133093
    authors: Texts  # joined with "|"
    isbns: Texts  # as `normal_isbn` gives them
    features: CsrMatrix | None = None  # items × features, of ones: all that a model may learn from
    feature_names: Texts | None = None
    others: Texts | None = None  # each item's `Details.others`, as JSON

    @classmethod
    def of(
        cls,
        ids: Sequence[str],
        titles: Sequence[str] | None = None,
        genres: Sequence[str] | None = None,
        years: Sequence[int] | None = None,
        imdb: Sequence[int] | None = None,
        authors: Sequence[str] | None = None,
        isbns: Sequence[str] | None = None,
    ) -> "Catalogue":
        def texts(strings: Sequence[str] | None) -> Texts:
            return Texts.blank(len(ids)) if strings is None else Texts.of(strings)

        def numbers(given: Sequence[int] | None) -> Array:
            return np.zeros(len(ids), np.int32) if given is None else np.array(given, np.int32)

        described = texts(titles), texts(genres), numbers(years), numbers(imdb)
        return cls(Texts.of(ids), *described, texts(authors), texts(isbns))

    @classmethod
    def described(cls, ids: Sequence[str], details: Sequence[Details]) -> "Catalogue":
        """Without features."""
        *columns, others = zip(*details, strict=True)
        packed = Texts.of(json.dumps(it) if it else "" for it in others) if any(others) else None
        return replace(cls.of(ids, *columns), others=packed)

    def __len__(self) -> int:
        return len(self.ids)

    def label(self, item_index: int) -> str:
        """The title, or the id where there is none."""
        return self.titles[item_index] or self.ids[item_index]

    def details(self) -> list[Details]:
        columns = self.titles, self.genres, self.years, self.imdb, self.authors, self.isbns
        rows = zip(*(it.tolist() for it in columns), self._others(), strict=True)
        return [Details(*row) for row in rows]

    def with_features(
        self, columns: Collection[str] = DEFAULT_FEATURES, is_new: Array | None = None
    ) -> "Catalogue":
        """With the features that a model could learn, if nobody has chosen the `is_new` items."""
        items = [item.features(columns) for item in self.details()]
        is_new = np.zeros(len(self), bool) if is_new is None else is_new
        rated_first = [items[at] for at in np.argsort(is_new, kind="stable").tolist()]
        if not (names := learnable(rated_first, int(np.count_nonzero(~is_new)))):
            return replace(self, features=None, feature_names=None)
        return replace(self, features=feature_matrix(items, names), feature_names=Texts.of(names))

    def revised(
        self, ids: Texts, details: Mapping[str, Details], columns: Collection[str]
    ) -> "Catalogue":
        """With further `ids` after its own, and the `details` of some items replaced.

        The list of features stays as a model knows it, and only items that had none gain any.
        """
        if not details and len(ids) == len(self):
            return self
        more = len(ids) - len(self)
        items = self.details() + [Details()] * more
        for at, item in zip(ids.find(list(details)), details.values(), strict=True):
            if at != UNKNOWN:
                items[at] = item
        catalogue = Catalogue.described(ids.tolist(), items)
        if self.feature_names is None:
            return catalogue
        known = zip(self._features() + [[]] * more, items, strict=True)
        rows = (own or item.features(columns) for own, item in known)
        features = feature_matrix(rows, self.feature_names.tolist())
        return replace(catalogue, features=features, feature_names=self.feature_names)

    def _features(self) -> list[list[str]]:
        if self.features is None or self.feature_names is None:
            return [[]] * len(self)
        names, indices = self.feature_names.tolist(), self.features.indices.tolist()
        return [[names[at] for at in indices[span]] for span in self.features.spans()]

    def _others(self) -> list[tuple[tuple[str, str], ...]]:
        if self.others is not None:
            return [tuple(map(tuple, json.loads(it))) if it else () for it in self.others.tolist()]
        found = []  # format 2 kept tags and further columns as features alone
        for names in self._features():
            cells: dict[str, list[str]] = {}
            for column, _, value in (name.partition("=") for name in names):
                if column not in _OWN_FEATURES:
                    cells.setdefault(column, []).append(value)
            found.append(tuple((column, "|".join(own)) for column, own in cells.items()))
        return found


def only_in_titles(
    described: Collection[str],
    named: Sequence[str],
    n_rated: int,
    limit: int | None,
    report: ReadReport,
) -> list[str]:
    """The `described` ids that no row has `named`, in natural order; or none, beyond `limit`."""
    if not (ids := list(described)):
        return []
    found, is_new = Texts.of(ids).find(named), np.ones(len(ids), bool)
    is_new[found[found != UNKNOWN]] = False
    if (count := int(is_new.sum())) > (max(MAX_NEW_ITEMS, n_rated) if limit is None else limit):
        report.note(
            f"Left out the {count:,} items that only the titles have: each would cost a model time "
            f"and memory. `prepare --max-new-items {count}` keeps them, as new items."
        )
        return []
    return sorted((ids[at] for at in np.flatnonzero(is_new)), key=natural)


def normal_isbn(text: str) -> str:
    """The ISBN-13 of either form, however it is punctuated; or the empty string.

    Ten digits that fail their check are kept as they are, so they match only themselves.
    """
    isbn = re.sub(r'\.0$|[-\s="]', "", text.upper())
    if not _ISBN.fullmatch(isbn):
        return ""
    if len(isbn := isbn.zfill(10)) == 13:
        return isbn
    if sum(place * "0123456789X".index(digit) for place, digit in enumerate(isbn, 1)) % 11:
        return isbn
    body = f"978{isbn[:9]}"
    return f"{body}{-sum(int(digit) * (3 if at % 2 else 1) for at, digit in enumerate(body)) % 10}"
