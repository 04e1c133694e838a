"""The item features that stand out in a history, such as a genre, a brand or a tag."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.rbm import sigmoid

# Tuned on the validation parts of MovieLens 1M and latest-small, Amazon Beauty and Online Retail.
_CHANCE = 2.5  # a log likelihood ratio that some feature of a history reaches by chance
_LEAST_ITEMS, _MOST_SHARE = 20, 0.9  # of a feature that can be a taste; the second, of interactions
_MOST_TASTES = 4
_ROOM_FOR_NEXT = 0.75  # places kept for other items, for each that the tastes get
_DATES = ("year=", "years=")  # a few items often share one by chance, and following it loses nDCG


class Profile(NamedTuple):
    """One history's tastes."""

    counts: dict[int, float]  # by feature: its liked items. Each counts for one feature alone
    others: float  # the liked items that have none of them, and some room for other things
    evidence: float  # in log odds, that it is not by chance


class Tastes:
    """Tests the features of a history against their shares of everyone's interactions."""

    def __init__(self, dataset: Dataset, popularity: Array, listable: Array) -> None:
        features, names = dataset.catalogue.features, dataset.catalogue.feature_names
        assert features and names
        self.names, self.listable, self._scale = names, listable, dataset.scale
        self._is_sequential = Observed.of(dataset).sequential
        rows, chances = features.rows, sigmoid(np.asarray(popularity))
        self._shares = features.column_sums(chances[rows]) / chances.sum(dtype=float)
        kept = (features.column_sums(listable[rows]) >= _LEAST_ITEMS) & (self._shares < _MOST_SHARE)
        kept[kept] = [not names[it].startswith(_DATES) for it in np.flatnonzero(kept).tolist()]
        indptr, indices = np.asarray(features.indptr), np.asarray(features.indices)
        self._features = CsrMatrix(indptr, indices, indices, len(names)).where(kept[indices])

    def items_with(self, feature: int | None) -> Array:
        """Return a mask of the listable items that have a feature, or for None of them all."""
        if feature is None:
            return self.listable
        places = np.flatnonzero(self._features.indices == feature)
        mask = np.zeros(len(self.listable), bool)
        mask[self._features.indptr.searchsorted(places, "right") - 1] = True
        return mask & self.listable

    def profiles(self, histories: CsrMatrix) -> dict[int, Profile]:
        """Return the profile of each row that has any taste.

        The feature whose count is least likely by chance is taken first, and then the same is
        asked of the items that lack it. A disliked item cancels a liked one.
        """
        histories, votes = _votes(histories, self._scale)
        own, users = self._features.take(histories.indices), histories.rows
        entries, features, shape = own.rows, own.indices, (histories.n_rows, own.n_columns)
        left = histories.row_sums(votes > 0)
        evidence = -np.log(left + 2)  # a longer history has more features to stand out
        found: dict[int, dict[int, float]] = defaultdict(dict)
        for _ in range(_MOST_TASTES):
            counts = CsrMatrix.summed(users[entries], features, votes[entries], shape)
            rows, chosen = counts.rows, np.full(histories.n_rows, UNKNOWN)
            ratios = _log_ratios(counts.values, left[rows], self._shares[counts.indices]) - _CHANCE
            if not len(passing := np.flatnonzero(ratios > 0)):
                break
            rising = passing[ratios[passing].argsort(kind="stable")]
            for row, best in dict(zip(rows[rising].tolist(), rising.tolist(), strict=True)).items():
                chosen[row] = counts.indices[best]
                found[row][int(chosen[row])] = float(counts.values[best])
                evidence[row] += ratios[best]
            is_counted = np.zeros(histories.size, bool)
            is_counted[entries[features == chosen[users[entries]]]] = True
            left -= histories.row_sums(is_counted & (votes > 0))
            rest = ~is_counted[entries]
            entries, features = entries[rest], features[rest]
        profiles = {row: self._profile(own, left[row], evidence[row]) for row, own in found.items()}
        return {row: profile for row, profile in profiles.items() if profile}

    def _profile(self, counts: dict[int, float], others: float, evidence: float) -> Profile | None:
        """A model of what comes next needs more room, since the last items say most.

        A run of clicks or purchases is no statement of taste, unless all of it is.
        """
        if evidence <= 0 or (self._is_sequential and not self._scale and others):
            return None
        room = _ROOM_FOR_NEXT * sum(counts.values()) if self._is_sequential else 1
        return Profile(counts, others + room, evidence)


def _votes(histories: CsrMatrix, scale: Scale | None) -> tuple[CsrMatrix, Array]:
    """Each pair once, and its vote: 1 if it is liked or unrated, −1 if disliked, and else 0."""
    pairs = histories.distinct()
    votes = np.ones(pairs.size)
    if scale:
        votes[pairs.values < scale.like_from] = 0
        votes[pairs.values < min(scale.middle, scale.like_from)] = -1
    return pairs, votes


def _log_ratios(counts: Array, totals: Array, chances: Array) -> Array:
    """The log likelihood ratio of each binomial count, or 0 for one that is not above chance."""
    totals = totals.clip(1)
    shares = (counts / totals).clip(chances, 1 - 1e-9)
    ratios = shares * np.log(shares / chances) + (1 - shares) * np.log((1 - shares) / (1 - chances))
    return totals * ratios * (counts > 1)
