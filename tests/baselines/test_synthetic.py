import numpy as np
import pytest

from rbmrec_cli.data.synthetic import GENRES, demo_dataset, genre_of, synthetic


@pytest.mark.parametrize("shape", [(300, 100, 6000), (5000, 2000, 25_000), (20, 5, 40)])
def test_the_shape_is_as_asked_with_no_repeated_pair(shape):
    users, items, stars = synthetic(*shape)
    assert len(stars) == pytest.approx(shape[2], rel=0.1)
    assert len(set(zip(users, items, strict=True))) == len(stars)
    assert set(users) == set(range(shape[0]))
    assert items.max() < shape[1]
    assert set(stars) <= {1, 2, 3, 4, 5}


def test_the_seed_decides_everything():
    first, again, other = (synthetic(50, 30, 500, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first[1], other[1])


def test_popularity_has_a_long_tail():
    _, items, values = synthetic(5000, 2000, 25_000, stars=False)
    assert np.isnan(values).all()
    assert np.sort(np.bincount(items))[-200:].sum() > len(items) / 2


def test_the_demos_titles_are_distinct_and_suit_their_genre():
    titles = demo_dataset().catalogue.titles.tolist()
    assert len(set(titles)) == len(titles)
    western = [index for index, title in enumerate(titles) if title.startswith("Sheriff of")]
    assert {GENRES[genre_of(index)] for index in western} == {"Western"}
