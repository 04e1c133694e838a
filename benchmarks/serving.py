"""One list from Python and over HTTP, received events, and the server's memory."""

import json
import statistics
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import cycle, repeat
from urllib.parse import quote

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.bench import RBMREC, Bench, Rows
from benchmarks.load import Server, request, running
from benchmarks.markdown import amount, table
from benchmarks.results import Results, Row
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.recommender import Recommender

_SETS = {"ml-1m-1": "ML-1M", "ml-1m-dated": "Half of ML-1M, `--split latest`", "retail": "Retail"}
_EMPTY = ("-m", "uvicorn", "benchmarks.empty_route:app", "--no-access-log", "--no-proxy-headers")
_CONNECTIONS, _ROUNDS, _SESSION_LENGTH, _WORKERS = 32, 5, 5, 4
_RETURNING, _CART_SIZE = 100, 3
_LOADS = {  # who asks, and on how many connections
    f"Known users, {_CONNECTIONS} connections": ("known", _CONNECTIONS),
    "Known users, 1 connection": ("known", 1),
    f"The same {_RETURNING} users again, 1 connection": ("returning", 1),
    f"Sessions of {_SESSION_LENGTH}, {_CONNECTIONS} connections": ("session", _CONNECTIONS),
    f"Customers' carts of {_CART_SIZE}, {_CONNECTIONS} connections": ("cart", _CONNECTIONS),
}
_EVENT_LOADS = {  # events in a request, and connections
    "One in a request, 1 connection": (1, 1),
    f"One in a request, {_CONNECTIONS} connections": (1, _CONNECTIONS),
    f"100 in a request, {_CONNECTIONS} connections": (100, _CONNECTIONS),
}


def rows(bench: Bench) -> Rows:
    for name in _SETS:
        yield f"{name}/api", partial(_api, bench, name)
        yield f"{name}/http", partial(_http, bench, name)
    yield "events", partial(_events, bench, "ml-100k")
    yield "memory/requests", partial(_growth, bench, next(iter(_SETS)))
    yield "memory/workers", partial(_workers, bench, next(iter(_SETS)))


def _api(bench: Bench, name: str) -> Row:
    """The mean time of `recommend`, for each user once."""
    model = Recommender(bench.home.models.load(bench.train(name).model))
    model.warm_up()
    users = model.stored.dataset.users.tolist()
    with threadpool_limits(1):
        started = time.perf_counter()
        for user in users:
            model.recommend(user)
        return {"ms": 1000 * (time.perf_counter() - started) / len(users)}


def _http(bench: Bench, name: str) -> Row:
    """The two servers take turns, so that both meet the same noise."""
    row, count = {}, 100 if bench.shrink else 2000
    with _serving(bench, name) as ours, running(_EMPTY, bench.environment) as empty:
        for kind, connections in _LOADS.values():
            if kind == "cart" and bench.dataset(name).scale:
                continue
            turns = (ours, _requests(bench.dataset(name), kind)), (empty, repeat(request("/")))
            loads = [
                [server.load(requests, count, connections) for server, requests in turns]
                for _ in range(_ROUNDS)
            ]
            for side, own in zip((kind, f"{kind}-empty"), zip(*loads, strict=True), strict=True):
                rates, seconds = zip(*own, strict=True)
                row[f"{side}/{connections}"] = statistics.median(rates)
                row[f"{side}/{connections}/p99"] = float(np.percentile(seconds, 99))
    return row


def _events(bench: Bench, name: str) -> Row:
    """Requests a second, each acknowledged once it is on disk. The model plays no part."""
    row, dataset, rng = {}, bench.dataset(name), np.random.default_rng(0)
    users, items = dataset.users.tolist(), dataset.catalogue.ids.tolist()
    command = *RBMREC, "serve", "--model", bench.train(name, "--epochs", 1).model

    def batch(size: int) -> bytes:
        pairs = rng.integers([len(users), len(items)], size=(size, 2)).tolist()
        events = [{"user": users[user], "item": items[item]} for user, item in pairs]
        return request("/v1/events", json.dumps({"events": events}), token="secret")

    with (
        running(command, bench.environment | {"RBMREC_TOKEN": "secret"}) as ours,
        running(_EMPTY, bench.environment) as empty,
    ):
        for size, connections in _EVENT_LOADS.values():
            count = 50 if bench.shrink else 1000 if size == 1 else 200
            turns = (
                (ours, cycle([batch(size) for _ in range(count)])),
                (empty, repeat(request("/"))),
            )
            rates = [
                [it.rate(own, count, connections) for it, own in turns] for _ in range(_ROUNDS)
            ]
            for side, own in zip(("events", "empty"), zip(*rates, strict=True), strict=True):
                row[f"{side}/{size}/{connections}"] = statistics.median(own)
    return row


def _growth(bench: Bench, name: str) -> Row:
    """Of ten requests, one is a session, and one is by a user who was never seen before."""
    dataset, count = bench.dataset(name), 1000 if bench.shrink else 100_000
    known, sessions, unknown = (_requests(dataset, it) for it in ("known", "session", "unknown"))
    mixed = map(next, cycle([known] * 8 + [sessions, unknown]))
    with _serving(bench, name) as server:
        server.rate(unknown, count // 10, _CONNECTIONS)  # these fill the recent replies
        server.rate(mixed, count // 10, _CONNECTIONS)
        before = server.megabytes()
        server.rate(mixed, count, _CONNECTIONS)
        return {"requests": count, "before": before, "after": server.megabytes()}


def _workers(bench: Bench, name: str) -> Row:
    size = bench.home.models.path(bench.train(name).model).stat().st_size / 1e6
    with _serving(bench, name, _WORKERS) as server:
        requests = _requests(bench.dataset(name), "known")
        server.rate(requests, 200 if bench.shrink else 10_000, _CONNECTIONS)
        return {"file": size, "workers": server.megabytes()}


def _serving(bench: Bench, name: str, workers: int = 1) -> AbstractContextManager[Server]:
    command = *RBMREC, "serve", "--model", bench.train(name).model
    return running(command, bench.environment | {"RBMREC_TOKEN": ""}, workers)


def _requests(dataset: Dataset, kind: str) -> Iterator[bytes]:
    rng = np.random.default_rng(0)
    users, items = dataset.users.tolist(), dataset.catalogue.ids.tolist()
    while True:
        if kind == "session":
            history = [items[at] for at in rng.integers(len(items), size=_SESSION_LENGTH)]
            yield request("/v1/recommend", json.dumps({"history": history}))
        elif kind == "cart":
            cart = [items[at] for at in rng.choice(dataset.ratings.indices, _CART_SIZE)]
            user = users[rng.integers(len(users))]
            yield request("/v1/recommend", json.dumps({"user": user, "cart": cart}))
        elif kind == "unknown":
            yield request(f"/v1/recommend?user=new-{rng.random()}", fresh=False)
        else:
            fresh = kind == "known"
            user = users[rng.integers(len(users) if fresh else min(len(users), _RETURNING))]
            yield request(f"/v1/recommend?user={quote(user)}", fresh=fresh)


def tables(got: Results) -> dict[str, str]:
    def speed(name: str, kind: str, connections: int) -> list[str]:
        ours, empty = (got(f"{name}/http", f"{it}/{connections}") for it in (kind, f"{kind}-empty"))
        slowest = amount(1000 * got(f"{name}/http", f"{kind}/{connections}/p99"), " ms")
        return [amount(ours), amount(empty), amount(ours / empty), slowest]

    def events(size: int, connections: int) -> list[str]:
        ours, empty = (got("events", f"{it}/{size}/{connections}") for it in ("events", "empty"))
        return [amount(size * ours), amount(empty), amount(size * ours / empty)]

    lists = [[label, amount(got(f"{name}/api", "ms"), " ms")] for name, label in _SETS.items()]
    loads = [
        [f"{label}. {load}", *speed(name, *shape)]
        for name, label in _SETS.items()
        for load, shape in _LOADS.items()
    ]
    count = amount(got("memory/requests", "requests"))
    sizes = {
        "The model's file": got("memory/workers", "file"),
        "One worker, warm": got("memory/requests", "before"),
        f"The same after {count} more requests": got("memory/requests", "after"),
        f"{_WORKERS} workers and their supervisor": got("memory/workers", "workers"),
    }
    return {
        "serving-api": table(["Model", "One list"], lists),
        "serving-http": table(
            ["Model and load", "Requests/s", "Empty route", "Ratio", "99th percentile"], loads
        ),
        "serving-events": table(
            ["Events", "Events/s", "Empty route", "Ratio"],
            [[load, *events(*shape)] for load, shape in _EVENT_LOADS.items()],
        ),
        "serving-memory": table(
            ["What", "Memory"], [[k, amount(v, " MB")] for k, v in sizes.items()]
        ),
    }
