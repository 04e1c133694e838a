"""`rbmrec train`"""

import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.compute import Compute
from rbmrec_cli.cli.options import Data, load_dataset
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.plots import Plot
from rbmrec_cli.cli.settings import Settings
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.training.config import Config, flag

if TYPE_CHECKING:
    from rbmrec_cli.data.dataset import Dataset
    from rbmrec_cli.store.home import Home
    from rbmrec_cli.store.run_file import Run


@dataclass
class Naming:
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="[default: a new one]")
    ] = None
    force: Annotated[bool, typer.Option("--force", help="Replace a model of that name.")] = False
    no_default: Annotated[
        bool, typer.Option("--no-default", help="Do not make this the default model.")
    ] = False

    def check(self, home: "Home") -> None:
        from rbmrec_cli.store.models import BEST

        if self.name == BEST:
            raise UsageError(f"--model {BEST} means the best by validation. Choose another --name.")
        if self.name is not None and self.name in home.models and not self.force:
            raise RbmrecError(
                f"There is a model named {self.name!r} already. "
                "Choose another --name, or pass --force to replace it."
            )

    def run(self, home: "Home", dataset: "Dataset", config: Config) -> "Run":
        from rbmrec_cli.store.run_file import Run

        name = self.name or home.models.new_name(dataset.name)
        if name in home.runs:
            terminal.note(f"Starting {name} afresh, in place of its unfinished run.")
        default, given = not self.no_default, config.overridden()
        return Run(name, dataset.name, dataset.fingerprint, config, self.force, default, given)


def train(
    data: Data = None,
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
    if resume is not None and given:
        raise UsageError(f"--resume keeps the run's own settings. Leave out {flag(min(given))}.")
    with compute.backend(shared=True) as backend:
        from rbmrec_cli.cli.running import registered
        from rbmrec_cli.store.home import Home

        home = Home()
        if resume is None:
            naming.check(home)
            dataset = load_dataset(data)
            run = naming.run(home, dataset, config)
        else:
            dataset, run = _resumed(home, resume, data, naming)
        backend.check_same((run.fingerprint, run.config, len(run.checkpoint.epochs)))
        terminal.note(f"Training {run.name} on {backend.device}")
        stored = registered(home, dataset, run, backend)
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


def _resumed(home: "Home", name: str, data: str | None, naming: Naming) -> tuple["Dataset", "Run"]:
    from dataclasses import replace

    from rbmrec_cli.store.run_file import read_run

    if name not in home.runs and name in home.models:
        raise RbmrecError(f"{name} has finished, so there is nothing to resume. Use it as --model.")
    run = read_run(home.runs.open(name))
    if naming.name not in (None, name) or data not in (None, run.data):
        raise UsageError("--resume keeps the run's own name and data. Leave out --name and --data.")
    run = replace(
        run, force=run.force or naming.force, default=run.default and not naming.no_default
    )
    dataset = load_dataset(run.data)
    if dataset.fingerprint != run.fingerprint:
        raise RbmrecError(
            f"{run.data} has been prepared differently since {name} began, so it cannot go on. "
            "Start again with `rbmrec train`."
        )
    terminal.note(f"Resuming after epoch {len(run.checkpoint.epochs)}.")
    return dataset, run
