"""Running the app under uvicorn, in this process or in several workers."""

import asyncio
import gc
import json
import logging
import multiprocessing
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from filelock import FileLock
from threadpoolctl import threadpool_limits
from uvicorn.config import STARTUP_FAILURE
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from rbmrec_cli.errors import Note, RbmrecError, file_fault
from rbmrec_cli.files import Places, check_writable
from rbmrec_cli.http.app import create_app
from rbmrec_cli.http.middleware import is_loopback
from rbmrec_cli.jobs.models import open_model
from rbmrec_cli.jobs.options import ModelChoice
from rbmrec_cli.store.home import Home

_SETTINGS = "_RBMREC_SERVED"  # how a worker, which starts afresh, learns what to serve
_GRACE_SECONDS = 30  # for the requests in progress at SIGTERM
_REQUEST_SECONDS = 15  # for a request to arrive whole
_PREFIX = "rbmrec-serve-"


def resolve(choice: ModelChoice, note: Note) -> tuple[str | None, str]:
    """Return the `model` and `data` for `serve`. A wrong name fails here, before it listens."""
    if choice.model is None:
        home = Home()
        data = str(choice.data or home.datasets.default())
        note(f"Model: {home.model_to_serve(data)[0]}, of {data}")
        return None, data
    stored = open_model(choice, note, lazy=True)
    return stored.name if choice.model == "best" else str(choice.model), stored.dataset.name


def serve(
    model: str | None, data: str, *, host: str, port: int, workers: int, note: Note | None
) -> None:
    """Serve until SIGTERM or Ctrl-C. `model` and `data` are as for `create_app`.

    `note` is told the page's address. Without it, only warnings are logged.
    """
    if not _token() and not is_loopback(host):
        raise RbmrecError(
            f"On {host or 'every address'}, anyone in reach could read every user's history. "
            "Set RBMREC_TOKEN to a secret that clients must send, or leave out --host."
        )
    _check_address(host, port)
    _clear_abandoned()
    # uvicorn raises the signal again once the requests have finished, and ends well on this one.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run = partial(
        uvicorn.run,
        host=host,
        port=port,
        workers=workers,
        http=TimedProtocol,
        ws="none",
        access_log=False,  # a query holds users' ids
        proxy_headers=False,
        log_level="info" if note else "warning",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    logging.getLogger("uvicorn.error").filters = [partial(_tell_address, note)] if note else []
    try:
        if workers == 1:
            run(partial(_app, model, data), factory=True)
            return
        with _shared_folder() as shared:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(shared)
            os.environ[_SETTINGS] = json.dumps([model, data, str(shared), workers])
            run(f"{__name__}:{worker_app.__name__}", factory=True)
            if (failure := shared / "failure").exists():
                cause = failure.read_text("utf-8") or "The lines above say why."
                raise RbmrecError(f"A worker did not start. {cause}")
    except SystemExit as error:
        raise RbmrecError("The server did not start. The lines above say why.") from error


def _tell_address(note: Note, record: logging.LogRecord) -> bool:
    """uvicorn's log alone says when it listens, and which port it took for 0."""
    if found := re.match(r"Uvicorn running on (\S+)", record.getMessage()):
        address = re.sub(r"//(0\.0\.0\.0|\[::\])?:", "//localhost:", found[1])
        note(f"Open the page at {address}/")
    return True


def worker_app() -> FastAPI:
    """The app of one of several workers. If it cannot be made, the whole server ends."""
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    model, data, folder, workers = json.loads(os.environ[_SETTINGS])
    shared = Path(folder)
    try:
        shared.mkdir(0o700, exist_ok=True)
        (starting := shared / f"starting-{os.getpid()}").touch()
        if len([*shared.glob("starting-*")]) > 2 * workers:
            raise RbmrecError("Workers were killed while loading the model. Check the free memory.")
        app = _app(model, data, shared)
        starting.unlink()
    except Exception as error:
        cause = file_fault(error) if isinstance(error, OSError) else str(error) or repr(error)
        logging.getLogger("uvicorn.error").error("%s", cause)
        with suppress(OSError):  # on a full disk, the file is left empty
            (shared / "failure").write_text(cause, "utf-8", "replace")
        sys.exit(STARTUP_FAILURE)  # on any other code, uvicorn starts another worker
    return app


def _app(model: str | None, data: str, shared: Path | None = None) -> FastAPI:
    threadpool_limits(1)  # one list is too small to share out, and the workers share the cores
    gc.freeze()  # else each full collection walks every module, while all requests wait
    return create_app(model, data, _token(), shared)


def _end_with_supervisor() -> None:
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        signal.raise_signal(signal.SIGTERM)


def _token() -> str:
    return os.environ.get("RBMREC_TOKEN", "").strip()


def _check_address(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise RbmrecError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from error


@contextmanager
def _shared_folder() -> Iterator[Path]:
    """For the workers' counters and their copy of the model. It is locked while it is in use."""
    root, temporary = _roots()
    try:
        check_writable(root, create=True)
    except RbmrecError:
        root = temporary
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, dir=root, ignore_cleanup_errors=True) as name,
        FileLock(Path(name, "lock")),
    ):
        Path(name, "claimed").touch()
        yield Path(name)


def _clear_abandoned() -> None:
    """Delete the folders of servers that were killed."""
    for root in _roots():
        for folder in (it.parent for it in root.glob(f"{_PREFIX}*/claimed")):
            with suppress(OSError):  # which a lock that is held raises
                with FileLock(folder / "lock", timeout=0):
                    pass
                shutil.rmtree(folder)


def _roots() -> tuple[Path, Path]:
    """The second is for a read-only home alone, since systems clean TMPDIR as a server runs."""
    return Places.default().data / "servers", Path(tempfile.gettempdir())


class TimedProtocol(AutoHTTPProtocol):  # type: ignore[valid-type, misc]
    """Closes a connection whose request stops halfway. uvicorn times out only idle ones."""

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._timer = self.loop.call_later(_REQUEST_SECONDS, self._time_out)

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._timer = self.loop.call_later(_REQUEST_SECONDS, self._time_out)
        super().on_response_complete()

    def connection_lost(self, error: Any) -> None:
        self._timer.cancel()
        super().connection_lost(error)

    def _time_out(self) -> None:
        request = self.cycle
        if request is None or request.more_body or request.response_complete:
            self.transport.close()  # else the request is whole, and it is the reply that is slow
