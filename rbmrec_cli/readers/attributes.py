"""The type and the values of each column of a titles file, as shops write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from rbmrec_cli.data.attributes import KIND_NAMES, Attribute, ColumnType, Kind, Value
from rbmrec_cli.errors import Note, RbmrecError
from rbmrec_cli.readers.cells import Cells
from rbmrec_cli.readers.values import mark_of, shown, split

_EMPTY = {"", "\\N", "NULL"}
_NO_VALUE = {"", "\\n", "null", "none", "nan", "na", "n/a", "#n/a", "-", "–"}  # unless it is text
_TRUTHS = dict.fromkeys(("true", "yes", "t", "y"), True) | dict.fromkeys(
    ("false", "no", "f", "n"), False
)
_CURRENCY = r"(?:[A-Z]{0,2}[$£¥₠-⃏]|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|INR|kr\.?|zł|Kč)"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?P<before>{_CURRENCY})? ?(?P<digits>-?[\d.,' ’]+?(?:[eE][-+]\d\d?)?)"
    rf" ?(?P<after>{_CURRENCY})?",
    re.ASCII,
)
_PLAIN = re.compile(r"(?:0|[1-9]\d{0,14})(\.\d\d?)?", re.ASCII)
_DIGITS = {  # by the decimal mark. A leading zero, or more digits than a float holds, makes a code
    mark: re.compile(
        rf"-?(?=.*\d)(0?|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{other}' ’]\d{{3}}){{1,4}})"
        rf"(\{mark}\d+)?([eE][-+]\d+)?"
    )
    for mark, other in (".,", ",.")
}


def _readings(cell: str) -> dict[str, float]:
    """What a cell is as a number, under each decimal mark that makes one of it."""
    if plain := _PLAIN.fullmatch(cell):  # as most are
        return dict.fromkeys("." if plain[1] else ".,", float(cell))
    if not (found := _AMOUNT.fullmatch(_plain(cell))) or (
        found["sign"] and "-" in found["digits"][0]
    ):
        return {}
    return {
        mark: float(
            found["sign"] + re.sub(rf"[^-+\deE{mark}]", "", found["digits"]).replace(",", ".")
        )
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(found["digits"])
    }


def _plain(cell: str) -> str:
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")


def _currency(cell: str) -> str | None:
    found = _AMOUNT.fullmatch(_plain(cell))
    return found and (found["before"] or found["after"])


def is_prose(cells: Sequence[str]) -> bool:
    """Whether some cells could be titles: they are not all numbers or truth values."""
    return _kind([it for it in cells if it not in _EMPTY], "") not in ("number", "truth")


def read_attribute(
    cells: Cells, key: str, name: str, items: Sequence[str], held: ColumnType, note: Note
) -> Attribute:
    """Read one column. Of an item's several rows the first that fills it counts, but lists add up.

    Args:
        cells: The table's body.
        key: The column among them.
        name: What expressions call it.
        items: Each row's item id.
        held: Its roles, and what earlier files have settled. A cell that does not fit is an error.
        note: Hears of each guess.
    """
    texts, codes = cells.distinct(key)
    texts = ["" if it in _EMPTY else it.replace("\0", "") for it in texts]
    rows, arrow_type = codes.tolist(), cells.columns[key].type
    kind, mark = held.kind, held.mark
    if kind == "blank":
        filled = [it for it in texts if it]
        kind = _kind(filled, held.roles)
        is_gathered = kind == "text" and {*held.roles.split()} - {
            "item",
            "title",
            "year",
            "imdb",
            "isbn",
        }
        if is_gathered and _differ(items, rows, texts):
            kind = "list"
        elif kind == "text" and len(odd := _no_numbers(filled)) < len(filled) / 4 and odd:
            note(f"{name} is kept as text, since {shown(odd[0])} is no plain number.")
    values: list[Any] = [it or None for it in texts]
    if kind == "list":
        mark = mark if mark and mark in "".join(texts) else _list_mark(texts, mark)
        values = [split(it, mark or "|") or None for it in texts]
    elif kind == "truth":
        values = [{**_TRUTHS, "1": True, "0": False}.get(it.lower()) for it in texts]
    elif kind == "number" and pa.types.is_floating(arrow_type):
        values = [float(it) if it else None for it in texts]
    elif kind == "number":
        values, mark = _numbers(texts, mark, name, note)
    for code, text in enumerate(texts if kind in ("number", "truth") else ()):
        if values[code] is None and text.lower() not in _NO_VALUE:
            raise RbmrecError(
                f"{cells.place(rows.index(code))}: {name} is {KIND_NAMES[kind]} in earlier files, "
                f"and {shown(text)} is not. Correct it, or leave the cell empty. Only `rbmrec "
                "prepare` changes a column's type."
            )
    by_item = _by_item(items, [values[code] for code in rows], name, note)
    return Attribute(ColumnType(kind, mark, held.roles), by_item)


def _kind(cells: list[str], roles: str) -> Kind:
    """The type of a column with these distinct cells, of which none is empty."""
    if not (words := {it.lower() for it in cells} - _NO_VALUE):
        return "blank"
    if "tags" in roles.split():
        return "list"
    if words <= _TRUTHS.keys() and words not in ({"f"}, {"t"}, {"n"}, {"y"}):
        return "truth"
    filled = [it for it in cells if it.lower() in words]
    if all(map(_readings, filled)) and len({*map(_currency, filled)} - {None}) < 2:
        return "number"
    if any(it.startswith(('["', "['", "[{")) for it in cells):
        return "list"
    mark = mark_of(cells, "|;,")
    lists = [split(it, mark) for it in cells]
    counts = Counter(word for own in lists for word in own)
    parts = [word for own in lists if len(own) > 1 for word in own]
    is_sure = parts and (
        roles in ("genres", "authors") or (mark == "|" and " | " not in "".join(cells))
    )
    # Values recur in other company, whereas the pieces of "Acme, Inc." and of sentences seldom do.
    return "list" if is_sure or sum(counts[it] > 1 for it in parts) > len(parts) / 2 else "text"


def _list_mark(cells: list[str], held: str) -> str:
    """The separator of lists. Once a file has shown one, later files have no other but the bar."""
    mark = mark_of(cells, "|" if held else "|;,")
    if any(it[:1] + it[-1:] in ("[]", "{}") and "," in it for it in cells):
        return ","
    return mark if any(mark in it for it in cells) else held


def _no_numbers(cells: list[str]) -> list[str]:
    return [it for it in cells if it.lower() not in _NO_VALUE and not _readings(it)]


def _numbers(cells: list[str], held: str, name: str, note: Note) -> tuple[list[Any], str]:
    """Each cell's number or None, and the decimal mark if that is known.

    `1,299` and `1.299` are read by the other cells, or else by the `held` mark of earlier files.
    """
    readings = [_readings(it) for it in cells]
    shown_marks = {mark for it in readings if len(it) == 1 for mark in it}
    mark = taken = shown_marks.pop() if len(shown_marks) == 1 else held
    unclear = next((at for at, it in enumerate(readings) if len({*it.values()}) > 1), None)
    if unclear is not None and not mark:  # a price has no three decimals
        taken = "," if _currency(cells[unclear]) and "." in cells[unclear] else "."
    if (
        unclear is not None
        and (taken == "," or "," in cells[unclear])
        and (not mark or mark == held)
    ):
        note(f"Read {shown(cells[unclear])} in {name} as {readings[unclear][taken]:g}.")
    return [it.get(taken, next(iter(it.values()), None)) for it in readings], mark


def _differ(items: Sequence[str], rows: list[int], texts: list[str]) -> bool:
    """Whether some item has rows with different cells."""
    pairs = {(item, code) for item, code in zip(items, rows, strict=True) if item and texts[code]}
    return len(pairs) > len({item for item, _ in pairs})


def _by_item(items: Sequence[str], values: list[Value], name: str, note: Note) -> dict[str, Value]:
    found = dict(zip(items, values, strict=True))
    if len(found) < len(items):
        found, clashes = {}, []
        for item, value in zip(items, values, strict=True):
            if (earlier := found.get(item)) is None:
                found[item] = value
            elif isinstance(earlier, list) and isinstance(value, list):
                found[item] = list(dict.fromkeys(earlier + value))
            elif item and value not in (None, earlier):
                clashes.append(item)
        if clashes:
            note(f"Where rows differ in {name}, as for {shown(clashes[0])}, the first counts.")
    found.pop("", None)
    return found
