"""From a request to one of the schemas.

FastAPI's own parsing of a dozen parameters would cost a good part of what a list does. So the
routes validate a schema in one call, and this describes that schema to OpenAPI.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from rbmrec_cli.http.schemas import LIST_FIELDS, MAX_BODY_BYTES, Input

Schema = TypeVar("Schema", bound=Input)
REFERENCE = "#/components/schemas/{model}"


def query(request: Request, schema: type[Schema]) -> Schema:
    fields: dict[str, Any] = {}
    for name, value in request.query_params.multi_items():
        if (name := name.replace("-", "_")) in LIST_FIELDS:
            fields.setdefault(name, []).append(value)
        else:
            fields[name] = value
    return _validated(schema.model_validate, fields)


async def body(request: Request, schema: type[Schema]) -> Schema:
    """JSON, whatever the Content-Type says."""
    if request.scope["query_string"]:
        raise HTTPException(422, "A POST takes its fields in the body, and no query.")
    _check_size(int(request.headers.get("content-length", 0)))
    content = bytearray()
    try:
        async for chunk in request.stream():
            content += chunk
            _check_size(len(content))
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return _validated(schema.model_validate_json, content)


def query_spec(schema: type[Input]) -> dict[str, Any]:
    described = schema.model_json_schema()
    required = described.get("required", ())
    return {
        "parameters": [
            {"name": name, "in": "query", "required": name in required, "schema": field}
            for name, field in described["properties"].items()
        ]
    }


def body_spec(schema: type[Input]) -> dict[str, Any]:
    content = {"application/json": {"schema": {"$ref": REFERENCE.format(model=schema.__name__)}}}
    return {"requestBody": {"required": True, "content": content}}


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.")


def _validated(validate: Callable[[Any], Schema], given: Any) -> Schema:
    try:
        return validate(given)
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        place = ".".join(map(str, first["loc"])) or "request"
        cause = "there is no such field" if first["type"] == "extra_forbidden" else first["msg"]
        raise HTTPException(422, f"{place:.100}: {cause.removeprefix('Value error, ')}.") from None
