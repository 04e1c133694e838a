"""The flags that say what is scored, shared by `eval`, `baseline` and `crossval`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

from rbmrec_cli.cli.options import whole_numbers
from rbmrec_cli.cli.terminal import Row


@dataclass
class Ranking:
    top: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="The lengths of lists, such as 5,10,20.  [default: 10]"),
    ] = None
    include_rated: Annotated[
        bool, typer.Option("--include-rated", help="On --repeats data, count repeats as hits.")
    ] = False

    def __post_init__(self) -> None:
        self.tops = whole_numbers(",".join(self.top or ["10"]), "--top")

    def given(self) -> dict[str, Any]:
        """As a workflow's keywords."""
        return {"top": self.tops, "include_rated": self.include_rated}


@dataclass
class Judging(Ranking):
    split: Annotated[Literal["test", "valid"], typer.Option(help="The part to score.")] = "test"

    def given(self) -> dict[str, Any]:
        return super().given() | {"split": self.split}


def headline_metrics(tops: Sequence[int], results: Sequence[Row]) -> list[str]:
    """The metrics that a table of methods shows: a few, of those that any of `results` has."""
    ranking = [f"{name}@{top}" for top in tops for name in ("ndcg", "recall")]
    names = ["rmse", "mse", "like_error", *ranking]
    return [name for name in names if any(own[name] is not None for own in results)]
