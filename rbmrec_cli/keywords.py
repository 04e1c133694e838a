"""Options outside the command line: as Python's keywords, and as the fields of a request.

The code below the interfaces spells an option as `--flag`. Its messages are reworded here.
"""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from rbmrec_cli.errors import RbmrecError, file_fault
from rbmrec_cli.options import BY_FLAG, Options, declared

P = ParamSpec("P")
Result = TypeVar("Result")
Owner = TypeVar("Owner")
Group = TypeVar("Group", bound=Options)

# What a message quotes: users' own text, or a command to copy. A quote that is cut short runs on.
_QUOTED = r"""(?<!\w)'(?:\\.|[^\\])*?(?:'(?!\w)|$)|"[^"]*(?:"|$)|`(?!--)[^`]*`|: rbmrec .*"""
_LISTED = r"\n  .*"  # an indented line: a row of a file, or a title to choose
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
        if found["flag"] not in BY_FLAG:
            return found[0]
        options, value = BY_FLAG[found["flag"]], found["value"]
        name = (names or {}).get(found["flag"], options[0].name)
        if value is None:
            return f"`{name}`"
        if "=" in value or any(value in it.choices for it in options):
            return f'`{name}="{value}"`'
        return f"`{name}={value}`" if value.isdecimal() else f"`{name}` {value}"

    return re.sub(
        "|".join([_QUOTED, _LISTED, *map(re.escape, _texts(given)), _FLAG]), spelt, message
    )


def _texts(given: Iterable[Any]) -> list[str]:
    """The texts and paths among some values that could be mistaken for a flag."""
    values = (it for own in given for it in (own if isinstance(own, list | tuple) else [own]))
    return [str(it) for it in values if isinstance(it, str | os.PathLike) and "--" in str(it)]


def http_message(error: RbmrecError) -> str:
    """An error's message, with each option spelt as a field of a request."""
    return reword(
        error.message, {flag: own[0].field for flag, own in BY_FLAG.items()} | {"--rate": "history"}
    )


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
    @wraps(function)
    def public(*args: Any, **given: Any) -> Any:
        given = group.named(args[skipped:], given)
        if callable(note := given.get("note")):
            texts = _texts(given.values())
            given["note"] = lambda message: note(reword(message, given=texts))
        with python_errors(given.values()):
            return function(*args[:skipped], group.parse(given))

    own, names = inspect.signature(function), inspect.signature(group).parameters
    parameters = [*[*own.parameters.values()][:skipped], *names.values()]
    vars(public)["__signature__"] = own.replace(parameters=parameters)
    lines = [f"    {name}: {reword(declared(group)[name].description)}" for name in names]
    public.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Args:", *lines])
    return public
