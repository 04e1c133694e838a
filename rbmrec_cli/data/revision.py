"""A revision is what one update changed in a dataset. Applying one never renumbers an id."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rbmrec_cli.data.attributes import Attribute, changed_values
from rbmrec_cli.data.catalogue import Descriptions, Details
from rbmrec_cli.data.csr import Array, CsrMatrix, offsets
from rbmrec_cli.data.dataset import Dataset, ItemState, Part
from rbmrec_cli.data.dislikes import Dislikes, ItemsByUser
from rbmrec_cli.data.events import float_bits, pair_keys
from rbmrec_cli.data.interactions import Interactions
from rbmrec_cli.data.ordering import hashed, occurrences, order_by, ranks

_STATES_KEPT = 100  # in a dataset's origin, which keeps a model's header small


@dataclass(frozen=True, eq=False)
class Revision:
    """It names users and items by id, and holds only what changed."""

    state: str  # of the log after it
    added: Interactions  # each user's from oldest to newest. Its ids include all the new ones
    is_new: Array  # (added,) bool: False where only the quantity of a held interaction changed
    removed: Interactions  # those that were replaced, or returned
    event_keys: Array  # to add to the dataset's
    described: Descriptions  # the details, and the single values of columns, that changed
    repeats: bool  # whether the dataset keeps repeats from here on
    reading: dict[str, Any] = field(default_factory=dict)  # reading flags that the files settled
    dislikes: ItemsByUser = field(default_factory=dict)  # to add to the dataset's
    listable: str | None = None  # the dataset's rule from here on, if it changed
    received: int = 0  # the number of the last of a server's events that it, or one before, took

    @property
    def changes_interactions(self) -> bool:
        return bool(len(self.added) or len(self.removed))

    @property
    def replaced(self) -> int:
        """How many of the added interactions took an older one's place."""
        if not len(self.removed):
            return 0

        def places(rows: Interactions) -> Array:
            times = [float_bits(rows.times)] if self.repeats and rows.times is not None else []
            return hashed(pair_keys(rows), *times)

        return int(
            np.count_nonzero(self.is_new & np.isin(places(self.added), places(self.removed)))
        )

    def then(self, later: "Revision") -> "Revision":
        """The one revision that does what this one does, and then a `later` one of rows alone."""
        return replace(
            self,
            state=later.state,
            added=Interactions.joined([self.added, later.added]),
            is_new=np.append(self.is_new, later.is_new),
            removed=Interactions.joined([self.removed, later.removed]),
            event_keys=np.append(self.event_keys, later.event_keys),
            repeats=later.repeats,
            dislikes=Dislikes.of(self.dislikes, later.dislikes).todict(),
        )

    def following(self, state: str) -> "Revision":
        """With the state that it gives a log in `state`: the same one, if it changes nothing."""
        others = self.described, self.dislikes, self.listable
        if not (self.changes_interactions or len(self.event_keys) or any(others)):
            return replace(self, state=state)
        digest = hashlib.sha256(repr((state, others)).encode())
        for rows in (self.added, self.removed):
            digest.update(repr((rows.user_ids, rows.item_ids)).encode())
            digest.update(row_keys(rows).tobytes())
        return replace(self, state=digest.hexdigest()[:16])


def revised(dataset: Dataset, revisions: Sequence[Revision]) -> tuple[Dataset, Array]:
    """`dataset` after some revisions, and a mask of the interactions that they brought.

    Those join the training part. However many revisions there are, it takes one pass.
    """
    if not revisions:
        return dataset, np.zeros(dataset.ratings.size, bool)
    both = Interactions.joined([it.added for it in revisions] + [it.removed for it in revisions])
    users, user_indices = dataset.users.extended(both.user_ids)
    item_ids, item_indices = dataset.catalogue.ids.extended(both.item_ids)
    both = replace(both, users=user_indices[both.users], items=item_indices[both.items])
    is_new = np.concatenate([it.is_new for it in revisions])
    added, removed = both.take(np.arange(len(is_new))), both.take(np.arange(len(is_new), len(both)))
    starts, sources = _merge_order(dataset, added, removed, len(users))

    def column(held: Array | None, new: Array | float | None) -> Any:
        if held is None:
            return None
        new = np.broadcast_to(np.nan if new is None else new, len(added)).astype(held.dtype)
        return np.append(held, new)[sources]

    old, quantities = dataset.ratings, dataset.quantities
    if quantities is None and added.quantities is not None:
        quantities = np.full(old.size, np.nan, np.float32)
    items, values = np.append(old.indices, added.items), np.append(old.values, added.values)
    times, weights = column(old.times, added.times), column(old.weights, added.weights)
    ratings = CsrMatrix(starts, items[sources], values[sources], len(item_ids), times, weights)
    described, dislikes = Descriptions.in_turn([it.described for it in revisions]), dataset.dislikes
    if any(it.dislikes for it in revisions):
        dislikes = Dislikes.of(dislikes.todict(), *(it.dislikes for it in revisions))
    held_keys = [] if dataset.events is None else [dataset.events]
    keys = np.sort(np.concatenate([*held_keys, *(it.event_keys for it in revisions)]))
    grown = replace(
        dataset,
        users=users,
        catalogue=dataset.catalogue.revised(item_ids, described, dataset.feature_columns),
        ratings=ratings,
        parts=column(np.asarray(dataset.parts), Part.TRAIN),
        origin=_origin(dataset, revisions, len(both) > 0),
        repeats=revisions[-1].repeats,
        item_states=_item_states(dataset, ratings, added),
        fold_in=column(dataset.fold_in, False),
        events=keys if len(keys) else None,
        quantities=column(quantities, added.quantities),
        dislikes=dislikes,
    )
    return grown, np.append(np.zeros(old.size, bool), is_new)[sources]


def difference(old: Dataset, new: Dataset) -> Revision:
    """The revision that makes `new` of `old`. `new` has the ids of `old` first."""
    before, after = old.interactions(), new.interactions()
    added, is_new, removed = changes(before, after)
    held, described = old.catalogue.details(), new.catalogue.details()
    held += [Details()] * (len(described) - len(held))
    rows = zip(after.item_ids, held, described, strict=True)
    details = {item: now for item, was, now in rows if now != was}
    attributes = {
        name: Attribute(it.type, dict(zip(after.item_ids, it.tolist(len(held)), strict=True)))
        for name, it in new.catalogue.columns.items()
    }
    attributes = changed_values(old.catalogue.columns, new.catalogue.ids, attributes)
    ours, theirs = (np.zeros(0, np.int64) if it.events is None else it.events for it in (new, old))
    return Revision(
        new.state,
        added.compacted(len(old.users), len(old.catalogue)),
        is_new,
        removed.compacted(),
        np.setdiff1d(ours, theirs),
        Descriptions(details, attributes),
        new.repeats,
        dislikes=old.dislikes.lacking(new.dislikes.todict()),
        listable=None if new.rule == old.rule else new.rule,
        received=new.received,
    )


def changes(before: Interactions, after: Interactions) -> tuple[Interactions, Array, Interactions]:
    """The `added`, `is_new` and `removed` of a revision between rows that are numbered alike."""
    old, new = row_keys(before), row_keys(after)
    added, removed = after.take(~_among(new, old)), before.take(~_among(old, new))
    old, new = (row_keys(replace(it, quantities=None)) for it in (removed, added))
    return added, ~_among(new, old), removed


def row_keys(rows: Interactions) -> Array:
    """A hash of all that each row holds."""
    columns = rows.values, rows.times, rows.weights, rows.quantities
    floats = (np.full(len(rows), np.nan) if it is None else it for it in columns)
    return hashed(rows.users, rows.items, *map(float_bits, floats))


def _among(keys: Array, others: Array) -> Array:
    """Which `keys` are in `others`, each of which answers for one copy alone."""
    return np.isin(hashed(keys, occurrences(keys)), hashed(others, occurrences(others)))


def _merge_order(
    dataset: Dataset, added: Interactions, removed: Interactions, n_users: int
) -> tuple[Array, Array]:
    """The revised matrix's offsets, and the place of each interaction among the held and added.

    Only the histories that change are sorted again.
    """
    held = dataset.ratings
    touched = np.zeros(n_users, bool)
    touched[added.users] = touched[removed.users] = True
    users = np.flatnonzero(touched[: held.n_rows])
    rows = Interactions.stacked([dataset.interactions(users), added])
    places = np.append(held.positions(users), held.size + np.arange(len(added)))
    stays = ~np.isin(rows.users, removed.users)
    stays[~stays] = ~_among(row_keys(rows.take(~stays)), row_keys(removed))
    rows, places = rows.take(stays), places[stays]
    by_time = [ranks(rows.times)] if rows.times is not None and len(rows) else []
    lengths = np.append(held.lengths, np.zeros(n_users - held.n_rows, np.int64))
    lengths[touched] = np.bincount(rows.users, minlength=n_users)[touched]
    sources, is_touched = np.empty(lengths.sum(), np.int64), touched.repeat(lengths)
    sources[is_touched] = places[order_by(rows.users, *by_time)]
    sources[~is_touched] = np.flatnonzero(~touched[: held.n_rows].repeat(held.lengths))
    return offsets(lengths), sources


def _item_states(dataset: Dataset, ratings: CsrMatrix, added: Interactions) -> Array | None:
    states = np.full(ratings.n_columns, ItemState.LISTED, np.uint8)
    if dataset.item_states is not None:
        states[np.flatnonzero(dataset.item_states == ItemState.NEW)] = ItemState.NEW
    states[added.items] = ItemState.LISTED  # where they have since been returned
    states[ratings.column_counts > 0] = ItemState.RATED
    return states if states.any() else None


def _origin(dataset: Dataset, revisions: Sequence[Revision], changed: bool) -> dict[str, Any]:
    origin = dataset.origin
    states = [*(dataset.states or [dataset.state]), *(it.state for it in revisions)]
    reading: Mapping[str, Any] = origin.get("reading", {})
    rules = [origin.get("listable"), *(it.listable for it in revisions if it.listable)]
    return origin | {
        "listable": rules[-1],
        "growth": list(dict.fromkeys(states))[-_STATES_KEPT:],
        "received": max(dataset.received, *(it.received for it in revisions)),
        "updates": dataset.updates + len(revisions),
        "split_is_stale": changed or dataset.split_is_stale,
        "reading": {**reading, **{k: v for it in revisions for k, v in it.reading.items()}},
    }
