"""Files that ask about users and items: pairs to predict, and lists of ids."""

import re
from pathlib import Path
from typing import NamedTuple

from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.sources import Bundle
from rbmrec_cli.readers.text import read_lines, tidy

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class Pairs(NamedTuple):
    users: list[str]
    items: list[str]
    notes: list[str]


def read_pairs(path: Path, encoding: str = "utf-8", columns: str | None = None) -> Pairs:
    """Each row's user and item, in order. `columns` is the text of `--columns`."""
    # Imported here, so that reading a list of ids does not wait for Arrow.
    from rbmrec_cli.data.build import Log
    from rbmrec_cli.readers.ratings import read_id_column
    from rbmrec_cli.readers.roles import Columns
    from rbmrec_cli.readers.table import Table

    notes: list[str] = []
    log, named = Log(notes.append), Columns.parse(columns)
    table = Table(Bundle.at(path).table(), named.is_name, log, encoding)
    roles = named.find(table, ["user", "item"])
    table.announce(roles)
    cells = table.read(roles)
    user_ids, users = read_id_column(cells, "user")
    item_ids, items = read_id_column(cells, "item")
    cells.settle(log)
    notes += [f"Left out {reason}: {count:,}." for reason, count in log.dropped.items()]
    return Pairs([user_ids[at] for at in users], [item_ids[at] for at in items], notes)


def read_ids(path: Path, encoding: str = "utf-8") -> list[str]:
    """The id on each line that is not blank, less any quotes that a spreadsheet put round it."""
    source = Bundle.at(path).table().unpacked()
    if source.members():
        raise RbmrecError(f"{source.name} is a workbook. Save it as text, with an id on each line.")
    lines = map(tidy, read_lines(source, encoding))
    ids = (tidy(m[1].replace('""', '"')) if (m := _QUOTED.fullmatch(n)) else n for n in lines)
    return [item_id for item_id in ids if item_id]
