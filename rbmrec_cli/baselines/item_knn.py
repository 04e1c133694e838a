"""Item-based nearest neighbours (Deshpande and Karypis 2004), by a shrunk, asymmetric cosine."""

from dataclasses import dataclass

import numpy as np

from rbmrec_cli.baselines import recency
from rbmrec_cli.baselines.fitting import Fitted, Options
from rbmrec_cli.baselines.recency import Recency
from rbmrec_cli.baselines.search import Build, Range, Settings, tuned
from rbmrec_cli.baselines.sparse import choices, product, tie_break
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.scoring.lists import Lists, top_n
from rbmrec_cli.scoring.scorer import UNRATED, Candidates, Scorer, Users, blocks

_POOL = 400  # of each item's neighbours by the plain cosine, among which the settings choose
_RANGES = {
    "neighbours": Range([5, 10, 20, 50, 100, 200, _POOL], 50),
    "alpha": Range([0.0, 0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0], 0.5),
    "shrink": Range([0, 3, 10, 30, 100, 300], 10),
}


@dataclass(frozen=True, eq=False)
class ItemKnn(Scorer):
    similarities: Ratings  # items × items: what having the row's item adds to the column's
    prior: Array
    recency: Recency

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        scores = product(self.recency.weighed(users.histories), self.similarities)
        return candidates.best(scores + self.prior, users, top)


def fit(dataset: Dataset, part: Part, options: Options) -> Fitted:
    ranges = (recency.RANGES if recency.asks_what_comes_next(dataset) else {}) | _RANGES
    return Fitted("item-knn", *tuned(count, ranges, dataset, part, options))


def count(inputs: Ratings) -> Build:
    """With X the choices, a's similarity to b is XᵀX[a, b] / (‖a‖^2α · ‖b‖^(2 − 2α) + shrink)."""
    chosen, n_items = choices(inputs), inputs.n_columns
    squares = chosen.column_sums(chosen.values**2).clip(1e-9).astype(np.float32)
    by_item, norms, pools = chosen.transposed(), np.sqrt(squares), []
    for items in blocks(n_items, n_items, _POOL):
        own = Ratings.from_entries(items - items[0], items, items, (len(items), n_items))
        pools.append(top_n(product(by_item.take(items), chosen) / norms, own, _POOL))
    pool = Lists.joined(pools)
    shared = np.where(pool.filled, pool.scores, 0) * norms[pool.items]

    def build(settings: Settings) -> ItemKnn:
        alpha = settings["alpha"]
        sizes = squares[:, None] ** alpha * (squares ** (1 - alpha))[pool.items]
        similarities = np.where(shared > 0, shared / (sizes + settings["shrink"]), -np.inf)
        nearest = Lists.ranked(pool.items, similarities, int(settings["neighbours"]))
        return ItemKnn(nearest.pairs(n_items), tie_break(inputs), Recency.of(settings))

    return build
