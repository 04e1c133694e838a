"""Conditions on items, written as in Python: `price < 20 and "Toys" in genres`.

An expression is parsed with `ast` and never run. Each comparison becomes a mask over the items.
"""

import ast
import operator
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import reduce
from typing import Any

import numpy as np

from rbmrec_cli.data.attributes import KIND_NAMES, Column, column_name
from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.texts import UNKNOWN, normal_form
from rbmrec_cli.errors import Note, UsageError

MAX_CHARACTERS = 2000
MAX_DEPTH = 10  # of `and`, `or` and `not` within each other
MAX_COMPARISONS = 50
_NAMES_LISTED = 30
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_MIRRORED: dict[type, type] = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_TRUTHS = {"true": True, "false": False}
_EXAMPLE = 'price < 20 and brand in ("Acme", "Bolt")'


def matching(expression: str, catalogue: Catalogue, flag: str) -> Array:
    """Return a mask of the items for which `expression` holds.

    Args:
        expression: A condition on the catalogue's columns.
        catalogue: The items.
        flag: The option that gave it, for errors.
    """
    evaluation = _Evaluation(catalogue, flag)
    return evaluation.condition(_parsed(expression, flag), 0)


def check_rule(rule: str, catalogue: Catalogue, note: Note) -> None:
    """Refuse a `--listable` that does not fit the catalogue, and say how many items pass it."""
    count = np.count_nonzero(matching(rule, catalogue, "--listable"))
    warning = "" if count else " So every list will be empty."
    note(f"Items that pass --listable {rule!r}: {count:,} of {len(catalogue):,}.{warning}")


def _parsed(expression: str, flag: str) -> ast.expr:
    if len(expression) > MAX_CHARACTERS:
        raise UsageError(f"{flag} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes that Python does not know
            return ast.parse(" ".join(expression.splitlines()).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", None) or "it cannot be parsed"
        raise UsageError(
            f"{flag} {expression!r:.80} is not understood: {cause}. Write it as in Python, with == "
            f"for equality, as in {_EXAMPLE}."
        ) from None


@dataclass(frozen=True)
class _Named:
    name: str
    column: Column

    @property
    def kind(self) -> str:
        return self.column.type.kind


class _Evaluation:
    def __init__(self, catalogue: Catalogue, flag: str) -> None:
        self._catalogue, self._flag, self._comparisons = catalogue, flag, 0

    def condition(self, node: ast.expr, depth: int) -> Array:
        if depth > MAX_DEPTH:
            raise self._error(f"it is nested deeper than the limit of {MAX_DEPTH}")
        match node:
            case ast.BoolOp(op, values):
                join = operator.and_ if isinstance(op, ast.And) else operator.or_
                return reduce(join, (self.condition(it, depth + 1) for it in values))
            case ast.UnaryOp(ast.Not(), operand):
                return ~self.condition(operand, depth + 1)
            case ast.Compare(left, ops, rights):
                sides = [self._operand(it) for it in (left, *rights)]
                masks = map(self._comparison, sides, map(type, ops), sides[1:])
                return reduce(operator.and_, masks)
        alone = self._operand(node)
        if isinstance(alone, bool):
            return np.full(len(self._catalogue), alone)
        if not isinstance(alone, _Named):
            raise self._error(f"{alone!r:.40} is no condition. Compare a column, as in {_EXAMPLE}")
        return self._comparison(alone, ast.Eq, True)

    def _operand(self, node: ast.expr) -> Any:
        """A column, a value, or a list of values."""
        match node:
            case ast.Name(name) if name.lower() not in _TRUTHS:
                return self._named(column_name(name))
            case ast.Tuple(values) | ast.List(values) | ast.Set(values):
                return [self._value(it) for it in values]
        return self._value(node)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name.lower() in _TRUTHS:
                return _TRUTHS[name.lower()]
            case ast.Constant(str(text)):
                return normal_form(text) if text == text.strip() else text
            case ast.Constant(bool() | None as value):
                return value
            case ast.Constant(int() | float() as value) if abs(value) < 1e300:
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as number):
                return -self._value(number)
            case ast.Name(name):
                raise self._error(
                    f"{name!r:.40} needs quotation marks, since a list holds only values"
                )
        raise self._error(
            "an expression has only columns, numbers, text in quotation marks, comparisons, in, "
            "and, or and not. It has no arithmetic and no calls"
        )

    def _named(self, name: str) -> _Named:
        if (column := self._catalogue.column(name)) is not None:
            return _Named(name, column)
        names = self._catalogue.column_names
        near = get_close_matches(name, names)
        listed = ", ".join(names[:_NAMES_LISTED]) + ", …" * (len(names) > _NAMES_LISTED)
        advice = f"Did you mean {' or '.join(near)}? " if near else ""
        raise self._error(
            f"there is no column {name!r:.40}. {advice}The columns are {listed}. "
            "They come from --titles, and text needs quotation marks"
        )

    def _comparison(self, left: Any, op: type, right: Any) -> Array:
        self._comparisons += 1
        if self._comparisons > MAX_COMPARISONS:
            raise self._error(f"it has more than the limit of {MAX_COMPARISONS} comparisons")
        if not (named := [it for it in (left, right) if isinstance(it, _Named)]):
            raise self._error(f"{left!r:.40} and {right!r:.40} are both values. Name a column")
        if op in (ast.In, ast.NotIn):
            if any(it.kind == "blank" for it in named):
                return self._present(named[0]) & False
            found = self._within(left, right)
            return found if op is ast.In else ~found & self._present(named[0])
        if not isinstance(left, _Named):
            left, op, right = right, _MIRRORED.get(op, op), left
        op = ast.Eq if op is ast.Is else ast.NotEq if op is ast.IsNot else op
        if right is None and op in (ast.Eq, ast.NotEq):
            return self._present(left) ^ (op is ast.Eq)
        if any(it.kind == "blank" for it in named):
            return self._present(left) & False
        if isinstance(right, _Named):
            if {left.kind, right.kind} != {"number"}:
                raise self._error(
                    f"only numbers compare by column, unlike {left.name} and {right.name}"
                )
            found = _OPERATORS[op](left.column.data, right.column.data) & self._present(right)
        elif op in (ast.Eq, ast.NotEq):
            found = self._among(left, [right]) ^ (op is ast.NotEq)
        elif left.kind == "text":
            self._check(left, right)
            found = _by_word(left.column, lambda word: _OPERATORS[op](word, right))
        else:
            self._check(left, right)
            return _OPERATORS[op](left.column.data, right)
        return found & self._present(left)

    def _within(self, left: Any, right: Any) -> Array:
        """`column in (values)`, or `"text" in column`."""
        if isinstance(left, _Named) and isinstance(right, list | str | int | float):
            return self._among(left, right if isinstance(right, list) else [right])
        if not isinstance(left, str) or not isinstance(right, _Named):
            raise self._error('in is written as in brand in ("Acme", "Bolt"), or "Toys" in genres')
        if right.kind == "text":
            return _by_word(right.column, lambda word: left in word)
        column, mask = right.column, np.zeros(len(self._catalogue), bool)
        if column.starts is None or column.words is None:
            raise self._error(
                f"{right.name} is {KIND_NAMES[right.kind]}, so {left!r:.40} is not in it"
            )
        (code,) = column.words.find([left]).tolist()
        mask[column.owners.take(np.flatnonzero(column.data == code))] = True
        return mask

    def _among(self, named: _Named, values: list[Any]) -> Array:
        column = named.column
        if column.words is self._catalogue.ids:  # ids are often numbers
            values = [str(it) if type(it) is int else it for it in values]
        for value in values:
            self._check(named, value)
        if column.words is None:
            return np.isin(column.data, np.array(values, np.float64))
        codes = column.words.find(values)
        return np.isin(column.data, codes[codes != UNKNOWN].astype(np.int32), kind="sort")

    def _check(self, named: _Named, value: Any) -> None:
        """Refuse a value of another type than the column's. 1 and 0 may stand for truth values."""
        name, kind, data = named.name, named.kind, named.column.data
        if kind == "list":
            raise self._error(f'{name} is a list of text. Write "VALUE" in {name}')
        if isinstance(value, bool):
            fits = kind != "text" and bool(((data == 0) | (data == 1) | np.isnan(data)).all())
        elif isinstance(value, int | float):
            fits = kind == "number" or (kind == "truth" and value in (0, 1))
        else:
            fits = kind == "text" and isinstance(value, str)
        if not fits:
            words = named.column.words
            example = f", such as {words[0]!r:.40}," if words else ""
            raise self._error(
                f"{name} is {KIND_NAMES[kind]}{example} and cannot be compared with {value!r:.40}"
            )

    def _present(self, named: _Named) -> Array:
        column = named.column
        if named.kind == "blank":
            return np.zeros(len(self._catalogue), bool)
        if column.starts is not None:
            return column.starts[1:] > column.starts[:-1]
        return ~np.isnan(column.data) if column.words is None else column.data != UNKNOWN

    def _error(self, cause: str) -> UsageError:
        return UsageError(f"{self._flag}: {cause}.")


def _by_word(column: Column, test: Callable[[str], bool]) -> Array:
    """Test each distinct text once. A missing one fails."""
    assert column.words is not None
    return np.array([*map(test, column.words.tolist()), False]).take(column.data)
