"""The routes that describe the model, its items and a history, and the one that reads an export."""

import gzip
import io
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from rbmrec_cli import load
from rbmrec_cli.http import page, reports, schemas, scoring, uploads

TOKEN = {"Authorization": "Bearer t"}


@pytest.fixture
def http(trained, serving):
    with serving(token="t") as client:
        client.headers.update(TOKEN)
        yield client


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def test_the_model_and_its_items_follow_the_catalogue(cli, trained, serving, club, tmp_path):
    (path := tmp_path / "stock.csv").write_text("item,stock,sale\n1,4,true\n2,0,\n")
    cli("update", "--titles", path, "--listable", "stock > 0")
    with serving(model="first") as http:
        about = http.get("/v1/model").json()
        first, gone, second = http.get("/v1/items?item=1&item=gone&item=2").json()["items"]
        assert http.get("/v1/items?" + "item=1&" * 101).status_code == 422
    sizes = [about[it] for it in ("users", "items", "interactions")]
    assert sizes == [600, 120, club.ratings.size] and about["rule"] == "stock > 0"
    assert (about["scale"], about["years"]) == ({"low": 1, "high": 5}, [1950, 2009])
    assert about["columns"]["stock"] == "number" and len(about["genres"]) == 12
    assert about["epochs"] == cli.json("models", "show", "first")["epochs"]
    assert gone is None and second["columns"] == {"stock": 0}
    assert first == {
        "item": "1",
        "title": "Matrix, The (1950)",
        "genres": ["Action"],
        "year": 1950,
        "ratings": (club.ratings.indices == 0).sum(),
        "columns": {"stock": 4, "sale": True},
    }


def test_a_history_knows_events_and_erasures(http, club):
    def history(user, **query):
        return http.get("/v1/history", params={"user": user, **query}).json()

    own = club.ratings.take(np.array([4]))
    stored = [(str(item + 1), stars) for item, stars in zip(own.indices, own.values, strict=True)]
    found = history(5, top=1000)
    assert [(it["item"], it["rating"]) for it in found["history"]] == stored[::-1]
    event = {"user": 5, "item": stored[0][0], "rating": 1, "time": 1_700_000_000}
    assert http.post("/v1/events", json={"events": [event]}).status_code == 202
    newest, before = (found := history(5, top=2))["history"]
    assert (newest["item"], newest["rating"], newest["waiting"]) == (stored[0][0], 1, True)
    assert (before["item"], before["waiting"]) == (stored[-1][0], False)
    assert found["interactions"] == len(stored)  # the new rating replaces the old
    assert http.delete("/v1/users/5").is_success
    for user in (5, "nobody"):
        assert (history(user)["interactions"], history(user)["history"]) == (0, [])


def test_only_the_pages_files_are_open_and_a_history_always_needs_the_token(trained, serving):
    with serving() as http:
        refused = http.get("/v1/history?user=5")
        assert refused.status_code == 403 and "RBMREC_TOKEN" in refused.json()["error"]
        assert http.get("/", headers={"Host": "shop.example"}).status_code == 403
        assert http.get("/static/%2e%2e/page.py").status_code == 404
    with serving(token="t") as http:
        for route in page.FILES:
            policy = http.get(route).raise_for_status().headers["Content-Security-Policy"]
            assert "default-src 'none'" in policy and "unsafe" not in policy
        for route in ("model", "scores", "tastes", "items?item=1", "history?user=5", "match"):
            assert http.get(f"/v1/{route}").status_code == 401


def test_scores_and_tastes_are_the_commands(cli, http):
    assert http.get("/v1/tastes").json() == cli.json("inspect", "--units", 6)
    scores, metrics = http.get("/v1/scores").json(), cli.json("eval")["metrics"]
    rows = {it["metric"]: it for it in scores["scores"]}
    assert [rows[it]["value"] for it in ("rmse", "ndcg@10")] == [
        metrics["rmse"],
        metrics["ndcg@10"],
    ]
    assert rows["rmse"]["baseline"] and scores["reason"] is None


def test_an_updated_model_has_its_ancestors_scores_or_says_why_not(trained):
    child = load().update(pd.DataFrame({"user": ["1"], "item": ["2"], "rating": [3]}), name="child")
    finished = child.stored.summary["finished"]
    found = scoring.scores("child", finished)
    assert found["model"] == "first" and found["scores"]
    assert "replaced" in scoring.scores("child", finished - 1)["reason"]
    trained.unlink()
    found = scoring.scores("child", finished)
    assert not found["scores"] and "train" in found["reason"]


def test_slow_work_is_done_once_and_holds_no_list_up(trained, serving):
    started, finish = threading.Event(), threading.Event()

    def slow(model, source):
        started.set()
        return {"finished": finish.wait(30)}

    with (
        patch.object(reports, "scores", side_effect=slow) as scores,
        serving() as http,
        ThreadPoolExecutor() as pool,
    ):
        replies = [pool.submit(http.get, "/v1/scores") for _ in range(3)]
        assert started.wait(30) and http.get("/v1/recommend?user=5").is_success
        finish.set()
        assert [it.result().json() for it in replies] == [{"finished": True}] * 3
        assert http.get("/v1/scores").is_success and scores.call_count == 1


def test_an_export_becomes_a_history(http):
    head = "Date,Name,Year,Letterboxd URI,Rating\n"
    rows = "2024-03-01,Hamlet,1952,x,2\n2024-01-01,The Matrix,1950,y,5\n2024-02-01,Heat,1995,z,4\n"
    imdb = "Const,Your Rating,Date Rated,Title,Year\ntt1,4,2024-03-01,Hamlet,1952\n"
    imdb += "tt2,10,2024-01-01,The Matrix,1950\ntt3,8,2024-02-01,Heat,1995\n"
    archive = zipped({"ratings.csv": head + rows, "watched.csv": head, "avatar.png": b"\0"})
    for content in (head + rows, archive, imdb):
        found = http.post("/v1/match", content=content).json()
        assert found["history"] == [{"item": "1", "rating": 5}, {"item": "3", "rating": 2}]
        assert found["unmatched"] == ["Heat (1995)"]


def test_an_export_that_is_too_large_or_no_text_is_refused(http):
    most = schemas.MAX_UPLOAD_BYTES
    for content, status, cause in [
        (b"x" * (most + 1), 413, "limit"),
        (zipped({"a.csv": b"x" * most, "b.csv": b"x"}), 400, "unpacked"),
        (zipped({f"{at}.csv": "" for at in range(1001)}), 400, "1,000 files"),
        (b"1\n" * (uploads.MAX_LINES + 1), 400, "10,000 lines"),
        (zipped({"ratings.csv": gzip.compress(b"1\n")}), 400, "UTF-8"),
        (zipped({"[Content_Types].xml": ""}), 400, "UTF-8"),
        (zipped({"a.csv": "1\n"})[:40], 400, "damaged"),
        ("title\nAmélie\n".encode("cp1252"), 400, "UTF-8"),
        (b"title\nHeat\n", 400, "Nothing in the file"),
        (b"", 400, "the file"),
    ]:
        reply = http.post("/v1/match", content=content)
        assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text
