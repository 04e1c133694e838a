"""A real browser, and the servers on loopback that it may talk to."""

import shutil
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest

from rbmrec_cli import prepare, train

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def tab():
    """One for all the tests, since opening one costs more than most of them do."""
    api = pytest.importorskip("playwright.sync_api", reason="the page's tests need Playwright")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the page's tests need chromium on PATH")
    api.expect.set_options(timeout=30_000)
    with api.sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=FLAGS)
        clipboard = ["clipboard-read", "clipboard-write"]
        yield chromium.new_page(reduced_motion="reduce", permissions=clipboard)


@pytest.fixture
def visit(tab):
    """Opens an address as a new visitor would.

    The test fails at a script's error, a breach of the security policy, or another host's address.
    """
    faults, hosts = [], set()
    listeners = {
        "pageerror": lambda it: faults.append(it),
        "dialog": lambda it: faults.append(it),
        "request": lambda it: urlsplit(it.url).netloc in hosts or faults.append(it.url),
        "console": lambda it: "Failed to load" in it.text or faults.append(it.text),
    }

    def leave():
        if tab.url.startswith("http"):
            tab.evaluate("localStorage.clear(), sessionStorage.clear()")
            tab.goto("about:blank")

    def open_page(address, *, phone=False):
        leave()
        hosts.add(urlsplit(address).netloc)
        tab.set_viewport_size({"width": 360 if phone else 1000, "height": 700})
        tab.goto(address)
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_page
    leave()
    tab.context.set_offline(False)
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


@pytest.fixture
def films(tab, trained, serving):
    """A client of a server of ratings, with no token."""
    with serving() as http:
        yield http


@pytest.fixture(scope="session")
def hostile():
    """Text that would be markup, a script or a shell's command anywhere but in a text node."""
    return """<img src=x onerror=alert(1)>'"$(exit 1)`&amp;</pre><script>alert(2)</script>"""


@pytest.fixture(scope="module")
def _shop_home(tab, tmp_path_factory, hostile):
    rng = np.random.default_rng(0)
    ids = [hostile, *(f"P{at}" for at in range(1, 40))]
    rows = [
        (f"C{user}", ids[8 * (user % 5) + item], 1_700_000_000 + 86_400 * int(day))
        for user in range(150)
        for day in rng.choice(200, 6, replace=False)
        for item in rng.choice(8, 3, replace=False)
    ]
    titles = [f"Kite {hostile}", *(f"Teapot {at}" for at in range(1, 40))]
    catalogue = pd.DataFrame({"item": ids, "title": titles, "price": range(40)})
    catalogue["genres"] = [hostile, *["Kitchen"] * 39]
    folder = tmp_path_factory.mktemp("shop")
    catalogue.to_csv(folder / "products.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RBMREC_HOME", str(folder / "home"))
        orders = pd.DataFrame(rows, columns=["user", "item", "time"])
        shop = prepare(orders, titles=folder / "products.csv", name="shop")
        train(shop, hidden=8, epochs=2, name="shop")
    return folder / "home"


@pytest.fixture
def store(_shop_home, serving, home):
    """A client of a server of orders, whose token is "sécret"."""
    shutil.copytree(_shop_home, home)
    with serving(data="shop", token="sécret") as http:
        http.headers = {"Authorization": "Bearer sécret".encode()}
        yield http
