import gc
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

# The tests run side by side, on a thread each. One of them shows that more change nothing.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", NUMBA_NUM_THREADS="3")
os.environ["OMP_WAIT_POLICY"] = "passive"  # an idle thread that spins takes the other test's core

import numba
import numpy as np
import pytest
import typer.testing
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from rbmrec_cli.cli.app import app
from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.synthetic import GENRES, series_catalogue, series_dataset, synthetic, viewings
from rbmrec_cli.store import scores
from rbmrec_cli.store.home import Home

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
numba.set_num_threads(1)
typer.testing._get_command = cache(typer.main.get_command)  # else each call builds every command
gc.set_threshold(100_000)  # as the executable does
os.fsync = os.fstat  # no test cuts the power. Those that start a process still wait for the disk


def pytest_collection_finish():
    gc.freeze()  # else each collection searches every library's objects


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("there is no CUDA device")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has its own empty RBMREC_HOME."""
    monkeypatch.setenv("RBMREC_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RBMREC_DEVICE", "cpu")
    monkeypatch.setenv("RBMREC_THREADS", "1")
    if torch := sys.modules.get("torch"):  # Numba's threads come from the same OpenMP
        torch.set_num_threads(1)
    return tmp_path / "home"


class Cli:
    """Runs a command in this process, and checks its exit code."""

    def __call__(self, *args, code=0, stdin=None):
        result = CliRunner().invoke(app, [*map(str, args)], input=stdin, prog_name="rbmrec")
        assert result.exit_code == code, result.output
        assert "Unexpected" not in result.stderr
        assert "Traceback" not in result.stderr or "--debug" in args
        return result

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def error(self, *args, code=1, **options):
        return self(*args, code=code, **options).stderr


@pytest.fixture(scope="session")
def cli():
    return Cli()


@pytest.fixture(scope="session")
def inputs():
    return Path(__file__).parent / "inputs"


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RBMREC_TEST_DATA")
    if not folder:
        pytest.skip("RBMREC_TEST_DATA does not name a folder of real rating sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def spawn():
    """Starts a command as a process of its own."""

    def start(*args, **options):
        command = [sys.executable, "-m", "rbmrec_cli", *map(str, args)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen(command, **pipes | options)

    return start


@pytest.fixture(scope="session")
def club():
    """Synthetic ratings. Item n + 1 is of genre n % 12 and of the year 1950 + n % 60."""
    genres = [GENRES[n % len(GENRES)] for n in range(120)]
    years = [1950 + n % 60 for n in range(120)]
    titles = [f"{genres[n]} Story {n + 1} ({years[n]})" for n in range(120)]
    titles[:3] = "Matrix, The (1950)", "Hamlet (1951)", "Hamlet (1952)"
    catalogue = Catalogue.of([str(n + 1) for n in range(120)], titles, genres, years)
    entries = synthetic(600, 120, 15_000)
    return dataset_of("club", *entries, ratios=(80, 10, 10), catalogue=catalogue)


@pytest.fixture(scope="session")
def series():
    """Synthetic viewings, split by leave-one-out. Item n + 1 is part n % 5 of its series."""
    return series_dataset(400, 24)


@pytest.fixture(scope="session")
def shop():
    """Makes a small dataset that has everything: ratings, dates, weights, repeats and features."""

    def make(split="latest", users=150):
        rng, once = np.random.default_rng(0), np.stack(viewings(users, 12))
        again = once[:, rng.random(once.shape[1]) < 0.4]
        again[2] += rng.integers(1, 10**7, again.shape[1])
        rows, items, times = np.hstack([once, again])
        stars = (2 + (rows + items // 5) % 3 + rng.integers(-1, 2, len(rows))).clip(1, 5)
        return dataset_of(
            "shop", rows, items, stars, times, split=split, ratios=(70, 15, 15), has_dates=True,
            catalogue=series_catalogue(13), new_items=5, features=True, repeats=True,
            weights=rng.choice([1, 2, 5], len(rows)),
        )  # fmt: skip

    return make


@pytest.fixture(scope="session")
def extend():
    """Adds files or frames to a dataset as `update` does, with no model. Nothing is stored."""
    from rbmrec_cli.data.revision import revised
    from rbmrec_cli.jobs.new_rows import NewRows
    from rbmrec_cli.jobs.options import UpdateOptions

    def grow(dataset, source, **flags):
        rows = NewRows.read(dataset, UpdateOptions.parse({"source": source, **flags}))
        grown, is_added = revised(dataset, [revision := rows.revision(dataset)])
        return SimpleNamespace(
            dataset=grown,
            is_added=is_added,
            added=int(is_added.sum()),
            replaced=revision.replaced,
            dropped=dict(rows.report.dropped),
        )

    return grow


_CLUB_SCORES = {}


@pytest.fixture
def prepared_club(home, club, monkeypatch):
    """Its tests share their baselines' scores, as the runs of a sweep do. A key holds the data."""
    monkeypatch.setattr(scores, "_IN_MEMORY", SimpleNamespace(setdefault=lambda *_: _CLUB_SCORES))
    Home().datasets.save(club)
    Home().datasets.make_default("club")
    return club


@pytest.fixture(scope="session")
def _model_file(tmp_path_factory, cli, club):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RBMREC_HOME", str(tmp_path_factory.mktemp("trained")))
        Home().datasets.save(club)
        return cli.json("train", "--data", "club", "--name", "first", "--device", "cpu")["path"]


@pytest.fixture
def trained(home, prepared_club, _model_file):
    """The club, and a default model of it named "first". Gives the model's path."""
    (home / "models").mkdir()
    return Path(shutil.copy(_model_file, home / "models"))


@pytest.fixture
def small_demo(monkeypatch):
    """The demo, with few users."""
    monkeypatch.setattr(
        "rbmrec_cli.data.synthetic.synthetic", lambda *_, **__: synthetic(100, 500, 8000)
    )
    monkeypatch.setattr("rbmrec_cli.jobs.demo.series_dataset", lambda: series_dataset(100, 12))


@pytest.fixture(scope="session")
def serving():
    """Runs the server on a thread of this process, on loopback, and gives a client of it."""
    import httpx
    import uvicorn

    from rbmrec_cli.http.app import create_app

    @contextmanager
    def start(model=None, token=None, data="club"):
        server = uvicorn.Server(uvicorn.Config(create_app(model, data, token), log_config=None))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            (thread := threading.Thread(target=server.run, args=[[listener]])).start()
            try:
                with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60) as http:
                    http.get("/healthz")  # it waits for the start
                    yield http
            finally:
                server.should_exit = True
                thread.join()

    return start
