"""From the rows of a log to a dataset's interactions: one for each pair, or each pair and time."""

import zlib
from dataclasses import replace

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.ordering import hashed, occurrences, order_within, ranks


def pair_keys(events: Interactions) -> Array:
    """A hash of each row's user id and item id, which does not depend on how they are numbered."""

    def checksums(ids: list[str], indices: Array) -> Array:
        sums = np.zeros(len(ids), np.uint32)
        sums[indices] = 1
        used = np.flatnonzero(sums)
        sums[used] = [zlib.crc32(ids[index].encode()) for index in used.tolist()]
        return sums[indices]

    return hashed(
        checksums(events.user_ids, events.users), checksums(events.item_ids, events.items)
    )


def event_keys(events: Interactions) -> Array:
    """A hash of each timed event's user, item, kind and time."""
    assert events.times is not None
    kinds = [] if events.kinds is None else [events.kinds]
    return hashed(pair_keys(events), *kinds, float_bits(events.times))


def file_keys(events: Interactions) -> list[Array]:
    """For each file, a hash of its first row, of its first two rows, and so on.

    Rows without times can be told from an earlier export's only by what comes before them.
    """
    extras = [] if events.kinds is None else [events.kinds]
    rows = hashed(pair_keys(events), float_bits(events.values), *extras)
    starts = np.flatnonzero(np.diff([0] if events.files is None else events.files)) + 1
    return [hashed(own, np.arange(len(own))).cumsum() for own in np.split(rows, starts) if len(own)]


def float_bits(values: Array) -> Array:
    """Integers that are equal where the floats are, or are both NaN."""
    return np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float64).view(np.int64)


def distinct_events(events: Interactions, report: ReadReport) -> Interactions:
    """The last copy of each weighted event, so that no weight is added twice."""
    if events.weights is None or events.times is None:
        return events
    keep = occurrences(event_keys(events)[::-1])[::-1] == 0
    report.drop("copies of an event", np.count_nonzero(~keep))
    return events.take(keep)


def has_repeats(events: Interactions) -> bool:
    """Whether a pair comes twice, at different times if there are any. Events are `by_pair`."""
    again = _same_pair(events)
    if events.times is not None:
        again &= events.times[1:] != events.times[:-1]
    return bool(again.any())


def merged(events: Interactions, repeats: bool, report: ReadReport) -> Interactions:
    """One interaction for each pair of `events`, or with `repeats` for each pair and time.

    The events are `by_pair`. An interaction has the summed weight of those that it stands for.
    """
    if not len(events) or (repeats and events.times is None):
        return events
    if repeats and events.times is not None:
        events = events.take(order_within(events.users, events.items, ranks(events.times)))
    losers, winners = _copies(events, repeats)
    keep = np.ones(len(events), bool)
    keep[losers] = False
    if (test := events.given_test) is not None and (leaks := test[winners] & ~test[losers]).any():
        report.drop("training pairs that are in the test file too", count := leaks.sum())
        report.note(f"Pairs in both files count as test ratings only: {count:,} left the training.")
        losers, winners = losers[~leaks], winners[~leaks]
    if events.quantities is not None:  # two lines with one time may be two exports of one line
        quantities = events.quantities.copy()
        (np.fmax if repeats else np.add).at(quantities, winners, quantities[losers])
        events = replace(events, quantities=quantities)
    if events.weights is not None:
        added = np.bincount(winners, events.weights[losers], len(events))
        events = replace(events, weights=(events.weights + added).astype(np.float32))
        report.drop("events whose weight went to another of their pair", len(losers))
    elif repeats:
        report.drop("repeated pairs with the same time", len(losers))
    elif len(losers):
        report.drop("repeated pairs", len(losers))
        stays = "last in the file" if events.times is None else "newest"
        report.note(
            f"Of repeated user and item pairs the {stays} stays: dropped {len(losers):,}. "
            "`prepare --repeats` keeps every event."
        )
    return events.take(keep)


def _same_pair(events: Interactions) -> Array:
    return (events.users[1:] == events.users[:-1]) & (events.items[1:] == events.items[:-1])


def _copies(events: Interactions, repeats: bool) -> tuple[Array, Array]:
    """The indices of the copies that lose, and of those they lose to. Copies are adjacent.

    A test file's copy wins, then the newest, then the last in its file.
    """
    again = _same_pair(events)
    if repeats and events.times is not None:
        again &= events.times[1:] == events.times[:-1]
    first, last = np.append(True, ~again), np.append(~again, True)
    copies = np.flatnonzero(~(first & last))
    groups = np.cumsum(first[copies]) - 1
    merits = [merit[copies] for merit in (events.times, events.given_test) if merit is not None]
    ranked, wins = copies[np.lexsort((*merits, groups))], last[copies]
    return ranked[~wins], ranked[wins][groups[~wins]]
