"""Rewrite commands.md from the commands' declared options. Run: python docs/commands.py"""

import inspect
from collections.abc import Iterator
from pathlib import Path
from textwrap import dedent
from typing import Any

import typer

from rbmrec_cli.cli.app import app
from rbmrec_cli.cli.command import Verbosity
from rbmrec_cli.cli.output import Output
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.jobs.options import ModelChoice
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.options import declared
from rbmrec_cli.readers.options import LogOptions
from rbmrec_cli.recommend.options import FileOptions, Filters

PAGE = Path(__file__).with_suffix(".md")
_HEAD = """\
# Commands

`python docs/commands.py` generates this page, from what `--help` shows. Flags that several
commands share stand once, [at the end](#shared-flags). [Scripting](scripting.md) has the rules that
all commands follow, and their JSON fields.
"""
_SHARED = {  # a heading for each, and its flags that not every taker has
    "Training": (Settings, {"refit"}),
    "Reading": (LogOptions, set()),
    "Model": (ModelChoice, set()),
    "Filters": (Filters, set()),
    "Item files": (FileOptions, set()),
    "Device": (ComputeOptions, set()),
    "Output": (Output, set()),
    "Verbosity": (Verbosity, set()),
}


def page() -> str:
    shared: dict[str, list[Any]] = {}
    sections = [*_sections(["rbmrec"], typer.main.get_command(app), shared)]
    groups = [f"### {name}\n\n{_table(shared[name])}" for name in _SHARED]
    return "\n".join([_HEAD, *sections, "## Shared flags\n", *groups])


def _sections(words: list[str], command: Any, shared: dict[str, list[Any]]) -> Iterator[str]:
    own = {it.name: it for it in command.params if not it.hidden}
    links = []
    for name, (group, optional) in _SHARED.items():
        options = [it for it in declared(group).values() if it.flag and it.name not in optional]
        if all(it.name in own and own[it.name].help == it.description for it in options):
            shared[name] = [own.pop(it.name) for it in options]
            links.append(f"[{name.lower()}](#{name.lower().replace(' ', '-')})")
    about, _, examples = inspect.cleandoc(command.help).partition("\b\nExamples:\n")
    parts = [f"## {' '.join(words[1:]) or 'rbmrec'}\n", about.strip() + "\n"]
    parts.append(f"```text\n{dedent(examples)}\n```\n")
    parts += [_table([*own.values()])] * bool(own)
    parts += [f"Shared flags: {', '.join(links)}.\n"] * bool(links)
    yield "\n".join(parts)
    for name, below in getattr(command, "commands", {}).items():
        yield from _sections([*words, name], below, shared)


def _table(flags: list[Any]) -> str:
    context = typer.Context(typer.main.get_command(app))
    lines = []
    for it in flags:
        usage, meaning = it.get_help_record(context)
        cells = f"`{it.metavar if it.param_type_name == 'argument' else usage}`", meaning
        lines.append(" | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells))
    return "| Flag | Meaning |\n|---|---|\n" + "".join(f"| {line} |\n" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
