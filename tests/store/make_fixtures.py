"""Writes a tiny dataset and model in the present format, and the results that they must give.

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
from rbmrec_cli.data.synthetic import PARTS, series_catalogue, viewings
from rbmrec_cli.model.model import Model
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.tensor_file import FORMAT_VERSION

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


def main():
    dataset = prepared()
    with patch.object(Model, "without_unused_terms", lambda model: model):
        model = rbmrec_cli.train(dataset, members="users,items,choice,next", hidden=4, max_epochs=5)
    # Whatever validation made of them, every ranker and term gets a say in the results.
    blend = model.stored.model.blend
    for weights in (blend.ranking, blend.repeat_ranking, blend.rating_term_weights):
        weights |= {name: weight or 0.25 for name, weight in weights.items()}
    FOLDER.mkdir(exist_ok=True)
    shutil.copyfile(Home().datasets.path("dataset"), FOLDER / "dataset.safetensors")
    path = model.save(FOLDER / "model.safetensors")
    runs = []
    for line, field in RUNS.items():
        result = CliRunner().invoke(app, [*line.split(), "--model", str(path), "--json"])
        runs.append([line.split(), {field: json.loads(result.stdout)[field]}])
    facts = {"fingerprint": dataset.fingerprint, "titles": dataset.catalogue.titles.tolist()}
    (FOLDER / "expected.json").write_text(json.dumps({"dataset": facts, "runs": runs}) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(RBMREC_HOME=home, RBMREC_DEVICE="cpu")
        main()
