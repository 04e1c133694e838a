"""Files that describe items: titles, and genres, years and IMDb numbers where they have them."""

import re
from collections.abc import Iterable

from rbmrec_cli.data.build import Log
from rbmrec_cli.data.catalogue import Details
from rbmrec_cli.readers import roles
from rbmrec_cli.readers.sources import Source
from rbmrec_cli.readers.table import Table, shown

_NAMES = {
    "item": (*roles.NAMES["item"][:2], "id|code|key|no|number", roles.NAMES["item"][2]),
    "title": (
        "title",
        roles.NAMES["item"][3],
        "name|primarytitle",
        roles.NAMES["item"][2],
        "label|description",
    ),
    "genres": ("genres?", "(item|product|main)?categor(y|ies)(name)?", "tags|type|department"),
    "year": ("year", "(release|publication|start)year|yearof(release|publication)", "releasedate"),
    "imdb": ("imdb(id)?|t?const",),
}
_YEAR_IN_TITLE = re.compile(r"\((\d{4})(?:[-–]\d{0,4} ?)?\)\)?$")
_YEAR = re.compile(r"\b(1[0-9]|20)\d\d\b")
_NO_GENRE = ("", "(no genres listed)", "unknown")
_HOW = "Head the columns item and title, and genres or year if there are any."


def details_of(title: str, genres: Iterable[str], year: str = "", imdb: str = "") -> Details:
    """From cells. Without a year of its own, an item has the one that ends its title."""
    title = re.sub(r"\s*\n\s*", " ", title.replace("\0", "")).strip()
    names = [genre.replace("\0", "").strip() for genre in genres]
    in_title = _YEAR_IN_TITLE.search(title)
    return Details(
        title,
        "|".join(name for name in names if name not in _NO_GENRE),
        year_in(year) or (int(in_title[1]) if in_title else 0),
        imdb_number(imdb),
    )


def year_in(text: str) -> int:
    found = _YEAR.search(text)
    return int(found[0]) if found else 0


def imdb_number(text: str) -> int:
    """133093 from tt0133093 or 0133093, and 0 from anything else."""
    found = re.fullmatch(r"(?:tt)?(\d{1,9})(\.0)?", text, re.IGNORECASE | re.ASCII)
    return int(found[1]) if found else 0


def read_titles(
    source: Source, encoding: str, log: Log, skip_bad_rows: bool = False
) -> dict[str, Details]:
    """The details of each item id. Of an id's several rows, the first stays."""
    own = Log(log.note)  # these rows are not ratings, so they are counted apart
    table = Table(source, roles.knows(_NAMES), own, encoding)
    found = _by_name(table) if table.header else _by_position(table)
    table.announce(found)
    cells = table.read(found)
    cells.settle(own, skip_bad_rows)
    genre_cells = cells.texts("genres")
    mark = next((mark for mark in "|;" if any(mark in cell for cell in genre_cells)), ",")
    details: dict[str, Details] = {}
    clashes = []
    columns = [cells.texts(role) for role in ("item", "title", "year", "imdb")]
    for item_id, title, year, imdb, genres in zip(*columns, genre_cells, strict=True):
        described = details_of(title, genres.split(mark), year, imdb)
        if details.setdefault(item_id, described).title != described.title:
            clashes.append(item_id)
    if nameless := columns[0].count(""):
        log.note(f"Skipped the rows of {table.name} that have no item id: {nameless:,}.")
    if clashes := [item_id for item_id in clashes if item_id]:
        log.note(
            f"Skipped the rows that give an item a second title: {len(clashes):,}, "
            f"the first for {shown(clashes[0])}."
        )
    details.pop("", None)
    return details


def _by_name(table: Table) -> dict[str, int]:
    found = roles.first_named(table, _NAMES)
    rest = [at for at in range(table.width) if at not in found.values() and table.column(at)]
    missing = [role for role in ("item", "title") if role not in found]
    if missing == ["item"] and "year" in found and not rest:  # the ratings name items by title
        return {"item": found["title"], **found}
    if missing == ["title"] and "genres" in found and not rest:
        return found
    if missing and len(missing) != len(rest):
        raise table.unclear(f"cannot tell which column is the {missing[0]}", _HOW)
    return {**dict(zip(missing, rest, strict=False)), **found}


def _by_position(table: Table) -> dict[str, int]:
    """An id and a title, then perhaps a year and genres."""
    if table.width < 2:
        raise table.unclear("found one column, where an id and a title need two", _HOW)
    found = {"item": 0, "title": 1}
    for at in range(2, min(table.width, 4)):
        cells = table.column(at)
        if cells and all(len(cell) <= 11 and year_in(cell) for cell in cells):
            found.setdefault("year", at)
        elif cells and not any(re.search(r"\d|://", cell) for cell in cells):
            found.setdefault("genres", at)
    return found
