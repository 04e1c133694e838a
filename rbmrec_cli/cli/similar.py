"""`rbmrec similar`"""

from functools import partial
from itertools import chain
from typing import Any

from rbmrec_cli.cli.listing import (
    counting,
    open_recommender,
    readable_title,
    titled_table,
    with_files_read,
)
from rbmrec_cli.cli.output import Output
from rbmrec_cli.errors import UsageError
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.jobs.options import ModelChoice
from rbmrec_cli.options import option
from rbmrec_cli.recommend.options import FileOptions, Filters, TopOptions

_NEIGHBOUR_COLUMNS = {"rank": int, "item": str, "title": str, "score": float}


class SimilarFlags(TopOptions):
    items: Any = option((), "The items.", argument=True, repeat=True, metavar="TITLE|ID...")
    everything: bool = option(False, "A list for every item.", flag="--all", keyword=False)

    def validate(self) -> None:
        if self.everything == bool(self.items):
            raise UsageError("Give either the titles or ids of some items, or --all.")


def similar(
    options: SimilarFlags,
    filters: Filters,
    files: FileOptions,
    choice: ModelChoice,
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
    model = open_recommender(choice, compute)
    filters = with_files_read(filters, model, files, partial(model.check_items, options.items))
    ids = [model.item_id(text) for text in options.items]
    head = {"model": model.name}
    if len(ids) == 1:
        head |= {"item": ids[0], "title": model.title(ids[0])}
    columns = _NEIGHBOUR_COLUMNS if len(ids) == 1 else {"source": str, **_NEIGHBOUR_COLUMNS}
    ids = list(dict.fromkeys(ids))
    blocks = model.similar_many(ids or None, **options.given(TopOptions), filters=filters)
    if reason := (first := next(blocks)).reason:
        head["reason"] = reason
    count = len(ids or model.stored.dataset.catalogue)
    counted = counting(
        chain([first], blocks),
        count,
        "items",
        options,
        bar=options.everything and not output.on_screen,
    )
    output.stream(
        head,
        "similar",
        columns,
        ([{name: getattr(it, name) for name in columns} for it in block] for block in counted),
        partial(
            titled_table,
            title=f"Like {readable_title(head['title'])}" if "title" in head else "",
            legend="score: how alike the items are, from -1 to 1.",
        ),
    )
