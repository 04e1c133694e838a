"""A new user's list follows their tastes, on data where nothing but a column tells of them."""

import numpy as np
import pandas as pd
import pytest

from rbmrec_cli import Filters, prepare, train
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.model.scorer import Candidates, Users
from rbmrec_cli.recommend.snapshot import Snapshot

SHELVES = {"maps": 25, "poems": 25, "novels": 110, "cookery": 110}
IDS = [f"{shelf}-{at}" for shelf, count in SHELVES.items() for at in range(count)]


@pytest.fixture(scope="module")
def model():
    """Everyone takes books by their fame alone, and the small shelves have the least."""
    rng = np.random.default_rng(0)
    fame = rng.uniform(1, 3, len(IDS)) * np.repeat([1, 1, 3, 3], [*SHELVES.values()])
    rows = [
        (f"u{user}", item, rng.integers(1, 6))
        for user in range(300)
        for item in rng.choice(IDS, 20, replace=False, p=fame / fame.sum())
    ]
    titles = pd.DataFrame({"item": IDS, "shelf": [it.split("-")[0] for it in IDS]})
    ratings = pd.DataFrame(rows, columns=["user", "item", "rating"])
    data = prepare(ratings, titles=titles, item_features="shelf")
    return train(data, members="users,choice", hidden=8, epochs=2, threads=1, device="cpu")


def liked(shelf, count=4, stars=5):
    return {f"{shelf}-{at}": stars for at in range(count)}


def shelves(found):
    return [it.item.split("-")[0] for it in found]


def test_four_of_a_small_kind_fill_half_the_list_and_say_so(model):
    assert "maps" not in shelves(model.recommend(stranger=True))
    found = model.recommend(ratings=liked("maps"), explain=True)
    assert 5 <= shelves(found).count("maps") < 10
    assert not {it.item for it in found} & {*liked("maps")}
    assert [it.score for it in found] == sorted((it.score for it in found), reverse=True)
    for it in found:
        assert ("fits a taste for maps (shelf)" in it.why) == it.item.startswith("maps")


def test_a_mixed_taste_gets_a_mixed_list(model):
    found = shelves(model.recommend(ratings=liked("maps") | liked("poems")))
    assert min(found.count("maps"), found.count("poems")) >= 3


def test_dislikes_and_a_single_item_are_no_taste(model):
    for ratings in (liked("maps", stars=1), liked("maps", count=1)):
        assert "maps" not in shelves(model.recommend(ratings=ratings))


def test_filters_and_pages_hold(model):
    ratings = liked("maps")
    whole = model.recommend(ratings=ratings, top=20)
    pages = [model.recommend(ratings=ratings, offset=it) for it in (0, 10)]
    assert [it.item for page in pages for it in page] == [it.item for it in whole]
    assert "maps" not in shelves(model.recommend(ratings=ratings, where='shelf != "maps"'))
    best = next(it.item for it in whole if it.item.startswith("maps"))
    rest = model.recommend(ratings=ratings, top=19, filters=Filters(exclude=[best]))
    assert [it.item for it in rest] == [it.item for it in whole if it.item != best]


def test_what_the_candidates_skip_is_not_raised(model):
    maps = model.dataset.catalogue.ids.find(IDS[:25]).astype(np.int32)
    shelf = CsrMatrix(np.array([0, 25]), maps, np.full(25, 5, np.float32), len(IDS))
    user = Users.new(shelf.where(np.arange(25) < 4))

    class NoMaps(Candidates):
        def skipped(self, users):
            return shelf

    scorer = Snapshot.whole(model.stored).for_new_users
    assert np.isin(scorer.rank(user, 10).items, maps).any()
    assert not np.isin(scorer.rank(user, 10, NoMaps()).items, maps).any()


def test_people_of_several_tastes_get_together_what_they_get_alone(model):
    tastes = liked("maps"), liked("novels", 1), liked("poems") | liked("maps"), liked("poems", 6)
    people = [*({"ratings": it} for it in tastes), {"user": "u1", "ratings": liked("maps")}]
    assert model.recommend_each(people) == [model.recommend(**it) for it in people]
