"""`rbmrec models`"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.command import group
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.plots import Plot
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs.options import ListModelsOptions, ModelChoice, PruneOptions
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.options import declared

if TYPE_CHECKING:
    from rbmrec_cli.jobs.models import Removal


def list_models(options: ListModelsOptions, plot: Plot, output: Output) -> None:
    """List the models, with their validation scores and the settings that differ.

    --plot draws the scores against each of those settings.

    \b
    Examples:
      rbmrec models list --data ml-1m --sort rmse
      rbmrec models list --plot sweep.png
    """
    from rbmrec_cli.jobs import models

    found, data, metric = models.list_models(options), options.data, options.sort
    if not found:
        terminal.note(f"There is no model{f' of {data}' if data else ''} yet. Run `rbmrec train`.")
    if runs := models.list_runs(data, terminal.note):
        terminal.note(f"Unfinished, for `train --resume` or `models rm`: {', '.join(runs)}")
    output.report({"models": found, "unfinished": runs}, lambda: _table(found, metric), found)
    if plot.plot:
        _plot_sweep(found, metric, plot)


def _plot_sweep(found: Sequence[Row], metric: str | None, plot: Plot) -> None:
    """Draw the models that share a split with the latest one that has scores."""
    scored = [it for it in found if not it.get("parent") and _metrics([it], metric)]
    if not scored:
        raise RbmrecError("--plot needs a model with validation scores. Run `rbmrec train`.")
    latest = max(scored, key=lambda it: it["finished"])
    drawn = [it for it in scored if it["fingerprint"] == latest["fingerprint"]]
    if len(drawn) < len(found):
        terminal.note(
            f"The picture has the {len(drawn):,} trained on the same split of {latest['data']} "
            f"as {latest['model']}, the latest. --data chooses another set."
        )
    plot.sweep(drawn, _differing(drawn), [metric] if metric else _metrics(drawn))


def _table(found: Sequence[Row], metric: str | None = None) -> Iterator[Any]:
    if not found:
        return
    metrics, sets = _metrics(found, metric), {it["data"] for it in found}
    differing = {data: _differing([it for it in found if it["data"] == data]) for data in sets}
    rows = (
        {
            "model": model["model"] + " *" * model["default"],
            "data": model["data"],
            **{
                name: None if model.get("parent") else model["metrics"].get(name)
                for name in metrics
            },
            "seconds": f"{model['seconds']:.1f}",
            "settings": terminal.settings(model["config"], differing[model["data"]]),
        }
        for model in found
    )
    legend = [
        terminal.better(metrics),
        "* its dataset's default" * any(it["default"] for it in found),
    ]
    columns = ["model", "data", *metrics, "seconds"] + ["settings"] * any(differing.values())
    yield terminal.table(rows, columns, "Scores on validation", " ".join(legend).strip())


def _metrics(found: Sequence[Row], first: str | None = None) -> list[str]:
    names = dict.fromkeys([first or "rmse", "rmse", "ndcg@10"])
    return [name for name in names if any(it["metrics"].get(name) is not None for it in found)]


def _differing(found: Sequence[Row]) -> list[str]:
    """The settings that flags have made differ. The rest follow from these."""
    configs = [model["config"] for model in found]
    given = {"preset"}.union(*(model["given"] for model in found))
    return [
        name
        for name in dict.fromkeys(name for config in configs for name in config)
        if name in given and any(config.get(name) != configs[0].get(name) for config in configs)
    ]


def show(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME", help="One or several.  [default: the dataset's default]"),
    ] = None,
    data: Annotated[str | None, typer.Option(metavar="NAME", help="The dataset.")] = None,
    *,
    plot: Plot,
    output: Output,
) -> None:
    """Describe a model: its settings, its epochs and its validation scores.

    Several models get a row each, and --plot draws their curves together.

    \b
    Examples:
      rbmrec models show best --plot curves.png
      rbmrec models show best classic --plot both.png
    """
    reports = [_report(it, data) for it in dict.fromkeys(names)] if names else [_report(None, data)]
    rows = reports if output.kind == "jsonl" else [*map(epochs.row, reports)]
    if len(reports) == 1:
        output.report(reports[0], lambda: _description(reports[0]), rows)
    else:
        output.report({"models": reports}, lambda: _table(reports), rows)
    plot.learning(*reports, differing=_differing(reports))


def _report(name: str | None, data: str | None) -> dict[str, Any]:
    from rbmrec_cli.jobs.models import open_model
    from rbmrec_cli.store.home import Home

    report = epochs.document(
        open_model(ModelChoice(model=name, data=data), terminal.note, lazy=True)
    )
    return report | {"default": report["model"] == Home().default_model(report["data"])}


def _description(report: Row) -> Iterator[Any]:
    """Of the settings, it leaves out those that have no flag, and those of absent RBMs."""
    from rbmrec_cli.model.members import KINDS

    config = report["config"]
    unread = {name for kind in KINDS.values() for name in kind.reads}
    unread -= {name for member in config["members"] for name in KINDS[member].reads}
    shown = [name for name, it in declared(Settings).items() if it.flag and name not in unread]
    settings = {name: terminal.setting(config[name]) for name in shown if name in config}
    yield terminal.facts(settings, "Settings", "`rbmrec train --help` explains them.")
    yield from epochs.tables(report)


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
