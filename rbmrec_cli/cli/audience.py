"""`rbmrec audience`"""

from functools import partial

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.listing import open_recommender
from rbmrec_cli.cli.output import Output
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.jobs.options import ModelChoice
from rbmrec_cli.recommend.options import AudienceOptions


def audience(options: AudienceOptions, choice: ModelChoice, output: Output) -> None:
    """List the users most likely to take an item soon, or any of several.

    A new item is known by its features.

    \b
    Examples:
      rbmrec audience "Toy Story" --top 100 --exclude-owners --out audience.csv
    """
    model = open_recommender(choice, ComputeOptions())
    found = model.audience(**options.given())
    if len(found) < options.top:
        terminal.note(f"Fewer than {options.top:,} users qualify: only {len(found):,}.")
    columns = {"rank": int, "user": str, "score": float}
    shown = partial(
        terminal.table, legend="score: higher is likelier. Compare it only within one list."
    )
    output.stream({"model": model.name}, "audience", columns, [[vars(it) for it in found]], shown)
