"""Where the reader has guessed, it says so if the data looks wrong for the guess."""

import re
import shlex
import unicodedata

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.ordering import tally
from rbmrec_cli.readers.cells import Cells
from rbmrec_cli.readers.columns import columns_flag, columns_named
from rbmrec_cli.readers.dates import DAY, is_future
from rbmrec_cli.readers.names import NAMES
from rbmrec_cli.readers.options import Reading
from rbmrec_cli.readers.roles import NOBODY, kind_of
from rbmrec_cli.readers.table import Table
from rbmrec_cli.readers.values import shown

_AS_NUMBER = re.compile(r"\d[.,]\d+[eE]\+\d\d|\d+[.,]0+|\d{1,3}([,.\s]\d{3})+")
_NO_FRACTION = re.compile(r"\.0*$")
_PRODUCT_CODE = re.compile(r"B0[0-9A-Z]{8}|\d{9}[\dX]|97[89]\d{10}")  # an ASIN or an ISBN
_MOST_STARS = 10
_FAR = 3  # a lone level this many spans from all the others is a code, such as -999
_LONG_HISTORY = 50  # rows of one user alone, which are then no example or test


def not_stars(table: Table, roles: dict[str, int], column: int) -> str:
    """What to do about a column that may not hold ratings."""
    advice = (
        "Pass --implicit to take each row as a choice, "
        f"or {columns_flag(table, roles, rating=column)} if they are ratings."
    )
    if table.header:
        return advice
    for at in roles["user"], roles["item"]:
        stars = (np.abs(table[at].numbers) <= _MOST_STARS).all()
        if stars or kind_of(table[at]) == "time":
            user, item = sorted({roles["user"], roles["item"], column} - {at})
            role = "rating" if stars else "time"
            others = {it: place for it, place in roles.items() if place != column}
            flag = columns_flag(table, others, user=user, item=item, **{role: at})
            return f"{advice} But if {table.label(at)} is the {role}, pass {flag}."
    return f"{advice} Check first that the user and the item are in front."


def note_unused(table: Table, roles: dict[str, int], reading: Reading, report: ReadReport) -> None:
    """Tell of the columns that are not read, and might matter: events, parents, dislikes."""
    if "event" in roles and not reading.weights and 1 < table[roles["event"]].distinct <= 20:
        events = table[roles["event"]]
        kinds = ",".join(
            sorted(f"{events.text(at)}=1" for at in np.flatnonzero(events.counts).tolist())
        )
        flag = f"--weights {shlex.quote(kinds)}"
        report.note(f"All events count alike. {flag} gives each kind a weight; 0 drops it.")
    unused = [at for at in range(table.width) if at not in roles.values() and table[at].filled]
    for at in unused:
        if table.header and table.keys[at] == f"parent{table.keys[roles['item']]}":
            flag = columns_flag(table, roles, item=at)
            report.note(f"Each variant is an item of its own. {flag} joins them, as catalogues do.")
    thumbs = [at for at in columns_named(table, NAMES["rating"]) if {*table[at].numbers} == {0, 1}]
    signed = [at for at in unused if at in thumbs or (table[at].numbers < 0).any()]
    if signed and reading.implicit and "count" not in roles:
        report.note(
            f"Rows with 0 or less in {table.label(signed[0])} count as choices too. "
            f"If they are dislikes, {columns_flag(table, roles, count=signed[0])} drops them."
        )


def check_scale(
    table: Table,
    roles: dict[str, int],
    cells: Cells,
    values: Array,
    vouched: bool,
    report: ReadReport,
) -> None:
    """Refuse counts, and mark slips such as 45 for 4.5, unless the ratings are `vouched` for."""
    levels, counts = tally(values if cells.good.all() else values[cells.good])
    if not len(levels):
        return
    low, high = -_end(-levels[::-1], counts[::-1]), _end(levels, counts)
    far = levels[(levels < low) | (levels > high)]

    def explain(row: int) -> str:
        vouch = (
            f"{columns_flag(table, roles, rating=roles['rating'])} takes it as it is, "
            if roles
            else ""
        )
        return (
            f"the rating {values[row]:g} is far from the others, which go from {low:g} to {high:g} "
            f'(--unrated {values[row]:g} takes it for "seen, not rated", {vouch}'
            "--implicit ignores ratings)"
        )

    if len(far) and vouched:
        report.note(f"Nearly all ratings are {low:g} to {high:g}, and one is {far[0]:g}. Check it.")
    elif len(far):
        cells.reject((values < low) | (values > high), "a rating far off the scale", explain)
    elif "rating" in roles and not vouched:
        _check_counts(table, roles, levels, counts, report)
    _note_unrated(
        levels[(low <= levels) & (levels <= high)], counts[low <= levels], not roles, report
    )


def _end(levels: Array, counts: Array) -> float:
    """The last of the rising `levels` that is not far beyond the rest."""
    within, total = int(np.searchsorted(levels, _MOST_STARS, side="right")), counts.sum()
    if total < 5:
        return float(levels[-1])
    few_beyond = 1 < within < len(levels) and counts[within:].sum() <= max(1, total / 100)
    if few_beyond and levels[within] >= max(2 * levels[within - 1], _MOST_STARS + 1):
        return float(levels[within - 1])
    is_code = len(levels) > 3 and levels[-1] - levels[-2] > _FAR * (levels[-2] - levels[0])
    return float(levels[-2 if is_code and abs(levels[-1]) > _MOST_STARS else -1])


def _check_counts(
    table: Table, roles: dict[str, int], levels: Array, counts: Array, report: ReadReport
) -> None:
    """Counts are whole, and either pass any usual scale or crowd at their low end."""
    top, median = levels[-1], levels[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
    label = table.label(roles["rating"])
    if levels[0] < 0 or (levels % 1).any():
        if levels[0] >= 0 and top > max(_MOST_STARS, 10 * median):
            report.note(
                f"{label} has a long tail, to {top:g}. If it holds amounts, pass --implicit."
            )
        return
    falling = len(levels) > 2 and (np.diff(counts[:4]) < 0).all()
    mostly_ones = median == levels[0] == 1 and falling and counts.sum() >= 20
    if top > 100:
        are_counts = not table.header or median < top / 4
    elif top > _MOST_STARS:
        are_counts = 0 < median <= top / 5
    else:
        are_counts = mostly_ones and not table.header and 5 < top < _MOST_STARS
    if are_counts:
        problem = f"{label} looks like counts: whole numbers from {levels[0]:,.0f} to {top:,.0f}"
        raise table.unclear(problem, not_stars(table, roles, roles["rating"]))
    if mostly_ones:
        report.note(f"Most ratings in {label} are 1. If they are counts, pass --implicit.")


def _note_unrated(levels: Array, counts: Array, wide: bool, report: ReadReport) -> None:
    """Of a lone negative level below a scale, a crowd of zeros, or any zero in a `wide` table."""
    if len(levels) < (2 if wide else 3):
        return
    lone_negative = levels[0] < 0 <= levels[1] and levels[-1] >= 3
    if lone_negative or (levels[0] == 0 and (wide or counts[0] > 2 * counts[1:].max())):
        report.note(
            f"{counts[0]:,} of {counts.sum():,} ratings are {levels[0]:g}. "
            f'If that means "not rated", pass --unrated {levels[0]:g}.'
        )


def check_ids(
    table: Table,
    roles: dict[str, int],
    found: Interactions,
    reading: Reading,
    report: ReadReport,
    *,
    later: bool,
) -> None:
    """Refuse one person's history, and tell of ids that may not be what was meant."""
    _note_lookalikes("user", found.user_ids, report)
    _note_lookalikes("item", found.item_ids, report)
    if later or not roles:
        return
    if len(found) >= _LONG_HISTORY and found.users.min() == found.users.max():
        step = "Give it to `rbmrec recommend --from`, with a model of many people's."
        raise table.unclear(
            f"this is one person's history: all is by {shown(found.user_ids[found.users[0]])}", step
        )
    counts = np.bincount(found.items)
    name = found.item_ids[counts.argmax()]
    if NOBODY.fullmatch(name) and counts.max() >= 10:
        report.note(
            f"The item with the most rows is {shown(name)} ({counts.max():,}). "
            "If that stands for an unknown item, remove those rows."
        )
    if not (table.header or reading.columns.positions):
        _note_swap(table, roles, found, report)


def _note_swap(
    table: Table, roles: dict[str, int], found: Interactions, report: ReadReport
) -> None:
    """Without a header the user is taken to come first, as is usual. Amazon's sets differ."""
    users, items = len(found.user_ids), len(found.item_ids)
    coded_users, coded_items = (
        all(map(_PRODUCT_CODE.fullmatch, ids[:20])) for ids in (found.user_ids, found.item_ids)
    )
    lopsided = len(found) >= 10 and items > max(3 * users, len(found) / 2)
    if (lopsided or coded_users) and not coded_items:
        swapped = columns_flag(table, roles, user=roles["item"], item=roles["user"])
        report.note(
            f"There are {users:,} users, such as {shown(found.user_ids[0])}, and {items:,} "
            f"items. If the two columns are swapped, pass {swapped}."
        )


def check_future(cells: Cells, seconds: Array, past_only: bool) -> None:
    """Reject dates in the future: trends count back from the latest, so one slip spoils them.

    Unless `past_only`, a log may lie wholly in the future, or run on into it without a gap.
    """
    future = is_future(seconds) & cells.good
    if future.any() and not past_only:
        if not (past := cells.good & ~future).any():
            return
        dates = np.append(seconds[past].max(), np.unique(seconds[future]))
        future &= seconds > dates[np.append(np.diff(dates) > 7 * DAY, True).argmax()]

    def explain(row: int) -> str:
        day = np.datetime64(int(min(seconds[row], 1e15)), "s").astype("datetime64[D]")
        return f"the date {day} is in the future, and trends count back from the latest date"

    cells.reject(future, "a date in the future", explain)


def _note_lookalikes(kind: str, ids: list[str], report: ReadReport) -> None:
    """Ids stay as they were written, so say when that may not be what was meant."""
    if all(name.endswith(".0") for name in ids):  # as pandas writes whole numbers beside a null
        return
    seen: dict[str, str] = {}
    for name in ids:
        plain = name
        if not (name.isascii() and name.isdigit()):
            if _AS_NUMBER.fullmatch(name):
                report.note(
                    f"The {kind} id {shown(name)} stays as written, but looks like a number that "
                    "a spreadsheet has reformatted. If so, save the ids as text."
                )
                return
            plain = _NO_FRACTION.sub("", unicodedata.normalize("NFKC", name).casefold())
        if (other := seen.setdefault(plain, name)) != name:
            report.note(
                f"Ids stay as written, so {shown(other)} and {shown(name)} are different {kind}s. "
                "If they are one, spell them alike."
            )
            return
