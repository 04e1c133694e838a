"""Carts, clicks, buying again and audiences, in a shop whose orders are made of known kits."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rbmrec_cli import Filters, RbmrecError, Recommender, load, prepare, train
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.orders import Orders
from rbmrec_cli.training.fit_cart import fit_cart

START, DAY, USERS, KITS = 1_700_000_000, 86_400, 240, 12


def kit(number):
    return {f"k{number}-{part}" for part in range(5)}


def items(found):
    return [it.item for it in found]


def orders():
    """Each order has three parts of a kit, mostly the customer's own, and always their staple."""
    rng, rows = np.random.default_rng(0), []
    for user in range(USERS):
        for day in rng.choice(200, 12 if user % 2 else 4, replace=False):
            number = user // 2 % KITS if rng.random() < 0.7 else rng.integers(1, KITS)
            lines = [*rng.choice(sorted(kit(number)), 3, replace=False), f"s{user % 7}"]
            rows += [(f"u{user}", item, START + day * DAY, "buy") for item in lines]
    rows.append(("u1", "k5-1", START, "dislike"))
    return pd.DataFrame(rows, columns=["user", "item", "timestamp", "event"])


@pytest.fixture(scope="module")
def model():
    ids = [it for number in range(KITS) for it in sorted(kit(number))] + ["k0-new", "k5-gone"]
    titles = pd.DataFrame({"item": ids, "brand": [f"brand{it.split('-')[0]}" for it in ids]})
    titles = titles.assign(stock=[int(it != "k7-4") for it in ids])
    weights = {"buy": 1, "dislike": -1}
    data = prepare(
        orders(), titles=titles, weights=weights, listable="item != 'k7-4'", item_features="brand"
    )
    return train(data, members="next", hidden=16, max_epochs=4, threads=1, device="cpu")


def test_a_cart_gets_the_rest_of_its_kit_and_never_its_own_items(model):
    assert {*items(model.recommend(cart="k3-0", top=4))} == kit(3) - {"k3-0"}
    both = items(model.recommend(cart=["k3-0", "k4-1", "k3-0"], top=100, include_rated=True))
    assert {*both[:8]} == (kit(3) | kit(4)) - {"k3-0", "k4-1"}
    assert not {"k3-0", "k4-1"} & {*both}


def test_a_cart_with_its_customer_has_their_staple_too(model):
    for user in (1, 3, 5):
        found = model.recommend(f"u{user}", cart=["k9-0"], top=5)
        assert {*items(found)} == kit(9) - {"k9-0"} | {f"s{user % 7}"}
        assert found[0].user == f"u{user}"


def test_the_network_is_fitted_on_validation_and_never_on_the_test_part(model):
    dataset, network = model.stored.dataset, model.stored.model.cart
    assert abs(network.output).max() > 0.01

    def fitted(scrambled):
        ratings, inside = dataset.ratings, dataset.parts == scrambled
        indices = np.where(inside, ratings.indices[::-1], ratings.indices)
        other = replace(dataset, ratings=replace(ratings, indices=indices))
        observed = Observed.of(other, Part.VALID)
        return fit_cart(model.stored.model.scorer(other, Part.VALID), observed, other, 0).linear

    assert np.array_equal(fitted(Part.TEST), plain := fitted(None))
    assert not np.allclose(fitted(Part.VALID), plain, atol=0.01)


def test_a_cart_obeys_the_rule_filters_boosts_pages_and_dislikes(model):
    assert {*items(model.recommend(cart="k7-0", top=3))} == {"k7-1", "k7-2", "k7-3"}
    assert "k7-4" not in items(model.recommend(cart="k7-0", top=100))
    assert "k5-1" not in items(model.recommend("u1", cart="k5-0", top=100))
    assert {*items(model.recommend(cart="k3-0", where="brand == 'brandk2'"))} == kit(2)
    assert items(model.recommend(cart="k3-0", boost="100000:item == 's2'"))[0] == "s2"
    pages = [model.recommend("u3", cart="k3-0", top=7, offset=at) for at in (0, 7)]
    assert pages[0] + pages[1] == model.recommend("u3", cart="k3-0", top=14)


def test_a_carts_reasons_are_what_its_items_add_to_the_score(model):
    def score(*cart):
        return model.recommend("u3", cart=cart, filters=Filters(only=["k4-2"]), explain=True)[0]

    both, reason = score("k9-0", "k4-1"), score("k9-0", "k4-1").because[0]
    assert reason.item == "k4-1"
    assert reason.effect == pytest.approx(both.score - score("k9-0").score, abs=1e-3)
    assert "often chosen together with k4-1" in both.why
    (shared,) = (it for it in score("k9-0", "k4-1", "k4-3").why if "features" in it)
    assert shared[-4:] in ("k4-1", "k4-3")
    assert not any("together" in it for it in score("k9-0").why)


def test_a_file_and_an_update_keep_the_cart_and_new_orders_count(model, tmp_path):
    loaded = load(model.save(tmp_path / "shop.safetensors"))
    ours, theirs = (it.recommend("u3", cart="k3-0") for it in (loaded, model))
    assert items(ours) == items(theirs)  # the trainer's kernels round in another way than NumPy
    assert [it.score for it in ours] == pytest.approx([it.score for it in theirs], abs=2e-4)
    rows = [(f"u{n}", it, START + 201 * DAY, "buy") for n in range(60) for it in ("k3-0", "k8-0")]
    child = model.update(pd.DataFrame(rows, columns=orders().columns))
    assert "k8-0" not in items(model.recommend(cart="k3-0", top=5))
    assert "k8-0" in items(child.recommend(cart="k3-0", top=5))
    assert np.array_equal(child.stored.model.cart.output, model.stored.model.cart.output)


def test_a_model_with_no_network_answers_a_cart_by_the_fixed_weights(model):
    scorer = replace(model.stored.scorer, model=replace(model.stored.model, cart=None))
    older = Recommender(replace(model.stored, scorer=scorer))
    assert {*items(older.recommend(cart="k3-0", top=4))} == kit(3) - {"k3-0"}


def test_an_unknown_item_of_a_cart_is_an_error_or_is_skipped(model):
    with pytest.raises(RbmrecError, match="nothing-like-it"):
        model.recommend(cart=["k3-0", "nothing-like-it"])
    found = model.recommend(cart=["k3-0", "nothing-like-it"], unknown="fallback")
    assert found == model.recommend(cart="k3-0") and found.unmatched == ["nothing-like-it"]
    alone = model.recommend(cart="nothing-like-it", unknown="fallback")
    assert alone == model.recommend(stranger=True)


def test_a_click_moves_a_customers_list_and_an_earlier_visit_does_not_compete(model):
    had = {*items(model.recommend("u0", again=True, top=100))}
    one, other = [n for n in (2, 3, 4, 6, 8, 9) if not kit(n) & had][:2]
    clicked = model.recommend("u0", ratings=[f"k{one}-0"], top=4)
    assert {*items(clicked)} == kit(one) - {f"k{one}-0"}
    later = START + 300 * DAY
    earlier = [(it, None, later - 3600) for it in sorted(kit(other))[:3]]
    for click in (f"k{one}-0", (f"k{one}-0", None, later)):
        assert {*items(model.recommend("u0", ratings=[*earlier, click], top=4))} == {
            *items(clicked)
        }
    backdated = model.recommend("u0", ratings=[(f"k{one}-0", None, START - DAY)], top=4)
    assert {*items(backdated)} != {*items(clicked)}


def test_again_lists_the_whole_history_and_nothing_else(model):
    log = orders().query("event == 'buy'")
    blocks = model.recommend_many(["u1", "u2", "u15"], again=True, top=100)
    lists = pd.concat([it.to_frame() for it in blocks]).groupby("user").item.agg(list)
    for user, found in lists.items():
        hidden = {"k7-4", "k5-1"} if user == "u1" else {"k7-4"}
        assert sorted(found) == sorted({*log[log.user == user].item} - hidden)
    assert lists["u1"][0] == "s1"
    page = model.recommend("u1", again=True, top=3, offset=2)
    assert items(page) == lists["u1"][2:5]
    among_all = model.recommend("u1", include_rated=True, filters=Filters(only=items(page)))
    assert [it.score for it in page] == pytest.approx([it.score for it in among_all], abs=1e-3)
    reasons = model.recommend("u1", again=True, top=1, explain=True)
    only = Filters(only=["s1"])
    assert reasons == model.recommend("u1", include_rated=True, filters=only, explain=True)
    shared = model.recommend_together(["u2", "u15"], again=True, top=100)
    assert {*items(shared)} == {*lists["u2"], *lists["u15"]}
    with pytest.raises(RbmrecError, match="needs `user`"):
        model.recommend(stranger=True, again=True)


def test_an_audience_is_the_kits_busier_customers_for_a_new_item_too(model):
    regulars = {f"u{user}" for user in range(1, USERS, 2) if user // 2 % KITS == 0}
    for item in ("k0-2", "k0-new"):
        found = model.audience(item, top=10)
        assert len({it.user for it in found} & regulars) >= 8
        assert [it.rank for it in found] == [*range(1, 11)]
    log = orders()
    owners = {*log[log.item.isin(["k0-2", "k5-1"])].user}  # with the one who dislikes it
    others = {it.user for it in model.audience(["k0-2", "k5-1"], top=999, exclude_owners=True)}
    assert others == {*log.user} - owners
    assert {*log.user} - {it.user for it in model.audience("k5-1", top=999)} == {"u1"}


def test_the_commands_give_the_same(cli, model, tmp_path):
    named = "--model", model.save(tmp_path / "shop.safetensors")
    found = cli.json("recommend", *named, "--user", "u3", "--cart", "k3-0", "--cart", "k4-1")
    own = model.recommend("u3", cart=["k3-0", "k4-1"])
    assert found["recommendations"] == [it.as_row() for it in own]
    found = cli.json("recommend", *named, "--user", "u3", "--again")
    assert found["recommendations"] == [it.as_row() for it in model.recommend("u3", again=True)]
    found = cli.json("audience", "k0-2", "k1-1", *named, "--top", 3, "--exclude-owners")
    own = model.audience(["k0-2", "k1-1"], top=3, exclude_owners=True)
    assert found["audience"] == [vars(it) for it in own]
    assert (
        "chosen together with k3-0" in cli("recommend", *named, "--cart=k3-0", "--explain").stdout
    )
    assert "one person's" in cli.error("recommend", *named, "--all", "--cart=k3-0", code=2)


def test_the_server_gives_the_same_and_an_audience_needs_the_token(model, serving, tmp_path):
    def listed(reply):
        assert reply.status_code == 200, reply.text
        return [it["item"] for it in reply.json()["recommendations"]]

    path, data = str(model.save(tmp_path / "shop.safetensors")), model.stored.dataset.name
    with serving(path, data=data) as http:
        assert http.get("/v1/audience?item=k0-2").status_code == 403
        own = items(model.recommend("u3", cart=["k3-0", "k4-1"]))
        assert listed(http.get("/v1/recommend?user=u3&cart=k3-0&cart=k4-1")) == own
        reply = http.post("/v1/recommend", json={"cart": ["k3-0", "gone"]})
        assert listed(reply) == items(model.recommend(cart="k3-0"))
        assert reply.json()["unmatched"] == ["gone"]
        assert http.post("/v1/recommend", json={"cart": ["k3-0"] * 1001}).status_code == 422
        own = items(model.recommend("u3", again=True))
        assert listed(http.get("/v1/recommend?user=u3&again=1")) == own
        assert listed(http.get("/v1/recommend?user=nobody&again=1")) == []
        assert http.get("/v1/recommend?again=1").status_code == 400
    with serving(path, "secret", data) as http:
        http.headers["Authorization"] = "Bearer secret"
        found = http.get("/v1/audience?item=k0-2&top=3&exclude_owners=1").json()["audience"]
        assert found == [vars(it) for it in model.audience("k0-2", top=3, exclude_owners=True)]
        assert http.get("/v1/audience?item=gone").status_code == 404


def test_without_orders_a_history_stands_for_one():
    users, columns = np.array([0, 0, 1, 1, 2]), np.array([0, 1, 0, 2, 3])
    events = CsrMatrix.from_coo(users, columns, np.ones(5), (4, 4))
    for times in (None, np.arange(5.0)):
        shares = Orders(Observed(replace(events, times=times))).together(np.array([1]))
        assert (shares > 0).tolist() == [True, True, False, False]


def test_a_vast_order_costs_no_more_than_its_lines():
    size = 150_000
    users, columns = np.r_[np.zeros(size, int), 1, 1], np.r_[np.arange(size), 0, 7]
    found = Orders(Observed(CsrMatrix.from_coo(users, columns, np.ones(size + 2), (2, size))))
    tracemalloc.start()
    shares = found.together(np.array([0]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.flatnonzero(shares).tolist() == [0, 7] and peak < 100 * size


@pytest.mark.parametrize("options", [{}, {"offset": 5, "where": "stock > 0"}, {"explain": True}])
def test_people_of_every_kind_get_together_what_they_get_alone(model, options):
    people = [
        {"user": "u2"},
        {"cart": ["k3-0"]},
        {"user": "u1", "cart": ["k5-0"]},  # who dislikes a part of that kit
        {"user": "u3", "cart": ["k4-1", "k2-2"]},
        {"user": "u5", "cart": ["k6-1"]},
        {"user": "u4", "ratings": ["k8-0", "k8-1"]},
        {"user": "u6", "ratings": [("k9-0", None, START + 300 * DAY), "nothing"]},
        {"ratings": ["k2-0", "k2-1"]},
        {"ratings": ["k6-0"]},
        {"ratings": ["k6-0"], "cart": ["k1-0", "k1-1"]},
        {"cart": ["k3-0", "k9-2"]},
        {"stranger": True},
        {"user": "nobody"},
        {"user": "u1"},
    ]
    options = options | {"top": 5, "unknown": "fallback"}
    alone, together = (
        [model.recommend(**it, **options) for it in people],
        model.recommend_each(people, **options),
    )
    assert together == alone and all(alone)
    assert [it.unmatched for it in together] == [it.unmatched for it in alone]
