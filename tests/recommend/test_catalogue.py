"""What the catalogue does to lists: the standing rule, where, boosts, pages and dislikes."""

import math
from dataclasses import replace

import pandas as pd
import pytest

import rbmrec_cli
from rbmrec_cli import Filters, Recommender
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.errors import UsageError

ITEMS = [f"p{n}" for n in range(14)]  # nobody has chosen the last three
PRODUCTS = pd.DataFrame(
    {
        "sku": ITEMS,
        "title": [f"Widget {it}" for it in ITEMS[:-1]] + ["Gizmo"],
        "price": [f"${n + 1}.50" for n in range(14)],
        "stock": [0 if n in (4, 11) else 7 for n in range(14)],
    }
)
ROWS = [(f"c{n % 12}", f"p{(n + n // 12) % 11}", 1.7e9 + 9000 * n, "view") for n in range(48)]


def events(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "time", "event"])


def prepare(**flags):
    log = events(*ROWS, ("c0", "p9", 1.7e9, "no"), ("only", "p2", 1.7e9, "no"))
    flags = {"titles": PRODUCTS, "listable": "stock > 0", "weights": "view=1,no=-1"} | flags
    return rbmrec_cli.prepare(log, name="shop", **flags)


@pytest.fixture
def model():
    prepare()
    return rbmrec_cli.train(name="first", max_epochs=1, hidden=8)


def items(found):
    return [it.item for it in found]


def test_every_list_obeys_the_rule_and_the_dislikes(model, cli):
    def listed(*user, **options):
        return {*items(model.recommend(*user, top=20, include_rated=True, **options))}

    listable = {*ITEMS[:11]} - {"p4"}
    assert listed("c1") == listed(stranger=True) == listed(ratings=["p4"]) == listable
    assert listed("c1", before="test") <= listable
    assert listed("c0") == listed("c0", ratings=["p1"]) == listable - {"p9"}
    assert listed("only", unknown="fallback") == listable - {"p2"}
    assert listed("c1", filters=Filters(only=["p4", "p5"])) == {"p5"}
    assert listed("c1", filters=Filters(new_items=True)) == {"p12", "p13"}
    assert {*items(model.similar("p4", top=20))} == listable
    group = model.recommend_together(["c0", "c1"], top=20, include_rated=True)
    assert {*items(group)} == listable - {"p9"}
    users = ["c1", "c0", "nobody", "only", "c2"]
    (block,) = model.recommend_many(users, unknown="fallback")
    assert block == [it for user in users for it in model.recommend(user, unknown="fallback")]
    found = cli.json("recommend", "--stranger", "--where", "price < 7", "--top", 5)
    assert {it["item"] for it in found["recommendations"]} == {"p0", "p1", "p2", "p3", "p5"}
    found = cli.json("similar", "p0", "--where", "price < 7", "--top", 4)
    assert {it["item"] for it in found["similar"]} == {"p1", "p2", "p3", "p5"}


def test_an_older_model_lists_by_the_present_stock_and_undo_takes_it_back(model):
    def listed(name=None):
        found = rbmrec_cli.load(name).recommend("c1", top=20, include_rated=True)
        return {*ITEMS[:11]} - {*items(found)}

    scores = rbmrec_cli.evaluate("first", split="valid").metrics
    stock = pd.DataFrame({"sku": ["p1", "p2", "p4"], "stock": [0, None, 2]})
    model.update(events(("c1", "p7", 1.71e9, "no")), titles=stock, name="second")
    assert listed() == listed("first") == {"p1", "p2", "p7"}
    assert rbmrec_cli.evaluate("first", split="valid").metrics == scores
    model.update(undo=True)
    assert listed() == {"p4"}
    prepare(listable="price < 10")
    assert listed() == {"p9", "p10"}


def test_a_boost_multiplies_the_odds(model, cli):
    def scores(**options):
        return {it.item: it.score for it in model.recommend("c1", top=20, **options)}

    plain, boosted = scores(), scores(boost=[(4, "price > 9"), "0.5:item == 'p10'"])
    factors = {item: math.exp(boosted[item] - plain[item]) for item in plain}
    wanted = dict.fromkeys(plain, 1) | {"p8": 4, "p9": 4, "p10": 2}
    assert factors == pytest.approx(wanted, rel=1e-3)
    assert scores(boost={"factor": 4, "where": "price > 9"}) == scores(boost=(4, "price > 9"))
    last = model.similar("p0", top=20)[-1].item
    first = cli.json("similar", "p0", "--boost", f"1000:item in ('{last}', 'x')")["similar"][0]
    assert first["item"] == last and first["score"] <= 1
    for bad in "price > 9", "0:true", "nan:true", (2,), {"factor": 2}, ["2:true"] * 11, "2:x":
        with pytest.raises(UsageError, match="`boost`"):
            scores(boost=bad)


def test_nothing_is_like_an_item_that_nothing_is_known_of(model, cli):
    found = cli.json("similar", "p13")
    assert found["similar"] == [] and "shares no feature" in found["reason"]
    assert model.similar("p13").reason == found["reason"]
    assert {it.source for it in next(model.similar_many(["p13", "p12"]))} == {"p12"}


@pytest.fixture(scope="module")
def long_lists():
    """Its lists are reordered so much that a longer shortlist changes their first places."""
    rows = dict(zip(("user", "item", "rating"), synthetic(300, 330, 9000), strict=False))
    stored = rbmrec_cli.train(pd.DataFrame(rows), max_epochs=1, hidden=8, device="cpu").stored
    blend = replace(stored.model.blend, like_power=30.0)
    model = Recommender(replace(stored, scorer=stored.scorer.with_blend(blend)))
    assert items(model.recommend(1, top=300))[:50] != items(model.recommend(1, top=50))
    return model


@pytest.mark.parametrize("top", [17, 70])
@pytest.mark.parametrize(
    "options", [{}, {"diversity": 0.7}, {"filters": Filters(min_rating=3.3)}], ids=str
)
def test_pages_neither_overlap_nor_skip(long_lists, top, options):
    def pages(method, *arguments, **options):
        found = (method(*arguments, top=top, offset=it, **options) for it in range(0, 350, top))
        return [it for page in found for it in page]

    found, whole = (
        pages(long_lists.recommend, 1, **options),
        long_lists.recommend(1, top=999, **options),
    )
    assert len(whole) > 100 and sorted(items(found)) == sorted(items(whole))
    assert [it.rank for it in found] == [*range(1, len(whole) + 1)]
    if "diversity" in options:
        assert items(found) == items(whole)
    if not options:
        assert pages(long_lists.similar, 1) == long_lists.similar(1, top=999)
        assert pages(long_lists.recommend_together, [1, 2]) == long_lists.recommend_together(
            [1, 2], top=999
        )
        (block,) = long_lists.recommend_many([2, 1], top=top, offset=2 * top)
        assert items(block[top:]) == items(found[2 * top : 3 * top])
