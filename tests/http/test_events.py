"""Received events: the door, the next list, the next update, and erasure over HTTP."""

import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import numpy as np
import pandas as pd
import pytest

import rbmrec_cli
from rbmrec_cli.data.received import Event
from rbmrec_cli.jobs import train
from rbmrec_cli.store.home import Home
from tests.http.test_server import Running, posix

QUICK = {"members": "choice", "hidden": 4, "epochs": 1}
WEIGHTS = "buy=3,view=1,remove=0,dislike=-1"
NOW = int(time.time())
BEARER = {"Authorization": "Bearer secret"}


def orders():
    """Over the last 30 days, but for the last two. Of the 40 products, c0 has bought p0 alone."""
    rng = np.random.default_rng(0)
    rows = [
        (f"c{user}", f"p{item}", NOW - 3600 * int(hours), "buy", 2)
        for user, item, hours in rng.integers([1, 0, 48], [30, 40, 720], (400, 3))
    ]
    rows += [("c0", "p0", NOW - 3600 * 100, "buy", 2), ("007", "p1", NOW - 3600 * 100, "buy", 1)]
    return pd.DataFrame(rows, columns=["user", "item", "time", "event", "quantity"])


@pytest.fixture(scope="module")
def homes():
    """A copy of the first home of the usual orders, by its weights."""
    return {}


@pytest.fixture
def shop(monkeypatch, home, homes, tmp_path):
    monkeypatch.setattr(train, "_losses_to_baselines", lambda *_: ())

    def make(frame=None, **flags):
        is_usual = frame is None and flags.keys() <= {"weights"} and not home.exists()
        if is_usual and (copy := homes.get(flags.get("weights"))):
            shutil.copytree(copy, home)
            return rbmrec_cli.load()
        rbmrec_cli.prepare(orders() if frame is None else frame, name="shop", force=True, **flags)
        model = rbmrec_cli.train(name="first", force=True, **QUICK)
        if is_usual:
            homes[flags.get("weights")] = shutil.copytree(home, tmp_path / "usual")
        return model

    return make


@pytest.fixture
def http(shop, serving):
    shop(weights=WEIGHTS)
    with serving(data="shop", token="secret") as client:
        client.headers.update(BEARER)
        yield client


def event(user="c0", item="p5", event="buy", **fields):
    return {"user": user, "item": item, "event": event, **fields}


def post(http, *events, status=202):
    reply = http.post("/v1/events", json={"events": events})
    assert reply.status_code == status, reply.text
    return reply.json()


def listed(http, user, **query):
    found = http.get("/v1/recommend", params={"user": user, "top": 99, **query}).json()
    return {it["item"]: it["score"] for it in found["recommendations"]}


def history(user, dataset=None):
    dataset = dataset or Home().dataset()
    own = dataset.interactions(dataset.users.find([user]))
    weights = [1] * len(own) if own.weights is None else own.weights.tolist()
    return sorted(zip([dataset.catalogue.ids[at] for at in own.items], weights, strict=True))


def await_swap(http):
    deadline = time.monotonic() + 30
    while http.get("/healthz").json()["model"] != Home().default_model("shop"):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_writing_needs_the_token(shop, serving, http, home):
    http.headers.clear()
    assert http.post("/v1/events", json={"events": [event()]}).status_code == 401
    assert http.delete("/v1/users/c0").status_code == 401
    with serving(data="shop") as anyone:
        assert "RBMREC_TOKEN" in post(anyone, event(), status=403)["error"]
        assert anyone.delete("/v1/users/c0").status_code == 403
    assert Home().log("shop").waiting() == 0 and history("c0")


def test_a_bad_event_is_named_and_its_batch_stays_out(cli, http):
    faults = [
        ({"user": " "}, "user: it is empty"),
        ({"user": "a\0b"}, "user: it holds"),
        ({"item": "x" * 1001}, "item: it is longer"),
        ({"item": None}, "item: an id is"),
        ({"user": "7"}, "user: it differs from the dataset's '007'"),
        ({"user": "p1", "item": "c1"}, "user: it is one of the dataset's items"),
        ({"time": "01/02/2024"}, "time: give a date"),
        ({"time": 2024}, "time: give a date"),
        ({"time": True}, "time: give a date"),
        ({"time": 10**400}, "time: give a date"),
        ({"time": NOW + 200_000}, "time: it is over a day ahead"),
        ({"event": "wish"}, "event: 'wish' has no weight. The dataset's kinds are 'buy'"),
        ({"event": None}, "event: it is missing"),
        ({"quantity": "many"}, "quantity: Input should be a valid number"),
        ({"rating": 1e300}, "rating: Input should be less"),
        ({"price": 3}, "price: there is no such field"),
    ]
    for fields, cause in faults:
        assert f"events.1.{cause}" in post(http, event(), event() | fields, status=422)["error"]
    assert "at most 1000" in post(http, *[event()] * 1001, status=422)["error"]
    assert http.get("/healthz").json()["waiting_events"] == 0
    assert cli.json("update")["added"]["ratings"] == 0  # a quiet day stops no nightly job


def test_ratings_and_events_that_no_longer_fit(cli, shop, serving):
    frame = orders()[["user", "item", "time"]]
    shop(frame.assign(rating=frame.index % 5 + 1))
    with serving(data="shop", token="secret") as http:
        http.headers.update(BEARER)
        assert "rating: 45 is far off" in post(http, event(rating=45), status=422)["error"]
        assert "would count as a choice" in post(http, event(event="dislike"), status=422)["error"]
        post(http, event(rating=5.5), event(item="p6"), event(item="p0", rating=5, time=10**9))
        assert not {"p5", "p6"} & listed(http, "c0").keys()
    shop(frame.assign(rating=frame.index % 2))
    assert cli.json("update")["dropped"] == {"received events that no longer fit the dataset": 2}
    assert history("c0") == [("p0", 1), ("p6", 1)]


def test_the_next_list_knows_them_before_during_and_after_an_update(cli, http):
    def check():
        ours, theirs = listed(http, "c0"), listed(http, "new")
        assert ours.keys() == everything - {"p5", "p7"} and theirs.keys() == everything - {"p9"}
        reply = http.post("/v1/recommend", json={"user": "c0", "history": ["p1"], "top": 99}).json()
        assert {it["item"] for it in reply["recommendations"]} == ours.keys() - {"p1"}
        assert not reply["unmatched"] and "p7" not in listed(http, "c0", include_rated=True)
        return ours

    everything, other = listed(http, "new").keys(), listed(http, "c1")
    assert listed(http, "c0").keys() == everything - {"p0"}  # now it is cached
    assert post(http, event(), event("new", "p9", "VIEW")) == {"accepted": 2}
    post(http, event(item="p7", event="dislike"), event(item="p8", event="remove"))
    post(http, event(item="p0", quantity=-1), event(item="p6"), event(item="p6", quantity=-1))
    assert "p0" not in listed(http, "c0")  # one of the two is still theirs
    post(http, event(item="p0", quantity=-1, time=NOW - 3600))
    before = check()
    assert listed(http, "c1") == other and http.get("/healthz").json()["waiting_events"] == 8

    cli("update")
    assert history("c0") == [("p5", 3)] and history("new") == [("p9", 1)]
    await_swap(http)
    assert check() == pytest.approx(
        {it.item: it.score for it in rbmrec_cli.load().recommend("c0", top=99)}
    )
    assert "rbmrec_waiting_events 0.0" in http.get("/metrics").text
    cli("models", "use", "first")
    await_swap(http)
    assert check() == before


def test_an_event_that_the_model_has_from_an_export_is_not_heard_twice(http):
    before = listed(http, "c0")
    post(http, event(item="p0", time=(NOW - 3600 * 100 + 3) * 1000))
    assert listed(http, "c0") == before


@pytest.mark.parametrize("weights", [WEIGHTS, None])
@pytest.mark.parametrize("order", ["events first", "together", "export first"])
def test_what_an_export_repeats_counts_once(cli, shop, order, weights):
    """The export cuts its times to the minute, and the events came a few seconds late."""

    def receive():
        events = [Event(*it[:2], it[2] + 4.25, None, *it[3:]) for it in actions[:-1]]
        with Home().log("shop").events() as store:
            store.add([(it, True) for it in events])

    def export():
        frame = pd.DataFrame(actions, columns=orders().columns)
        rbmrec_cli.load().update(frame.assign(time=frame["time"] // 60 * 60), name="n", force=True)

    start = NOW // 60 * 60 - 30_002
    shop(weights=weights)
    actions = [
        ("c0", "p5", start, "buy", 1), ("c0", "p5", start + 120, "buy", 1),
        ("c0", "p6", start, "buy", 1), ("c0", "p6", start + 3000, "buy", 1),
        ("c0", "p6", start + 6000, "buy", -1), ("c0", "p5", start + 7200, "buy", 1),
    ]  # fmt: skip
    steps = {"events first": [receive, cli, export], "together": [receive, export]}
    for step in [*steps.get(order, [export, receive, cli]), export]:
        cli("update") if step is cli else step()
    expected = [(item, 3 if weights else 1) for item in ("p0", "p5", "p5", "p5", "p6")]
    assert history("c0") == expected
    everything = pd.concat([orders(), pd.DataFrame(actions, columns=orders().columns)])
    if order != "together":
        return
    shop(everything, weights=weights)  # the events wait again
    assert Home().log("shop").waiting() == 5 and cli.json("update")["added"]["ratings"] == 0
    assert history("c0") == expected


def test_a_log_without_dates_takes_the_same_event_on_two_days(cli, shop, serving):
    shop(orders()[["user", "item"]], in_order=True)
    with serving(data="shop", token="secret") as http:
        http.headers.update(BEARER)
        for _ in range(2):
            post(http, event(item="p0"), event())
            assert "p5" not in listed(http, "c0")
            cli("update")
        assert http.get("/healthz").json()["newest_interaction_age_seconds"] is None
    assert history("c0") == [("p0", 1)] * 3 + [("p5", 1)] * 2


def test_no_command_loses_an_event_that_waits(cli, shop, http):
    def waiting():
        return cli.json("datasets", "show")["waiting_events"]

    post(http, event())
    cli("update", "--no-default")
    rbmrec_cli.train(name="weekly", **QUICK).update(orders().assign(item="wrong"), name="bad")
    assert waiting() == 0 and ("p5", 3) in history("c0")
    assert "wait for the next update: 1" in cli("update", "--undo").stderr
    assert rbmrec_cli.load().update().stored.dataset.ratings.size == len(orders()) + 1
    cli("update")
    post(http, event(item="p6"))
    assert "run this command again" in cli("datasets", "rm", "shop").stderr
    shop(weights=WEIGHTS)
    assert waiting() == 1
    cli("datasets", "rm", "shop"), cli("datasets", "rm", "shop")
    assert "no dataset" in cli.error("datasets", "rm", "shop") and not Home().log("shop").waiting()


def test_how_stale_the_model_is(http):
    post(http, event())
    health, metrics = http.get("/healthz").json(), http.get("/metrics").text
    gauges = {name: float(it) for name, it in re.findall(r"^rbmrec_(\w+) (\S+)$", metrics, re.M)}
    for own in (health, gauges):
        assert 0 <= own["model_age_seconds"] < 600 and own["waiting_events"] == 1
        age = time.time() - orders()["time"].max()
        assert own["newest_interaction_age_seconds"] == pytest.approx(age, abs=60)
        assert not own["behind"]


def test_a_damaged_store_refuses_events_and_lists_go_on(cli, shop, serving):
    shop()
    (path := Home().log("shop").events().path).write_bytes(b"not a database" * 100)
    with serving(data="shop", token="secret") as http:
        http.headers.update(BEARER)
        assert listed(http, "c0") and str(path) not in post(http, event(), status=503)["error"]
        assert http.get("/healthz").json()["waiting_events"] is None
        assert "events.sqlite is damaged" in cli.error("update")
        path.unlink()
        post(http, event())
        assert "p5" not in listed(http, "c0")


def test_a_change_of_stock_is_served_with_no_learning(cli, shop, serving):
    def stock(*lacking):
        items = [f"p{n}" for n in range(40)]
        return pd.DataFrame({"item": items, "stock": [it not in lacking for it in items]})

    first = shop(titles=stock("p1"), listable="stock")
    with serving("first", data="shop") as http:
        assert listed(http, "c0").keys() & {"p1", "p2"} == {"p2"}
        child = first.update(titles=stock("p2"), name="second")
        assert child.stored.scorer is first.stored.scorer and cli.json("eval")["metrics"]
        deadline = time.monotonic() + 30
        while listed(http, "c0").keys() & {"p1", "p2"} != {"p1"}:
            assert time.monotonic() < deadline
            time.sleep(0.02)
    rbmrec_cli.prepare(orders(), titles=stock("p3"), listable="stock", name="shop", force=True)
    first.update(titles=stock("p1"), name="third")
    assert np.flatnonzero(~Home().dataset().permitted).tolist() == [1]


def test_where_boost_and_offset_are_the_commands(cli, shop, serving):
    shop(titles=pd.DataFrame({"item": [f"p{n}" for n in range(40)], "price": range(40)}))
    flags = (
        "--where",
        "price < 30",
        "--boost",
        "9:price < 5",
        "--offset",
        2,
        "--unknown",
        "fallback",
    )
    expected = cli.json("recommend", "--user", "c0", *flags)
    query = {"user": "c0", "where": "price < 30", "offset": 2, "boost": "9:price < 5"}
    with serving(data="shop") as http:
        assert http.get("/v1/recommend", params=query).json() == expected
        body = query | {"boost": [{"factor": 9, "where": "price < 5"}]}
        assert http.post("/v1/recommend", json=body).json() == expected
        for field, value in {
            "where": "cost < 3",
            "offset": 10**6,
            "boost": [{"factor": 2}],
        }.items():
            reply = http.post("/v1/recommend", json=query | {field: value})
            assert reply.is_client_error and field in reply.json()["error"]


def test_a_named_model_forgets_at_once(shop, serving, tmp_path):
    frame = orders().replace({"user": {"c0": "shop/zoë 1"}})
    path = shop(frame).save(tmp_path / "copy.safetensors")
    with serving(str(path), "secret", "shop") as http:
        http.headers.update(BEARER)
        post(http, event("shop/zoë 1"))
        assert not {"p0", "p5"} & listed(http, "shop/zoë 1").keys()
        reply = http.delete("/v1/users/shop%2Fzo%C3%AB%201").json()
        assert (reply["users"], reply["entries"], reply["models"]) == (1, 2, 1)
        assert listed(http, "shop/zoë 1") == listed(http, "stranger")
        post(http, event("shop/zoë 1", "p6"), event("shop/zoë 1", "p7", time=NOW - 5))
        assert listed(http, "stranger").keys() - listed(http, "shop/zoë 1").keys() == {"p6"}
        metrics = http.get("/metrics").text
        assert 'route="/v1/users/{id}",status="200"} 1.0' in metrics and "zo" not in metrics


@posix
def test_two_workers_four_writers_and_a_kill(cli, shop, spawn, monkeypatch, home):
    def write(writer):
        with running.client() as http, suppress(httpx.TransportError):
            http.headers.update(BEARER | {"Connection": "close"})  # so both workers are asked
            for number in count():
                user = f"w{writer}-{number}x"
                post(http, event(user, "p1"), event(user, "p2"))
                acknowledged.append(user)
                assert not {"p1", "p2"} & listed(http, user).keys()

    def await_more():
        goal = len(acknowledged) + 30
        while len(acknowledged) < goal and not any(it.done() for it in writers):
            time.sleep(0.01)

    shop(orders().replace({"user": {"c0": "ann@example.org"}}))
    monkeypatch.setenv("RBMREC_TOKEN", "secret")
    acknowledged, process = [], spawn("serve", "--port", 0, "--workers", 2, start_new_session=True)
    with ThreadPoolExecutor(4) as pool:
        try:
            (running := Running(process)).await_line("startup complete", 2)
            writers = [pool.submit(write, it) for it in range(4)]
            await_more()
            cli("update")
            with running.client() as http:
                http.headers.update(BEARER | {"Connection": "close"})
                post(http, event("ann@example.org"))
                assert http.delete("/v1/users/ann@example.org").json()["entries"] == 2
                assert all({"p0", "p5"} < listed(http, "ann@example.org").keys() for _ in range(6))
            await_more()
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            running.end()
    assert [it.result() for it in writers] == [None] * 4 and "ann@" not in running.log
    assert not [it for it in home.rglob("*") if it.is_file() and b"ann@" in it.read_bytes()]
    cli("update")
    assert cli.json("update")["added"]["ratings"] == 0
    dataset = Home().dataset()
    stored = {it for it in dataset.users.tolist() if it.startswith("w")}
    assert len(acknowledged) >= 60 and set(acknowledged) <= stored
    assert all(history(user, dataset) == [("p1", 1), ("p2", 1)] for user in stored)
