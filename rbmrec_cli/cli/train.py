"""`rbmrec train`"""

import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.compute import Compute
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.plots import Plot
from rbmrec_cli.cli.settings import Settings
from rbmrec_cli.training.config import Config

if TYPE_CHECKING:
    from rbmrec_cli.jobs import train as workflow
    from rbmrec_cli.store.home import Home


@dataclass
class Naming:
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="[default: a new one]")
    ] = None
    force: Annotated[bool, typer.Option("--force", help="Replace a model of that name.")] = False
    no_default: Annotated[
        bool, typer.Option("--no-default", help="Do not make this the default model.")
    ] = False

    def checked(self, home: "Home") -> "workflow.Naming":
        from rbmrec_cli.jobs import train as workflow

        naming = workflow.Naming(**vars(self))
        naming.check(home)
        return naming


def train(
    data: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|MODEL",
            help="The dataset, or a model for all its data.  [default: the last prepared]",
        ),
    ] = None,
    *,
    naming: Naming,
    settings: Settings,
    refit: Annotated[
        bool, typer.Option("--refit", help="End by learning from the test part too, for serving.")
    ] = False,
    resume: Annotated[
        str | None, typer.Option(metavar="NAME", help="Go on with an unfinished run.")
    ] = None,
    plot: Plot,
    compute: Compute,
    output: Output,
) -> None:
    """Train a model by contrastive divergence, and register it.

    \b
    Examples:
      rbmrec train
      rbmrec train --hidden 100 --k 10 --epochs 10
      rbmrec train --preset binary --name classic --plot curves.png
    """
    given = settings.given()
    if refit:
        given["refit"] = True
    config = Config.of(**given)
    compute.set_up_training(shared=True)
    from rbmrec_cli.cli import running
    from rbmrec_cli.jobs import train as workflow
    from rbmrec_cli.store.home import Home

    home, note = Home(), terminal.note
    if resume is None:
        named, dataset = naming.checked(home), home.dataset(data, note)
        run = workflow.new_run(home, dataset, config, named, note)
    else:
        workflow.check_nothing_set(given)
        named = workflow.Naming(**vars(naming))
        dataset, run = workflow.resumed_run(home, resume, data, named, note)
    with compute.backend(entries=dataset.ratings.size, shared=True) as backend:
        note(f"Training {run.name} on {backend.device}")
        with running.shown() as callbacks:
            stored = workflow.train_and_register(home, dataset, run, backend, callbacks)
    if backend.rank:
        return
    report = {**epochs.document(stored), "path": str(home.models.path(stored.name))}
    rows = None if output.kind == "jsonl" else [epochs.row(report)]
    output.report(report, lambda: epochs.tables(report), rows)
    plot.learning(report)
    model = "" if run.default and data is None else f" --model {shlex.quote(stored.name)}"
    step = f"recommend{model} --user {shlex.quote(dataset.users[0])}"
    testable = dataset.split_sizes()["test"] and not run.config.refit
    terminal.note(f"Next: rbmrec {step}" + (f", or rbmrec eval{model}" if testable else ""))
