"""`rbmrec baseline`"""

from typing import Annotated, Any

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.judging import Judging, headline_metrics
from rbmrec_cli.cli.options import Data, ModelChoice, load_dataset, whole_numbers
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.plots import Plot
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.jobs.compute import ComputeOptions


def baseline(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="METHOD",
            help="constant, user-mean, item-mean, bias, popular, mf, autoencoder, ease, item-knn, "
            "trending, transitions, favourites or content.  "
            "[default: the quick ones, and the current model]",
        ),
    ] = None,
    data: Data = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME|PATH", help="Add this model's row.")
    ] = None,
    *,
    judging: Judging,
    value: Annotated[
        float | None,
        typer.Option(metavar="STARS", help="Of constant.  [default: 3.5 in 5, else the mean]"),
    ] = None,
    factors: Annotated[
        str | None, typer.Option(metavar="LIST", help="Of mf, a row for each.  [default: 16]")
    ] = None,
    epochs: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Of mf and autoencoder.  [default: until validation stalls]"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Likewise.")] = 0,
    plot: Plot,
    compute: ComputeOptions,
    output: Output,
) -> None:
    """Score simpler methods by the evaluator that `eval` uses.

    \b
    Examples:
      rbmrec baseline
      rbmrec baseline bias ease mf --factors 1,3,5 --model best --plot scores.png
    """
    from rbmrec_cli.jobs import baseline as workflow
    from rbmrec_cli.jobs.holdout import check_current
    from rbmrec_cli.store.home import Home

    sizes, stored = whole_numbers(factors, "--factors"), None
    if model is not None:
        stored = ModelChoice(model, data if model == "best" else None).load(compute)
    if stored and data is None:
        check_current(stored, Home())
    dataset = stored.dataset if stored and data is None else load_dataset(data)
    if not stored and not names and (default := workflow.comparable_default(Home(), dataset)):
        stored = ModelChoice(default).load(compute)
    wants_gpu = not names or {"mf", "autoencoder", "ease"} & {*names}
    document = workflow.baseline(
        dataset,
        names,
        model=stored,
        **judging.given(),
        value=value,
        factors=sizes,
        epochs=epochs,
        seed=seed,
        device=(wants_gpu and compute.compute().gpu()) or "cpu",
        note=terminal.note,
        progress=terminal.progress,
    ).document
    results = document["results"]
    flat = [{name: row[name] for name in ("name", "metrics", "seconds")} for row in results]
    output.report(document, lambda: [_table(document)], flat)
    plot.comparison(document, document["top"][0])


def _table(document: Row) -> Any:
    rows = [
        {"method": result["name"], **result["metrics"], "seconds": f"{result['seconds']:.1f}"}
        for result in document["results"]
    ]
    columns = ["method", *headline_metrics(document["top"], rows), "seconds"]
    return terminal.table(rows, columns, "The {split} part of {data}".format(**document))
