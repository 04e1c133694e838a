"""Default training on CUDA beside two threads of the CPU, and the CUDA model's scores on both."""

import sys
from functools import partial

from benchmarks import sets
from benchmarks.bench import NDCG, Bench, Rows
from benchmarks.markdown import amount, score, table
from benchmarks.results import Results, Row

# Between them they train every member. The generated ones need no --data.
SETS = ("reference", "ml-1m-dated", "10m", "shop-tenth")
_COLUMNS = {  # a row's field, and its heading
    "cuda_epoch_seconds": "An epoch's steps",
    "cpu_epoch_seconds": "On the CPU",
    "cuda_seconds": "Training",
    "cpu_seconds": "On the CPU",
    "cuda_process": "Whole process",
    "cpu_process": "On the CPU",
    "cuda_rmse": "RMSE",
    "cpu_rmse": "On the CPU",
    f"cuda_{NDCG}": "nDCG@10",
    f"cpu_{NDCG}": "On the CPU",
    "scoring_gap": "One model, scored on both: largest gap",
}


def rows(bench: Bench) -> Rows:
    import torch

    if not torch.cuda.is_available():
        print("gpu: PyTorch finds no CUDA device here, so nothing is measured.", file=sys.stderr)
        return
    for name in SETS:
        if bench.data or name in sets.GENERATED:
            yield f"{name}/rbmrec", partial(measure, bench, name, torch.cuda.get_device_name())


def measure(bench: Bench, name: str, card: str, device: str = "cuda") -> Row:
    row: Row = {"card": card}
    for side, own in (("cpu", "cpu"), ("cuda", device)):
        run = bench.train(name, "--device", own, "--threads", 2)
        scores = bench.test(run, "--device", own)
        times = {"epoch_seconds": run.epoch_seconds, "seconds": run.report["seconds"]}
        figures = scores | times | {"process": run.seconds}
        row |= {f"{side}_{field}": value for field, value in figures.items()}
    gaps = [abs(it - scores[metric]) for metric, it in bench.test(run).items() if it is not None]
    return row | {"scoring_gap": max(gaps)}


def tables(got: Results) -> dict[str, str]:
    def cell(row: str, field: str) -> str:
        is_time = field.endswith(("seconds", "process"))
        return amount(got(row, field), " s") if is_time else score(got(row, field))

    lines = [
        [row.partition("/")[0], figures["card"], *(cell(row, field) for field in _COLUMNS)]
        for row, figures in got.rows.items()
    ]
    return {"gpu": table(["Set", "Card", *_COLUMNS.values()], lines)}
