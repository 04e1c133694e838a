"""`rbmrec recommend`"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.compute import Compute
from rbmrec_cli.cli.options import Filtering, Top, Which
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError

if TYPE_CHECKING:
    from rbmrec_cli.data.dataset import Dataset
    from rbmrec_cli.serving.results import Recommendation

Given = dict[str, float | None]
_COLUMNS = dict(user=str, rank=int, item=str, title=str, score=float, predicted_rating=float)  # noqa: C408


def recommend(
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A known user. Repeat it for several.")
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every known user.")] = False,
    rate: Annotated[
        list[str] | None,
        typer.Option(metavar="TITLE=STARS", help="A rating by someone new, or one more by --user."),
    ] = None,
    history: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="Likewise, from a Letterboxd, IMDb or MovieLens export, or an item,rating file.",
        ),
    ] = None,
    top: Top = 10,
    *,
    filtering: Filtering,
    novelty: Annotated[
        float, typer.Option(min=0, max=1, metavar="X", help="Trade popularity for discovery.")
    ] = 0.0,
    include_rated: Annotated[
        bool, typer.Option("--include-rated", help="List what they have rated too.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Name the ratings that raise each item most.")
    ] = False,
    which: Which,
    compute: Compute,
    output: Output,
) -> None:
    """List the best items for known users, or for someone new.

    \b
    Examples:
      rbmrec recommend --user 42 --top 10
      rbmrec recommend --rate "the matrix=5" --rate "Titanic (1997)=1" --explain
      rbmrec recommend --from ratings.csv --genre Comedy --year 1990-1999
      rbmrec recommend --all --out lists.parquet
    """
    from rbmrec_cli.recommender import Recommender

    users, described = list(dict.fromkeys(user or ())), bool(rate or history)
    if everyone and (users or described):
        raise UsageError("--all conflicts with --user, --rate and --from. Keep one.")
    if not (everyone or users or described):
        raise UsageError("Say whom the list is for, with --user, --all, --rate or --from.")
    if described and len(users) > 1:
        raise UsageError("--rate and --from add to one person's ratings. Give one --user at most.")
    rated = dict(map(_parsed, rate or ()))
    options: dict[str, Any] = {"top": top, "filters": filtering.filters(), "novelty": novelty}
    options |= {"include_rated": include_rated, "explain": explain}
    stored = which.load(compute, lazy=True)
    model, dataset = Recommender(stored, terminal.note), stored.dataset
    given, unmatched = _read(history, dataset, filtering.encoding) if history else ({}, [])
    blocks: Iterable[list[Recommendation]]
    if described:
        if not dataset.scale and any(stars is not None for stars in rated.values()):
            terminal.note("The model knows no ratings, so each item counts as chosen.")
        blocks = [model.recommend(*users, ratings=given | rated, **options)]
    else:
        blocks = model.recommend_many(users or None, **options)
    people = len(dataset.users) if everyone else max(1, len(users))
    head, columns = {"model": stored.name, "unmatched": unmatched}, _COLUMNS | {"because": list}
    output.stream(
        head,
        "recommendations",
        columns if explain else _COLUMNS,
        _rows(blocks, people, top, explain, bar=everyone and not output.on_screen),
        lambda rows: table(rows, several=people > 1),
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


def _read(path: Path, dataset: "Dataset", encoding: str) -> tuple[Given, list[str]]:
    from rbmrec_cli.readers.personal import read_personal
    from rbmrec_cli.recommender import ItemId

    found = read_personal(path, dataset.catalogue, dataset.scale, encoding)
    for note in found.notes:
        terminal.note(note)
    given: Given = {
        ItemId(dataset.catalogue.ids[item]): None if math.isnan(value) else value
        for item, value in zip(found.items.tolist(), found.values.tolist(), strict=True)
    }
    return given, found.unmatched


def _rows(
    blocks: Iterable[list["Recommendation"]], people: int, top: int, explain: bool, *, bar: bool
) -> Iterator[list[Row]]:
    """Each block as rows. At the end, says so if some list fell short."""
    places: Counter[int] = Counter()
    with terminal.progress("Recommending", shown=bar) as update:
        for block in blocks:
            places.update(found.rank for found in block)
            yield [as_row(found, explain) for found in block]
            update(places[1], people)
    if people == 1 and not places[top]:
        terminal.note(f"Fewer than {top:,} items qualify: only {len(places):,}.")
    elif short := people - places[top]:
        terminal.note(f"Fewer than {top:,} items qualify for {short:,} of {people:,} users.")


def as_row(found: "Recommendation", explain: bool) -> Row:
    row = vars(found).copy()
    because = row.pop("because")
    return row | {"because": [vars(reason) for reason in because]} if explain else row


def table(rows: Sequence[Row], *, several: bool = False, title: str = "") -> Any:
    def shown(row: Row) -> Row:
        stars, reasons = row["predicted_rating"], row.get("because", ())
        return {
            **row,
            "score": f"{row['score']:.2f}",
            "predicted": None if stars is None else f"{stars:.1f}",
            "because": "; ".join(
                it["title"] + ("" if it["rating"] is None else f" = {it['rating']:g}")
                for it in reasons
            ),
        }

    columns = {
        "user": several,
        "rank": True,
        "item": True,
        "title": any(row["title"] != row["item"] for row in rows),
        "score": True,
        "predicted": rows[0]["predicted_rating"] is not None,
        "because": "because" in rows[0],
    }
    return terminal.table(map(shown, rows), [name for name in columns if columns[name]], title)
