"""What k, CD against PCD, and H do to one RBM's error, likelihood and time, over several seeds."""

import statistics
from functools import partial

import rbmrec_cli
from benchmarks.bench import NDCG, Bench, Rows
from benchmarks.markdown import amount, beside, score, table
from benchmarks.results import Results, Row
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.evaluation.likelihood import likelihoods

_SEEDS = 3
_RBMS = {"softmax": {"preset": "softmax"}, "users": {"members": "users"}}
_RUNS = [(method, k, 100) for method in ("cd", "pcd") for k in (1, 10)]  # and H
_RUNS += [("cd", 1, 10), ("cd", 1, 500)]
_FIGURES = {
    "rmse": "RMSE",
    "pseudo_log_likelihood": "Pseudo-log-likelihood",
    "log_likelihood": "Log-likelihood",
    "free_energy_gap": "Free-energy gap",
    NDCG: "nDCG@10",
}


def rows(bench: Bench) -> Rows:
    for rbm, settings in _RBMS.items():
        for method, k, hidden in _RUNS:
            own = settings | {"method": method, "k": k, "hidden": hidden}
            yield f"{rbm}/{method}-{k}-{hidden}", partial(_over_seeds, bench, own)


def _over_seeds(bench: Bench, settings: Row) -> Row:
    runs = [_run(bench, settings, seed) for seed in range(2 if bench.shrink else _SEEDS)]
    figures = {name: [run[name] for run in runs] for name, it in runs[0].items() if it is not None}
    means = {name: statistics.mean(values) for name, values in figures.items()}
    return means | {f"{name} sd": statistics.stdev(values) for name, values in figures.items()}


def _run(bench: Bench, settings: Row, seed: int) -> Row:
    """Every run has the same epochs and keeps its last, so validation has chosen no weights."""
    data, epochs = bench.dataset("ml-100k"), 2 if bench.shrink else 20
    model = rbmrec_cli.train(
        data, epochs=epochs, keep="last", final_epochs=0, seed=seed, device="cpu", **settings
    )
    found = likelihoods(model.stored.scorer_before(Part.VALID), data, Part.VALID)["users"]
    seconds = statistics.median(epoch["seconds"] for epoch in model.epochs)
    return {name: model.metrics[name] for name in ("rmse", NDCG)} | found | {"seconds": seconds}


def tables(got: Results) -> dict[str, str]:
    def line(rbm: str, method: str, k: int, hidden: int) -> list[str]:
        row = f"{rbm}/{method}-{k}-{hidden}"
        cells = [beside(score(got(row, it), 3), score(got(row, f"{it} sd"), 3)) for it in _FIGURES]
        time = amount(got.ratio(row, f"{rbm}/cd-1-100"), "×")
        return [f"`{rbm}`, {method.upper()}-{k}, H = {hidden}", *cells, time]

    lines = [line(rbm, *run) for rbm in _RBMS for run in _RUNS]
    return {"studying": table(["RBM", *_FIGURES.values(), "An epoch's time"], lines)}
