"""`rbmrec update`"""

import shlex
from collections.abc import Iterator
from typing import Any

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.compute import set_up_training
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError
from rbmrec_cli.jobs.options import ModelChoice, UpdateOptions


def update(choice: ModelChoice, options: UpdateOptions, output: Output) -> None:
    """Add new interactions, users and items to the dataset, and learn them.

    The new model becomes the default, and the old one stays. Rows that are held already are
    skipped, so exports may overlap. The files are read with the flags that `prepare` had, unless
    others are given.

    \b
    Examples:
      rbmrec update orders-today.csv
      rbmrec update exports/ --titles products.csv --name monday
      rbmrec update --undo
    """
    set_up_training()
    from rbmrec_cli.jobs import update as job
    from rbmrec_cli.store.home import Home

    if options.undo:
        if choice.model:
            raise UsageError("--undo goes back to the model before. Leave out --model.")
        undone = job.undo(str(choice.data) if choice.data else None, terminal.note)
        output.report(undone, lambda: [_undone(undone)])
        return
    child = job.update(options, choice, terminal.progress)
    path = Home().models.path(child.name)
    report = {**child.updates[-1], "data": child.dataset.name, "path": str(path)}
    report["log"] = child.dataset.log_facts()
    output.report(report, lambda: _tables(report, rated=bool(child.dataset.scale)))
    is_default = not (choice.model or choice.data or options.no_default)
    model = "" if is_default else f" --model {shlex.quote(child.name)}"
    terminal.note(f"Next: rbmrec recommend{model} --user {shlex.quote(child.dataset.example_user)}")


def _undone(report: Row) -> Any:
    count = report["undone"]["added"]["ratings"]
    return terminal.facts({"interactions taken out": count, "default model": report["model"]})


def _tables(report: Row, *, rated: bool) -> Iterator[Any]:
    rows_are = "ratings" if rated else "interactions"
    counts = {"users": "user", "items": "item", "ratings": rows_are[:-1]}
    added = ", ".join(
        f"{n:,} {noun}{'s' * (n != 1)}"
        for it, noun in counts.items()
        for n in [report["added"][it]]
    )
    if untried := report["added"].get("new_items"):
        added += f", {untried:,} items with only a title"
    scores = epochs.scores_before(report)
    before = ", ".join(f"{name} {score:.4f}" for name, score in scores.items())
    yield terminal.facts(
        {
            "model": report["model"],
            "parent": report["parent"],
            "added": added,
            **({f"older {rows_are} replaced": report["replaced"]} if report["replaced"] else {}),
            **({"parent on the new rows": before} if before else {}),
            "the dataset holds": f"{report['log']['ratings']:,} {rows_are}",
            "updated in": f"{report['seconds']:.1f} s",
        },
        legend=terminal.better(scores),
    )
    if dropped := report["dropped"]:
        yield terminal.table({"dropped": count, "why": why} for why, count in dropped.items())
