"""Writes `home/`: a dataset, a model and two updates of it, as release 2.0 stores them.

    PYTHONPATH=CHECKOUT_OF_2.0 python tests/release-2.0/make_home.py

The files beside it are what went in, and `expected.json` is what 2.0 then answered.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import rbmrec_cli
from rbmrec_cli.cli.app import app

HERE = Path(__file__).parent
START, DAY = 1_700_000_000, 86_400
STEPS = [
    "prepare orders.csv --titles products.csv --repeats --split time",
    "train --hidden 4 --max-epochs 3 --name trained",
    "update monday.csv --name monday",
    "update tuesday.csv --titles new-products.csv --name tuesday",
]
QUESTIONS = [
    "recommend --user c1 --top 5",
    "recommend --user c31 --top 5 --include-rated",
    "recommend --user c2 --top 5 --model monday",
    "similar p3 --top 5",
    "eval --model trained",
]


def write_inputs():
    rng = np.random.default_rng(0)
    for name, rows, users, items, first_day, days in [
        ("orders", 240, 30, 16, 0, 60),
        ("monday", 20, 32, 16, 60, 1),
        ("tuesday", 20, 32, 18, 61, 1),
    ]:
        times = START + first_day * DAY + np.sort(rng.choice(days * DAY, rows, replace=False))
        customers = [f"c{n + 1}" for n in rng.integers(users, size=rows)]
        products = [f"p{n + 1}" for n in rng.integers(items, size=rows)]
        customers[-1], products[-1] = f"c{min(users, 31)}", f"p{items}"
        log = pd.DataFrame({"user": customers, "item": products, "time": times})
        log.to_csv(f"{name}.csv", index=False)
    for name, numbers in [("products", range(1, 17)), ("new-products", range(17, 20))]:
        rows = [(f"p{n}", f"{['Red', 'Blue'][n % 2]} mug {n}", f"line {n % 3}") for n in numbers]
        pd.DataFrame(rows, columns=["item", "title", "tags"]).to_csv(f"{name}.csv", index=False)


def answer(line):
    result = CliRunner().invoke(app, [*line.split(), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


if __name__ == "__main__":
    assert rbmrec_cli.__version__ == "2.0.0" and not hasattr(rbmrec_cli.Dataset, "state")
    os.chdir(HERE)
    shutil.rmtree("home", ignore_errors=True)
    os.environ.update(RBMREC_HOME="home", RBMREC_DEVICE="cpu")
    write_inputs()
    for step in STEPS:
        answer(step)
    fields = ("model", "recommendations", "similar", "metrics")
    answers = {it: {n: v for n, v in answer(it).items() if n in fields} for it in QUESTIONS}
    Path("expected.json").write_text(json.dumps(answers) + "\n")
    for lock in Path("home").rglob("*.lock"):
        lock.unlink()
