"""The routes, on loopback, through a real HTTP client."""

import asyncio
import json
import re
from unittest.mock import patch

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbmrec_cli import Recommender, load, prepare, train
from rbmrec_cli.http import lists, routing, schemas
from rbmrec_cli.http.app import create_app
from rbmrec_cli.options import declared
from rbmrec_cli.recommend.options import ListOptions

RECOMMEND_MANY = Recommender.recommend_many


@pytest.fixture
def http(trained, serving):
    with serving() as client:
        yield client


def test_the_replies_are_the_commands(cli, http, tmp_path):
    def recommend(*flags):
        return cli.json("recommend", "--unknown", "fallback", *flags)

    def get(route, **query):
        return http.get(route, params=query).json()

    def post(route, **body):
        return http.post(route, json=body).json()

    assert get("/v1/recommend", user=5) == post("/v1/recommend", user=5) == recommend("--user", 5)
    assert get("/v1/recommend") == post("/v1/recommend") == recommend("--stranger")
    assert get("/v1/recommend", user="x") == recommend("--user", "x")
    (path := tmp_path / "ids.txt").write_text("14\n26\n")
    filters = {"genre": ["Comedy", "drama"], "year": "1960-", "exclude": [14, "26"], "top": 4}
    flags = ["--genre=Comedy", "--genre=drama", "--year=1960-", "--exclude", path, "--top=4"]
    options = {"novelty": 0.3, "diversity": 0.5, "min_rating": 3, "explain": True}
    more = ["--novelty", 0.3, "--diversity", 0.5, "--min-rating", 3, "--explain"]
    assert get("/v1/recommend", user=5, **filters, **options) == recommend(
        "--user", 5, *flags, *more
    )
    history = [{"item": "1", "rating": 5}, {"item": 13}, "gone"]
    rates = ["--rate", "1=5", "--rate", 13, "--rate", "gone"]
    assert post("/v1/recommend", history=history, **filters) == recommend(*rates, *flags)
    assert post("/v1/recommend", user="5", history=history) == recommend("--user", 5, *rates)
    assert get("/v1/similar", item=2, **filters) == cli.json("similar", 2, *flags)
    for items in ([2, 7], [2, 2], [*range(1, 31)]):
        assert get("/v1/similar", item=items, **filters) == cli.json("similar", *items, *flags)
    path.write_text("user,item\n5,1\nx,1\n")
    pairs = [{"user": 5, "item": 1}, {"user": "x", "item": "1"}]
    assert post("/v1/predict", pairs=pairs) == cli.json("predict", path)
    assert post("/v1/recommend", history=["The Matrix"])["unmatched"] == ["The Matrix"]


def test_requests_that_come_together_get_the_lists_that_each_would(trained):
    model, app = load(), create_app(None, "club")
    asked = [(user, top) for user in [*range(1, 41), 1, "1.0", "x", "y"] for top in (3, 5)]

    async def together():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            queries = [f"user={user}&top={top}" for user, top in asked]
            queries += ["user=1&genre=Polka", "user=2&genre=Polka"]
            return await asyncio.gather(*(client.get(f"/v1/recommend?{it}") for it in queries))

    with patch.object(Recommender, "recommend_many", autospec=True) as many:
        many.side_effect = RECOMMEND_MANY
        *replies, bad, worse = asyncio.run(together())
    assert many.call_count < 10 and bad.status_code == worse.status_code == 400
    for (user, top), reply in zip(asked, replies, strict=True):
        alone = model.recommend(user, top=top, unknown="fallback")
        assert reply.json()["recommendations"] == [it.as_row(basis=True) for it in alone]


def test_recent_replies_are_reused_within_their_limit(http, monkeypatch):
    def lists_made(*users, **options):
        with patch.object(Recommender, "recommend_many", autospec=True) as many:
            many.side_effect = RECOMMEND_MANY
            for user in users:
                reply = http.get(f"/v1/recommend?user={user}", **options).json()
                assert reply["recommendations"][0]["user"] == str(user)
        return many.call_count

    monkeypatch.setattr(lists, "_CACHE_BYTES", 5000)  # two lists
    assert lists_made(1, 2, 1, 2, 1) == 2
    assert lists_made(3, 1) == 1 and lists_made(2) == 1
    assert lists_made(2, 2, headers={"Cache-Control": "no-cache"}) == 2


def test_bad_input_gets_its_cause(http):
    big = b" " * (routing.MAX_BODY_BYTES + 1)
    for method, route, content, status, cause in [
        ("GET", "/v1/recommend?top=0", None, 422, "top"),
        ("GET", "/v1/recommend?top=1001", None, 422, "1000"),
        ("GET", "/v1/recommend?top=51&explain=true", None, 422, "top: explain needs"),
        ("GET", "/v1/recommend?model=other", None, 422, "model: there is no such field"),
        ("GET", "/v1/recommend?genre=Polka", None, 400, "Western"),
        ("GET", "/v1/recommend?year=soon", None, 400, "1990-1999"),
        ("GET", f"/v1/recommend?only={__file__}", None, 400, "catalogue"),
        ("GET", "/v1/recommend?novelty=nan", None, 422, "novelty"),
        ("GET", "/v1/recommend?user=1&user=2", None, 422, "user: it takes one value"),
        ("GET", "/v1/similar?item=1&item=gone", None, 404, "no item"),
        ("GET", "/v1/similar?" + "item=1&" * 101, None, 422, "100"),
        ("GET", "/v1/similar", None, 422, "item"),
        ("GET", "/v1/similar?item=The Matrix", None, 404, "no item"),
        ("GET", "/v1/similar?item=%00%ff", None, 404, "no item"),
        ("GET", "/v2", None, 404, "Not Found"),
        ("PUT", "/v1/predict", None, 405, "Not Allowed"),
        ("POST", "/v1/recommend?top=3", "{}", 422, "body"),
        ("POST", "/v1/recommend", "{", 422, "JSON"),
        ("POST", "/v1/recommend", b"\xff", 422, "JSON"),
        ("POST", "/v1/recommend", "[" * 10_000, 422, "JSON"),
        ("POST", "/v1/recommend", '{"user": "\\ud800"}', 422, "JSON"),
        ("POST", "/v1/recommend", '{"user": ["1"]}', 422, "user: an id is"),
        ("POST", "/v1/recommend", '{"history": [{"item": 1, "rating": NaN}]}', 422, "0.rating"),
        ("POST", "/v1/recommend", '{"history": [{"item": 1, "rating": 9}]}', 400, "1 to 5"),
        ("POST", "/v1/recommend", json.dumps({"history": [1] * 5001}), 422, "5000"),
        ("POST", "/v1/recommend", big, 413, "limit"),
        ("POST", "/v1/recommend", iter([big]), 413, "limit"),
        ("POST", "/v1/recommend", '{"history": [{"item": 1, "rating": true}]}', 422, "0.rating"),
        ("POST", "/v1/recommend", '{"top": true}', 422, "top: true and false"),
        ("POST", "/v1/predict", '{"pairs": [{"user": 1}]}', 422, "pairs.0.item"),
    ]:
        reply = http.request(method, route, content=content)
        assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text


def test_errors_name_fields_and_not_flags(serving, tmp_path):
    rows = "".join(f"{user},{(user * step) % 17}\n" for user in range(40) for step in range(1, 7))
    (path := tmp_path / "clicks.csv").write_text("user,item\n" + rows)
    train(prepare(path, name="clicks"), hidden=4, epochs=1, name="clicks")
    with serving(data="clicks") as http:
        for query, named in {
            "genre=Drama": "Leave out `genre`",
            "not_genre=Drama": "Leave out `not_genre`",
            "year=1990": "Leave out `year`",
            "year=soon": "`year` takes",
            "new_items=1": "Leave out `new_items`",
            "min_rating=3": "Leave out `min_rating`",
            "only=gone": "Nothing in `only`",
            "exclude=1,2": "repeat `exclude`",
        }.items():
            for route in ("/v1/recommend?user=1&", "/v1/recommend?", "/v1/similar?item=1&"):
                error = http.get(route + query).json()["error"]
                assert named in error and "--" not in error, error
        assert "--" not in http.post("/v1/predict", json={"pairs": []}).json()["error"]
        assert "'--genre'" in http.get("/v1/recommend?only=--genre").json()["error"]


SCALARS = (
    st.none() | st.booleans() | st.integers(-1, 130) | st.floats() | st.text("1é\0 -", max_size=4)
)
ENTRIES = st.fixed_dictionaries({"item": SCALARS}, optional={"rating": SCALARS})
FIELDS = st.sampled_from(list(schemas.RecommendBody.model_fields))


@given(st.dictionaries(FIELDS, SCALARS | st.lists(SCALARS | ENTRIES, max_size=3), max_size=2))
def test_no_body_makes_the_server_fail(http, body):
    reply = http.post("/v1/recommend", content=json.dumps(body))
    assert ("recommendations" if reply.is_success else "error") in reply.json()
    assert reply.status_code < 500


def test_a_token_guards_every_route_but_health(trained, serving):
    with serving(token="sécret") as http:
        assert http.get("/healthz").json()["model"] == "first"
        for route in ("/v1/recommend", "/metrics", "/openapi.json"):
            for header in ("", "Bearer", "Bearer secret", "Basic sécret", "sécret"):
                assert (
                    http.get(route, headers={"Authorization": header.encode()}).status_code == 401
                )
            assert http.get(route, headers={"Authorization": "bearer sécret".encode()}).is_success
        assert http.post("/v1/predict").headers["WWW-Authenticate"] == "Bearer"
        schema = http.get("/openapi.json", headers={"Authorization": "Bearer sécret".encode()})
        assert schema.json()["security"] == [{"token": []}]
        assert schema.json()["paths"]["/healthz"]["get"]["security"] == []
        replies = schema.json()["paths"]["/metrics"]["get"]["responses"].values()
        assert [[*it["content"]] for it in replies] == [["text/plain"], ["application/json"]]


def test_without_a_token_only_loopback_names_are_answered(trained, serving):
    """Each request goes to 127.0.0.1. Only its Host header differs."""
    own = ["localhost", "LOCALHOST:8000", "localhost.", "127.0.0.1:1", "127.0.0.2", "[::1]:8000"]
    foreign = ["shop.example", "localhost.example", "127.0.0.1.example:80", "0.0.0.0", "[::]", ""]
    foreign += ["localhost:80@shop.example", "shop.example:localhost", "192.0.2.1"]
    with serving() as http:
        for host in own:
            assert http.get("/v1/recommend?user=5", headers={"Host": host}).is_success, host
        for host in foreign:
            for route in ("/v1/recommend?user=5", "/healthz", "/metrics", "/openapi.json"):
                reply = http.get(route, headers={"Host": host})
                assert reply.status_code == 403 and "RBMREC_TOKEN" in reply.json()["error"], host
            assert http.post("/v1/predict", headers={"Host": host}).status_code == 403
    with serving(token="t") as http:
        headers = {"Host": "shop.example", "Authorization": "Bearer t"}
        assert http.get("/v1/recommend?user=5", headers=headers).is_success


def test_head_allow_and_no_redirects(http):
    for route in ("/healthz", "/v1/recommend?user=5", "/v1/similar?item=2", "/openapi.json"):
        head, whole = http.head(route), http.get(route).content
        assert (head.status_code, head.content) == (200, b"")
        slack = 4 * (route == "/healthz")  # the digits of the model's age
        assert abs(int(head.headers["Content-Length"]) - len(whole)) <= slack
    for route, allowed in [
        ("/v1/recommend", "GET, HEAD, POST"),
        ("/v1/predict", "POST"),
        ("/metrics", "GET, HEAD"),
    ]:
        reply = http.put(route)
        assert (reply.status_code, reply.headers["Allow"]) == (405, allowed)
    reply = http.get("/v1/recommend/", headers={"X-Forwarded-Proto": "https"})
    assert reply.status_code == 404 and "Location" not in reply.headers


def test_the_metrics_and_the_schema(http):
    for route in ("/v1/recommend", "/v1/recommend?user=1", "/v1/recommend?top=0", "/x", "/y"):
        http.get(route)
    assert {
        'rbmrec_requests_total{route="/v1/recommend",status="200"} 2.0',
        'rbmrec_requests_total{route="other",status="404"} 2.0',
        'rbmrec_request_seconds_count{route="/v1/recommend"} 3.0',
        'rbmrec_lists_total{basis="popular"} 1.0',
    } <= {*http.get("/metrics").text.splitlines()}
    schema = http.get("/openapi.json")
    used = set(re.findall(r"#/components/schemas/(\w+)", schema.text))
    assert {"RecommendBody", "Interaction"} <= used <= {*schema.json()["components"]["schemas"]}
    methods = schema.json()["paths"]["/v1/recommend"]
    fields = {it["name"]: it["schema"] for it in methods["get"]["parameters"]}
    assert {*methods} == {"get", "post"} and {"user", "genre", "min_rating"} <= {*fields}
    assert [fields["top"][it] for it in ("minimum", "default", "maximum")] == [1, 10, 1000]
    assert fields["novelty"]["description"] == declared(ListOptions)["novelty"].help
    body = schema.json()["components"]["schemas"]["Pair"]["properties"]
    assert body["user"]["anyOf"] == [{"type": "string"}, {"type": "number"}]


def test_ids_joined_by_commas_are_refused_and_not_ignored(http):
    for field in ("only", "exclude"):
        refused = http.get(f"/v1/recommend?user=1&{field}=7,gone")
        assert refused.status_code == 400 and "lists several" in refused.json()["error"]
    assert http.get("/v1/recommend?user=1&exclude=long,gone").status_code == 200
