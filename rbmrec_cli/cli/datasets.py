"""`rbmrec datasets`"""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.command import group
from rbmrec_cli.cli.output import Output

if TYPE_CHECKING:
    from rbmrec_cli.data.dataset import Dataset

_BAR_WIDTH, _UPDATES_SHOWN = 30, 10


def list_datasets(output: Output) -> None:
    """List the prepared datasets.

    \b
    Examples:
      rbmrec datasets list --json
    """
    from rbmrec_cli.jobs import datasets

    found = datasets.list_datasets(terminal.note)
    if not found:
        terminal.note("There is no dataset yet. Run `rbmrec fetch ml-1m` or `rbmrec prepare FILE`.")
    rows = [
        row
        | {"interactions": row["ratings"], "size": terminal.size(row["bytes"])}
        | {"mean rating": row["mean_rating"] and f"{row['mean_rating']:.2f}"}
        for row in found
    ]
    columns = ["data", "users", "items", "interactions", "mean rating", "dated", "size", "default"]
    output.report({"datasets": found}, lambda: [terminal.table(rows, columns)] * bool(rows), found)


def show(
    output: Output,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="[default: the last one prepared]")
    ] = None,
) -> None:
    """Describe a dataset: its size, scale and split, what was dropped, and its updates.

    \b
    Examples:
      rbmrec datasets show ml-1m
    """
    from rbmrec_cli.jobs.datasets import open_dataset

    describe(open_dataset(name, terminal.note), output)


def rm(name: Annotated[str, typer.Argument(metavar="NAME")], output: Output) -> None:
    """Remove a dataset and its updates. Its models go on working, and a downloaded archive stays.

    \b
    Examples:
      rbmrec datasets rm ml-100k
    """
    from rbmrec_cli.jobs import datasets

    freed = datasets.remove(name, terminal.note)
    message = f"Removed {terminal.printable(name)}, freeing {terminal.size(freed)}."
    output.report({"removed": name, "freed_bytes": freed}, lambda: [message])


def announce(dataset: "Dataset", output: Output) -> None:
    """Describe the new default set, and say what comes next."""
    describe(dataset, output)
    terminal.note(f"{shlex.quote(dataset.name)} is now the default dataset. Next: rbmrec train")


def describe(dataset: "Dataset", output: Output) -> None:
    from rbmrec_cli.jobs import datasets

    document = datasets.describe(dataset)
    row = {
        name: value
        for name, value in document.items()
        if name not in ("origin", "histogram", "updates")
    }
    output.report(document, lambda: _tables(document), None if output.kind == "jsonl" else [row])


def _tables(document: dict[str, Any]) -> Iterator[Any]:
    scale, lengths = document["scale"], document["ratings_per_user"]
    rows_are = "ratings" if scale else "interactions"
    facts = {"users": document["users"], "items": document["items"], rows_are: document["ratings"]}
    if document["new_items"]:
        facts["new items"] = f"{document['new_items']:,} more, which have only a title"
    if document["item_features"]:
        facts["item features"] = f"{document['item_features']:,}, from the titles and their columns"
    if scale and document["unrated"]:
        facts["seen, not rated"] = document["unrated"]
    facts[f"{rows_are} per user"] = "{min:,} to {max:,}, median {median:,g}".format(**lengths)
    facts["density"] = f"{100 * document['density']:.3g}% of users × items"
    if scale:
        facts["mean rating"] = f"{document['mean_rating']:.2f}"
        facts["scale"] = "{low:g} to {high:g}, of which {like_from:g} or more is liked".format(
            **scale
        )
    else:
        facts["scale"] = "none: each row is an item that was chosen"
    only_order = document["dated"] and not document["has_dates"]
    facts["dated"] = "in order, without dates" if only_order else document["dated"]
    facts["split"] = "{train:,} train, {valid:,} validation, {test:,} test".format(
        **document["splits"]
    )
    yield terminal.facts(facts, document["data"])
    if histogram := document["histogram"]:
        most, total = max(histogram.values()), sum(histogram.values())
        yield terminal.table(
            {
                "rating": level,
                "count": count,
                "share": f"{count / total:.1%}",
                "": "█" * round(_BAR_WIDTH * count / most),
            }
            for level, count in histogram.items()
        )
    if dropped := document["dropped"]:
        yield terminal.table({"dropped": count, "why": why} for why, count in dropped.items())
    if updates := list(enumerate(document["updates"], 1)):
        rows = [
            {"update": number, "date": terminal.moment(it["finished"]), "model": it["model"]}
            | epochs.added(it)
            for number, it in updates[-_UPDATES_SHOWN:]
        ]
        yield terminal.table(
            rows,
            title=f"The last {len(rows)} of {len(updates):,} updates" * (len(rows) < len(updates)),
        )


app = group(
    """List, show or remove prepared datasets.

    \b
    Examples:
      rbmrec datasets
      rbmrec datasets show ml-1m
      rbmrec datasets rm ml-100k
    """,
    list_datasets,
    show=show,
    rm=rm,
)
