"""The page's files. They hold no data, so they need no token."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # after an upgrade, no old module may meet a new one
}
FILES = {  # by their routes
    "/" if file.name == "index.html" else f"/static/{file.name}": file
    for file in Path(__file__).with_name("static").iterdir()
    if file.suffix in _TYPES
}


def page_routes() -> list[Route]:
    """Return a route for each file, so that no request's text ever becomes a path."""
    return [Route(route, _sender(file), methods=["GET"]) for route, file in FILES.items()]


def _sender(file: Path) -> Callable[[Request], Awaitable[Response]]:
    content = file.read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=_TYPES[file.suffix])

    return send
