"""One liked item should lead to its own kind, and not to what everyone likes."""

from dataclasses import replace

import numpy as np
import pytest

from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.trainer import train

ITEMS = 500


@pytest.fixture(scope="module")
def dataset():
    return dataset_of("films", *synthetic(800, ITEMS, 30_000))


@pytest.fixture(scope="module")
def scorers(dataset):
    """With the fitted novelty, and with none."""
    config = Config.of(members="users,choice", hidden=32, epochs=8)
    scorer = train(dataset, config).model.scorer(dataset)
    return scorer, scorer.with_blend(replace(scorer.model.blend, short_history_novelty=0))


def newcomers(items, emphasis=1.0):
    ones = np.ones(len(items), np.float32)
    histories = CsrMatrix(np.arange(len(items) + 1), items.astype("i4"), 5 * ones, ITEMS)
    return replace(Users.new(histories), emphasis=emphasis * ones)


def test_no_item_stands_on_most_lists(scorers):
    users = newcomers(np.argsort(-scorers[0].popularity)[101:401:3])
    ours, plain = (it.rank(users, 10).pairs(ITEMS).column_counts.max() for it in scorers)
    assert ours < 0.7 * plain


def test_known_users_and_those_who_only_dislike_are_left_as_they_were(dataset, scorers):
    for users in (Users.of(dataset.ratings, np.arange(20)), newcomers(np.arange(20), -1)):
        assert np.array_equal(*(it.rank(users, 10).scores for it in scorers))


def test_a_lists_scores_are_the_sum_of_their_parts(scorers):
    user = newcomers(np.array([7]))
    lists = scorers[0].rank(user, 10)
    assert scorers[0].scores(user, lists.items[0]) == pytest.approx(lists.scores, abs=1e-4)
