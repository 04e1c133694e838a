"""A member's hidden units, each described by the items that turn it on and off."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.model.members.base import Member
from rbmrec_cli.model.model import Model
from rbmrec_cli.recommend.results import DIGITS
from rbmrec_cli.recommend.snapshot import Snapshot

_USERS = 2000  # whose activations show how much each unit varies
_ITEMS = 1000  # the most often chosen: a rarer item's weights are mostly noise
_GENRES, _LEAST_LEAN = 3, 0.15  # named on each side, and the correlation that it takes
_TINY = 1e-12


@dataclass(frozen=True)
class ItemWeight:
    item: str
    title: str
    weight: float  # in standard deviations of the unit's weights


@dataclass(frozen=True)
class HiddenUnit:
    """A hidden unit of one RBM, with the items that turn it on and off."""

    member: str
    rank: int
    unit: int  # from 1
    share: float  # that it explains of the differences in taste: among all users, or of the one
    mean_activation: float
    activation: float | None  # of the user, if one was given
    on_genres: list[str]
    off_genres: list[str]
    on: list[ItemWeight]
    off: list[ItemWeight]


def member_named(model: Model, name: str | None) -> Member:
    """By default, the one that says most of how alike items are."""
    if name is None:
        return max(model.members.values(), key=lambda member: member.similarity)
    if (key := str(name).strip().lower()) not in model.members:
        raise RbmrecError(
            f"This model has no member {name!r}. Choose from {', '.join(model.members)}."
        )
    return model.members[key]


def hidden_units(
    snapshot: Snapshot, member: Member, count: int, top: int, user: int | None = None
) -> Iterator[HiddenUnit]:
    """Up to `count` units, each with `top` items a side: those that set users apart, or `user`."""
    catalogue, counts = snapshot.dataset.catalogue, snapshot.ratings.column_counts
    items = np.argsort(-counts, kind="stable")[: min(_ITEMS, np.count_nonzero(counts))]
    weights = _without_popularity(member.item_vectors()[items], snapshot.scorer.popularity[items])
    everyone = np.flatnonzero(snapshot.ratings.lengths)
    sample = _activations(snapshot, member, everyone[:: -(-len(everyone) // _USERS)])
    mean, own = sample.mean(0), None
    if user is None:
        ranking = _most_telling(weights * sample.std(0))
    else:
        own = _activations(snapshot, member, np.array([user]))[0]
        ranking = _strongest(weights * (own - mean))
    genres = _genre_columns([catalogue.genres[item] for item in items])

    def side(column: Array, merits: Array, sign: int) -> list[ItemWeight]:
        own = np.flatnonzero(sign * column > 0)
        best = own[np.argsort(-sign * merits[own], kind="stable")[:top]]
        return [
            ItemWeight(catalogue.ids[items[at]], catalogue.label(items[at]), _rounded(column[at]))
            for at in sorted(best, key=lambda at: -abs(column[at]))
        ]

    for rank, (unit, share) in zip(range(1, count + 1), ranking, strict=False):
        # One unit's weights are noisy. Those that the units which vary with it share are not.
        column, shared = _standardised(weights[:, unit]), (sample - mean).T @ sample[:, unit]
        merits = _standardised(column + _standardised(weights @ shared))
        affinities = {name: float(it @ merits) / len(items) for name, it in genres.items()}
        yield HiddenUnit(
            member.name,
            rank,
            unit + 1,
            _rounded(share),
            _rounded(mean[unit]),
            None if own is None else _rounded(own[unit]),
            _leaning(affinities, 1),
            _leaning(affinities, -1),
            side(column, merits, 1),
            side(column, merits, -1),
        )


def _activations(snapshot: Snapshot, member: Member, users: Array) -> Array:
    return member.user_activations(snapshot.scorer.query(snapshot.users(users)))


def _without_popularity(weights: Array, popularity: Array) -> Array:
    """What is left of each unit's weights after a linear regression on popularity."""
    x = np.column_stack([np.ones(len(weights)), popularity])
    return weights - x @ np.linalg.lstsq(x, weights)[0]


def _most_telling(effects: Array) -> Iterator[tuple[int, float]]:
    """Forward selection of columns: each explains most of the variance that all have left."""
    left = effects.T @ effects
    total = left.trace()
    while (variances := left.diagonal()).max() > _TINY + 1e-9 * total:
        gains = np.square(left).sum(0) / (variances + 1e-9 * total)
        unit = int(gains.argmax())
        yield unit, gains[unit] / total
        left = left - np.outer(left[unit], left[unit] / variances[unit])


def _strongest(effects: Array) -> Iterator[tuple[int, float]]:
    """The columns that are not 0, the largest first, with their shares of the variance."""
    variances = np.square(effects).sum(0)
    for unit in np.argsort(-variances, kind="stable")[: np.count_nonzero(variances > _TINY)]:
        yield int(unit), variances[unit] / variances.sum()


def _genre_columns(cells: list[str]) -> dict[str, Array]:
    """For each genre, whether each item has it, standardised."""
    columns: dict[str, Array] = defaultdict(lambda: np.zeros(len(cells)))
    for at, cell in enumerate(cells):
        for genre in filter(None, cell.split("|")):
            columns[genre][at] = 1
    return {genre: _standardised(column) for genre, column in columns.items()}


def _leaning(correlations: dict[str, float], sign: int) -> list[str]:
    ranked = sorted(correlations, key=lambda genre: -sign * correlations[genre])
    return [genre for genre in ranked[:_GENRES] if sign * correlations[genre] >= _LEAST_LEAN]


def _standardised(values: Array) -> Array:
    return (values - values.mean()) / (values.std() + _TINY)


def _rounded(value: float) -> float:
    return round(float(value), DIGITS)
