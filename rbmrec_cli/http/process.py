"""Running the app under uvicorn, in this process or in several workers."""

import ipaddress
import json
import os
import signal
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits

from rbmrec_cli.errors import Note, RbmrecError

_SETTINGS = "_RBMREC_SERVED"  # how a worker, which starts afresh, learns what to serve
_GRACE_SECONDS = 30  # for the requests in progress at SIGTERM


def serve(
    model: str | None, data: str, *, host: str, port: int, workers: int, quiet: bool, warn: Note
) -> None:
    """Serve until SIGTERM or Ctrl-C. `model` and `data` are as for `create_app`."""
    if not _check_address(host, port).is_loopback and not _token():
        warn(
            f"Warning: anyone who can reach {host} can read every user's list. "
            "Set RBMREC_TOKEN to require a token."
        )
    _run(model, data, host, port, workers, quiet)


def _run(model: str | None, data: str, host: str, port: int, workers: int, quiet: bool) -> None:
    # uvicorn raises the signal again once the requests have finished, and ends well on this one.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        shared = None
        if workers > 1:
            shared = stack.enter_context(tempfile.TemporaryDirectory(prefix="rbmrec-serve-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
        os.environ[_SETTINGS] = json.dumps([model, data, shared])
        try:
            uvicorn.run(
                f"{__name__}:{worker_app.__name__}",
                factory=True,
                host=host,
                port=port,
                workers=workers,
                ws="none",
                access_log=False,  # a query holds users' ids
                proxy_headers=False,
                log_level="warning" if quiet else "info",
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
        except SystemExit as error:
            raise RbmrecError("The server did not start. The lines above say why.") from error


def worker_app() -> FastAPI:
    from rbmrec_cli.http.app import create_app

    threadpool_limits(1)  # one list is too small to share out, and the workers share the cores
    model, data, shared = json.loads(os.environ[_SETTINGS])
    return create_app(model, data, _token(), Path(shared) if shared else None)


def _token() -> str:
    return os.environ.get("RBMREC_TOKEN", "").strip()


def _check_address(host: str, port: int) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """The address that `host` stands for, if it can be listened on."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as trial:
            return ipaddress.ip_address(trial.getsockname()[0])
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise RbmrecError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from error
