"""`rbmrec inspect`"""

from dataclasses import asdict
from itertools import zip_longest
from typing import Any

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.plots import Plot
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.jobs.options import ModelChoice
from rbmrec_cli.recommend.options import InspectOptions


def inspect(options: InspectOptions, choice: ModelChoice, plot: Plot, output: Output) -> None:
    """Show the tastes that a model found: its hidden units, and what turns each on and off.

    \b
    Examples:
      rbmrec inspect
      rbmrec inspect --member items --units 8 --plot tastes.png
      rbmrec inspect --user 42
    """
    from rbmrec_cli.jobs.models import open_model
    from rbmrec_cli.recommender import Recommender

    model = Recommender(open_model(choice, terminal.note, lazy=True), terminal.note)
    found = [asdict(it) for it in model.inspect(**options.given())]
    if len(found) < (options.units or options.top):
        terminal.note(f"Only {len(found):,} units say anything of their own.")
    report = {"model": model.name, "user": options.user, "units": found}
    output.report(report, lambda: map(_table, found), found)
    plot.units(report)


def _table(unit: Row) -> Any:
    from rbmrec_cli.data.matching import readable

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
    titles = ([readable(item["title"]) for item in unit[side]] for side in ("on", "off"))
    rows = [dict(zip(heads, pair, strict=True)) for pair in zip_longest(*titles, fillvalue="")]
    return terminal.table(rows, heads, title, "The items with the strongest weights come first.")
