"""How an option is declared. Its flag, keyword, HTTP field, check and help all come from that.

    class Subset(Options):
        top_items: int | None = option(None, "Keep the N most rated items.", min=1)

Modules that declare options load no NumPy, which keeps `--help` quick.
"""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields, replace
from functools import cached_property
from inspect import Parameter
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Any,
    ClassVar,
    Literal,
    NoReturn,
    ParamSpec,
    Self,
    Union,
    cast,
    dataclass_transform,
    get_args,
    get_origin,
)

from rbmrec_cli.errors import Note, UsageError, ignore

P = ParamSpec("P")

_KINDS = {
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    str: "text",
    Path: "a path",
    Callable: "a function, such as print",
}
BY_FLAG: dict[str, list["Option"]] = {}  # each option that has a flag and a keyword


@dataclass(frozen=True, eq=False)
class Option:
    """One option. `option` declares it, and its class adds the last three fields."""

    default: Any
    help: str = ""
    min: float | None = None  # these two are allowed ...
    max: float | None = None
    above: float | None = None  # ... and these two are not
    below: float | None = None
    parse: Callable[[Any], Any] | None = None  # checks and converts what the type has let through
    shown: str | None = None  # the default in words, where it is not a plain value
    metavar: str | None = None
    flag: str | Literal[False] = ""  # if it does not follow from the name. False is none
    aliases: tuple[str, ...] = ()  # other flags for it, such as -q
    keyword: bool = True  # whether Python has it
    argument: bool = False  # whether the command takes it by position
    required: bool = False
    repeat: bool = False  # whether the command takes it several times
    negatable: bool = False  # whether the command has --no-NAME too
    envvar: str | None = None  # a variable that is read where it is not given

    name: str = ""
    annotation: Any = None
    group: str = ""  # the name of the class that declares it

    @property
    def kind(self) -> Any:
        """Of the value, or of a list's entries: a key of `_KINDS`, or None for any other type."""
        return self._shape[0]

    @property
    def is_list(self) -> bool:
        return self._shape[1]

    @property
    def choices(self) -> tuple[str, ...]:
        return self._shape[2]

    @property
    def field(self) -> str:
        """Its name over HTTP, which follows its flag."""
        return self.flag.removeprefix("--").replace("-", "_") if self.flag else self.name

    @property
    def description(self) -> str:
        """The help, with the default."""
        shown, default = self.shown, self.default
        if shown is None and self.kind in (int, float, str) and default not in (None, ()):
            values = default if isinstance(default, tuple) else [default]
            shown = ",".join(f"{it:g}" if isinstance(it, float) else str(it) for it in values)
        return f"{self.help}  [default: {shown}]".strip() if shown else self.help

    def checked(self, value: Any, *, text: bool = False, label: str | None = None) -> Any:
        """Return `value` as the declared type, or raise UsageError.

        Args:
            value: What the user gave. A list may be one value, or text with commas.
            text: Whether numbers come as text, as on a command line.
            label: What the error calls the option, if not by its flag.
        """
        try:
            if self.kind is not None:
                value = self._list(value, text) if self.is_list else self._one(value, text)
        except (TypeError, ValueError, OverflowError):
            wanted = "a list in which each is " * self.is_list + self._wanted()
            label = label or (self.flag if self.flag and not self.argument else self.name)
            shown = _shortened(",".join(value) if text and self.repeat else value)
            raise UsageError(f"{label} must be {wanted}, not {shown}.") from None
        return self.parse(value) if self.parse else value

    @cached_property
    def _shape(self) -> tuple[Any, bool, tuple[str, ...]]:
        is_union = get_origin(self.annotation) in (Union, UnionType)
        kinds = {*get_args(self.annotation)} - {NoneType} if is_union else {self.annotation}
        lists = {it for it in kinds if get_origin(it) is Sequence}
        kinds = kinds - lists | {get_args(it)[0] for it in lists}
        kind = Path if kinds == {str, Path} else kinds.pop() if len(kinds) == 1 else None
        if get_origin(kind) is Literal:
            return str, bool(lists), get_args(kind)
        kind = get_origin(kind) or kind
        return (kind, bool(lists), ()) if kind in _KINDS else (None, False, ())

    def _list(self, value: Any, text: bool) -> tuple[Any, ...]:
        if isinstance(value, Mapping):
            raise TypeError
        if isinstance(value, str) or not isinstance(value, Iterable):
            value, text = [value], True
        entries = [
            part.strip() if isinstance(part, str) else part
            for it in value
            for part in (it.split(",") if text and isinstance(it, str) else [it])
        ]
        return tuple(self._one(it, text) for it in entries)

    def _one(self, value: Any, text: bool) -> Any:
        kind = self.kind
        if type(value).__module__ == "numpy":
            value = value.item()
        if kind in (int, float):
            return self._number(kind(value) if text and isinstance(value, str) else value)
        if kind is Path:
            return Path(value)
        if not isinstance(value, kind) or (self.choices and value not in self.choices):
            raise TypeError
        return value

    def _number(self, value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, Integral if self.kind is int else Real):
            raise TypeError
        number = self.kind(value)
        if not (
            math.isfinite(number)
            and (self.min is None or number >= self.min)
            and (self.max is None or number <= self.max)
            and (self.above is None or number > self.above)
            and (self.below is None or number < self.below)
        ):
            raise ValueError
        return number

    def _wanted(self) -> str:
        if self.choices:
            return f"{', '.join(self.choices[:-1])} or {self.choices[-1]}"
        bounds = {"from": self.min, "above": self.above, "to": self.max, "and below": self.below}
        words = [
            f"{word} {it:,}" if isinstance(it, int) else f"{word} {it:g}"
            for word, it in bounds.items()
            if it is not None
        ]
        is_open = self.min is not None and len(words) == 1
        return " ".join([_KINDS[self.kind], *words, *["up"] * is_open])


def _as_field(make: Callable[P, Option]) -> Callable[P, Any]:
    def declare(*args: P.args, **kwargs: P.kwargs) -> Any:
        declared = make(*args, **kwargs)
        return field(default=declared.default, metadata={Option: declared})

    return declare


option = _as_field(Option)  # a dataclass field that is an option. It takes the fields of `Option`


class _Signature:
    """A class's constructor, for `inspect.signature` and `help`. It is made when asked for."""

    def __get__(self, _: object, group: Any) -> inspect.Signature:
        kinds = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY
        order = {name: at for at, name in enumerate(group._declared)}
        own = sorted(fields(group), key=lambda it: (it.kw_only, order.get(it.name, 0)))
        return inspect.Signature(
            [
                Parameter(it.name, kinds[bool(it.kw_only)], default=default, annotation=it.type)
                for it in own
                for default in [None if it.default in (ignore, MISSING) else it.default]
            ]
        )


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Options:
    """A group of options. Each subclass is a frozen dataclass, and inherits the groups it takes.

    Its fields go by keyword, unless it is declared with `kw_only=False`. The methods that
    `dataclass` would compile for each class are written once here, which keeps the start quick.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    __signature__ = _Signature()
    _declared: ClassVar[dict[str, Option]] = {}
    _defaults: ClassVar[dict[str, Any]] = {}
    _by_position: ClassVar[list[str]] = []

    def __init_subclass__(cls, kw_only: bool = True) -> None:
        found = {}
        for name, annotation in inspect.get_annotations(cls).items():
            own = vars(cls).get(name)
            if isinstance(own, Field) and (it := own.metadata.get(Option)):
                spelt = it.flag is not False and (it.flag or flag(name))
                it = replace(it, name=name, annotation=annotation, flag=spelt, group=cls.__name__)
                found[name] = it
                if spelt and it.keyword and not it.argument:
                    BY_FLAG.setdefault(spelt, []).append(it)
        for base in cls.__bases__:
            found |= {name: it for name, it in declared(base).items() if name not in found}
        cls._declared = found
        cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` writes one, which is slow
        dataclass(init=False, repr=False, eq=False, kw_only=kw_only)(cls)
        cls._defaults = {it.name: it.default for it in fields(cls)}
        cls._by_position = [it.name for it in fields(cls) if not it.kw_only]

    def __init__(self, *args: Any, **values: Any) -> None:
        values = self._defaults | self.named(args, values)
        if len(values) > len(self._defaults):
            _refuse_keyword(min(values.keys() - self._defaults.keys()), self._defaults)
        for name in [name for name, value in values.items() if value is MISSING]:
            values[name] = cast(Any, self.__dataclass_fields__[name].default_factory)()
        vars(self).update(values)
        self.__post_init__()

    def __post_init__(self) -> None:
        """Runs on every new instance, whereas `validate` runs only on what a user gave."""

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash((*self._values().values(),))

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self._values().items())
        return f"{type(self).__name__}({shown})"

    def _values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._defaults}

    @classmethod
    def named(cls, args: Sequence[Any], given: dict[str, Any]) -> dict[str, Any]:
        """The arguments of a call, all by name."""
        first = dict(zip(cls._by_position, args, strict=False))
        if len(first) < len(args) or first.keys() & given.keys():
            raise UsageError(
                f"This takes {' and '.join(cls._by_position) or 'nothing'} by position, and the "
                "rest by keyword, once each."
            )
        return first | given

    @classmethod
    def parse(cls, given: Mapping[str, Any], *, text: bool = False) -> Self:
        """Check what a user gave, and return the options. None counts as not given.

        Args:
            given: Values by the names of their fields.
            text: Whether numbers come as text, as on a command line.
        """
        values = checked(cls, given, text=text)
        options = cls(**values)
        vars(options)["_given"] = values
        for group in reversed(cls.__mro__):
            if rule := vars(group).get("validate"):
                rule(options)
        return options

    def validate(self) -> None:
        """Refuse options that conflict. `parse` calls that of each inherited group by itself."""

    def given(self, group: type["Options"] | None = None) -> dict[str, Any]:
        """The values that the user chose, even if equal to the default: all, or one group's."""
        values = vars(self).get("_given")
        if values is None:  # made in code, and not by `parse`
            own = declared(type(self)).items()
            values = {n: getattr(self, n) for n, it in own if getattr(self, n) is not it.default}
        return {name: it for name, it in values.items() if not group or name in declared(group)}


def declared(group: type[Options]) -> dict[str, Option]:
    """The options of a class by name: its own first, then those of each group that it inherits."""
    return group._declared


class Noted(Options):
    """The options of a job that has things to tell."""

    note: Note = option(
        ignore, "Called with each guess, warning or step that a command would print.", flag=False
    )


def checked(
    group: type[Options], given: Mapping[str, Any], *, text: bool = False
) -> dict[str, Any]:
    """Each of `given` that is not None, as its option's type. Raises UsageError."""
    known, values = declared(group), {}
    for name, value in given.items():
        if name not in known:
            _refuse_keyword(name, known)
        if value is not None:
            values[name] = known[name].checked(value, text=text)
    for name, it in known.items():
        if it.envvar and name not in values and (value := os.environ.get(it.envvar, "").strip()):
            values[name] = it.checked(value, text=True, label=it.envvar)
    return values


def _refuse_keyword(name: str, known: Iterable[str]) -> NoReturn:
    from difflib import get_close_matches

    close = get_close_matches(name, known, 1)
    advice = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}."
    raise UsageError(f"There is no keyword {name!r}. {advice}")


def _shortened(value: Any) -> str:
    text = repr(value[:60] if isinstance(value, str) else value)
    return text if isinstance(value, str) else text[:60]


def flag(name: str) -> str:
    """The flag of the option with this name."""
    return "--" + name.replace("_", "-")
