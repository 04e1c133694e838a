"""Flags that several commands take."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.jobs.compute import ComputeOptions

if TYPE_CHECKING:
    from rbmrec_cli.data.dataset import Dataset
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
