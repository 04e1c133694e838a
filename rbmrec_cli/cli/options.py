"""Flags that several commands take."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.compute import Compute
from rbmrec_cli.errors import RbmrecError, UsageError

if TYPE_CHECKING:
    from rbmrec_cli.data.dataset import Dataset
    from rbmrec_cli.serving.filters import Filters
    from rbmrec_cli.store.model_file import Stored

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

    datasets = Home().datasets
    dataset = datasets.load(datasets.default() if data is None else data)
    terminal.note(f"Dataset: {dataset.name}")
    return dataset


def metric_named(text: str | None) -> str | None:
    """The full name of a validation metric: ndcg stands for ndcg@10."""
    from rbmrec_cli.scoring.evaluator import TOP
    from rbmrec_cli.scoring.metrics import metric_names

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
class Which:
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

    def load(self, compute: Compute | None = None, *, lazy: bool = False) -> "Stored":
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
        return replace(stored, scorer=replace(stored.scorer, products=compute.products()))


@dataclass
class Filtering:
    genre: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only items of this genre. Repeat it to allow several."),
    ] = None
    year: Annotated[
        str | None,
        typer.Option(metavar="RANGE", help="Only items from 1995, 1990-1999, 2000- or -1970."),
    ] = None
    only: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only these items, an id on each line.")
    ] = None
    exclude: Annotated[
        Path | None, typer.Option(metavar="FILE", help="None of these items, likewise.")
    ] = None
    encoding: Encoding = "utf-8"

    def filters(self) -> "Filters":
        from rbmrec_cli.serving.filters import Filters

        return Filters(
            genres=self.genre or (),
            years=self._years(),
            only=self._ids(self.only),
            exclude=self._ids(self.exclude) or (),
        )

    def _ids(self, path: Path | None) -> list[str] | None:
        if path is None:
            return None
        from rbmrec_cli.readers.pairs import read_ids

        return read_ids(path, self.encoding)

    def _years(self) -> tuple[int, int] | None:
        if self.year is None:
            return None
        found = re.fullmatch(r"(\d{4})? *([-–])? *(\d{4})?", self.year.strip())
        if found and (found[1] or found[3]) and (found[2] or not found[3]):
            first, last = int(found[1] or 0), int(found[3] or (9999 if found[2] else found[1]))
            if first <= last:
                return first, last
        raise UsageError(f"--year takes a year or a range such as 1990-1999, not {self.year!r}.")
