"""The flags with which `recommend` and `predict` say what is known of a person."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.options import FileReading
from rbmrec_cli.errors import UsageError

if TYPE_CHECKING:
    from rbmrec_cli.recommender import Recommender


@dataclass
class PersonFlags:
    rate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TITLE=STARS",
            help="A rating by someone new, or one more by --user. Of several, the last is newest.",
        ),
    ] = None
    exports: Annotated[
        list[Path] | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="Likewise, from an export of Letterboxd, IMDb, MovieLens or Goodreads, or a list.",
        ),
    ] = None
    before: Annotated[
        Literal["test", "valid"] | None,
        typer.Option(help="Take as input only what comes before this part, as `eval` does."),
    ] = None

    def __post_init__(self) -> None:
        self.ratings = [_parsed(text) for text in self.rate or ()]

    @property
    def given(self) -> bool:
        return bool(self.rate or self.exports)

    def keywords(self, model: "Recommender", reading: FileReading) -> dict[str, Any]:
        """For `recommend` and `predict_for`, with the files read."""
        exports = [
            model.read_export(path, encoding=reading.encoding, show_matches=reading.show_matches)
            for path in self.exports or ()
        ]
        return {"ratings": self.ratings, "exports": exports}

    def note_test_part(self, model: "Recommender") -> None:
        """Warn whoever might score known users' results on the test part."""
        if self.before is None and model.stored.dataset.split_sizes()["test"]:
            honest = "" if model.stored.config["refit"] else " For that, add --before test."
            terminal.note(
                f"The model has seen the test part, as input, so do not score this on it.{honest}"
            )


def _parsed(text: str) -> tuple[str, float | None]:
    """Without a rating, the item counts as seen."""
    title, equals, stars = text.rpartition("=")
    if not equals or not stars.strip():
        title, stars = title if equals else text, "nan"
    try:
        value = float(stars.replace(",", "."))
    except ValueError:
        value = math.inf
    if not title.strip() or math.isinf(value) or (math.isnan(value) and text.endswith(stars)):
        raise UsageError(f'--rate takes "TITLE OR ID=STARS", such as "Heat=4.5", not {text!r}.')
    return title, None if math.isnan(value) else value
