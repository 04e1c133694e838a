"""One person's ratings: an export of Letterboxd, IMDb or MovieLens, or a plain list."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.build import Log
from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.matching import AmbiguousTitleError, Match, NoSuchTitleError, TitleIndex
from rbmrec_cli.data.ratings import Array
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers import roles
from rbmrec_cli.readers.sources import Bundle
from rbmrec_cli.readers.table import Cells, Table, key, shown
from rbmrec_cli.readers.titles import imdb_number, year_in
from rbmrec_cli.readers.values import number

_NAMES = {
    "rating": (*roles.NAMES["rating"], "yourated"),
    "imdb": ("imdb(id)?|t?const",),
    "title": ("title", roles.NAMES["item"][3], "name"),
    "original": ("originaltitle",),
    "item": (*roles.NAMES["item"][:3], "id"),
    "year": ("year|releaseyear",),
    "kind": ("titletype",),
    "user": roles.NAMES["user"][:3],
}
_TOP_OF_SITE = {"letterboxduri": 5, "const": 10, "tmdbid": 5}  # by a column that marks its export
_OUT_OF = re.compile(r"(.*?) *(?:/|out of) *([1-9]\d*)\)?", re.IGNORECASE)
_NO_FILM = re.compile(r"tv ?(series|episode)|video ?game|podcast.*", re.IGNORECASE)
_HOW = "Head the columns item or title, and rating; year may come too."
_EXAMPLES = 5


class Personal(NamedTuple):
    items: Array  # int32 item indices, each once, in the file's order
    values: Array  # float32, on the model's scale; NaN is "seen, not rated"
    unmatched: list[str]
    notes: list[str]


class _Mention(NamedTuple):
    """All that one row says of which item it means."""

    item: str
    title: str
    original: str
    year: str
    imdb: str
    kind: str

    def __str__(self) -> str:
        name, year = self.title or self.item or self.imdb, year_in(self.year)
        return f"{name} ({year})" if year and not name.endswith(f"({year})") else name


def read_personal(
    path: Path, catalogue: Catalogue, scale: Scale | None, encoding: str = "utf-8"
) -> Personal:
    """The rows that match an item. Of an item's several rows, the last rated stays."""
    notes: list[str] = []
    log = Log(notes.append)
    table = _open(path, encoding, log)
    found = _by_name(table) if table.header else _by_position(table)
    table.announce(found)
    cells = table.read(found)
    if len(people := set(cells.texts("user")) - {""}) > 1:
        raise RbmrecError(
            f"{table.name} holds the ratings of {len(people):,} users. Keep one person's rows."
        )
    mentions = list(map(_Mention, *map(cells.texts, _Mention._fields)))
    nameless = np.array([not (m.item or m.title or m.imdb) for m in mentions], bool)
    cells.reject(nameless, "no item", lambda _: "the item is missing")
    values = np.full(len(mentions), np.nan)
    if "rating" not in found:
        log.note("There are no ratings, so each item counts as seen.")
    elif scale is None:
        log.note("The model knows no ratings, so each item counts as chosen, however it is rated.")
    else:
        values = _stars(cells, _top(table, found["rating"]), scale, log)
    cells.settle(log)
    if scale and "rating" in found and (blank := int(np.isnan(values).sum())):
        log.note(f"Rows without a rating count as seen: {blank:,}.")
    rated, unmatched = _matched(mentions, values, catalogue, log)
    if not rated:
        raise RbmrecError(
            f"Nothing in {table.name} is in the model's catalogue"
            f"{_examples(unmatched, catalogue)} Check the file and --model."
        )
    matched = f"Matched {len(mentions) - len(unmatched):,} of {len(mentions):,} rows"
    log.note(
        f"{matched}, but not the others{_examples(unmatched, catalogue)}"
        if unmatched
        else f"{matched}."
    )
    items, stars = np.array(list(rated), np.int32), np.array(list(rated.values()), np.float32)
    return Personal(items, stars, unmatched, notes)


def _open(path: Path, encoding: str, log: Log) -> Table:
    """The file's table. In a bare list of titles, spaces and commas separate nothing."""
    source, is_name = Bundle.at(path).table(), roles.knows(_NAMES)
    trial = Table(source, is_name, Log(), encoding)
    figures = any(re.match(r"[-\d]", cell) for cell in trial.column(trial.width - 1))
    return Table(source, is_name, log, encoding, None if trial.header or figures else "\n")


def _by_name(table: Table) -> dict[str, int]:
    found = roles.first_named(table, _NAMES)
    if not found.keys() & {"item", "title", "imdb"}:
        raise table.unclear("cannot tell which column is the item", _HOW)
    if "rating" not in found and (maybe := roles.unnamed_ratings(table, found.values())):
        raise table.unclear(f"cannot tell whether {table.label(maybe[0])} holds ratings", _HOW)
    return found


def _by_position(table: Table) -> dict[str, int]:
    """An item; or an item and a rating; or a title, a year and a rating."""
    filled = [at for at in range(table.width) if table.column(at)]
    kinds = ["year" if all(map(year_in, table.column(at))) else "rating" for at in filled[1:]]
    if len(set(kinds)) < len(kinds):
        raise table.unclear("there is no header to say which column is which", _HOW)
    return dict(zip(["item", *kinds], filled, strict=True))


def _top(table: Table, column: int) -> int | None:
    """The best rating there is, where the header states it or shows which site wrote the file."""
    if not table.header:
        return None
    if stated := _OUT_OF.fullmatch(table.header[column]):
        return int(stated[2])
    return next(
        (_TOP_OF_SITE[name] for name in map(key, table.header) if name in _TOP_OF_SITE), None
    )


def _stars(cells: Cells, top: int | None, scale: Scale, log: Log) -> Array:
    """Ratings out of `top`, or written as 8/10, are converted. Others are on the model's scale."""
    texts = cells.texts("rating")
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
    log.note(
        f"Ratings out of {top} are put on the model's scale of {span}."
        if top
        else f"Ratings are read on the model's scale of {span}."
    )
    return values.clip(scale.low, scale.high)


def _matched(
    mentions: list[_Mention], values: Array, catalogue: Catalogue, log: Log
) -> tuple[dict[int, float], list[str]]:
    """The value of each item that is found, and the names of the rest."""
    finder = _Finder(catalogue)
    rated: dict[int, float] = {}
    unmatched = []
    for mention, value in zip(mentions, values, strict=True):
        match = None
        try:
            match = finder.find(mention)
        except AmbiguousTitleError as error:
            log.note(str(error))
        if match is None:
            unmatched.append(str(mention))
            continue
        if match.note:
            log.note(match.note)
        if match.item_index not in rated or not np.isnan(value):
            rated[match.item_index] = value
    if repeats := len(mentions) - len(unmatched) - len(rated):
        log.note(f"Of an item's several rows the last rated stays: dropped {repeats:,}.")
    return rated, unmatched


class _Finder:
    """Believes an IMDb number first, then a title, and last an id, which may be another set's."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._titles = catalogue, TitleIndex(catalogue)
        self._linked = {imdb: item for item, imdb in enumerate(catalogue.imdb.tolist()) if imdb}

    def find(self, mention: _Mention) -> Match | None:
        imdb = imdb_number(mention.imdb)
        if imdb in self._linked:
            return Match(self._linked[imdb])
        if _NO_FILM.fullmatch(mention.kind):
            return None
        match = self._by_name(mention)
        is_another = match and imdb and self._catalogue.imdb[match.item_index]
        return None if is_another else match

    def _by_name(self, mention: _Mention) -> Match | None:
        year = year_in(mention.year)
        if not (mention.title or year):
            with suppress(NoSuchTitleError):
                return self._titles.resolve(mention.item) if mention.item else None
            return None
        by_id = int(self._catalogue.ids.find([mention.item or mention.title])[0])
        for title in filter(None, (mention.title or mention.item, mention.original)):
            try:
                return self._titles.by_title(title, year)
            except NoSuchTitleError:
                continue
            except AmbiguousTitleError as error:
                if by_id not in error.candidates:
                    raise
                return Match(by_id)
        if by_id < 0:
            return None
        untitled = not self._catalogue.titles[by_id]
        dated = not mention.title and self._catalogue.years[by_id] == year
        return Match(by_id) if untitled or dated else None


def _examples(unmatched: list[str], catalogue: Catalogue) -> str:
    """The end of a sentence about rows that did not match."""
    names = "; ".join(unmatched[:_EXAMPLES]) + ("; …" if len(unmatched) > _EXAMPLES else "")
    last = catalogue.years.max(initial=0)
    return f": {names}." + (
        f" The catalogue ends in {last}, so nothing newer can match." if last else ""
    )
