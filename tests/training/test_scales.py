"""Nothing assumes 1 to 5 stars."""

import numpy as np
import pytest

import rbmrec_cli
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.synthetic import GENRES, synthetic

SCALES = {
    "0/1": lambda stars: 1.0 * (stars > 3.5),
    "-1/1": lambda stars: 2.0 * (stars > 3.5) - 1,
    "4/5": lambda stars: 4.0 + (stars > 3.5),
    "0..10": lambda stars: (2.5 * (stars - 1)).round().clip(0, 10),
    "-10..10": lambda stars: (5 * (stars - 3)).clip(-10, 10),
}


@pytest.fixture(scope="module", params=SCALES)
def model(request):
    users, items, stars = synthetic(400, 96, 10_000)
    values = SCALES[request.param](stars + np.random.default_rng(0).uniform(-0.4, 0.4, len(stars)))
    dataset = dataset_of("scaled", users, items, values, ratios=(75, 10, 15))
    return rbmrec_cli.train(dataset, hidden=32, max_epochs=10, device="cpu", threads=1)


@pytest.fixture
def scale(model):
    return model.stored.dataset.scale


def test_it_beats_the_baselines_and_each_of_them_the_simpler_one(model, scale):
    found = rbmrec_cli.baseline(model, ["constant", "bias", "popular"], model=model).metrics
    ours, bias, constant = found["rbmrec"], found["bias"], found["constant"]
    assert ours["rmse"] < 0.995 * bias["rmse"] < constant["rmse"] <= (scale.high - scale.low) / 1.9
    assert ours["ndcg@10"] > found["popular"]["ndcg@10"]
    assert max(ours["like_error"], bias["like_error"]) <= constant["like_error"] < 0.5


def test_predictions_lie_on_the_scale_and_follow_the_ratings_given(model, scale):
    kin = [str(1 + n * len(GENRES)) for n in range(8)]  # of one genre

    def predicted(rating):
        found = model.predict_for(kin[5:], ratings=dict.fromkeys(kin[:5], rating))
        return np.array([it.predicted_rating for it in found])

    low, high = predicted(scale.low), predicted(scale.high)
    assert (scale.low <= low).all() and (low < high).all() and (high <= scale.high).all()


def test_a_lower_rating_never_counts_for_more(model, scale):
    def kin_score(rating):
        found = model.recommend(ratings={"1": rating, "2": scale.high}, top=96)
        scores = {int(it.item) - 1: it.score for it in found}
        kin = [score for item, score in scores.items() if item % len(GENRES) == 0]
        return np.mean(kin) - np.mean(list(scores.values()))

    found = [kin_score(it) for it in np.linspace(scale.floor, scale.high, 5).tolist()]
    assert np.diff(found).min() >= -1e-4 and found[0] < found[-1]
