"""`rbmrec prepare`"""

from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from rbmrec_cli.cli import preparing, terminal
from rbmrec_cli.cli.output import Output


class Method(StrEnum):
    random = "random"
    user = "user"
    latest = "latest"
    time = "time"
    leave_one_out = "leave-one-out"
    new_users = "new-users"
    new_items = "new-items"


@dataclass
class SplitFlags:
    split: Annotated[
        Method,
        typer.Option(
            help="What to hold out: random (ratings), user (at random within each user), latest "
            "(each user's newest), time (all after a date), leave-one-out (each user's last), "
            "new-users or new-items (whole ones).",
        ),
    ] = Method.random
    ratios: Annotated[
        str | None,
        typer.Option(
            metavar="A/B/C",
            help="Per cent for train/validation/test.  "
            "[default: 90/5/5; 97/3/0 with --test or --fold; 95/5/0 with --test-from]",
        ),
    ] = None
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="For splits and samples.")] = 0
    test: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Take the test part from this file.")
    ] = None
    test_from: Annotated[
        str | None,
        typer.Option(
            metavar="DATE", help="With --split time: test on all from this date, as in 2011-11-10."
        ),
    ] = None
    fold: Annotated[
        str | None, typer.Option(metavar="NAME", help="A split of ML-100K: u1 to u5, ua or ub.")
    ] = None


@dataclass
class SubsetFlags:
    top_items: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Keep the N most rated items.")
    ] = None
    sample_users: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Then keep N users, drawn by --seed.")
    ] = None
    min_user_ratings: Annotated[
        int, typer.Option(min=0, metavar="N", help="Drop users with fewer ratings.")
    ] = 1
    min_item_ratings: Annotated[
        int, typer.Option(min=0, metavar="N", help="Drop items with fewer ratings.")
    ] = 1


@dataclass
class LogFlags:
    """How to read a file of entries."""

    layout: Annotated[
        Literal["long", "wide", "lists"] | None,
        typer.Option(
            help="A row per entry, a column per item, or a list of items per user.  [default: long]"
        ),
    ] = None
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="ROLES",
            help="By position, as in user,item,_,rating,time; or as in user=NAME,item=NAME.",
        ),
    ] = None
    sep: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The separator, such as ';' or tab.")
    ] = None
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the text files.  [default: utf-8]")
    ] = None
    date_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="Of the dates, such as %d/%m/%Y.")
    ] = None
    in_order: Annotated[
        bool, typer.Option("--in-order", help="The rows run from oldest to newest: ignore times.")
    ] = False
    implicit: Annotated[
        bool, typer.Option("--implicit", help="Take each row as a choice, and ignore ratings.")
    ] = False
    weights: Annotated[
        str | None,
        typer.Option(metavar="KIND=N,...", help="Of events, as in purchase=5,view=1,remove=0."),
    ] = None
    unrated: Annotated[
        str | None, typer.Option(metavar="VALUE", help='The rating that means "seen, not rated".')
    ] = None
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Count and drop bad rows, instead of stopping.")
    ] = False


@dataclass
class ReadingFlags(LogFlags):
    """Those that `prepare` and `update` share."""

    titles: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Item ids with their titles, genres, years or tags."),
    ] = None
    title_columns: Annotated[
        str | None,
        typer.Option(metavar="ROLES", help="Of --titles, as in item=NAME,title=NAME,tags=NAME."),
    ] = None


@dataclass
class ContentFlags:
    like_from: Annotated[
        float | None,
        typer.Option(metavar="STARS", help="The least rating that is relevant.  [default: 4 of 5]"),
    ] = None
    repeats: Annotated[
        bool, typer.Option("--repeats", help="Keep every event of a pair, and not only the newest.")
    ] = False
    item_features: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN,...|none",
            help="What a model may learn from --titles.  [default: genres,year,tags,title]",
        ),
    ] = None
    max_new_items: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="Leave out the items that only --titles has, if there are more.  "
            "[default: 20,000, or as many as are rated]",
        ),
    ] = None


def prepare(
    source: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="Ratings files (- for standard input), a folder of them, a MovieLens folder or "
            "archive, or a fetched name.",
        ),
    ],
    splitting: SplitFlags,
    subset: SubsetFlags,
    reading: ReadingFlags,
    content: ContentFlags,
    output: Output,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="[default: the source's, less its extension]"),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a different set that has models or runs.")
    ] = False,
) -> None:
    """Read ratings, split them and keep them as a dataset.

    \b
    Examples:
      rbmrec prepare ratings.csv --titles books.csv
      rbmrec prepare orders.xlsx --implicit --min-item-ratings 5
      rbmrec prepare exports/ --split latest --repeats --weights purchase=5,view=1
      rbmrec prepare ml-1m --split latest --name ml-1m-latest
      rbmrec prepare ml-100k --fold u1 --name u1
    """
    from rbmrec_cli.jobs import prepare as workflow

    flags = asdict(splitting) | asdict(subset) | asdict(reading) | asdict(content)
    with terminal.progress("Preparing"):
        dataset = workflow.prepare(
            source, name=name, save=True, force=force, note=terminal.note, **flags
        )
    preparing.announce(dataset, output)
