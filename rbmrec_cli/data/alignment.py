"""One action that comes twice, as a received event and as a row of an export, counts once.

The two seldom agree on its time. Whichever comes second takes the time of the first, and then
`growth` knows it as a row that is held already.
"""

from dataclasses import replace

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.events import event_keys, float_bits
from rbmrec_cli.data.growth import held_pairs, is_seen, numbered
from rbmrec_cli.data.interactions import Interactions
from rbmrec_cli.data.ordering import hashed
from rbmrec_cli.data.returns import is_return, return_keys
from rbmrec_cli.data.texts import UNKNOWN

DAY = 86_400
_LAG = 600  # seconds between an action and its receipt
_WIDEST_ZONE, _ZONE_STEP, _ZONE_SLACK = 14 * 3600, 900, 120
_LEAST_VOTES = 3  # moments that must agree on a time zone
_BLOCK = 100_000  # events
_ROUNDS = 8  # of pairing off. Only a burst of one user's events on one item needs a second


def event_times(dataset: Dataset, learnt: Interactions, events: Interactions) -> Array:
    """Return the times of received `events`, or that of the held interaction that one repeats.

    An interaction that one of the `learnt` events stands for is no other's.
    """
    both = numbered(dataset, Interactions.joined([learnt, events] if len(learnt) else [events]))
    return _or_own(held_times(dataset, both, held_pairs(dataset, both)), both)[len(learnt) :]


def export_times(dataset: Dataset, learnt: Interactions, rows: Interactions) -> Array:
    """Return the times of an export's `rows`, or that of the `learnt` event that one repeats."""
    both = numbered(dataset, Interactions.joined([learnt, rows]))
    is_event = np.arange(len(both)) < len(learnt)
    events, rows = both.take(is_event), both.take(~is_event)
    times = _or_own(held_times(dataset, events, held_pairs(dataset, events)), events)
    return _or_own(_times_from(rows, replace(events, times=times)), rows)


def held_times(dataset: Dataset, events: Interactions, held: Interactions) -> Array:
    """Return the time under which `dataset` has counted each of `events`, or NaN.

    `held` has its interactions of their pairs, numbered alike.
    """
    assert events.times is not None
    counted = [held := replace(held, quantities=None)]
    if events.kinds is not None:  # an interaction's kinds of event are known by their hashes
        kinds = [replace(held, kinds=np.full(len(held), it)) for it in np.unique(events.kinds)]
        counted = [it.take(is_seen(dataset, event_keys(it))) for it in kinds]
    if dataset.events is not None:  # as are returns and returned purchases, to the minute
        for block in np.array_split(np.arange(len(events)), len(events) // _BLOCK + 1):
            own = events.times[block, None]
            times = np.hstack([own // 60 * 60 + np.arange(-_LAG, _LAG + 1, 60), own // DAY * DAY])
            tried = replace(events.take(block.repeat(times.shape[1])), times=times.ravel())
            counted.append(tried.take(is_seen(dataset, return_keys(tried))))
    return _times_from(events, Interactions.stacked(counted))


def _or_own(times: Array, rows: Interactions) -> Array:
    assert rows.times is not None
    return np.where(np.isnan(times), rows.times, times)


def _times_from(rows: Interactions, earlier: Interactions) -> Array:
    assert rows.times is not None and earlier.times is not None
    has_kinds = rows.kinds is not None and earlier.kinds is not None

    def keys(own: Interactions) -> Array:
        kinds = [own.kinds] if has_kinds and own.kinds is not None else []
        return hashed(own.pairs, is_return(own), float_bits(own.values), *kinds)

    found = counterparts(keys(rows), rows.times, keys(earlier), earlier.times)
    return np.append(earlier.times, np.nan)[found]


def counterparts(keys: Array, times: Array, other_keys: Array, other_times: Array) -> Array:
    """Return the index of each row's counterpart among the others, or `UNKNOWN`.

    Counterparts have one key, and pair off one to one, the nearest in time first. Their times
    differ by minutes; or one is the other's day; or they differ by a time zone, as most of the rest
    do. Copies of a row share its counterpart.
    """
    _, ours, copies = np.unique(hashed(keys, float_bits(times)), True, True)
    _, theirs = np.unique(hashed(other_keys, float_bits(other_times)), True)
    keys, times, others = keys[ours], times[ours], other_times[theirs]
    other_keys, found = other_keys[theirs], np.full(len(ours), UNKNOWN)

    def free() -> tuple[Array, Array]:
        return np.flatnonzero(found == UNKNOWN), np.setdiff1d(np.arange(len(others)), found)

    def pair_off(a: Array, b: Array, moments: Array, other_moments: Array, reach: float) -> None:
        a_at, b_at = _nearest(keys[a], moments[a], other_keys[b], other_moments[b], reach)
        found[a[a_at]] = b[b_at]

    pair_off(*free(), times, others, _LAG)
    a, b = free()
    pair_off(a, b[others[b] % DAY == 0], times, others + DAY / 2, DAY / 2)
    a, b = free()
    pair_off(a[times[a] % DAY == 0], b, times + DAY / 2, others, DAY / 2)
    a, b = free()
    a_at, b_at = _nearest(keys[a], times[a], other_keys[b], others[b], _WIDEST_ZONE + _LAG)
    if zone := _zone(times[a[a_at]], others[b[b_at]]):
        pair_off(a, b, times + zone, others, _LAG)
    return np.append(theirs, UNKNOWN)[found][copies]


def _zone(times: Array, others: Array) -> float:
    """The offset that most of some pairs of times have, if it is that of a time zone; or 0."""
    _, distinct = np.unique(times // 60, return_index=True)  # an order's lines have one vote
    gaps = (others - times)[distinct]
    zones = np.round(gaps / _ZONE_STEP) * _ZONE_STEP
    zones, votes = np.unique(zones[np.abs(gaps - zones) <= _ZONE_SLACK], return_counts=True)
    is_clear = votes.max(initial=0) >= max(_LEAST_VOTES, len(gaps) / 2)
    return float(zones[votes.argmax()]) if is_clear else 0


def _nearest(
    keys: Array, times: Array, other_keys: Array, others: Array, reach: float
) -> tuple[Array, Array]:
    """The indices of pairs that have one key and times within `reach`. No row is in two."""
    n, pairs = len(keys), [np.zeros((2, 0), np.int64)]
    keys, times = np.append(keys, other_keys), np.append(times, others)
    order = np.lexsort((times, keys))
    for _ in range(_ROUNDS):  # two neighbours pair off where no nearer one wants either
        first, second = order[:-1], order[1:]
        gaps = times[second] - times[first]
        fit = (keys[first] == keys[second]) & ((first < n) != (second < n)) & (gaps <= reach)
        if not fit.any():
            break
        gaps = np.pad(np.where(fit, gaps, np.inf), 1, constant_values=np.inf)
        at = np.flatnonzero((gaps[1:-1] < gaps[:-2]) & (gaps[1:-1] <= gaps[2:]))
        pairs.append(np.sort([first[at], second[at]], axis=0))
        order = np.delete(order, np.append(at, at + 1))
    ours, theirs = np.hstack(pairs)
    return ours, theirs - n
