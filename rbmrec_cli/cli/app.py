"""The `rbmrec` executable."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from rbmrec_cli import __version__
from rbmrec_cli.cli import datasets, models
from rbmrec_cli.cli.audience import audience
from rbmrec_cli.cli.command import Verbosity, register
from rbmrec_cli.cli.demo import demo
from rbmrec_cli.cli.evaluate import baseline, crossval, evaluate
from rbmrec_cli.cli.export import export
from rbmrec_cli.cli.forget import forget
from rbmrec_cli.cli.inspect import inspect
from rbmrec_cli.cli.parsing import Root
from rbmrec_cli.cli.predict import predict
from rbmrec_cli.cli.prepare import fetch, prepare
from rbmrec_cli.cli.recommend import recommend
from rbmrec_cli.cli.search import search
from rbmrec_cli.cli.serve import serve
from rbmrec_cli.cli.similar import similar
from rbmrec_cli.cli.train import train
from rbmrec_cli.cli.tune import tune
from rbmrec_cli.cli.update import update
from rbmrec_cli.interrupts import catch_signals

# Plain help, because Rich's takes longer to import than all the rest.
app = typer.Typer(
    name="rbmrec",
    cls=Root,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"rbmrec {__version__}")
        raise typer.Exit


@app.callback()
def root(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", hidden=True)] = False,
    debug: Annotated[bool, typer.Option("--debug", hidden=True)] = False,
) -> None:
    """Recommendations and honest scores from Restricted Boltzmann Machines.

    \b
    Examples:
      rbmrec fetch ml-1m
      rbmrec train
      rbmrec recommend --user 42 --top 10
    """
    context.obj = Verbosity(quiet=quiet, debug=debug)


for function in (
    demo, fetch, prepare, train, update, evaluate, baseline, crossval, recommend, predict, similar,
    search, audience, serve, inspect, export, tune, forget,
):  # fmt: skip
    register(app, "eval" if function is evaluate else function.__name__, function)
app.add_typer(models.app, name="models")
app.add_typer(datasets.app, name="datasets")


def _drop_unused_flags(words: list[str]) -> None:
    """Typer builds every command's flags at each start. Leave it those that `words` may run."""
    for command in app.registered_commands:
        if command.name not in words:
            command.callback = lambda: None
    for group in app.registered_groups:
        if group.name not in words and group.typer_instance:
            group.typer_instance.registered_commands.clear()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Under PYTHONUNBUFFERED, as in many containers, each row would be a system call.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", write_through=False)
    catch_signals()
    gc.set_threshold(100_000)  # the heavy imports make many objects and next to no garbage
    if "_RBMREC_COMPLETE" not in os.environ:  # the shell's completion has its words elsewhere
        _drop_unused_flags(sys.argv[1:])
    try:
        app(prog_name="rbmrec")
    finally:
        gc.freeze()  # and searching them all once more would only delay the exit
