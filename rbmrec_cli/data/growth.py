"""Appending entries, users, items and titles to a dataset. No id is ever renumbered."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue, Details
from rbmrec_cli.data.csr import Array, CsrMatrix, offsets
from rbmrec_cli.data.dataset import Dataset, ItemState, Part
from rbmrec_cli.data.events import distinct_events, event_keys, merged, purchases
from rbmrec_cli.data.features import DEFAULT_FEATURES, feature_matrix
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.new_items import only_in_titles
from rbmrec_cli.data.ordering import order_by, ranks
from rbmrec_cli.data.texts import UNKNOWN, Texts
from rbmrec_cli.errors import RbmrecError

_HELD = "events that are held already"
_ENOUGH_IDS = 20  # to expect a known one among them


@dataclass(frozen=True, eq=False)
class Growth:
    dataset: Dataset
    is_added: Array  # (entries,) bool: those of `dataset` that are new, or replace an older one
    added: dict[str, int]  # users; items with their first entry; ratings; new_items, from titles
    replaced: int  # how many of the added ratings took an older one's place
    skipped: int  # events that were held already, or are older than their pair's entry
    dropped: dict[str, int]  # every row that was left out, by reason


def grow(
    dataset: Dataset,
    events: Interactions,
    report: ReadReport,
    details: Mapping[str, Details] | None = None,
) -> Growth:
    """`dataset` with `events`, which join its training part. `details` describes items by id."""
    ids_in_log, events = events.item_ids, purchases(events, report).renumbered()
    user_ids, users = _appended(dataset.users, events.user_ids)
    item_ids, items = _appended(dataset.catalogue.ids, events.item_ids)
    events = replace(events, users=users[events.users], items=items[events.items]).by_pair()
    _note_strange_ids(dataset, events, user_ids, item_ids, report)
    ratings, parts, is_added = dataset.ratings, np.asarray(dataset.parts), None
    fold_in, held_events, replaced = dataset.fold_in, dataset.events, 0
    if len(events):
        entries, held_events, older = _news(dataset, events, report)
        ratings, sources = _with_entries(dataset, entries, older, len(user_ids))
        is_added, replaced = sources == UNKNOWN, int(np.count_nonzero(older != UNKNOWN))
        parts = np.append(parts, np.uint8(Part.TRAIN))[sources]
        fold_in = None if fold_in is None else np.append(fold_in, False)[sources]
    if is_added is None:
        is_added = np.zeros(ratings.size, bool)
    limit = dataset.origin.get("max_new_items")
    new = only_in_titles(details or {}, item_ids + ids_in_log, len(item_ids), limit, report)
    states = np.full(len(item_ids) + len(new), ItemState.LISTED, np.uint8)
    states[: len(dataset.catalogue)] = 0 if dataset.item_states is None else dataset.item_states
    states[items] = ItemState.RATED
    grown = replace(
        dataset,
        users=Texts.of(user_ids),
        catalogue=_catalogue(dataset, item_ids + new, details or {}),
        ratings=replace(ratings, n_columns=len(states)),
        parts=parts,
        item_states=states if states.any() else None,
        fold_in=fold_in,
        events=held_events,
    )
    _note_untitled(dataset.catalogue, grown.catalogue, report)
    added = {
        "users": len(user_ids) - len(dataset.users),
        "items": int(np.count_nonzero(~grown.is_new) - np.count_nonzero(~dataset.is_new)),
        "ratings": int(np.count_nonzero(is_added)),
        "new_items": len(new),
    }
    return Growth(grown, is_added, added, replaced, report.dropped[_HELD], dict(report.dropped))


def _appended(held: Texts, ids: list[str]) -> tuple[list[str], Array]:
    """The `held` ids followed by those of `ids` that they lack, and the index of each of `ids`."""
    indices = held.find(ids).astype(np.int32)
    unknown = np.flatnonzero(indices == UNKNOWN)
    indices[unknown] = len(held) + np.arange(len(unknown))
    return held.tolist() + [ids[at] for at in unknown], indices


def _note_strange_ids(
    dataset: Dataset,
    events: Interactions,
    user_ids: list[str],
    item_ids: list[str],
    report: ReadReport,
) -> None:
    """Another spelling of the ids, or swapped columns, would pass for growth."""
    for kind, ids, held, indices in (
        ("user", user_ids, len(dataset.users), np.unique(events.users)),
        ("item", item_ids, len(dataset.catalogue), np.unique(events.items)),
    ):
        known = np.count_nonzero(indices < held)
        if len(indices) >= _ENOUGH_IDS and known < len(indices) / _ENOUGH_IDS:
            report.note(
                f"The model knows only {known:,} of these {len(indices):,} {kind}s: its ids are "
                f"like {ids[0]!r}, and these like {ids[-1]!r}. If they are not new, check the "
                "columns and how the ids are written."
            )


def _note_untitled(old: Catalogue, grown: Catalogue, report: ReadReport) -> None:
    untitled = [at for at in range(len(old), len(grown)) if not grown.titles[at]]
    if untitled and any(old.titles.tolist()):
        report.note(
            f"Added items that have no title and will show their id: {len(untitled):,}, such as "
            f"{grown.ids[untitled[0]]!r}. --titles describes them, now or in a later update."
        )


def _news(
    dataset: Dataset, events: Interactions, report: ReadReport
) -> tuple[Interactions, Array | None, Array]:
    """The entries to add; the hashes of all weighted events; and the entry that each replaces."""
    held, held_events = dataset.ratings, dataset.events
    has_times = held.times is not None and events.times is not None
    events = _on_scale(dataset, _with_times(dataset, events, report), report)
    if held.weights is None:
        if events.weights is not None:
            report.note(
                "The model's data has no weights, so all events above weight 0 count alike."
            )
        events = replace(events, weights=None, kinds=None)
    else:
        weights = np.ones(len(events), np.float32) if events.weights is None else events.weights
        events = distinct_events(replace(events, weights=weights), report)
        keys = event_keys(events)
        known = np.zeros(0, np.int64) if held_events is None else np.asarray(held_events)
        unseen = _find(keys, known) == UNKNOWN
        report.drop(_HELD, np.count_nonzero(~unseen))
        events, held_events = events.take(unseen), np.sort(np.append(known, keys[unseen]))
    entries = merged(events, dataset.repeats, report) if len(events) else events
    older = _older(dataset, entries)
    is_held, at = older != UNKNOWN, older.clip(0)
    values = np.where(is_held & np.isnan(entries.values), held.values[at], entries.values)
    if held.weights is not None and entries.weights is not None:
        weights, times = entries.weights + is_held * held.weights[at], entries.times
        if held.times is not None and times is not None:
            times = np.where(is_held, np.maximum(times, held.times[at]), times)
        return replace(entries, values=values, times=times, weights=weights), held_events, older
    if dataset.repeats:
        keep = ~is_held
    elif has_times and held.times is not None:
        keep = ~is_held | (entries.times > held.times[at])
    else:  # nothing shows which is newer, so only another rating is news
        keep = ~is_held | (~np.isnan(values) & (values != held.values[at]))
    report.drop(_HELD, np.count_nonzero(~keep))
    return replace(entries, values=values).take(keep), held_events, older[keep]


def _with_times(dataset: Dataset, events: Interactions, report: ReadReport) -> Interactions:
    """With times of the dataset's kind. Format 1 has none, but needs their order."""
    held = dataset.ratings.times
    if not dataset.dated:
        return replace(events, times=None)
    if held is None:
        return events
    if events.times is None:
        report.note("The new entries have no times, so they get the latest that the model has.")
        return replace(events, times=np.full(len(events), np.max(held)))
    if events.has_dates != dataset.has_dates:
        old, new = ("dates", "positions") if dataset.has_dates else ("positions", "dates")
        raise RbmrecError(
            f"The model's entries have {old}, and the new ones have {new}. "
            f"Give them {old} too, or ignore their times with --columns time=_."
        )
    return events


def _on_scale(dataset: Dataset, events: Interactions, report: ReadReport) -> Interactions:
    """A model's levels are fixed: a rating a little off the scale takes its nearer end."""
    if (scale := dataset.scale) is None:
        return replace(events, values=np.full_like(events.values, np.nan))
    values, slack = events.values, (scale.high - scale.floor) / 2
    if (far := (values < scale.floor - slack) | (values > scale.high + slack)).any():
        raise RbmrecError(
            f"The new rating {values[far][0]:g} is far off the model's scale of {scale.low:g} to "
            f"{scale.high:g}. Correct it, or see --unrated. Another scale needs `rbmrec prepare`."
        )
    if off := np.count_nonzero((values < scale.low) | (values > scale.high)):
        report.note(f"Ratings off the model's scale take its nearer end: {off:,}.")
    return replace(events, values=values.clip(scale.low, scale.high))


def _older(dataset: Dataset, entries: Interactions) -> Array:
    """The dataset's entry of the same pair as each, and with repeats of the same time."""
    held, users = dataset.ratings, np.unique(entries.users)
    if dataset.repeats and held.times is None and held.weights is not None:
        return np.full(len(entries), UNKNOWN)  # each event that was not held is an entry
    users = users[users < held.n_rows]
    own = held.take(users)
    theirs = Interactions([], [], users[own.rows], own.indices, own.values, own.times)
    ours = replace(entries, kinds=None, times=None if held.times is None else entries.times)
    old_keys, keys = (
        event_keys(it) if dataset.repeats else it.users.astype(np.int64) << 32 | it.items
        for it in (theirs, ours)
    )
    order = np.argsort(old_keys)
    return np.append(held.positions(users)[order], UNKNOWN)[_find(keys, old_keys[order])]


def _find(keys: Array, ordered: Array) -> Array:
    """The index of each key among `ordered`, or `UNKNOWN`."""
    first = np.searchsorted(ordered, keys)
    return np.where(first < np.searchsorted(ordered, keys, "right"), first, UNKNOWN)


def _with_entries(
    dataset: Dataset, entries: Interactions, older: Array, n_users: int
) -> tuple[CsrMatrix, Array]:
    """The merged matrix, and each entry's index in the dataset's, or `UNKNOWN` for one added."""
    held = dataset.ratings
    keep = np.ones(held.size, bool)
    keep[older[older != UNKNOWN]] = False
    if len(entries) and entries.times is not None:
        shuffle = entries.shuffle_keys(dataset.origin["split"]["seed"])
        entries = entries.take(order_by(entries.users, ranks(entries.times), shuffle))

    def joined(old: Array | None, new: Array | None) -> Array | None:
        return None if old is None or new is None else np.append(np.asarray(old)[keep], new)

    rows, times = np.append(held.rows[keep], entries.users), joined(held.times, entries.times)
    order = order_by(rows) if times is None else order_by(rows, ranks(times))
    indptr = offsets(np.bincount(rows, minlength=n_users))
    items = np.append(np.asarray(held.indices)[keep], entries.items)
    values = np.append(np.asarray(held.values)[keep], entries.values)
    both = CsrMatrix(indptr, items, values, 0, times, joined(held.weights, entries.weights))
    sources = np.append(np.flatnonzero(keep), np.full(len(entries), UNKNOWN))
    return both.gather(indptr, order), sources[order]


def _catalogue(dataset: Dataset, ids: list[str], details: Mapping[str, Details]) -> Catalogue:
    """Newer details replace older ones. Only items that had no features gain any."""
    old = dataset.catalogue
    items = old.details() + [Details()] * (len(ids) - len(old))
    for at, item in zip(Texts.of(ids).find(list(details)), details.values(), strict=True):
        if at != UNKNOWN:
            items[at] = item.or_else(items[at])
    catalogue = Catalogue.described(ids, items)
    if old.features is None or old.feature_names is None:
        return catalogue
    names, columns = old.feature_names.tolist(), dataset.origin.get("item_features")
    known = [[names[at] for at in old.features.indices[span]] for span in old.features.spans()]
    known += [[]] * (len(ids) - len(old))
    rows = (
        own or item.features(columns or DEFAULT_FEATURES)
        for own, item in zip(known, items, strict=True)
    )
    return replace(catalogue, features=feature_matrix(rows, names), feature_names=old.feature_names)
