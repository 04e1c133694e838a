"""`rbmrec update`"""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

import typer

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.compute import Compute
from rbmrec_cli.cli.options import ModelChoice
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.prepare import ReadingFlags
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.cli.train import Naming


def update(
    source: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE...", help="Files of new entries (- for standard input), or a folder."
        ),
    ] = None,
    *,
    choice: ModelChoice,
    naming: Naming,
    reading: ReadingFlags,
    compute: Compute,
    output: Output,
) -> None:
    """Learn from new entries, users and items, and register a new model.

    The old model stays. Entries that it holds already are skipped, so exports may overlap. The
    files are read with the flags that `prepare` had, unless others are given.

    \b
    Examples:
      rbmrec update orders-today.csv
      rbmrec update exports/ --titles products.csv --name monday
    """
    with compute.backend() as backend:
        from rbmrec_cli.jobs.update import update_and_register
        from rbmrec_cli.store.home import Home

        home = Home()
        named, parent = naming.checked(home), choice.load() if choice.model else None
        given: dict[str, Any] = asdict(reading) | {"data": choice.data, "note": terminal.note}
        with terminal.progress("Updating"):
            child = update_and_register(home, parent, source or None, backend, named, **given)
    path = home.models.path(child.name)
    report = {**child.updates[-1], "data": child.dataset.name, "path": str(path)}
    output.report(report, lambda: _tables(report))
    model = f" --model {shlex.quote(child.name)}" * bool(parent or choice.data or named.no_default)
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
