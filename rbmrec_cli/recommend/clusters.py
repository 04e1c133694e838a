"""Clusters of item vectors, by which to find the items with high dot products without a scan."""

from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.lists import top_n
from rbmrec_cli.model.matrix_ops import MatrixOps

_SIZE, _MOST_CLUSTERS = 100, 4096  # items in a cluster, on average
_SEEDINGS = 8
_MARK = 1e-30  # adds nothing to a score, and is not the 0 that a sparse matrix drops
_BLOCK = 1024  # items, whose products with the centroids are held at once


@dataclass(frozen=True, eq=False)
class Clusters:
    centroids: Array  # (clusters, H): the mean of each one's vectors
    labels: Array  # (items,) uint16: the cluster of each
    members: CsrMatrix  # clusters × items

    @classmethod
    def of(cls, table: Array) -> "Clusters":
        """A step of spherical k-means, from seeds drawn in rounds among those that fit worst."""
        rng, count, directions = np.random.default_rng(0), len(table), _unit(table)
        step = -(-min(_MOST_CLUSTERS, count // _SIZE + 1) // _SEEDINGS)
        labels, cosines = np.zeros(count, np.int64), rng.uniform(-3, -2, count)
        for number in range(_SEEDINGS):
            worst = np.argsort(cosines)[: max(step, count // (number + 2))]
            nearest, own = _nearest(directions, directions[rng.choice(worst, step)])
            labels = np.where(own > cosines, number * step + nearest, labels)
            cosines = np.maximum(own, cosines)
        labels, _ = _nearest(directions, _unit(cls._labelled(table, labels).centroids))
        return cls._labelled(table, labels)

    @classmethod
    def _labelled(cls, table: Array, labels: Array) -> "Clusters":
        distinct, labels = np.unique(labels, return_inverse=True)
        shape = len(distinct), len(table)
        members = CsrMatrix.from_coo(labels, np.arange(len(table)), np.full(shape[1], _MARK), shape)
        centroids = np.array([table[members.indices[at]].mean(0) for at in members.spans()])
        return cls(centroids, labels.astype(np.uint16), members)

    def near(self, products: Array, size: int, ops: MatrixOps) -> CsrMatrix:
        """Mark the best clusters' items, about `size` for each row of the clusters' `products`."""
        best = top_n(products, -(-size // _SIZE)).pairs(len(self.centroids))
        return ops.sparse_product(best.with_values(np.ones(best.size)), self.members)


def _unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.vecdot(vectors, vectors) + np.float32(1e-12))[:, None]


def _nearest(directions: Array, centres: Array) -> tuple[Array, Array]:
    """The nearest centre of each direction, and their cosine."""
    blocks = np.split(directions, range(_BLOCK, len(directions), _BLOCK))
    labels = np.concatenate([(it @ centres.T).argmax(1) for it in blocks])
    return labels, np.vecdot(directions, centres[labels])
