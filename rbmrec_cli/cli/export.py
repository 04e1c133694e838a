"""`rbmrec export`"""

from functools import partial
from pathlib import Path

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.output import Formatting, Output
from rbmrec_cli.errors import UsageError
from rbmrec_cli.jobs.options import ExportOptions
from rbmrec_cli.options import option


class Destination(Formatting):
    out: Path | None = option(
        None, "A .csv, .json, .jsonl or .parquet file, or a folder.", metavar="PATH"
    )


def export(options: ExportOptions, destination: Destination) -> None:
    """Write the learned features of each user or item, or a dataset's split.

    \b
    Examples:
      rbmrec export items --out items.csv
      rbmrec export users --layer 2 --out users.parquet
      rbmrec export split --out split
    """
    if options.what == "split":
        _split(options, destination)
    else:
        _activations(options, Output.parse(destination.given()))


def _split(options: ExportOptions, destination: Destination) -> None:
    from rbmrec_cli.jobs.export import split_files

    if destination.out is None:
        raise UsageError("A split is several files. Add --out FOLDER.")
    summary = Output.parse(destination.given(Formatting))
    data, tables = split_files(options, destination.out)
    outputs = [Output.parse({"out": path, "raw": destination.raw}) for path in tables]
    with terminal.progress("Exporting"):
        for output, table in zip(outputs, tables.values(), strict=True):
            output.stream({}, "", dict.fromkeys(table.columns, object), table.blocks())
    files = [{"file": str(path), "rows": table.entries.size} for path, table in tables.items()]
    summary.report({"data": data, "files": files}, lambda: [terminal.table(files)], files)


def _activations(options: ExportOptions, output: Output) -> None:
    from rbmrec_cli.jobs.export import activations

    if output.for_people:
        raise UsageError("Features are too many for a table. Add --out FILE, or --format csv.")
    found = activations(options)
    blocks = found.blocks(partial(terminal.progress, shown=not output.on_screen))
    head = {"model": found.model.name, "layer": found.layer}
    output.stream(head, found.side, found.columns, blocks)
