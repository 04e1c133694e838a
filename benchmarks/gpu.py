"""Default training on CUDA beside the CPU, and one model's scores on both."""

import sys
from functools import partial

from benchmarks.bench import NDCG, Bench, Rows
from benchmarks.markdown import amount, score, table
from benchmarks.results import Results, Row


def rows(bench: Bench) -> Rows:
    import torch

    if not torch.cuda.is_available():
        print("gpu: PyTorch finds no CUDA device here, so nothing is measured.", file=sys.stderr)
        return
    yield "cuda/rbmrec", lambda: _measure(bench, "cuda") | {"device": torch.cuda.get_device_name()}
    yield "cpu/rbmrec", partial(_measure, bench, "cpu")


def _measure(bench: Bench, device: str) -> Row:
    run = bench.train("reference", "--device", device)
    on_cpu = {f"cpu_{name}": value for name, value in bench.test(run).items()}
    times = {"training": run.report["seconds"], "seconds": run.seconds, "device": device}
    return bench.test(run, "--device", device) | on_cpu | times


def tables(got: Results) -> dict[str, str]:
    lines = [
        [
            figures["device"],
            *(amount(got(row, name), " s") for name in ("training", "seconds")),
            *(score(got(row, name)) for name in ("rmse", "cpu_rmse", NDCG, f"cpu_{NDCG}")),
        ]
        for row, figures in got.rows.items()
    ]
    header = ["Device", "Training", "Whole process", "RMSE", "On the CPU", "nDCG@10", "On the CPU"]
    return {"gpu": table(header, lines)}
