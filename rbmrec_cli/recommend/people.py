"""Someone described by ratings that the model was not trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.recommend.snapshot import Snapshot

_FEW = 10  # with this many ratings, what they say and that they were chosen count alike


class Given(NamedTuple):
    """One person's entries from outside the model's data."""

    items: Array
    values: Array  # NaN is "seen, not rated"
    times: Array  # Unix seconds, or NaN for no date

    @classmethod
    def joined(cls, parts: Sequence["Given"]) -> "Given":
        return cls(*(np.concatenate(arrays) for arrays in zip(_NOTHING, *parts, strict=True)))

    def last_rated(self) -> "Given":
        """Each item once: its newest entry with a rating, or else its newest."""
        order = np.lexsort((np.nan_to_num(self.times), ~np.isnan(self.values)))
        kept = sorted(dict(zip(self.items[order].tolist(), order.tolist(), strict=True)).values())
        return Given(*(array[kept] for array in self))


_NOTHING = Given(np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0))


def given_emphasis(histories: CsrMatrix, scale: Scale | None) -> Array:
    """How much each rating says about what its owner would choose. It never falls as they rise.

    In a long history, having watched a film says much, whatever the verdict. But someone who
    names a few films and pans one wants fewer like it, so there a low rating counts against.
    """
    if scale is None:
        return np.ones(histories.size, np.float32)
    marks = np.maximum.accumulate([scale.low, min(scale.middle, scale.like_from), scale.like_from])
    liking = np.nan_to_num(np.interp(histories.values, marks, [-1, 0.5, 1]), nan=1)
    share = _FEW / (_FEW + np.repeat(histories.lengths, histories.lengths))
    return (1 - share * (1 - liking)).astype(np.float32)


def person(snapshot: Snapshot, index: int, exported: Given, session: Given) -> Users:
    """A known user, or a stranger for UNKNOWN, with their exports and then a session added.

    Unless the data keeps repeats, an item that is given takes the place of its earlier entry.
    """
    user = snapshot.users(np.array([index]))
    if not len(exported.items) + len(session.items):
        return user
    own, model = user.histories, snapshot.scorer.model
    now = snapshot.end if user.query_time is None else float(user.query_time[0])
    added = _in_order(exported, session, now, snapshot)
    if not snapshot.dataset.repeats:
        added = added.distinct()
        own = own.where(~np.isin(own.indices, added.indices))
    assert added.times is not None
    weights = None if own.weights is None else np.append(own.weights, np.ones(added.size, "f4"))
    times = np.append(np.arange(-own.size, 0) if own.times is None else own.times, added.times)
    items, values = np.append(own.indices, added.indices), np.append(own.values, added.values)
    both = CsrMatrix(np.array([0, len(items)]), items, values, own.n_columns, times, weights)
    emphasis = np.append(model.blend.recency(own), given_emphasis(added, model.scale))
    order = np.argsort(times, kind="stable")
    return Users(
        np.array([UNKNOWN]), both.gather(both.indptr, order), emphasis[order], user.query_time
    )


def _in_order(exported: Given, session: Given, now: float, snapshot: Snapshot) -> CsrMatrix:
    """One row with times: the exports, and then the session a second apart, just after `now`."""
    times = _export_times(exported.times, now, snapshot.dataset.has_dates)
    order = np.argsort(times, kind="stable")
    steps = times.max(initial=now) + 1 + np.arange(len(session.items))
    items = np.append(exported.items[order], session.items).astype(np.int32)
    values = np.append(exported.values[order], session.values).astype(np.float32)
    n_items = snapshot.ratings.n_columns
    return CsrMatrix(
        np.array([0, len(items)]), items, values, n_items, np.append(times[order], steps)
    )


def _export_times(dates: Array, now: float, real: bool) -> Array:
    """Times in the model's terms: `real` seconds, or else positions after `now`.

    Undated entries are one basket, before any that are dated. Dates that run past `now` are moved
    back together to end there, since the model knows nothing later.
    """
    dated = ~np.isnan(dates)
    if not dated.any():
        return np.full(len(dates), now + 1)
    dates = np.where(dated, dates, dates[dated].min() - 1)
    if real:
        return dates - max(0, dates.max() - now)
    return now + 1 + np.unique(dates, return_inverse=True)[1]
