"""`rbmrec datasets`"""

from typing import Annotated

import typer

from rbmrec_cli.cli import preparing, terminal
from rbmrec_cli.cli.command import group
from rbmrec_cli.cli.output import Output
from rbmrec_cli.errors import ignore


def list_datasets(output: Output) -> None:
    """List the prepared datasets.

    \b
    Examples:
      rbmrec datasets list --json
    """
    from rbmrec_cli.jobs import datasets
    from rbmrec_cli.store.home import Home

    found = datasets.list_datasets(Home(), terminal.note)
    if not found:
        terminal.note("There is no dataset yet. Run `rbmrec fetch ml-1m` or `rbmrec prepare FILE`.")
    rows = [
        {**row, "mean rating": row["mean_rating"], "size": terminal.size(row["bytes"])}
        for row in found
    ]
    columns = ["data", "users", "items", "ratings", "mean rating", "dated", "size", "default"]
    output.report({"datasets": found}, lambda: [terminal.table(rows, columns)] * bool(rows), found)


def show(
    output: Output,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="[default: the last one prepared]")
    ] = None,
) -> None:
    """Describe a dataset: its size, scale and split, and what was dropped.

    \b
    Examples:
      rbmrec datasets show ml-1m
    """
    from rbmrec_cli.store.home import Home

    preparing.describe(Home().dataset(name, terminal.note if name is None else ignore), output)


def rm(name: Annotated[str, typer.Argument(metavar="NAME")], output: Output) -> None:
    """Remove a dataset. Its models go on working, and a downloaded archive stays.

    \b
    Examples:
      rbmrec datasets rm ml-100k
    """
    from rbmrec_cli.jobs import datasets
    from rbmrec_cli.store.home import Home

    freed = datasets.remove(Home(), name, terminal.note)
    message = f"Removed {terminal.printable(name)}, freeing {terminal.size(freed)}."
    output.report({"removed": name, "freed_bytes": freed}, lambda: [message])


app = group(
    """List, show or remove prepared datasets.

    \b
    Examples:
      rbmrec datasets
      rbmrec datasets show ml-1m
      rbmrec datasets rm ml-100k
    """,
    list_datasets,
    show=show,
    rm=rm,
)
