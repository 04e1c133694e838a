"""What every command shares: groups of flags, `--quiet`, `--debug` and the handling of errors."""

import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.compute import size_pools
from rbmrec_cli.cli.help import section_of
from rbmrec_cli.cli.overwriting import check_outputs
from rbmrec_cli.cli.parsing import NOTES, Command, Group
from rbmrec_cli.errors import RbmrecError, file_fault
from rbmrec_cli.interrupts import was_interrupted
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.options import Noted, Option, Options, declared, option

INTERRUPTED = 130
_METAVARS = {int: "N", float: "X"}


class Verbosity(Options):
    quiet: bool = option(False, "No notes or progress.", aliases=("-q",))
    debug: bool = option(False, "Show tracebacks.")


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Make a Typer callback in which each parameter of `Options` stands for their flags."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)
    }
    flat = [
        flag.replace(kind=flag.KEYWORD_ONLY)
        for name, parameter in own.items()
        for flag in (_flags(groups[name]) if name in groups else [parameter])
    ] + _flags(Verbosity)

    def callback(context: typer.Context, **flags: Any) -> None:
        def parsed(group: Any) -> Any:
            values = {flag.name: flags.pop(flag.name) for flag in _flags(group)}
            given = {name: it for name, it in values.items() if _is_given(context, name)}
            if issubclass(group, ComputeOptions):  # first, as checking others may load NumPy
                size_pools(ComputeOptions.parse({"threads": given.get("threads")}, text=True))
            if issubclass(group, Noted):
                given["note"] = terminal.note
            return group.parse(given, text=True)

        here, outer = parsed(Verbosity), context.obj or Verbosity()
        terminal.state.quiet = here.quiet or outer.quiet
        with _reporting(here.debug or outer.debug):
            for note in context.meta.get(NOTES, ()):
                terminal.note(note)
            check_outputs(context.command, flags)
            order = sorted(groups, key=lambda name: not issubclass(groups[name], ComputeOptions))
            function(**{name: parsed(groups[name]) for name in order}, **flags)
            sys.stdout.flush()

    first = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    vars(callback)["__signature__"] = inspect.Signature([first, *flat])
    callback.__annotations__ = {flag.name: flag.annotation for flag in [first, *flat]}
    callback.__name__, callback.__doc__ = function.__name__, function.__doc__
    return callback


def register(app: typer.Typer, name: str, function: Callable[..., None]) -> None:
    """The list of commands gets the docstring's first line, which Typer would cut short."""
    summary = (function.__doc__ or "").partition("\n")[0]
    app.command(name, cls=Command, short_help=summary)(command(function))


def group(
    description: str, first: Callable[..., None], **others: Callable[..., None]
) -> typer.Typer:
    """A command with subcommands. By itself it runs `first`, which is named `list`."""
    app, listing = typer.Typer(cls=Group, rich_markup_mode=None), command(first)

    def bare(context: typer.Context, **flags: Any) -> None:
        if context.invoked_subcommand is None:
            listing(context, **flags)

    vars(bare).update(vars(listing))
    bare.__annotations__ = listing.__annotations__
    app.callback(cls=Group, invoke_without_command=True, help=description)(bare)
    for name, function in {"list": first, **others}.items():
        register(app, name, function)
    return app


def _flags(group: Any) -> list[inspect.Parameter]:
    return [_parameter(it) for it in declared(group).values() if it.flag]


@cache
def _parameter(it: Option) -> inspect.Parameter:
    """An option as Typer wants it. Typer hands on its text, and `Options.parse` checks that."""
    kind: Any = bool if it.kind is bool else Path if it.kind is Path else str
    metavar = it.metavar or ("LIST" if it.is_list else _METAVARS.get(it.kind, "NAME"))
    shared: dict[str, Any] = {"help": it.description, "show_default": False}
    if it.choices and not it.is_list:
        kind, shared["metavar"] = Literal[it.choices], it.metavar
    elif kind is not bool:
        shared["metavar"] = metavar
    if it.argument:
        declaration = typer.Argument(**shared)
    else:
        names = f"{it.flag}/--no-{str(it.flag)[2:]}" if it.negatable else it.flag
        declaration = typer.Option(
            names, *it.aliases, envvar=it.envvar, rich_help_panel=section_of(it), **shared
        )
    default = inspect.Parameter.empty if it.required else False if kind is bool else None
    annotation = Annotated[list[kind] if it.repeat else kind, declaration]  # type: ignore[valid-type]
    return inspect.Parameter(
        it.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _is_given(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def require_extra(feature: str, extra: str, *modules: str) -> None:
    if missing := " ".join(it for it in modules if importlib.util.find_spec(it) is None):
        raise RbmrecError(
            f"{feature} needs the `{extra}` extra. Run: pip install {missing} "
            f"(with pipx: pipx inject rbmrec {missing})"
        )


@contextmanager
def _reporting(debug: bool) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # silences the last flush
    except (KeyboardInterrupt, Exception) as error:
        if debug:
            import traceback

            traceback.print_exc()
        if was_interrupted() or isinstance(error, KeyboardInterrupt):
            terminal.note("Interrupted.")
            raise typer.Exit(INTERRUPTED) from None
        _fail(error)


def _is_torch_out_of_memory(error: BaseException) -> bool:
    return "torch" in sys.modules and isinstance(error, sys.modules["torch"].OutOfMemoryError)


def _fail(error: BaseException) -> NoReturn:
    if isinstance(error, RbmrecError):
        message = error.message
    elif isinstance(error, OSError):
        message = file_fault(error)
    elif isinstance(error, MemoryError) or _is_torch_out_of_memory(error):
        message = "Out of memory. Lower --hidden or --batch-size, or prepare a subset of the data."
    else:
        message = f"Unexpected {type(error).__name__}: {error}. Run with --debug for a traceback."
    terminal.error(message)
    raise typer.Exit(error.exit_code if isinstance(error, RbmrecError) else 1)
