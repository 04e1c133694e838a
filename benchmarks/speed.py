"""Times. Each row also holds the time that it is compared with, from the same run."""

import os
import platform
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any
from unittest.mock import patch

import rbmrec_cli
from benchmarks import process
from benchmarks.bench import RBMREC, Bench, Rows
from benchmarks.markdown import amount, table
from benchmarks.peers import timed
from benchmarks.results import Results, Row
from rbmrec_cli.model.members import KINDS

_ONE_RBM = ("--members", "users", "--hidden", 100, "--k", 10, "--epochs", 6)
_ONE_THREAD = ("--hidden", 100, "--epochs", 4, "--threads", 1)
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
_EPOCH, _IMPORT = "CD-10 epoch of one rating RBM, H = 100", '`python -c "import torch"`'
_LINES = [  # the job and its row; the reference and its field
    (_EPOCH, "epoch/rbmrec", "The textbook loop", "textbook"),
    ("The same, with both held to AVX2", "epoch-avx2/rbmrec", "The textbook loop", "textbook"),
    ("`recommend --user 42`", "recommend/rbmrec", _IMPORT, "torch"),
    ("`--help`", "help/rbmrec", _IMPORT, "torch"),
    ("`crossval` on ML-100K", "crossval/rbmrec", "Its five trainings", "trainings"),
    ("The first `train`, which compiles", "compile/rbmrec", "The second", "second"),
    ("The same on a dated log, with all four RBMs", "compile-dated/rbmrec", "The second", "second"),
    ("Two `train --threads 1` at once", "side-by-side/rbmrec", "One alone", "alone"),
]


def rows(bench: Bench) -> Rows:
    @cache
    def torch() -> Row:
        return {"torch": bench.typical("-c", "import torch")["seconds"]}

    yield "epoch/rbmrec", lambda: _epoch(bench)
    if platform.machine() == "x86_64":
        yield "epoch-avx2/rbmrec", lambda: _epoch(bench, **_AVX2)
    yield "recommend/rbmrec", lambda: recommending(bench, bench.train("reference").model) | torch()
    yield "help/rbmrec", lambda: bench.typical(*RBMREC, "--help") | torch()
    yield "crossval/rbmrec", lambda: _crossval(bench)
    yield "compile/rbmrec", lambda: _compile(bench, "random")
    yield "compile-dated/rbmrec", lambda: _compile(bench, "time", "--members", ",".join(KINDS))
    yield "side-by-side/rbmrec", lambda: _side_by_side(bench)


def recommending(bench: Bench, model: str) -> Row:
    user = bench.home.models.load(model, lazy=True).dataset.users[41]  # 42, where ids count from 1
    return bench.typical(*RBMREC, "recommend", "--model", model, "--user", user)


def _epoch(bench: Bench, **variables: str) -> Row:
    """The two take turns, since a shared machine's speed drifts."""
    bench.prepare("reference")
    ours, theirs = [], []
    with patch.dict(os.environ, variables):
        for _ in range(1 if bench.shrink else 3):
            ours.append(bench.train_afresh("reference", *_ONE_RBM).epoch_seconds)
            theirs.append(float(bench.python("-m", "benchmarks.dense_loop", "reference").stdout))
    return {"seconds": statistics.median(ours), "textbook": statistics.median(theirs)}


def _crossval(bench: Bench) -> Row:
    from rbmrec_cli.jobs import crossval

    dataset, trainings, train = bench.dataset("ml-100k"), [], crossval.fit

    def timed_train(*arguments: Any, **options: Any) -> Any:
        started, model = time.perf_counter(), train(*arguments, **options)
        trainings.append(time.perf_counter() - started)
        return model

    rbmrec_cli.train(dataset, epochs=1, device="cpu")  # which loads the kernels
    with patch.object(crossval, "fit", timed_train):
        seconds = timed(rbmrec_cli.crossval, dataset, device="cpu")
    return {"seconds": seconds, "trainings": sum(trainings)}


def _compile(bench: Bench, split: str, *flags: str) -> Row:
    bench.given[data := f"warm-up-{split}"] = [bench.generated("warm-up"), "--split", split]
    bench.prepare(data)
    fresh = bench.environment | {"NUMBA_CACHE_DIR": str(bench.scratch / f"{data}-kernels")}
    first, second = (
        process.python([*RBMREC, "train", "--data", data, *flags], fresh) for _ in "12"
    )
    return {"seconds": first.seconds, "second": second.seconds}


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
            reference,
            amount(theirs := got(row, field), " s"),
            amount(theirs / ours, "×"),
        ]
        for job, row, reference, field in _LINES
        if row in got.rows
    ]
    return {"speed": table(["Job", "rbmrec", "Compared with", "Its time", "Speed-up"], lines)}
