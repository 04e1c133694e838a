"""The routes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.routing import Route

from rbmrec_cli import __version__
from rbmrec_cli.data.matching import NoSuchTitleError
from rbmrec_cli.errors import DamagedFileError, RbmrecError
from rbmrec_cli.http import schemas
from rbmrec_cli.http.listing import QUICK
from rbmrec_cli.http.live_model import LiveModel
from rbmrec_cli.http.metrics import Metrics
from rbmrec_cli.http.middleware import JSON, Measure, RequireToken, reply
from rbmrec_cli.http.parsing import REFERENCE, body, body_spec, query, query_spec
from rbmrec_cli.http.recent import Listing
from rbmrec_cli.http.schemas import PredictBody, RecommendBody, RecommendQuery, SimilarQuery

_STATUSES = {NoSuchTitleError: 404, DamagedFileError: 503}


def create_app(
    model: str | None, data: str, token: str | None = None, shared: Path | None = None
) -> FastAPI:
    """Serves `model` or, without one, whichever is the default model of `data`."""
    metrics = Metrics()
    live = LiveModel(model, data, shared, metrics)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with live.following():
            yield

    app = FastAPI(
        title="rbmrec",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,  # those pages load scripts from another host
        redoc_url=None,
        responses={"4XX": {"model": schemas.Failure}},
        exception_handlers={HTTPException: _refused, RbmrecError: _failed},
    )
    _add_routes(app, live, metrics)
    inputs: Any = [(RecommendBody, "validation"), (PredictBody, "validation")]
    spec = app.openapi()  # FastAPI keeps this very dictionary
    spec["components"]["schemas"] |= models_json_schema(inputs, ref_template=REFERENCE)[1]["$defs"]
    if token:
        app.add_middleware(RequireToken, token=token)
    app.add_middleware(Measure, metrics=metrics, routes={*spec["paths"], app.openapi_url or ""})
    return app


def _add_routes(app: FastAPI, live: LiveModel, metrics: Metrics) -> None:
    def listed(listing: Listing) -> Response:
        if listing.basis:
            metrics.lists(listing.basis).inc()
        return Response(listing.content, media_type=JSON)

    @app.get(
        "/v1/recommend",
        response_model=schemas.Recommendations,
        openapi_extra=query_spec(RecommendQuery),
    )
    async def recommend(request: Request) -> Response:
        """The best items for a known user, or for a stranger."""
        listings, question = live.current, request.scope["query_string"]
        fresh = "no-cache" in request.headers.get("cache-control", "")
        if fresh or not (listing := listings.recent.get(question)):
            listing = await listings.new(query(request, RecommendQuery), [])
            listings.recent.keep(question, listing)
        return listed(listing)

    # The busiest route also comes first as Starlette's own, which spares it FastAPI's injection.
    app.router.routes.insert(0, Route("/v1/recommend", recommend, include_in_schema=False))

    @app.post(
        "/v1/recommend",
        response_model=schemas.Recommendations,
        openapi_extra=body_spec(RecommendBody),
    )
    async def recommend_for_session(request: Request) -> Response:
        """The best items after this visit's history, for a known user or for anyone."""
        asked = await body(request, RecommendBody)
        return listed(await live.current.new(asked, asked.history))

    @app.get(
        "/v1/similar", response_model=schemas.Neighbours, openapi_extra=query_spec(SimilarQuery)
    )
    async def similar(request: Request) -> Response:
        """The items most like one item."""
        asked, model = query(request, SimilarQuery), live.current.model
        item = model.item_id(asked.item)
        found = model.similar(item, top=asked.top, filters=asked.filters())
        head = {"model": model.name, "item": item, "title": model.title(item)}
        return reply({**head, "similar": [vars(it) for it in found]})

    @app.post(
        "/v1/predict", response_model=schemas.Predictions, openapi_extra=body_spec(PredictBody)
    )
    async def predict(request: Request) -> Response:
        """A rating for each pair. An unknown id gets a fall-back, which `basis` names."""
        pairs = [(it.user, it.item) for it in (await body(request, PredictBody)).pairs]
        model = live.current.model
        quick = len(pairs) <= QUICK
        found = model.predict(pairs) if quick else await run_in_threadpool(model.predict, pairs)
        return reply({"model": model.name, "predictions": [it.as_row() for it in found]})

    @app.get("/healthz", response_model=schemas.Health)
    async def health() -> Response:
        """The name of the model that is being served. It needs no token."""
        return reply({"status": "ok", "model": live.current.model.name})

    @app.get("/metrics", response_class=Response)
    async def prometheus_metrics() -> Response:
        """Counts and times of requests, as Prometheus text."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)


async def _refused(_: Request, error: HTTPException) -> Response:
    return reply({"error": error.detail}, error.status_code, error.headers)


async def _failed(_: Request, error: RbmrecError) -> Response:
    return reply({"error": str(error)}, _STATUSES.get(type(error), 400))
