"""What a list, a prediction or a look at a model takes. Importing this loads no NumPy."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from rbmrec_cli.errors import UsageError
from rbmrec_cli.keywords import python_errors
from rbmrec_cli.options import Options, checked, option

if TYPE_CHECKING:
    from rbmrec_cli.readers.personal import Personal

Id = str | int | float
Ids = Iterable[Id] | Id
GivenRatings = Mapping[Any, float | None] | Iterable[Id | tuple[Any, ...]]
Export: TypeAlias = "str | Path | Personal"
Unknown = Literal["error", "fallback"]
MAX_BOOSTS, MAX_FACTOR = 10, 1_000_000


def parse_years(given: Any) -> tuple[int, int]:
    """The first and the last year of 1995, 1990-1999, 2000- or -1970, or of a pair."""
    if isinstance(given, list | tuple):
        if len(given) == 2 and all(isinstance(year, Integral) for year in given):
            return int(given[0]), int(given[1])
    elif found := re.fullmatch(r"(\d{4})? ?([-–])? ?(\d{4})?", " ".join(str(given).split())):
        first, last = int(found[1] or 0), int(found[3] or (9999 if found[2] else found[1] or 0))
        if (found[1] or found[3]) and (found[2] or not found[3]) and first <= last:
            return first, last
    raise UsageError(f"--year takes a year or a range such as 1990-1999, not {given!r:.60}.")


class Filters(Options):
    """Which items may be listed. An item must pass every filter that is given.

    In `only` and `exclude`, text is an id or a title, and a `Path` is a file of them.
    """

    genres: "Sequence[str]" = option(
        (), "Only items of any of these genres.", flag="--genre", repeat=True
    )
    not_genres: "Sequence[str]" = option(
        (), "No items of these genres.", flag="--not-genre", repeat=True
    )
    years: tuple[int, int] | str | int | None = option(
        None,
        "Only items from 1995, 1990-1999, 2000- or -1970.",
        parse=parse_years,
        flag="--year",
        metavar="RANGE",
    )
    only: Sequence[Id | Path] | Path | None = option(
        None, "Only these items.", repeat=True, metavar="FILE|ITEM"
    )
    exclude: Sequence[Id | Path] | Path = option(
        (), "None of these items.", repeat=True, metavar="FILE|ITEM"
    )
    new_items: bool = option(False, "Only items that nobody has chosen yet.")
    min_rating: float | None = option(
        None, "Only items with at least this predicted rating.", metavar="STARS"
    )

    def __post_init__(self) -> None:
        with python_errors():  # programs make these themselves
            given = checked(Filters, vars(self))
        vars(self).update({name: given.get(name, getattr(Filters, name)) for name in vars(self)})


def _filters(given: Any) -> Filters:
    if not isinstance(given, Filters):
        raise UsageError(f"`filters` must be a rbmrec_cli.Filters, not a {type(given).__name__}.")
    return given


class Boost(NamedTuple):
    """Multiplies the odds of the items for which an expression holds."""

    factor: float
    where: str


def parse_boosts(given: Any) -> tuple[Boost, ...]:
    """Check one boost or several. Each is "FACTOR:EXPR", a pair, or {"factor": …, "where": …}."""
    is_list = isinstance(given, list | tuple) and not (given and isinstance(given[0], Real))
    if is_list and len(given) > MAX_BOOSTS:
        raise UsageError(f"--boost is given more often than the limit of {MAX_BOOSTS} times.")
    return tuple(map(_boost, given if is_list else [given]))


def _boost(given: Any) -> Boost:
    parts, factor = given, math.nan
    if isinstance(given, Mapping) and given.keys() == {*Boost._fields}:
        parts = given["factor"], given["where"]
    match given.split(":", 1) if isinstance(given, str) else parts:
        case [str() | Real() as number, str(where)] if not isinstance(number, bool):
            with suppress(ValueError, OverflowError):
                factor = float(number)
            if 1 / MAX_FACTOR <= factor <= MAX_FACTOR:
                return Boost(factor, where)
    raise UsageError(
        f"--boost takes a factor from {1 / MAX_FACTOR:f} to {MAX_FACTOR:,} and an expression, as "
        f"in '2:price < 20', not {given!r:.80}."
    )


class TopOptions(Options):
    """What every kind of list takes."""

    top: int = option(10, "The length of a list.", min=1)
    offset: int = option(0, "Skip this many places, for the next page.", min=0, max=10**9)
    where: str | None = option(
        None, "Only items for which this holds, as in 'price < 20 and stock > 0'.", metavar="EXPR"
    )
    boost: "Sequence[Boost | tuple[float, str] | Mapping[str, Any] | str] | str" = option(
        (),
        "Multiply the odds of some items, as in '2:margin > 10'.",
        parse=parse_boosts,
        repeat=True,
        metavar="FACTOR:EXPR",
    )
    filters: Filters | None = option(None, "Which items may be listed.", parse=_filters, flag=False)


class ListOptions(TopOptions):
    """How a list of recommendations is made, whoever it is for."""

    novelty: float = option(0.0, "Trade popularity for discovery.", min=0, max=1, shown="0.0")
    diversity: float = option(0.0, "Trade score for unlike items.", min=0, max=1, shown="0.0")
    include_rated: bool = option(False, "List the items of their history too.")
    again: bool = option(False, "List only the items of their history: buy again.")
    explain: bool = option(False, "Say what raises each item most.")


class InputOptions(Options):
    before: Literal["test", "valid"] | None = option(
        None, "Take as input only what comes before this part, as `eval` does."
    )


class PersonOptions(InputOptions):
    """What is known of a person beyond the model's data."""

    ratings: GivenRatings | None = option(
        None,
        "Ratings by a new user, or more by a known one. The last is the newest.",
        flag="--rate",
        repeat=True,
        metavar="TITLE=STARS",
    )
    exports: "Export | Iterable[Export]" = option(
        (),
        "Their ratings, in an export of Letterboxd, IMDb, MovieLens or Goodreads, or a list.",
        flag="--from",
        repeat=True,
        metavar="FILE",
    )


class UsersOptions(ListOptions, InputOptions):
    unknown: Unknown = option(
        "error", "With fallback, an unknown user is an anonymous visitor, and an item is skipped."
    )


class RecommendOptions(PersonOptions, UsersOptions, kw_only=False):
    user: Id | None = option(None, "A known user.", metavar="ID")
    _: KW_ONLY
    stranger: bool = option(False, "An anonymous visitor, with no history.")
    returned: Sequence[int] = option(
        (), "Places in the user's stored history, from 0, to leave out.", min=0, flag=False
    )
    cart: Ids = option(
        (), "An item of an order: list what goes with it.", repeat=True, metavar="TITLE|ID"
    )


class AudienceOptions(Options, kw_only=False):
    items: Ids = option(
        None, "The items.", argument=True, required=True, repeat=True, metavar="TITLE|ID..."
    )
    _: KW_ONLY
    top: int = option(10, "How many users.", min=1)
    exclude_owners: bool = option(False, "Leave out those who have had one of the items.")


class SearchOptions(Options, kw_only=False):
    text: Id = option(
        None, "Words of a title, or an id.", argument=True, required=True, metavar="TEXT"
    )
    _: KW_ONLY
    top: int = option(10, "How many titles.", min=1)


class InspectOptions(Options):
    member: str | None = option(None, "Whose units to show.", shown="the RBM that ranks")
    top: int = option(5, "How many titles on each side of a unit.", min=1)
    units: int | None = option(None, "How many units.", min=1, shown="as many as titles")
    user: Id | None = option(None, "The units that set this user apart.", metavar="ID")


class FileOptions(Options):
    """How the files that name items are read."""

    encoding: str = option("utf-8", "The encoding of text files.")
    show_matches: bool = option(False, "List every guess and every unmatched row.")
