"""Times, each beside its yardstick. A row is named job/contender."""

import statistics
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks import peers
from benchmarks.bench import HEADLINE, RBMREC, Bench, Rows
from benchmarks.markdown import amount, table
from benchmarks.results import Results, Row
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.ratings import Ratings

_ONE_RBM = ("--members", "users", "--hidden", 100, "--k", 10, "--epochs", 6)
_ONE_THREAD = ("--hidden", 100, "--epochs", 4, "--threads", 1)
_EPOCH, _IMPORT = "CD-10 epoch of one rating RBM, H = 100", '`python -c "import torch"`'


def rows(bench: Bench) -> Rows:
    def train() -> Ratings:
        return bench.dataset("reference").part(Part.TRAIN)

    yield "epoch/rbmrec", lambda: _epoch(bench, train())
    yield "epoch/scikit-learn", lambda: _scikit_learn(train())
    yield "headline/rbmrec", lambda: bench.train("reference", *HEADLINE).cost
    yield "fast/rbmrec", lambda: _fast(bench, train())
    yield "recommend/rbmrec", lambda: recommending(bench, bench.train("ml-1m-1").model)
    yield "help/rbmrec", lambda: bench.typical(*RBMREC, "--help")
    yield "import/torch", lambda: bench.typical("-c", "import torch")
    yield "side-by-side/rbmrec", lambda: _side_by_side(bench)


def recommending(bench: Bench, model: str) -> Row:
    user = bench.home.models.load(model, lazy=True).dataset.users[41]  # 42, where ids count from 1
    return bench.typical(*RBMREC, "recommend", "--model", model, "--user", user)


def _fast(bench: Bench, train: Ratings) -> Row:
    """Both are short, so they take turns, and each has its median."""
    turns = [
        (bench.train_afresh("reference", "--preset", "fast").seconds, peers.surprise(train).seconds)
        for _ in range(1 if bench.shrink else 5)
    ]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    return {"seconds": ours, "svd": theirs}


def _epoch(bench: Bench, train: Ratings) -> Row:
    """The two take turns, since a shared machine's speed drifts."""
    from benchmarks.dense_loop import epoch_seconds

    ours, theirs = [], []
    for _ in range(1 if bench.shrink else 5):
        ours.append(bench.train_afresh("reference", *_ONE_RBM).epoch_seconds)
        theirs += epoch_seconds(train, 2)
    return {
        "seconds": statistics.median(ours),
        "textbook": statistics.median(theirs),
        "ten": 10 * statistics.mean(theirs),
    }


def _scikit_learn(train: Ratings) -> Row:
    """It has no k: each batch takes one step of a persistent chain."""
    from sklearn.neural_network import BernoulliRBM

    rbm = BernoulliRBM(100, batch_size=100, n_iter=3, random_state=0)
    chosen = peers.matrix(train, np.ones(train.size, np.float32))
    return {"seconds": peers.timed(rbm.fit, chosen) / rbm.n_iter}


def _side_by_side(bench: Bench) -> Row:
    alone = bench.train("reference", *_ONE_THREAD).seconds
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(bench.train_afresh, "reference", *_ONE_THREAD) for _ in range(2)]
    return {"seconds": max(run.result().seconds for run in runs), "alone": alone}


def tables(got: Results) -> dict[str, str]:
    def line(job: str, row: str, yardstick: str, theirs: float) -> list[str]:
        ours = got(f"{row}/rbmrec", "seconds")
        return [
            job,
            amount(ours, " s"),
            yardstick,
            amount(theirs, " s"),
            amount(theirs / ours, "×"),
        ]

    torch = got("import/torch", "seconds")
    lines = [
        line(_EPOCH, "epoch", "The textbook loop", got("epoch/rbmrec", "textbook")),
        line(_EPOCH, "epoch", "BernoulliRBM, one Gibbs step", got("epoch/scikit-learn", "seconds")),
        line(
            "`train --hidden 100 --k 10 --epochs 10`",
            "headline",
            "Ten textbook epochs",
            got("epoch/rbmrec", "ten"),
        ),
        line(
            "`train --preset fast`",
            "fast",
            "Surprise's default SVD fit",
            got("fast/rbmrec", "svd"),
        ),
        line("`recommend --user 42`", "recommend", _IMPORT, torch),
        line("`--help`", "help", _IMPORT, torch),
        line(
            "Two `train --threads 1` at once",
            "side-by-side",
            "One alone",
            got("side-by-side/rbmrec", "alone"),
        ),
    ]
    header = ["Job", "rbmrec", "Yardstick", "Its time", "Speed-up"]
    return {"speed": table(header, lines if got.rows else [])}
