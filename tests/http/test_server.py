"""`rbmrec serve` as a process: starting, stopping and its connections. All on loopback."""

import asyncio
import json
import os
import re
import shutil
import signal
import socket
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import httpx
import pytest
import uvicorn

from rbmrec_cli.cli import command
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.http import server

posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals")


class Running:
    def __init__(self, process):
        self.process, self.log = process, ""

    def await_line(self, text, count=1):
        while self.log.count(text) < count:
            self.log += (line := self.process.stderr.readline())
            assert line, self.log

    def client(self):
        url = re.search(r"Open the page at (http://127\.0\.0\.1:\d+)/", self.log)[1]
        return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)

    def end(self):
        """The exit code, once every process that holds the pipes has ended."""
        self.log += "".join(self.process.communicate(timeout=60))
        return self.process.returncode


@pytest.fixture
def start(trained, spawn):
    @contextmanager
    def running(workers, *, ready=True):
        process = spawn("serve", "--port", 0, "--workers", workers, start_new_session=True)
        try:
            started = Running(process)
            if ready:
                started.await_line("Uvicorn running on")
                started.await_line("startup complete", workers)
            yield started
        finally:
            if not process.stderr.closed:
                os.killpg(process.pid, signal.SIGKILL)

    return running


@posix
@pytest.mark.parametrize("workers", [1, 2])
def test_it_counts_on_and_lets_a_request_finish(start, monkeypatch, tmp_path, home, workers):
    monkeypatch.setenv("RBMREC_TOKEN", token := "a-token-to-keep")
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path / "tmp"))
    headers = {"Authorization": f"Bearer {token}"}
    temporary.mkdir()

    def interrupted_body():
        yield b'{"user":'
        assert other.get("/healthz").is_success
        running.process.send_signal(signal.SIGTERM)
        running.await_line("Waiting for connections to close")
        yield b"5}"

    with start(workers) as running, running.client() as http, running.client() as other:
        for _ in range(5):
            assert other.get("/metrics", headers={"Connection": "close"}).status_code == 401
            shutil.rmtree(temporary, ignore_errors=True)
        assert 'route="/metrics",status="401"} 5.0' in http.get("/metrics", headers=headers).text
        reply = http.post("/v1/recommend", content=interrupted_body(), headers=headers)
        assert len(reply.json()["recommendations"]) == 10
        assert running.end() == 0 and token not in running.log
    assert not [*home.glob("servers/*")]


@posix
def test_workers_end_with_their_supervisor_and_the_next_start_clears_up(cli, start, home):
    def start_another():
        with patch.object(uvicorn, "run"), patch.object(signal, "signal"):
            cli("serve", "--port", 0)

    with start(2) as running, running.client() as http:
        start_another()
        (copy,) = home.glob("servers/*/*/first.safetensors")
        running.process.kill()
        running.end()
        with socket.create_server(("127.0.0.1", http.base_url.port)):
            assert copy.exists()
    start_another()
    assert not [*home.glob("servers/*")]


@posix
def test_workers_that_cannot_load_the_model_end_the_server(start, trained):
    content = bytearray(trained.read_bytes())
    content[len(content) // 2] ^= 0xFF
    trained.write_bytes(content)
    with start(2, ready=False) as running:
        assert running.end() == 1
    assert re.search(r"A worker did not start\..*is\s+damaged", running.log, re.S), running.log
    assert "Traceback" not in running.log


def test_the_demo_is_served_from_a_home_that_ends_with_it(cli, home, serving, small_demo):
    def run(*_, **__):
        homes.append(os.environ["RBMREC_HOME"])
        with serving("demo", data="synthetic") as http:
            assert http.get("/v1/search?text=sheriff").json()["items"][0]["genres"] == ["Western"]

    homes = []
    with patch.object(uvicorn, "run", run), patch.object(signal, "signal"):
        cli("serve", "--demo", "--port", 0)
    assert not home.exists() and not Path(homes[0]).exists()
    assert "--data" in cli.error("serve", "--demo", "--data", "club", code=2)


def test_workers_that_are_killed_as_they_load_are_not_replaced_for_ever(monkeypatch, tmp_path):
    monkeypatch.setenv(server._SETTINGS, json.dumps([None, "club", str(tmp_path), 2]))
    for number in range(4):
        (tmp_path / f"starting-{number}").touch()
    with pytest.raises(SystemExit) as ended:
        server.worker_app()
    assert ended.value.code == server.STARTUP_FAILURE
    assert "memory" in (tmp_path / "failure").read_text()


def test_a_read_only_home_can_have_workers(monkeypatch, tmp_path):
    monkeypatch.setattr(server.tempfile, "tempdir", str(tmp_path))
    with (
        patch.object(server, "check_writable", side_effect=RbmrecError("Read-only.")),
        server._shared_folder() as folder,
    ):
        assert folder.parent == tmp_path


def test_what_stops_it_from_starting(cli, trained, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Choose another --host or --port" in cli.error("serve", "--port", port)
    assert "rbmrec models" in cli.error("serve", "--model", "nope")
    assert "no dataset" in cli.error("serve", "--data", "nope")
    monkeypatch.setattr(command.importlib.util, "find_spec", lambda _: None)
    assert "`serve` extra" in cli.error("serve")


def test_a_wider_address_needs_a_token(cli, trained, monkeypatch):
    monkeypatch.delenv("RBMREC_TOKEN", raising=False)
    with (  # so that nothing listens, whatever the check does
        patch.object(server, "_check_address") as trial,
        patch.object(uvicorn, "run") as run,
        patch.object(signal, "signal"),
    ):
        for host in ("0.0.0.0", "::", "", "0", "192.0.2.1", "shop.example", "localhost.example"):
            assert "Set RBMREC_TOKEN" in cli.error("serve", "--host", host, "--quiet")
        monkeypatch.setenv("RBMREC_TOKEN", " ")
        assert "Set RBMREC_TOKEN" in cli.error("serve", "--host", "0.0.0.0")
        assert trial.call_count == run.call_count == 0
        for host in ("localhost", "::1", "127.0.0.2"):
            cli("serve", "--host", host)
        monkeypatch.setenv("RBMREC_TOKEN", "x")
        cli("serve", "--host", "0.0.0.0")
        assert run.call_count == 4 and run.call_args.kwargs["http"] is server.TimedProtocol


def test_a_half_sent_request_times_out_and_a_slow_reply_does_not(monkeypatch):
    monkeypatch.setattr(server, "_REQUEST_SECONDS", 0.5)

    async def app(scope, receive, send):
        while scope["path"] != "/refuses" and (await receive()).get("more_body"):
            pass
        await asyncio.sleep(1 if scope["path"] == "/slow" else 0)
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    whole = b"GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n"
    half_body = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
    replies = {
        b"": 0,
        (whole % b"/")[:20]: 0,
        half_body % b"/": 0,
        half_body % b"/refuses": 1,
        whole % b"/" + (whole % b"/")[:20]: 1,
        whole % b"/slow": 1,
    }
    options = {"lifespan": "off", "timeout_keep_alive": 600, "log_config": None}
    running = uvicorn.Server(uvicorn.Config(app, http=server.TimedProtocol, **options))
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        lines = {
            sent: stack.enter_context(socket.create_connection(listener.getsockname(), 30))
            for sent in replies
        }
        for sent, line in lines.items():
            line.sendall(sent)
        (thread := threading.Thread(target=running.run, args=[[listener]])).start()
        stack.callback(thread.join)
        stack.callback(setattr, running, "should_exit", True)
        for sent, line in lines.items():
            with line.makefile("rb") as received:  # it reads until the server closes
                assert received.read().count(b" 204 ") == replies[sent], sent
