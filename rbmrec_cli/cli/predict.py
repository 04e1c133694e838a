"""`rbmrec predict`"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.options import FileReading, ModelChoice
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.person import PersonFlags
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError
from rbmrec_cli.jobs.compute import ComputeOptions

if TYPE_CHECKING:
    from rbmrec_cli.recommender import Recommender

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
    *,
    person: PersonFlags,
    reading: FileReading,
    which: ModelChoice,
    compute: ComputeOptions,
    output: Output,
) -> None:
    """Predict ratings for pairs of a user and an item, or for someone new.

    \b
    Examples:
      rbmrec predict --user 42 --item 1 --item "Heat (1995)"
      rbmrec predict --from my-ratings.csv --item "Heat (1995)"
      rbmrec predict pairs.csv --out predictions.csv
    """
    from rbmrec_cli.recommender import Recommender

    users, items = user or [], item or []
    if bool(path) == bool(users or items or person.given) or bool(users or person.given) != bool(
        items
    ):
        raise UsageError("Give either --item with --user, --rate or --from, or a file of pairs.")
    if person.given and len(users) > 1:
        raise UsageError("--rate and --from add to one person's ratings. Give one --user at most.")
    if len(users) != len(items) and min(len(users), len(items)) > 1:
        raise UsageError("Give one --user, or one --item, or as many of each.")
    model = Recommender(which.load(compute, lazy=True), terminal.note)
    head: dict[str, Any] = {"model": model.name}
    if person.given:
        known = person.keywords(model, reading)
        predictions = model.predict_for(items, *users, before=person.before, **known)
        head["unmatched"] = predictions.unmatched
    else:
        pairs = _read(path, reading.encoding, columns) if path else _paired(model, users, items)
        predictions = model.predict(pairs, before=person.before)
    if path or users:
        person.note_test_part(model)
    _note_bases(Counter(prediction.basis for prediction in predictions))
    fields: dict[str, type] = {"user": str, "item": str, "predicted_rating": float, "basis": str}
    if model.stored.model.binary:
        fields |= {"like": str, "probability": float}
    blocks = (predictions[start : start + _BLOCK] for start in range(0, len(predictions), _BLOCK))
    rows = ([it.as_row() for it in block] for block in blocks)
    table = partial(_titled, model) if person.given else terminal.table
    output.stream(head, "predictions", fields, rows, table)


def _titled(model: "Recommender", rows: Sequence[Row]) -> Any:
    """One person's predictions, with each item's title in place of who they are."""
    from rbmrec_cli.recommend.lookup import ItemId

    titled = [{**row, "title": model.title(ItemId(row["item"]))} for row in rows]
    return terminal.table(titled, ["item", "title", *list(rows[0])[2:]])


def _read(path: Path, encoding: str, columns: str | None) -> Iterator[tuple[str, str]]:
    from rbmrec_cli.readers.pairs import read_pairs

    users, items, notes = read_pairs(path, encoding, columns)
    for note in notes:
        terminal.note(note)
    return zip(users, items, strict=True)


def _paired(model: "Recommender", users: list[str], items: list[str]) -> Iterator[tuple[str, str]]:
    """A lone user goes with every item, and a lone item with every user."""
    model.check_users(users)
    count, items = max(len(users), len(items)), [model.item_id(text) for text in items]
    return zip(users * (count // len(users)), items * (count // len(items)), strict=True)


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
