"""Files that describe items: titles, and genres, years, tags and more where they have them."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rbmrec_cli.data.attributes import Attribute, ColumnType, column_name
from rbmrec_cli.data.catalogue import OWN_COLUMNS, Descriptions, Details, normal_isbn
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.features import DEFAULT_FEATURES
from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.data.texts import UNKNOWN, Texts
from rbmrec_cli.readers.attributes import is_prose, read_attribute
from rbmrec_cli.readers.cells import Cells
from rbmrec_cli.readers.columns import Columns, columns_named, first_named, named
from rbmrec_cli.readers.formats import Tabular
from rbmrec_cli.readers.names import ANY_ID, TITLE_NAMES, key, weight
from rbmrec_cli.readers.options import Reading
from rbmrec_cli.readers.table import Table
from rbmrec_cli.readers.values import as_text, mark_of, shown, split

_YEAR_IN_TITLE = re.compile(r"\((\d{4})(?:[-–]\d{0,4} ?)?\)\)?$")
_YEAR = re.compile(r"\b(1[0-9]|20)\d\d\b")
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
_NAMES_LISTED = 12
_SURE = 0.5  # the weight from which a name is taken for a user's
_NO_GENRE = ("", "(no genres listed)", "unknown", "\\N")
_SHARING = ("isbn", "tags")  # roles whose column may be the item's, or the genres', as well
_HOW = (
    "Name the columns, as in --title-columns item=NAME,title=NAME or --title-columns item,_,title."
)


def details_of(title: str, genres: Iterable[str], year: str = "", imdb: str = "") -> Details:
    """Make an item's details of its cells. The year that ends the title stands in for none."""
    title = re.sub(r"\s*[\n\xa0]\s*", " ", title.replace("\0", "")).strip()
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
    """Return 133093 for tt0133093 or 0133093, and 0 for anything else."""
    found = re.fullmatch(r"(?:tt)?(\d{1,9})(\.0)?", text, re.IGNORECASE | re.ASCII)
    return int(found[1]) if found else 0


def read_titles(
    source: Tabular,
    reading: Reading,
    report: ReadReport,
    features: Collection[str] = DEFAULT_FEATURES,
    rated: Texts | None = None,
    held: Mapping[str, ColumnType] = {},
) -> Descriptions:
    """Read the details of each item id, and every column.

    Of an id's several rows, the first that fills a cell gives it; but all give their lists.

    Args:
        source: The file or frame.
        reading: What the user has said of it.
        report: Hears of each guess.
        features: The names of --item-features.
        rated: The ids in the log, which tell the column of items where its name does not.
        held: The columns of earlier files. This one may have only some of them.
    """
    own = ReadReport(report.note, settled=report.settled)  # these rows are counted apart
    table = Table(
        source, reading.title_columns.knows(TITLE_NAMES), own, reading.encoding or "utf-8"
    )
    columns = reading.title_columns.for_table(table, TITLE_NAMES)
    found = _roles(table, _present(columns, table), features, rated, held, own)
    names, product = _names(table, found), _product_of_variants(table, found)
    keys = {at: f"column {at}" for at in names} | {at: role for role, at in found.items()}
    others = [at for at in names if at not in found.values()]
    kept = {f"and for expressions {_some([names[at] for at in others])}": others} if others else {}
    table.announce(found | product, kept)
    cells = table.read(found | product | {keys[at]: at for at in others})
    cells.settle(own, reading.skip_bad_rows)
    if product:  # a variant has its product's status, say, but its own stock
        is_variant = table[found["title"]].codes < 0
        shared = [keys[at] for at in others if (table[at].codes[is_variant] < 0).all()]
        cells.fill_down("product", {*found, *shared} - {"item", "isbn"})
    items, attributes = cells.texts("item"), {}
    for at, name in names.items():
        roles = [role for role, place in found.items() if place == at]
        type = held.get(name, ColumnType("blank"))._replace(roles=" ".join(roles))
        is_alias = {"item", "title", name} & {*roles} and {*roles} <= {"item", *OWN_COLUMNS}
        if is_alias and type.kind == "blank":
            attributes[name] = Attribute(type, {})
            continue
        if type.kind == "blank" and table.header and table.header[at].endswith(":token_seq"):
            type = type._replace(kind="list", mark=_mark(table, at, cells.texts(keys[at])))
        attributes[name] = read_attribute(cells, keys[at], name, items, type, report.note)
    return Descriptions(_details(table, found, cells, report), attributes)


def _details(
    table: Table, found: dict[str, int], cells: Cells, report: ReadReport
) -> dict[str, Details]:
    details: dict[str, Details] = {}
    if not found.keys() & OWN_COLUMNS.keys():
        return dict.fromkeys(filter(None, cells.texts("item")), Details())
    texts = {role: cells.texts(role) for role in ("item", *OWN_COLUMNS)}
    between_genres, between_authors = (
        _mark(table, found.get(role, 0), texts[role]) for role in ("genres", "authors")
    )
    clashes = []
    for item_id, title, genres, year, imdb, authors, isbn in zip(*texts.values(), strict=True):
        item = details_of(title, split(genres, between_genres), year, imdb)
        if authors or isbn:
            authors = "|".join(split(authors, between_authors))
            item = item._replace(authors=authors, isbn=normal_isbn(isbn))
        if earlier := details.get(item_id):
            if item_id and item.title and earlier.title not in ("", item.title):
                clashes.append(item_id)
            both = dict.fromkeys(filter(None, f"{earlier.genres}|{item.genres}".split("|")))
            item = earlier.or_else(item)._replace(genres="|".join(both))
        details[item_id] = item
    if details.pop("", None):
        report.note(f"Skipped the rows of {table.name} that have no item id.")
    if clashes:
        report.note(
            f"Skipped the rows that give an item a second title: {len(clashes):,}, "
            f"the first for {shown(clashes[0])}."
        )
    return details


def _names(table: Table, found: dict[str, int]) -> dict[int, str]:
    """What expressions call each column. One without a name has its role's, or is left out."""
    roles, names = {at: role for role, at in reversed(found.items())}, dict[int, str]()
    for at in _of_the_item(table, found):
        name = _header_name(table, at) or roles.get(at, "")
        if name and not re.fullmatch(r"unnamed_\d+", name):  # the index that pandas wrote
            names[at] = f"{name}_{at + 1}" if name in names.values() else name
    return names


def _of_the_item(table: Table, found: dict[str, int]) -> list[int]:
    """All columns; but of a log that serves as titles, none that tell of a customer or an order."""
    item = table[found["item"]]
    users = [at for at, name in enumerate(table.header) if weight("user", name) >= _SURE]
    if not any(item.spread(table[at])[1] for at in users):
        return [*range(table.width)]
    spreads = {at: item.spread(table[at]) for at in range(table.width) if at not in users}
    steady = [at for at, (repeats, changes) in spreads.items() if 10 * changes < repeats]
    return sorted({*found.values(), *steady})


def _header_name(table: Table, at: int) -> str:
    return column_name(_RECBOLE_TYPE.sub("", table.header[at])) if table.header else ""


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + f" and {more:,} more" * (more > 0)


def _present(columns: Columns, table: Table) -> Columns:
    """Inherited columns less those that this file lacks, as a file of stock lacks the title."""
    if not (columns.inherited and table.header):
        return columns
    return replace(
        columns,
        positions={role: at for role, at in columns.positions.items() if at < table.width},
        names={
            role: name
            for role, name in columns.names.items()
            if role == "item" or name == "_" or key(name) in table.keys
        },
    )


def details_in_log(cells: Cells, ids: list[str], items: Array) -> dict[str, Details]:
    """Return each item's commonest title and category in a log's good rows.

    Args:
        cells: The log, which may have the columns "title" and "genres".
        ids: Its item ids. Names such as "Oat Latte" are their own titles.
        items: Each row's index into them.
    """
    found: dict[str, dict[int, str]] = {"title": {}, "genres": {}}
    if sum(" " in name for name in ids) > len(ids) / 2 and "title" not in cells.columns:
        found["title"] = {at: ids[at] for at in np.unique(items[cells.good]).tolist()}
    for role in found.keys() & cells.columns.keys():
        texts, codes = cells.distinct(role)
        filled = np.array(list(map(bool, texts)), bool)[codes] & cells.good
        keys = items[filled].astype(np.int64) << 32 | codes[filled]
        pairs, counts = np.unique(keys, return_counts=True)
        ranked = pairs[np.lexsort((-pairs, counts))].tolist()
        found[role] = {pair >> 32: texts[pair & 0xFFFFFFFF] for pair in ranked}
    titles, genres = found["title"], found["genres"]
    mark = mark_of(genres.values(), "|;,")
    return {
        ids[at]: details_of(titles.get(at, ""), split(genres.get(at, ""), mark))
        for at in sorted({*titles, *genres})
    }


def _product_of_variants(table: Table, found: dict[str, int]) -> dict[str, int]:
    """The column that ties rows without a title to the row of their product, if there is one."""
    if "title" not in found or not 0 < table[found["title"]].filled < 1:
        return {}
    untitled = table[found["title"]].codes < 0
    for at in range(table.width):
        goes_on = table[at].goes_on
        if at != found["item"] and goes_on[untitled].mean() > 0.3 and not goes_on[~untitled].any():
            return {"product": at}
    return {}


def _mark(table: Table, at: int, cells: list[str]) -> str:
    """What separates the values in the cells of a column."""
    spaced = table.header and table.header[at].endswith(":token_seq")  # RecBole's
    return mark_of(cells, "|;, " if spaced else "|;,")


def _roles(
    table: Table,
    columns: Columns,
    features: Collection[str],
    rated: Texts | None,
    held: Mapping[str, ColumnType],
    report: ReadReport,
) -> dict[str, int]:
    found = columns.given(table, "--title-columns")
    wanted = [it for it in features if it not in TITLE_NAMES and (it in table.keys or not held)]
    further = {it: named(table, it, "--item-features") for it in wanted}
    if not table.header:
        return found or _by_position(table)
    if not columns.positions:
        names = {role: it for role, it in TITLE_NAMES.items() if role not in columns}
        found = first_named(table, {r: names[r] for r in names if r not in _SHARING}, found)
        for role in names.keys() & _SHARING:
            found |= first_named(table, {role: names[role]})
        if rated and "item" not in columns and (at := _joining(table, found, rated)) is not None:
            found["item"] = at
            report.settled["title_columns"] = {**columns.names, "item": table.header[at]}
        titled_by = [name for name, it in held.items() if "title" in it.roles.split()]
        if titled_by and "title" not in columns:  # then no other leftover column is a title
            again = [at for at in range(table.width) if _header_name(table, at) in titled_by]
            found = ({"title": again[0]} if again else {}) | found
        is_settled = "title" in columns or bool(titled_by and "item" in found)
        found = _completed(table, {**found, **further}, is_settled)
    for role, at in [*found.items()]:  # a known column gains no role by its name or its place
        earlier = held.get(_header_name(table, at))
        if role == "item" or (role in columns and not columns.inherited):
            continue
        if earlier:
            fits = role in earlier.roles.split()
        else:
            was_named = any(role in it.roles.split() and name != role for name, it in held.items())
            fits = not (role in columns.positions and was_named)
        if not fits:
            del found[role]
    if "tags" not in features or (
        found.get("tags") == found.get("genres") and "genres" in features
    ):
        found.pop("tags", None)
    return {role: found[role] for role in TITLE_NAMES if role in found} | further


def _joining(table: Table, found: dict[str, int], rated: Texts) -> int | None:
    """Another column of ids, if it has far more of the `rated` items than the one `found`."""

    def hits(values: Any) -> int:
        return int(np.count_nonzero(rated.find(as_text(values).to_pylist()) != UNKNOWN))

    chosen = found.get("item")
    if chosen is not None and hits(table[chosen].values) > 0.9 * table[chosen].distinct:
        return None
    others = columns_named(table, [f"{ANY_ID}|.*(title|name)"])
    others = [at for at in others if table[at].distinct > 0.2 * table[at].counts.sum()]
    if not (others := [at for at in others if at != chosen and hits(table[at].values)]):
        return None
    cells = table.read({str(at): at for at in (chosen, *others) if at is not None})
    counts = {int(at): hits(column.unique()) for at, column in cells.columns.items()}
    best = max(others, key=lambda at: (counts[at], table[at].distinct))
    least = max(len(rated) / 2, 0 if chosen is None else 2 * counts[chosen])
    return best if counts[best] > least else None


def _completed(table: Table, found: dict[str, int], title_settled: bool) -> dict[str, int]:
    """With the item and the title, where the columns that are left over can only be those."""
    rest = [at for at in range(table.width) if at not in found.values() and table[at].filled]
    missing = [role for role in ("item", "title")[: 2 - title_settled] if role not in found]
    if missing == ["item"] and {"title", "year"} <= found.keys() and not rest:
        return {"item": found["title"], **found}  # the ratings name items by title
    prose = [at for at in rest if is_prose(table[at].cells)]
    if "item" not in missing and not prose:
        return found  # such as a file of prices or stock
    if len(missing) == len(rest):
        found = {**dict(zip(missing, rest, strict=True)), **found}
        repeats, changes = table[found["item"]].spread(table[found.get("title", found["item"])])
        if "title" in missing and changes > max(repeats / 2, table[found["item"]].distinct / 10):
            found.setdefault("tags", found.pop("title"))  # an item has one title, but many tags
        return found
    could_be_title = any(table[at].distinct > 0.9 * table[at].counts.sum() for at in prose)
    if "item" in missing or (missing and len(set(found.values())) < 2 and could_be_title):
        raise table.unclear(f"cannot tell which column is the {missing[0]}", _HOW)
    return found


def _by_position(table: Table) -> dict[str, int]:
    """An id, then a title and perhaps a year in either order, then perhaps genres."""
    first, width = table.row_names, table.width - table.row_names
    table.check_separated()
    found = {"item": first, "title": first + 1}
    for at in range(first + 1, first + min(width, 4)) if width > 2 else ():
        cells = table[at].cells
        if sum(len(cell) <= 11 and year_in(cell) > 0 for cell in cells) > 0.8 * len(cells):
            found.setdefault("year", at)
            found["title"] += at == first + 1
        elif at == found["title"]:
            continue
        elif cells and not any(re.search(r"\d|://", cell) for cell in cells):
            found.setdefault("genres", at)
    return found
