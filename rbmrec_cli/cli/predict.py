"""`rbmrec predict`"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.listing import (
    note_test_part,
    open_recommender,
    read_exports,
    session_of,
    titled_table,
)
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.jobs.options import ModelChoice
from rbmrec_cli.options import option
from rbmrec_cli.recommend.options import FileOptions, PersonOptions

if TYPE_CHECKING:
    from rbmrec_cli.recommender import Recommender

_BASIS = "basis: the model, a pair that is rated already, or an average to fall back on."
_BLOCK = 100_000  # predictions


class PredictFlags(PersonOptions):
    """The command stands for two methods: `predict` and `predict_for`."""

    path: Path | None = option(
        None, "A user and an item on each row.", argument=True, metavar="PAIRS_FILE"
    )
    user: Any = option((), "Once, or once for each --item.", repeat=True, metavar="ID")
    item: Any = option((), "Repeat it for several.", repeat=True, metavar="TITLE|ID")
    columns: str | None = option(None, "Of the file, as for `prepare`.", metavar="ROLES")

    def validate(self) -> None:
        users, items, described = self.user, self.item, self.ratings or self.exports
        has_person = bool(users or described)
        if has_person != bool(items) or has_person == bool(self.path):
            raise UsageError(
                "Give either --item with --user, --rate or --from, or a file of pairs."
            )
        if described and len(users) > 1:
            raise UsageError(
                "--rate and --from add to one person's ratings. Give one --user at most."
            )
        if len(users) != len(items) and min(len(users), len(items)) > 1:
            raise UsageError("Give one --user, or one --item, or as many of each.")


def predict(
    options: PredictFlags,
    files: FileOptions,
    choice: ModelChoice,
    compute: ComputeOptions,
    output: Output,
) -> None:
    """Predict ratings for pairs of a user and an item, or for a new user.

    \b
    Examples:
      rbmrec predict --user 42 --item 1 --item "Heat (1995)"
      rbmrec predict --from my-ratings.csv --item "Heat (1995)"
      rbmrec predict pairs.csv --out predictions.csv
    """
    users, items, path, session = options.user, options.item, options.path, session_of(options)
    model, described = open_recommender(choice, compute), bool(session or options.exports)
    head: dict[str, Any] = {"model": model.name}
    if described:
        user, exports = users[0] if users else None, read_exports(options, model, files)
        predictions = model.predict_for(
            items, user, ratings=session, exports=exports, before=options.before
        )
        head["unmatched"] = predictions.unmatched
    else:
        pairs = _read(path, files, options.columns) if path else _paired(model, users, items)
        predictions = model.predict(pairs, before=options.before)
    if path:
        note_test_part(model, options)
    _note_bases(Counter(prediction.basis for prediction in predictions))
    fields: dict[str, type] = {"user": str, "item": str, "predicted_rating": float, "basis": str}
    if model.stored.model.binary:
        fields |= {"like": str, "probability": float}
    blocks = (predictions[start : start + _BLOCK] for start in range(0, len(predictions), _BLOCK))
    rows = ([it.as_row() for it in block] for block in blocks)
    table: Callable[..., Any] = partial(_of_one_person, model) if described else terminal.table
    output.stream(head, "predictions", fields, rows, partial(table, legend=_BASIS))


def _of_one_person(model: "Recommender", rows: Sequence[Row], legend: str) -> Any:
    """One person's predictions, with each item's title in place of who they are."""
    from rbmrec_cli.recommend.lookup import ItemId

    titled = [{**row, "title": model.title(ItemId(row["item"]))} for row in rows]
    return titled_table(titled, ["item", "title", *list(rows[0])[2:]], legend=legend)


def _read(path: Path, files: FileOptions, columns: str | None) -> Iterator[tuple[str, str]]:
    from rbmrec_cli.readers.pairs import read_pairs

    users, items, notes = read_pairs(path, files.encoding, columns)
    for note in notes:
        terminal.note(note)
    return zip(users, items, strict=True)


def _paired(model: "Recommender", users: list[str], items: list[str]) -> Iterator[tuple[str, str]]:
    """A lone user goes with every item, and a lone item with every user."""
    model.check_users(users)
    model.check_items(items)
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
