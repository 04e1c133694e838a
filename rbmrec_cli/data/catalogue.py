"""What is known about the items."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.features import DEFAULT_FEATURES, feature_matrix, features_of, learnable
from rbmrec_cli.data.texts import Texts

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
    """One entry per item. What is unknown is the empty string, or 0."""

    ids: Texts
    titles: Texts
    genres: Texts  # joined with "|"
    years: Array  # int32
    imdb: Array  # int32: the number in tt0133093
    authors: Texts  # joined with "|"
    isbns: Texts  # as `normal_isbn` gives them
    features: CsrMatrix | None = None  # items × features, of ones: all that a model may learn from
    feature_names: Texts | None = None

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
        return cls.of(ids, *list(zip(*details, strict=True))[:-1])

    def __len__(self) -> int:
        return len(self.ids)

    def label(self, item_index: int) -> str:
        """The title, or the id where there is none."""
        return self.titles[item_index] or self.ids[item_index]

    def details(self) -> list[Details]:
        """Of each item. Its tags and further columns are kept as features alone."""
        columns = self.titles, self.genres, self.years, self.imdb, self.authors, self.isbns
        return [Details(*row) for row in zip(*(it.tolist() for it in columns), strict=True)]

    def with_features(
        self,
        details: Sequence[Details] | None = None,
        columns: Collection[str] = DEFAULT_FEATURES,
        n_new: int = 0,
    ) -> "Catalogue":
        """With the features that a model could learn, if the last `n_new` items have no entry."""
        items = [item.features(columns) for item in details or self.details()]
        if not (names := learnable(items, len(self) - n_new)):
            return self
        return replace(self, features=feature_matrix(items, names), feature_names=Texts.of(names))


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
