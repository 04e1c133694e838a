"""From the rows of a log to a dataset: a subset, a catalogue, an order and a split."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from rbmrec_cli.data.attributes import with_values
from rbmrec_cli.data.catalogue import Catalogue, Descriptions, Details, only_in_titles
from rbmrec_cli.data.csr import Array, CsrMatrix, offsets
from rbmrec_cli.data.dataset import Dataset, ItemState, Part
from rbmrec_cli.data.dislikes import Dislikes, ItemsByUser, without_dislikes
from rbmrec_cli.data.events import distinct_events, event_keys, file_keys, has_repeats, merged
from rbmrec_cli.data.expressions import check_rule
from rbmrec_cli.data.features import DEFAULT_FEATURES
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.ordering import order_within, ranks
from rbmrec_cli.data.returns import without_returns
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.splits import AUTO, BY_LAST_ENTRIES, DEFAULT_RATIOS, Ratios, Split
from rbmrec_cli.data.subsets import Subset
from rbmrec_cli.data.texts import Texts
from rbmrec_cli.errors import RbmrecError


@dataclass(frozen=True)
class Preparation:
    split: Split = field(default_factory=Split)
    subset: Subset = field(default_factory=Subset)
    like_from: float | None = None
    repeats: bool | None = False  # None keeps them where an unrated log has any
    item_features: tuple[str, ...] = DEFAULT_FEATURES
    max_new_items: int | None = None
    keep_returned: bool = False
    listable: str | None = None


def build(
    name: str,
    events: Interactions,
    preparation: Preparation,
    report: ReadReport,
    describe: Callable[[Texts], Descriptions] = lambda _: Descriptions(),
    source: dict[str, Any] | None = None,
) -> Dataset:
    """Prepare `events`. `source` goes to the dataset's `origin`.

    `describe` is given the events' item ids, and describes those and other items.
    """
    events, dislikes = without_dislikes(events, report)
    if dislikes and not len(events):
        raise RbmrecError("Every event is a dislike, so there is nothing to learn. See --weights.")
    ids_in_log, is_timed = events.item_ids, events.times is not None
    described = describe(Texts.of(name for name in ids_in_log if "\0" not in name))
    keys = [] if events.has_dates else [own[-1:] for own in file_keys(events)]
    events = distinct_events(events.renumbered().by_pair(), report)
    keys += [event_keys(events)] if is_timed and events.weights is not None else []
    listed = len(events)
    events, settled = without_returns(events, report, keep_returned=preparation.keep_returned)
    if not len(events):
        raise RbmrecError("Every purchase was returned. --keep-returned learns from them anyway.")
    chosen = ["split"] * (preparation.split.method == AUTO)
    if (repeats := preparation.repeats) is None:
        repeats = bool(np.isnan(events.values).all()) and has_repeats(events)
        chosen.append("repeats")
    log = preparation.subset.of(
        merged(events, repeats, report), preparation.split.seed, report.dropped
    )
    del events
    log = log.renumbered() if len(log) < listed else log
    preparation = replace(preparation, repeats=repeats, split=preparation.split.resolved(log))
    catalogue = Catalogue.of(log.item_ids)
    if described.details:
        catalogue = _catalogue(log.item_ids, ids_in_log, described, preparation, report)
    if preparation.listable is not None:
        check_rule(preparation.listable, catalogue, report.note)
    origin = {**(source or {}), **asdict(preparation), "chosen": chosen}
    origin["listing"] = _listing(catalogue, preparation.listable, dislikes)
    origin["dropped"] = dict(report.dropped)
    dataset = _assemble(name, log, catalogue, preparation, report, origin)
    seen = np.sort(np.concatenate([*keys, settled]))
    return replace(dataset, events=seen if len(seen) else None, dislikes=Dislikes.of(dislikes))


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
        is_new = np.arange(len(catalogue)) >= len(events.item_ids)
        catalogue = catalogue.with_features(is_new=is_new)
    preparation = Preparation(Split(split, ratios, seed), repeats=repeats)
    log = merged(events.by_pair(), repeats, ReadReport())
    return _assemble(name, log, catalogue, preparation, ReadReport(), asdict(preparation))


def refreshed(dataset: Dataset) -> Dataset:
    """A dataset that updates have revised, as `prepare` would make it of all that it now holds.

    Its features, its scale and its split are worked out again. A given test part stays.
    """
    if not dataset.states:
        return dataset
    catalogue = dataset.catalogue.with_features(dataset.feature_columns, dataset.is_new)
    dataset, origin = replace(dataset, catalogue=catalogue), dataset.origin
    if not dataset.split_is_stale:
        return dataset
    split, log = Split(**origin["split"]), dataset.interactions()
    if origin.get("test") or origin.get("fold"):
        log = replace(log, given_test=dataset.parts == Part.TEST)
    elif split.test_from:  # that date would hold out all that the dataset has grown by
        split = Split("time", seed=split.seed)
    elif "split" in origin.get("chosen", ()):
        split = replace(split, method=AUTO, ratios=split.asked_ratios or split.ratios)
    only_order = dataset.dated and log.times is None  # as format 1 keeps it
    if only_order:
        log = replace(log, times=np.arange(len(log), dtype=np.float64))
        split = replace(split, method="latest") if split.method == "time" else split
    log = log.by_pair()
    split = split.resolved(log)
    ratings, parts, fold_in, quantities = _split(log, split, len(catalogue))
    scale = dataset.scale and Scale.of(ratings.values[parts != Part.TEST], origin.get("like_from"))
    return replace(
        dataset,
        ratings=replace(ratings, times=None) if only_order else ratings,
        parts=parts,
        scale=scale if scale and scale.low < scale.high else dataset.scale,
        origin=origin | {"split": asdict(split), "split_is_stale": False},
        fold_in=fold_in,
        quantities=quantities,
    )


def _catalogue(
    rated: list[str],
    ids_in_log: list[str],
    described: Descriptions,
    preparation: Preparation,
    report: ReadReport,
) -> Catalogue:
    """The `rated` items, then the new ones: those `described` that the log never named."""
    details = described.details
    ids, rows = list(details), [*details.values(), Details()]  # UNKNOWN picks the last
    found = [rows[at] for at in Texts.of(ids).find(rated)]
    untitled = [name for name, item in zip(rated, found, strict=True) if item is rows[-1]]
    if any(map(any, found)):
        untitled = [name for name, item in zip(rated, found, strict=True) if not any(item)]
    if untitled:
        report.note(
            f"{len(untitled):,} of {len(rated):,} items have no title and will show their id, "
            f"such as {untitled[0]!r}. The titles' ids are like {ids[0]!r}."
            + " See --columns and --title-columns."
            * (len(untitled) > len(rated) / 10)
        )
    new = only_in_titles(ids, ids_in_log, len(rated), preparation.max_new_items, report)
    found += [details[name] for name in new]
    catalogue = Catalogue.of(rated + new, *zip(*found, strict=True))
    catalogue = replace(catalogue, columns=with_values({}, catalogue.ids, described.attributes))
    return catalogue.with_features(preparation.item_features, np.arange(len(found)) >= len(rated))


def _listing(catalogue: Catalogue, rule: str | None, dislikes: ItemsByUser) -> str:
    """A hash of what decides which items may be listed, and is no part of the fingerprint."""
    digest = hashlib.sha256(repr((rule, dislikes, catalogue.types)).encode())
    arrays = [catalogue.genres.data, catalogue.authors.data, catalogue.years]
    for column in catalogue.columns.values():
        arrays += [column.data, *([column.words.data] if column.words else [])]
        arrays += [] if column.starts is None else [column.starts]
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def _assemble(
    name: str,
    log: Interactions,
    catalogue: Catalogue,
    preparation: Preparation,
    report: ReadReport,
    origin: dict[str, Any],
) -> Dataset:
    ratings, parts, fold_in, quantities = _split(log, preparation.split, len(catalogue))
    scale = _scale(ratings.values, parts, preparation.like_from, report)
    if scale is None:
        ratings = ratings.with_values(np.full_like(ratings.values, np.nan))
    item_states = np.full(len(catalogue), ItemState.NEW, np.uint8)
    item_states[: len(log.item_ids)] = ItemState.RATED
    return Dataset(
        name,
        Texts.of(log.user_ids),
        catalogue,
        ratings,
        parts,
        scale,
        dated=log.times is not None,
        origin=origin,
        has_dates=log.has_dates,
        repeats=bool(preparation.repeats),
        item_states=item_states if item_states.any() else None,
        fold_in=fold_in,
        quantities=quantities,
    )


def _split(
    log: Interactions, split: Split, n_items: int
) -> tuple[CsrMatrix, Array, Array | None, Array | None]:
    """Rows in order of user as a matrix in order of time, and its parts, fold-in and quantities."""
    parts = split.parts(log)
    fold_in = split.fold_in(log, parts)
    indptr = offsets(np.bincount(log.users, minlength=len(log.user_ids)))
    ratings = CsrMatrix(indptr, log.items, log.values, n_items, log.times, log.weights)
    if log.times is None:
        return ratings, parts, fold_in, log.quantities
    ties = [parts] if split.method in BY_LAST_ENTRIES else []
    shuffle = log.shuffle_keys(split.seed)
    order = order_within(log.users, ranks(log.times), *ties, shuffle)
    fold_in, quantities = (it if it is None else it[order] for it in (fold_in, log.quantities))
    return ratings.gather(indptr, order), parts[order], fold_in, quantities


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
