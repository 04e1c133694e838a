"""`rbmrec export`"""

from collections.abc import Iterator
from typing import Annotated, Literal

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.compute import Compute
from rbmrec_cli.cli.options import Which
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import RbmrecError, UsageError


def export(
    side: Annotated[Literal["users", "items"], typer.Argument(metavar="users|items")],
    layer: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="1, or higher with a --stack.  [default: the top]"),
    ] = None,
    *,
    which: Which,
    compute: Compute,
    output: Output,
) -> None:
    """Write the learned features of each user or item.

    \b
    Examples:
      rbmrec export items --out items.csv
      rbmrec export users --layer 2 --out users.parquet
    """
    import numpy as np

    from rbmrec_cli.rbm.features import features
    from rbmrec_cli.scoring.scorer import blocks

    if output.kind == "table":
        raise UsageError("Features are too many for a table. Add --out FILE, or --format csv.")
    stored = which.load(compute)
    dataset, layers = stored.dataset, 1 + len(stored.model.stacks.get(side, ()))
    depth = layer or layers
    if depth > layers:
        raise RbmrecError(
            f"{stored.name} has no layer {depth}: its top one is {layers}. "
            "Lower --layer, or train with --stack."
        )
    ids, key = (dataset.users, "user") if side == "users" else (dataset.catalogue.ids, "item")
    width = features(stored.scorer, dataset.ratings, side, np.arange(1), depth).shape[1]
    names = [f"h{unit + 1}" for unit in range(width)]
    terminal.note(f"Layer {depth} of {layers}: {width:,} features for each of {len(ids):,} {side}.")

    def rows() -> Iterator[list[Row]]:
        with terminal.progress("Exporting", shown=not output.on_screen) as update:
            for block in blocks(len(ids), 1):
                values = features(stored.scorer, dataset.ratings, side, block, depth)
                yield [
                    {key: ids[index], **dict(zip(names, own, strict=True))}
                    for index, own in zip(
                        block, values.astype(float).round(6).tolist(), strict=True
                    )
                ]
                update(block[-1] + 1, len(ids))

    head = {"model": stored.name, "layer": depth}
    output.stream(head, side, {key: str, **dict.fromkeys(names, float)}, rows())
