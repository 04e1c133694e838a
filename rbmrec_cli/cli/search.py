"""`rbmrec search`"""

from typing import Any

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.listing import open_recommender, titled_table
from rbmrec_cli.cli.output import Output
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.jobs.options import ModelChoice
from rbmrec_cli.options import option
from rbmrec_cli.recommend.options import SearchOptions


class SearchFlags(SearchOptions):
    text: Any = option(
        (), "Words of a title, or an id.", argument=True, required=True, repeat=True, metavar="TEXT"
    )


def search(options: SearchFlags, choice: ModelChoice, output: Output) -> None:
    """List the titles that match, the best known first.

    Case, accents, articles and a typo are forgiven, and a word need only be begun.

    \b
    Examples:
      rbmrec search toy stroy
    """
    model, text = open_recommender(choice, ComputeOptions()), " ".join(options.text)
    if not (found := model.search(text, top=options.top)):
        terminal.note(f"No title matches {text!r}.")
    columns = {"item": str, "title": str, "genres": list, "ratings": int}
    count = "ratings" if model.stored.dataset.scale else "times chosen"
    output.stream(
        {"model": model.name},
        "items",
        columns,
        [[vars(it) | {"genres": list(it.genres)} for it in found]],
        lambda rows: titled_table(
            [{**row, "genres": ", ".join(row["genres"]), count: row["ratings"]} for row in rows],
            ["item", "title", *["genres"] * any(it.genres for it in found), count],
        ),
    )
