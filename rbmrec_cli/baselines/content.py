"""The items whose features are most like the history's, by the cosine of their TF-IDF vectors."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from rbmrec_cli.baselines import recency
from rbmrec_cli.baselines.fitting import Fitted, Options
from rbmrec_cli.baselines.recency import Recency
from rbmrec_cli.baselines.search import Build, Range, Settings, tuned
from rbmrec_cli.baselines.sparse import product, sparse_product, tie_break
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users

_RANGES = {"idf_power": Range([0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0], 1.0)}


@dataclass(frozen=True, eq=False)
class Content(Scorer):
    vectors: CsrMatrix  # items × features, each row of unit length
    prior: Array
    recency: Recency

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        vectors = self.vectors
        profiles = sparse_product(self.recency.weighed(users.histories), vectors)
        listable = vectors.where(candidates.allowed(vectors.n_rows)[vectors.rows])
        return candidates.best(product(profiles, listable.transposed()) + self.prior, users, top)


def fit(dataset: Dataset, part: Part, options: Options) -> Fitted:
    assert dataset.catalogue.features
    ranges = (recency.RANGES if dataset.dated else {}) | _RANGES
    counter = partial(count, dataset.catalogue.features)
    return Fitted("content", *tuned(counter, ranges, dataset, part, options))


def count(features: CsrMatrix, inputs: CsrMatrix) -> Build:
    idf = 1 + np.log((1 + features.n_rows) / (1 + features.column_counts))

    def build(settings: Settings) -> Content:
        values = (idf ** settings["idf_power"])[features.indices]
        lengths = np.sqrt(features.row_sums(values**2))
        vectors = features.with_values(values / lengths[features.rows])
        return Content(vectors, tie_break(inputs), Recency.of(settings))

    return build
