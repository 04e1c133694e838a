"""Every implementation of the scorers' products gives the answer of dense arithmetic."""

import numba
import numpy as np
import pytest

from rbmrec_cli.model.lists import NOTHING
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.training.engines.numba.bulk_ops import BulkMatrixOps
from rbmrec_cli.training.engines.numba.matrix_ops import NumbaMatrixOps
from rbmrec_cli.training.engines.torch.matrix_ops import TorchMatrixOps

HEIGHT, WIDTH = 11, 301


@pytest.fixture(
    params=[MatrixOps(), TorchMatrixOps("cpu"), NumbaMatrixOps(), BulkMatrixOps()],
    ids=lambda it: type(it).__name__,
)
def ops(request):
    return request.param


@pytest.fixture(params=[1, 16, 37])
def hidden(request):
    return request.param


@pytest.fixture
def mask():
    """Rows from empty to full."""
    return np.random.default_rng(0).random((HEIGHT, WIDTH)) < np.linspace(0, 1, HEIGHT)[:, None]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("groups", [1, 3])
def test_row_sums(ops, sparse, mask, hidden, groups):
    factors, table = normal(HEIGHT, WIDTH, groups) * mask[..., None], normal(WIDTH, groups, hidden)
    sums = ops.row_sums(sparse(mask), factors[mask], table)
    np.testing.assert_allclose(sums, np.einsum("rcg,cgh->rh", factors, table), atol=1e-3)


@pytest.mark.parametrize(("lefts", "rights", "count"), [(1, 1, 1), (1, 3, 2), (3, 1, 2)])
def test_pair_dots(ops, sparse, mask, hidden, lefts, rights, count):
    left, right = normal(HEIGHT, lefts, hidden), normal(WIDTH, rights, hidden)
    expected = (left[:, None] * right).sum(3)[mask][:, :count]
    dots = ops.pair_dots(sparse(mask), left, right, count)
    np.testing.assert_allclose(dots, expected, atol=1e-4)


@pytest.mark.parametrize("biases", [(WIDTH,), (HEIGHT, WIDTH)])
def test_best(ops, sparse, mask, hidden, biases):
    vectors, table, bias = normal(HEIGHT, hidden), normal(WIDTH, hidden), normal(*biases)
    bias[..., ::7] = -np.inf
    added = np.where(mask[::-1], 3 * normal(WIDTH, HEIGHT).T, 0)
    scores = np.where(mask, -np.inf, vectors @ table.T + bias + added)
    parts = [
        sparse(mask).with_values(np.full(mask.sum(), -np.inf)),
        sparse(mask[::-1]).with_values(added[mask[::-1]]),
    ]
    lists = ops.best(vectors, table, bias, parts, 5)
    assert np.array_equal(lists.items[:-1], np.argsort(-scores)[:-1, :5])
    assert (lists.items[-1] == NOTHING).all()
    np.testing.assert_allclose(lists.scores, -np.sort(-scores)[:, :5], atol=1e-4)


@pytest.fixture
def threads():
    numba.set_num_threads(3)
    yield
    numba.set_num_threads(1)


def test_sparse_product(ops, sparse, mask, threads):
    left, right = normal(HEIGHT, WIDTH) * mask, normal(WIDTH, 5000)
    right[right < 2.5] = 0
    found = ops.sparse_product(*(sparse(it != 0).with_values(it[it != 0]) for it in (left, right)))
    assert np.array_equal(found.keys, np.flatnonzero(left @ right))
    np.testing.assert_allclose(found.values, (left @ right).ravel()[found.keys], atol=1e-4)


@pytest.mark.parametrize("step", [1, 150])  # few pairs are searched for
def test_values_at(ops, sparse, mask, step, threads):
    values, wanted = normal(HEIGHT, WIDTH) * mask, np.zeros_like(mask)
    wanted[:, ::step] = True
    found = ops.values_at(sparse(mask).with_values(values[mask]), sparse(wanted))
    assert np.array_equal(found, values[wanted])


def test_greatest_dots(ops, sparse, mask, threads):
    table, others = normal(WIDTH, 5), np.roll(mask, 1, axis=0)
    found = ops.greatest_dots(sparse(mask), sparse(others), table)
    expected = [(table @ table[own].T).max(1) if own.any() else np.zeros(WIDTH) for own in others]
    np.testing.assert_allclose(found, np.array(expected)[mask], atol=1e-4)


@pytest.mark.parametrize("count", [0, 1, 2, 1000])
def test_searchsorted(ops, count, threads):
    keys, wanted = np.sort(np.random.default_rng(0).integers(300, size=count)), np.arange(-1, 302)
    assert np.array_equal(ops.searchsorted(keys, wanted), keys.searchsorted(wanted))


def test_best_of_a_pool(sparse, mask, threads):
    vectors, table, bias = normal(HEIGHT, 37), normal(WIDTH, 37), normal(WIDTH)
    bias[::7], added = -np.inf, np.roll(mask[::-1], 1, 1) & (np.arange(WIDTH) % 3 == 0)
    parts = sparse(added), sparse(mask).with_values(np.full(mask.sum(), -np.inf))
    parts = parts[0].with_values(np.full(added.sum(), 2)), parts[1]
    others = np.where(added | mask, -np.inf, bias)
    in_pool = added | (others >= np.sort(others)[:, [-20]])
    scores = np.where(in_pool & ~mask, vectors @ table.T + bias + 2 * added, -np.inf)
    logits, guess = Logits(bias, ((vectors, table),), parts), (vectors @ table.T, np.arange(WIDTH))
    found = BulkMatrixOps().best_of_pool(logits, [guess], 20, 8, 5)
    assert np.array_equal(np.sort(found.items[:-1]), np.sort(np.argsort(-scores)[:-1, :5]))
    assert (found.items[-1] == NOTHING).all()
    np.testing.assert_allclose(np.sort(found.scores), np.sort(scores)[:, -5:], atol=1e-4)


def test_rows_with_no_entries_at_all(ops, sparse):
    nothing, table = sparse(np.zeros((2, WIDTH))), normal(WIDTH, 1, 8)
    sums = ops.row_sums(nothing, np.zeros((0, 1), np.float32), table)
    assert np.array_equal(sums, np.zeros((2, 8)))
    assert ops.pair_dots(nothing, normal(2, 1, 8), table, 1).shape == (0, 1)
