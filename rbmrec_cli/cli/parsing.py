"""Typer's commands and groups, changed so that no accepted flag is dropped in silence."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

NOTES = "rbmrec.notes"  # the key in a context's `meta`, since notes wait for `--quiet`


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _note_repeats(self, ctx, args)
        with _plain_errors():
            return super().parse_args(ctx, args)


class Group(TyperGroup):
    """Hands its own flags on to its subcommand, which takes each or refuses it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, rest, _ = self.make_parser(ctx).parse_args([*args])
        if rest and rest[0] in self.commands:
            flags = [word for word in args[: -len(rest)] if word != "--"]
            args = [rest[0], *flags, *rest[1:]]
        _note_repeats(self, ctx, args)
        with _plain_errors():
            return super().parse_args(ctx, args)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except typer.BadParameter as error:
        error.message = error.message.removeprefix("Value error, ")  # pydantic's own words
        raise


def _note_repeats(command: Command | Group, context: Any, args: list[str]) -> None:
    """A flag that takes one value keeps its last, so that a wrapper script can be overridden."""
    values, _, given = command.make_parser(context).parse_args([*args])
    context.meta.setdefault(NOTES, []).extend(
        f"{flag.opts[0]} is given {count} times, and the last counts: {_shown(values[flag.name])}"
        for flag, count in Counter(given).items()
        if count > 1 and isinstance(flag, TyperOption) and flag.name
        if not (flag.multiple or flag.is_flag)
    )


def _shown(value: str) -> str:
    """Of a URL only its end, which has no password."""
    return "…" + value[value.rindex("@") :] if "://" in value and "@" in value else value
