"""Writes a tiny dataset, model and home in the present format, and the results that they must give.

    python tests/store/make_fixtures.py

Run it for a format that no release has written yet. The folder of a released one never changes.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import rbmrec_cli
from rbmrec_cli.cli.app import app
from rbmrec_cli.data.received import Event
from rbmrec_cli.data.synthetic import PARTS, series_catalogue, viewings
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.tensor_file import FORMAT_VERSION
from rbmrec_cli.training import fit_reranker, trainer
from rbmrec_cli.training.fit_blend import fit_blend

FOLDER = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
SERIES, DAY = 6, 86_400
RUNS = {
    "recommend --user 1 --top 5": "recommendations",
    "recommend --user 2 --top 5 --include-rated": "recommendations",
    "recommend --user 3 --top 5 --before test": "recommendations",
    "recommend --user 4 --top 3 --new-items": "recommendations",
    "recommend --rate 1=5 --rate 7=2 --top 5": "recommendations",
    "predict --user 5 --item 9": "predictions",
    "similar 3 --top 5": "similar",
    "eval": "metrics",
    "eval --split valid": "metrics",
}
HOME_RUNS = {
    "recommend --user c1 --top 5": "recommendations",
    "recommend --user c2 --cart p1 --top 5": "recommendations",
    "eval --model trained": "metrics",
}


def answers(runs, *flags):
    found = []
    for line, field in runs.items():
        result = CliRunner().invoke(app, [*line.split(), *flags, "--json"])
        found.append([line.split(), {field: json.loads(result.stdout)[field]}])
    return found


def write_home():
    """A shop with an update, a forgotten customer, and an event that waits for the next update."""
    shutil.rmtree(home := FOLDER / "home", ignore_errors=True)
    os.environ["RBMREC_HOME"], rng = str(home), np.random.default_rng(0)
    orders = np.arange(150).repeat(3)
    log = pd.DataFrame({
        "user": [f"c{n}" for n in rng.integers(20, size=150)[orders]],
        "item": [f"p{n}" for n in (orders + np.tile([0, 1, 3], 150)) % 16],
        "time": 1_700_000_000 + orders * DAY,
        "quantity": 2,
    })  # fmt: skip
    titles = pd.DataFrame({"item": [f"p{n}" for n in range(16)], "price": np.arange(16.0)})
    shop = rbmrec_cli.prepare(log[:420], titles=titles, name="shop", listable="price < 15")
    model = rbmrec_cli.train(shop, hidden=4, max_epochs=3, name="trained")
    assert model.stored.model.cart
    model.update(log[420:], name="updated")
    rbmrec_cli.forget("c5")
    with Home().log("shop").events() as events:
        events.add([(Event("c1", "p7", 1_700_000_000 + 151 * DAY), True)])
    found = {"runs": answers(HOME_RUNS), "interactions": int((log.user != "c5").sum())}
    shutil.rmtree(home / "datasets" / "shop.baselines")  # a cache
    for lock in home.rglob("*.lock"):
        lock.unlink()
    return found


def prepared():
    """With ratings, dates, baskets, weights, repeats, features and new items."""
    rng, once = np.random.default_rng(0), np.stack(viewings(40, SERIES))
    again = once[:, rng.random(once.shape[1]) < 0.3] + [[0], [0], [40 * DAY]]
    users, items, times = np.hstack([once, again]).astype(int)
    log = pd.DataFrame({"user": users + 1, "item": items + 1, "time": times // DAY * DAY})
    log["rating"] = (2 + (users + items // PARTS) % 3 + rng.integers(2, size=len(log))).clip(1, 5)
    log["event"] = rng.choice(["view", "purchase"], len(log))
    own = series_catalogue(SERIES + 1)
    titles = pd.DataFrame(
        {"item": own.ids.tolist(), "title": own.titles.tolist(), "genres": own.genres.tolist()}
    )
    return rbmrec_cli.prepare(
        log, titles=titles, name="dataset", split="latest", ratios=(70, 15, 15), repeats=True,
        weights="purchase=3,view=1",
    )  # fmt: skip


def with_every_weight(*given):
    """Whatever validation made of them, every ranker and term gets a say in the results."""
    blend = fit_blend(*given)
    for weights in (blend.ranking, blend.repeat_ranking, blend.rating_term_weights):
        weights |= {name: weight or 0.25 for name, weight in weights.items()}
    return blend


def main():
    dataset = prepared()
    with patch.object(trainer, "fit_blend", with_every_weight):
        model = rbmrec_cli.train(dataset, members="users,items,choice,next", hidden=4, max_epochs=5)
    FOLDER.mkdir(exist_ok=True)
    shutil.copyfile(Home().datasets.path("dataset"), FOLDER / "dataset.safetensors")
    path = model.save(FOLDER / "model.safetensors")
    runs = answers(RUNS, "--model", str(path))
    facts = {"fingerprint": dataset.fingerprint, "titles": dataset.catalogue.titles.tolist()}
    expected = {"dataset": facts, "runs": runs, "home": write_home()}
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, patch.object(fit_reranker, "_LEAST_USERS", 3):
        os.environ.update(RBMREC_HOME=home, RBMREC_DEVICE="cpu")
        main()
