"""The routes."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.routing import Route as PlainRoute

from rbmrec_cli import __version__
from rbmrec_cli.data.matching import NoSuchTitleError
from rbmrec_cli.data.received import Event
from rbmrec_cli.errors import DamagedFileError, RbmrecError
from rbmrec_cli.http import facts, reports, schemas
from rbmrec_cli.http.lists import SMALL_JOB, ListReply, Lists
from rbmrec_cli.http.live_model import LiveModel
from rbmrec_cli.http.middleware import USERS, Measure, Metrics, RequireLoopback, RequireToken
from rbmrec_cli.http.page import page_routes
from rbmrec_cli.http.routing import JSON, Route, read_body, reply
from rbmrec_cli.http.schemas import (
    EventsBody,
    PredictBody,
    RecommendBody,
    RecommendQuery,
    SimilarQuery,
)
from rbmrec_cli.jobs.forget import forget
from rbmrec_cli.jobs.options import ForgetOptions
from rbmrec_cli.keywords import http_message
from rbmrec_cli.recommend.options import TopOptions
from rbmrec_cli.recommend.received import recent
from rbmrec_cli.recommender import Recommender

_STATUSES = {NoSuchTitleError: 404, DamagedFileError: 503}


def create_app(
    model: str | None, data: str, token: str | None = None, shared: Path | None = None
) -> FastAPI:
    """Load a model and make the app that serves it.

    model: its name or path. With None, the app follows the default model of the dataset `data`.
    token: what a client must send. With None, only loopback's host names are answered.
    shared: the folder through which several workers share the model's memory.
    """
    metrics = Metrics()
    live = LiveModel(model, data, shared, metrics)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if token:
            live.events.open()
        with live.following(), closing(live.events):
            yield

    app = FastAPI(
        title="rbmrec",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,  # those pages load scripts from another host
        redoc_url=None,
        redirect_slashes=False,  # behind an HTTPS proxy, the redirect would lead to http://
        responses={"4XX": {"model": schemas.Failure}},
        exception_handlers={HTTPException: _refused, RbmrecError: _failed},
    )
    app.router.route_class = Route
    _add_routes(app, live, metrics)
    _add_describing_routes(app, live, model)
    _add_writing_routes(app, live, data)
    app.router.routes += page_routes()
    document = app.openapi()  # FastAPI keeps this very dictionary
    for route in app.routes:  # only now, so that the document lists no route twice
        if isinstance(route, Route) and route.methods == {"GET"}:
            route.methods = {"GET", "HEAD"}
    # The busiest routes also come first as Starlette's own, which spares them FastAPI's wrappers.
    app.router.routes[:0] = [
        PlainRoute(it.path, it.get_route_handler(), methods=it.methods)
        for it in app.routes
        if isinstance(it, Route) and it.path == "/v1/recommend"
    ]
    if token:
        app.add_middleware(RequireToken, token=token)
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    else:
        app.add_middleware(RequireLoopback)
    app.add_middleware(Measure, metrics=metrics, routes={*document["paths"], "/openapi.json", "/"})
    return app


def _add_routes(app: FastAPI, live: LiveModel, metrics: Metrics) -> None:
    def counted(found: ListReply) -> Response:
        if found.basis:
            metrics.lists(found.basis).inc()
        return Response(found.content, media_type=JSON)

    def events_of(user: str | None, lists: Lists, last_event: int) -> list[Event]:
        return live.events.of_user(user, lists.received) if user and last_event else []

    @app.get("/v1/recommend", response_model=schemas.Recommendations)
    async def recommend(request: Request, query: Annotated[RecommendQuery, Query()]) -> Response:
        """The best items for a known user, or for an anonymous visitor."""
        lists, last_event = await live.lists_for(query.user)
        key = b"%d %b" % (last_event, request.scope["query_string"])
        fresh = "no-cache" in request.headers.get("cache-control", "")
        if fresh or not (found := lists.cache.get(key)):
            found = await lists.compute(query, [], events_of(query.user, lists, last_event))
            lists.cache.put(key, found)
        return counted(found)

    @app.post("/v1/recommend", response_model=schemas.Recommendations)
    async def recommend_for_session(body: RecommendBody) -> Response:
        """The best items after this visit's history, for a known user or for anyone."""
        lists, last_event = await live.lists_for(body.user)
        events = events_of(body.user, lists, last_event)
        return counted(await lists.compute(body, body.history, events))

    @app.get("/v1/similar", response_model=schemas.Neighbours)
    async def similar(query: Annotated[SimilarQuery, Query()]) -> Response:
        """The items most like one item, or like each of several."""
        model = live.current.model
        return reply(
            await _run(len(query.item) * (query.offset + query.top), _neighbours, model, query)
        )

    @app.get("/v1/search", response_model=schemas.SearchResults)
    async def search(query: Annotated[schemas.SearchQuery, Query()]) -> Response:
        """The titles that match some words or their beginnings, the best known first."""
        model = live.current.model
        found = await run_in_threadpool(model.search, query.text, top=query.top)
        return reply({"model": model.name, "items": [vars(it) for it in found]})

    @app.get("/v1/audience", response_model=schemas.Audience)
    async def audience(query: Annotated[schemas.AudienceQuery, Query()]) -> Response:
        """The users most likely to take an item soon, or any of several. It needs the token."""
        model = (await live.lists_for(None))[0].model
        found = await run_in_threadpool(
            model.audience, query.item, top=query.top, exclude_owners=query.exclude_owners
        )
        return reply({"model": model.name, "audience": [vars(it) for it in found]})

    @app.post("/v1/predict", response_model=schemas.Predictions)
    async def predict(body: PredictBody) -> Response:
        """A rating for each pair. An unknown id gets a fall-back, which `basis` names."""
        model = (await live.lists_for(None))[0].model
        pairs = [(it.user, it.item) for it in body.pairs]
        found = await _run(len(pairs), model.predict, pairs)
        return reply({"model": model.name, "predictions": [it.as_row() for it in found]})

    @app.get("/healthz", response_model=schemas.Health, openapi_extra={"security": []})
    async def health() -> Response:
        """The model that is being served, how stale it is, and what awaits. It needs no token."""
        return reply(await run_in_threadpool(live.status))

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def prometheus_metrics() -> Response:
        """Counts and times of requests, and the figures of /healthz, as Prometheus text."""
        text = metrics.text(await run_in_threadpool(live.status))
        return Response(text, media_type=CONTENT_TYPE_LATEST)


def _add_describing_routes(app: FastAPI, live: LiveModel, source: str | None) -> None:
    scores = reports.Report(partial(reports.scores, source=source))
    tastes = reports.Report(reports.tastes)
    reading = asyncio.Lock()  # one export at a time, so that they cannot take all the threads

    @app.get("/v1/model")
    async def about_model() -> Response:
        """The model's sizes and epochs, the kind of its data, and the catalogue's columns."""
        return reply(await run_in_threadpool(facts.model_facts, live.current.model))

    @app.get("/v1/scores")
    async def model_scores() -> Response:
        """The model's scores on the test part, each beside the baseline to beat."""
        return reply(await scores.of(live.current.model))

    @app.get("/v1/tastes")
    async def model_tastes() -> Response:
        """The hidden units that tell users apart most: `rbmrec inspect`."""
        return reply(await tastes.of(live.current.model))

    @app.get("/v1/items", response_model=schemas.Items)
    async def items(query: Annotated[schemas.ItemsQuery, Query()]) -> Response:
        """What the catalogue says of some items."""
        model = live.current.model
        found = await run_in_threadpool(facts.item_facts, model.dataset, query.item)
        return reply({"model": model.name, "items": found})

    @app.get("/v1/history", response_model=schemas.History)
    async def history(query: Annotated[schemas.HistoryQuery, Query()]) -> Response:
        """A user's newest interactions, with their received events. It needs the token."""
        lists, last_event = await live.lists_for(query.user)
        events = live.events.of_user(query.user, lists.received) if last_event else []
        user = lists.model.user_id(query.user)
        news = recent(lists.rules, user, events)
        found = await run_in_threadpool(facts.history, lists.model.dataset, user, news, query.top)
        return reply({"model": lists.model.name} | found, headers={"Cache-Control": "no-store"})

    @app.post("/v1/match", response_model=schemas.Matched)
    async def match(request: Request) -> Response:
        """The body is one person's export, as for `recommend --from`. Nothing of it is kept."""
        model, content = live.current.model, await read_body(request, schemas.MAX_UPLOAD_BYTES)
        async with reading:
            return reply(await run_in_threadpool(_matched, model, bytes(content)))


def _add_writing_routes(app: FastAPI, live: LiveModel, data: str) -> None:
    forgetting = asyncio.Lock()  # each may wait for an update, and must not take all the threads

    @app.post("/v1/events", status_code=202, response_model=schemas.Accepted)
    async def receive_events(body: EventsBody) -> Response:
        """Store all or none. Their users' next lists know them, and `update` learns them."""
        await live.events.add(body.events, live.current.rules)
        return reply({"accepted": len(body.events)}, 202)

    @app.delete(USERS + "{id:path}", response_model=schemas.Forgotten)
    async def forget_user(id: str) -> Response:
        """Erase a user from the dataset, the received events and every model: `rbmrec forget`."""
        async with forgetting:
            return reply(await run_in_threadpool(forget, ForgetOptions(users=[id], data=data)))


async def _run(size: int, job: Callable[..., Any], *arguments: Any) -> Any:
    """A large job goes to a thread, so that other requests need not wait for it."""
    return job(*arguments) if size <= SMALL_JOB else await run_in_threadpool(job, *arguments)


def _neighbours(model: Recommender, query: SimilarQuery) -> dict[str, Any]:
    items = [model.item_id(it) for it in query.item]
    keywords = query.keywords(TopOptions)
    if len(items) == 1:
        found = model.similar(items[0], **keywords)
        head = {"model": model.name, "item": items[0], "title": model.title(items[0])}
        reason, rows = found.reason, [vars(it) for it in found]
    else:
        blocks = list(model.similar_many([*dict.fromkeys(items)], **keywords))
        head = {"model": model.name}
        reason, rows = blocks[0].reason, [vars(it) for block in blocks for it in block]
    return head | ({"reason": reason} if reason else {}) | {"similar": rows}


def _matched(model: Recommender, content: bytes) -> dict[str, Any]:
    from rbmrec_cli.http.uploads import matched  # which loads the readers, and Arrow

    return {"model": model.name} | matched(model.dataset, content)


async def _refused(request: Request, error: HTTPException) -> Response:
    headers = error.headers
    if error.status_code == 405:  # the router names the methods of the path's first route alone
        routes = [it for it in request.app.routes if it.matches(request.scope)[0] != Match.NONE]
        headers = {"Allow": ", ".join(sorted({name for it in routes for name in it.methods}))}
    return reply({"error": error.detail}, error.status_code, headers)


async def _failed(_: Request, error: RbmrecError) -> Response:
    return reply({"error": http_message(error)}, _STATUSES.get(type(error), 400))
