"""Following the default model, and sharing one among workers."""

import errno
import logging
import shutil
import time
from unittest.mock import patch

import pytest

from rbmrec_cli import Recommender, load
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.http import live_model
from rbmrec_cli.http.live_model import LiveModel, shared_model
from rbmrec_cli.http.middleware import Metrics
from rbmrec_cli.store.home import Home

SOUND = {"status": "ok", "behind": False, "reason": None}


@pytest.fixture
def chosen(trained, caplog):
    """A stand-in for the registry's choice, which a test sets by its `return_value`."""
    caplog.set_level(logging.WARNING, "uvicorn.error")
    logging.getLogger("uvicorn.error").addHandler(caplog.handler)
    with (
        patch.object(logging.getLogger("uvicorn.error"), "propagate", False),
        patch.object(Home, "model_to_serve", return_value=("first", None)) as choice,
    ):
        yield choice
    logging.getLogger("uvicorn.error").removeHandler(caplog.handler)


@pytest.fixture(params=["alone", "shared"])
def live(request, chosen, tmp_path):
    return LiveModel(None, "club", tmp_path / "x" if request.param == "shared" else None, Metrics())


def copy(path, name):
    return shutil.copy(path, path.with_stem(name))


def test_no_request_fails_as_the_default_changes(cli, trained, serving, monkeypatch, tmp_path):
    monkeypatch.setattr(live_model, "_POLL_SECONDS", 0.02)

    def await_state(model, user, basis, behind=False):
        deadline = time.monotonic() + 30
        while True:
            reply = http.get(f"/v1/recommend?user={user}").raise_for_status().json()
            health = http.get("/healthz").raise_for_status().json()
            state = reply["model"], reply["recommendations"][0]["basis"], health["behind"]
            if state == (model, basis, behind) and health["status"] == "ok":
                return health["reason"]
            assert time.monotonic() < deadline, (state, health)
            time.sleep(0.01)

    def update(user, *flags):
        (path := tmp_path / "new.csv").write_text(f"user,item,rating\n{user},1,5\n5,2,4\n")
        cli("update", path, "--name", "second", *flags)

    with serving() as http, serving("first") as pinned:
        await_state("first", "ann", "popular")
        update("ann")
        await_state("second", "ann", "history")
        cli("update", "--undo")
        await_state("first", "ann", "popular")
        update("ann", "--force")
        await_state("second", "bob", "popular")
        update("bob", "--force")  # another model of the same name
        await_state("second", "bob", "history")
        cli("train", "--preset", "binary", "--epochs", 1, "--name", "classic")
        assert "models use classic" in await_state("second", "bob", "history", behind=True)
        cli("models", "use", "classic")
        await_state("classic", "nobody", "popular")
        cli("models", "rm", "classic")  # the served file
        await_state("second", "bob", "history")
        trained.unlink()
        assert pinned.get("/v1/recommend?user=5").json()["model"] == "first"
        assert pinned.get("/healthz").json().items() > (SOUND | {"model": "first"}).items()


def test_a_failed_swap_is_tried_again(live, chosen, trained, caplog):
    copy(trained, "second")
    chosen.return_value = "second", None
    full = OSError(errno.ENOSPC, "No space left on device", "/a/private/path")
    with patch.object(LiveModel, "_load", side_effect=full) as loading:
        for _ in range(200):
            live.refresh()
    assert 3 < loading.call_count < 12 and caplog.text.count("No space left") == 1
    health = live.health()
    assert (health["status"], health["model"], health["behind"]) == ("degraded", "first", True)
    assert "private" not in health["reason"]
    for _ in range(live_model._MOST_POLLS_SKIPPED + 1):
        live.refresh()
    assert live.health() == SOUND | {"model": "second"}


def test_damage_leaves_the_old_model_serving(live, chosen, trained, caplog):
    sound, expected = trained.read_bytes(), load().recommend(5)
    middle = len(sound) // 2
    altered = sound[:middle] + b"altered" + sound[middle + 7 :]
    for name, content in [("cut", sound[:1000]), ("altered", altered), ("first", b"")]:
        trained.with_stem(name).write_bytes(content)
        chosen.return_value = name, None
        live.refresh()
        assert f"{name}.safetensors is damaged" in caplog.text
        assert live.health()["status"] == "degraded" and live.current.model.recommend(5) == expected
    trained.unlink()
    live.refresh()
    chosen.side_effect = RbmrecError("There is no model\nof club yet.")
    live.refresh()
    assert "no model\\nof club" in caplog.text and live.current.model.recommend(5) == expected
    trained.write_bytes(sound)
    chosen.side_effect = None
    live.refresh()
    assert live.health() == SOUND | {"model": "first"}


def test_a_default_that_is_passed_over_is_explained_once(live, chosen, caplog):
    served, reason = live.current, "The default, classic, is a textbook preset."
    chosen.return_value = "first", reason
    for _ in range(3):
        live.refresh()
    assert live.health() == {"status": "ok", "model": "first", "behind": True, "reason": reason}
    assert caplog.text.count(reason) == 1 and live.current is served
    chosen.return_value = "first", None
    live.refresh()
    assert live.health() == SOUND | {"model": "first"}


def test_workers_map_one_copy_that_outlasts_the_file(trained, tmp_path):
    expected = load().recommend(5)
    workers = [shared_model(trained, tmp_path / "shared") for _ in range(2)]
    (mapped,) = tmp_path.glob("shared/*/*")
    for stored in workers:
        assert stored.dataset.ratings.indices.base.filename == mapped
    second = copy(trained, "second")
    trained.write_bytes(b"written over")
    assert shared_model(second, tmp_path / "shared").name == "second"
    assert [it.name for it in tmp_path.glob("shared/*/*")] == [second.name]
    assert Recommender(workers[0]).recommend(5) == expected


@pytest.mark.parametrize("model", [None, "first"])
def test_a_new_worker_serves_the_others_copy_if_the_file_is_gone(chosen, trained, tmp_path, model):
    expected = LiveModel(model, "club", tmp_path / "x", Metrics()).current.model.recommend(5)
    trained.unlink()
    late = LiveModel(model, "club", tmp_path / "x", Metrics())
    assert (late.current.model.name, late.current.model.recommend(5)) == ("first", expected)
    with pytest.raises(RbmrecError, match="no model named 'first'"):
        LiveModel(model, "club", tmp_path / "empty", Metrics())
