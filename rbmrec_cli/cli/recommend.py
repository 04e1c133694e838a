"""`rbmrec recommend`"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.listing import (
    counting,
    note_test_part,
    open_recommender,
    read_exports,
    readable_title,
    session_of,
    titled_table,
    with_files_read,
)
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.jobs.options import ModelChoice
from rbmrec_cli.options import option
from rbmrec_cli.recommend.options import FileOptions, Filters, RecommendOptions, UsersOptions

if TYPE_CHECKING:
    from rbmrec_cli.recommend.results import Recommendation

_COLUMNS = dict(user=str, rank=int, item=str, title=str, score=float, predicted_rating=float)  # noqa: C408
_SCORE = "score: the log odds of being chosen{}. Compare it only within one list."


class RecommendFlags(RecommendOptions):
    """The command stands for three methods: `recommend`, `recommend_many`, `recommend_together`."""

    user: Any = option((), "A known user. Repeat it for several.", repeat=True, metavar="ID")
    everyone: bool = option(False, "Every known user.", flag="--all", keyword=False)
    together: bool = option(False, "One list for every --user and --from given.", keyword=False)

    def validate(self) -> None:
        users, described = {*self.user}, self.ratings or self.exports
        if self.cart and (self.everyone or self.together or len(users) > 1):
            raise UsageError(
                "--cart is one person's. Give one --user at most, and no --all or --together."
            )
        if self.everyone and (users or described or self.stranger or self.together):
            raise UsageError(
                "--all conflicts with --user, --rate, --from, --stranger and --together. Keep one."
            )
        if self.stranger and (users or described or self.together):
            raise UsageError(
                "--stranger conflicts with --user, --rate, --from and --together. Keep one."
            )
        if not (self.everyone or self.stranger or users or described or self.cart):
            raise UsageError(
                "Say whom the list is for, with --user, --all, --rate, --from, --cart or "
                "--stranger."
            )
        if described and len(users) > 1 and not self.together:
            raise UsageError(
                "--rate and --from add to one person's ratings. "
                "Give one --user at most, or --together."
            )


def recommend(
    options: RecommendFlags,
    filters: Filters,
    files: FileOptions,
    choice: ModelChoice,
    compute: ComputeOptions,
    output: Output,
) -> None:
    """List the best items for known users, or for a new one.

    --only and --exclude take a file of ids or titles, an export, or one item. They and the genres
    may be repeated.

    \b
    Examples:
      rbmrec recommend --user 42 --top 10
      rbmrec recommend --rate "the matrix=5" --rate "Titanic (1997)=1" --explain
      rbmrec recommend --from letterboxd.zip --only watchlist.csv --genre Drama
      rbmrec recommend --user 42 --cart "Toy Story" --cart "Heat (1995)"
      rbmrec recommend --together --from ana.csv --from ben.csv
      rbmrec recommend --user 42 --where 'year >= 1990' --offset 10
      rbmrec recommend --user 42 --boost '2:"Drama" in genres'
      rbmrec recommend --all --out lists.parquet
    """
    from rbmrec_cli.recommend.lookup import ids_in

    users, session, explain = (
        list(dict.fromkeys(options.user)),
        session_of(options),
        options.explain,
    )
    model = open_recommender(choice, compute)
    given = options.given(UsersOptions)
    named = [*(title for title, _ in session), *ids_in(options.cart)]
    check = partial(model.check_items, named, options.unknown)
    given["filters"] = with_files_read(filters, model, files, check)
    if options.everyone:
        note_test_part(model, options)
    blocks: Iterable[list[Recommendation]]
    if options.together or options.stranger or session or options.exports or options.cart:
        given |= {"ratings": session, "exports": read_exports(options, model, files)}
        if options.together:
            found = model.recommend_together(users, **given)
        else:
            given |= {"stranger": options.stranger, "cart": options.cart}
            found = model.recommend(users[0] if users else None, **given)
        blocks, unmatched, people = [found], found.unmatched, 1
        has_why = any(it.why is not None for it in found)
    else:
        blocks, unmatched, has_why = model.recommend_many(users or None, **given), [], False
        people = len(users or model.stored.dataset.users)
    basis = options.stranger or options.unknown == "fallback"
    columns = _COLUMNS | ({"basis": str} if basis else {}) | ({"because": list} if explain else {})
    has_counts = model.stored.model.terms or model.stored.model.cart or options.cart
    if explain and (has_counts or has_why or model.stored.dataset.has_dates):
        columns["why"] = list
    counted = counting(
        blocks, people, "users", options, bar=options.everyone and not output.on_screen
    )
    output.stream(
        {"model": model.name, "unmatched": unmatched},
        "recommendations",
        columns,
        ([found.as_row(explain=explain, basis=basis) for found in block] for block in counted),
        lambda rows: table(rows, several=people > 1),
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
                readable_title(it["title"])
                + ("" if it["rating"] is None else f" = {it['rating']:g}")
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
    listing = titled_table(map(shown, rows), [name for name in columns if columns[name]], title)
    return Group(listing, terminal.line(_SCORE.format(" and liked" * columns["predicted"])))
