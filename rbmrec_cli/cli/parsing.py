"""Typer's commands and groups, with help in sections, and no accepted flag dropped in silence."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from rbmrec_cli.cli import help

NOTES = "rbmrec.notes"  # the key in a context's `meta`, since notes wait for `--quiet`


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _note_repeats(self, ctx, args)
        with _plain_errors():
            return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        help.write_flags(self, ctx, formatter)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*help.usage(self.params)]


class Root(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        help.write_commands(self.commands, formatter)
        records = (it.get_help_record(ctx) for it in self.get_params(ctx))
        with formatter.section("Options"):
            formatter.write_dl([it for it in records if it])


class Group(TyperGroup):
    """Hands its own flags on to its subcommand, which takes each or refuses it."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        self.format_commands(ctx, formatter)
        help.write_flags(self, ctx, formatter)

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
