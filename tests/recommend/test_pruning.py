"""Very many lists: compiled kernels, and a short cut that must first prove faithful."""

from dataclasses import replace

import numpy as np
import pytest

from rbmrec_cli import Recommender, recommender, train
from rbmrec_cli.data.synthetic import series_dataset
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.recommend import clusters, pruning


@pytest.fixture(scope="module")
def stored():
    data = series_dataset(300, 60)
    return train(data, members="next", hidden=8, epochs=2, threads=1, device="cpu").stored


def everyone(stored, weights, monkeypatch, **options):
    """The lists of a few users at a time and of very many, and the notes."""
    blend = replace(stored.model.blend, ranking=weights)
    notes = []
    model = Recommender(replace(stored, scorer=stored.scorer.with_blend(blend)), notes.append)
    plain = [it for block in model.recommend_many(**options) for it in block]
    monkeypatch.setattr(recommender, "MANY_USERS", 300)
    for name, value in {"_SAMPLE": 100, "_MOST_CHANGED": 0, "_MOST_SHARE": 0.5}.items():
        monkeypatch.setattr(pruning, name, value)
    monkeypatch.setattr(pruning, "SHORTLIST", 10)
    monkeypatch.setattr(pruning, "_TRIED", ((1, 1), (4, 2)))
    monkeypatch.setattr(clusters, "_SIZE", 5)
    many = [it for block in model.recommend_many(**options) for it in block]
    assert [(it.user, it.item) for it in many] == [(it.user, it.item) for it in plain]
    assert [it.score for it in many] == pytest.approx([it.score for it in plain], abs=2e-4)
    return notes


def test_the_short_cut_is_taken_where_it_changes_no_list(stored, monkeypatch):
    weights = {"next": 0.01, "links": 1.0, "popularity": 1.0}
    (note,) = everyone(stored, weights, monkeypatch, top=3, where='item != "1"')
    assert "changed 0 of a sample of 100" in note


def test_the_short_cut_is_refused_where_the_rbm_decides(stored, monkeypatch):
    assert not everyone(stored, {"next": 1.0, "links": 0.01}, monkeypatch, top=30)


def test_the_nearest_clusters_hold_a_planted_group():
    rng = np.random.default_rng(0)
    centres, groups = rng.standard_normal((20, 64), np.float32), rng.permutation(4000) % 20
    table = centres[groups] + 0.7 * rng.standard_normal((4000, 64), np.float32)
    found = clusters.Clusters.of(table)
    near = found.near(centres @ found.centroids.T, 600, MatrixOps())
    assert near.row_sums(groups[near.indices] == near.rows).mean() > 195
    assert near.lengths.max() < 1500
