"""`rbmrec predict`"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.compute import Compute
from rbmrec_cli.cli.options import Encoding, Which
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError

if TYPE_CHECKING:
    from rbmrec_cli.serving.results import Prediction

_BLOCK = 100_000


def predict(
    path: Annotated[
        Path | None, typer.Argument(metavar="PAIRS_FILE", help="A user and an item on each row.")
    ] = None,
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Once, or once for each --item.")
    ] = None,
    item: Annotated[
        list[str] | None, typer.Option(metavar="TITLE|ID", help="Repeat it for several.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="ROLES", help="Of the file, as for `prepare`.")
    ] = None,
    encoding: Encoding = "utf-8",
    *,
    which: Which,
    compute: Compute,
    output: Output,
) -> None:
    """Predict ratings for pairs of a user and an item.

    \b
    Examples:
      rbmrec predict --user 42 --item 1 --item "Heat (1995)"
      rbmrec predict pairs.csv --out predictions.csv
    """
    from rbmrec_cli.recommender import Recommender

    users, items = user or [], item or []
    if bool(path) == bool(users or items) or bool(users) != bool(items):
        raise UsageError("Give either --user with --item, or a file of pairs.")
    if len(users) != len(items) and min(len(users), len(items)) > 1:
        raise UsageError("Give one --user, or one --item, or as many of each.")
    stored = which.load(compute, lazy=True)
    model = Recommender(stored, terminal.note)
    if path:
        from rbmrec_cli.readers.pairs import read_pairs

        users, items, notes = read_pairs(path, encoding, columns)
        for note in notes:
            terminal.note(note)
    else:
        model.check_users(users)
        count, items = max(len(users), len(items)), [model.item_id(text) for text in items]
        users, items = users * (count // len(users)), items * (count // len(items))
    predictions = model.predict(zip(users, items, strict=True))
    _note_bases(Counter(prediction.basis for prediction in predictions))
    fields: dict[str, type] = {"user": str, "item": str, "predicted_rating": float, "basis": str}
    if stored.model.binary:
        fields |= {"like": str, "probability": float}
    output.stream({"model": stored.name}, "predictions", fields, _rows(predictions))


def _rows(predictions: list["Prediction"]) -> Iterator[list[Row]]:
    def row(prediction: "Prediction") -> Row:
        own = {name: value for name, value in vars(prediction).items() if value is not None}
        return own | {"like": "yes" if own["like"] else "no"} if "like" in own else own

    for start in range(0, len(predictions), _BLOCK):
        yield list(map(row, predictions[start : start + _BLOCK]))


def _note_bases(bases: Counter[str]) -> None:
    if bases["rated"]:
        terminal.note(
            f"Pairs already in the history: {bases['rated']:,}. The model has seen those ratings, "
            "so predicting them is no test: `rbmrec eval` is."
        )
    if unknown := bases["user"] + bases["item"] + bases["mean"]:
        terminal.note(
            f"Pairs with an unknown user or item: {unknown:,}. `basis` names the fall-back."
        )
