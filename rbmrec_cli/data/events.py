"""From events to entries: one for each pair or, with repeats, for each pair and time."""

from dataclasses import replace

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.ordering import hashed, occurrences, order_within, ranks


def event_keys(events: Interactions) -> Array:
    """A hash of each event's user, item, kind and time.

    Without times, the first, second and later rows of one user, item and kind are told apart.
    """
    keys = hashed(events.users, events.items, *([] if events.kinds is None else [events.kinds]))
    when = occurrences(keys) if events.times is None else (events.times + 0.0).view(np.int64)
    return hashed(keys, when)


def distinct_events(events: Interactions, report: ReadReport) -> Interactions:
    """The last copy of each weighted event, so that no weight is added twice."""
    keep = occurrences(event_keys(events)[::-1])[::-1] == 0
    report.drop("copies of an event", np.count_nonzero(~keep))
    return events.take(keep)


def merged(events: Interactions, repeats: bool, report: ReadReport) -> Interactions:
    """The entries of events that are `by_pair`, each with the sum of its events' weights."""
    if repeats:
        if events.times is None:
            return events
        events = events.take(order_within(events.users, events.items, ranks(events.times)))
    losers, winners = _copies(events, repeats)
    keep = np.ones(len(events), bool)
    keep[losers] = False
    if (test := events.given_test) is not None and (leaks := test[winners] & ~test[losers]).any():
        report.drop("training pairs that are in the test file too", count := leaks.sum())
        report.note(f"Pairs in both files count as test ratings only: {count:,} left the training.")
        losers, winners = losers[~leaks], winners[~leaks]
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


def _copies(events: Interactions, repeats: bool) -> tuple[Array, Array]:
    """The indices of the copies that lose, and of those they lose to. Copies are adjacent.

    A test file's copy wins, then the newest, then the last in its file.
    """
    again = (events.users[1:] == events.users[:-1]) & (events.items[1:] == events.items[:-1])
    if repeats and events.times is not None:
        again &= events.times[1:] == events.times[:-1]
    first, last = np.append(True, ~again), np.append(~again, True)
    copies = np.flatnonzero(~(first & last))
    groups = np.cumsum(first[copies]) - 1
    merits = [merit[copies] for merit in (events.times, events.given_test) if merit is not None]
    ranked, wins = copies[np.lexsort((*merits, groups))], last[copies]
    return ranked[~wins], ranked[wins][groups[~wins]]


def purchases(events: Interactions, report: ReadReport) -> Interactions:
    """The events that are not returns."""
    if events.quantities is None:
        return events
    report.drop("a count of 0 or less", np.count_nonzero(events.quantities < 0))
    return events.take(~(events.quantities < 0))
