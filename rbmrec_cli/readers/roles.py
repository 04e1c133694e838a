"""Which column of a log is the user, the item, the time and so on.

There is one rule. A column's score for a role is the weight of its name, times how well its cells
fit the role, and the best score wins. Without a header, the order of the columns stands for names.
"""

import re
from collections.abc import Callable, Collection, Mapping

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.readers import dates, names
from rbmrec_cli.readers.columns import Columns, columns_flag, columns_named
from rbmrec_cli.readers.table import Sample, Table
from rbmrec_cli.readers.values import is_number, numbers

HOW_TO_NAME = (
    "Name the columns by header, as in --columns user=NAME,item=NAME; or by position, with "
    f"--columns and a role for each: {', '.join(names.NAMES)} or _."
)
NOBODY = re.compile(
    r"(?i)[-?]|n/?a|nan|null|none|\\n|\(not set\)|undefined|unknown"
    r"|(guest|anon(ymous)?|walk.?in)([ @].*)?"
)
_ZERO = re.compile(r"(-1|0|[A-Za-z]?00+)(\.0)?")  # a placeholder, or the first of the real ids
_SURE = 0.95  # the weight from which a name is believed over odd cells
_ANY_DATES, _VAGUE = 0.55, 0.2  # the weights of dates under another name, and of "Name" for an id
_LEAST_SCORE = 0.25  # for a role that a log can do without
_ENOUGH_ROWS = 12  # to believe that something never varies, or never recurs
_MANY_IDS = 8  # fewer values than this are more like a group's or a line number's
_SPACED_DECIMAL = re.compile(r"\S+ +\S+ +\d+,\d\d?( |$)")  # ana dune 4,5
_MAX_EVENT_KINDS = 10


class Chooser:
    """Gives a table's columns their roles, one role at a time.

    The few rows of a `later` file show little, so there the names decide alone.
    """

    def __init__(self, table: Table, found: Mapping[str, int], *, later: bool = False) -> None:
        self.table, self.found, self._later = table, dict(found), later
        self.ignored: set[int] = set()
        self._when: int | None = None  # a column that tells one occasion from another

    def choose(self, roles: Collection[str]) -> None:
        """Add those of `roles` that some column fits. A tie for an id or a rating is an error."""
        times = [self.found["time"]] if "time" in self.found else self._best("time")
        self._when = next(iter(times or columns_named(self.table, [names.ORDER_ID])), None)
        for role in ("user", "item", "time", "rating", "count", "event"):
            is_moot = role == "count" and "rating" in self.found
            if role in roles and role not in self.found and not is_moot:
                self._take(role)
        if "user" in self.found and "item" in roles:
            self._item_by_contents()
        if "time" in self.found:
            self._complete_time()
        self._add_order()

    def describe(self, given: Columns) -> None:
        """Add the columns of the items' titles and categories: words that go with the item."""
        table, item = self.table, self.table[self.found["item"]]
        for role, variety in (("title", item.distinct), ("genres", 2)):
            if role in given.names:
                self.found.pop(role, None)
                named = columns_named(table, filter(None, [names.key(given.names[role])]))
            else:
                named = columns_named(table, names.TITLE_NAMES[role])
                named += [at for at in self._free() if role == "title" and self._names_item(at)]
            scores: dict[int, float] = {}
            for rank, at in enumerate(self._free(named)):
                repeats, changes = item.spread(table[at])
                is_vague = table.keys[at] in ("name", "title", "label")  # a person's, perhaps
                is_fixed = changes <= repeats / 2 and (repeats or not is_vague)
                is_varied = table[at].distinct >= variety / 2 + (role == "genres")
                if is_fixed and is_varied and table[at].share(_has_letters) > 0.5:
                    scores.setdefault(at, min(1, table[at].distinct / variety) * 0.9**rank)
            if scores and role not in self.found:
                self.found[role] = max(scores, key=scores.__getitem__)

    def ask_for(self, role: str) -> RbmrecError:
        """Make the error for a user or an item that was not found, with what might be one."""
        table, step = self.table, HOW_TO_NAME
        could = [at for at in self._possible_ids(role) if role == "item" or self._is_id(at)]
        orders = columns_named(table, [names.ORDER_ID])
        if len(self.found.keys() & {"user", "item"}) == 1 and could:
            flag = columns_flag(table, self.found, **{role: could[0]})
            step = f"If it is {table.label(could[0])}, pass {flag}."
        elif role == "user" and "item" in self.found:
            step = "If this is one person's history, give it to `rbmrec recommend --from`."
            if orders and table[orders[0]].distinct < table[orders[0]].counts.sum():
                flag = columns_flag(table, self.found, user=orders[0])
                step += f" To learn what is bought together, {flag} takes each order for a user."
            else:
                step += " Otherwise name the column of users with --columns user=NAME."
        return table.unclear(f"cannot tell which column is the {role}", step)

    def possible_ratings(self) -> list[int]:
        """The other columns of small numbers: ratings, perhaps, under a name that is not known."""
        table, found = self.table, []
        is_export = len(self._free()) > 2  # whose other columns are flags, sums and measures
        for at in self._free():
            on_a_scale = 2 < table[at].distinct <= 21 and not (table[at].numbers % 0.5 > 0).any()
            is_fixed = self._goes_with("item", at) or self._goes_with("user", at)
            if has_small_numbers(table[at]) and (on_a_scale or not is_export) and not is_fixed:
                found += [] if re.fullmatch(names.NO_RATING, table.keys[at]) else [at]
        return found

    def _take(self, role: str) -> None:
        table, best = self.table, self._best(role)
        if not best:
            return
        rivals = [at for at in best[1:] if not _one_to_one(table[best[0]], table[at])]
        rivals = [
            at for at in rivals if not (self._later and table.keys[at] == table.keys[best[0]])
        ]
        if rivals and role in ("user", "item", "rating"):
            either = [best[0], *rivals]
            flags = " or ".join(columns_flag(table, self.found, **{role: at}) for at in either)
            problem = f"the {role} could be {' or '.join(map(table.label, either))}"
            raise table.unclear(problem, f"Pass {flags}.")
        self.found[role] = best[0]

    def _best(self, role: str) -> list[int]:
        """The columns that share the best score."""
        weights = {at: it for at in self._free() if (it := self._weight(role, at))}
        is_id = role in ("user", "item")
        fits = (
            self._id_fits(role, weights) if is_id else {at: self._fit(role, at) for at in weights}
        )
        scores = {at: round(weights[at] * fits[at], 3) for at in weights}
        best = max(scores.values(), default=0)
        return [at for at in scores if scores[at] == best and (is_id or best > _LEAST_SCORE)]

    def _weight(self, role: str, at: int) -> float:
        table, name = self.table, self.table.keys[at]
        if named := names.weight(role, table.header[at]):
            return named
        if role == "time":
            other = "|".join((names.OTHER_DATE, names.OF_A_PERSON, names.OF_A_THING))
            may_be_epoch = re.search("time|date|ts$|(ed|_)at$", table.header[at].lower())
            test = dates.looks_like_time if may_be_epoch else dates.is_date
            return _ANY_DATES * (not re.fullmatch(other, name) and table[at].share(test) > 0.9)
        if (role, name) in (("user", "name"), ("item", "name"), ("item", "description")):
            other = "item" if role == "user" else "user"
            known = other in self.found or any(names.weight(other, it) for it in table.header)
            return _VAGUE * (known and (self._is_small(at) or self._recurs(role, at)))
        return 0

    def _id_fits(self, role: str, columns: Collection[int]) -> dict[int, float]:
        """Ids are filled in, recur, and are more than a handful."""
        if self._later or len(columns) < 2:
            return dict.fromkeys(columns, 1)
        fits, variety = {}, {}
        for at in columns:
            counts = self.table[at].counts.astype(float)
            if (guest := guest_among(self.table[at].text, counts)) is not None:
                counts[guest] = 0
            fits[at] = max(round(counts.sum() / max(len(self.table[at].codes), 1), 1), 0.01)
            if counts.any() and not self._is_small(at):
                if self._recurs(role, at):
                    variety[at] = min(counts.sum() ** 2 / (counts**2).sum(), _MANY_IDS)
                else:
                    fits[at] /= 4
        most = 0.8 * max(variety.values(), default=0)
        return fits | {at: fits[at] * min(1, it / most) for at, it in variety.items()}

    def _fit(self, role: str, at: int) -> float:
        """How well a column's cells suit a role other than the user's and the item's."""
        sample, is_sure = self.table[at], self._weight(role, at) >= _SURE
        if not sample.filled:  # nothing, but a quantity is empty in most kinds of event
            return self._later or (role == "count" and is_sure) or role == "event"
        if role in ("time", "event"):
            return role == "event" or self._time_fit(at)
        of_the_item = self._goes_with("item", at)  # as a price, a weight or an average does
        if role == "rating":
            is_average = of_the_item and (not is_sure or (sample.numbers % 0.5 > 0).any())
            return 0 if is_average else max(0.5, sample.share(is_number))
        if is_sure or re.fullmatch(names.CHOICES, self.table.keys[at]):
            return max(0.5 * is_sure, sample.share(is_number))
        is_fixed = of_the_item and sample.distinct > 1
        return 0 if is_fixed else float(np.mean(np.nan_to_num(sample.numbers) != 0))

    def _time_fit(self, at: int) -> float:
        """Times are filled in and valid, an instant beats a day, and a release date is none."""
        sample, weight = self.table[at], self._weight("time", at)
        if re.fullmatch(names.ORDER_NUMBER, self.table.keys[at]):
            return float(sample.filled == 1 and np.isfinite(numbers(sample.values)).all())
        if weight == _ANY_DATES and (self._goes_with("item", at) or self._goes_with("user", at)):
            return 0
        valid = sample.filled * sample.share(lambda cell: is_number(cell) or dates.is_date(cell))
        is_day = not any(map(dates.is_instant, sample.cells))
        return max(valid, 0.35) * (0.85 if is_day and not self._later else 1)

    def _recurs(self, role: str, at: int) -> bool:
        """Whether some user comes at two times, or some item for two users."""
        other = self._when if role == "user" else self.found.get("user")
        if other is None or other == at:
            return self.table[at].counts.max(initial=0) > 1
        return self.table[at].spread(self.table[other])[1] > 0

    def _is_small(self, at: int) -> bool:
        return len(self.table[at].codes) < _ENOUGH_ROWS

    def _names_item(self, at: int) -> bool:
        return self.table.keys[at].endswith(("name", "title")) and bool(self._weight("item", at))

    def _is_id(self, at: int) -> bool:
        return bool(re.fullmatch(names.ANY_ID, self.table.keys[at]))

    def _goes_with(self, role: str, at: int) -> bool:
        """Whether a column surely has one value for each user, or for each item."""
        if role not in self.found or self._later:
            return False
        repeats, changes = self.table[self.found[role]].spread(self.table[at])
        return repeats >= _ENOUGH_ROWS and not changes

    def _free(self, columns: Collection[int] | None = None) -> list[int]:
        taken = {*self.found.values(), *self.ignored}
        return [
            at
            for at in (range(len(self.table.keys)) if columns is None else columns)
            if at not in taken
        ]

    def _possible_ids(self, role: str) -> list[int]:
        """The free columns whose cells could be ids, from the one with the most."""

        def could(sample: Sample) -> bool:
            measures = (sample.numbers % 1 > 0) | (sample.numbers < 100)
            recurs = 1 < sample.distinct < sample.counts.sum() / 2 and sample.filled > 0.5
            return recurs and sample.share(dates.is_date) < 0.5 and measures.mean() < 0.25

        other = f"{names.OF_A_THING if role == 'user' else names.OF_A_PERSON}|{names.ORDER_ID}"
        found = [at for at in self._free() if not re.fullmatch(other, self.table.keys[at])]
        found = [at for at in found if self._is_id(at) or could(self.table[at])]
        found = [at for at in found if self._recurs(role, at)]
        return sorted(found, key=lambda at: (-self.table[at].distinct, not self._is_id(at)))

    def _item_by_contents(self) -> None:
        """Take an id of an unknown name, if it has the most values or stands for the name."""
        table, item = self.table, self.found.get("item")
        if self._later or (item is not None and self._is_id(item)):
            return
        could = self._possible_ids("item")
        if item is not None:
            could = [at for at in could if _one_to_one(table[item], table[at], 0.1)]
        if could and self._is_id(could[0]) and table[could[0]].filled > 0.95:
            self.found["item"] = could[0]

    def _complete_time(self) -> None:
        """Add a time of day beside a date, and a year and a month beside a day."""
        table, time = self.table, self.found["time"]
        if table.keys and table.keys[time] == "day" and {"year", "month"} <= {*table.keys}:
            self.found |= {it: table.keys.index(it) for it in ("year", "month")}
        elif any(map(dates.is_instant, table[time].cells)):
            return
        for at in sorted(self._free(), key=lambda at: abs(at - time - 0.5)):
            is_named = re.fullmatch(names.CLOCK_NAME, table.keys[at])
            is_beside = at == time + 1 and not names.weight("count", table.header[at])
            if (is_named or is_beside) and table[at].share(dates.CLOCK.fullmatch) > 0.5:
                self.found.setdefault("time of day", at)

    def _add_order(self) -> None:
        """Add the order's id, if only the first line of an order has its customer or its date."""
        gaps = [self.table[self.found[it]].codes < 0 for it in ("user", "time") if it in self.found]
        for at in self._free(columns_named(self.table, [names.ORDER_ID, "name|id"])):
            if any((gap[1:] & ~gap[:-1] & self.table[at].goes_on[1:]).any() for gap in gaps):
                self.found.setdefault("order", at)


def find_roles(
    table: Table,
    columns: Columns,
    roles: Collection[str],
    chosen: Mapping[str, str] = {},
    *,
    later: bool = False,
) -> Chooser:
    """Find the columns of a log's roles. The user or the item may be left without one.

    Args:
        table: The log.
        columns: What `--columns` says, which stands.
        roles: The roles to look for.
        chosen: The role of each name in the dataset's earlier files, or "_" for none.
        later: Whether the table only adds to a dataset, or tests one.
    """
    if "_" in (columns.names.get("user"), columns.names.get("item")):
        raise UsageError("Each row needs its user and its item. Leave out user=_ and item=_.")
    table.check_separated()
    once = [it for it in chosen if table.keys.count(it) == 1]
    earlier = {table.keys.index(it): chosen[it] for it in once}
    same_names = columns.inherited and {"user", "item"} <= {*earlier.values()}
    columns = Columns() if same_names and columns.positions else columns.for_table(table)
    chooser = Chooser(table, columns.given(table), later=later)
    if not table.header and not columns.positions:
        chooser.found = _by_position(table, roles)
    elif not columns.positions:
        free = {at: role for at, role in earlier.items() if at not in chooser.found.values()}
        chooser.found |= {
            role: at for at, role in free.items() if role != "_" and role not in columns
        }
        chooser.ignored = {at for at, role in free.items() if role == "_"}
        chooser.choose([role for role in roles if role not in columns])
    chooser.found = {
        role: at for role, at in chooser.found.items() if role in roles or role not in names.NAMES
    }
    return chooser


def guest_among(
    name_of: Callable[[int], str], counts: Array, *, vouched: bool = False
) -> int | None:
    """Return the index of the id that stands for all guests, if one has far the most rows.

    Args:
        name_of: Gives the id at an index. A placeholder, such as 0, needs fewer rows.
        counts: The rows of each id.
        vouched: Whether `--columns` names the column, so that only a placeholder can be one.
    """
    if not counts.any():
        return None
    top, second = int(counts.argmax()), np.sort(np.append(counts, 0))[-2]
    name, share = name_of(top), counts[top] / counts.sum()
    if NOBODY.fullmatch(name):
        lead = 1
    elif _ZERO.fullmatch(name) and second:
        lead = 3 if share >= 1 / 3 else 10
    elif share >= 1 / 2 and len(counts) > 20 and not vouched:
        lead = 20
    else:
        return None
    return top if counts[top] >= max(10, lead * second) else None


def has_small_numbers(sample: Sample) -> bool:
    """Whether a column could hold ratings."""
    return bool(np.count_nonzero(np.abs(sample.numbers) <= 100) > len(sample.numbers) / 2)


def kind_of(sample: Sample) -> str:
    """Return the role that a column's cells suggest, or "text"."""
    if sample.share(dates.looks_like_time) > 0.5:
        return "time"
    if sample.share(dates.CLOCK.fullmatch) > 0.5:
        return "time of day"
    if sample.share(is_number) >= 0.5:
        return "rating"
    kinds = set(map(names.key, sample.cells))
    known = sum(bool(re.fullmatch(names.EVENT_KIND, kind)) for kind in kinds)
    most = min(_MAX_EVENT_KINDS, 3 * known, len(sample.cells) / 2)
    return "event" if len(kinds) <= most else "text"


def _has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _one_to_one(first: Sample, second: Sample, slack: float = 0) -> bool:
    """Whether two columns surely name the same things, but for a share of exceptions."""
    (repeats, changes), (_, more) = first.spread(second), second.spread(first)
    return repeats > 1 and changes + more <= slack * first.distinct


def _by_position(table: Table, roles: Collection[str]) -> dict[str, int]:
    """Without a header: user and item, then a rating, a time or both. Dates and events may lead."""
    first = table.row_names
    filled = [at for at in range(first, table.width) if at < first + 2 or table[at].filled]
    if all(_SPACED_DECIMAL.match(f"{row.cell(0)},{row.cell(1)}") for row in table.first_rows):
        raise table.unclear(
            "the commas could be decimal commas, in columns that spaces separate",
            "Pass --sep space, or else --columns user,item.",
        )
    kinds = {at: kind_of(table[at]) for at in filled}
    undated = [
        at for at in filled if table[at].share(dates.is_date) < 0.5 and kinds[at] != "time of day"
    ]
    usable = undated if len(undated) > 1 else filled
    ids = [at for at in usable if kinds[at] != "event"][:2]
    if len(ids) < 2 or any(kinds[at] == "time" and at > usable[1] for at in ids):
        ids = usable[:2]
    others = {kinds[at]: at for at in filled if at not in ids}
    if ("text" in others or len(others) < len(filled) - 2) and "time" in roles:
        return {}
    return {"user": ids[0], "item": ids[1], **others}
