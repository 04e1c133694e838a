"""Notes, errors, progress and tables. Users' text is never obeyed as markup or as an escape."""

import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

Row = Mapping[str, Any]
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_PIPE_WIDTH = 10_000  # nothing is folded when the reader is a program
_FIGURE = re.compile(r"[-+]?\d[\d.,]*( ?\S{1,2})?( .*\d.*)?|-")


@dataclass
class State:
    quiet: bool = False


state = State()


def printable(text: str) -> str:
    """`text` with its control characters spelled out."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def note(message: str) -> None:
    if not state.quiet:
        _tell(message)


def error(message: str) -> None:
    _tell(f"Error: {message}")


def _tell(message: str) -> None:
    lines = [*map(printable, message.split("\n"))]
    if sys.stderr.isatty() and ": rbmrec " not in message:  # a command to copy stays on one line
        width = shutil.get_terminal_size().columns
        lines = [fill(it, width, break_long_words=False, break_on_hyphens=False) for it in lines]
    print("\n".join(lines), file=sys.stderr, flush=True)


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    class PipeConsole(Console):
        def on_broken_pipe(self) -> None:  # Rich would exit 1
            raise BrokenPipeError

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPE_WIDTH
    return PipeConsole(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def shows_progress() -> bool:
    return sys.stderr.isatty() and not state.quiet and os.environ.get("TERM") != "dumb"


@contextmanager
def progress(label: str, *, shown: bool = True) -> Iterator[Callable[[float, float | None], None]]:
    """Yield `update(done, total)` for a bar on a terminal. It pulses until a total is given."""
    if not (shown and shows_progress()):
        yield lambda done, total: None
        return
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(printable(label)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def table(
    rows: Iterable[Row], columns: Sequence[str] | None = None, title: str = "", legend: str = ""
) -> "Table":
    """A table in which figures align right and stay whole, and other text folds to fit.

    The `legend` is one line below it, which says how to read it.
    """
    from rich import box
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    columns = columns or list(dict.fromkeys(name for row in rows for name in row))
    cells = [[cell(row.get(name)) for name in columns] for row in rows]
    result = Table(
        title=Text(printable(title), "bold") if title else None,
        title_justify="left",
        caption=Text(printable(legend), "dim", overflow="ignore", no_wrap=True) if legend else None,
        caption_justify="left",
        min_width=len(title) or None,
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0),
    )
    for index, name in enumerate(columns):
        figures = name != "title" and all(_FIGURE.fullmatch(row[index] or "-") for row in cells)
        justify: Any = "right" if figures else "left"
        result.add_column(
            Text("\n".join(map(printable, name.split("\n")))),
            justify=justify,
            overflow="fold",
            no_wrap=figures,
        )
    for row in cells:
        result.add_row(*map(Text, row))
    return result


def better(metrics: Iterable[str]) -> str:
    """A legend that says which way some metrics are better. Of many it names the first and last."""
    from rbmrec_cli.evaluation.metrics import as_loss, is_judged

    ways: dict[str, list[str]] = {"lower": [], "higher": []}
    for name in filter(is_judged, dict.fromkeys(it.partition("@")[0] for it in metrics)):
        ways["lower" if as_loss(name, 1) > 0 else "higher"].append(name)
    said = [
        f"{way} for " + (f"{names[0]} to {names[-1]}" if len(names) > 2 else " and ".join(names))
        for way, names in ways.items()
        if names
    ]
    return (
        (", ".join(said).replace(" for ", " is better for ", 1) + ".").capitalize() if said else ""
    )


def facts(pairs: Row, title: str = "", legend: str = "") -> "Table":
    """A table of names and their values."""
    rows = [{"name": name, "value": value} for name, value in pairs.items()]
    result = table(rows, title=title, legend=legend)
    result.show_header = False
    return result


def settings(config: Row, names: Iterable[str]) -> str:
    """Some settings as NAME=VALUE, less those that say nothing."""
    shown = [name for name in names if config.get(name) not in (None, [], "default")]
    return " ".join(f"{name}={setting(config[name])}" for name in shown)


def setting(value: Any) -> str:
    """A setting's value, as its flag takes it."""
    if isinstance(value, list):
        return ",".join(map(str, value)) or "-"
    return f"{value:g}" if isinstance(value, float) else cell(value).replace(",", "")


def line(text: str) -> Any:
    """Text that is never folded, so that it can be copied."""
    from rich.segment import Segment, Segments

    return Segments([Segment(printable(text)), Segment.line()])


def moment(seconds: float) -> str:
    """Unix seconds as the local date and time."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def size(count: float) -> str:
    """A number of bytes, for people."""
    from rich.filesize import decimal

    return decimal(int(count))
