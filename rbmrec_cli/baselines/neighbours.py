"""The baselines that score an item by its similarity to those of a history."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from rbmrec_cli.baselines.fitting import Build, FitOptions, Fitted, Range, Settings, tuned
from rbmrec_cli.baselines.histories import (
    RECENCY_RANGES,
    Recency,
    choices,
    is_sequential,
    product,
    sparse_product,
    tie_break,
)
from rbmrec_cli.data.csr import Array, CsrMatrix, offsets, ranges
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users

_MOST_NEIGHBOURS = 600
_BLOCK_TERMS = 1 << 22  # of XᵀX, which are added up at once
_ITEM_KNN_RANGES = {
    "neighbours": Range([5, 10, 20, 50, 100, 250, _MOST_NEIGHBOURS], 50),
    "alpha": Range([0.0, 0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0], 0.5),
    "shrink": Range([0, 3, 10, 30, 100, 300], 10),
}
_CONTENT_RANGES = {"idf_power": Range([0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0], 1.0)}


@dataclass(frozen=True, eq=False)
class ItemKnn(Scorer):
    """Item-based nearest neighbours (Deshpande and Karypis 2004), by a shrunk cosine."""

    similarities: CsrMatrix  # items × items: what having the row's item adds to the column's
    prior: Array
    recency: Recency

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        scores = product(self.recency.weighted(users.histories), self.similarities)
        return candidates.best(scores + self.prior, users, top)


def fit_item_knn(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    searched = (RECENCY_RANGES if is_sequential(dataset) else {}) | _ITEM_KNN_RANGES
    return Fitted("item-knn", *tuned(item_knn_builder, searched, dataset, part, options))


def item_knn_builder(inputs: CsrMatrix) -> Build:
    """Count co-occurrences, and return a function from settings to a scorer.

    With X the choices, a's similarity to b is XᵀX[a, b] / (‖a‖^2α · ‖b‖^(2 − 2α) + shrink).
    """
    chosen = choices(inputs)
    squares = chosen.column_sums(chosen.values**2).astype(np.float32)
    shared = CsrMatrix.stacked([*_nearest(chosen, np.sqrt(squares))])
    places = np.repeat(shared.lengths, shared.lengths) - 1 - shared.ages

    def build(settings: Settings) -> ItemKnn:
        kept, alpha = shared.where(places < settings["neighbours"]), settings["alpha"]
        sizes = (squares**alpha)[kept.rows] * (squares ** (1 - alpha))[kept.indices]
        similarities = kept.with_values(kept.values / (sizes + settings["shrink"]))
        return ItemKnn(similarities, tie_break(inputs), Recency.of(settings))

    return build


def _nearest(chosen: CsrMatrix, norms: Array) -> Iterator[CsrMatrix]:
    """Runs of rows of XᵀX, each cut to its item's nearest neighbours, and in their order."""
    by_item = chosen.transposed()
    work = np.cumsum(by_item.row_sums(chosen.lengths[by_item.indices])) // _BLOCK_TERMS
    for items in np.split(np.arange(by_item.n_rows), np.flatnonzero(np.diff(work)) + 1):
        shared = sparse_product(by_item.take(items), chosen)
        shared = shared.where(items[shared.rows] != shared.indices)
        sizes = norms[items][shared.rows] * norms[shared.indices]
        cosines = shared.values / (sizes + _ITEM_KNN_RANGES["shrink"].default)
        order = np.argsort(shared.rows - cosines.astype(float))  # cosines lie between 0 and 1
        lengths = shared.lengths.clip(max=_MOST_NEIGHBOURS)
        yield shared.gather(offsets(lengths), order[ranges(shared.indptr[:-1], lengths)])


@dataclass(frozen=True, eq=False)
class Content(Scorer):
    """The items whose features are most like the history's, by TF-IDF cosine."""

    vectors: CsrMatrix  # items × features, each row of unit length
    prior: Array
    recency: Recency

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        vectors = self.vectors
        profiles = sparse_product(self.recency.weighted(users.histories), vectors)
        listable = vectors.where(candidates.allowed(vectors.n_rows)[vectors.rows])
        return candidates.best(product(profiles, listable.transposed()) + self.prior, users, top)


def fit_content(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    assert dataset.catalogue.features
    ranges = (RECENCY_RANGES if dataset.dated else {}) | _CONTENT_RANGES
    builder = partial(content_builder, dataset.catalogue.features)
    return Fitted("content", *tuned(builder, ranges, dataset, part, options))


def content_builder(features: CsrMatrix, inputs: CsrMatrix) -> Build:
    idf = 1 + np.log((1 + features.n_rows) / (1 + features.column_counts))

    def build(settings: Settings) -> Content:
        values = (idf ** settings["idf_power"])[features.indices]
        lengths = np.sqrt(features.row_sums(values**2))
        vectors = features.with_values(values / lengths[features.rows])
        return Content(vectors, tie_break(inputs), Recency.of(settings))

    return build
