"""What another recommender wrote: predicted ratings, or ranked lists."""

from dataclasses import replace

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.readers import values as parse
from rbmrec_cli.readers.formats import Tabular
from rbmrec_cli.readers.ratings import read_id_column
from rbmrec_cli.readers.roles import NAMES, columns_named, knows
from rbmrec_cli.readers.table import Cells, Table, shown

_MAX_RANK = 10_000_000
_NO_VALUE = ("", "na", "n/a", "nan", "null", "none")
_NAMES = {
    "user": NAMES["user"],
    "item": NAMES["item"],
    "predicted_rating": (
        "predictedrating",
        "predictions?|predicted|pred|est|estimate",
        "rating|score",
    ),
    "rank": ("rank", "position|place"),
}


def read_predictions(source: Tabular, encoding: str, report: ReadReport) -> Interactions:
    """Each row's pair, with its predicted rating as the value. An empty cell is NaN."""
    entries, cells, texts = _read(source, ("user", "item", "predicted_rating"), encoding, report)
    bad = ~np.isfinite(entries.values)
    bad[bad] = [text.strip().lower() not in _NO_VALUE for text in texts[bad]]
    cells.reject(
        bad,
        "no usable predicted rating",
        lambda row: f"the predicted rating {shown(texts[row])} is not a plain number",
    )
    cells.settle(report)
    return entries


def read_lists(source: Tabular, encoding: str, report: ReadReport) -> Interactions:
    """Each row's pair, with its place on the user's list as the value, counting from 0."""
    entries, cells, texts = _read(source, ("user", "rank", "item"), encoding, report)
    ranks = entries.values
    cells.reject(
        ~((ranks >= 0) & (ranks <= _MAX_RANK) & (ranks == np.floor(ranks))),
        "no usable rank",
        lambda row: f"the rank {shown(texts[row])} is not a whole number from 0 to {_MAX_RANK:,}",
    )
    cells.settle(report)
    again = np.ones(len(entries), bool)
    keys = entries.users * np.int64(_MAX_RANK + 1) + ranks.astype(np.int64)
    again[np.unique(keys, return_index=True)[1]] = False
    cells.reject(again, "a rank twice", lambda row: f"this user has rank {ranks[row]:.0f} twice")
    cells.settle(report)
    return replace(entries, values=ranks - min(1, ranks.min()))


def _read(
    source: Tabular, roles: tuple[str, ...], encoding: str, report: ReadReport
) -> tuple[Interactions, Cells, Array]:
    """The pairs with the number in the third of `roles`, and that column's texts by row."""
    table = Table(source, knows({role: _NAMES[role] for role in roles}), report, encoding)
    columns = _columns(table, roles)
    table.announce(columns)
    cells = table.read(columns)
    user_ids, users = read_id_column(cells, "user")
    item_ids, items = read_id_column(cells, "item")
    (role,) = set(roles) - {"user", "item"}
    texts, codes = cells.distinct(role)
    entries = Interactions(user_ids, item_ids, users, items, parse.numbers(texts)[codes])
    return entries, cells, texts.to_numpy(zero_copy_only=False)[codes]


def _columns(table: Table, roles: tuple[str, ...]) -> dict[str, int]:
    """By their names, or in the order of `roles` where there is no header."""
    step = f"Give it the header {','.join(roles)}."
    if not table.header:
        if table.width != len(roles):
            raise table.unclear("there is no header to say which column is which", step)
        return {role: at for at, role in enumerate(roles)}
    found = {role: columns_named(table, _NAMES[role]) for role in roles}
    for role, columns in found.items():
        if len(columns) != 1:
            raise table.unclear(f"cannot tell which column is the {role}", step)
    return {role: columns[0] for role, columns in found.items()}
