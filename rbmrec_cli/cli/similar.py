"""`rbmrec similar`"""

from typing import Annotated

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.compute import Compute
from rbmrec_cli.cli.options import Filtering, Top, Which
from rbmrec_cli.cli.output import Output


def similar(
    item: Annotated[str, typer.Argument(metavar="TITLE|ID")],
    top: Top = 10,
    *,
    filtering: Filtering,
    which: Which,
    compute: Compute,
    output: Output,
) -> None:
    """List the items most like one item.

    \b
    Examples:
      rbmrec similar "Toy Story"
      rbmrec similar "alien (1979)" --year 1990- --top 5
    """
    from rbmrec_cli.recommender import Recommender

    filters, stored = filtering.filters(), which.load(compute, lazy=True)
    model = Recommender(stored, terminal.note)
    item_id, catalogue = model.item_id(item), stored.dataset.catalogue
    rows = [vars(found) for found in model.similar(item_id, top=top, filters=filters)]
    if len(rows) < top:
        terminal.note(f"Fewer than {top:,} items qualify: only {len(rows):,}.")
    title = catalogue.label(catalogue.ids.find([item_id])[0])
    output.stream(
        {"model": stored.name, "item": item_id, "title": title},
        "similar",
        {"rank": int, "item": str, "title": str, "score": float},
        [rows],
        lambda rows: terminal.table(rows, title=f"Like {title}"),
    )
