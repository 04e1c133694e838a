"""Keywords of the Python API, checked as Typer checks the flags that they stand for."""

import difflib
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from rbmrec_cli.errors import UsageError

_PLAIN = {int: "a whole number", float: "a number", bool: "True or False", str: "text"}
_LISTS = (tuple, list, Sequence, Iterable)


def checked(
    given: Mapping[str, Any], target: Callable[..., Any], withheld: Collection[str] = ()
) -> dict[str, Any]:
    """`given` as `target`'s annotations want it. None is dropped, which leaves the default."""
    hints = {name: hint for name, hint in _hints(target).items() if name not in withheld}
    for name in given.keys() - hints.keys():
        close = difflib.get_close_matches(name, hints, 1)
        advice = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(hints)}."
        raise UsageError(f"There is no keyword {name!r}. {advice}")
    return {name: _value(name, it, hints[name]) for name, it in given.items() if it is not None}


def _hints(target: Callable[..., Any]) -> dict[str, Any]:
    hints: dict[str, Any] = {}
    for name, parameter in inspect.signature(target).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:  # Unpack[a TypedDict]
            hints |= get_args(parameter.annotation)[0].__annotations__
        elif parameter.default is not parameter.empty:
            hints[name] = parameter.annotation
    return hints


def _value(name: str, value: Any, hint: Any) -> Any:
    for kind in _alternatives(hint):
        try:
            return _converted(value, kind)
        except (TypeError, ValueError):
            continue
    wanted = " or ".join(dict.fromkeys(map(_described, _alternatives(hint))))
    raise UsageError(f"{name} must be {wanted}, not {value!r:.60}.")


def _alternatives(hint: Any) -> list[Any]:
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    return [kind for kind in kinds if kind is not NoneType]


def _converted(value: Any, kind: Any) -> Any:
    """Plain values and lists of them. Any other kind is left for the job itself to check."""
    if isinstance(value, np.generic):
        value = value.item()
    if kind in _PLAIN:
        accepted = (int, float) if kind is float else kind
        if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
            raise TypeError
        return kind(value)
    if (element := _element(kind)) is None:
        return value
    if isinstance(value, str):  # as the flag takes it: "1,3,5"
        return tuple(element(word.strip()) for word in value.split(","))
    if isinstance(value, Mapping):
        raise TypeError
    values = value if isinstance(value, Iterable) else [value]
    return tuple(_converted(it, element) for it in values)


def _element(kind: Any) -> Any:
    """The type of a list's entries, if they are plain."""
    is_list = get_origin(kind) in _LISTS and get_args(kind)[0] in _PLAIN
    return get_args(kind)[0] if is_list else None


def _described(kind: Any) -> str:
    return _PLAIN.get(kind) or f"a list in which each is {_PLAIN[_element(kind)]}"
