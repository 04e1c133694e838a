"""Checks of the settings that a program gives, which no parser has seen."""

from numbers import Integral
from typing import Any

from rbmrec_cli.errors import UsageError


def check_whole(flag: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"{flag} needs a whole number from {least} up, and not {value!r}.")
    return int(value)
