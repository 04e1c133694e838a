"""Which column is the user, the item, the rating and the time."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rbmrec_cli.errors import UsageError
from rbmrec_cli.readers.table import Table, key
from rbmrec_cli.readers.values import looks_like_time, number

Names = Mapping[str, Sequence[str]]
ROLES = ("user", "item", "rating", "time")
HOW_TO_NAME = (
    "Name the columns by position, as in --columns user,item,_,rating, "
    "or by header, as in --columns user=NAME,item=NAME,rating=NAME."
)
_PEOPLE = (
    "user|customer|cust|member|client|reader|reviewer|rater|viewer|visitor|listener|buyer|shopper"
    "|person|player|student|account|profile|subscriber|patron"
)
_THINGS = (
    "item|movie|film|product|book|artist|track|song|album|game|article|anime|joke|business"
    "|restaurant|preparation|course|video|show|series|content|place|app|beer|wine|hotel"
)
_ID = "id|no|nr|num|number|code|key|idx|index"
_SCORE = "rating|score|star|grade|vote|mark"

# For each role, patterns for the `key` of a column's name, from the surest to the least sure.
NAMES = {
    "user": (
        f"user({_ID})|uid",
        f"({_PEOPLE})({_ID})",
        f"({_PEOPLE})s?",
        f"({_PEOPLE})(name|email)|email|login|who",
    ),
    "item": (
        f"item({_ID})|iid",
        f"({_THINGS})({_ID})|isbn(1[03])?|asin|sku|stockcode",
        f"({_THINGS})s?",
        f"({_THINGS})(name|title)|title",
    ),
    "rating": (
        "(your|my|user)?rating",
        f"({_PEOPLE}|{_THINGS}|your|my|star|review|overall)?({_SCORE})s?(value|outof\\d+|\\d+)?"
        "|overall|rate|liked?",
    ),
    "count": (
        "quantity|qty|weight|amount|units|freq|frequency|times|hours|minutes|duration|playtime"
        "|(n|num|numberof|total)?(play|listen|view|click|visit|purchase|order|download)s"
        "|.*(?<!ac)(?<!dis)(count|cnt)s?|.*quantity.*|units(sold|bought)|times(played|bought)",
    ),
    "time": (
        "(unix|rating|review)?(timestamp|datetime)(ms|utc)?|ts|epoch|daterated|ratedat|ratingdate",
        "date|(unix|unixreview)time",
        "position|step|orderindex|time|when|day|(created|watched|purchased|ordered)(at|on)"
        "|(order|invoice|purchase|review|event|transaction|watched)(date|time)|date(read|watched)",
    ),
}
_NO_RATING = re.compile(
    f".*({_ID}|price|cost|total|discount|year|age|month|week|rank)|unnamed.*|row|"
)
_SPACED_DECIMAL = re.compile(r"\S+ +\S+ +\d+,\d\d?( |$)")  # ana dune 4,5


def knows(names: Names) -> Callable[[str], bool]:
    """The test of whether a cell is the name of one of these roles."""
    pattern = re.compile("|".join(name for patterns in names.values() for name in patterns))
    return lambda cell: bool(pattern.fullmatch(key(cell)))


def first_named(table: Table, names: Names) -> dict[str, int]:
    """For each role in turn, the column with its surest name that no earlier role has taken."""
    found: dict[str, int] = {}
    for role, patterns in names.items():
        columns = (at for pattern in patterns for at in columns_named(table, [pattern]))
        if (at := next((at for at in columns if at not in found.values()), None)) is not None:
            found[role] = at
    return found


def columns_named(table: Table, patterns: Collection[str]) -> list[int]:
    """The columns that match the first of `patterns` to match any."""
    keys = [key(name) for name in table.header or []]
    for pattern in patterns:
        if found := [at for at, name in enumerate(keys) if re.fullmatch(pattern, name)]:
            return found
    return []


@dataclass(frozen=True)
class Columns:
    """What `--columns` says: roles by position, which are all there are, or some roles by name."""

    positions: dict[str, int] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str | None) -> "Columns":
        if text is None:
            return cls()
        pieces = [piece.partition("=") for piece in text.split(",")]
        roles = [role.strip().lower().replace("timestamp", "time") for role, _, _ in pieces]
        given = [role for role in roles if role != "_"]
        by_name = [bool(name.strip()) for _, _, name in pieces]
        if set(given) <= set(ROLES) and len(set(given)) == len(given):
            if all(by_name) and given == roles:
                return cls(names={r: p[2].strip() for r, p in zip(roles, pieces, strict=True)})
            if "=" not in text and {"user", "item"} <= set(given):
                return cls({role: roles.index(role) for role in given})
        raise UsageError(
            f"--columns {text} is not understood: the roles are user, item, and optionally rating "
            f"and time, once each. {HOW_TO_NAME}"
        )

    def __contains__(self, role: str) -> bool:
        return role in self.positions or role in self.names

    @property
    def is_name(self) -> Callable[[str], bool]:
        """The test for a header's cell, which knows the names given here too."""
        return knows({**NAMES, "given": [key(name) for name in self.names.values() if key(name)]})

    def find(self, table: Table, roles: Collection[str]) -> dict[str, int]:
        """The column of each of `roles` that `table` has. It must have a user and an item."""
        if self.positions:
            if (needed := max(self.positions.values()) + 1) > table.width:
                problem = f"--columns names {needed} columns, and there are {table.width}"
                raise table.unclear(problem, "Check --columns and --sep.")
            found = self.positions
        elif table.header or self.names:
            found = self._by_name(table, roles)
        else:
            found = _by_contents(table, roles)
        return {role: found[role] for role in roles if role in found}

    def _by_name(self, table: Table, roles: Collection[str]) -> dict[str, int]:
        found = {role: _named(table, name) for role, name in self.names.items() if name != "_"}
        if len(set(found.values())) < len(found):
            raise UsageError("--columns gives one column two roles. Give each its own.")
        for role in roles:
            if role in self.names or (role == "count" and "rating" in found):
                continue
            free = [at for at in columns_named(table, NAMES[role]) if at not in found.values()]
            if role == "user" and not free and "item" not in self.names:
                free = columns_named(table, ["name"])
            if len(free) > 1 and role != "count":
                either = " or ".join(map(table.label, free))
                raise table.unclear(f"the {role} could be {either}", HOW_TO_NAME)
            if free:
                found[role] = free[0]
            elif role in ("user", "item"):
                raise table.unclear(f"cannot tell which column is the {role}", HOW_TO_NAME)
        return found


def unnamed_ratings(table: Table, taken: Collection[int]) -> list[int]:
    """The other columns of small numbers: ratings, perhaps, under a name that is not known."""

    def could_be(at: int, name: str) -> bool:
        small = [abs(number(cell)) <= 100 for cell in table.column(at)]
        return sum(small) > len(small) / 2 and not _NO_RATING.fullmatch(key(name))

    header = table.header or []
    return [at for at, name in enumerate(header) if at not in taken and could_be(at, name)]


def _named(table: Table, name: str) -> int:
    header = table.header or []
    exact = [at for at, cell in enumerate(header) if cell == name]
    found = exact or [at for at, cell in enumerate(header) if key(cell) == key(name)]
    if len(found) != 1:
        problem = f"{'several columns are' if found else 'no column is'} named {name!r}"
        raise table.unclear(problem, HOW_TO_NAME)
    return found[0]


def _by_contents(table: Table, roles: Collection[str]) -> dict[str, int]:
    """Without a header: user and item, then a rating, a time or both, as their cells suggest."""

    def kind(at: int) -> str:
        cells = table.column(at)
        if sum(map(looks_like_time, cells)) > len(cells) / 2:
            return "time"
        numbers = sum(number(cell) == number(cell) for cell in cells)  # NaN differs from itself
        return "rating" if numbers >= len(cells) / 2 else "text"

    filled = [at for at in range(table.width) if at < 2 or table.column(at)]
    kinds = [kind(at) for at in filled[2:]]
    plain = "text" not in kinds and len(set(kinds)) == len(kinds)
    if len(filled) < 2:
        raise table.unclear(
            "found one column, where a user and an item need two", "Name the separator with --sep."
        )
    if all(_SPACED_DECIMAL.match(f"{row.cell(0)},{row.cell(1)}") for row in table.sample):
        raise table.unclear(
            "the commas could be decimal commas, in columns that spaces separate",
            "Pass --sep space, or else --columns user,item.",
        )
    if not plain and "time" in roles:
        raise table.unclear("there is no header to say which column is which", HOW_TO_NAME)
    return dict(zip(["user", "item", *kinds], filled, strict=True))
