"""`rbmrec update`"""

import shlex
from collections.abc import Iterator
from typing import Any

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.compute import set_up_training
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.jobs.options import ModelChoice, UpdateOptions


def update(choice: ModelChoice, options: UpdateOptions, output: Output) -> None:
    """Learn from new entries, users and items, and register a new model.

    The old model stays. Entries that it holds already are skipped, so exports may overlap. The
    files are read with the flags that `prepare` had, unless others are given.

    \b
    Examples:
      rbmrec update orders-today.csv
      rbmrec update exports/ --titles products.csv --name monday
    """
    set_up_training()
    from rbmrec_cli.jobs import update as job
    from rbmrec_cli.store.home import Home

    child = job.update(options, choice, terminal.progress)
    path = Home().models.path(child.name)
    report = {**child.updates[-1], "data": child.dataset.name, "path": str(path)}
    output.report(report, lambda: _tables(report))
    is_default = not (choice.model or choice.data or options.no_default)
    model = "" if is_default else f" --model {shlex.quote(child.name)}"
    terminal.note(f"Next: rbmrec recommend{model} --user {shlex.quote(child.dataset.users[0])}")


def _tables(report: Row) -> Iterator[Any]:
    added = {name.replace("_", " "): count for name, count in report["added"].items()}
    scores = epochs.scores_before(report).items()
    yield terminal.facts(
        {
            "model": report["model"],
            "parent": report["parent"],
            "added": ", ".join(f"{name} {count:,}" for name, count in added.items()),
            **({"older ratings replaced": report["replaced"]} if report["replaced"] else {}),
            "parent on the new entries": ", ".join(f"{n} {x:.4f}" for n, x in scores) or None,
            "updated in": f"{report['seconds']:.1f} s",
        }
    )
    if dropped := report["dropped"]:
        yield terminal.table({"dropped": count, "why": why} for why, count in dropped.items())
