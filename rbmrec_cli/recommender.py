"""A trained model inside another program. The commands call this too."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from rbmrec_cli.data.matching import TitleIndex
from rbmrec_cli.data.ratings import Array
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.scoring.lists import Lists
from rbmrec_cli.scoring.scorer import Users, blocks
from rbmrec_cli.serving.filters import Filters, allowed
from rbmrec_cli.serving.lister import Lister, rounded
from rbmrec_cli.serving.neighbours import likeness
from rbmrec_cli.serving.people import nobody, person
from rbmrec_cli.serving.predictions import predict
from rbmrec_cli.serving.results import Neighbour, Prediction, Recommendation
from rbmrec_cli.store.model_file import Stored

Note = Callable[[str], None]


class ItemId(str):
    """Text that is known to be an id, which saves looking for a title that it could also be."""


class Recommender:
    """A model with its ids, titles and histories. Get one from `load`."""

    def __init__(self, stored: Stored, note: Note | None = None) -> None:
        self.name = stored.name
        self._scorer, self._dataset = stored.scorer, stored.dataset
        self._catalogue, self._note = stored.dataset.catalogue, note or (lambda _: None)

    def recommend(
        self,
        user: str | None = None,
        *,
        ratings: Mapping[str, float | None] | None = None,
        top: int = 10,
        filters: Filters | None = None,
        novelty: float = 0.0,
        include_rated: bool = False,
        explain: bool = False,
    ) -> list[Recommendation]:
        """The best items for a known user, for someone who gave `ratings`, or for the two as one.

        `ratings` maps titles or item ids to stars, or to None for "seen, not rated".
        """
        lister = self._lister(top, filters, novelty, include_rated, explain)
        if user is None and not ratings:
            raise UsageError("Say whom the list is for: give a user, or some ratings.")
        history = nobody(len(self._catalogue))
        if user is not None:
            known = Users.of(self._dataset.ratings, self._user_indices([user := str(user)]))
            if not ratings:
                return lister.lists(known, [user])
            history = known.histories
        return lister.lists(person(self._scorer.model, history, self._given(ratings or {})), [user])

    def recommend_many(
        self,
        users: Iterable[str] | None = None,
        *,
        top: int = 10,
        filters: Filters | None = None,
        novelty: float = 0.0,
        include_rated: bool = False,
        explain: bool = False,
    ) -> Iterator[list[Recommendation]]:
        """The lists of some known users, or of all, a block of users at a time."""
        lister, dataset = self._lister(top, filters, novelty, include_rated, explain), self._dataset
        named = None if users is None else self._user_indices([str(user) for user in users])
        groups = blocks(len(dataset.users if named is None else named), len(self._catalogue), top)
        return (
            lister.lists(Users.of(dataset.ratings, indices), [dataset.users[i] for i in indices])
            for rows in groups
            for indices in [rows if named is None else named[rows]]
        )

    def predict(self, pairs: Iterable[tuple[str, str]]) -> list[Prediction]:
        """A rating for each pair of user id and item id. An unknown id gets a fall-back."""
        scorer, dataset = self._scorer, self._dataset
        if scorer.model.units is None:
            raise RbmrecError(
                f"{self.name} has no rating RBM, so it cannot predict ratings. "
                "Use `rbmrec recommend`, which can rank given items with --only."
            )
        pairs = [(str(user), str(item)) for user, item in pairs]
        users = dataset.users.find([user for user, _ in pairs])
        items = self._catalogue.ids.find([item for _, item in pairs])
        ratings, likes, bases = predict(scorer, dataset.ratings, users, items)
        return [
            Prediction(*pair, rating, basis, *(() if math.isnan(like) else (like >= 0.5, like)))
            for pair, rating, basis, like in zip(
                pairs, rounded(ratings), bases.tolist(), rounded(likes), strict=True
            )
        ]

    def similar(
        self, item: str, *, top: int = 10, filters: Filters | None = None
    ) -> list[Neighbour]:
        """The items most like the one with this title or id."""
        _check_top(top)
        catalogue, index = self._catalogue, self._item_index(item)
        others = np.flatnonzero(allowed(filters or Filters(), catalogue, self._note))
        others = others[others != index]
        best = Lists.ranked(others[None], likeness(self._scorer, np.array([index]), others), top)
        found = zip(best.items[0], rounded(best.scores[0]), strict=True)
        return [
            Neighbour(rank, catalogue.ids[other], catalogue.label(other), score)
            for rank, (other, score) in enumerate(found, 1)
        ]

    def item_id(self, text: str) -> str:
        """The id of the item with this id or title."""
        return ItemId(self._catalogue.ids[self._item_index(text)])

    def check_users(self, users: Iterable[str]) -> None:
        """Raise RbmrecError unless the model knows them all."""
        self._user_indices([str(user) for user in users])

    def _lister(
        self, top: int, filters: Filters | None, novelty: float, include_rated: bool, explain: bool
    ) -> Lister:
        _check_top(top)
        if not 0 <= novelty <= 1:
            raise UsageError(f"Novelty runs from 0 to 1, and {novelty} is outside that.")
        mask = allowed(filters or Filters(), self._catalogue, self._note)
        return Lister(self._scorer, self._catalogue, top, mask, novelty, include_rated, explain)

    def _user_indices(self, users: list[str]) -> Array:
        known = self._dataset.users
        indices = known.find(users)
        if (indices == UNKNOWN).any():
            raise RbmrecError(
                f"{self.name} knows no user {users[indices.argmin()]!r}. Its {len(known):,} users "
                f"have ids such as {known[0]!r}. Describe someone new with --rate or --from."
            )
        return indices

    def _item_index(self, text: str) -> int:
        if isinstance(text, ItemId) and (index := self._catalogue.ids.find([text])[0]) != UNKNOWN:
            return int(index)
        item_index, note = self._titles.resolve(str(text))
        label = self._catalogue.label(item_index)
        if note or str(text).strip() not in (label, self._catalogue.ids[item_index]):
            self._note(note or f'Took "{text}" as {label}.')
        return item_index

    def _given(self, ratings: Mapping[str, float | None]) -> dict[int, float]:
        scale, given = self._dataset.scale, {}
        for text, stars in ratings.items():
            if stars is not None and scale and not scale.floor <= stars <= scale.high:
                raise RbmrecError(
                    f"The rating {stars:g} for {text!r} is off this model's scale. "
                    f"Give one from {scale.floor:g} to {scale.high:g}."
                )
            given[self._item_index(text)] = math.nan if stars is None or not scale else stars
        return given

    @cached_property
    def _titles(self) -> TitleIndex:
        return TitleIndex(self._catalogue)


def _check_top(top: int) -> None:
    if top < 1:
        raise UsageError(f"A list needs at least one place, and top is {top}.")
