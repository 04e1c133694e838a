"""`rbmrec train`"""

import shlex

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.compute import set_up_training
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.plots import Plot
from rbmrec_cli.jobs.compute import is_follower
from rbmrec_cli.jobs.options import TrainOptions


def train(options: TrainOptions, plot: Plot, output: Output) -> None:
    """Train a model by contrastive divergence, and register it.

    A model is a blend of the RBMs that suit the data. --members trains one alone.

    \b
      users   predicts ratings from a user's row of ratings
      items   predicts ratings from an item's column
      choice  ranks items by what a user has chosen at all
      next    ranks items by what a user has chosen last

    \b
    Examples:
      rbmrec train
      rbmrec train --hidden 100 --k 10 --epochs 10
      rbmrec train --preset binary --name classic --plot curves.png
    """
    set_up_training()
    terminal.state.quiet |= is_follower()
    from rbmrec_cli.jobs import train as job
    from rbmrec_cli.store.home import Home

    with epochs.shown(with_members=True) as callbacks:
        stored = job.train(options, callbacks, terminal.progress, shared=True)
    if is_follower():
        return
    report = {**epochs.document(stored), "path": str(Home().models.path(stored.name))}
    rows = None if output.kind == "jsonl" else [epochs.row(report)]
    output.report(report, lambda: epochs.tables(report), rows)
    plot.learning(report)
    is_default = stored.summary["default"] and options.data is None
    model = "" if is_default else f" --model {shlex.quote(stored.name)}"
    step = f"recommend{model} --user {shlex.quote(stored.dataset.example_user)}"
    testable = stored.dataset.split_sizes()["test"] and not stored.config["refit"]
    terminal.note(f"Next: rbmrec {step}" + (f", or rbmrec eval{model}" if testable else ""))
