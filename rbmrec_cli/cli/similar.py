"""`rbmrec similar`"""

from typing import Annotated

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.listing import counting
from rbmrec_cli.cli.options import FilterFlags, ModelChoice, Top
from rbmrec_cli.cli.output import Output
from rbmrec_cli.errors import UsageError
from rbmrec_cli.jobs.compute import ComputeOptions

_COLUMNS = {"rank": int, "item": str, "title": str, "score": float}


def similar(
    item: Annotated[list[str] | None, typer.Argument(metavar="TITLE|ID...")] = None,
    everything: Annotated[bool, typer.Option("--all", help="A list for every item.")] = False,
    top: Top = 10,
    *,
    filtering: FilterFlags,
    which: ModelChoice,
    compute: ComputeOptions,
    output: Output,
) -> None:
    """List the items most like one item, or like each of several.

    \b
    Examples:
      rbmrec similar "Toy Story"
      rbmrec similar "alien (1979)" "Heat (1995)" --year 1990- --top 5
      rbmrec similar --all --out neighbours.parquet
    """
    from rbmrec_cli.recommender import Recommender

    if everything == bool(item):
        raise UsageError("Give either the titles or ids of some items, or --all.")
    model = Recommender(which.load(compute, lazy=True), terminal.note)
    filters, ids = filtering.filters(model), [model.item_id(text) for text in item or ()]
    head = {"model": model.name}
    if len(ids) == 1:
        head |= {"item": ids[0], "title": model.title(ids[0])}
    columns = _COLUMNS if len(ids) == 1 else {"source": str, **_COLUMNS}
    ids = list(dict.fromkeys(ids))
    blocks = model.similar_many(ids or None, top=top, filters=filters)
    count = len(ids or model.stored.dataset.catalogue)
    counted = counting(blocks, count, "items", top, bar=everything and not output.on_screen)
    output.stream(
        head,
        "similar",
        columns,
        ([{name: getattr(it, name) for name in columns} for it in block] for block in counted),
        lambda rows: terminal.table(rows, title=f"Like {head['title']}" if "title" in head else ""),
    )
