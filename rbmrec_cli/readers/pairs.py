"""Files of user and item pairs: those to predict, and another recommender's ratings or lists."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.errors import UsageError
from rbmrec_cli.readers.cells import Cells
from rbmrec_cli.readers.columns import Columns, columns_named
from rbmrec_cli.readers.formats import Tabular
from rbmrec_cli.readers.names import NAMES, knows, weight
from rbmrec_cli.readers.roles import HOW_TO_NAME, find_roles
from rbmrec_cli.readers.sources import Bundle
from rbmrec_cli.readers.table import Table
from rbmrec_cli.readers.values import encoded, numbers, shown

_MAX_RANK = 10_000_000
_NO_VALUE = ("", "na", "n/a", "nan", "null", "none")
_VALUE_NAMES = {
    "predicted_rating": (
        "predictedrating",
        "predictions?|predicted|pred|est|estimate",
        "rating|score",
    ),
    "rank": ("rank", "position|place"),
}


class Pairs(NamedTuple):
    users: list[str]
    items: list[str]
    notes: list[str]


def read_pairs(path: Path, encoding: str = "utf-8", columns: str | None = None) -> Pairs:
    """Read each row's user and item, in order. `columns` is the text of `--columns`."""
    notes: list[str] = []
    report, given = ReadReport(notes.append), Columns.parse(columns)
    table = Table(Bundle.at(path).table(), given.is_name, report, encoding)
    roles = _user_and_item(table, given)
    table.announce(roles)
    cells = table.read(roles)
    (user_ids, users), (item_ids, items) = cells.ids("user"), cells.ids("item")
    cells.settle(report)
    notes += [f"Left out {reason}: {count:,}." for reason, count in report.dropped.items()]
    return Pairs([user_ids[at] for at in users], [item_ids[at] for at in items], notes)


def frame_pairs(frame: Any) -> Iterable[tuple[Any, Any]]:
    """Return each row's user and item: from the columns named so, or from the only two."""

    def column(role: str) -> int | None:
        weights = [weight(role, str(name)) for name in frame.columns]
        return weights.index(max(weights)) if any(weights) else None

    user, item = column("user"), column("item")
    if user is None or item is None:
        if len(frame.columns) != 2:
            raise UsageError(
                f"Cannot tell the user and the item among the columns {list(frame.columns)}. "
                "Name them user and item, or give those two alone."
            )
        user, item = (1, 0) if user == 1 or item == 0 else (0, 1)
    return zip(frame.iloc[:, user], frame.iloc[:, item], strict=True)


def read_predictions(source: Tabular, encoding: str, report: ReadReport) -> Interactions:
    """Read each row's pair, with its predicted rating as the value. An empty cell is NaN."""
    found, cells = _read(source, ("user", "item", "predicted_rating"), encoding, report)
    if (bad := ~np.isfinite(found.values)).any():
        texts, codes = cells.distinct("predicted_rating")
        cells.reject(
            bad & np.array([text.lower() not in _NO_VALUE for text in texts])[codes],
            "no usable predicted rating",
            lambda row: f"the predicted rating {shown(texts[codes[row]])} is not a plain number",
        )
    cells.settle(report)
    return found


def read_lists(source: Tabular, encoding: str, report: ReadReport) -> Interactions:
    """Read each row's pair, with its place on the user's list as the value, counting from 0."""
    found, cells = _read(source, ("user", "rank", "item"), encoding, report)
    ranks = found.values
    cells.reject(
        ~((ranks >= 0) & (ranks <= _MAX_RANK) & (ranks == np.floor(ranks))),
        "no usable rank",
        lambda row: (
            f"the rank {shown(cells.text('rank', row))} is not a whole number "
            f"from 0 to {_MAX_RANK:,}"
        ),
    )
    cells.settle(report)
    again = np.ones(len(found), bool)
    keys = found.users * np.int64(_MAX_RANK + 1) + ranks.astype(np.int64)
    again[np.unique(keys, return_index=True)[1]] = False
    cells.reject(again, "a rank twice", lambda row: f"this user has rank {ranks[row]:.0f} twice")
    cells.settle(report)
    return replace(found, values=ranks - min(1, ranks.min()))


def _read(
    source: Tabular, roles: tuple[str, ...], encoding: str, report: ReadReport
) -> tuple[Interactions, Cells]:
    """The pairs with the number of their third role. Without a header, `roles` are in order."""
    (role,) = set(roles) - {"user", "item"}
    table = Table(
        source, knows({it: {**NAMES, **_VALUE_NAMES}[it] for it in roles}), report, encoding
    )
    table.check_separated()
    step = f"Give it the header {','.join(roles)}."
    if table.header:
        columns = find_roles(table, Columns(), ("user", "item"), later=True).found
        named = (columns_named(table, [it]) for it in _VALUE_NAMES[role])
        if len(values := next(filter(None, named), [])) == 1:
            columns[role] = values[0]
        if missing := [it for it in roles if it not in columns]:
            raise table.unclear(f"cannot tell which column is the {missing[0]}", step)
    elif table.width == len(roles):
        columns = {role: at for at, role in enumerate(roles)}
    else:
        raise table.unclear("there is no header to say which column is which", step)
    table.announce(columns)
    cells = table.read(columns)
    (user_ids, users), (item_ids, items) = cells.ids("user"), cells.ids("item")
    distinct, codes = encoded(cells.columns[role])
    return Interactions(user_ids, item_ids, users, items, numbers(distinct)[codes]), cells


def _user_and_item(table: Table, given: Columns) -> dict[str, int]:
    chooser = find_roles(table, given, ("user", "item"), later=True)
    for role in ("user", "item"):
        if role not in chooser.found:
            raise table.unclear(f"cannot tell which column is the {role}", HOW_TO_NAME)
    return {role: chooser.found[role] for role in ("user", "item")}
