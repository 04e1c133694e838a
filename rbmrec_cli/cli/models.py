"""`rbmrec models`"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.command import group
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.plots import Plot
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.jobs.options import ListModelsOptions, ModelChoice, PruneOptions

if TYPE_CHECKING:
    from rbmrec_cli.jobs.models import Removal


def list_models(options: ListModelsOptions, output: Output) -> None:
    """List the models, with their validation scores and the settings that differ.

    \b
    Examples:
      rbmrec models list --data ml-1m --sort rmse
    """
    from rbmrec_cli.jobs import models

    found, data, metric = models.list_models(options), options.data, options.sort
    if not found:
        terminal.note(f"There is no model{f' of {data}' if data else ''} yet. Run `rbmrec train`.")
    if runs := models.list_runs(data, terminal.note):
        terminal.note(f"Unfinished, for `train --resume` or `models rm`: {', '.join(runs)}")
    output.report({"models": found, "unfinished": runs}, lambda: _table(found, metric), found)


def _table(found: Sequence[Row], metric: str | None) -> Iterator[Any]:
    if not found:
        return
    configs = [model["config"] for model in found]
    given = {"preset"}.union(*(model["given"] for model in found))  # the rest follow from these
    differing = [
        name
        for name in dict.fromkeys(name for config in configs for name in config)
        if name in given and any(config.get(name) != configs[0].get(name) for config in configs)
    ]
    metrics = dict.fromkeys([metric or "rmse", "rmse", "ndcg@10"])
    yield terminal.table(
        {
            "model": model["model"] + " *" * model["default"],
            "data": model["data"],
            **{name: model["metrics"].get(name) for name in metrics},
            "seconds": f"{model['seconds']:.1f}",
            **({"settings": _settings(model["config"], differing)} if differing else {}),
        }
        for model in found
    )
    if any(model["default"] for model in found):
        yield "* its dataset's default"


def _settings(config: Row, names: Sequence[str]) -> str:
    shown = [name for name in names if config.get(name) not in (None, [], "default")]
    return " ".join(f"{name}={_text(config[name])}" for name in shown)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value)) or "-"
    return f"{value:g}" if isinstance(value, float) else terminal.cell(value).replace(",", "")


def show(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="[default: the dataset's default]")
    ] = None,
    data: Annotated[str | None, typer.Option(metavar="NAME", help="The dataset.")] = None,
    *,
    plot: Plot,
    output: Output,
) -> None:
    """Describe a model: its settings, its epochs and its validation scores.

    \b
    Examples:
      rbmrec models show best --plot curves.png
    """
    from rbmrec_cli.jobs.models import open_model
    from rbmrec_cli.store.home import Home

    choice = ModelChoice(model=name, data=data)
    report = epochs.document(open_model(choice, terminal.note, lazy=True))
    report["default"] = report["model"] == Home().default_model(report["data"])

    def tables() -> Iterator[Any]:
        yield terminal.facts({name: _text(it) for name, it in report["config"].items()}, "Settings")
        yield from epochs.tables(report)

    output.report(report, tables, None if output.kind == "jsonl" else [epochs.row(report)])
    plot.learning(report)


def use(name: Annotated[str, typer.Argument(metavar="NAME")], output: Output) -> None:
    """Make a model its dataset's default. A running server follows.

    \b
    Examples:
      rbmrec models use best
    """
    from rbmrec_cli.jobs import models

    info = models.use(name, terminal.note)
    message = terminal.printable(f"{info.model} is now the default model of {info.data}.")
    output.report({"model": info.model, "data": info.data}, lambda: [message])


def rm(names: Annotated[list[str], typer.Argument(metavar="NAME")], output: Output) -> None:
    """Remove models, or unfinished runs.

    Where both have the name, the run alone goes.

    \b
    Examples:
      rbmrec models rm classic
    """
    from rbmrec_cli.jobs import models

    _report_removal(models.remove(names, terminal.note), output, "Removed")


def prune(options: PruneOptions, output: Output) -> None:
    """Remove a dataset's models, but for the default, the best and the latest.

    It keeps the N best by validation of those trained on the newest split, and the N latest of the
    rest. The dataset loses nothing.

    \b
    Examples:
      rbmrec models prune --keep 3
    """
    from rbmrec_cli.jobs import models

    _report_removal(models.prune(options), output, "Would remove" if options.dry_run else "Removed")


def _report_removal(removal: "Removal", output: Output, verb: str) -> None:
    names, freed = removal
    listed = terminal.printable(", ".join(names)) or "nothing"
    message = f"{verb} {listed}, freeing {terminal.size(freed)}."
    output.report({"removed": names, "freed_bytes": freed}, lambda: [message])


app = group(
    """List, show, choose or remove trained models.

    \b
    Examples:
      rbmrec models list --sort rmse
      rbmrec models show best
      rbmrec models prune --keep 3
    """,
    list_models,
    show=show,
    use=use,
    rm=rm,
    prune=prune,
)
