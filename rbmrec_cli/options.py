"""How an option is declared. Its flag, keyword, HTTP field, check and help all come from that.

    @dataclass(frozen=True, kw_only=True)
    class Subset(Options):
        top_items: int | None = option(None, "Keep the N most rated items.", min=1)

Modules that declare options load no NumPy, which keeps `--help` quick.
"""

import inspect
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import Field, dataclass, field, replace
from functools import cached_property, wraps
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Any,
    ClassVar,
    Concatenate,
    Literal,
    ParamSpec,
    Self,
    TypeVar,
    Union,
    cast,
    get_args,
    get_origin,
)

from rbmrec_cli.errors import Note, RbmrecError, UsageError, file_fault, ignore

P = ParamSpec("P")
Result = TypeVar("Result")
Owner = TypeVar("Owner")
Group = TypeVar("Group", bound="Options")

_KINDS = {
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    str: "text",
    Path: "a path",
    Callable: "a function, such as print",
}
_BY_FLAG: dict[str, list["Option"]] = {}  # every option that has been declared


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
        return _field(self.flag) if self.flag else self.name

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


class Options:
    """The base of a frozen dataclass of options. A job's options inherit the groups it takes."""

    _declared: ClassVar[dict[str, Option]] = {}

    def __init_subclass__(cls) -> None:
        found = {}
        for name, annotation in inspect.get_annotations(cls).items():
            own = vars(cls).get(name)
            if isinstance(own, Field) and (it := own.metadata.get(Option)):
                spelt = it.flag is not False and (it.flag or flag(name))
                it = replace(it, name=name, annotation=annotation, flag=spelt, group=cls.__name__)
                found[name] = it
                if spelt and it.keyword and not it.argument:
                    _BY_FLAG.setdefault(spelt, []).append(it)
        for base in cls.__bases__:
            found |= {name: it for name, it in declared(base).items() if name not in found}
        cls._declared = found
        cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` writes one, which is slow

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


@dataclass(frozen=True, kw_only=True)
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
            from difflib import get_close_matches

            close = get_close_matches(name, known, 1)
            advice = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}."
            raise UsageError(f"There is no keyword {name!r}. {advice}")
        if value is not None:
            values[name] = known[name].checked(value, text=text)
    for name, it in known.items():
        if it.envvar and name not in values and (value := os.environ.get(it.envvar, "").strip()):
            values[name] = it.checked(value, text=True, label=it.envvar)
    return values


def _shortened(value: Any) -> str:
    text = repr(value[:60] if isinstance(value, str) else value)
    return text if isinstance(value, str) else text[:60]


def flag(name: str) -> str:
    """The flag of the option with this name."""
    return "--" + name.replace("_", "-")


def _field(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")


# What a message quotes: users' own text, or a command to copy. A quote that is cut short runs on.
_QUOTED = r"""(?<!\w)'(?:\\.|[^\\])*?(?:'(?!\w)|$)|"[^"]*(?:"|$)|`(?!--)[^`]*`|: rbmrec .*"""
_VALUE = r"\w+=[^\s`]*[^\s`.,;]|[a-z-]+|\d+"
_FLAG = rf"(?<![^\s(])(`?)(?P<flag>--[a-z0-9-]+)(?: (?P<value>{_VALUE}))?\1(?![^\s.,;:)?]|[.,]\w)"


def reword(message: str, names: Mapping[str, str] | None = None, given: Iterable[Any] = ()) -> str:
    """Spell each flag in a message as its keyword: `--top-items` as `top_items`.

    Args:
        message: As the code below the interfaces writes it. What it quotes stays as it is.
        names: By flag, the spellings that are not those of the options' fields.
        given: The caller's values. Text and paths among them stay as they are, quoted or not.
    """
    if "--" not in message:
        return message

    def spelt(found: re.Match[str]) -> str:
        if found["flag"] not in _BY_FLAG:
            return found[0]
        options, value = _BY_FLAG[found["flag"]], found["value"]
        name = (names or {}).get(found["flag"], options[0].name)
        if value is None:
            return f"`{name}`"
        if "=" in value or any(value in it.choices for it in options):
            return f'`{name}="{value}"`'
        return f"`{name}={value}`" if value.isdecimal() else f"`{name}` {value}"

    texts = (it for own in given for it in (own if isinstance(own, list | tuple) else [own]))
    kept = [str(it) for it in texts if isinstance(it, str | os.PathLike) and "--" in str(it)]
    return re.sub("|".join([_QUOTED, *map(re.escape, kept), _FLAG]), spelt, message)


def http_message(error: RbmrecError) -> str:
    """An error's message, with each option spelt as a field of a request."""
    return reword(error.message, {it: _field(it) for it in _BY_FLAG} | {"--rate": "history"})


@contextmanager
def python_errors(given: Iterable[Any] = ()) -> Iterator[None]:
    """Let every known failure out as an RbmrecError whose text spells options as keywords."""
    try:
        yield
    except OSError as error:
        if isinstance(error, BrokenPipeError):  # the reader of the notes has gone
            raise
        raise RbmrecError(file_fault(error)) from error
    except RbmrecError as error:
        error.args = (reword(error.message, given=given),)
        raise


def keywords(
    group: Callable[P, Group],
) -> Callable[[Callable[[Group], Result]], Callable[P, Result]]:
    """Turn a function of one `Options` into a public one that takes their fields as keywords.

    An editor and `help()` show those keywords. Errors and notes spell options as keywords.
    """
    return lambda function: _public(function, cast(type[Options], group), 0)


def method_keywords(
    group: Callable[P, Group],
) -> Callable[[Callable[[Owner, Group], Result]], Callable[Concatenate[Owner, P], Result]]:
    """`keywords`, for a method."""
    return lambda function: _public(function, cast(type[Options], group), 1)


def _public(function: Callable[..., Any], group: type[Options], skipped: int) -> Any:
    own, fields = inspect.signature(function), inspect.signature(group).parameters
    by_position = [name for name, it in fields.items() if it.kind is it.POSITIONAL_OR_KEYWORD]
    names = dict.fromkeys([*by_position, *declared(group)])

    @wraps(function)
    def public(*args: Any, **given: Any) -> Any:
        first = dict(zip(by_position, args[skipped:], strict=False))
        if len(first) < len(args) - skipped or first.keys() & given.keys():
            raise UsageError(
                f"{function.__name__} takes {' and '.join(by_position) or 'nothing'} by position, "
                "and the rest by keyword, once each."
            )
        given |= first
        if callable(note := given.get("note")):
            given["note"] = lambda message: note(reword(message))
        with python_errors(given.values()):
            return function(*args[:skipped], group.parse(given))

    parameters = [*own.parameters.values()][:skipped] + [
        fields[name].replace(default=None) if fields[name].default is ignore else fields[name]
        for name in names
    ]
    vars(public)["__signature__"] = own.replace(parameters=parameters)
    lines = [f"    {name}: {declared(group)[name].description}" for name in names]
    public.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Args:", *lines])
    return public
