"""Generated sets of up to 32 million ratings, and what the short cuts cost on real ones."""

import json
import socket
import subprocess
import sys
import time
from functools import partial
from itertools import islice

import numpy as np

from benchmarks.bench import NDCG, RBMREC, Bench, Rows, Run
from benchmarks.markdown import amount, score, table
from benchmarks.peers import timed
from benchmarks.process import BenchmarkError
from benchmarks.results import Results, Row
from benchmarks.speed import recommending
from rbmrec_cli.baselines.popular import Popular
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.scoring.evaluator import TOP, Evaluator

SHORT_CUTS = {
    "sampled-items": ("--sampled-items", 2000),
    "valid-users": ("--valid-users", 1000),
}
_TRIED = SHORT_CUTS | {"too-few-items": ("--sampled-items", 1000)}
_EXACT = ("--sampled-items", 10**6, "--valid-users", 10**6)
_EPOCHS = {"ml-1m-1": 4, "10m": 1, "32m": 1}
_SHAPES = {"ml-1m-1": "ML-1M", "10m": "ML-10M's shape", "32m": "ML-32M's shape"}
_READ_CSV = (
    "import pandas, sys, time; started = time.perf_counter(); "
    "pandas.read_csv(sys.argv[1]); print(time.perf_counter() - started)"
)
_SAMPLE = 5000  # users


def rows(bench: Bench) -> Rows:
    def tested(*flags: object) -> Row:
        return bench.test(bench.train("reference", *flags))

    yield "32m/prepare", lambda: _prepare(bench)
    for data in _EPOCHS:
        yield f"{data}/epoch", partial(_epoch, bench, data)
    yield "32m/train", lambda: _cost(bench.train("32m"))
    yield "32m/recommend", lambda: recommending(bench, bench.train("32m").model)
    yield "ml-1m-1/recommend", lambda: recommending(bench, bench.train("ml-1m-1").model)
    yield "shop/train", lambda: _shop(bench)
    yield "shop/recommend-all", lambda: _recommend_all(bench)
    yield "reference/exact", partial(tested, *_EXACT)
    for name, flags in _TRIED.items():
        yield f"reference/{name}", partial(tested, *_EXACT, *flags)
    yield "ml-100k/torchrun", lambda: _torchrun(bench)


def _cost(run: Run) -> Row:
    hidden, epochs = run.report["config"]["hidden"], len(run.report["epochs"])
    return run.cost | {"hidden": hidden, "epochs": epochs}


def _prepare(bench: Bench) -> Row:
    bare, ours = bench.python("-c", _READ_CSV, bench.generated("32m")), bench.prepare("32m")
    return {"seconds": ours.seconds, "gb": ours.gb, "read_csv": float(bare.stdout)}


def _epoch(bench: Bench, data: str) -> Row:
    members = ("--members", "users,items,choice")
    seconds = bench.train(data, *members, "--hidden", 100, "--epochs", _EPOCHS[data]).epoch_seconds
    ratings = bench.home.datasets.open(data).header["splits"]["train"]
    return {"seconds": seconds, "ratings": ratings, "microseconds": 1e6 * seconds / ratings}


def _shop(bench: Bench) -> Row:
    run, dataset = bench.train("shop"), bench.dataset("shop")
    evaluator, popular = (
        Evaluator.of(dataset, Part.TEST, _SAMPLE),
        Popular(dataset.before(Part.TEST)),
    )
    ours, theirs = (
        evaluator.evaluate(scorer).metrics[NDCG] for scorer in (bench.scorer(run), popular)
    )
    return _cost(run) | {NDCG: ours, "popular": theirs}


def _recommend_all(bench: Bench) -> Row:
    """Seconds per thousand users, read off the stream once it is flowing."""
    stored = bench.home.models.load(bench.train("shop").model)
    users = min(4 * _SAMPLE, len(stored.dataset.users) // 2)
    command = [sys.executable, *RBMREC, "recommend", "--all", "--model", stored.name, "--quiet"]
    with subprocess.Popen(
        [*command, "--format", "csv"], stdout=subprocess.PIPE, env=bench.environment
    ) as lister:
        assert lister.stdout
        lister.stdout.readline()
        sum(1 for _ in islice(lister.stdout, TOP * users // 10))
        started = time.perf_counter()
        lines = sum(1 for _ in islice(lister.stdout, TOP * users))
        seconds = time.perf_counter() - started
        lister.terminate()
    if lines < TOP * users:
        raise BenchmarkError("recommend --all ended early")

    weights = np.ascontiguousarray(stored.model.members["choice"].item_vectors())
    hidden = np.random.default_rng(0).random((1000, weights.shape[1]), np.float32)
    scores = hidden @ weights.T
    bare = np.median([timed(np.matmul, hidden, weights.T, out=scores) for _ in range(5)])
    return {"seconds": 1000 * seconds / users, "products": bare}


def _torchrun(bench: Bench) -> Row:
    one = bench.train("ml-100k").report["metrics"]["rmse"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        place = ("--master-addr", "127.0.0.1", "--master-port", probe.getsockname()[1])
    launcher = ("-m", "torch.distributed.run", "--nproc-per-node", 2, *place)
    report = bench.python(*launcher, *RBMREC, "train", "--data", "ml-100k", "--json").stdout
    return {"one": one, "two": json.loads(report)["metrics"]["rmse"]}


def tables(got: Results) -> dict[str, str]:
    def seconds(row: str, field: str = "seconds") -> str:
        return amount(got(row, field), " s")

    epochs = [
        [
            label,
            amount(got(f"{data}/epoch", "ratings")),
            seconds(f"{data}/epoch"),
            amount(got(f"{data}/epoch", "microseconds"), " µs"),
            amount(got.ratio(f"{data}/epoch", "ml-1m-1/epoch", "microseconds"), "×"),
        ]
        for data, label in _SHAPES.items()
    ]
    training = "`train`, H = {:.0f}, {:.0f} epochs"
    jobs = {
        "32m/prepare": (
            "32M: `prepare`",
            f"`pandas.read_csv`: {seconds('32m/prepare', 'read_csv')}",
        ),
        "32m/train": (
            "32M: " + training.format(got("32m/train", "hidden"), got("32m/train", "epochs")),
            "",
        ),
        "32m/recommend": ("32M: `recommend --user`", f"On ML-1M: {seconds('ml-1m-1/recommend')}"),
        "shop/train": (
            "Shop: " + training.format(got("shop/train", "hidden"), got("shop/train", "epochs")),
            "nDCG@10 {}; `popular` {}".format(
                *(score(got("shop/train", it)) for it in (NDCG, "popular"))
            ),
        ),
        "shop/recommend-all": (
            "Shop: `recommend --all`, per 1,000 users",
            f"The bare products: {seconds('shop/recommend-all', 'products')}",
        ),
    }
    costs = [
        [job, seconds(row), amount(got(row, "gb"), " GB"), beside]
        for row, (job, beside) in jobs.items()
        if row in got.rows
    ]
    labels = {"exact": "None"} | {name: "`{} {}`".format(*it) for name, it in _TRIED.items()}
    cuts = [
        [label, *(score(got(f"reference/{name}", metric)) for metric in ("rmse", NDCG))]
        for name, label in labels.items()
    ]
    return {
        "scale-epochs": table(["Set", "Training ratings", "Epoch", "Per rating", "Ratio"], epochs),
        "scale-jobs": table(["Job", "Time", "Peak memory", "Beside"], costs),
        "short-cuts": table(["Short cut", "RMSE", "nDCG@10"], cuts),
    }
