"""Putting a person's history together: from the model's data, their exports and a session."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.matching import NoSuchTitleError
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import Note, RbmrecError, UsageError
from rbmrec_cli.model.orders import VISIT_GAP
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.recommend.lookup import ItemId, Lookup, as_id, as_path, ids_in, ratings_in, several
from rbmrec_cli.recommend.options import Filters, RecommendOptions, Unknown
from rbmrec_cli.recommend.snapshot import Snapshot

if TYPE_CHECKING:
    from rbmrec_cli.readers.personal import Personal

Session = Sequence[tuple[str, float, float]]  # ids or titles, ratings and times; oldest first
_FEW = 10  # with this many ratings, what they say and that they were chosen count alike


class AddedHistory(NamedTuple):
    """One person's interactions from outside the model's data."""

    items: Array
    values: Array  # NaN is "seen, not rated"
    times: Array  # Unix seconds, or NaN for no date

    @classmethod
    def joined(cls, parts: Sequence["AddedHistory"]) -> "AddedHistory":
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts else _NOTHING

    def last_rated(self) -> "AddedHistory":
        """Each item once: its newest interaction with a rating, or else its newest."""
        order = np.lexsort((np.nan_to_num(self.times), ~np.isnan(self.values)))
        kept = sorted(dict(zip(self.items[order].tolist(), order.tolist(), strict=True)).values())
        return AddedHistory(*(array[kept] for array in self))


_NOTHING = AddedHistory(np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0))


class Person(NamedTuple):
    row: Users
    user: str | None  # their id, as the data spells it
    unmatched: list[str]  # the names that were given, and are no item's
    since: float | None = None  # where the row ends in a cart or a visit: the time of its start
    cart: Array = _NOTHING.items
    is_new: bool = False  # whether all of the row was given, and none is in the model's data


class Histories:
    """Reads what people say of one dataset's items. The readers load only when a file is given."""

    def __init__(self, dataset: Dataset, lookup: Lookup, note: Note) -> None:
        self._dataset, self._lookup, self._note = dataset, lookup, note

    def described(self, snapshot: Snapshot, who: RecommendOptions) -> Person:
        """Return the person whom the options of `Recommender.recommend` describe."""
        session, exports, cart = ratings_in(who.ratings), several(who.exports), ids_in(who.cart)
        unknown = who.unknown
        is_described = who.user is not None or session or exports
        if (who.stranger and is_described) or not (who.stranger or is_described or cart):
            raise UsageError(
                "Say whom the list is for: give a user, ratings or a cart, or stranger=True."
            )
        if who.again and not is_described:
            raise UsageError("--again lists what someone has had before, so it needs --user.")
        if session and cart:  # so that one error names the unmatched titles of both
            self._lookup.each([*(it[0] for it in session), *cart], unknown, quiet=True)
        user = None if who.user is None else as_id(who.user)
        found = self.person(snapshot, user, exports, session, unknown, who.returned)
        return self._with_cart(found, cart, unknown) if cart else found

    def person(
        self,
        snapshot: Snapshot,
        user: str | None,
        exports: Sequence[Any],
        session: Session,
        unknown: Unknown,
        returned: Sequence[int] = (),
    ) -> Person:
        """One row with all three. A known customer's session ends in a visit to the shop."""
        index = UNKNOWN if user is None else int(self.users([user], unknown)[0])
        user = user if index == UNKNOWN else self._dataset.users[index]
        if not (exports or session or returned):
            return Person(snapshot.user(index), user, [])
        files = [it if hasattr(it, "unmatched") else self.read_export(it) for it in exports]
        exported = AddedHistory.joined(
            [AddedHistory(file.items, file.values, file.times) for file in files]
        )
        if not self._dataset.repeats and (count := len(exported.items)):
            exported = exported.last_rated()
            if dropped := count - len(exported.items):
                self._note(f"Of an item's several rows the last rated stays: dropped {dropped:,}.")
        given, skipped = self._session(session, unknown)
        unmatched = [name for file in files for name in file.unmatched] + skipped
        row = person(snapshot, index, exported, given, returned)
        is_customer = index != UNKNOWN and not exports and snapshot.scorer.model.cart is not None
        since = _visit_start(snapshot, row, given) if is_customer else None
        return Person(row, user, unmatched, since, is_new=index == UNKNOWN)

    def _with_cart(self, who: Person, cart: Sequence[str], unknown: Unknown) -> Person:
        """Return the person with one more order, of the ids or titles in `cart`."""
        given, skipped = self._session([(it, math.nan, math.nan) for it in cart], unknown)
        who = who._replace(unmatched=who.unmatched + skipped)
        if not len(items := np.array([*dict.fromkeys(given.items.tolist())], np.int32)):
            return who
        own = who.row.histories
        since = (0 if own.times is None else own.times.max(initial=0)) + 1.0
        values, times = np.full(len(items), np.nan, np.float32), np.full(len(items), since)
        added = CsrMatrix(np.array([0, len(items)]), items, values, own.n_columns, times)
        emphasis = who.row.emphasis
        emphasis = None if emphasis is None else np.append(emphasis, np.ones(len(items), "f4"))
        row = replace(who.row, histories=_joined(own, added), emphasis=emphasis)
        return Person(row, who.user, who.unmatched, since, items)

    def users(self, ids: Sequence[str], unknown: Unknown) -> Array:
        """The index of each. With the fall-back, that of an unknown one is UNKNOWN."""
        indices = self._lookup.users(ids, strict=unknown == "error")
        if count := np.count_nonzero(indices == UNKNOWN):
            example = ids[int(indices.argmin())]
            self._note(
                f"Unknown users count as anonymous visitors: {count:,}, such as {example!r}."
            )
        return indices

    def read_export(
        self, path: str | Path, *, encoding: str = "utf-8", show_matches: bool = False
    ) -> "Personal":
        """See `Recommender.read_export`."""
        from rbmrec_cli.readers.personal import read_personal
        from rbmrec_cli.readers.sources import Bundle

        dataset, bundle = self._dataset, Bundle.at(as_path(path))
        found = read_personal(bundle, dataset.catalogue, dataset.scale, encoding)
        self._report(found, show_matches)
        return found

    def read_items(
        self,
        path: str | Path,
        *,
        wished: bool = True,
        encoding: str = "utf-8",
        show_matches: bool = False,
    ) -> list[str]:
        """See `Recommender.read_items`."""
        if isinstance(path, str) and path != "-" and not os.path.lexists(path):
            (item,) = self._lookup.items([path])
            if item == UNKNOWN:
                raise NoSuchTitleError(
                    f"There is no file {path}, and no one item has that id or title. "
                    "Check the path, or add the title's year."
                    + self._lookup.titles.candidates(path)
                )
            return [ItemId(self._dataset.catalogue.ids[item])]
        from rbmrec_cli.readers.sources import Bundle, read_ids

        bundle, catalogue = Bundle.at(as_path(path)), self._dataset.catalogue
        lines = read_ids(bundle, encoding)
        if lines is not None and (not lines or (catalogue.ids.find(lines) != UNKNOWN).any()):
            return lines
        from rbmrec_cli.readers.personal import read_mentions

        found = read_mentions(bundle, catalogue, encoding, wished=wished)
        self._report(found, show_matches)
        ids = [catalogue.ids[item] for item in found.items.tolist()] or found.unmatched
        return [ItemId(text) for text in ids]

    def with_files_read(self, filters: Filters) -> Filters:
        """`filters`, with the items of each path among `only` and `exclude` in its place."""

        def items(entries: Any, wished: bool) -> list[Any]:
            return [
                item
                for it in several(entries)
                for item in (self.read_items(it, wished=wished) if isinstance(it, Path) else [it])
            ]

        only = None if filters.only is None else items(filters.only, wished=True)
        return replace(filters, only=only, exclude=items(filters.exclude, wished=False))

    def check_rating(self, stars: float, owner: str) -> None:
        scale = self._dataset.scale
        if scale and not scale.floor <= stars <= scale.high:
            raise RbmrecError(
                f"The rating {stars:g} for {owner} is off this model's scale. "
                f"Give one from {scale.floor:g} to {scale.high:g}."
            )

    def _session(self, session: Session, unknown: Unknown) -> tuple[AddedHistory, list[str]]:
        """The interactions whose items are known, and the names of the rest."""
        items, values, times, skipped, scale = [], [], [], [], self._dataset.scale
        indices = self._lookup.each([text for text, _, _ in session], unknown)
        for (text, stars, seconds), item in zip(session, indices, strict=True):
            if not math.isnan(stars):
                self.check_rating(stars, repr(text))
            if item == UNKNOWN:
                skipped.append(text)
            elif scale or not stars <= 0:
                items.append(item)
                values.append(stars if scale else math.nan)
                times.append(seconds)
        if skipped:
            self._note(f"Skipped the unknown items: {len(skipped):,}, such as {skipped[0]!r}.")
        if not scale and not all(math.isnan(stars) for _, stars, _ in session):
            self._note(
                "The model knows no ratings, so each item counts as chosen, unless its rating is "
                "0 or less."
            )
        arrays = np.array(items, np.int32), np.array(values, np.float32), np.array(times, float)
        return AddedHistory(*arrays), skipped

    def _report(self, found: "Personal", show_matches: bool) -> None:
        for note in [*found.notes, *(found.details if show_matches else ())]:
            self._note(note)
        if found.abridged and not show_matches:
            self._note("--show-matches lists every guess and every row that was left out.")


def given_emphasis(histories: CsrMatrix, scale: Scale | None) -> Array:
    """How much each rating says about what its owner would choose. It never falls as they rise.

    In a long history, having watched a film says much, whatever the verdict. But someone who
    names a few films and pans one wants fewer like it, so there a low rating counts against.
    """
    if scale is None or np.isnan(histories.values).all():
        return np.ones(histories.size, np.float32)
    marks = [*accumulate([scale.low, min(scale.middle, scale.like_from), scale.like_from], max)]
    liking = np.fmin(np.interp(histories.values, marks, [-1, 0.5, 1]), 1)  # 1 without a rating
    share = _FEW / (_FEW + histories.lengths.repeat(histories.lengths))
    return (1 - share * (1 - liking)).astype(np.float32)


def person(
    snapshot: Snapshot,
    index: int,
    exported: AddedHistory,
    session: AddedHistory,
    returned: Sequence[int] = (),
) -> Users:
    """A known user, or a new one for UNKNOWN, with their exports and then a session added.

    Unless the data keeps repeats, an item that is given takes the place of its earlier one.
    """
    user = snapshot.user(index)
    if returned:
        kept = ~np.isin(np.arange(user.histories.size), returned)
        user = replace(user, histories=user.histories.where(kept))
    if not len(exported.items) + len(session.items):
        return user
    own, model = user.histories, snapshot.scorer.model
    added = _in_order(exported, session, _now(snapshot, user), snapshot)
    if not snapshot.dataset.repeats and len({*added.indices.tolist()}) < added.size:
        added = added.distinct()
    both, emphasis = added, given_emphasis(added, model.scale)
    if own.size:
        if not snapshot.dataset.repeats:
            own = own.where(~np.isin(own.indices, added.indices, kind="table"))
        both, emphasis = _joined(own, added), np.append(model.blend.recency(own), emphasis)
    assert both.times is not None
    order = both.times.argsort(kind="stable")
    return Users(
        np.array([UNKNOWN]), both.gather(both.indptr, order), emphasis[order], user.query_time
    )


def _joined(own: CsrMatrix, added: CsrMatrix) -> CsrMatrix:
    assert added.times is not None
    ones = np.ones(added.size, np.float32)
    weights = None if own.weights is None else np.concatenate([own.weights, ones])
    times = np.arange(-own.size, 0) if own.times is None else own.times
    pairs = (own.indices, added.indices), (own.values, added.values), (times, added.times)
    items, values, times = map(np.concatenate, pairs)
    return CsrMatrix(np.array([0, len(items)]), items, values, own.n_columns, times, weights)


def _now(snapshot: Snapshot, user: Users) -> float:
    return snapshot.end if user.query_time is None else float(user.query_time[0])


def _visit_start(snapshot: Snapshot, row: Users, session: AddedHistory) -> float | None:
    """The time after the session's last long pause; or None, if it does not end the row."""
    times = np.sort(_session_times(session.times, _now(snapshot, row), snapshot.dataset.has_dates))
    if not len(times) or row.histories.times is None or times[-1] != row.histories.times[-1]:
        return None
    return float(times[np.diff(times, prepend=-np.inf) > VISIT_GAP][-1])


def _in_order(
    exported: AddedHistory, session: AddedHistory, now: float, snapshot: Snapshot
) -> CsrMatrix:
    """One row with times: the exports, and then the session."""
    has_dates, given = snapshot.dataset.has_dates, []
    if len(exported.items):
        times = _export_times(exported.times, now, has_dates)
        order = np.argsort(times, kind="stable")
        given.append(AddedHistory(exported.items[order], exported.values[order], times[order]))
        now = times.max(initial=now)
    given.append(session._replace(times=_session_times(session.times, now, has_dates)))
    items, values, times = AddedHistory.joined(given)
    return CsrMatrix(np.array([0, len(items)]), items, values, snapshot.ratings.n_columns, times)


def _session_times(dates: Array, now: float, real: bool) -> Array:
    """Times in the model's terms: `real` seconds, or else positions after `now`.

    Undated ones are the present visit. They come last, a second apart.
    """
    times, dated = dates.copy(), ~np.isnan(dates)
    if dated.any():
        times += 0 if real else now + 1 - dates[dated].min()
        is_over = time.time() - dates[dated].max() > VISIT_GAP
        now = max(now, times[dated].max()) + VISIT_GAP * is_over
    times[~dated] = now + 1 + np.arange(np.count_nonzero(~dated))
    return times


def _export_times(dates: Array, now: float, real: bool) -> Array:
    """Times in the model's terms: `real` seconds, or else positions after `now`.

    Undated ones are one basket, before any that are dated. Dates that run past `now` are moved
    back together to end there, since the model knows nothing later.
    """
    dated = ~np.isnan(dates)
    if not dated.any():
        return np.full(len(dates), now + 1)
    dates = np.where(dated, dates, dates[dated].min() - 1)
    if real:
        return dates - max(0, dates.max() - now)
    return now + 1 + np.unique(dates, return_inverse=True)[1]
