"""Serving a model of what comes next, on a shop whose habits are planted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rbmrec_cli
from rbmrec_cli import Filters

CYCLE, DAYS = 40, 300


@pytest.fixture(scope="module")
def orders():
    """Item n + 1 follows item n. Everyone keeps buying their own snack, and "fad" comes late."""
    rng, rows = np.random.default_rng(0), []
    for user in range(300):
        first, day = rng.integers(CYCLE), rng.integers(DAYS - 12)
        items = [f"item{(first + step) % CYCLE}" for step in range(8)]
        for extra in [f"snack{user % 10}"] * 3 + ["fad"] * int(day > DAYS - 50):
            items.insert(rng.integers(len(items) + 1), extra)
        rows += [(user, item, day + step) for step, item in enumerate(items)]
    frame = pd.DataFrame(rows, columns=["user", "item", "date"])
    return frame.assign(date=pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["date"], "D"))


@pytest.fixture(scope="module")
def model(orders):
    data = rbmrec_cli.prepare(orders, split="latest", ratios=(70, 15, 15), repeats=True)
    trained = rbmrec_cli.train(data, epochs=4, device="cpu", threads=1)
    return with_every_term(trained)


def with_every_term(model):
    """Validation may give a term no weight, and then there is nothing to explain."""
    scorer = model.stored.scorer
    weights = scorer.model.blend.ranking | {
        "links": 1.0,
        "cooccurrence": 0.0,
        "trend": 1.0,
        "repeats": 0.3,
    }
    blend = replace(scorer.model.blend, ranking=weights, repeat_ranking=None)
    return rbmrec_cli.Recommender(replace(model.stored, scorer=scorer.with_blend(blend)))


def test_the_last_of_a_session_weighs_most(model):
    session = ["item5", "item15", "item25"]
    only = Filters(only=["item6", "item16", "item26"])
    assert model.recommend(ratings=session, filters=only)[0].item == "item26"
    assert model.recommend(ratings=session[::-1], filters=only)[0].item == "item6"


def test_an_export_counts_in_the_order_of_its_dates(model, tmp_path):
    only = Filters(only=["item6", "item26"])
    for first, second, best in [(1, 2, "item26"), (2, 1, "item6")]:
        (path := tmp_path / "mine.csv").write_text(
            f"item,date\nitem5,2024-10-0{first}\nitem25,2024-10-0{second}\n"
        )
        assert model.recommend(exports=path, filters=only)[0].item == best


def test_explain_names_links_the_trend_and_repeats(cli, model, tmp_path):
    path = model.save(tmp_path / "shop.safetensors")
    session = [f"--rate={item}" for item in ("snack3", "snack3", "snack3", "item25", "item5")]
    flags = "recommend", "--model", path, *session, "--explain", "--include-rated", "--top", 60
    rows = {row["item"]: row for row in cli.json(*flags)["recommendations"]}
    assert rows["item6"]["why"][0] == "often chosen together with or soon after item5"
    assert rows["item26"]["why"][0] == "often chosen together with or soon after item25"
    assert rows["item6"]["because"][0]["item"] == "item5"
    assert "chosen more than usual lately" in rows["fad"]["why"]
    assert "chosen 3 times before" in rows["snack3"]["why"]
    repeated = {item for item, row in rows.items() if "before" in " ".join(row["why"])}
    assert repeated <= {"snack3", "item25", "item5"}
    assert "chosen 3 times before" in cli(*flags, "--format", "csv").stdout


def test_a_stranger_gets_what_is_taken_lately_whatever_the_split(orders, model):
    shuffled = rbmrec_cli.train(orders, epochs=1, hidden=8, device="cpu", threads=1)
    assert orders.groupby("item")["user"].nunique().rank(ascending=False)["fad"] > 30
    for each in (model, shuffled):
        (best,) = each.recommend(stranger=True, top=1, explain=True)
        assert (best.item, best.basis, best.why) == ("fad", "popular", ("chosen by many lately",))
        mixed = next(each.recommend_many(["x", 7, "y"], top=1, unknown="fallback"))
        assert [(it.user, it.item) for it in mixed[::2]] == [("x", "fad"), ("y", "fad")]
        assert mixed[1] == each.recommend(7, top=1)[0]
