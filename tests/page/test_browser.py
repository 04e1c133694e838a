"""The page in Chromium, used by its roles and labels, and held to the routes' own replies."""

import os
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rbmrec_cli import prepare, train
from rbmrec_cli.data.matching import readable

expect = pytest.importorskip(
    "playwright.sync_api", reason="the page's tests need Playwright"
).expect


def at(http, fragment=""):
    return f"{http.base_url}/#{fragment}"


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=isinstance(name, str))


def shows(page, http, **request):
    """Wait until the list is the one that the route gives for `request`, and return its rows."""
    rows = http.post("/v1/recommend", json=request).json()["recommendations"]
    assert rows
    titles = [readable(it["title"]) for it in rows]
    expect(region(page, "Recommendations").get_by_role("link")).to_have_text(titles)
    return rows


def unlock(page, token="sécret"):
    page.get_by_label("Token", exact=True).fill(token)
    page.keyboard.press("Enter")
    return page


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_rating_filtering_paging_and_hiding_from_the_keyboard(visit, films):
    page = visit(at(films))
    shows(page, films)
    page.keyboard.press("/")
    page.keyboard.type("hamlte")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(2)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.keyboard.type("matrix\n")  # before any match has come
    hamlet = films.get("/v1/search?text=hamlte").json()["items"][1]["item"]
    history = [{"item": hamlet, "rating": 5}, {"item": "1", "rating": 5}]
    shows(page, films, history=history)
    expect(region(page, "Recommendations")).to_contain_text("Because of The Matrix")

    button(page.get_by_role("toolbar", name="Rate The Matrix (1950)"), "5 of 5").focus()
    for key in ("ArrowLeft", "ArrowLeft", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    history[1]["rating"] = 2
    first = shows(page, films, history=history)[0]
    button(page, f"Hide {first['title']}").press("Enter")
    request = {"history": history, "exclude": [first["item"]]}
    first = shows(page, films, **request)[0]
    expect(button(page, f"Hide {first['title']}")).to_be_focused()
    button(page, "Next").press("Enter")
    shows(page, films, **request, offset=10)
    page.get_by_label("Genre").select_option("Western")  # and so back to the first page
    shows(page, films, **request, genre="Western")
    page.get_by_label("Years").select_option("1950s")
    expect(page.get_by_text("Nothing to list")).to_be_visible()
    button(page, "Clear filters").click()
    button(page, "Show 1 hidden item").click()
    first = shows(page, films, history=history)[0]

    page.get_by_role("link", name=first["title"]).press("Enter")
    similar = films.get("/v1/similar", params={"item": first["item"]}).json()["similar"]
    titles = [readable(it["title"]) for it in similar]
    expect(region(page, "More like this").get_by_role("link")).to_have_text(titles)
    expect(region(page, "Audience")).to_contain_text("RBMREC_TOKEN")
    page.go_back()
    shows(page, films, history=history)


def test_an_export_survives_a_reload_and_its_address_can_be_shared(visit, films):
    page = visit(at(films), phone=True)
    export = "Date,Name,Year,Letterboxd URI,Rating\n2024-01-01,The Matrix,1950,x,5\n"
    export += "2024-01-02,Hamlet,1952,y,2\n2024-01-03,Heat,1995,z,4\n"
    file = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"\xff"}
    page.get_by_label("Letterboxd").set_input_files(file)
    expect(page.get_by_role("alert")).to_contain_text("Save it as CSV UTF-8")
    make = (
        "it => { const to = new DataTransfer(); to.items.add(new File([it], 'r.csv')); return to }"
    )
    dropped = {"dataTransfer": page.evaluate_handle(make, export)}
    region(page, "Recommendations").dispatch_event("drop", dropped)
    expect(region(page, "Your taste")).to_contain_text("Added 2 ratings from r.csv.1 not matched")
    history = [{"item": "1", "rating": 5}, {"item": "3", "rating": 2}]
    page.get_by_label("Genre").select_option("Drama")
    page.reload()
    shows(page, films, history=history, genre="Drama")
    assert fits(page)
    shared = page.url

    page.goto(at(films, "pick=4:7&pick=:gone&view=nope&page=x"))  # someone else's
    shows(page, films, history=[{"item": "7", "rating": 4}])
    expect(page.get_by_text("Not in this catalogue", exact=True)).to_be_visible()
    page.goto(f"{films.base_url}/")
    shows(page, films, history=history)
    shows(visit(shared), films, history=history, genre="Drama")


def test_offline_it_says_so_and_then_goes_on(visit, films):
    page = visit(at(films))
    first = shows(page, films)[0]
    page.context.set_offline(True)
    button(page.get_by_role("toolbar").first, "4 of 5").click()
    alert = region(page, "Recommendations").get_by_role("alert")
    expect(alert).to_contain_text("Check your connection")
    page.context.set_offline(False)
    shows(page, films, history=[{"item": first["item"], "rating": 4}])


def test_the_model(visit, films):
    page = visit(at(films, "view=model"), phone=True)
    expect(region(page, "The model")).to_contain_text("Users600Items120")
    rmse = next(it for it in films.get("/v1/scores").json()["scores"] if it["metric"] == "rmse")
    expect(page.get_by_role("table", name="RMSE").get_by_role("row")).to_have_text(
        [f"RBM{rmse['value']:.4f}", f"{rmse['baseline']}{rmse['baseline_value']:.4f}"]
    )
    epochs = len(films.get("/v1/model").json()["epochs"])
    expect(page.get_by_role("img", name="Validation RMSE").locator("circle")).to_have_count(epochs)
    expect(page.get_by_role("article")).to_have_count(6)
    assert fits(page)
    button(page, "Try this taste").first.click()
    taste = films.get("/v1/tastes").json()["units"][0]["on"]
    shows(page, films, history=[{"item": it["item"], "rating": 5} for it in taste])


def test_a_shop_behind_its_token(visit, store):
    page, addresses = visit(at(store, "view=user")), []
    page.on("request", lambda it: addresses.append(it.url))
    expect(unlock(page, "wrong").get_by_role("alert")).to_contain_text("refused that token")
    unlock(page).get_by_label("Customer id").fill("C1")
    page.keyboard.press("Enter")
    history = store.get("/v1/history?user=C1").json()["history"]
    expect(region(page, "History").get_by_role("link")).to_have_text([h["title"] for h in history])
    shows(page, store, user="C1")
    button(page, "Buy again").click()
    first = shows(page, store, user="C1", again=True)[0]
    button(page, f"Add: {first['title']}").click()
    page.get_by_role("link", name="Cart 1").click()
    page.reload()  # and it does not ask again
    order = {"user": "C1", "cart": [first["item"]]}
    shows(page, store, **order)

    button(page, "Rules").click()
    page.get_by_label("Only where").fill("prise < 30")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("price")
    page.get_by_label("Only where").fill("price < 30")
    page.get_by_label("Boost where").fill("price > 25")
    page.get_by_label("Odds").fill("1000")
    button(page, "Apply").click()
    shows(page, store, **order, where="price < 30", boost="1000:price > 25")

    region(page, "Cart").get_by_role("link", name=first["title"]).click()
    audience = store.get("/v1/audience", params={"item": first["item"], "top": 12}).json()
    users = [it["user"] for it in audience["audience"]]
    expect(region(page, "Audience").get_by_role("link")).to_have_text(users)
    button(page, f"In cart: {first['title']}").press("Enter")
    expect(button(page, f"Add: {first['title']}")).to_be_focused()
    expect(page.get_by_role("toolbar")).to_have_count(0)  # no stars
    assert not any("cret" in it for it in [*addresses, page.url, page.content()])
    assert "cret" not in page.evaluate("JSON.stringify(localStorage)")
    button(page, "Forget the token").click()
    page.reload()
    expect(page.get_by_label("Token", exact=True)).to_be_focused()


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("sh")), reason="it needs curl")
def test_hostile_text_stays_text_even_in_the_copied_request(visit, store, hostile):
    page = unlock(visit(at(store, "view=cart"), phone=True))
    page.get_by_role("combobox", name="Search").fill("kite")
    page.get_by_role("option", name=f"Kite {hostile}").click()
    rows = shows(page, store, cart=[hostile])
    page.get_by_text("The request for this list").click()
    button(page, "Copy").click()
    expect(page.get_by_text("Copied the request")).to_be_visible()
    command = page.evaluate("navigator.clipboard.readText()")
    environment = {"PATH": os.environ["PATH"], "RBMREC_TOKEN": "sécret"}
    printed = subprocess.run(["sh", "-c", command], env=environment, capture_output=True).stdout
    assert re.findall(rb'"rank": \d+, "item": "(\w+)"', printed) == [
        it["item"].encode() for it in rows
    ]
    assert fits(page)

    region(page, "Cart").get_by_role("link", name="Kite").click()
    page.reload()
    expect(region(page, "Details").get_by_role("heading")).to_have_text(f"Kite {hostile}")
    assert fits(page)
    page.get_by_role("link", name="Customers").click()
    page.get_by_label("Customer id").fill(hostile)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=f"For customer {hostile}")).to_be_visible()
    expect(page.get_by_text("No such customer")).to_be_visible()
    expect(page.locator("main img, main script")).to_have_count(0)


def test_ids_alone_behind_a_proxys_prefix(visit, serving, tmp_path):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            route = self.path.removeprefix("/recs") if self.path.startswith("/recs/") else "/gone"
            reply = http.request(self.command, route, content=body)
            self.send_response(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.content)

        do_POST = do_GET

    rows = {(user, user * step % 37) for user in range(80) for step in range(1, 7)}
    (path := tmp_path / "a.csv").write_text("user,item\n" + "".join(f"{u},x{i}\n" for u, i in rows))
    train(prepare(path, name="clicks"), hidden=4, epochs=1, name="clicks")
    with serving(data="clicks") as http, ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05]).start()
        try:
            page = visit(f"http://127.0.0.1:{proxy.server_port}/recs/")
            page.get_by_role("combobox", name="Search").fill("x12")
            page.keyboard.press("Enter")
            found = http.post("/v1/recommend", json={"history": ["x12"]}).json()["recommendations"]
            links = region(page, "Recommendations").get_by_role("link")
            expect(links).to_have_text([f"Item {it['item']}" for it in found])
            expect(page.get_by_role("navigation", name="Views")).to_have_text("Try itUsersModel")
            expect(page.get_by_label("Genre").or_(page.get_by_role("toolbar"))).to_have_count(0)
            assert "/recs/v1/recommend" in page.locator("pre").text_content()
        finally:
            proxy.shutdown()
