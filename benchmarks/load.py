"""A server on loopback, and a client light enough that the server is what is measured."""

import re
import selectors
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchmarks.process import BenchmarkError

_LENGTH = re.compile(rb"content-length: (\d+)")


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    def rate(self, requests: Iterator[bytes], count: int, connections: int) -> float:
        """Requests a second."""
        return self.load(requests, count, connections)[0]

    def load(
        self, requests: Iterator[bytes], count: int, connections: int
    ) -> tuple[float, list[float]]:
        """Requests a second, and the seconds of each. A connection sends its next at its reply."""
        waiting, replies, sent, seconds = iter([*islice(requests, count)]), {}, {}, []
        with ExitStack() as stack:
            selector = stack.enter_context(selectors.DefaultSelector())
            started = time.perf_counter()
            for request in islice(waiting, connections):
                line = stack.enter_context(socket.create_connection(("127.0.0.1", self.port)))
                selector.register(line, selectors.EVENT_READ, line)
                replies[line], sent[line] = b"", time.perf_counter()
                line.sendall(request)
            while replies:
                for line in (key.data for key, _ in selector.select()):
                    if not (received := line.recv(1 << 16)):
                        raise BenchmarkError("the server closed a connection")
                    replies[line] += received
                    if not _is_whole(replies[line]):
                        continue
                    seconds.append(time.perf_counter() - sent[line])
                    if request := next(waiting, None):
                        replies[line], sent[line] = b"", time.perf_counter()
                        line.sendall(request)
                    else:
                        selector.unregister(line)
                        del replies[line]
            return count / (time.perf_counter() - started), seconds

    def megabytes(self) -> float:
        """Of it and its workers, with each shared page divided among its processes. Linux alone."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        reports = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in [self.pid, *children])
        return sum(int(re.findall(r"^Pss: +(\d+)", it, re.M)[0]) for it in reports) * 1024 / 1e6


@contextmanager
def running(
    arguments: Iterable[object], environment: Mapping[str, str], workers: int = 1
) -> Iterator[Server]:
    """This interpreter with `arguments`, which start uvicorn, once every worker is ready."""
    command = [sys.executable, *map(str, arguments), "--port", "0", "--workers", str(workers)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            log, port = "", None
            while not port or log.count("startup complete") < workers:
                log += (line := process.stderr.readline())
                if not line:
                    raise BenchmarkError(f"the server did not start: {log[-600:]}")
                port = re.search(r"running on http://127\.0\.0\.1:(\d+)", log)
            yield Server(process.pid, int(port[1]))
        finally:
            process.terminate()
            process.communicate()


def request(path: str, body: str = "", *, fresh: bool = True, token: str = "") -> bytes:
    """With `fresh`, the server may not answer from its recent replies."""
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
    length = f"Content-Length: {len(body.encode())}\r\n" * bool(body)
    head += "Cache-Control: no-cache\r\n" * fresh
    head += f"Authorization: Bearer {token}\r\n" * bool(token)
    return f"{head}{length}\r\n{body}".encode()


def _is_whole(reply: bytes) -> bool:
    head, ended, body = reply.partition(b"\r\n\r\n")
    if ended and not head.startswith(b"HTTP/1.1 20"):
        raise BenchmarkError(f"a request failed: {reply[:300]!r}")
    return bool(ended) and len(body) == int(_LENGTH.findall(head)[0])
