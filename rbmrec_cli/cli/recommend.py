"""`rbmrec recommend`, `similar`, `search`, `audience` and `predict`"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.jobs.options import ModelChoice
from rbmrec_cli.options import option
from rbmrec_cli.recommend.options import (
    AudienceOptions,
    FileOptions,
    Filters,
    PersonOptions,
    RecommendOptions,
    SearchOptions,
    TopOptions,
    UsersOptions,
)

if TYPE_CHECKING:
    from rbmrec_cli.recommend.results import Recommendation
    from rbmrec_cli.recommender import Recommender

_COLUMNS = dict(user=str, rank=int, item=str, title=str, score=float, predicted_rating=float)  # noqa: C408
_BASIS = "basis: the model, a pair that is rated already, or an average to fall back on."
_SCORE = "score: the log odds of being chosen{}. Compare it only within one list."
_NEIGHBOUR_COLUMNS = {"rank": int, "item": str, "title": str, "score": float}
_BLOCK = 100_000  # predictions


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

    users, session, explain = list(dict.fromkeys(options.user)), _session(options), options.explain
    model = _open(choice, compute)
    given = options.given(UsersOptions)
    named = [*(title for title, _ in session), *ids_in(options.cart)]
    check = partial(model.check_items, named, options.unknown)
    given["filters"] = _with_files_read(filters, model, files, check)
    if options.everyone:
        _note_test_part(model, options)
    blocks: Iterable[list[Recommendation]]
    if options.together or options.stranger or session or options.exports or options.cart:
        given |= {"ratings": session, "exports": _exports(options, model, files)}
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
    counted = _counting(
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
                _readable(it["title"]) + ("" if it["rating"] is None else f" = {it['rating']:g}")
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
    listing = _titled(map(shown, rows), [name for name in columns if columns[name]], title)
    return Group(listing, terminal.line(_SCORE.format(" and liked" * columns["predicted"])))


def _titled(
    rows: Iterable[Row], columns: Sequence[str] | None = None, title: str = "", legend: str = ""
) -> Any:
    """A table whose items' titles are as people write them."""
    shown = ({**row, "title": _readable(row["title"])} for row in rows)
    return terminal.table(shown, columns, title, legend)


def _readable(title: str) -> str:
    from rbmrec_cli.data.matching import readable

    return readable(title)


class SimilarFlags(TopOptions):
    items: Any = option((), "The items.", argument=True, repeat=True, metavar="TITLE|ID...")
    everything: bool = option(False, "A list for every item.", flag="--all", keyword=False)

    def validate(self) -> None:
        if self.everything == bool(self.items):
            raise UsageError("Give either the titles or ids of some items, or --all.")


def similar(
    options: SimilarFlags,
    filters: Filters,
    files: FileOptions,
    choice: ModelChoice,
    compute: ComputeOptions,
    output: Output,
) -> None:
    """List the items most like one item, or like each of several.

    \b
    Examples:
      rbmrec similar "Toy Story"
      rbmrec similar "alien (1979)" "Heat (1995)" --year 1990- --top 5
      rbmrec similar --all --out neighbours.parquet
    """
    model = _open(choice, compute)
    filters = _with_files_read(filters, model, files, partial(model.check_items, options.items))
    ids = [model.item_id(text) for text in options.items]
    head = {"model": model.name}
    if len(ids) == 1:
        head |= {"item": ids[0], "title": model.title(ids[0])}
    columns = _NEIGHBOUR_COLUMNS if len(ids) == 1 else {"source": str, **_NEIGHBOUR_COLUMNS}
    ids = list(dict.fromkeys(ids))
    blocks = model.similar_many(ids or None, **options.given(TopOptions), filters=filters)
    if reason := (first := next(blocks)).reason:
        head["reason"] = reason
    count = len(ids or model.stored.dataset.catalogue)
    counted = _counting(
        chain([first], blocks),
        count,
        "items",
        options,
        bar=options.everything and not output.on_screen,
    )
    output.stream(
        head,
        "similar",
        columns,
        ([{name: getattr(it, name) for name in columns} for it in block] for block in counted),
        partial(
            _titled,
            title=f"Like {_readable(head['title'])}" if "title" in head else "",
            legend="score: how alike the items are, from -1 to 1.",
        ),
    )


class SearchFlags(SearchOptions):
    text: Any = option(
        (), "Words of a title, or an id.", argument=True, required=True, repeat=True, metavar="TEXT"
    )


def search(options: SearchFlags, choice: ModelChoice, output: Output) -> None:
    """List the titles that match, the best known first.

    Case, accents, articles and a typo are forgiven, and a word need only be begun.

    \b
    Examples:
      rbmrec search toy stroy
    """
    model, text = _open(choice, ComputeOptions()), " ".join(options.text)
    if not (found := model.search(text, top=options.top)):
        terminal.note(f"No title matches {text!r}.")
    columns = {"item": str, "title": str, "genres": list, "ratings": int}
    count = "ratings" if model.stored.dataset.scale else "times chosen"
    output.stream(
        {"model": model.name},
        "items",
        columns,
        [[vars(it) | {"genres": list(it.genres)} for it in found]],
        lambda rows: _titled(
            [{**row, "genres": ", ".join(row["genres"]), count: row["ratings"]} for row in rows],
            ["item", "title", *["genres"] * any(it.genres for it in found), count],
        ),
    )


def audience(options: AudienceOptions, choice: ModelChoice, output: Output) -> None:
    """List the users most likely to take an item soon, or any of several.

    A new item is known by its features.

    \b
    Examples:
      rbmrec audience "Toy Story" --top 100 --exclude-owners --out audience.csv
    """
    model = _open(choice, ComputeOptions())
    found = model.audience(**options.given())
    if len(found) < options.top:
        terminal.note(f"Fewer than {options.top:,} users qualify: only {len(found):,}.")
    columns = {"rank": int, "user": str, "score": float}
    shown = partial(
        terminal.table, legend="score: higher is likelier. Compare it only within one list."
    )
    output.stream({"model": model.name}, "audience", columns, [[vars(it) for it in found]], shown)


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
    users, items, path, session = options.user, options.item, options.path, _session(options)
    model, described = _open(choice, compute), bool(session or options.exports)
    head: dict[str, Any] = {"model": model.name}
    if described:
        user, exports = users[0] if users else None, _exports(options, model, files)
        predictions = model.predict_for(
            items, user, ratings=session, exports=exports, before=options.before
        )
        head["unmatched"] = predictions.unmatched
    else:
        pairs = _read(path, files, options.columns) if path else _paired(model, users, items)
        predictions = model.predict(pairs, before=options.before)
    if path:
        _note_test_part(model, options)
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
    return _titled(titled, ["item", "title", *list(rows[0])[2:]], legend=legend)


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


def _open(choice: ModelChoice, compute: ComputeOptions) -> "Recommender":
    from rbmrec_cli.jobs.models import open_model
    from rbmrec_cli.recommender import Recommender
    from rbmrec_cli.store.home import Home

    stored = compute.compute().scoring(open_model(choice, terminal.note, lazy=True))
    return Recommender(stored, terminal.note, Home())


def _with_files_read(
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


def _exports(options: Any, model: "Recommender", files: FileOptions) -> list[Any]:
    return [model.read_export(path, **files.given()) for path in options.exports]


def _session(options: Any) -> list[tuple[str, float | None]]:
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


def _note_test_part(model: "Recommender", options: PersonOptions) -> None:
    """Warn whoever makes enough results to score them on the test part."""
    if options.before is None and model.stored.dataset.split_sizes()["test"]:
        honest = "" if model.stored.config["refit"] else " For that, add --before test."
        terminal.note(f"The model has seen the test part, so do not score this on it.{honest}")


def _counting(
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
