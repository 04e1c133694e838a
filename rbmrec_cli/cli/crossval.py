"""`rbmrec crossval`"""

from typing import Annotated, Any

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.judging import Ranking, headline_metrics
from rbmrec_cli.cli.options import Data, load_dataset
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.training.config import Config


def crossval(
    data: Data = None,
    folds: Annotated[
        int, typer.Option(metavar="K", help="Random folds; under --split time, rolling windows.")
    ] = 5,
    seeds: Annotated[
        int, typer.Option(metavar="N", help="Do it all this many times, from --seed up.")
    ] = 1,
    baselines: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Score these on the same folds, such as bias,ease."),
    ] = None,
    *,
    ranking: Ranking,
    settings: Settings,
    compute: ComputeOptions,
    output: Output,
) -> None:
    """Train and score on each of several folds. It registers nothing.

    \b
    Examples:
      rbmrec crossval --baselines bias,ease
      rbmrec crossval --folds 10 --seeds 3 --preset fast --out folds.csv
    """
    from rbmrec_cli.jobs import crossval as workflow

    document = workflow.crossval(
        load_dataset(data),
        Config.of(**settings.given()),
        compute.compute(terminal.progress),
        folds=folds,
        seeds=seeds,
        baselines=",".join(baselines) if baselines else None,
        **ranking.given(),
        note=terminal.note,
        progress=terminal.progress,
    ).document
    output.report(document, lambda: [_table(document)], document["folds"])


def _table(document: Row) -> Any:
    summary = document["summary"]
    shown = headline_metrics(document["top"], [row["mean"] for row in summary])
    rows = [
        {"method": row["name"]} | {it: _spread(row["mean"][it], row["sd"][it]) for it in shown}
        for row in summary
    ]
    runs = len(document["folds"]) // len(summary)
    kind = "rolling windows" if document["method"] == "rolling" else "folds"
    return terminal.table(rows, title=f"{document['data']}: mean ± sd over {runs} {kind}")


def _spread(mean: float | None, sd: float | None) -> str | None:
    return None if mean is None else f"{terminal.cell(mean)} ± {terminal.cell(sd)}"
