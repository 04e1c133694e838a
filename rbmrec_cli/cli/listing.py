"""What the commands that query a model share: its opening, their inputs, tables and notes."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.jobs.options import ModelChoice
from rbmrec_cli.recommend.options import FileOptions, Filters, PersonOptions, TopOptions

if TYPE_CHECKING:
    from rbmrec_cli.recommender import Recommender


def open_recommender(choice: ModelChoice, compute: ComputeOptions) -> "Recommender":
    from rbmrec_cli.jobs.models import open_model
    from rbmrec_cli.recommender import Recommender
    from rbmrec_cli.store.home import Home

    stored = compute.compute().scoring(open_model(choice, terminal.note, lazy=True))
    return Recommender(stored, terminal.note, Home())


def with_files_read(
    filters: Filters, model: "Recommender", files: FileOptions, check: Callable[[], None]
) -> Filters:
    """On the command line, any text in --only and --exclude may be a file.

    `check` looks up the request's other titles, so that one error names all that are not found.
    """
    from rbmrec_cli.data.matching import all_at_once

    def items(paths: Any, wished: bool) -> list[str]:
        read = partial(model.read_items, wished=wished, **files.given())
        return [it for found in all_at_once(partial(read, path) for path in paths) for it in found]

    steps = check, partial(items, filters.only or (), True), partial(items, filters.exclude, False)
    _, only, exclude = all_at_once(steps)
    return replace(filters, only=only if filters.only else None, exclude=exclude or ())


def read_exports(options: Any, model: "Recommender", files: FileOptions) -> list[Any]:
    return [model.read_export(path, **files.given()) for path in options.exports]


def session_of(options: Any) -> list[tuple[str, float | None]]:
    return [_rating(text) for text in options.ratings or ()]


def _rating(text: str) -> tuple[str, float | None]:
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


def titled_table(
    rows: Iterable[Row], columns: Sequence[str] | None = None, title: str = "", legend: str = ""
) -> Any:
    """A table whose items' titles are as people write them."""
    shown = ({**row, "title": readable_title(row["title"])} for row in rows)
    return terminal.table(shown, columns, title, legend)


def readable_title(title: str) -> str:
    from rbmrec_cli.data.matching import readable

    return readable(title)


def note_test_part(model: "Recommender", options: PersonOptions) -> None:
    """Warn whoever makes enough results to score them on the test part."""
    if options.before is None and model.stored.dataset.split_sizes()["test"]:
        honest = "" if model.stored.config["refit"] else " For that, add --before test."
        terminal.note(f"The model has seen the test part, so do not score this on it.{honest}")


def counting(
    blocks: Iterable[Sequence[Any]], lists: int, owners: str, options: TopOptions, *, bar: bool
) -> Iterator[Sequence[Any]]:
    """The same blocks of ranked results. At the end, says so if some list fell short."""
    places: Counter[int] = Counter()
    top, offset = options.top, options.offset
    with terminal.progress("Listing", shown=bar) as update:
        for block in blocks:
            places.update(found.rank - offset for found in block)
            yield block
            update(places[1], lists)
    fewer = f"Fewer than {top:,} {'more ' * bool(offset)}items qualify"
    if lists == 1 and not places[top]:
        terminal.note(f"{fewer}: only {len(places):,}.")
    elif short := lists - places[top]:
        terminal.note(f"{fewer} for {short:,} of {lists:,} {owners}.")
