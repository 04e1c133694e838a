"""A trained model at work. Python, the commands and the server all call these methods."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.erasure import present_users
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import Note, RbmrecError, UsageError, ignore
from rbmrec_cli.jobs.options import ModelChoice, UpdateOptions
from rbmrec_cli.keywords import method_keywords, python_errors
from rbmrec_cli.model.scorer import blocks
from rbmrec_cli.options import checked, option
from rbmrec_cli.recommend.batches import lists_for, lists_for_people
from rbmrec_cli.recommend.filters import ItemFilter
from rbmrec_cli.recommend.histories import Histories
from rbmrec_cli.recommend.inspection import HiddenUnit, hidden_units, member_named
from rbmrec_cli.recommend.lister import Lister
from rbmrec_cli.recommend.lookup import (
    ItemId,
    Lookup,
    as_id,
    as_path,
    ids_in,
    pairs_in,
    ratings_in,
    several,
)
from rbmrec_cli.recommend.options import (
    AudienceOptions,
    FileOptions,
    Id,
    Ids,
    InputOptions,
    InspectOptions,
    ListOptions,
    PersonOptions,
    RecommendOptions,
    SearchOptions,
    TopOptions,
    Unknown,
    UsersOptions,
    parse_boosts,
)
from rbmrec_cli.recommend.predictions import predict
from rbmrec_cli.recommend.pruning import pruned
from rbmrec_cli.recommend.results import (
    AudienceMember,
    Neighbour,
    Prediction,
    Recommendation,
    ResultList,
    SearchResult,
    SourcedNeighbour,
)
from rbmrec_cli.recommend.similar import neighbours
from rbmrec_cli.recommend.snapshot import Snapshot
from rbmrec_cli.recommend.trained_rbm import TrainedRbm
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel, write_model
from rbmrec_cli.store.present import as_at_present

if TYPE_CHECKING:
    from pandas import DataFrame

    from rbmrec_cli.readers.personal import Personal

MANY_USERS = 50_000  # whose lists repay compiled kernels, and a trial of pruning
_ENOUGH_TO_INDEX = 100  # ids looked up at once, for `Texts` to make its dictionary
_OF_A_PERSON = {"user", "ratings", "exports", "cart", "stranger", "returned"}


class _Many(UsersOptions, kw_only=False):
    users: Ids | None = option(None, "Known users.", shown="all", flag=False)


class _Each(UsersOptions, kw_only=False):
    people: Iterable[Mapping[str, Any]] = option(
        (), "For each, the keywords of `recommend` that say who they are.", flag=False
    )


class _Together(PersonOptions, UsersOptions, kw_only=False):
    users: Ids = option((), "Known users.", flag=False)


class _Pairs(InputOptions, kw_only=False):
    pairs: "Iterable[tuple[Id, Id]] | DataFrame" = option(
        None, "Pairs of a user id and an item id, or a frame with those columns.", flag=False
    )


class _ItemsFor(PersonOptions, kw_only=False):
    items: Ids = option(None, "Titles or item ids.", flag=False)
    user: Id | None = option(None, "A known user.")


class _Like(TopOptions, kw_only=False):
    item: Id = option(None, "A title or an item id.", flag=False)


class _LikeEach(TopOptions, kw_only=False):
    items: Ids | None = option(None, "Titles or item ids.", shown="every item", flag=False)


class Recommender:
    """A model with its ids, titles and histories. Get one from `load` or `train`.

    The keywords of its methods are the flags of the commands: see docs/recommending.md.
    """

    def __init__(
        self, stored: StoredModel, note: Note | None = None, home: Home | None = None
    ) -> None:
        """With a `home`, its lists go by the columns, rule and dislikes of the dataset there."""
        self.name, self.stored, self._note = stored.name, stored, note or ignore
        if home is not None:
            stored = replace(stored, dataset=as_at_present(home, stored, self._note))
        self._dataset, self._catalogue = stored.dataset, stored.dataset.catalogue
        self._lookup = Lookup(stored.name, stored.dataset, self._note)
        self._filter = ItemFilter(self._catalogue, self._lookup, self._note)
        self._histories = Histories(stored.dataset, self._lookup, self._note)
        self._snapshots: dict[str | None, Snapshot] = {None: Snapshot.whole(stored)}

    def __repr__(self) -> str:
        return f"<Recommender {self.name!r} of {self._dataset!r}>"

    @property
    def metrics(self) -> dict[str, float | None]:
        """Its scores on validation, as in the JSON of `train`."""
        return dict(self.stored.summary["metrics"])

    @property
    def config(self) -> dict[str, Any]:
        """The settings that it was trained with, as in the JSON of `train`."""
        return deepcopy(self.stored.config)

    @property
    def epochs(self) -> list[dict[str, Any]]:
        """The losses and scores of each epoch, as in the JSON of `train`."""
        return deepcopy(self.stored.curves["epochs"])

    @python_errors()
    def rbm(self, name: str | None = None) -> TrainedRbm:
        """Return the RBM "users", "items" or "choice", or by default the model's first."""
        return TrainedRbm(self.stored, name, self._lookup, self._histories)

    @property
    def dataset(self) -> Dataset:
        """The model's data, with the catalogue and the rule that its lists go by."""
        return self._dataset

    @method_keywords(RecommendOptions)
    def recommend(self, options: RecommendOptions) -> ResultList[Recommendation]:
        """List the best items for a known user, for a new one, or for the two as one.

        `ratings` maps titles or item ids to stars, or to None for "seen, not rated". A list of
        such pairs, or of items alone, does too; and so do triples that end in Unix seconds.
        With a `cart`, the list is of what else goes in that order.
        """
        return self._lists([options], options)[0]

    @method_keywords(_Each)
    def recommend_each(self, options: _Each) -> list[ResultList[Recommendation]]:
        """Make the list that `recommend` would for each of some people, sharing the work."""
        shared, people = options.given(UsersOptions), several(options.people)
        if not all(isinstance(it, Mapping) and it.keys() <= _OF_A_PERSON for it in people):
            raise UsageError(f"Give each person as a dict of {', '.join(sorted(_OF_A_PERSON))}.")
        return self._lists([RecommendOptions.parse({**shared, **it}) for it in people], options)

    @method_keywords(_Many)
    def recommend_many(self, options: _Many) -> Iterator[ResultList[Recommendation]]:
        """List the best items for some known users, or for all, a block of users at a time."""
        snapshot, known = self._snapshot(options.before), self._dataset.users
        lister, ids = self._lister(snapshot, options), None
        if options.users is None:
            indices = present_users(self._dataset)
        else:
            ids = self._lookup.user_ids(ids_in(options.users))
            indices = self._histories.users(ids, options.unknown)
        width = len(self._catalogue)  # the scores that are held for each user
        each: Callable[..., Iterator[Any]] = map
        if len(indices) >= MANY_USERS and lister.scorer.ops.device == "cpu":
            from rbmrec_cli.training.engines.numba.bulk_ops import BulkMatrixOps
            from rbmrec_cli.training.engines.numba.side_by_side import in_order

            each = in_order
            lister = replace(lister, scorer=replace(lister.scorer, ops=BulkMatrixOps()))
            if options.before is None and (  # else each user has biases of their own
                quick := pruned(lister, snapshot, indices[indices != UNKNOWN], self._note)
            ):
                lister, width = quick, 0

        def block(rows: Array) -> ResultList[Recommendation]:
            names = [ids[row] for row in rows.tolist()] if ids else known.take(indices[rows])
            people = snapshot.users(indices[rows])
            return ResultList(Recommendation, chain(*lists_for(lister, snapshot, people, names)))

        return each(block, blocks(len(indices), width, lister.size))

    @method_keywords(_Together)
    def recommend_together(self, options: _Together) -> ResultList[Recommendation]:
        """Make one list for a group, of what none of them has seen or would dislike.

        Each of `users` is one member, and so is each of `exports`, and whoever gave `ratings`.
        """
        snapshot, person = self._snapshot(options.before), self._histories.person
        lister, unknown = self._lister(snapshot, options), options.unknown
        group = [person(snapshot, user, [], [], unknown) for user in ids_in(options.users)]
        group += [person(snapshot, None, [it], [], unknown) for it in several(options.exports)]
        if session := ratings_in(options.ratings):
            group.append(person(snapshot, None, [], session, unknown))
        if not group:
            raise UsageError("Say whom the list is for: give users, exports or ratings.")
        disliked = self._dataset.dislikes.of_users(ids_in(options.users))
        lister = lister.without([item for own in disliked for item in own])
        found = lister.shared_list([member.row for member in group])
        return ResultList(Recommendation, found, [name for it in group for name in it.unmatched])

    @method_keywords(_Pairs)
    def predict(self, options: _Pairs) -> ResultList[Prediction]:
        """Predict a rating for each pair of a user and an item. An unknown id gets a fall-back."""
        self._check_predicts()
        pairs = options.pairs
        if hasattr(pairs, "itertuples"):
            from rbmrec_cli.readers.pairs import frame_pairs

            pairs = frame_pairs(pairs)
        snapshot, (users, items) = self._snapshot(options.before), pairs_in(pairs)
        indices = self._dataset.users.find(users), self._catalogue.ids.find(items)
        predicted = predict(snapshot.scorer, snapshot.everyone, *indices)
        return ResultList(Prediction, predicted.results(users, items))

    @method_keywords(_ItemsFor)
    def predict_for(self, options: _ItemsFor) -> ResultList[Prediction]:
        """Predict how one person, described as for `recommend`, would rate some items."""
        self._check_predicts()
        snapshot, user = self._snapshot(options.before), self._user_id(options.user)
        session, exports = ratings_in(options.ratings), several(options.exports)
        if user is None and not (session or exports):
            raise UsageError("Say whose ratings to predict: give a user, or some ratings.")
        self.check_items([*(it[0] for it in session), *(items := ids_in(options.items))])
        person, _, unmatched, *_ = self._histories.person(snapshot, user, exports, session, "error")
        indices = self._item_indices(items)
        predicted = predict(snapshot.scorer, person, np.zeros_like(indices), indices)
        ids = [self._catalogue.ids[index] for index in indices]
        return ResultList(Prediction, predicted.results([user] * len(ids), ids), unmatched)

    @method_keywords(_Like)
    def similar(self, options: _Like) -> ResultList[Neighbour]:
        """List the items most like one item."""
        found = next(self._neighbours(self._item_indices([options.item]), options))
        own = ResultList(
            Neighbour, (Neighbour(it.rank, it.item, it.title, it.score) for it in found)
        )
        own.reason = found.reason
        return own

    @method_keywords(_LikeEach)
    def similar_many(self, options: _LikeEach) -> Iterator[ResultList[SourcedNeighbour]]:
        """List the items most like each of some items, a block of items at a time."""
        if options.items is None:
            return self._neighbours(np.arange(len(self._catalogue)), options)
        return self._neighbours(self._item_indices(options.items), options)

    @method_keywords(SearchOptions)
    def search(self, options: SearchOptions) -> ResultList[SearchResult]:
        """List the titles that match some words or their beginnings, the best known first."""
        return ResultList(SearchResult, self._lookup.search(as_id(options.text), options.top))

    @method_keywords(AudienceOptions)
    def audience(self, options: AudienceOptions) -> ResultList[AudienceMember]:
        """List the users most likely to take an item soon, or any of several."""
        if not len(items := np.unique(self._item_indices(options.items))):
            raise UsageError("Give the id or the title of an item.")
        audiences = self._snapshot(None).audiences
        found = audiences.best(items, options.top, exclude_owners=options.exclude_owners)
        return ResultList(AudienceMember, found)

    @method_keywords(InspectOptions)
    def inspect(self, options: InspectOptions) -> ResultList[HiddenUnit]:
        """Describe the hidden units that matter most, by the items that turn each on and off."""
        user, top = options.user, options.top
        index = None if user is None else int(self._lookup.users([as_id(user)])[0])
        member = member_named(self.stored.model, options.member)
        found = hidden_units(self._snapshot(None), member, options.units or top, top, index)
        return ResultList(HiddenUnit, found)

    @python_errors()
    def item_id(self, text: Id) -> str:
        """Return the id of the item whose id or title is `text`."""
        return ItemId(self._catalogue.ids[self._lookup.item(as_id(text))])

    @python_errors()
    def user_id(self, user: Id) -> str:
        """Return the id `user` as the data spells it, or as it is if it is unknown."""
        return self._lookup.user_ids([as_id(user)])[0]

    @python_errors()
    def title(self, item: Id) -> str:
        """Return the title of `item`, an id or a title; or its id if it has none."""
        return self._catalogue.label(self._lookup.item(as_id(item)))

    @python_errors()
    def check_users(self, users: Ids) -> None:
        """Raise RbmrecError unless the model knows every one of `users`."""
        self._lookup.users(ids_in(users))

    @python_errors()
    def check_items(self, items: Ids, unknown: Unknown = "error") -> None:
        """Raise one RbmrecError for all of `items` that name several items, or none.

        With `unknown="fallback"`, those that name none pass.
        """
        self._lookup.each(ids_in(items), unknown, quiet=True)

    @python_errors()
    def read_export(
        self, path: str | Path, *, encoding: str | None = None, show_matches: bool = False
    ) -> "Personal":
        """Match one person's file to the catalogue, to pass as one of `exports`.

        Args:
            path: An export of a site, or a list of items.
            encoding: Of its text, if that is not UTF-8.
            show_matches: Whether the notes list every guess and every unmatched row.
        """
        given = checked(FileOptions, {"encoding": encoding, "show_matches": show_matches})
        return self._histories.read_export(path, **given)

    @python_errors()
    def read_items(
        self,
        path: str | Path,
        *,
        wished: bool = True,
        encoding: str | None = None,
        show_matches: bool = False,
    ) -> list[str]:
        """Return the ids of the items that a file names, for `only` or `exclude`.

        Args:
            path: A list of ids or titles, or an export. Text that names no file may be one item.
            wished: Whether an export's watchlist or to-read shelf is among them.
            encoding: Of its text, if that is not UTF-8.
            show_matches: Whether the notes list every guess and every unmatched row.
        """
        given = checked(FileOptions, {"encoding": encoding, "show_matches": show_matches})
        return self._histories.read_items(path, wished=wished, **given)

    @method_keywords(UpdateOptions)
    def update(self, options: UpdateOptions) -> "Recommender":
        """Return a new model that has also learnt some files or frames. This one stays as it is.

        Reading options that are not given are those of `prepare`. With a `name`, the new model is
        registered under it and becomes its dataset's default, and the dataset gains the rows.
        """
        from rbmrec_cli.jobs import update as job

        options = UpdateOptions.parse({"note": self._note} | options.given())
        if options.undo:
            before = job.undo(self._dataset.name, options.note)["model"]
            return Recommender(job.open_model(ModelChoice(model=before)), options.note, Home())
        child = job.update(options, ModelChoice(model=self.stored), save=options.name is not None)
        return Recommender(child, options.note)

    @python_errors()
    def save(self, path: str | Path) -> Path:
        """Write the model to `path`, which `load` and `--model` open. It is not registered."""
        write_model(path := as_path(path), self.stored)
        return path

    def warm_up(self) -> None:
        """Build the indexes and caches that the first calls would otherwise wait for."""
        for ids in (self._dataset.users, self._catalogue.ids):
            ids.find([""] * _ENOUGH_TO_INDEX)
        item = ItemId(self._catalogue.ids[0])
        self.recommend(self._dataset.users[0], ratings=[item])
        self.recommend(self._dataset.users[0])
        self.recommend(stranger=True)
        self.recommend(ratings=[item])
        self.similar(item)
        self.search(item)

    def _snapshot(self, before: str | None) -> Snapshot:
        if before is not None and before not in self._snapshots:
            self._snapshots[before] = Snapshot.before(
                replace(self.stored, dataset=self._dataset), before, self._note
            )
        return self._snapshots[before]

    def _lists(
        self, asked: list[RecommendOptions], options: UsersOptions
    ) -> list[ResultList[Recommendation]]:
        snapshot = self._snapshot(options.before)
        lister = self._lister(snapshot, options)
        people = [self._histories.described(snapshot, who) for who in asked]
        found = zip(lists_for_people(lister, snapshot, people), people, strict=True)
        return [ResultList(Recommendation, own, person.unmatched) for own, person in found]

    def _lister(self, snapshot: Snapshot, options: ListOptions) -> Lister:
        allowed, boosts = self._allowed(snapshot, options), self._boosts(options)
        least = options.filters.min_rating if options.filters else None
        return Lister(snapshot.scorer, self._dataset, options, allowed, least, boosts)

    def _allowed(self, snapshot: Snapshot, options: TopOptions) -> Array:
        """The one mask that every list asks: the standing rule, the filters and `where`."""
        allowed = snapshot.listable
        if filters := options.filters:
            if (least := filters.min_rating) is not None:
                self._check_predicts("Leave out --min-rating.")
                self._histories.check_rating(least, "--min-rating")
            allowed = self._filter.allowed(self._histories.with_files_read(filters), snapshot)
        return allowed if options.where is None else allowed & self._filter.where(options.where)

    def _boosts(self, options: TopOptions) -> Array | None:
        return self._filter.boosts(parse_boosts(options.boost))

    def _neighbours(
        self, sources: Array, options: TopOptions
    ) -> Iterator[ResultList[SourcedNeighbour]]:
        snapshot = self._snapshot(None)
        allowed, boosts = self._allowed(snapshot, options), self._boosts(options)
        return neighbours(snapshot, sources, allowed, boosts, options, self._note)

    def _user_id(self, user: Id | None) -> str | None:
        return None if user is None else self.user_id(user)

    def _item_indices(self, items: Any) -> Array:
        return np.array(self._lookup.each(ids_in(items)), np.int64)

    def _check_predicts(
        self, advice: str = "Use `rbmrec recommend`, which can rank given items with --only."
    ) -> None:
        if self.stored.model.units is None:
            raise RbmrecError(
                f"{self.name} has no rating RBM, so it cannot predict ratings. {advice}"
            )
