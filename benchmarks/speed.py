"""Times. Each row holds its yardstick's time too, from the same run."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from benchmarks.bench import RBMREC, Bench, Rows
from benchmarks.markdown import amount, code, table
from benchmarks.results import Results, Row
from rbmrec_cli.data.dataset import Part

_ONE_RBM = ("--members", "users", "--hidden", 100, "--k", 10, "--epochs", 6)
_ONE_THREAD = ("--hidden", 100, "--epochs", 4, "--threads", 1)
_EPOCH, _IMPORT = "CD-10 epoch of one rating RBM, H = 100", '`python -c "import torch"`'
_LINES = [  # the job and its row; the yardstick and its field
    (_EPOCH, "epoch/rbmrec", "The textbook loop", "textbook"),
    ("`recommend --user 42`", "recommend/rbmrec", _IMPORT, "torch"),
    ("`--help`", "help/rbmrec", _IMPORT, "torch"),
    ("Two `train --threads 1` at once", "side-by-side/rbmrec", "One alone", "alone"),
]


def rows(bench: Bench) -> Rows:
    @cache
    def torch() -> Row:
        return {"torch": bench.typical("-c", "import torch")["seconds"]}

    yield "epoch/rbmrec", lambda: _epoch(bench)
    yield "recommend/rbmrec", lambda: recommending(bench, bench.train("reference").model) | torch()
    yield "help/rbmrec", lambda: bench.typical(*RBMREC, "--help") | torch()
    yield "side-by-side/rbmrec", lambda: _side_by_side(bench)


def recommending(bench: Bench, model: str) -> Row:
    user = bench.home.models.load(model, lazy=True).dataset.users[41]  # 42, where ids count from 1
    return bench.typical(*RBMREC, "recommend", "--model", model, "--user", user)


def _epoch(bench: Bench) -> Row:
    """The two take turns, since a shared machine's speed drifts."""
    from benchmarks.dense_loop import epoch_seconds

    train, ours, theirs = bench.dataset("reference").part(Part.TRAIN), [], []
    for _ in range(1 if bench.shrink else 3):
        ours.append(bench.train_afresh("reference", *_ONE_RBM).epoch_seconds)
        theirs += epoch_seconds(train, 1)
    return {"seconds": statistics.median(ours), "textbook": statistics.median(theirs)}


def _side_by_side(bench: Bench) -> Row:
    alone = bench.train("reference", *_ONE_THREAD).seconds
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(bench.train_afresh, "reference", *_ONE_THREAD) for _ in range(2)]
    return {"seconds": max(run.result().seconds for run in runs), "alone": alone}


def tables(got: Results) -> dict[str, str]:
    lines = [
        [
            job,
            amount(ours := got(row, "seconds"), " s"),
            yardstick,
            amount(theirs := got(row, field), " s"),
            amount(theirs / ours, "×"),
            code(got.commits(row)),
        ]
        for job, row, yardstick, field in _LINES
        if row in got.rows
    ]
    return {
        "speed": table(["Job", "rbmrec", "Yardstick", "Its time", "Speed-up", "Measured at"], lines)
    }
