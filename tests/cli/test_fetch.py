import hashlib
import io
import os
import socket
import ssl
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, TCPServer

import pytest

import rbmrec_cli
from rbmrec_cli.readers import download


def archive(users):
    file = io.BytesIO()
    rows = [f"{u}::{i}::{1 + (u + i) % 5}::{10**9 + i}\n" for u in range(users) for i in range(10)]
    with zipfile.ZipFile(file, "w") as packed:
        packed.writestr("ml-1m/ratings.dat", "".join(rows))
        packed.writestr("ml-1m/movies.dat", "".join(f"{i}::Film {i}::War\n" for i in range(10)))
    return file.getvalue()


def checksum(content):
    return hashlib.sha256(content).hexdigest()


GOOD = archive(10)


class Host(BaseHTTPRequestHandler):
    """Answers with each of the server's `faults` in turn, and then with the archive."""

    def do_GET(self):
        self.server.asked.append(self.path)
        fault = self.server.faults.pop(0) if self.server.faults else None
        if isinstance(fault, int):
            self.send_error(fault)
            return
        self.send_response(200)
        self.send_header("Content-Length", "plenty" if fault == "no length" else str(len(GOOD)))
        self.end_headers()
        self.wfile.write({"cut": GOOD[:100], "corrupt": GOOD[::-1]}.get(fault, GOOD))

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A loopback server that stands in for both hosts, and whose archive is the pinned one."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.faults, server.asked = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        hosts = [f"{server.url}/{host}/{{name}}.zip" for host in ("first", "mirror")]
        monkeypatch.setattr(download, "HOSTS", hosts)
        monkeypatch.setattr(download, "PAUSES", (0, 0))
        monkeypatch.setitem(download.ARCHIVES, "ml-1m", download.Archive("", 0, checksum(GOOD)))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield server
        server.shutdown()


def kept(home):
    return sorted(path.name for path in home.glob("*/*") if path.suffix != ".lock")


ONE_COPY = ["default.txt", "ml-1m.safetensors", "ml-1m.zip"]


def test_fetch_prepares_the_set_and_states_the_terms(cli, home):
    result = cli("fetch", "ml-1m")
    assert "90 train, 5 validation, 5 test" in result.stdout
    assert download.TERMS in result.stderr
    assert kept(home) == ONE_COPY


def test_without_a_name_the_sets_are_listed(cli):
    cli("fetch", "ml-1m")
    sets = cli.json("fetch")["sets"]
    assert len(sets) == 7
    assert [found["name"] for found in sets if found["fetched"]] == ["ml-1m"]


def test_a_second_run_only_makes_the_set_the_default(cli, home, server):
    first = cli.json("fetch", "ml-1m")
    cli("prepare", "ml-1m", "--split", "latest", "--name", "other")
    before = (home / "datasets/ml-1m.safetensors").stat()
    assert cli.json("fetch", "ml-1m") == first
    assert (home / "datasets/ml-1m.safetensors").stat().st_ino == before.st_ino
    assert cli.json("datasets", "show")["data"] == "ml-1m"
    assert len(server.asked) == 1


@pytest.mark.parametrize(
    ("faults", "hosts"),
    [
        ([503, "cut"], ["first"] * 3),
        ([500] * 3, ["first"] * 3 + ["mirror"]),
        (["no length"], ["first"]),
        ([404], ["first", "mirror"]),
        (["corrupt"], ["first", "mirror"]),
    ],
)
def test_retries_and_then_the_mirror(cli, server, faults, hosts):
    server.faults += faults
    assert cli.json("fetch", "ml-1m")["ratings"] == 100
    assert server.asked == [f"/{host}/ml-1m.zip" for host in hosts]


@pytest.mark.parametrize(
    ("fault", "cause"), [("cut", "cut the transfer"), ("corrupt", "checksum"), (403, "403")]
)
def test_a_failed_download_leaves_nothing(cli, home, server, fault, cause):
    server.faults += [fault] * 6
    error = cli.error("fetch", "ml-1m").partition("Error:")[2]
    assert cause in error
    assert "rbmrec fetch ml-1m --from FILE" in error
    assert kept(home) == []


def test_a_refused_connection_leaves_nothing(cli, home):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        error = cli.error("fetch", "ml-1m", "--from", f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert "could not be reached" in error
    assert "--from FILE" in error
    assert kept(home) == []


def test_a_dropped_handshake_is_tried_again_and_a_bad_certificate_is_not(cli, monkeypatch):
    class Dropper(BaseRequestHandler):
        def handle(self):
            self.request.recv(1 << 16)

    def distrust(*args, **options):
        raise ssl.SSLCertVerificationError(1, "certificate verify failed: self-signed")

    with TCPServer(("127.0.0.1", 0), Dropper) as host:
        threading.Thread(target=host.serve_forever, args=[0.005], daemon=True).start()
        flags = ("fetch", "ml-1m", "--from", f"https://127.0.0.1:{host.server_address[1]}")
        dropped = cli.error(*flags)
        monkeypatch.setattr(ssl.SSLSocket, "do_handshake", distrust)
        distrusted = cli.error(*flags)
        host.shutdown()
    assert dropped.count("trying again") == 2 and "certificate" not in dropped
    assert "trying again" not in distrusted and "certificate" in distrusted


def test_an_oversized_download_is_refused(cli, home, monkeypatch):
    monkeypatch.setattr(download, "MAX_DOWNLOAD_BYTES", 100)
    assert "over the limit" in cli.error("fetch", "ml-1m")
    assert kept(home) == []


def test_an_archive_at_hand_needs_its_checksum(cli, home, server, tmp_path):
    path, other = tmp_path / "mine.zip", archive(20)
    path.write_bytes(other)
    assert checksum(other) in cli.error("fetch", "ml-1m", "--from", path)
    assert kept(home) == []
    assert cli.json("fetch", "ml-1m", "--from", path, "--sha256", checksum(other))["users"] == 20
    assert cli.json("fetch", "ml-1m")["users"] == 20
    assert server.asked == []
    assert cli.json("fetch", "ml-1m", "--force")["users"] == 10


def test_python_fetches_too(server, tmp_path):
    (path := tmp_path / "mine.zip").write_bytes(archive(20))
    with pytest.raises(rbmrec_cli.RbmrecError, match=r"`sha256`.* `origin` another copy"):
        rbmrec_cli.fetch("ml-1m", origin=path)
    assert len(rbmrec_cli.fetch("ml-1m").users) == 10 and server.asked == ["/first/ml-1m.zip"]


def test_an_unusable_archive_replaces_nothing(cli, home, tmp_path):
    first, path = cli.json("fetch", "ml-1m"), tmp_path / "page.zip"
    path.write_bytes(b"Sign in")
    error = cli.error("fetch", "ml-1m", "--force", "--from", path, "--sha256", checksum(b"Sign in"))
    assert "not a zip archive" in error
    assert (home / "downloads/ml-1m.zip").read_bytes() == GOOD
    assert cli.json("datasets", "show") == first


@pytest.mark.parametrize("files", [["datasets/*.safetensors"], ["*/*.safetensors", "*/*.zip"]])
def test_damaged_copies_are_replaced(cli, home, server, files):
    first = cli.json("fetch", "ml-1m")
    for pattern in files:
        path = next(home.glob(pattern))
        path.write_bytes(path.read_bytes()[:-50])
    assert cli.json("fetch", "ml-1m") == first
    assert len(server.asked) == len(files)


def test_what_a_killed_download_left_is_cleared(cli, home):
    scratch = home / "downloads/.rbmrec-old"
    scratch.mkdir(parents=True)
    (scratch / "ml-1m.zip").write_bytes(GOOD[:100])
    for path in (scratch / "ml-1m.zip", scratch):
        os.utime(path, (0, 0))
    cli("fetch", "ml-1m")
    assert kept(home) == ONE_COPY


def test_two_runs_at_once_end_with_one_good_copy(cli, home, server):
    command = [sys.executable, "-m", "rbmrec_cli", "fetch", "ml-1m", "--quiet"]
    command += ["--from", server.url, "--sha256", checksum(GOOD)]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert len(server.asked) == 1
    assert kept(home) == ONE_COPY
    assert cli.json("datasets", "show")["ratings"] == 100


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["ml-2m"], "Choose from ml-100k"),
        (["ml-1m", "--sha256", "abc"], "64 hexadecimal"),
        (["ml-1m", "--from", "ftp://127.0.0.1/a.zip"], "https://"),
        (["--force"], "Name the set"),
    ],
)
def test_wrong_usage(cli, args, cause):
    assert cause in cli.error("fetch", *args, code=2)
