"""The recipes of docs/deploying.md, run as written against the real programs."""

import configparser
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rbmrec_cli import load
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.http import server

PAGE = (Path(__file__).parent.parent / "docs" / "deploying.md").read_text("utf-8")
ODD_CUSTOMER, ODD_PRODUCT = '=Zoë, "O\'Neil"', "0077"


def block(heading, language="sh"):
    return re.search(rf"^#+ {heading}$.*?^```{language}\n(.*?)^```", PAGE, re.M | re.S)[1]


def need(*tools):
    for tool in ("bash", *tools):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def shell(script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return run("bash", "-euo", "pipefail", "-c", script, env=os.environ | {"PATH": path})


def commands(cli, script):
    """For a script of nothing else, this process is quicker than a shell."""
    for program, *arguments in map(shlex.split, script.replace("\\\n", "").splitlines()):
        assert program == "rbmrec"
        cli(*arguments)


@pytest.fixture(scope="module")
def orders():
    """Until an hour ago. In the last two days there is a new customer, and a new product."""
    users, items, _ = synthetic(60, 30, 600)
    hours = np.random.default_rng(0).integers(1, 24 * 30, len(users))
    rows = [*zip(map(str, users + 1), map(str, items + 1), hours, strict=True)]
    rows += [(ODD_CUSTOMER, "7", 2), ("42", ODD_PRODUCT, 1)]
    frame = pd.DataFrame(rows, columns=["customer_id", "product_id", "ordered_at"])
    now = pd.Timestamp.now("UTC").tz_localize(None).floor("s") - pd.Timedelta(milliseconds=750)
    times = now - pd.to_timedelta(frame["ordered_at"], "h")
    return frame.assign(ordered_at=times, event="purchase")


def products(orders):
    """The product "3" is out of stock."""
    ids = orders["product_id"].unique()
    columns = {"title": [f"Product {it}" for it in ids], "stock": 60 * (ids != "3")}
    return pd.DataFrame({"product_id": ids, **columns, "price": range(len(ids))})


def earlier(orders):
    return orders[orders["ordered_at"] < orders["ordered_at"].max() - pd.Timedelta(days=2)]


@pytest.fixture(scope="module")
def first_day(tmp_path_factory, cli, orders):
    folder = tmp_path_factory.mktemp("shop")
    earlier(orders).to_csv(folder / "orders.csv", index=False)
    products(earlier(orders)).to_csv(folder / "products.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("RBMREC_HOME", str(folder / "home"))
        commands(cli, block("Running a shop").replace("train", "train --epochs 2 --device cpu"))
    return folder / "home"


@pytest.fixture
def shop(first_day, home, tmp_path, monkeypatch):
    shutil.copytree(first_day, home)
    monkeypatch.chdir(tmp_path)


def check_lists(rows, orders, **options):
    """The model has learnt each order once, and `rows` are its lists."""
    model = load()
    assert model.stored.dataset.ratings.size == len(orders) > len(earlier(orders))
    lists = [found for users in model.recommend_many(**options) for found in users]
    assert sorted(map(tuple, rows)) == sorted((it.user, it.rank, it.item) for it in lists)
    assert "3" not in {it.item for it in lists}
    assert ODD_CUSTOMER in {it.user for it in lists} and model.item_id(ODD_PRODUCT) == ODD_PRODUCT


def test_the_nightly_job(cli, shop, orders):
    Path("exports").mkdir()
    products(orders).to_csv("products.csv", index=False)
    orders[:400].to_csv("exports/monday.csv", index=False)
    orders[300:].to_csv("exports/tuesday.csv", index=False)
    commands(cli, block("A nightly job"))
    written = pd.read_csv("lists.csv", dtype={"user": str, "item": str})
    check_lists(written[["user", "rank", "item"]].to_numpy(), orders, top=20, include_rated=True)
    commands(cli, block("Once a week").replace("train", "train --epochs 1"))
    assert load().stored.dataset.ratings.size == len(orders) and not load().stored.updates


def test_sqlite(shop, orders):
    need("sqlite3")
    with closing(sqlite3.connect("shop.db")) as database:
        orders.to_sql("orders", database, index=False)
        shell(block("SQLite"))
        check_lists(database.execute("SELECT customer_id, rank, product_id FROM lists"), orders)
        kinds = database.execute("SELECT DISTINCT typeof(score), predicted_rating FROM lists")
        assert kinds.fetchall() == [("real", None)]


def test_sqlite_in_a_week_with_no_orders(shop, orders):
    need("sqlite3")
    with closing(sqlite3.connect("shop.db")) as database:
        orders.assign(ordered_at="2001-01-01").to_sql("orders", database, index=False)
        shell(block("SQLite"))
        assert database.execute("SELECT count(*) FROM lists").fetchone()[0] > 500
    assert load().stored.dataset.ratings.size == len(earlier(orders))


@pytest.fixture
def postgresql(monkeypatch):
    """A server of the test's own, with a socket in its folder and no port."""
    need("psql")
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    initdb = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *debian]))
    if os.name != "posix" or not initdb:
        pytest.skip("PostgreSQL's server is not installed")
    pg_ctl = Path(initdb).resolve().with_name("pg_ctl")
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    owner = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        if owner:
            shutil.chown(folder, owner)
        own = {"user": owner, "cwd": folder}
        run(initdb, "db", "-U", "shop", "-A", "trust", "-E", "UTF8", "--locale=C", "-N", **own)
        options = f"-k {folder} -c listen_addresses='' -F"
        run(pg_ctl, "-D", "db", "-l", "log", "-o", options, "start", **own)
        settings = {"HOST": folder, "USER": "shop", "DATABASE": "postgres", "TZ": "Asia/Kolkata"}
        for name, value in settings.items():
            monkeypatch.setenv(f"PG{name}", value)
        yield
        run(pg_ctl, "-D", "db", "-m", "immediate", "stop", **own)


def test_postgresql(shop, orders, postgresql):
    def psql(command, **options):
        return run("psql", "--no-psqlrc", "--no-align", "--tuples-only", "-c", command, **options)

    psql("CREATE TABLE orders (customer_id text, product_id text, ordered_at timestamptz)")
    aware = orders.assign(ordered_at=orders["ordered_at"].dt.tz_localize("UTC"))
    psql(
        "COPY orders FROM STDIN (FORMAT csv, HEADER)",
        input=aware.drop(columns="event").to_csv(index=False),
    )
    shell(block("PostgreSQL"))
    rows = [it.split("|") for it in psql("SELECT * FROM lists").splitlines()]
    check_lists([(user, int(rank), item) for user, rank, item, *_ in rows], orders)
    assert psql("SELECT count(predicted_rating) FROM lists") == "0\n"
    psql("DELETE FROM orders")
    shell(block("PostgreSQL").partition("\n\n")[0])  # a week with no orders


def test_the_site(cli, shop, serving, monkeypatch):
    def run_block(heading):
        return call(block(heading))

    def call(commands):
        script = "\n".join([block("The server").splitlines()[0], commands])
        return shell(script.replace("8000", str(http.base_url.port)))

    def listed():
        query = {"user": "42", "top": 99, "include_rated": True}
        found = http.get("/v1/recommend", params=query, headers={"Authorization": "Bearer secret"})
        return {it["item"]: it["basis"] for it in found.json()["recommendations"]}

    need("curl")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("RBMREC_TOKEN", "secret")
    with serving(data="shop", token="secret") as http:
        replies = run_block("The server")
        assert len(re.findall(r'"\w+": \[\{"(?:user|rank)"', replies)) == block("The server").count(
            "\napi "
        )
        assert listed().keys() & {"3", "8"} == {"8"}
        assert run_block("Events") == '{"accepted": 2}' and "8" not in listed()
        Path("stock.csv").write_text("product_id,stock\n3,5\n")
        commands(cli, block("Stock"))
        assert http.get("/healthz").json()["waiting_events"] == 2
        deadline = time.monotonic() + 30
        while "3" not in listed():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert '"users": 1' in run_block("Erasing a customer")
        assert set(listed().values()) == {"popular"}
        everyone = call("api 'audience?item=7&top=999'")
        assert '"41"' in everyone and '"42"' not in everyone and "forgotten" not in everyone
        call("""api events --data '{"events": [{"user": "41", "item": "9", "event": "view"}]}'""")
    assert cli.json("update")["added"]["ratings"] == 1
    assert cli.json("train", "--epochs", 1)["log"]["updates"] == 2


def test_the_unit_starts_the_server(cli, shop, monkeypatch):
    unit, started = configparser.ConfigParser(), []
    unit.read_string(block("Under systemd", "ini"))
    monkeypatch.setattr(server, "serve", lambda *served, **options: started.append(served))
    for line in (unit["Service"]["ExecStart"], block("The server", "console").removeprefix("$ ")):
        cli(*shlex.split(line)[1:])
    assert started == [(None, "shop")] * 2
