"""`rbmrec models`"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.command import group
from rbmrec_cli.cli.options import Which, metric_named
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.plots import Plot
from rbmrec_cli.cli.terminal import Row

if TYPE_CHECKING:
    from rbmrec_cli.store.models import Entry

OfData = Annotated[
    str | None, typer.Option("--data", metavar="NAME", help="Only the models of this dataset.")
]


def list_models(
    data: OfData = None,
    sort: Annotated[
        str | None,
        typer.Option(metavar="METRIC", help="Best first, by validation.  [default: latest first]"),
    ] = None,
    *,
    output: Output,
) -> None:
    """List the models, with their validation scores and the settings that differ.

    \b
    Examples:
      rbmrec models list --data ml-1m --sort rmse
    """
    from rbmrec_cli.store.home import Home

    home, metric = Home(), metric_named(sort)
    entries = home.models.entries(data, terminal.note)
    defaults = {entry.data: entry.model for entry in reversed(entries) if entry.summary["default"]}
    if metric:
        entries.sort(key=lambda entry: entry.loss(metric))
        if len({entry.fingerprint for entry in entries}) > 1:
            terminal.note("These models are of different splits: compare only those of one.")
        elif len({entry.summary["config"]["valid_users"] for entry in entries}) > 1:
            terminal.note("Their --valid-users differ, so close scores may be in the wrong order.")
    if not entries:
        terminal.note(f"There is no model{f' of {data}' if data else ''} yet. Run `rbmrec train`.")
    runs = [f.path.stem for f in home.runs.files(terminal.note) if data in (None, f.header["data"])]
    if runs:
        terminal.note(f"Unfinished, for `train --resume` or `models rm`: {', '.join(runs)}")
    found = [
        {"model": entry.model, "data": entry.data, **entry.summary}
        | {"default": defaults.get(entry.data) == entry.model}
        | {"fingerprint": entry.fingerprint, "bytes": entry.bytes}
        for entry in entries
    ]
    output.report({"models": found, "unfinished": runs}, lambda: _table(found, metric), found)


def _table(found: Sequence[Row], metric: str | None) -> Iterator[Any]:
    if not found:
        return
    configs = [model["config"] for model in found]
    given = {"preset"}.union(*(model["given"] for model in found))  # the rest follow from these
    differing = [
        name
        for name, first in configs[0].items()
        if name in given and any(config[name] != first for config in configs)
    ]
    metrics = dict.fromkeys([metric or "rmse", "rmse", "ndcg@10"])
    yield terminal.table(
        {
            "model": model["model"] + " *" * model["default"],
            "data": model["data"],
            **{name: model["metrics"][name] for name in metrics},
            "seconds": f"{model['seconds']:.1f}",
            **({"settings": _settings(model["config"], differing)} if differing else {}),
        }
        for model in found
    )
    if any(model["default"] for model in found):
        yield "* its dataset's default"


def _settings(config: Row, names: Sequence[str]) -> str:
    shown = [name for name in names if config[name] not in (None, [], "default")]
    return " ".join(f"{name}={_text(config[name])}" for name in shown)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value)) or "-"
    return f"{value:g}" if isinstance(value, float) else terminal.cell(value).replace(",", "")


def show(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="[default: the dataset's latest]")
    ] = None,
    *,
    plot: Plot,
    output: Output,
) -> None:
    """Describe a model: its settings, its epochs and its validation scores.

    \b
    Examples:
      rbmrec models show best --plot curves.png
    """
    report = epochs.document(Which(name).load(lazy=True))

    def tables() -> Iterator[Any]:
        yield terminal.facts({name: _text(it) for name, it in report["config"].items()}, "Settings")
        yield from epochs.tables(report)

    output.report(report, tables, None if output.kind == "jsonl" else [epochs.row(report)])
    plot.learning(report)


def rm(names: Annotated[list[str], typer.Argument(metavar="NAME")], output: Output) -> None:
    """Remove models, or unfinished runs.

    \b
    Examples:
      rbmrec models rm classic
    """
    from rbmrec_cli.store.home import Home

    home, names = Home(), list(dict.fromkeys(names))
    for name in names:
        if name not in home.runs:
            home.models.existing(name)
    folders = (home.models, home.runs)
    freed = sum(folder.remove(name) for name in names for folder in folders if name in folder)
    _report_removal(names, freed, output)


def prune(
    keep: Annotated[int, typer.Option(min=0, metavar="N", help="How many to keep of each split.")],
    data: OfData = None,
    sort: Annotated[
        str | None,
        typer.Option(metavar="METRIC", help="What makes a model best.  [default: rmse, else ndcg]"),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    *,
    output: Output,
) -> None:
    """Remove all but the best models, by validation, of each split.

    \b
    Examples:
      rbmrec models prune --keep 3
    """
    from rbmrec_cli.scoring.metrics import default_metric
    from rbmrec_cli.store.home import Home

    home, asked = Home(), metric_named(sort)
    splits: dict[tuple[str, str], list[Entry]] = {}
    for entry in home.models.entries(data, terminal.note):
        splits.setdefault((entry.data, entry.fingerprint), []).append(entry)
    doomed = []
    for rivals in splits.values():
        metric = asked or default_metric(entry.summary["metrics"] for entry in rivals)
        doomed += sorted(rivals, key=lambda entry: entry.loss(metric))[keep:]
    names = [entry.model for entry in doomed]
    if dry_run:
        freed = sum(entry.bytes for entry in doomed)
    else:
        freed = sum(map(home.models.remove, names)) + home.models.sweep() + home.runs.sweep()
    _report_removal(names, freed, output, "Would remove" if dry_run else "Removed")


def _report_removal(names: list[str], freed: int, output: Output, verb: str = "Removed") -> None:
    listed = terminal.printable(", ".join(names)) or "nothing"
    message = f"{verb} {listed}, freeing {terminal.size(freed)}."
    output.report({"removed": names, "freed_bytes": freed}, lambda: [message])


app = group(
    """List, show or remove trained models.

    \b
    Examples:
      rbmrec models list --sort rmse
      rbmrec models show best
      rbmrec models prune --keep 3
    """,
    list_models,
    show=show,
    rm=rm,
    prune=prune,
)
