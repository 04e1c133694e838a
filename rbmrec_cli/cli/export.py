"""`rbmrec export`"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.options import ModelChoice, load_dataset
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.files import check_writable
from rbmrec_cli.jobs.compute import ComputeOptions


@dataclass
class Destination(Output):
    """The flags of `Output`, unchecked until it is known whether `--out` is a file or a folder."""

    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A .csv, .json, .jsonl or .parquet file, or a folder."),
    ] = None

    def __post_init__(self) -> None:
        pass


def export(
    what: Annotated[
        Literal["users", "items", "split"], typer.Argument(metavar="users|items|split")
    ],
    layer: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="1, or higher with a --stack.  [default: the top]"),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the files of a split.")] = False,
    *,
    choice: ModelChoice,
    compute: ComputeOptions,
    destination: Destination,
) -> None:
    """Write the learned features of each user or item, or a dataset's split.

    \b
    Examples:
      rbmrec export items --out items.csv
      rbmrec export users --layer 2 --out users.parquet
      rbmrec export split --out split
    """
    if what == "split":
        if layer:
            raise UsageError("--layer is for the features of users and items. Leave it out.")
        _split(choice, destination, force)
    elif force:
        raise UsageError("--force is for `export split`. Leave it out.")
    else:
        _features(what, layer, choice, compute, Output(**vars(destination)))


def _split(choice: ModelChoice, destination: Destination, force: bool) -> None:
    from rbmrec_cli.jobs.export import split_tables

    if (folder := destination.out) is None:
        raise UsageError("A split is several files. Add --out FOLDER.")
    summary = Output(destination.format, destination.as_json)
    dataset = load_dataset(choice.data) if choice.model is None else choice.load().split_dataset()
    tables = {folder / f"{name}.csv": table for name, table in split_tables(dataset).items()}
    if not force and (taken := next(filter(Path.exists, tables), None)):
        raise RbmrecError(f"{taken} exists. Choose another --out, or pass --force to replace it.")
    check_writable(folder, create=True)
    outputs = [Output(out=path, raw=destination.raw) for path in tables]
    with terminal.progress("Exporting"):
        for output, table in zip(outputs, tables.values(), strict=True):
            output.stream({}, "", dict.fromkeys(table.columns, object), table.blocks())
    files = [{"file": str(path), "rows": table.entries.size} for path, table in tables.items()]
    summary.report({"data": dataset.name, "files": files}, lambda: [terminal.table(files)], files)


def _features(
    side: str, layer: int | None, choice: ModelChoice, compute: ComputeOptions, output: Output
) -> None:
    import numpy as np

    from rbmrec_cli.model.scorer import blocks

    if output.for_people:
        raise UsageError("Features are too many for a table. Add --out FILE, or --format csv.")
    stored = choice.load(compute)
    dataset, layers = stored.dataset, 1 + len(stored.model.stacks.get(side, ()))
    depth = layer or layers
    if depth > layers:
        raise RbmrecError(
            f"{stored.name} has no layer {depth}: its top one is {layers}. "
            "Lower --layer, or train with --stack."
        )
    ids, key = (dataset.users, "user") if side == "users" else (dataset.catalogue.ids, "item")
    width = stored.scorer.activations(dataset.ratings, side, np.arange(1), depth).shape[1]
    names = [f"h{unit + 1}" for unit in range(width)]
    terminal.note(f"Layer {depth} of {layers}: {width:,} features for each of {len(ids):,} {side}.")

    def rows() -> Iterator[list[Row]]:
        with terminal.progress("Exporting", shown=not output.on_screen) as update:
            for block in blocks(len(ids), 1):
                values = stored.scorer.activations(dataset.ratings, side, block, depth)
                yield [
                    {key: ids[index], **dict(zip(names, own, strict=True))}
                    for index, own in zip(
                        block, values.astype(float).round(6).tolist(), strict=True
                    )
                ]
                update(block[-1] + 1, len(ids))

    head = {"model": stored.name, "layer": depth}
    output.stream(head, side, {key: str, **dict.fromkeys(names, float)}, rows())
