"""A short cut for very many lists: the RBMs score only a pool of each user's likely items.

It is taken only where a sample of the users gets the same lists with it as without.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.errors import Note
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.model import SHORTLIST, ModelScorer
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.scorer import Candidates, blocks
from rbmrec_cli.recommend.clusters import Clusters
from rbmrec_cli.recommend.lister import Lister
from rbmrec_cli.recommend.snapshot import Snapshot

if TYPE_CHECKING:
    from rbmrec_cli.training.engines.numba.bulk_ops import BulkMatrixOps

_SAMPLE, _MOST_CHANGED = 2000, 12  # users: then 99% of all lists are the same, at 95% confidence
# In lengths of a shortlist, the quickest first: `PrunedScorer.multiple` and `kept`.
_TRIED = ((12, 6), (12, 12), (12, 48), (24, 96), (48, 192))
_MOST_SHARE = 1 / 16  # of the items: for more, one product with all of them is quicker


@dataclass(frozen=True, eq=False)
class PrunedScorer(ModelScorer):
    """A user's pool: the items of their sparse terms, their best clusters, and the best biases.

    Of these, the best by their clusters' centroids are scored by their own vectors.
    """

    ops: "BulkMatrixOps"
    plain: ModelScorer
    multiple: int  # of the shortlist's length: how many are taken for each of the last two
    kept: int  # the same, for those that are scored by their own vectors
    clusters: dict[int, Clusters]  # of each ranker's items, made when first needed

    @classmethod
    def of(
        cls, scorer: ModelScorer, multiple: int, kept: int, clusters: dict[int, Clusters]
    ) -> "PrunedScorer":
        own = {it.name: getattr(scorer, it.name) for it in fields(ModelScorer)}
        return cls(**own, plain=scorer, multiple=multiple, kept=kept, clusters=clusters)

    @cached_property
    def item_vectors(self) -> Array:
        return self.plain.item_vectors

    def best(self, query: Query, logits: Logits, size: int, candidates: Candidates) -> Lists:
        skip, length = candidates.skipped(query.users), max(size, SHORTLIST)
        count = self.multiple * length
        sparse = [*logits.sparse, skip.with_values(np.full(skip.size, -np.inf))]
        guesses = []
        for at, (vectors, table) in enumerate(logits.dots):
            if at not in self.clusters:
                self.clusters[at] = Clusters.of(table)
            products = self.ops.dense(vectors, (clusters := self.clusters[at]).centroids)
            sparse.append(clusters.near(products, count, self.ops))
            guesses.append((products, clusters.labels))
        logits = Logits(candidates.added_to(logits.bias), logits.dots, tuple(sparse))
        return self.ops.best_of_pool(logits, guesses, count, self.kept * length, size)


def pruned(lister: Lister, snapshot: Snapshot, indices: Array, note: Note) -> Lister | None:
    """Return the quickest lister that is faithful for some known users, if pruning makes one."""
    width, length = len(lister.allowed), max(SHORTLIST, 2 * lister.size)
    tried = [it for it in _TRIED if it[0] * length <= _MOST_SHARE * width]
    uses_rbm = lister.scorer.model.rankers.keys() & lister.ranking_weights
    if not (tried and uses_rbm) or len(indices) < _SAMPLE:
        return None
    sample = np.random.default_rng(0).choice(indices, _SAMPLE, replace=False)

    def items(own: Lister) -> Array:
        groups = (snapshot.users(sample[rows]) for rows in blocks(_SAMPLE, width, lister.size))
        return Lists.joined(map(own.ranked, groups)).items

    exact, clusters = items(lister), dict[int, Clusters]()
    for multiple, kept in tried:
        quick = replace(lister, scorer=PrunedScorer.of(lister.scorer, multiple, kept, clusters))
        if (changed := np.count_nonzero((items(quick) != exact).any(1))) <= _MOST_CHANGED:
            note(
                "To save time, the RBMs score only each user's likely items. "
                f"That changed {changed} of a sample of {_SAMPLE:,} lists."
            )
            return quick
    return None
