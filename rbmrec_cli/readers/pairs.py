"""Files that ask about users and items: pairs to predict, and lists of ids."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from rbmrec_cli.data.texts import normal_form
from rbmrec_cli.errors import UsageError
from rbmrec_cli.readers.names import NAMES, key
from rbmrec_cli.readers.sources import Bundle
from rbmrec_cli.readers.text import read_lines

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class Pairs(NamedTuple):
    users: list[str]
    items: list[str]
    notes: list[str]


def read_pairs(path: Path, encoding: str = "utf-8", columns: str | None = None) -> Pairs:
    """Each row's user and item, in order. `columns` is the text of `--columns`."""
    # Imported here, so that reading a list of ids does not wait for Arrow.
    from rbmrec_cli.data.interactions import ReadReport
    from rbmrec_cli.readers.ratings import read_id_column
    from rbmrec_cli.readers.roles import Columns
    from rbmrec_cli.readers.table import Table

    notes: list[str] = []
    report, named = ReadReport(notes.append), Columns.parse(columns)
    table = Table(Bundle.at(path).table(), named.is_name, report, encoding)
    roles = named.find(table, ["user", "item"])
    table.announce(roles)
    cells = table.read(roles)
    user_ids, users = read_id_column(cells, "user")
    item_ids, items = read_id_column(cells, "item")
    cells.settle(report)
    notes += [f"Left out {reason}: {count:,}." for reason, count in report.dropped.items()]
    return Pairs([user_ids[at] for at in users], [item_ids[at] for at in items], notes)


def frame_pairs(frame: Any) -> Iterable[tuple[Any, Any]]:
    """Each row's user and item: from the columns named so, or from the only two."""
    keys = [key(str(name)) for name in frame.columns]

    def column(role: str) -> int | None:
        named = (at for it in NAMES[role] for at, name in enumerate(keys) if re.fullmatch(it, name))
        return next(named, None)

    user, item = column("user"), column("item")
    if user is None or item is None:
        if len(keys) != 2:
            raise UsageError(
                f"Cannot tell the user and the item among the columns {list(frame.columns)}. "
                "Name them user and item, or give those two alone."
            )
        user, item = (1, 0) if user == 1 or item == 0 else (0, 1)
    return zip(frame.iloc[:, user], frame.iloc[:, item], strict=True)


def read_ids(bundle: Bundle, encoding: str = "utf-8") -> list[str] | None:
    """Each line that is not blank, less any quotes that a spreadsheet put round it.

    None for what has no lines: a workbook, a Parquet file, or several files.
    """
    if len(bundle.files) > 1:
        return None
    source = bundle.table().unpacked()
    if source.start().startswith((b"PK\x03\x04", b"PAR1")):
        return None
    lines = map(normal_form, read_lines(source, encoding))
    ids = (
        normal_form(m[1].replace('""', '"')) if (m := _QUOTED.fullmatch(n)) else n for n in lines
    )
    return [item_id for item_id in ids if item_id]
