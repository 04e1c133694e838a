"""A generated shop, whose true model is known.

Each purchase follows from the customer's last one, or comes from a department that they favour,
or from the whole shop. Within each, items are drawn by a long-tailed popularity.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users

_FOLLOWS, _FAVOURS = 0.2, 0.5  # the chances of the first two ways
_SUCCESSORS, _FAVOURITES, _DEPARTMENT = 5, 2, 200  # for each item; for each user; items in one
_START, _YEAR, _LONGEST = 1_700_000_000, 365 * 86_400, 500


class Truth(NamedTuple):
    popularity: Array  # (departments, _DEPARTMENT), summing to 1. An item is a flat index of it
    successors: Array  # (items, _SUCCESSORS), in the item's department
    favourites: Array  # (users, _FAVOURITES) departments

    def drawn(self, departments: Array, rng: np.random.Generator) -> Array:
        """An item of each of some departments."""
        ends, mass = self.popularity.cumsum(), self.popularity.sum(1)[departments]
        last = ends[(departments + 1) * _DEPARTMENT - 1]
        return np.searchsorted(ends[:-1], last - mass * rng.random(len(departments)))

    def following(self, users: Array, last: Array, rng: np.random.Generator) -> Array:
        """Each user's next item."""
        count, mass = len(users), self.popularity.sum(1)
        way, anywhere = rng.random(count), rng.choice(len(mass), count, p=mass)
        favoured = self.favourites[users, rng.integers(_FAVOURITES, size=count)]
        drawn = self.drawn(np.where(way > 1 - _FAVOURS, favoured, anywhere), rng)
        successor = self.successors[last, rng.integers(_SUCCESSORS, size=count)]
        return np.where(way < _FOLLOWS, successor, drawn)

    def chances(self, user: int, last: int) -> Array:
        """(items,): the distribution that `following` draws from."""
        chances = (1 - _FOLLOWS - _FAVOURS) * self.popularity
        for department in self.favourites[user]:
            own = self.popularity[department]
            chances[department] += _FAVOURS / _FAVOURITES * own / own.sum()
        np.add.at(chances.ravel(), self.successors[last], _FOLLOWS / _SUCCESSORS)
        return chances.ravel()


class Shop(NamedTuple):
    users: int
    items: int
    entries: int
    flags = ("--repeats", "--split", "leave-one-out")  # of `prepare`

    def truth(self) -> Truth:
        rng, departments = np.random.default_rng(0), self.items // _DEPARTMENT
        count = departments * _DEPARTMENT
        popularity = 1 / (rng.permutation(count) + 20.0).reshape(departments, _DEPARTMENT)
        firsts = np.arange(count)[:, None] // _DEPARTMENT * _DEPARTMENT
        return Truth(
            popularity / popularity.sum(),
            firsts + rng.integers(_DEPARTMENT, size=(count, _SUCCESSORS)),
            rng.integers(departments, size=(self.users, _FAVOURITES)),
        )

    def write(self, path: Path) -> None:
        """A year of purchases."""
        truth, rng = self.truth(), np.random.default_rng(1)
        lengths = rng.lognormal(size=self.users)
        lengths = (3.5 + lengths * (self.entries / self.users - 3) / lengths.mean()).astype(int)
        users, times = np.arange(self.users), np.full(self.users, _START)
        items, steps = truth.drawn(truth.favourites[:, 0], rng), []
        for step in range(min(lengths.max(), _LONGEST)):
            left = lengths[users] - step
            users, items, times, left = (it[left > 0] for it in (users, items, times, left))
            times = times + 1 + ((_START + _YEAR - times) * rng.beta(1, left)).astype(int)
            items = truth.following(users, items, rng)
            steps.append(pa.table({"user": users, "item": items, "timestamp": times}))
        csv.write_csv(pa.concat_tables(steps), path)

    def write_later(self, path: Path, share: float) -> None:
        """A day after the year, with `share` as many purchases."""
        truth, rng, count = self.truth(), np.random.default_rng(2), round(share * self.entries)
        users = rng.integers(self.users, size=count)
        items = truth.drawn(truth.favourites[users, 0], rng)
        times = _START + _YEAR + 86_400 + rng.integers(86_400, size=count)
        csv.write_csv(pa.table({"user": users, "item": items, "timestamp": times}), path)


@dataclass(frozen=True, eq=False)
class Oracle(Scorer):
    """Ranks by the true model, which no recommender can expect to beat."""

    truth: Truth
    users: Array  # the shop's number for each of a dataset's users ...
    items: Array  # ... and items

    @classmethod
    def of(cls, shop: Shop, dataset: Dataset) -> "Oracle":
        ids = dataset.users, dataset.catalogue.ids
        return cls(shop.truth(), *(np.array(it.tolist(), int) for it in ids))

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        histories = users.histories
        last = self.items[histories.indices[histories.indptr[1:] - 1]]
        chances = map(self.truth.chances, self.users[users.indices], last)
        return candidates.best(np.array([own[self.items] for own in chances], "f4"), users, top)
