"""What every request passes through: the check of who may ask, and the metrics."""

import hashlib
import hmac
import ipaddress
import os
import re
import time
from collections.abc import Collection, Mapping
from functools import cache, lru_cache, partial
from types import SimpleNamespace
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rbmrec_cli.http.page import FILES
from rbmrec_cli.http.routing import reply

USERS = "/v1/users/"
TOKEN_ONLY = ("/v1/events", USERS, "/v1/audience", "/v1/history")  # they write, or name users
_OPEN_ROUTES = {"/healthz", *FILES}
_GAUGES = {  # by their fields in /healthz
    "behind": "1 if the default model is another than the one served.",
    "model_age_seconds": "Since the served model was trained or updated.",
    "newest_interaction_age_seconds": "Of the newest interaction that it has learnt.",
    "waiting_events": "Received events that await an update.",
}
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


def is_loopback(host: str) -> bool:
    """Whether a name or an address means this machine, whatever DNS may say."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() in ("localhost", "localhost.")


class RequireLoopback:
    """Refuses other host names, which any web page can point at 127.0.0.1 (DNS rebinding).

    It stands where there is no token, so it refuses the routes that need one too.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        # HTTP/1.0 may leave the header out. A browser never does.
        if not _names_loopback(dict(scope.get("headers", ())).get(b"host", b"localhost")):
            error = (
                "Without RBMREC_TOKEN, the server answers only as localhost, 127.0.0.1 or [::1]. "
                "Set it to serve another Host."
            )
            app = reply({"error": error}, 403)
        elif scope.get("path", "").startswith(TOKEN_ONLY):
            error = "This route needs a token. Start the server with RBMREC_TOKEN set to a secret."
            app = reply({"error": error}, 403)
        await app(scope, receive, send)


@lru_cache(16)
def _names_loopback(header: bytes) -> bool:
    host = re.fullmatch(r"(?:\[(.+)\]|([^:]+))(?::\d*)?", header.decode("latin-1"))
    return host is not None and is_loopback(host[1] or host[2])


class RequireToken:
    """Refuses a request that lacks the bearer token, on every route but /healthz and the page."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._digest = app, _digest(token.encode(errors="surrogateescape"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if (
            scope["type"] == "http"
            and scope["path"] not in _OPEN_ROUTES
            and not self._admits(scope)
        ):
            error = {"error": "Send the server's token, as Authorization: Bearer TOKEN."}
            app = reply(error, 401, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)

    def _admits(self, scope: Scope) -> bool:
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        matches = hmac.compare_digest(_digest(token.strip()), self._digest)
        return matches and scheme.lower() == b"bearer"


def _digest(token: bytes) -> bytes:
    """Digests are compared, so that the time shows nothing of the token's length either."""
    return hashlib.sha256(token).digest()


class Metrics:
    """What /metrics reports. Each is a cached function from its labels to its series."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        counter = partial(Counter, registry=registry)
        histogram = partial(Histogram, registry=registry, buckets=_SECONDS)
        requests = counter("rbmrec_requests", "Requests answered.", ["route", "status"])
        seconds = histogram("rbmrec_request_seconds", "The time to answer.", ["route"])
        lists = counter("rbmrec_lists", "Lists, by their basis.", ["basis"])
        loads = counter("rbmrec_model_loads", "Attempts to load a new model.", ["outcome"])
        self.requests, self.seconds = cache(requests.labels), cache(seconds.labels)
        self.lists, self.loads = cache(lists.labels), cache(loads.labels)

    def text(self, health: Mapping[str, Any]) -> bytes:
        """In Prometheus' format: the counts of all the workers, and this one's `health`."""
        counts = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(counts := CollectorRegistry())
        gauges = [
            GaugeMetricFamily(f"rbmrec_{name}", meaning, health[name])
            for name, meaning in _GAUGES.items()
            if health[name] is not None
        ]
        both: Any = SimpleNamespace(collect=lambda: [*counts.collect(), *gauges])
        return generate_latest(both)


class Measure:
    """Counts and times each request."""

    def __init__(self, app: ASGIApp, metrics: Metrics, routes: Collection[str]) -> None:
        self._app, self._metrics, self._routes = app, metrics, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start, status = time.perf_counter(), 500

        async def sending(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, sending)
        finally:  # a label for every path that is tried would grow without end
            route = f"{USERS}{{id}}" if scope["path"].startswith(USERS) else scope["path"]
            route = route if route in self._routes else "other"
            self._metrics.requests(route, status).inc()
            self._metrics.seconds(route).observe(time.perf_counter() - start)
