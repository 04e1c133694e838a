"""The flags that say how to read a log."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypedDict, Unpack

from rbmrec_cli.data.features import DEFAULT_FEATURES
from rbmrec_cli.errors import UsageError
from rbmrec_cli.readers.names import TITLE_NAMES, key
from rbmrec_cli.readers.roles import ALIASES, Columns, ColumnsFlag
from rbmrec_cli.readers.text import check_encoding
from rbmrec_cli.readers.values import is_date_format, number

LAYOUTS = ("long", "wide", "lists")
MAX_WEIGHT = 1_000_000
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReadingFlags(TypedDict, total=False):
    """As the user gives them. A dataset's `origin` keeps them, for its updates."""

    columns: ColumnsFlag | None
    sep: str | None
    encoding: str | None
    implicit: bool
    unrated: str | float | None
    date_format: str | None
    skip_bad_rows: bool
    layout: str | None
    weights: str | Mapping[str, float] | None
    in_order: bool
    title_columns: ColumnsFlag | None
    day_first: bool | None


@dataclass(frozen=True)
class Reading:
    """What the user has said about a file. The rest is worked out."""

    columns: Columns = field(default_factory=Columns)
    sep: str | None = None
    encoding: str | None = None
    implicit: bool = False
    unrated: str | None = None
    date_format: str | None = None
    skip_bad_rows: bool = False
    layout: str | None = None  # None reads as "long", and refuses what looks like another
    weights: dict[str, float] | None = None  # by the kind of event, in lower case
    in_order: bool = False  # whether the order of the rows stands for their times
    title_columns: Columns = field(default_factory=Columns)
    day_first: bool | None = None  # for dates such as 01/02/2023, where no other date shows it
    past_only: bool = False  # whether a date in the future is a bad row

    @classmethod
    def of(cls, **flags: Unpack[ReadingFlags]) -> "Reading":
        """Checks the flags."""
        if unknown := flags.keys() - {known.name for known in fields(cls)}:
            raise UsageError(f"There is no setting {min(unknown)!r}. See `rbmrec prepare --help`.")
        given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
        for name in given.keys() & {"sep", "encoding", "unrated", "date_format", "layout"}:
            given[name] = str(given[name])
        if "sep" in given:
            given["sep"] = _SEPARATOR_NAMES.get(given["sep"].lower(), given["sep"])
        if "weights" in given:
            given["weights"] = _weights(given["weights"])
        given["columns"] = Columns.parse(flags.get("columns"))
        titles = flags.get("title_columns")
        given["title_columns"] = Columns.parse(titles, TITLE_NAMES, "--title-columns")
        reading = cls(**given)
        reading._check()
        return reading

    def _check(self) -> None:
        if self.encoding is not None:
            check_encoding(self.encoding)
        if self.implicit and self.unrated is not None:
            raise UsageError("--implicit ignores ratings. Leave out --unrated.")
        if self.sep is not None and not re.fullmatch('[^"\r\n\ud800-\udfff]+', self.sep):
            raise UsageError("--sep needs a separator, such as ';', '::', tab or space.")
        if self.date_format is not None and not is_date_format(self.date_format):
            raise UsageError("--date-format needs strptime codes, such as '%d/%m/%Y %H:%M'.")
        if self.layout not in (None, *LAYOUTS):
            raise UsageError(f"There is no --layout {self.layout}. Choose {', '.join(LAYOUTS)}.")
        if self.in_order and (self.date_format or self.layout == "wide"):
            raise UsageError("--in-order cannot go with --date-format or --layout wide.")
        if self.weights and self.layout in ("wide", "lists"):
            raise UsageError("--weights needs a row for each event. Leave it out, or --layout.")


def feature_columns(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """The columns that `--item-features` names."""
    if given is None:
        return DEFAULT_FEATURES
    listed = given if isinstance(given, list | tuple) else str(given).split(",")
    names = [key(str(name)) for name in listed]
    columns = tuple(
        dict.fromkeys(ALIASES[name] if ALIASES.get(name) in TITLE_NAMES else name for name in names)
    )
    if not all(columns) or {"item", "imdb", "isbn"} & set(columns) or {"none"} < set(columns):
        raise UsageError(
            f"--item-features {given} is not understood. Name columns of the titles that items "
            "share values of, as in genres,year,tags,title,brand; or say none."
        )
    return () if columns == ("none",) else columns


def _weights(given: str | Mapping[str, float]) -> dict[str, float]:
    if isinstance(given, Mapping):
        pairs = [(str(kind), str(weight)) for kind, weight in given.items()]
    else:
        pairs = [piece.rpartition("=")[::2] for piece in str(given).split(",")]
    weights = {kind.strip().casefold(): number(weight) for kind, weight in pairs}
    sound = all(kind and 0 <= weight <= MAX_WEIGHT for kind, weight in weights.items())
    if not (sound and len(weights) == len(pairs) and math.fsum(weights.values())):
        raise UsageError(
            f"--weights {given} is not understood. Give each kind of event one weight from 0 to "
            f"{MAX_WEIGHT:,}, not all of them 0, as in purchase=5,cart=2,view=1,remove=0."
        )
    return weights
