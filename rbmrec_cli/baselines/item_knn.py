"""Item-based nearest neighbours (Deshpande and Karypis 2004), by a shrunk, asymmetric cosine."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.baselines import recency
from rbmrec_cli.baselines.fitting import Fitted, Options
from rbmrec_cli.baselines.recency import Recency
from rbmrec_cli.baselines.search import Build, Range, Settings, tuned
from rbmrec_cli.baselines.sparse import choices, product, sparse_product, tie_break
from rbmrec_cli.data.csr import Array, CsrMatrix, offsets, ranges
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users

_MOST_NEIGHBOURS = 600
_BLOCK_TERMS = 1 << 22  # of XᵀX, which are added up at once
_RANGES = {
    "neighbours": Range([5, 10, 20, 50, 100, 250, _MOST_NEIGHBOURS], 50),
    "alpha": Range([0.0, 0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0], 0.5),
    "shrink": Range([0, 3, 10, 30, 100, 300], 10),
}


@dataclass(frozen=True, eq=False)
class ItemKnn(Scorer):
    similarities: CsrMatrix  # items × items: what having the row's item adds to the column's
    prior: Array
    recency: Recency

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        scores = product(self.recency.weighed(users.histories), self.similarities)
        return candidates.best(scores + self.prior, users, top)


def fit(dataset: Dataset, part: Part, options: Options) -> Fitted:
    searched = (recency.RANGES if recency.asks_what_comes_next(dataset) else {}) | _RANGES
    return Fitted("item-knn", *tuned(count, searched, dataset, part, options))


def count(inputs: CsrMatrix) -> Build:
    """With X the choices, a's similarity to b is XᵀX[a, b] / (‖a‖^2α · ‖b‖^(2 − 2α) + shrink)."""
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
        cosines = shared.values / (sizes + _RANGES["shrink"].default)
        order = np.argsort(shared.rows - cosines.astype(float))  # cosines lie between 0 and 1
        lengths = shared.lengths.clip(max=_MOST_NEIGHBOURS)
        yield shared.gather(offsets(lengths), order[ranges(shared.indptr[:-1], lengths)])
