"""`rbmrec datasets`"""

from contextlib import suppress
from typing import Annotated

import typer

from rbmrec_cli.cli import preparing, terminal
from rbmrec_cli.cli.command import group
from rbmrec_cli.cli.output import Output
from rbmrec_cli.errors import RbmrecError

_LISTED = ("users", "items", "ratings", "mean_rating", "splits", "dated", "fingerprint")


def list_datasets(output: Output) -> None:
    """List the prepared datasets.

    \b
    Examples:
      rbmrec datasets list --json
    """
    from rbmrec_cli.store.home import Home

    datasets, default = Home().datasets, None
    with suppress(RbmrecError):
        default = datasets.default()
    found = [
        {
            "data": file.path.stem,
            **{name: file.header[name] for name in _LISTED},
            "bytes": file.size,
            "default": file.path.stem == default,
        }
        for file in datasets.files(terminal.note)
    ]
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

    datasets = Home().datasets
    if name is None:
        name = datasets.default()
        terminal.note(f"Dataset: {name}")
    preparing.describe(datasets.load(name), output)


def rm(name: Annotated[str, typer.Argument(metavar="NAME")], output: Output) -> None:
    """Remove a dataset. Its models go on working, and a downloaded archive stays.

    \b
    Examples:
      rbmrec datasets rm ml-100k
    """
    from rbmrec_cli.store.home import Home

    datasets = Home().datasets
    with datasets.lock(name):
        freed = datasets.remove(name) + datasets.sweep()
        default = None
        with suppress(RbmrecError):
            default = datasets.default()
        if default == name and (others := list(datasets.files())):
            newest = max(others, key=lambda file: file.path.stat().st_mtime).path.stem
            datasets.make_default(newest)
            terminal.note(f"The default dataset is now {newest}.")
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
