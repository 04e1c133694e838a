"""From a list of events to a dataset: its entries, a subset, a catalogue, an order and a split."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue, Details
from rbmrec_cli.data.checks import check_whole
from rbmrec_cli.data.csr import Array, CsrMatrix, offsets
from rbmrec_cli.data.dataset import Dataset, ItemState, Part
from rbmrec_cli.data.events import distinct_events, event_keys, merged, purchases
from rbmrec_cli.data.features import DEFAULT_FEATURES
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.new_items import only_in_titles
from rbmrec_cli.data.ordering import order_within, ranks
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.splits import BY_LAST_ENTRIES, DEFAULT_RATIOS, Ratios, Split
from rbmrec_cli.data.subsets import Subset
from rbmrec_cli.data.texts import Texts
from rbmrec_cli.errors import RbmrecError, UsageError


@dataclass(frozen=True)
class Preparation:
    split: Split = field(default_factory=Split)
    subset: Subset = field(default_factory=Subset)
    like_from: float | None = None
    repeats: bool = False
    item_features: tuple[str, ...] = DEFAULT_FEATURES
    max_new_items: int | None = None

    def __post_init__(self) -> None:
        if self.like_from is not None:
            if not (isinstance(self.like_from, Real) and math.isfinite(self.like_from)):
                raise UsageError("--like-from needs a rating, such as 4.")
            vars(self)["like_from"] = float(self.like_from)
        if self.max_new_items is not None:
            vars(self)["max_new_items"] = check_whole("--max-new-items", self.max_new_items, 0)


def build(
    name: str,
    events: Interactions,
    preparation: Preparation,
    report: ReadReport,
    describe: Callable[[Texts], Mapping[str, Details]] = lambda _: {},
    source: dict[str, Any] | None = None,
) -> Dataset:
    """Prepare `events`. `source` goes to the dataset's `origin`.

    `describe` is given the events' item ids, and returns the details of those and other items.
    """
    events = purchases(events, report)
    ids_in_log = events.item_ids
    details = describe(Texts.of(name for name in ids_in_log if "\0" not in name))
    events = events.renumbered().by_pair()
    weighted = None if events.weights is None else distinct_events(events, report)
    entries = merged(weighted or events, preparation.repeats, report)
    del events
    count = len(entries)
    entries = preparation.subset.of(entries, preparation.split.seed, report.dropped)
    if len(entries) < count:
        weighted = weighted and _among(weighted, entries).renumbered()
        entries = entries.renumbered()
    catalogue = Catalogue.of(entries.item_ids)
    if details:
        catalogue = _catalogue(entries.item_ids, ids_in_log, details, preparation, report)
    origin = {**(source or {}), **asdict(preparation), "dropped": dict(report.dropped)}
    dataset = _assemble(name, entries, catalogue, preparation, report, origin)
    return replace(dataset, events=np.sort(event_keys(weighted))) if weighted else dataset


def dataset_of(
    name: str,
    users: Array,
    items: Array,
    values: Array,
    times: Array | None = None,
    *,
    ratios: Ratios = DEFAULT_RATIOS,
    split: str = "random",
    seed: int = 0,
    catalogue: Catalogue | None = None,
    has_dates: bool = False,
    repeats: bool = False,
    weights: Array | None = None,
    features: bool = False,
    new_items: int = 0,
) -> Dataset:
    """A dataset of indices, which are kept. Ids count from 1.

    `times` are Unix seconds if `has_dates`, else positions. `features` come from the catalogue's
    genres, years and titles. The last `new_items` of the catalogue are those that `items` lacks.
    """

    def ids(count: int) -> list[str]:
        return [str(index + 1) for index in range(count)]

    catalogue = catalogue or Catalogue.of(ids(int(items.max()) + 1 + new_items))
    events = Interactions(
        ids(int(users.max()) + 1),
        catalogue.ids.tolist()[: len(catalogue) - new_items],
        users.astype(np.int32),
        items.astype(np.int32),
        values.astype(np.float32),
        None if times is None else times.astype(np.float64),
        has_dates,
        None if weights is None else weights.astype(np.float32),
    )
    if features:
        catalogue = catalogue.with_features(n_new=new_items)
    preparation = Preparation(Split(split, ratios, seed), repeats=repeats)
    entries = merged(events.by_pair(), repeats, ReadReport())
    return _assemble(name, entries, catalogue, preparation, ReadReport(), asdict(preparation))


def split_again(dataset: Dataset) -> Dataset:
    """A grown dataset with its split drawn afresh, by the same method, ratios and seed."""
    ratings, split = dataset.ratings, Split(**dataset.origin["split"])
    if split.test_from:  # that date would hold out all that the dataset has grown by
        split = Split("time", seed=split.seed)
    times = ratings.times
    if dataset.dated and times is None:  # format 1 keeps only each user's order
        times = np.arange(ratings.size, dtype=np.float64)
        split = replace(split, method="latest") if split.method == "time" else split
    items, values, weights = ratings.indices, ratings.values, ratings.weights
    entries = Interactions(
        dataset.users.tolist(), [], ratings.rows, items, values, times, weights=weights
    )
    ordered, parts, fold_in = _split(entries, split, len(dataset.catalogue))
    ordered = replace(ordered, times=None) if ratings.times is None else ordered
    return replace(dataset, ratings=ordered, parts=parts, fold_in=fold_in)


def _among(events: Interactions, entries: Interactions) -> Interactions:
    """The events of the users and items that `entries` have."""
    return events.take(np.isin(events.users, entries.users) & np.isin(events.items, entries.items))


def _catalogue(
    rated: list[str],
    ids_in_log: list[str],
    details: Mapping[str, Details],
    preparation: Preparation,
    report: ReadReport,
) -> Catalogue:
    """The `rated` items, then the new ones: those of `details` that the log never named."""
    ids, rows = list(details), [*details.values(), Details()]  # UNKNOWN picks the last
    found = [rows[at] for at in Texts.of(ids).find(rated)]
    if untitled := [name for name, item in zip(rated, found, strict=True) if not any(item)]:
        report.note(
            f"{len(untitled):,} of {len(rated):,} items have no title and will show their id, "
            f"such as {untitled[0]!r}. The titles' ids are like {ids[0]!r}."
            + " See --columns and --title-columns."
            * (len(untitled) > len(rated) / 10)
        )
    new = only_in_titles(ids, ids_in_log, len(rated), preparation.max_new_items, report)
    found += [details[name] for name in new]
    catalogue = Catalogue.described(rated + new, found)
    return catalogue.with_features(found, preparation.item_features, len(new))


def _assemble(
    name: str,
    entries: Interactions,
    catalogue: Catalogue,
    preparation: Preparation,
    report: ReadReport,
    origin: dict[str, Any],
) -> Dataset:
    ratings, parts, fold_in = _split(entries, preparation.split, len(catalogue))
    scale = _scale(ratings.values, parts, preparation.like_from, report)
    if scale is None:
        ratings = ratings.with_values(np.full_like(ratings.values, np.nan))
    item_states = np.full(len(catalogue), ItemState.NEW, np.uint8)
    item_states[: len(entries.item_ids)] = ItemState.RATED
    return Dataset(
        name,
        Texts.of(entries.user_ids),
        catalogue,
        ratings,
        parts,
        scale,
        dated=entries.times is not None,
        origin=origin,
        has_dates=entries.has_dates,
        repeats=preparation.repeats,
        item_states=item_states if item_states.any() else None,
        fold_in=fold_in,
    )


def _split(
    entries: Interactions, split: Split, n_items: int
) -> tuple[CsrMatrix, Array, Array | None]:
    """Entries that are in order of user as a matrix in order of time, its parts and its fold-in."""
    parts = split.parts(entries)
    fold_in = split.fold_in(entries, parts)
    indptr = offsets(np.bincount(entries.users, minlength=len(entries.user_ids)))
    ratings = CsrMatrix(
        indptr, entries.items, entries.values, n_items, entries.times, entries.weights
    )
    if entries.times is None:
        return ratings, parts, fold_in
    ties = [parts] if split.method in BY_LAST_ENTRIES else []
    shuffle = entries.shuffle_keys(split.seed)
    order = order_within(entries.users, ranks(entries.times), *ties, shuffle)
    return ratings.gather(indptr, order), parts[order], None if fold_in is None else fold_in[order]


def _scale(
    values: Array, parts: Array, like_from: float | None, report: ReadReport
) -> Scale | None:
    """The scale of the ratings before the test part, if they tell any item from another."""
    scale = Scale.of(values[parts != Part.TEST], like_from)
    if scale and (scale.low == scale.high or np.isnan(values[parts == Part.TRAIN]).all()):
        report.note(
            "The ratings to learn from do not differ, so they are taken as implicit feedback: "
            "each row says only that the user chose the item."
        )
        scale = None
    if like_from is not None and not (scale and like_from <= scale.high):
        found = f"the highest rating is {scale.high:g}" if scale else "implicit data has no ratings"
        raise RbmrecError(f"--like-from {like_from:g} cannot apply: {found}. Leave it out.")
    return scale
