"""`rbmrec tune`"""

from collections.abc import Iterator
from typing import Any

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.command import require_extra
from rbmrec_cli.cli.compute import set_up_training
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.jobs.options import TuneOptions


def tune(options: TuneOptions, output: Output) -> None:
    """Search the settings on validation, and register the best model.

    It varies the hidden units, the batch size, the learning rates, the decays and the dropout. A
    setting that is given stays as it is.

    \b
    Examples:
      rbmrec tune --trials 30
      rbmrec tune --metric ndcg --hidden 200 --storage study.log
    """
    require_extra("`rbmrec tune`", "tune", "optuna")
    set_up_training()
    from rbmrec_cli.jobs import tune as job

    with epochs.shown() as callbacks:
        document, searched = job.tune(options, callbacks, terminal.progress)
    output.report(document, lambda: _tables(document, searched), document["trials"])


def _tables(document: Row, searched: list[str]) -> Iterator[Any]:
    from rbmrec_cli.jobs.tune import as_text

    rows = (
        {"trial": it["trial"], document["metric"]: it["value"] or it["state"]}
        | {name.replace("_", "\n"): as_text(it["settings"].get(name, "-")) for name in searched}
        for it in document["trials"]
    )
    yield terminal.table(rows, legend=f"On validation. {terminal.better([document['metric']])}")
    yield terminal.facts({"model": document["model"], "best trial": document["best_trial"]})
    yield terminal.line(document["command"])
