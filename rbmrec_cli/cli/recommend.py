"""`rbmrec recommend`"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.listing import counting
from rbmrec_cli.cli.options import FilterFlags, ModelChoice, Top
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.person import PersonFlags
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError
from rbmrec_cli.jobs.compute import ComputeOptions

if TYPE_CHECKING:
    from rbmrec_cli.recommend.results import Recommendation

_COLUMNS = dict(user=str, rank=int, item=str, title=str, score=float, predicted_rating=float)  # noqa: C408
_SCORE = "score: the log odds of being chosen{}. Compare it only within one list."


def recommend(
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A known user. Repeat it for several.")
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every known user.")] = False,
    stranger: Annotated[bool, typer.Option("--stranger", help="Someone with no history.")] = False,
    *,
    person: PersonFlags,
    together: Annotated[
        bool, typer.Option("--together", help="One list for every --user and --from given.")
    ] = False,
    unknown: Annotated[
        Literal["error", "fallback"],
        typer.Option(help="With fallback, an unknown user is a stranger, and an item is skipped."),
    ] = "error",
    top: Top = 10,
    filtering: FilterFlags,
    novelty: Annotated[
        float, typer.Option(min=0, max=1, metavar="X", help="Trade popularity for discovery.")
    ] = 0.0,
    diversity: Annotated[
        float, typer.Option(min=0, max=1, metavar="X", help="Trade score for unlike items.")
    ] = 0.0,
    include_rated: Annotated[
        bool, typer.Option("--include-rated", help="List what they have rated too.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Say what raises each item most.")
    ] = False,
    which: ModelChoice,
    compute: ComputeOptions,
    output: Output,
) -> None:
    """List the best items for known users, or for someone new.

    \b
    Examples:
      rbmrec recommend --user 42 --top 10
      rbmrec recommend --rate "the matrix=5" --rate "Titanic (1997)=1" --explain
      rbmrec recommend --from letterboxd.zip --only watchlist.csv --not-genre Horror
      rbmrec recommend --together --from ana.csv --from ben.csv
      rbmrec recommend --all --out lists.parquet
    """
    from rbmrec_cli.recommender import Recommender

    users = list(dict.fromkeys(user or ()))
    _check_whom(users, person.given, everyone=everyone, stranger=stranger, together=together)
    model = Recommender(which.load(compute, lazy=True), terminal.note)
    options: dict[str, Any] = {"top": top, "filters": filtering.filters(model), "explain": explain}
    options |= {"novelty": novelty, "diversity": diversity, "include_rated": include_rated}
    options |= {"unknown": unknown, "before": person.before}
    if users or everyone:
        person.note_test_part(model)
    blocks: Iterable[list[Recommendation]]
    if together or stranger or person.given:
        options |= person.keywords(model, filtering)
        if together:
            found = model.recommend_together(users, **options)
        else:
            found = model.recommend(*users, stranger=stranger, **options)
        blocks, unmatched, people = [found], found.unmatched, 1
    else:
        blocks, unmatched = model.recommend_many(users or None, **options), []
        people = len(users or model.stored.dataset.users)
    basis = stranger or unknown == "fallback"
    columns = _COLUMNS | ({"basis": str} if basis else {}) | ({"because": list} if explain else {})
    if explain and (model.stored.model.terms or model.stored.dataset.has_dates):
        columns["why"] = list
    counted = counting(blocks, people, "users", top, bar=everyone and not output.on_screen)
    output.stream(
        {"model": model.name, "unmatched": unmatched},
        "recommendations",
        columns,
        ([found.as_row(explain=explain, basis=basis) for found in block] for block in counted),
        lambda rows: table(rows, several=people > 1),
    )


def _check_whom(
    users: list[str], described: bool, *, everyone: bool, stranger: bool, together: bool
) -> None:
    if everyone and (users or described or stranger or together):
        raise UsageError(
            "--all conflicts with --user, --rate, --from, --stranger and --together. Keep one."
        )
    if stranger and (users or described or together):
        raise UsageError(
            "--stranger conflicts with --user, --rate, --from and --together. Keep one."
        )
    if not (everyone or stranger or users or described):
        raise UsageError(
            "Say whom the list is for, with --user, --all, --rate, --from or --stranger."
        )
    if described and len(users) > 1 and not together:
        raise UsageError(
            "--rate and --from add to one person's ratings. Give one --user at most, or --together."
        )


def table(rows: Sequence[Row], *, several: bool = False, title: str = "") -> Any:
    from rich.console import Group

    def shown(row: Row) -> Row:
        stars, why = row["predicted_rating"], row.get("why", ())
        reasons = [it for it in row.get("because", ()) if it["item"] != row["item"] or not why]
        return {
            **row,
            "score": f"{row['score']:.2f}",
            "predicted": None if stars is None else f"{stars:.1f}",
            "because": "; ".join(
                it["title"] + ("" if it["rating"] is None else f" = {it['rating']:g}")
                for it in reasons
            ),
            "why": "; ".join(why),
        }

    columns = {
        "user": several,
        "rank": True,
        "item": True,
        "title": any(row["title"] != row["item"] for row in rows),
        "score": True,
        "predicted": rows[0]["predicted_rating"] is not None,
        "basis": "basis" in rows[0],
        "because": any(row.get("because") for row in rows),
        "why": any(row.get("why") for row in rows),
    }
    listing = terminal.table(map(shown, rows), [name for name in columns if columns[name]], title)
    return Group(listing, terminal.line(_SCORE.format(" and liked" * columns["predicted"])))
