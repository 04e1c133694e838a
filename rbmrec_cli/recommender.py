"""A trained model inside another program. The commands and the server call this too."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rbmrec_cli.data.checks import check_whole
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import Note, RbmrecError, UsageError, ignore
from rbmrec_cli.jobs.histories import Exports, Histories, Unknown
from rbmrec_cli.jobs.options import ModelChoice, UpdateOptions
from rbmrec_cli.model.scorer import Users, blocks
from rbmrec_cli.options import method_keywords
from rbmrec_cli.recommend.arguments import GivenRatings, ids_in, pairs_in, ratings_in, several
from rbmrec_cli.recommend.filters import Filters, ItemFilter
from rbmrec_cli.recommend.inspection import HiddenUnit, hidden_units, member_named
from rbmrec_cli.recommend.lister import Lister, ListOptions, check_top
from rbmrec_cli.recommend.lookup import Id, ItemId, Lookup, as_id
from rbmrec_cli.recommend.predictions import predict
from rbmrec_cli.recommend.results import Neighbour, Prediction, Recommendation, SourcedNeighbour
from rbmrec_cli.recommend.similar import nearest
from rbmrec_cli.recommend.snapshot import Snapshot
from rbmrec_cli.result_list import ResultList
from rbmrec_cli.store.model_file import StoredModel, write_model

if TYPE_CHECKING:
    pass

Before = Literal["test", "valid"] | None
_ENOUGH_TO_INDEX = 100  # ids looked up at once, for `Texts` to make its dictionary


class Recommender:
    """A model with its ids, titles and histories. Get one from `load` or `train`.

    The keywords are the flags of the commands: see docs/recommending.md.
    """

    def __init__(self, stored: StoredModel, note: Note | None = None) -> None:
        self.name, self.stored, self._note = stored.name, stored, note or ignore
        self._dataset, self._catalogue = stored.dataset, stored.dataset.catalogue
        self._lookup = Lookup(stored.name, stored.dataset, self._note)
        self._filter = ItemFilter(self._catalogue, self._lookup, self._note)
        self._histories = Histories(stored.dataset, self._lookup, self._note)
        self._snapshots: dict[Before, Snapshot] = {None: Snapshot.whole(stored)}
        self.read_export, self.read_items = self._histories.read_export, self._histories.read_items

    def __repr__(self) -> str:
        return f"<Recommender {self.name!r} of {self._dataset!r}>"

    def recommend(
        self,
        user: Id | None = None,
        *,
        ratings: GivenRatings | None = None,
        exports: Exports = (),
        stranger: bool = False,
        top: int = 10,
        filters: Filters | None = None,
        novelty: float = 0.0,
        diversity: float = 0.0,
        include_rated: bool = False,
        explain: bool = False,
        unknown: Unknown = "error",
        before: Before = None,
    ) -> ResultList[Recommendation]:
        """The best items for a known user, for someone new, or for the two as one.

        `ratings` maps titles or item ids to stars, or to None for "seen, not rated". A list of
        such pairs, or of items alone, does too. They are a session: the last is the newest.
        `exports` are files of the same person's ratings, which come before the session.
        """
        options = ListOptions(top, novelty, diversity, include_rated, explain)
        snapshot, session, exports = self._snapshot(before), ratings_in(ratings), several(exports)
        if stranger == bool(user is not None or session or exports):
            raise UsageError("Say whom the list is for: give a user or ratings, or stranger=True.")
        lister, user = self._lister(snapshot, options, filters), self._user_id(user)
        person, unmatched = self._histories.person(snapshot, user, exports, session, unknown)
        return ResultList(Recommendation, _lists(lister, snapshot, person, [user]), unmatched)

    def recommend_many(
        self,
        users: Iterable[Id] | Id | None = None,
        *,
        top: int = 10,
        filters: Filters | None = None,
        novelty: float = 0.0,
        diversity: float = 0.0,
        include_rated: bool = False,
        explain: bool = False,
        unknown: Unknown = "error",
        before: Before = None,
    ) -> Iterator[ResultList[Recommendation]]:
        """The lists of some known users, or of all, a block of users at a time."""
        options = ListOptions(top, novelty, diversity, include_rated, explain)
        snapshot, known = self._snapshot(before), self._dataset.users
        lister = self._lister(snapshot, options, filters)
        ids = None if users is None else self._lookup.user_ids(ids_in(users))
        indices = np.arange(len(known)) if ids is None else self._histories.users(ids, unknown)

        def block(rows: Array) -> ResultList[Recommendation]:
            names = [ids[row] if ids else known[row] for row in rows.tolist()]
            people = snapshot.users(indices[rows])
            return ResultList(Recommendation, _lists(lister, snapshot, people, names))

        return map(block, blocks(len(indices), len(self._catalogue), lister.size))

    def recommend_together(
        self,
        users: Iterable[Id] | Id = (),
        *,
        ratings: GivenRatings | None = None,
        exports: Exports = (),
        top: int = 10,
        filters: Filters | None = None,
        novelty: float = 0.0,
        diversity: float = 0.0,
        include_rated: bool = False,
        explain: bool = False,
        unknown: Unknown = "error",
        before: Before = None,
    ) -> ResultList[Recommendation]:
        """One list for a group, of what none of them has seen or would dislike.

        Each of `users` is one member, and so is each of `exports`, and whoever gave `ratings`.
        """
        options = ListOptions(top, novelty, diversity, include_rated, explain)
        snapshot, person = self._snapshot(before), self._histories.person
        lister = self._lister(snapshot, options, filters)
        group = [person(snapshot, user, [], [], unknown) for user in ids_in(users)]
        group += [person(snapshot, None, [export], [], unknown) for export in several(exports)]
        if session := ratings_in(ratings):
            group.append(person(snapshot, None, [], session, unknown))
        if not group:
            raise UsageError("Say whom the list is for: give users, exports or ratings.")
        found = lister.shared_list([member for member, _ in group])
        return ResultList(Recommendation, found, [name for _, names in group for name in names])

    def predict(
        self, pairs: Iterable[tuple[Id, Id]], *, before: Before = None
    ) -> ResultList[Prediction]:
        """A rating for each pair of user id and item id. An unknown id gets a fall-back.

        `pairs` may be a DataFrame with a user and an item column.
        """
        self._check_predicts()
        if hasattr(pairs, "itertuples"):
            from rbmrec_cli.readers.pairs import frame_pairs

            pairs = frame_pairs(pairs)
        snapshot, (users, items) = self._snapshot(before), pairs_in(pairs)
        indices = self._dataset.users.find(users), self._catalogue.ids.find(items)
        predicted = predict(snapshot.scorer, snapshot.everyone, *indices)
        return ResultList(Prediction, predicted.results(users, items))

    def predict_for(
        self,
        items: Iterable[Id] | Id,
        user: Id | None = None,
        *,
        ratings: GivenRatings | None = None,
        exports: Exports = (),
        before: Before = None,
    ) -> ResultList[Prediction]:
        """How one person, described as for `recommend`, would rate some titles or item ids."""
        self._check_predicts()
        snapshot, user = self._snapshot(before), self._user_id(user)
        session, exports = ratings_in(ratings), several(exports)
        if user is None and not (session or exports):
            raise UsageError("Say whose ratings to predict: give a user, or some ratings.")
        person, unmatched = self._histories.person(snapshot, user, exports, session, "error")
        indices = self._item_indices(items)
        predicted = predict(snapshot.scorer, person, np.zeros_like(indices), indices)
        ids = [self._catalogue.ids[index] for index in indices]
        return ResultList(Prediction, predicted.results([user] * len(ids), ids), unmatched)

    def similar(
        self, item: Id, *, top: int = 10, filters: Filters | None = None
    ) -> ResultList[Neighbour]:
        """The items most like the one with this title or id."""
        found = next(self.similar_many([item], top=top, filters=filters))
        return ResultList(
            Neighbour, (Neighbour(it.rank, it.item, it.title, it.score) for it in found)
        )

    def similar_many(
        self,
        items: Iterable[Id] | Id | None = None,
        *,
        top: int = 10,
        filters: Filters | None = None,
    ) -> Iterator[ResultList[SourcedNeighbour]]:
        """The neighbours of some titles or item ids, or of every item, a block at a time."""
        check_top(top)
        catalogue, snapshot = self._catalogue, self._snapshot(None)
        sources = np.arange(len(catalogue)) if items is None else self._item_indices(items)
        allowed = self._allowed(snapshot, filters := filters or Filters())
        if filters.min_rating is not None:  # with no user, it is the rating that a stranger gives
            pairs = np.full(len(catalogue), UNKNOWN), np.arange(len(catalogue))
            predicted = predict(snapshot.scorer, snapshot.everyone, *pairs)
            allowed = allowed & (predicted.ratings >= filters.min_rating)
        others = np.flatnonzero(allowed)
        return (
            ResultList(
                SourcedNeighbour, nearest(snapshot.scorer, catalogue, sources[rows], others, top)
            )
            for rows in blocks(len(sources), len(catalogue), top)
        )

    def inspect(
        self,
        *,
        member: str | None = None,
        top: int = 5,
        units: int | None = None,
        user: Id | None = None,
    ) -> ResultList[HiddenUnit]:
        """The hidden units that matter most, or those that set `user` apart.

        Each has the `top` items that turn it on, and off. There are as many `units`, unless given.
        """
        check_top(top)
        count = top if units is None else check_whole("--units", units, 1)
        index = None if user is None else int(self._lookup.users([as_id(user)])[0])
        chosen = member_named(self.stored.model, member)
        return ResultList(HiddenUnit, hidden_units(self._snapshot(None), chosen, count, top, index))

    def item_id(self, text: Id) -> str:
        """The id of the item with this id or title."""
        return ItemId(self._catalogue.ids[self._lookup.item(as_id(text))])

    def user_id(self, user: Id) -> str:
        """A user's id as the data spells it, or as it is if it is unknown."""
        return self._lookup.user_ids([as_id(user)])[0]

    def title(self, item: Id) -> str:
        """The title of the item with this id or title, or its id if it has none."""
        return self._catalogue.label(self._lookup.item(as_id(item)))

    def check_users(self, users: Iterable[Id] | Id) -> None:
        """Raise RbmrecError unless the model knows them all."""
        self._lookup.users(ids_in(users))

    @method_keywords(UpdateOptions)
    def update(self, options: UpdateOptions) -> "Recommender":
        """Return a new model that has also learnt some files or frames. This one stays as it is.

        Reading options that are not given are those of `prepare`. With a `name`, the new model is
        registered under it and becomes its dataset's default.
        """
        from rbmrec_cli.jobs import update as job

        options = UpdateOptions.parse({"note": self._note} | options.given())
        child = job.update(options, ModelChoice(model=self.stored), save=options.name is not None)
        return Recommender(child, options.note)

    def save(self, path: str | Path) -> Path:
        """Write the model to a file that `load` and `--model` open. It is not registered."""
        path = Path(path).expanduser()
        write_model(path, self.stored)
        return path

    def warm_up(self) -> None:
        """Build the indexes and caches that the first calls would otherwise wait for."""
        for ids in (self._dataset.users, self._catalogue.ids):
            ids.find([""] * _ENOUGH_TO_INDEX)
        item = ItemId(self._catalogue.ids[0])
        self.recommend(self._dataset.users[0], ratings=[item])
        self.recommend(stranger=True)
        self.similar(item)

    def _snapshot(self, before: Before) -> Snapshot:
        if before not in self._snapshots:
            self._snapshots[before] = Snapshot.before(self.stored, str(before), self._note)
        return self._snapshots[before]

    def _lister(self, snapshot: Snapshot, options: ListOptions, filters: Filters | None) -> Lister:
        if filters is None:
            return Lister(snapshot.scorer, self._catalogue, options, snapshot.listable, None)
        allowed = self._allowed(snapshot, filters)
        return Lister(snapshot.scorer, self._catalogue, options, allowed, filters.min_rating)

    def _allowed(self, snapshot: Snapshot, filters: Filters) -> Array:
        if (least := filters.min_rating) is not None:
            self._check_predicts("Leave out --min-rating.")
            self._histories.check_rating(least, "--min-rating")
        return self._filter.allowed(self._histories.with_files_read(filters), snapshot)

    def _user_id(self, user: Id | None) -> str | None:
        return None if user is None else self.user_id(user)

    def _item_indices(self, items: Any) -> Array:
        return np.array([self._lookup.item(text) for text in ids_in(items)], np.int64)

    def _check_predicts(
        self, advice: str = "Use `rbmrec recommend`, which can rank given items with --only."
    ) -> None:
        if self.stored.model.units is None:
            raise RbmrecError(
                f"{self.name} has no rating RBM, so it cannot predict ratings. {advice}"
            )


def _lists(
    lister: Lister, snapshot: Snapshot, users: Users, ids: Sequence[str | None]
) -> list[Recommendation]:
    """One list after another. Strangers all get the same, from a scorer of their own."""
    is_stranger = (users.indices == UNKNOWN) & (users.histories.lengths == 0)
    if not is_stranger.any():
        return [found for own in lister.lists(users, ids) for found in own]
    stranger, others = users.take(np.flatnonzero(is_stranger)[:1]), np.flatnonzero(~is_stranger)
    (common,) = replace(lister, scorer=snapshot.for_strangers).lists(stranger, [None])
    names = [ids[at] for at in others.tolist()]
    own = iter(lister.lists(users.take(others), names) if names else ())
    return [
        replace(found, user=user)
        for user, strange in zip(ids, is_stranger, strict=True)
        for found in (common if strange else next(own))
    ]
