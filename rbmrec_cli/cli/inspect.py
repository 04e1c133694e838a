"""`rbmrec inspect`"""

from dataclasses import asdict
from itertools import zip_longest
from typing import Annotated, Any

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.options import ModelChoice
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.plots import Plot
from rbmrec_cli.cli.terminal import Row


def inspect(
    member: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose units to show.  [default: the RBM that ranks]"),
    ] = None,
    top: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many titles on each side of a unit.")
    ] = 5,
    units: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many units.  [default: as --top]")
    ] = None,
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="The units that set this user apart.")
    ] = None,
    *,
    choice: ModelChoice,
    plot: Plot,
    output: Output,
) -> None:
    """Show the tastes that a model found: its hidden units, and what turns each on and off.

    \b
    Examples:
      rbmrec inspect
      rbmrec inspect --member items --units 8 --plot tastes.png
      rbmrec inspect --user 42
    """
    from rbmrec_cli.recommender import Recommender

    model = Recommender(choice.load(lazy=True), terminal.note)
    found = [asdict(it) for it in model.inspect(member=member, top=top, units=units, user=user)]
    if len(found) < (units or top):
        terminal.note(f"Only {len(found):,} units say anything of their own.")
    report = {"model": model.name, "user": user, "units": found}
    output.report(report, lambda: map(_table, found), found)
    plot.units(report)


def _table(unit: Row) -> Any:
    title = f"Unit {unit['unit']} of the {unit['member']} RBM: "
    if unit["activation"] is None:
        title += f"{unit['share']:.1%} of the differences in taste"
    else:
        title += f"{unit['activation']:.2f} for this user, {unit['mean_activation']:.2f} on average"
    heads = [
        f"turned {side} by" + (f" ({', '.join(genres)})" if genres else "")
        for side in ("on", "off")
        for genres in [unit[f"{side}_genres"]]
    ]
    titles = ([item["title"] for item in unit[side]] for side in ("on", "off"))
    rows = [dict(zip(heads, pair, strict=True)) for pair in zip_longest(*titles, fillvalue="")]
    return terminal.table(rows, heads, title)
