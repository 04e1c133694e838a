"""Rewrite commands.md from each command's `--help`. Run: python docs/commands.py"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from typer.testing import CliRunner

from rbmrec_cli.cli.app import app

PAGE = Path(__file__).with_suffix(".md")
_HEAD = """\
# Commands

`python docs/commands.py` generates this page from `--help`. [Scripting](scripting.md) has the
rules that all commands share, and their JSON fields.
"""


def page() -> str:
    return "\n".join([_HEAD, *_sections([], typer.main.get_command(app))])


def _sections(words: list[str], command: Any) -> Iterator[str]:
    text = (
        CliRunner().invoke(app, [*words, "--help"], prog_name="rbmrec", terminal_width=100).stdout
    )
    yield f"## {' '.join(words) or 'rbmrec'}\n\n```text\n{text}```\n"
    for name, below in getattr(command, "commands", {}).items():
        yield from _sections([*words, name], below)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
