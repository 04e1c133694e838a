"""From a request to a route's arguments, and from a document to a reply."""

import json
from collections.abc import Callable, Coroutine, Mapping
from functools import cache
from typing import Any, get_type_hints
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

JSON = "application/json"
MAX_BODY_BYTES = 1 << 20
_ENCODER = json.JSONEncoder(allow_nan=False, check_circular=False)


class Route(APIRoute):
    """A route whose `query` or `body` is validated in one call, and which may take the `request`.

    FastAPI writes the OpenAPI document from the endpoint's signature. Its own parsing, a field at
    a time, would cost a good part of what a list does.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        hints = get_type_hints(self.endpoint)

        async def handle(request: Request) -> Response:
            arguments = request.path_params | ({"request": request} if "request" in hints else {})
            try:
                if schema := hints.get("query"):
                    arguments["query"] = schema.model_validate(_query_fields(request, schema))
                if schema := hints.get("body"):
                    arguments["body"] = schema.model_validate_json(await read_body(request))
            except ValidationError as error:
                raise HTTPException(422, _first_fault(error)) from None
            return await self.endpoint(**arguments)

        return handle


def reply(document: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(as_json(document), status, headers, JSON)


def as_json(document: Any) -> bytes:
    """Encode `document` as the commands print it."""
    return _ENCODER.encode(document).encode()


def _query_fields(request: Request, schema: type[BaseModel]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    query = request.scope["query_string"].decode("latin-1")
    for name, value in parse_qsl(query, keep_blank_values=True):
        if (name := name.replace("-", "_")) in _list_fields(schema):
            fields.setdefault(name, []).append(value)
        elif fields.setdefault(name, value) != value:
            raise HTTPException(422, f"{name:.100}: it takes one value, and has several.")
    return fields


@cache
def _list_fields(schema: type[BaseModel]) -> set[str]:
    fields = schema.model_json_schema()["properties"]
    kinds = {name: field.get("anyOf", [field]) for name, field in fields.items()}
    return {name for name in fields if any(it.get("type") == "array" for it in kinds[name])}


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytearray:
    """Return the body, whatever its Content-Type, if it has at most `limit` bytes."""
    if request.scope["query_string"]:
        raise HTTPException(422, "A POST takes its fields in the body, and no query.")
    _check_size(int(request.headers.get("content-length", 0)), limit)
    content = bytearray()
    try:
        async for chunk in request.stream():
            content += chunk
            _check_size(len(content), limit)
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return content


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"The body is over the limit of {limit:,} bytes.")


def _first_fault(error: ValidationError) -> str:
    first = error.errors(include_input=False, include_url=False)[0]
    field = ".".join(map(str, first["loc"])) or "request"
    cause = "there is no such field" if first["type"] == "extra_forbidden" else first["msg"]
    return f"{field:.100}: {cause.removeprefix('Value error, ')}."
