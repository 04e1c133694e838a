"""Which columns `--columns` and `--title-columns` give, and finding columns by name."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rbmrec_cli.errors import UsageError
from rbmrec_cli.readers.names import NAMES, Names, key, knows
from rbmrec_cli.readers.table import Table

ColumnsFlag = str | Mapping[str, str] | Sequence[str]
ALIASES = {
    "timestamp": "time",
    "position": "time",
    "quantity": "count",
    "genre": "genres",
    "author": "authors",
    "tag": "tags",
}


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
        """Make the test for a header's cell, which knows the names given here too."""
        return knows({**names, "given": [key(name) for name in self.names.values() if key(name)]})

    def for_table(self, table: Table, names: Names = NAMES) -> "Columns":
        """These columns, or none if they are inherited positions that the header contradicts."""
        for role, at in self.positions.items() if self.inherited else ():
            if (by_name := columns_named(table, names[role])) and at not in by_name:
                return Columns()
        return self

    def given(self, table: Table, flag: str = "--columns") -> dict[str, int]:
        """The column of each role that the flag names."""
        if self.positions:
            if (needed := max(self.positions.values()) + 1) > table.width:
                problem = f"{flag} names {needed} columns, and there are {table.width}"
                table.check_separated()
                raise table.unclear(problem, f"Check {flag}.")
            return dict(self.positions)
        found = {role: named(table, name, flag) for role, name in self.names.items() if name != "_"}
        if flag == "--columns" and len(set(found.values())) < len(found):
            raise UsageError("--columns gives one column two roles. Give each its own.")
        return found


def named(table: Table, name: str, flag: str) -> int:
    """The column that `flag` calls `name`."""
    exact = [at for at, cell in enumerate(table.header or []) if cell == name]
    found = exact or [at for at, cell in enumerate(table.keys) if cell == key(name)]
    if len(found) != 1:
        problem = f"{'several columns are' if found else 'no column is'} named {name!r}"
        raise table.unclear(problem, f"Check {flag}.")
    return found[0]


def columns_named(table: Table, patterns: Iterable[str]) -> list[int]:
    """Return the columns that match `patterns`, in their order. Empty ones come last."""
    found = (at for it in patterns for at, name in enumerate(table.keys) if re.fullmatch(it, name))
    return sorted(dict.fromkeys(found), key=lambda at: not table[at].filled)


def first_named(table: Table, names: Names, given: Mapping[str, int] = {}) -> dict[str, int]:
    """Give each role in turn the column with its surest name that no earlier role has taken."""
    found = dict(given)
    for role, patterns in names.items():
        if free := [at for at in columns_named(table, patterns) if at not in found.values()]:
            found.setdefault(role, free[0])
    return found


def columns_flag(table: Table, roles: Mapping[str, int], **changed: int) -> str:
    """Write the `--columns` that gives some roles other columns."""
    names = [table.header[at] if table.header else "" for at in changed.values()]
    if all(name and "," not in name and table.header.count(name) == 1 for name in names):
        text = ",".join(map("=".join, zip(changed, names, strict=True)))
    else:
        kept = {at: role for role, at in roles.items() if role in NAMES and role not in changed}
        by_column = kept | {at: role for role, at in changed.items()}
        text = ",".join(by_column.get(at, "_") for at in range(max(by_column) + 1))
    return f"--columns {shlex.quote(text)}"
