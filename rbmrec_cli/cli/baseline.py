"""`rbmrec baseline`"""

import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.compute import Compute
from rbmrec_cli.cli.judging import Judging
from rbmrec_cli.cli.options import Data, Which, load_dataset, whole_numbers
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.plots import Plot
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError

if TYPE_CHECKING:
    from rbmrec_cli.data.dataset import Dataset

_MOST_FACTORS = 1000


def baseline(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="METHOD",
            help="constant, user-mean, item-mean, bias, popular, mf, autoencoder or ease.  "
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
    compute: Compute,
    output: Output,
) -> None:
    """Score simpler methods by the evaluator that `eval` uses.

    \b
    Examples:
      rbmrec baseline
      rbmrec baseline bias ease mf --factors 1,3,5 --model best --plot scores.png
    """
    from rbmrec_cli.baselines import methods

    sizes = whole_numbers(factors, "--factors") or methods.Options.factors
    if max(sizes) > _MOST_FACTORS:
        raise UsageError(f"--factors must be from 1 to {_MOST_FACTORS:,}, not {max(sizes):,}.")
    if value is not None and not math.isfinite(value):
        raise UsageError(f"--value must be a number, not {value}.")
    stored = (
        None if model is None else Which(model, data if model == "best" else None).load(compute)
    )
    dataset = stored.dataset if stored and data is None else load_dataset(data)
    if stored:
        judging.check(stored, None if data is None else dataset)
    elif not names and (current := _current_model(dataset)):
        stored = Which(current).load(compute)
    names = names or methods.quick(dataset) + ["mf"] * (factors is not None)
    device = compute.gpu() if {"mf", "autoencoder", "ease"} & {*names} else None
    options = methods.Options(value, sizes, epochs, seed, device or "cpu")
    fits = {name: methods.fit(name, dataset, judging.part, options) for name in names}
    evaluator, results = judging.evaluator(dataset, stored), []
    for name, rows in fits.items():
        with terminal.progress(f"Fitting {name}"):
            results += [
                _result(
                    it.name,
                    evaluator.evaluate(it.scorer, judging.top).metrics,
                    it.seconds,
                    it.settings,
                    it.curve,
                )
                for it in rows
            ]
    if stored:
        metrics = judging.scores(stored, evaluator).metrics
        results.append(_result(stored.name, metrics, stored.summary["seconds"], {}, []))
    document = {"data": dataset.name, "split": judging.split, "results": results}
    flat = [{name: row[name] for name in ("name", "metrics", "seconds")} for row in results]
    output.report(document, lambda: [_table(document, judging.top)], flat)
    plot.comparison(document, judging.top)


def _current_model(dataset: "Dataset") -> str | None:
    from rbmrec_cli.store.home import Home

    entry = Home().models.latest(dataset.name)
    if entry and entry.fingerprint == dataset.fingerprint and not entry.summary["config"]["refit"]:
        return entry.model
    return None


def _result(name: str, metrics: Row, seconds: float, settings: Row, curve: list[float]) -> Row:
    own = {"name": name, "metrics": metrics, "seconds": seconds}
    return own | {"settings": settings, "valid_rmse_by_epoch": curve}


def _table(document: Row, top: int) -> Any:
    rows = [
        {"method": result["name"], **result["metrics"], "seconds": f"{result['seconds']:.1f}"}
        for result in document["results"]
    ]
    shown = ["method", "rmse", "mse", "like_error", f"ndcg@{top}", f"recall@{top}", "seconds"]
    columns = [name for name in shown if any(row[name] is not None for row in rows)]
    return terminal.table(rows, columns, "The {split} part of {data}".format(**document))
