"""What is known about the items."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.attributes import Attribute, Column, ColumnType, Kind, Value, with_values
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.features import DEFAULT_FEATURES, feature_matrix, features_of, learnable
from rbmrec_cli.data.interactions import ReadReport, natural
from rbmrec_cli.data.texts import UNKNOWN, Texts

MAX_NEW_ITEMS = 20_000  # by default, or as many as are rated: each costs a model time and memory
# The columns that every catalogue has, with the field that holds each. `Details` has them in order.
OWN_COLUMNS: dict[str, tuple[str, Kind]] = {
    "title": ("titles", "text"),
    "genres": ("genres", "list"),
    "year": ("years", "number"),
    "imdb": ("imdb", "number"),
    "authors": ("authors", "list"),
    "isbn": ("isbns", "text"),
}
_ISBN = re.compile(r"\d{13}|\d{6,9}[\dX]", re.ASCII)  # a spreadsheet drops leading zeros


class Details(NamedTuple):
    """One item, as a titles file describes it. What is unknown is the empty string, or 0."""

    title: str = ""
    genres: str = ""  # joined with "|", as are authors
    year: int = 0
    imdb: int = 0
    authors: str = ""
    isbn: str = ""

    def or_else(self, other: "Details") -> "Details":
        """These details, with the gaps filled from `other`."""
        return Details._make(own or theirs for own, theirs in zip(self, other, strict=True))


@dataclass(frozen=True)
class Descriptions:
    """What some titles files say of items, by id. It is false if they say nothing."""

    details: Mapping[str, Details] = field(default_factory=dict)  # of every item that they name
    attributes: Mapping[str, Attribute] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.details or self.attributes)

    @property
    def types(self) -> dict[str, ColumnType]:
        return {name: it.type for name, it in self.attributes.items()}

    def or_else(self, later: "Descriptions") -> "Descriptions":
        """Return these with the gaps filled from `later`, which was read with these types."""
        details, attributes = dict(self.details), dict(self.attributes)
        for item, more in later.details.items():
            details[item] = details[item].or_else(more) if item in details else more
        for name, (type, values) in later.attributes.items():
            own = attributes[name].values if name in attributes else {}
            filled = {item: value for item, value in own.items() if value is not None}
            attributes[name] = Attribute(type, {**own, **values, **filled})
        return Descriptions(details, attributes)

    @classmethod
    def in_turn(cls, changes: Sequence["Descriptions"]) -> "Descriptions":
        """Return the sum of some changes, of which the last to name a value wins."""
        details: dict[str, Details] = {}
        types: dict[str, ColumnType] = {}
        values: dict[str, dict[str, Value]] = {}
        for change in changes:
            details |= change.details
            types |= change.types
            for name, attribute in change.attributes.items():
                values.setdefault(name, {}).update(attribute.values)
        return cls(details, {name: Attribute(types[name], values[name]) for name in types})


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
    # Those of the titles files, by `column_name`. A blank one whose role is "item", or one of
    # `OWN_COLUMNS`, is only another name for that.
    columns: Mapping[str, Column] = field(default_factory=dict)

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

    def __len__(self) -> int:
        return len(self.ids)

    def label(self, item_index: int) -> str:
        """The title, or the id where there is none."""
        return self.titles[item_index] or self.ids[item_index]

    def details(self) -> list[Details]:
        columns = (getattr(self, name).tolist() for name, _ in OWN_COLUMNS.values())
        return list(map(Details, *columns))

    @property
    def types(self) -> dict[str, ColumnType]:
        return {name: it.type for name, it in self.columns.items()}

    @property
    def column_names(self) -> list[str]:
        """Those that an expression may use."""
        own = [name for name in OWN_COLUMNS if self._has(name)]
        return list(dict.fromkeys(["item", *own, *(it for it in self.columns if it[0] != "_")]))

    def column(self, name: str) -> Column | None:
        """Return the column that expressions call `name`, if there is one."""
        if name != "item" and (column := self.columns.get(name)):
            own = [it for it in column.type.roles.split() if it == "item" or it in OWN_COLUMNS]
            return self._own_column(own[0]) if own and column.type.kind == "blank" else column
        is_own = name == "item" or (name in OWN_COLUMNS and self._has(name))
        return self._own_column(name) if is_own else None

    def with_features(
        self, columns: Collection[str] = DEFAULT_FEATURES, is_new: Array | None = None
    ) -> "Catalogue":
        """With the features that a model could learn, if nobody has chosen the `is_new` items."""
        items = self._features(columns, range(len(self)))
        is_new = np.zeros(len(self), bool) if is_new is None else is_new
        rated_first = [items[at] for at in np.argsort(is_new, kind="stable").tolist()]
        if not (names := learnable(rated_first, int(np.count_nonzero(~is_new)))):
            return replace(self, features=None, feature_names=None)
        return replace(self, features=feature_matrix(items, names), feature_names=Texts.of(names))

    def revised(self, ids: Texts, changes: Descriptions, columns: Collection[str]) -> "Catalogue":
        """Return it with further `ids` after its own, and with some `changes`.

        The list of features stays as a model knows it, and only items that had none gain any.
        """
        if not changes and len(ids) == len(self):
            return self
        catalogue = self
        if changes.details or len(ids) > len(self):
            items = self.details() + [Details()] * (len(ids) - len(self))
            found = ids.find(list(changes.details)).tolist()
            for at, item in zip(found, changes.details.values(), strict=True):
                if at != UNKNOWN:
                    items[at] = item
            catalogue = Catalogue.of(ids.tolist(), *zip(*items, strict=True))
        rows = np.pad(np.arange(len(self)), (0, len(ids) - len(self)), constant_values=UNKNOWN)
        held = {name: column.take(rows) for name, column in self.columns.items()}
        catalogue = replace(catalogue, columns=with_values(held, ids, changes.attributes))
        if self.features is None or self.feature_names is None:
            return catalogue
        bare = np.flatnonzero(np.pad(self.features.lengths, (0, len(ids) - len(self))) == 0)
        gained = catalogue._features(columns, bare.tolist())
        both = CsrMatrix.stacked(
            [self.features, feature_matrix(gained, self.feature_names.tolist())]
        )
        rows[bare] = len(self) + np.arange(len(bare))
        return replace(catalogue, features=both.take(rows), feature_names=self.feature_names)

    def _features(self, columns: Collection[str], items: Sequence[int]) -> list[list[str]]:
        """The names of the features that each of `items` has in some columns."""
        found: list[list[str]] = [[] for _ in items]
        for role in columns if items else ():
            sources = (
                [self._own_values(role)]
                if role in OWN_COLUMNS
                else [it.tolist(len(self)) for it in self._columns_with(role)]
            )
            for values in sources:
                for names, item in zip(found, items, strict=True):
                    names += features_of(role, values[item])
        return found

    def _columns_with(self, role: str) -> list[Column]:
        return [it for it in self.columns.values() if role in it.type.roles.split()]

    def _has(self, name: str) -> bool:
        own = getattr(self, OWN_COLUMNS[name][0])
        return len(own.data) > len(own) + 1 if isinstance(own, Texts) else bool(own.any())

    def _own_values(self, name: str) -> list[Value]:
        attribute, kind = OWN_COLUMNS[name]
        cells = getattr(self, attribute).tolist()
        return [(it.split("|") if kind == "list" else it) if it else None for it in cells]

    def _own_column(self, name: str) -> Column:
        if name not in self._own_columns:
            self._own_columns[name] = (
                Column(ColumnType("text"), np.arange(len(self), dtype=np.int32), self.ids)
                if name == "item"
                else Column.of(ColumnType(OWN_COLUMNS[name][1]), self._own_values(name))
            )
        return self._own_columns[name]

    @cached_property
    def _own_columns(self) -> dict[str, Column]:
        return {}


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
