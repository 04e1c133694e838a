"""A model with only rating RBMs ranks by a readout of their hidden units."""

import numpy as np
import pytest

import rbmrec_cli
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.members.rating import readout


def test_the_readout_is_a_ridge_regression_with_an_intercept():
    rng = np.random.default_rng(0)
    hidden, chosen = rng.random((50, 4), np.float32), rng.random((50, 7)) < 0.3
    rows, columns = chosen.nonzero()
    found = readout(hidden, CsrMatrix.from_coo(rows, columns, columns + 1, (50, 7)), MatrixOps())
    x, shares = hidden - hidden.mean(0), chosen.mean(0)
    ridge = np.sqrt(0.5 * np.square(x).sum(0).mean()) * np.eye(4)
    w = np.linalg.lstsq(np.vstack([x, ridge]), np.vstack([chosen - shares, np.zeros((4, 7))]))[0]
    scores = found["readout_b"] + (hidden - 0.5) @ found["readout_w"].T
    assert scores * shares[columns].mean() == pytest.approx(shares + x @ w, abs=1e-4)


def test_one_rbm_gives_personal_lists_that_beat_popular(club, tmp_path):
    model = rbmrec_cli.train(club, members="users", hidden=32, epochs=8)
    ours, popular = (
        rbmrec_cli.baseline(club, ["popular"], model=model).metrics[it]
        for it in (model.name, "popular")
    )
    assert ours["ndcg@10"] > 1.15 * popular["ndcg@10"]
    assert ours["coverage@10"] > 1.3 * popular["coverage@10"]
    loaded = rbmrec_cli.load(model.save(tmp_path / "one.safetensors"))
    assert [it.item for it in loaded.recommend(7)] == [it.item for it in model.recommend(7)]


@pytest.mark.parametrize(
    ("settings", "rankers"),
    [
        ({"members": "items"}, ["items"]),
        ({"members": "users,items"}, ["users"]),
        ({"members": "users,choice"}, ["choice"]),
        ({"preset": "binary"}, []),
    ],
)
def test_a_rating_rbm_ranks_only_where_nothing_else_does(club, settings, rankers):
    model = rbmrec_cli.train(club, hidden=4, epochs=1, **settings).stored.model
    assert [*model.rankers] == rankers
    assert [*model.blend.ranking] == [*rankers, "popularity"]
