"""The columns of a titles file, each with its type. A filter on one is a vector operation."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, offsets, ranges
from rbmrec_cli.data.texts import UNKNOWN, Texts
from rbmrec_cli.errors import RbmrecError

Kind = Literal["number", "truth", "text", "list", "blank"]  # blank: no file has filled it yet
Value = float | bool | str | list[str] | None  # None is missing, and a list is never empty
KIND_NAMES = {
    "number": "a number",
    "truth": "a truth value",
    "text": "text",
    "list": "a list of text",
    "blank": "empty",
}


def column_name(header: str) -> str:
    """Return the name that expressions have for a column: `Unit Price (€)` is `unit_price`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", header).lower()).strip("_")


class ColumnType(NamedTuple):
    """What is settled about a column, and holds for later files."""

    kind: Kind
    mark: str = ""  # the decimal mark of numbers, or the separator of lists, once a file shows it
    roles: str = ""  # such as "genres", or a name of --item-features. Spaces separate several


class Attribute(NamedTuple):
    """A column's values for some items, by id."""

    type: ColumnType
    values: Mapping[str, Value]


@dataclass(frozen=True, eq=False)
class Column:
    """A column's value for every item."""

    type: ColumnType
    # Numbers and truth values are float64, and NaN where missing. Text is int32 indices into
    # `words`, and UNKNOWN where missing. So are the values of lists, one list after another.
    data: Array
    words: Texts | None = None  # the distinct strings
    starts: Array | None = None  # (items + 1,) int64: where each item's list begins in `data`

    @classmethod
    def of(cls, type: ColumnType, values: Sequence[Any]) -> "Column":
        """Pack a `Value` for each item."""
        if type.kind == "blank":
            return cls(type, np.zeros(0))
        if type.kind in ("number", "truth"):
            return cls(type, np.array(values, np.float64))
        starts = None
        if type.kind == "list":
            starts = offsets(np.array([len(it or ()) for it in values], np.int64))
            values = [word for own in values for word in own or ()]
        index: dict[str, int] = {}
        codes = [UNKNOWN if it is None else index.setdefault(it, len(index)) for it in values]
        return cls(type, np.array(codes, np.int32), Texts.of(index), starts)

    def tolist(self, count: int) -> list[Value]:
        """Return the values of `count` items. Those beyond its own are missing."""
        values: list[Any] = self.data.tolist()
        if self.words is None:
            convert = bool if self.type.kind == "truth" else float
            values = [None if math.isnan(it) else convert(it) for it in values]
        else:
            words = [*self.words.tolist(), None]
            values = [words[code] for code in values]
        if self.starts is not None:
            values = [values[start:stop] or None for start, stop in pairwise(self.starts.tolist())]
        return values + [None] * (count - len(values))

    @cached_property
    def owners(self) -> Array:
        """Of a list: the item that each of `data` belongs to."""
        assert self.starts is not None
        return np.arange(len(self.starts) - 1, dtype=np.int32).repeat(np.diff(self.starts))

    def take(self, items: Array) -> "Column":
        """Return the column of some items. UNKNOWN stands for one whose value is missing."""
        if self.starts is not None:
            lengths = np.append(np.diff(self.starts), 0)[items]
            data = self.data[ranges(self.starts[items], lengths)]
            return Column(self.type, data, self.words, offsets(lengths))
        if self.type.kind == "blank":
            return self
        missing = np.nan if self.words is None else np.int32(UNKNOWN)
        return Column(self.type, np.append(self.data, missing)[items], self.words)


_BLANK = Column.of(ColumnType("blank"), [])


def _places(ids: Texts, attributes: Iterable[Attribute]) -> dict[str, int]:
    """Return the index among `ids`, or UNKNOWN, of each item that some attributes name."""
    named = list({item: None for it in attributes for item in it.values})
    return dict(zip(named, ids.find(named).tolist(), strict=True))


def with_values(
    columns: Mapping[str, Column], ids: Texts, attributes: Mapping[str, Attribute]
) -> dict[str, Column]:
    """Return `columns`, of the items `ids`, with the values of `attributes` put in."""
    found = dict(columns)
    index = _places(ids, attributes.values())
    for name, (type, given) in attributes.items():
        values = found.get(name, _BLANK).tolist(len(ids))
        for item, value in given.items():
            if (at := index[item]) != UNKNOWN:
                values[at] = value
        found[name] = Column.of(type, values)
    return found


def changed_values(
    columns: Mapping[str, Column], ids: Texts, attributes: Mapping[str, Attribute]
) -> dict[str, Attribute]:
    """Return the part of `attributes` that differs from `columns`, with ids spelt as in `ids`."""
    index, changed = _places(ids, attributes.values()), {}
    for name, (type, given) in attributes.items():
        column = columns.get(name)
        if column and column.type.kind not in ("blank", type.kind):
            raise RbmrecError(
                f"Another update has just settled the type of {name}. Run this again."
            )
        held = (column or _BLANK).tolist(len(ids))
        found = ((index[item], value) for item, value in given.items())
        values = {ids[at]: value for at, value in found if at != UNKNOWN and value != held[at]}
        if values or not column or column.type != type:
            changed[name] = Attribute(type, values)
    return changed
