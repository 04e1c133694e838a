"""The rows of one person's file: an export of a site, or a list that they typed."""

import math
import re
from itertools import compress
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.data.matching import TitleIndex
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.cells import Cells
from rbmrec_cli.readers.columns import first_named
from rbmrec_cli.readers.dates import AmbiguousDatesError, read_times
from rbmrec_cli.readers.names import ITEM_ID, ITEM_NAME, NAMES, THING, knows, weight
from rbmrec_cli.readers.roles import Chooser
from rbmrec_cli.readers.sources import Bundle, Source
from rbmrec_cli.readers.table import NoRowsError, Table
from rbmrec_cli.readers.titles import year_in
from rbmrec_cli.readers.values import number, shown

_NAMES = {
    "rating": ("(your|my)rating", *NAMES["rating"], "yourated"),
    "imdb": ("imdb(id)?|t?const",),
    "isbn13": ("isbn13",),
    "isbn": ("isbn(10|uid)?",),
    "title": ("title", ITEM_NAME, "name"),
    "original": ("originaltitle",),
    "item": (*ITEM_ID, THING, "id"),
    "tmdb": ("tmdbid",),
    "author": ("(book)?authors?",),
    "year": ("year|releaseyear|originalpublicationyear", "yearpublished"),
    "kind": ("titletype",),
    "shelf": ("exclusiveshelf|readstatus",),
    "user": [*NAMES["user"]][:3],
    "time": ("watcheddate|daterated|(last)?dateread", *NAMES["time"]),
    "added": ("dateadded|date",),
    "position": ("position",),  # tells the films of a Letterboxd list from the table above them
}
_TYPED = {"item", "title", "year", "rating"}  # a file with other columns was written by a program
_GOODREADS = frozenset({"myrating", "exclusiveshelf"})  # where a rating of 0 is none
_TOP_OF_SITE = {  # the best rating there is, by the columns that mark a site's export
    frozenset({"letterboxduri"}): 5,
    frozenset({"const"}): 10,  # IMDb
    frozenset({"tmdbid", "yourrating"}): 10,  # TMDB
    frozenset({"tmdbid"}): 5,  # MovieLens
    _GOODREADS: 5,
}
# Of a film in several of these, the first gives its date and the last its rating.
_LETTERBOXD = ("diary.csv", "watched.csv", "likes/films.csv", "ratings.csv")
_WISH = re.compile(r"to[- ]read|want[- ]to[- ]read|wish ?list", re.IGNORECASE)
_OUT_OF = re.compile(r"(.*?) *(?:/|out of) *([1-9]\d*)\)?", re.IGNORECASE)
_ENDS_IN_CELL = re.compile(r'(?:[,;\t|]|::) *"?-?\d[\d.,/: -]*(?:out of \d+)?[",;\t ]*$')
_ENDS_IN_NUMBER = re.compile(r" -?\d[\d./]*$")
_HOW = "Head the columns item or title, and rating; year may come too."


class Mention(NamedTuple):
    """All that one row says of which item it means."""

    item: str
    title: str
    original: str
    year: str
    imdb: str
    kind: str
    author: str
    isbn: str
    isbn13: str

    def __str__(self) -> str:
        name = self.title or self.item or self.imdb or self.isbn or self.isbn13
        year = year_in(self.year)
        return f"{name} ({year})" if year and not name.endswith(f"({year})") else name


class Row(NamedTuple):
    mention: Mention
    value: float  # on the model's scale; NaN is "seen, not rated"
    time: float  # Unix seconds, or NaN
    typed: bool  # by a person, who may have made a typo


class ExportReader:
    """Reads what was seen and, with `wished`, a watchlist or a to-read shelf too.

    Without `rated`, it reads neither ratings nor dates.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        scale: Scale | None,
        encoding: str,
        report: ReadReport,
        *,
        rated: bool = True,
        wished: bool = False,
    ) -> None:
        self._catalogue, self._scale, self._encoding, self._report = (
            catalogue,
            scale,
            encoding,
            report,
        )
        self._rated, self._wished = rated, wished

    def rows(self, bundle: Bundle) -> list[Row]:
        if files := self._letterboxd_files(bundle):
            return self._letterboxd_rows(bundle.name, files)
        return self._table_rows(bundle.table(), self._report)

    def _letterboxd_files(self, bundle: Bundle) -> dict[str, Source]:
        """Those to read, if this is Letterboxd's whole export."""
        mark = next(iter(bundle.named("watched.csv") or bundle.named("diary.csv")), None)
        if mark is None:
            return {}
        folder = mark.rpartition("/")[0]
        return {
            name: source
            for name in (*_LETTERBOXD, *["watchlist.csv"] * self._wished)
            if (source := bundle.files.get(f"{folder}/{name}".lstrip("/")))
        }

    def _letterboxd_rows(self, name: str, files: dict[str, Source]) -> list[Row]:
        """A row for each film."""
        films: dict[Mention, Row] = {}
        for source in files.values():
            try:
                rows, earlier = self._table_rows(source, ReadReport()), dict(films)
            except NoRowsError:
                continue
            for row in sorted(rows, key=lambda it: np.nan_to_num(it.time)):
                known = films.get(row.mention, row)
                value = known.value if math.isnan(row.value) else row.value
                time = earlier.get(row.mention, row).time
                films[row.mention] = row._replace(value=value, time=time)
        self._report.note(f"Reading Letterboxd's export {name}: {', '.join(files)}.")
        return list(films.values())

    def _table_rows(self, source: Source, report: ReadReport) -> list[Row]:
        table = self._open(source, report)
        found = self._by_name(table) if table.header else _by_position(table)
        if not self._rated:
            found = {role: at for role, at in found.items() if role in (*Mention._fields, "shelf")}
        table.announce(found)
        cells = table.read(found)
        if len(people := set(cells.texts("user")) - {""}) > 1:
            raise RbmrecError(
                f"{table.name} holds the ratings of {len(people):,} users. Keep one person's rows."
            )
        mentions = list(map(Mention, *map(cells.texts, Mention._fields)))
        nameless = np.array([not str(it._replace(year="")) for it in mentions], bool)
        cells.reject(nameless, "no item", lambda _: "the item is missing")
        values = self._values(table, cells, found, report)
        cells.settle(report)
        typed = self._rated and found.keys() <= _TYPED and len(found) == table.width
        columns = zip(mentions, values.tolist(), _dates(cells, report).tolist(), strict=True)
        wishes = [bool(_WISH.fullmatch(it)) and not self._wished for it in cells.texts("shelf")]
        rows = [Row(*row, typed) for row in compress(columns, cells.good & ~np.array(wishes, bool))]
        if any(wishes):
            report.note(f"Left out the to-read shelf: {sum(wishes):,}.")
        blank = sum(math.isnan(it.value) for it in rows)
        if self._scale and "rating" in found and blank:
            report.note(f"Rows without a rating count as seen: {blank:,}.")
        return rows

    def _open(self, source: Source, report: ReadReport) -> Table:
        """The file's table. In a bare list of titles, spaces and commas separate nothing."""

        def table(report: ReadReport, sep: str | None) -> Table:
            return Table(source, knows(_NAMES), report, self._encoding, sep)

        lines = table(ReadReport(), "\n")
        is_list = lines.width == 1 and self._is_list(
            lines[0].cells, table(ReadReport(), None).header
        )
        return table(report, "\n" if is_list else None)

    def _is_list(self, lines: list[str], header: list[str]) -> bool:
        """Whether lines are titles. "Scream 2" is one, or a rating: the catalogue tells which."""
        named = list(map(knows(_NAMES), header))
        if header and (all(named) if " ".join(header) in lines else any(named)):
            return False
        if any(map(_ENDS_IN_CELL.search, lines)):
            return False
        if not all(map(_ENDS_IN_NUMBER.search, lines)):
            return True
        titles = TitleIndex(self._catalogue)
        return 2 * sum(bool(titles.search(it, typos=False).items) for it in lines) >= len(lines)

    def _by_name(self, table: Table) -> dict[str, int]:
        found = first_named(table, _NAMES)
        chooser = Chooser(table, found, later=True)
        found.pop("position", None)

        def known(at: int) -> int:
            return int(np.count_nonzero(self._catalogue.ids.find(table[at].cells) != UNKNOWN))

        if (tmdb := found.pop("tmdb", None)) is not None and "item" in found:
            found["item"] = max(found["item"], tmdb, key=known)  # a model's ids may be TMDB's
        free = set(range(table.width)) - {*chooser.found.values()}
        if others := [at for at in sorted(free) if weight("item", table.header[at])]:
            best = max(others, key=known)  # of an artist and a track, the one that the model has
            if known(best) > known(found.get("item", best)) or not found.keys() & {"item", "title"}:
                found["item"] = best
        if "item" not in found and "title" not in found and "isbn" in found:
            found["item"] = found["isbn"]
        if not found.keys() & {"item", "title", "imdb", "isbn13"}:
            raise table.unclear("cannot tell which column is the item", _HOW)
        may_be_rated = self._rated and "rating" not in found and not _top(table, None)
        if may_be_rated and (maybe := chooser.possible_ratings()):
            raise table.unclear(f"cannot tell whether {table.label(maybe[0])} holds ratings", _HOW)
        return found

    def _values(
        self, table: Table, cells: Cells, found: dict[str, int], report: ReadReport
    ) -> Array:
        if "rating" in found:
            texts = cells.texts("rating")
            if {*table.keys} >= _GOODREADS:
                texts = ["" if number(text) == 0 else text for text in texts]
            if self._scale:
                return _stars(cells, texts, _top(table, found["rating"]), self._scale, report)
            cells.drop(np.array([number(it) <= 0 for it in texts], bool), "not chosen", report)
            report.note(
                "The model knows no ratings, so each item counts as chosen, "
                "unless its rating is 0 or less."
            )
        elif self._rated:
            report.note("There are no ratings, so each item counts as seen.")
        return np.full(len(cells.lines), np.nan)


def _by_position(table: Table) -> dict[str, int]:
    """An item; or an item and a rating; or a title, a year and a rating."""
    filled = [at for at in range(table.width) if table[at].filled]
    kinds = ["year" if all(map(year_in, table[at].cells)) else "rating" for at in filled[1:]]
    if len(set(kinds)) < len(kinds):
        raise table.unclear("there is no header to say which column is which", _HOW)
    return dict(zip(["item", *kinds], filled, strict=True))


def _top(table: Table, column: int | None) -> int | None:
    """The best rating there is, where the header states it or shows which site wrote the file."""
    if not table.header:
        return None
    if column is not None and (stated := _OUT_OF.fullmatch(table.header[column])):
        return int(stated[2])
    names = {*table.keys}
    return next((top for marks, top in _TOP_OF_SITE.items() if marks <= names), None)


def _stars(
    cells: Cells, texts: list[str], top: int | None, scale: Scale, report: ReadReport
) -> Array:
    """Ratings out of `top`, or written as 8/10, are converted. Others are on the model's scale."""
    fractions = [_OUT_OF.fullmatch(text) for text in texts]
    given = np.array([number(f[1] if f else t) for f, t in zip(fractions, texts, strict=True)])
    tops = np.array([f[2] if f else top for f in fractions], float)
    zero, span = min(scale.low, 0), f"{scale.low:g} to {scale.high:g}"
    values = np.where(np.isnan(tops), given, zero + given / tops * (scale.high - zero))

    def explain(row: int) -> str:
        if np.isnan(given[row]):
            return f"the rating {shown(texts[row])} is not a plain number"
        if np.isnan(tops[row]):
            return (
                f"the rating {given[row]:g} is off the model's scale of {span} "
                "(a header such as 'rating out of 10' would have it converted)"
            )
        return f"the rating {given[row]:g} cannot be one out of {tops[row]:g}"

    stored = values.astype(np.float32)  # as the scale's ends were
    fits = (stored <= scale.high) & ((stored >= scale.low) | (stored > 0))
    cells.reject(~fits & np.array([bool(text) for text in texts], bool), "bad rating", explain)
    report.note(
        f"Ratings out of {top} are put on the model's scale of {span}."
        if top
        else f"Ratings are read on the model's scale of {span}."
    )
    return values.clip(scale.low, scale.high)


def _dates(cells: Cells, report: ReadReport) -> Array:
    """When each row's item was seen, or else added. What is no date is NaN, and no fault."""
    seconds = np.full(len(cells.lines), np.nan)
    for role in ("time", "added"):
        if role in cells.columns and np.isnan(seconds).any():
            try:
                own = read_times(cells.columns[role], "date").seconds
            except AmbiguousDatesError:
                report.note(
                    "The dates could have the day or the month first, so they are not used."
                )
                continue
            seconds = np.where(np.isfinite(seconds), seconds, own)
    return np.where(np.isfinite(seconds), seconds, np.nan)
