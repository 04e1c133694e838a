"""What a model is given as a person's history, on data of each kind."""

from functools import cache

import numpy as np
import pytest

from rbmrec_cli import Filters, RbmrecError, Recommender
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.synthetic import GENRES, genre_of, synthetic
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.jobs.train import fit
from rbmrec_cli.recommend.histories import AddedHistory, given_emphasis, person
from rbmrec_cli.recommend.lookup import Lookup
from rbmrec_cli.recommend.snapshot import Snapshot
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config

DAY = 86_400
SCALES = {  # what 1 to 5 stars become
    "0/1": [0, 0, 0, 1, 1],
    "-1/1": [-1, -1, -1, 1, 1],
    "4/5": [4, 4, 4, 5, 5],
    "0..10": [0, 3, 5, 8, 10],
    "-10..10": [-10, -5, 0, 5, 10],
}


def trained_on(dataset, **settings):
    config = Config.of(**{"hidden": 16, "epochs": 2, "final_epochs": 0} | settings)
    return Recommender(fit(dataset, config, Backend.on("cpu")))


@cache
def shop(split="latest", repeats=False):
    """A model of dated ratings of 36 items, with 3 more that nobody has taken."""
    users, items, stars = synthetic(150, 36, 1800)
    rng = np.random.default_rng(0)
    again = rng.integers(len(users), size=len(users)) if repeats else np.arange(len(users))
    times = 1.7e9 + DAY * rng.integers(200, size=len(users))
    genres = [GENRES[genre] for genre in genre_of(np.arange(39))]
    dataset = dataset_of(
        "shop",
        *(users[again], items[again], stars[again], times),
        ratios=(70, 15, 15),
        split=split,
        catalogue=Catalogue.of([str(n + 1) for n in range(39)], None, genres),
        has_dates=True,
        repeats=repeats,
        features=True,
        new_items=3,
    )
    return trained_on(dataset)


def given(items, values=None, days=None):
    blank = [np.nan] * len(items)
    times = 1.7e9 + DAY * np.array(days or blank, float)
    return AddedHistory(np.array(items, np.int32), np.array(values or blank, np.float32), times)


def baskets(user):
    history = user.histories
    return [it.tolist() for it in np.split(history.indices, history.baskets[1:-1])]


@pytest.mark.parametrize("part", [Part.TEST, Part.VALID])
@pytest.mark.parametrize("split", ["latest", "time", "new-users", "new-items"])
def test_before_a_part_the_lists_and_ratings_are_those_that_eval_scores(split, part):
    model, before = shop(split), part.name.lower()
    evaluator = Evaluator.of(model.stored.dataset, part)
    scored = evaluator.predict(model.stored.scorer_before(part), 5)
    users, ranked = np.flatnonzero(model.stored.dataset.part(part).lengths) + 1, evaluator.ranked
    found = next(model.recommend_many(users[ranked], top=5, before=before))
    expected = scored.items[ranked].ravel()
    assert [int(it.item) - 1 for it in found] == expected[expected >= 0].tolist() != []
    pairs = zip(users[evaluator.rated.rows], evaluator.rated.indices + 1, strict=True)
    predicted = [it.predicted_rating for it in model.predict(pairs, before=before)]
    assert predicted == pytest.approx(scored.ratings, abs=1e-3)


def test_a_refitted_model_has_no_before():
    with pytest.raises(RbmrecError, match="`refit`"):
        trained_on(shop().stored.dataset, refit=True, final_epochs=1).recommend(1, before="test")


def test_new_items_are_listed_only_when_asked_for_and_have_neighbours():
    model, new = shop(), {"37", "38", "39"}
    for found in (model.recommend(stranger=True, top=50), model.similar(37, top=50)):
        assert len(found) == 36 and not new & {it.item for it in found}
    assert {it.item for it in model.recommend(1, filters=Filters(new_items=True))} == new
    assert {it.item for it in model.similar(37, filters=Filters(new_items=True))} == new - {"37"}


def test_a_session_follows_the_users_own_history_and_the_end_of_the_data():
    snapshot = Snapshot.whole(shop().stored)
    own = snapshot.users(np.array([0])).histories.indices.tolist()
    user = person(snapshot, 0, given([]), given([37, own[0], 36, 37]))
    assert user.histories.indices.tolist() == [*own[1:], own[0], 36, 37]
    assert baskets(user)[-3:] == [[own[0]], [36], [37]]
    assert user.histories.times[-3] > snapshot.ratings.times.max()


def test_an_export_is_taken_in_the_order_of_its_dates():
    snapshot = Snapshot.whole(shop().stored)

    def described(days):
        return person(snapshot, UNKNOWN, given([4, 3, 2, 1], days=days), given([9]))

    assert baskets(described([30, 10, 30, np.nan])) == [[1], [3], [4, 2], [9]]
    assert baskets(described(None)) == [[4, 3, 2, 1], [9]]
    assert described([1, 2, 3, 4]).histories.times[0] == 1.7e9 + DAY
    later = described([900, 910, 920, 930]).histories.times
    assert later[3] == snapshot.end and np.diff(later[:4]).tolist() == [10 * DAY] * 3


def test_with_repeats_a_rating_adds_an_event_and_a_reason_comes_once():
    model = shop(repeats=True)
    snapshot = Snapshot.whole(model.stored)
    own = snapshot.users(np.array([0])).histories.indices.tolist()
    user = person(snapshot, 0, given([]), given([own[0]] * 2))
    assert user.histories.indices.tolist() == own + [own[0]] * 2
    found = model.recommend(
        ratings=[(1, 5), (1, 5), (1, 5)], top=50, explain=True, include_rated=True
    )
    assert sorted(int(it.item) for it in found) == list(range(1, 37))
    assert max(len(it.because) for it in found) == 1


@pytest.mark.parametrize("levels", SCALES.values(), ids=SCALES)
def test_on_any_scale_a_lower_rating_never_counts_for_more(levels):
    scale = Scale.of(np.array(levels, float))
    values = np.linspace(scale.floor, scale.high, 41, dtype=np.float32)
    emphasis = given_emphasis(CsrMatrix(np.arange(42), np.zeros(41, np.int32), values, 1), scale)
    assert (np.diff(emphasis) >= 0).all() and emphasis[0] < 0 < emphasis[-1]

    users, items, stars = synthetic(300, 48, 4500)
    dataset = dataset_of("scaled", users, items, np.array(levels)[stars.astype(int) - 1])
    model, kin = trained_on(dataset, epochs=8), Filters(only=[25, 37])

    def of_its_genre(stars):
        found = model.recommend(ratings={1: stars, 13: stars}, filters=kin)
        assert all(scale.low <= it.predicted_rating <= scale.high for it in found)
        return sum(it.score for it in found)

    scores = [of_its_genre(stars) for stars in np.linspace(scale.floor, scale.high, 5)]
    assert scores == sorted(scores) and scores[0] < scores[-1]
    low, high = (model.predict_for(25, ratings={1: it})[0] for it in (scale.low, scale.high))
    assert scale.low <= low.predicted_rating < high.predicted_rating <= scale.high
    assert model.recommend_together([1, 2])


def test_among_titles_an_id_that_is_also_a_title_gets_a_note():
    catalogue = Catalogue.of(["1", "300", "3"], ["Heat (1995)", "Quiz Show (1994)", "300 (2007)"])
    notes, pairs = [], (np.zeros(3, int), np.arange(3), np.arange(3.0))
    lookup = Lookup(
        "films", dataset_of("films", *pairs, ratios=(100, 0, 0), catalogue=catalogue), notes.append
    )
    assert lookup.items(["1", "300"]).tolist() == [0, 1] and not notes
    assert lookup.items(["Heat", "300"]).tolist() == [0, 1]
    assert ['write "300 (2007)"' in note for note in notes] == [True]
