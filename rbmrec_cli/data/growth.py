"""What new rows change in a dataset: a correction replaces, a repeat counts once, a return cancels.

The rows of each pair that they name go through the steps of `prepare` again, so a dataset that has
grown equals one that was prepared from all of its rows at once.
"""

from dataclasses import replace

import numpy as np

from rbmrec_cli.data.attributes import changed_values
from rbmrec_cli.data.catalogue import Descriptions, Details, only_in_titles
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.dislikes import without_dislikes
from rbmrec_cli.data.events import (
    distinct_events,
    event_keys,
    file_keys,
    float_bits,
    has_repeats,
    merged,
)
from rbmrec_cli.data.expressions import check_rule
from rbmrec_cli.data.interactions import Interactions, ReadReport, natural
from rbmrec_cli.data.ordering import hashed, order_by, ranks
from rbmrec_cli.data.returns import is_return, return_keys, without_returns
from rbmrec_cli.data.revision import Revision, changes
from rbmrec_cli.data.texts import UNKNOWN, Texts
from rbmrec_cli.errors import RbmrecError

HELD = "events that are held already"
_LEAST_OVERLAP = 20  # rows, for a file that begins as an earlier one did to be no coincidence
_TIME_UNITS = (86_400, 60, 1, 0.001)  # in seconds: what an export may have cut its dates to
_FLOAT_NOISE = 5e-6  # seconds


def revision_for(
    dataset: Dataset,
    events: Interactions,
    described: Descriptions,
    report: ReadReport,
    *,
    in_order: bool = False,
    listable: str | None = None,
    is_file: bool = True,
) -> Revision:
    """What some rows and item descriptions change in `dataset`.

    Args:
        events: The rows, in the order of their files. One with a negative weight is a dislike.
        described: What titles files say of items.
        report: Counts each row that is left out.
        in_order: Whether the order of the rows stands for their times.
        listable: A rule to take the place of the dataset's.
        is_file: Whether rows without times may be a file that came before.
    """
    events, dislikes = without_dislikes(events, report)
    named = events.item_ids
    events = _conformed(dataset, replace(events, times=None) if in_order else events, report)
    keys, is_timed = [np.zeros(0, np.int64)], events.times is not None
    if (
        is_file
        and not is_timed
        and (dataset.repeats or dataset.dated or events.weights is not None)
    ):
        events, keys[0] = _unseen_files(dataset, events, report)
    if not is_timed and dataset.ratings.times is not None:
        events = _after_the_end(dataset, events, in_order, report)
    as_listed = numbered(dataset, events)
    events = as_listed.by_pair()
    held = held_pairs(dataset, events)
    repeats = dataset.repeats
    if is_timed and len(events):
        events = _unseen_events(dataset, events, held, report)
        keys += [] if events.weights is None else [event_keys(events)]
        repeats = repeats or _begins_repeats(dataset, events, held)
    events = _without_held(events, held, repeats, report)
    rows = Interactions.stacked([held, events]).by_pair()
    keep_returned = dataset.origin.get("keep_returned", False)
    rows, settled = without_returns(rows, report, keep_returned=keep_returned)
    added, is_new, removed = changes(held, merged(rows, repeats, ReadReport()))
    merged(events.take(~is_return(events)), repeats, report)  # counts the copies among the new rows
    order = _history_order(dataset, added, as_listed)
    added = added.take(order).compacted()
    described, new_items = _new_descriptions(dataset, described, added, named, report)
    added = replace(added, item_ids=added.item_ids + new_items)
    if listable is not None or (described and dataset.origin.get("listable")):
        catalogue = replace(dataset.catalogue, features=None, feature_names=None)
        catalogue = catalogue.revised(catalogue.ids.extended(added.item_ids)[0], described, ())
        check_rule(dataset.rule if listable is None else listable, catalogue, report.note)
    revision = Revision(
        "",
        added,
        is_new[order],
        removed.compacted(),
        np.concatenate([*keys, settled]),
        described,
        repeats,
        dict(report.settled),
        dataset.dislikes.lacking(dislikes),
        None if listable == dataset.rule else listable,
    )
    return revision.following(dataset.state)


def _conformed(dataset: Dataset, events: Interactions, report: ReadReport) -> Interactions:
    """With the dataset's kind of times, ratings and weights."""
    held = dataset.ratings
    if not len(events):
        return dataset.interactions(np.zeros(0, np.int64))
    if held.times is None:
        if dataset.dated and events.times is not None:  # format 1 keeps only each user's order
            events = events.take(np.argsort(events.times, kind="stable"))
        events = replace(events, times=None)
    elif events.times is not None and events.has_dates != dataset.has_dates:
        old, new = ("dates", "positions") if dataset.has_dates else ("positions", "dates")
        raise RbmrecError(
            f"The dataset has {old}, and the new rows have {new}. "
            f"Give them {old} too, or ignore their times with --columns time=_."
        )
    if held.weights is None:
        if events.weights is not None:
            report.note("The dataset has no weights, so all events above weight 0 count alike.")
        events = replace(events, weights=None, kinds=None)
    elif events.weights is None:
        events = replace(events, weights=np.ones(len(events), np.float32))
    if (scale := dataset.scale) is None:
        return replace(events, values=np.full_like(events.values, np.nan))
    if (far := scale.is_far(values := events.values)).any():
        raise RbmrecError(
            f"The new rating {values[far][0]:g} is far off the model's scale of {scale.low:g} to "
            f"{scale.high:g}. Correct it, or see --unrated. Another scale needs `rbmrec prepare`."
        )
    if off := np.count_nonzero((values < scale.low) | (values > scale.high)):
        report.note(f"Ratings off the model's scale are learnt as its nearer end: {off:,}.")
    return events


def is_seen(dataset: Dataset, keys: Array) -> Array:
    if dataset.events is None:
        return np.zeros(len(keys), bool)
    return _find(keys, np.asarray(dataset.events)) != UNKNOWN


def _unseen_files(
    dataset: Dataset, events: Interactions, report: ReadReport
) -> tuple[Interactions, Array]:
    """Without the files that came before, whole or as the start of a longer one; and their keys."""
    keep: list[Array] = [np.zeros(0, bool)]
    keys: list[int] = []
    for prefixes in file_keys(events):
        seen = is_seen(dataset, prefixes) | np.isin(prefixes, keys)
        seen[: min(_LEAST_OVERLAP, len(seen)) - 1] = False
        keep.append(np.arange(len(seen)) > np.flatnonzero(seen).max(initial=-1))
        keys += [] if seen[-1] else [prefixes[-1]]
    report.drop(HELD, np.count_nonzero(~(unseen := np.concatenate(keep))))
    return events.take(unseen), np.array(keys, np.int64)


def _after_the_end(
    dataset: Dataset, events: Interactions, in_order: bool, report: ReadReport
) -> Interactions:
    """Rows without times follow all that the dataset holds: one by one, or as one basket."""
    steps = np.arange(1.0, len(events) + 1) if in_order else np.ones(len(events))
    if len(events) and not in_order:
        report.note("The new rows have no times, so they come just after the dataset's latest.")
    assert dataset.ratings.times is not None
    return replace(events, times=np.max(dataset.ratings.times) + steps, has_dates=dataset.has_dates)


def numbered(dataset: Dataset, events: Interactions) -> Interactions:
    """By the dataset's indices. Ids that it lacks follow its own."""
    user_ids, users = _numbered(dataset.users, events.user_ids, events.users)
    item_ids, items = _numbered(dataset.catalogue.ids, events.item_ids, events.items)
    return replace(events, user_ids=user_ids, item_ids=item_ids, users=users, items=items)


def _numbered(held: Texts, ids: list[str], indices: Array) -> tuple[list[str], Array]:
    """The held ids and then the others that are in use, in their natural order; and the indices."""
    found = held.find(ids).astype(np.int32)
    unknown = np.unique(indices[found[indices] == UNKNOWN]).tolist()
    unknown.sort(key=lambda at: natural(ids[at]))
    found[unknown] = len(held) + np.arange(len(unknown))
    return held.tolist() + [ids[at] for at in unknown], found[indices]


def held_pairs(dataset: Dataset, events: Interactions) -> Interactions:
    """The dataset's interactions of the pairs that `events` name."""
    users = np.flatnonzero(np.bincount(events.users))
    held = dataset.interactions(users[users < len(dataset.users)])
    held = held.take(np.isin(held.pairs, events.pairs))
    return replace(held, user_ids=events.user_ids, item_ids=events.item_ids).by_pair()


def _unseen_events(
    dataset: Dataset, events: Interactions, held: Interactions, report: ReadReport
) -> Interactions:
    """Without the weighted events, returns and returned purchases that came before."""
    assert events.times is not None and held.times is not None
    seen = is_seen(dataset, return_keys(events))
    same = _same_instant(events, held) if dataset.has_dates else np.full(len(events), UNKNOWN)
    times = np.where(same == UNKNOWN, events.times, np.append(held.times, 0)[same])
    respelled, events = (times != events.times).any(), replace(events, times=times)
    if events.weights is not None:
        kinds = [] if events.kinds is None else [events.kinds]
        as_in_format_2 = hashed(hashed(events.users, events.items, *kinds), float_bits(times))
        seen |= is_seen(dataset, event_keys(events)) | is_seen(dataset, as_in_format_2)
        if respelled and dataset.repeats:  # the hashes are of the times in another unit
            seen |= same != UNKNOWN
        elif respelled:
            newest = np.append(held.times, -np.inf)[_find(events.pairs, held.pairs)]
            seen |= ~is_return(events) & (times <= newest)
    report.drop(HELD, np.count_nonzero(seen))
    return distinct_events(events.take(~seen), report)


def _same_instant(events: Interactions, held: Interactions) -> Array:
    """The held interaction of each event's pair and date, though either was cut to some unit."""
    assert events.times is not None and held.times is not None
    found = np.full(len(events), UNKNOWN)
    for unit in (0, *reversed(_TIME_UNITS)):
        ours, theirs = (
            float_bits((it + _FLOAT_NOISE) // unit if unit else it)
            for it in (events.times, held.times)
        )
        eligible = np.ones(len(held), bool)
        if unit >= 1 and (events.times % unit).any():  # then the held ones must have been cut
            eligible = held.times % unit == 0
            eligible &= 2 * eligible.sum() > len(held)
        keys, places = hashed(held.pairs, theirs)[eligible], np.flatnonzero(eligible)
        order = np.argsort(keys, kind="stable")
        match = np.append(places[order], UNKNOWN)[_find(hashed(events.pairs, ours), keys[order])]
        found = np.where(found == UNKNOWN, match, found)
    return np.where(is_return(events), UNKNOWN, found)


def _begins_repeats(dataset: Dataset, events: Interactions, held: Interactions) -> bool:
    """An unrated log that had no repeats when it was prepared keeps them once they come."""
    if dataset.scale or "repeats" not in dataset.origin.get("chosen", ()):
        return False
    return has_repeats(Interactions.stacked([held, events.take(~is_return(events))]).by_pair())


def _without_held(
    events: Interactions, held: Interactions, repeats: bool, report: ReadReport
) -> Interactions:
    """Without the rows that say nothing new. One that has no rating takes its pair's."""
    if repeats and events.times is None:
        return events
    ours, theirs = (hashed(it.pairs, _moments(it) * repeats) for it in (events, held))
    order = np.argsort(theirs)
    at = np.append(order, UNKNOWN)[_find(ours, theirs[order])]
    rating = np.append(held.values, np.float32(np.nan))[at]
    events = replace(events, values=np.where(np.isnan(events.values), rating, events.values))
    if events.weights is not None:
        return events
    copies = hashed(events.pairs, _moments(events), is_return(events))
    order = np.argsort(copies, kind="stable")
    last_word = events.values[order[np.searchsorted(copies[order], copies, "right") - 1]]
    is_held = (at != UNKNOWN) & (float_bits(last_word) == float_bits(rating))
    if events.times is not None and held.times is not None:
        time = np.append(held.times, -np.inf)[at]
        is_held = (events.times < time) | (is_held & (events.times == time))
    is_held &= ~is_return(events)
    report.drop(HELD, np.count_nonzero(is_held))
    return events.take(~is_held)


def _moments(rows: Interactions) -> Array:
    return np.zeros(len(rows), np.int64) if rows.times is None else float_bits(rows.times)


def _history_order(dataset: Dataset, added: Interactions, rows: Interactions) -> Array:
    """By user, and then by time with each basket shuffled, or else as the `rows` came."""
    if added.times is None or not len(added):
        pairs, first = np.unique(rows.pairs, return_index=True)
        return order_by(added.users, first[np.searchsorted(pairs, added.pairs)])
    shuffle = added.shuffle_keys(dataset.origin["split"]["seed"])
    return order_by(added.users, ranks(added.times), shuffle)


def _new_descriptions(
    dataset: Dataset,
    described: Descriptions,
    added: Interactions,
    named: list[str],
    report: ReadReport,
) -> tuple[Descriptions, list[str]]:
    """The descriptions that change, by the dataset's ids; and the items that only they bring.

    An empty cell empties what the catalogue has, unless that is a title.
    """
    catalogue, details = dataset.catalogue, described.details
    ids, _ = catalogue.ids.extended(added.item_ids)
    limit = dataset.origin.get("max_new_items")
    new = only_in_titles(details, ids.tolist() + named, len(ids), limit, report)
    changed = {item: details[item] for item in new}
    roles = {role for it in described.types.values() for role in it.roles.split()}
    given_fields = [name for name in Details._fields if name in roles - {"title"}]
    if given_fields or any(map(any, details.values())):
        held = catalogue.details()
        for at, given in zip(ids.find(list(details)).tolist(), details.values(), strict=True):
            old = held[at] if 0 <= at < len(held) else Details()
            if at != UNKNOWN and given != old:
                item = given.or_else(
                    old._replace(**{it: getattr(given, it) for it in given_fields})
                )
                changed |= {ids[at]: item} if item != old else {}
    attributes = changed_values(catalogue.columns, ids.extended(new)[0], described.attributes)
    untitled = [it for it in ids.tolist()[len(catalogue) :] if not changed.get(it, Details()).title]
    if untitled and any(catalogue.titles.tolist()):
        report.note(
            f"Added items that have no title and will show their id: {len(untitled):,}, such as "
            f"{untitled[0]!r}. --titles describes them, now or in a later update."
        )
    return Descriptions(changed, attributes), new


def _find(keys: Array, ordered: Array) -> Array:
    """The index of each key among `ordered`, or `UNKNOWN`."""
    first = np.searchsorted(ordered, keys)
    return np.where(first < np.searchsorted(ordered, keys, "right"), first, UNKNOWN)
