"""Which column is the user, the item, the rating, the time and so on."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rbmrec_cli.errors import UsageError
from rbmrec_cli.readers.names import EVENT_KIND, NAMES, NO_RATING, QUANTITY, SECOND_CHOICE, key
from rbmrec_cli.readers.table import Table
from rbmrec_cli.readers.values import is_number, looks_like_time, number

Names = Mapping[str, Sequence[str]]
ColumnsFlag = str | Mapping[str, str] | Sequence[str]
HOW_TO_NAME = (
    "Name the columns by position, as in --columns user,item,_,rating, "
    "or by header, as in --columns user=NAME,item=NAME,rating=NAME."
)
ALIASES = {
    "timestamp": "time",
    "position": "time",
    "quantity": "count",
    "genre": "genres",
    "author": "authors",
    "tag": "tags",
}
_SPACED_DECIMAL = re.compile(r"\S+ +\S+ +\d+,\d\d?( |$)")  # ana dune 4,5
ISO_DATE = re.compile(r"(19|20)\d\d-[01]\d-[0-3]\d($|[T ]\d)")
_MAX_EVENT_KINDS = 10


def knows(names: Names) -> Callable[[str], bool]:
    """The test of whether a cell is the name of one of these roles."""
    pattern = re.compile("|".join(name for patterns in names.values() for name in patterns))
    return lambda cell: bool(pattern.fullmatch(key(cell)))


def first_named(table: Table, names: Names, given: Mapping[str, int] = {}) -> dict[str, int]:
    """For each role in turn, the column with its surest name that no earlier role has taken."""
    found = dict(given)
    for role, patterns in names.items():
        columns = (at for pattern in patterns for at in columns_named(table, [pattern]))
        if (at := next((at for at in columns if at not in found.values()), None)) is not None:
            found.setdefault(role, at)
    return found


def columns_named(table: Table, patterns: Collection[str]) -> list[int]:
    """The columns that match the first of `patterns` to match any."""
    for pattern in patterns:
        if found := [at for at, name in enumerate(table.keys) if re.fullmatch(pattern, name)]:
            return found
    return []


@dataclass(frozen=True)
class Columns:
    """What `--columns` or `--title-columns` says: all the roles by position, or some by name."""

    positions: dict[str, int] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)  # "_" ignores a role
    inherited: bool = False  # from an earlier command, and so about another file
    quantity: bool = False  # whether the count was given as "quantity"

    @classmethod
    def parse(
        cls, given: ColumnsFlag | None, known: Names = NAMES, flag: str = "--columns"
    ) -> "Columns":
        if given is None:
            return cls()
        if isinstance(given, Mapping):
            pieces = [(str(role), "=", str(name)) for role, name in given.items()]
        else:
            listed = given if isinstance(given, list | tuple) else str(given).split(",")
            pieces = [str(piece).partition("=") for piece in listed]
        roles = [role.strip().lower() for role, _, _ in pieces]
        quantity = "quantity" in roles
        roles = [ALIASES.get(role, role) for role in roles]
        names = [name.strip() for _, _, name in pieces]
        used, needed = [role for role in roles if role != "_"], known.keys() & {"user", "item"}
        if set(used) <= known.keys() and len(set(used)) == len(used):
            if all(names) and used == roles:
                return cls(names=dict(zip(roles, names, strict=True)), quantity=quantity)
            if not any(mark for _, mark, _ in pieces) and needed <= set(used):
                return cls({role: roles.index(role) for role in used}, quantity=quantity)
        first, second, third = list(known)[:3]
        raise UsageError(
            f"{flag} {given} is not understood: the roles are {', '.join(known)}, once each. "
            f"Name the columns by position, as in {flag} {first},{second},_,{third}, "
            f"or by header, as in {flag} {first}=NAME,{second}=NAME."
        )

    def __contains__(self, role: str) -> bool:
        return role in self.positions or role in self.names

    @property
    def is_name(self) -> Callable[[str], bool]:
        return self.knows(NAMES)

    def knows(self, names: Names) -> Callable[[str], bool]:
        """The test for a header's cell, which knows the names given here too."""
        return knows({**names, "given": [key(name) for name in self.names.values() if key(name)]})

    def for_table(self, table: Table, names: Names = NAMES) -> "Columns":
        """These columns, or none if they are inherited positions that the header contradicts."""
        for role, at in self.positions.items() if self.inherited else ():
            named = [it for name in names[role] for it in columns_named(table, [name])]
            if named and at not in named:
                return Columns()
        return self

    def given(self, table: Table, flag: str = "--columns") -> dict[str, int]:
        """The column of each role that the flag names."""
        if self.positions:
            if (needed := max(self.positions.values()) + 1) > table.width:
                problem = f"{flag} names {needed} columns, and there are {table.width}"
                raise table.unclear(problem, f"Check {flag} and the separator.")
            return dict(self.positions)
        found = {role: named(table, name, flag) for role, name in self.names.items() if name != "_"}
        if flag == "--columns" and len(set(found.values())) < len(found):
            raise UsageError("--columns gives one column two roles. Give each its own.")
        return found

    def find(self, table: Table, roles: Collection[str]) -> dict[str, int]:
        """The column of each of `roles` that `table` has. It must have a user and an item."""
        found = self.given(table)
        if table.header and not self.positions:
            self._add_by_name(table, roles, found)
        elif not self.positions:
            found = _by_contents(table, roles)
        return {role: found[role] for role in roles if role in found}

    def _add_by_name(self, table: Table, roles: Collection[str], found: dict[str, int]) -> None:
        for role in roles:
            if role in ("user", "item") and self.names.get(role) == "_":
                raise UsageError(f"A row for each entry needs its {role}. Leave out {role}=_.")
            if role in self.names or (role == "count" and "rating" in found):
                continue
            free = [at for at in columns_named(table, NAMES[role]) if at not in found.values()]
            if role == "user" and not free and "item" not in self.names:
                free = columns_named(table, ["name"])
            if role == "count":
                free = [at for at in free if _may_count(table, at)]
            free = [at for at in free if not SECOND_CHOICE.fullmatch(table.keys[at])] or free
            if len(free) > 1 and role not in ("count", "event"):
                either = " or ".join(map(table.label, free))
                raise table.unclear(f"the {role} could be {either}", HOW_TO_NAME)
            if free:
                found[role] = free[0]
            elif role in ("user", "item"):
                raise table.unclear(f"cannot tell which column is the {role}", HOW_TO_NAME)


def _may_count(table: Table, at: int) -> bool:
    """A quantity may be empty for many rows of a log of events."""
    return any(map(is_number, table.column(at))) or bool(re.fullmatch(QUANTITY, table.keys[at]))


def named(table: Table, name: str, flag: str) -> int:
    """The column that `flag` calls `name`."""
    exact = [at for at, cell in enumerate(table.header or []) if cell == name]
    found = exact or [at for at, cell in enumerate(table.keys) if cell == key(name)]
    if len(found) != 1:
        problem = f"{'several columns are' if found else 'no column is'} named {name!r}"
        raise table.unclear(problem, f"Check {flag}.")
    return found[0]


def small_numbers(table: Table, at: int) -> bool:
    """Whether a column could hold ratings."""
    small = [abs(number(cell)) <= 100 for cell in table.column(at)]
    return sum(small) > len(small) / 2


def unnamed_ratings(table: Table, taken: Collection[int]) -> list[int]:
    """The other columns of small numbers: ratings, perhaps, under a name that is not known."""
    return [
        at
        for at, name in enumerate(table.keys)
        if at not in taken and small_numbers(table, at) and not NO_RATING.fullmatch(name)
    ]


def kind_of(table: Table, at: int) -> str:
    """What a column's cells suggest: "time", "rating", "event" or "text"."""
    cells = table.column(at)
    if sum(map(looks_like_time, cells)) > len(cells) / 2:
        return "time"
    if sum(map(is_number, cells)) >= len(cells) / 2:
        return "rating"
    kinds = set(map(key, cells))
    known = sum(bool(EVENT_KIND.fullmatch(kind)) for kind in kinds)
    return "event" if len(kinds) <= min(_MAX_EVENT_KINDS, 3 * known, len(cells) / 2) else "text"


def _by_contents(table: Table, roles: Collection[str]) -> dict[str, int]:
    """Without a header: user and item, then a rating, a time or both.

    Events and ISO dates may be anywhere.
    """
    first = table.row_names
    filled = [at for at in range(first, table.width) if at < first + 2 or table.column(at)]
    if len(filled) < 2:
        raise table.unclear(
            "found one column, where a user and an item need two", "Name the separator with --sep."
        )
    if all(_SPACED_DECIMAL.match(f"{row.cell(0)},{row.cell(1)}") for row in table.sample):
        raise table.unclear(
            "the commas could be decimal commas, in columns that spaces separate",
            "Pass --sep space, or else --columns user,item.",
        )
    kinds = {at: kind_of(table, at) for at in filled}
    undated = [at for at in filled if not any(map(ISO_DATE.match, table.column(at)))]
    usable = undated if len(undated) > 1 else filled
    ids = [at for at in usable if kinds[at] != "event"][:2]
    if len(ids) < 2 or any(kinds[at] == "time" and at > usable[1] for at in ids):
        ids = usable[:2]
    others = {kinds[at]: at for at in filled if at not in ids}
    if ("text" in others or len(others) < len(filled) - 2) and "time" in roles:
        raise table.unclear(
            "there is no header to say which column is which",
            f"{HOW_TO_NAME} If each row lists one user's items, pass --layout lists.",
        )
    return {"user": ids[0], "item": ids[1], **others}
