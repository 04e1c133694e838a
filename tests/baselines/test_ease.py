import numpy as np
import pytest
from sklearn.linear_model import Ridge

from rbmrec_cli.baselines.ease import Gram
from rbmrec_cli.baselines.methods import FitOptions, contenders, fit
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.scorer import Users


@pytest.fixture(scope="module")
def dataset():
    return dataset_of("clicks", *synthetic(300, 40, 3000, stars=False), ratios=(80, 10, 10))


@pytest.mark.parametrize("device", ["cpu", "cpu:0"], ids=["numpy", "torch"])
@pytest.mark.parametrize("users", [300, 15])
def test_each_column_is_a_ridge_regression_on_the_other_items(dataset, device, users):
    ratings = dataset.ratings.take(np.arange(users))
    item = ratings.column_counts.argmax()
    chosen = np.zeros((ratings.n_rows, ratings.n_columns))
    chosen[ratings.rows, ratings.indices] = 1
    ridge = Ridge(20, fit_intercept=False).fit(np.delete(chosen, item, 1), chosen[:, item])
    weights = Gram(ratings, device).solve(20).weights[:, item]
    np.testing.assert_allclose(weights, np.insert(ridge.coef_, item, 0)[: len(weights)], atol=1e-5)


def test_sparse_counts_are_the_dense_product():
    ratings = dataset_of("thin", *synthetic(2000, 1500, 8000, stars=False)).ratings
    chosen = np.zeros((ratings.n_rows, ratings.n_columns), np.float32)
    chosen[ratings.rows, ratings.indices] = 1
    np.testing.assert_array_equal(Gram(ratings).counts, chosen.T @ chosen)


def test_the_penalty_beats_its_neighbours_on_validation(dataset):
    penalty = fit("ease", dataset, Part.TEST, FitOptions()).settings["lambda"]
    evaluator, gram = Evaluator.of(dataset, Part.VALID), Gram(dataset.part(Part.TRAIN))
    scores = [evaluator.evaluate(gram.solve(penalty * it)).metrics["ndcg@10"] for it in (0.5, 1, 2)]
    assert scores[1] == max(scores)


def test_a_catalogue_too_large_to_invert_is_refused_with_the_way_out(dataset):
    huge = dataset_of("huge", *synthetic(50, 900_000, 50_000, stars=False))
    with pytest.raises(RbmrecError, match=r"GB of memory.*--top-items"):
        fit("ease", huge, Part.TEST, FitOptions())
    assert "ease" in contenders(dataset)
    assert contenders(huge) == ["popular", "item-knn", "ease-top"]


def test_ease_top_is_ease_on_the_most_chosen_items_and_popularity_below_them(dataset):
    ratings, users = dataset.ratings, Users.new(dataset.ratings.take(np.arange(5)))
    top = Gram(ratings, most_items=10).solve(20)
    kept, counts = np.isin(np.arange(40), top.items), ratings.column_counts
    assert kept.sum() == 10 and counts[kept].min() >= counts[~kept].max()
    whole = Gram(ratings.where(kept[ratings.indices])).solve(20)
    np.testing.assert_allclose(top.scores(users)[:, kept], whole.scores(users)[:, kept], atol=1e-5)
    assert (np.diff(top.scores(users)[0, ~kept][np.argsort(counts[~kept])]) >= 0).all()
