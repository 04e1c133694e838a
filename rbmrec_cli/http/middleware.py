"""What every request passes through: the check of its token, and the metrics."""

import hashlib
import hmac
import json
import time
from collections.abc import Collection, Mapping
from typing import Any

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rbmrec_cli.http.metrics import Metrics

JSON = "application/json"
_OPEN_ROUTE = "/healthz"


def reply(document: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(as_json(document), status, headers, JSON)


def as_json(document: Any) -> bytes:
    """As the commands print it."""
    return json.dumps(document, allow_nan=False).encode()


class RequireToken:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._digest = app, _digest(token.encode(errors="surrogateescape"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] != _OPEN_ROUTE and not self._admits(scope):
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


class Measure:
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
            route = scope["path"] if scope["path"] in self._routes else "other"
            self._metrics.requests(route, status).inc()
            self._metrics.seconds(route).observe(time.perf_counter() - start)
