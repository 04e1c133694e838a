"""Returns: order lines with a quantity below 0, which cancel the purchases that they give back."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.events import pair_keys
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.ordering import hashed


def is_return(events: Interactions) -> Array:
    return np.zeros(len(events), bool) if events.quantities is None else events.quantities < 0


def return_keys(events: Interactions) -> Array:
    """A hash by which a return, or the purchase that it cancelled, is known in a later export.

    It takes a date to the minute, as exports differ in their seconds.
    """
    assert events.times is not None
    moments = events.times // 60 if events.has_dates else events.times
    return hashed(pair_keys(events), is_return(events), moments.astype(np.int64))


def without_returns(
    events: Interactions, report: ReadReport, *, keep_returned: bool = False
) -> tuple[Interactions, Array]:
    """The purchases that stand, with the quantity that is left of each.

    A purchase is cancelled once all of its units have come back. The events are `by_pair`.
    Also gives the `return_keys` of the cancelled purchases and of the returns that found one.
    """
    returns, no_keys = is_return(events), np.zeros(0, np.int64)
    report.drop("returns", np.count_nonzero(returns))
    if keep_returned or events.quantities is None or not returns.any():
        return events.take(~returns), no_keys
    times = np.arange(len(events), dtype=float) if events.times is None else events.times
    left, settled = events.quantities.copy(), np.zeros(len(events), bool)
    pairs = events.pairs
    rows = np.flatnonzero(np.isin(pairs, pairs[returns]))
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(pairs[rows])) + 1, len(rows)]):
        own = rows[start:stop]
        left[own], settled[own] = _settle(times[own].tolist(), left[own].tolist())
    cancelled = settled & ~returns
    report.drop("purchases that were returned", np.count_nonzero(cancelled))
    keys = no_keys if events.times is None else return_keys(events.take(settled))
    return replace(events, quantities=left).take(~returns & ~cancelled), keys


def _settle(times: list[float], quantities: list[float]) -> tuple[list[float], list[bool]]:
    """For the rows of one pair: each purchase's units that are left, and whether a row is settled.

    A return takes from an earlier purchase of just its quantity, or else from the latest. A
    purchase of unknown quantity (NaN) comes last, and goes whole.
    """
    bought: dict[float, float] = {}
    returned: dict[float, float] = {}
    for time, quantity in zip(times, quantities, strict=True):
        lines = returned if quantity < 0 else bought
        lines[time] = float(np.fmax(lines.get(time, math.nan), abs(quantity)))
    matched = set()
    for when, units in sorted(returned.items()):
        while units > 0 and (earlier := [time for time in bought if time <= when]):
            time = max(earlier, key=lambda it: (bought[it] == units, bought[it] > 0, it))
            held = bought.pop(time)
            if held > units:
                bought[time] = held - units
            units -= held
            matched.add(when)
    settled = [
        time in matched if quantity < 0 else time not in bought
        for time, quantity in zip(times, quantities, strict=True)
    ]
    return [bought.get(time, 0.0) for time in times], settled
