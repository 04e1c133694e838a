"""Flags that several commands take."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.recommend.years import parse_years

if TYPE_CHECKING:
    from rbmrec_cli.data.dataset import Dataset
    from rbmrec_cli.recommend.filters import Filters
    from rbmrec_cli.recommender import Recommender
    from rbmrec_cli.store.model_file import StoredModel

Data = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The dataset.  [default: the last fetched or prepared]"),
]
Top = Annotated[int, typer.Option(min=1, metavar="N", help="The length of a list.")]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="Of the text files.")]
Metric = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="What makes a model best.  [default: rmse, else ndcg@10]"),
]


def load_dataset(data: str | None) -> "Dataset":
    from rbmrec_cli.store.home import Home

    return Home().dataset(data, terminal.note)


def metric_named(text: str | None) -> str | None:
    """The full name of a validation metric: ndcg stands for ndcg@10."""
    from rbmrec_cli.evaluation.evaluator import TOP
    from rbmrec_cli.evaluation.metrics import metric_names

    if text is None:
        return None
    for name in metric_names(TOP):
        if text.lower() in (name, name.partition("@")[0]):
            return name
    raise UsageError(f"There is no metric {text!r}. Choose from {', '.join(metric_names(TOP))}.")


def whole_numbers(text: str | None, flag: str) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r" *[1-9]\d{0,8}( *, *[1-9]\d{0,8})* *", text):
        raise UsageError(f"{flag} takes positive whole numbers such as 1,3,5, not {text!r}.")
    return tuple(map(int, text.split(",")))


@dataclass
class ModelChoice:
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|PATH",
            help="The model, or `best` by validation.  [default: the dataset's latest]",
        ),
    ] = None
    data: Data = None
    metric: Metric = None

    def __post_init__(self) -> None:
        if self.metric and self.model != "best":
            raise UsageError("--metric only says which model is best. Add --model best.")

    def load(self, compute: ComputeOptions | None = None, *, lazy: bool = False) -> "StoredModel":
        from rbmrec_cli.store.home import Home

        home = Home()
        chosen = home.choose(self.model, self.data, metric_named(self.metric), terminal.note)
        stored = home.models.load(chosen, lazy=lazy)
        if self.data not in (None, stored.dataset.name):
            raise RbmrecError(
                f"{stored.name} was trained on {stored.dataset.name}, not on {self.data}. "
                "Leave out --data, or name another --model."
            )
        terminal.note(f"Model: {stored.name}, of {stored.dataset.name}")
        if compute is None:
            return stored
        return replace(stored, scorer=replace(stored.scorer, ops=compute.compute().ops()))


@dataclass
class FileReading:
    """How the files that name items are read."""

    encoding: Encoding = "utf-8"
    show_matches: Annotated[
        bool, typer.Option("--show-matches", help="List every guess and every unmatched row.")
    ] = False


@dataclass
class FilterFlags(FileReading):
    genre: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only items of this genre. Repeat it to allow several."),
    ] = None
    not_genre: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="No items of this genre. Repeatable.")
    ] = None
    year: Annotated[
        str | None,
        typer.Option(metavar="RANGE", help="Only items from 1995, 1990-1999, 2000- or -1970."),
    ] = None
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE|ITEM",
            help="Only these items: a file of ids or titles, an export, or one item. Repeatable.",
        ),
    ] = None
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="FILE|ITEM", help="None of these items, likewise.")
    ] = None
    new_items: Annotated[
        bool, typer.Option("--new-items", help="Only items that nobody has taken yet.")
    ] = False
    min_rating: Annotated[
        float | None, typer.Option(metavar="STARS", help="Only items predicted to get this much.")
    ] = None

    def __post_init__(self) -> None:
        self.years = parse_years(self.year)

    def filters(self, model: "Recommender") -> "Filters":
        from rbmrec_cli.recommend.filters import Filters

        def items(paths: list[str], wished: bool) -> list[str]:
            read = partial(model.read_items, encoding=self.encoding, show_matches=self.show_matches)
            return [item for path in paths for item in read(path, wished=wished)]

        return Filters(
            genres=self.genre or (),
            not_genres=self.not_genre or (),
            years=self.years,
            only=items(self.only, wished=True) if self.only else None,
            exclude=items(self.exclude or [], wished=False),
            new_items=self.new_items,
            min_rating=self.min_rating,
        )
