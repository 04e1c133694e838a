"""The options that say how to read a log. Importing this loads no NumPy."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any, Literal

from rbmrec_cli.errors import UsageError
from rbmrec_cli.options import Options, option

if TYPE_CHECKING:
    from rbmrec_cli.jobs.sources import Sources
    from rbmrec_cli.readers.columns import Columns, ColumnsFlag

MAX_WEIGHT = 1_000_000
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _separator(text: str) -> str:
    if not re.fullmatch('[^"\r\n\ud800-\udfff]+', text):
        raise UsageError("--sep needs a separator, such as ';', '::', tab or space.")
    return _SEPARATOR_NAMES.get(text.lower(), text)


class LogOptions(Options):
    """How to read a file of interactions. A dataset keeps those given, for later files."""

    layout: Literal["long", "wide", "lists"] | None = option(
        None, "A row per interaction, a column per item, or a list of items per user.", shown="long"
    )  # None reads as long, and refuses what looks like another
    columns: "ColumnsFlag | None" = option(
        None,
        "Which column is which: user,item,_,rating,time or user=NAME,item=NAME.",
        metavar="ROLES",
    )
    sep: str | None = option(
        None, "The separator, such as ';' or tab.", parse=_separator, metavar="TEXT"
    )
    encoding: str | None = option(None, "The encoding of text files.", shown="utf-8")
    date_format: str | None = option(
        None, "How dates are written, such as %d/%m/%Y.", metavar="FORMAT"
    )
    day_first: bool | None = option(
        None, "For dates such as 01/02/2023, where no other date shows the order.", flag=False
    )
    in_order: bool = option(
        False, "The rows run from oldest to newest: ignore times.", negatable=True
    )
    implicit: bool = option(False, "Take each row as a choice, and ignore ratings.", negatable=True)
    weights: "str | Mapping[str, float] | None" = option(
        None,
        "What each kind of event counts, as in purchase=5,view=1,remove=0. Below 0 is a dislike.",
        metavar="KIND=N,...",
    )
    unrated: str | float | None = option(
        None, 'The rating that means "seen, not rated".', parse=str, metavar="VALUE"
    )
    skip_bad_rows: bool = option(
        False, "Count and drop bad rows, instead of stopping.", negatable=True
    )

    def validate(self) -> None:
        if self.implicit and self.unrated is not None:
            raise UsageError("--implicit ignores ratings. Leave out --unrated.")
        if self.in_order and (self.date_format or self.layout == "wide"):
            raise UsageError("--in-order cannot go with --date-format or --layout wide.")
        if self.weights and self.layout in ("wide", "lists"):
            raise UsageError("--weights needs a row for each event. Leave it out, or --layout.")


class ReadingOptions(LogOptions):
    """The same, and the files of titles beside it."""

    titles: "Sources" = option(
        None, "Item ids with their titles, genres, years or tags.", metavar="FILE", repeat=True
    )
    title_columns: "ColumnsFlag | None" = option(
        None, "The columns of --titles, as in item=NAME,title=NAME,tags=NAME.", metavar="ROLES"
    )

    def reading_flags(self) -> dict[str, Any]:
        """Those that were given, but the files. A switch that was turned off is False."""
        return {name: it for name, it in self.given(ReadingOptions).items() if name != "titles"}


def _no_columns() -> "Columns":
    from rbmrec_cli.readers.columns import Columns

    return Columns()


class Reading(ReadingOptions):
    """The options as the readers use them. What they leave open is worked out."""

    columns: "Columns" = field(default_factory=_no_columns, kw_only=False)  # type: ignore[assignment]
    title_columns: "Columns" = field(default_factory=_no_columns)  # type: ignore[assignment]
    unrated: str | None = None
    weights: dict[str, float] | None = None  # by the kind of event, in lower case
    past_only: bool = False  # whether a date in the future is a bad row
    guest: str | None = None  # the id that earlier files gave to all guests
    chosen: Mapping[str, str] = field(default_factory=dict)  # the role of each name in their header

    @classmethod
    def of(cls, **flags: Any) -> "Reading":
        """Check some of `ReadingOptions`, as a user gave them or as a dataset keeps them."""
        from rbmrec_cli.readers.columns import Columns
        from rbmrec_cli.readers.dates import is_date_format
        from rbmrec_cli.readers.names import TITLE_NAMES
        from rbmrec_cli.readers.sources import check_encoding

        settled = {name: flags.pop(name) for name in ("guest", "chosen") if name in flags}
        options = ReadingOptions.parse(flags)
        if options.encoding is not None:
            check_encoding(options.encoding)
        if options.date_format is not None and not is_date_format(options.date_format):
            raise UsageError("--date-format needs strptime codes, such as '%d/%m/%Y %H:%M'.")
        parsed: dict[str, Any] = {
            "columns": Columns.parse(options.columns),
            "title_columns": Columns.parse(options.title_columns, TITLE_NAMES, "--title-columns"),
            "weights": None if options.weights is None else event_weights(options.weights),
        }
        return cls(**options.given() | parsed | settled)

    def with_settled(self, settled: Mapping[str, Any]) -> "Reading":
        """These options with what a log has just shown, for the files that are read after it."""
        return replace(
            self, **{name: it for name, it in settled.items() if name != "title_columns"}
        )


def feature_columns(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """The columns that `--item-features` names."""
    from rbmrec_cli.data.features import DEFAULT_FEATURES
    from rbmrec_cli.readers.columns import ALIASES
    from rbmrec_cli.readers.names import TITLE_NAMES, key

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


def event_weights(given: str | Mapping[str, float]) -> dict[str, float]:
    from rbmrec_cli.readers.values import number

    if isinstance(given, Mapping):
        pairs = [(str(kind), str(weight)) for kind, weight in given.items()]
    else:
        pairs = [piece.rpartition("=")[::2] for piece in str(given).split(",")]
    weights = {kind.strip().casefold(): number(weight) for kind, weight in pairs}
    sound = all(kind and abs(weight) <= MAX_WEIGHT for kind, weight in weights.items())
    if not (sound and len(weights) == len(pairs) and max(weights.values(), default=0) > 0):
        raise UsageError(
            f"--weights {given} is not understood. Give each kind of event one weight up to "
            f"{MAX_WEIGHT:,}, some above 0, as in purchase=5,view=1,remove=0,dislike=-1."
        )
    return weights
