"""Whether the defaults hold across a sweep, and what the final pass is worth."""

from functools import partial

from benchmarks.bench import NDCG, Bench, Rows, headline
from benchmarks.markdown import grid, score
from benchmarks.results import Results, Row

_SWEEPS = {"hidden": (10, 30, 100, 300, 1000), "k": (1, 3, 10, 25)}
_SETS = {"ml-100k": "ML-100K"}
_PASSES = {"without": ("--final-epochs", 0), "with": ()}


def rows(bench: Bench) -> Rows:
    def validated(*flags: object) -> Row:
        return headline(bench.train("ml-100k", *flags).report["metrics"])

    def tested(data: str, *flags: object) -> Row:
        return bench.test(bench.train(data, *flags))

    for flag, values in _SWEEPS.items():
        for value in values:
            yield f"{flag}/{value}", partial(validated, f"--{flag}", value)
    for data in _SETS:
        for name, flags in _PASSES.items():
            yield f"{data}/{name}-final-pass", partial(tested, data, *flags)


def tables(got: Results) -> dict[str, str]:
    def cell(row: str, metric: str) -> str:
        return score(got(row, metric))

    metrics = {"rmse": "RMSE", NDCG: "nDCG@10"}
    flags = {
        f"{flag}/{it}": f"`--{flag} {it}`" for flag, values in _SWEEPS.items() for it in values
    }
    passes = {
        f"{data}/{name}-final-pass": f"{label}, {name} the final pass"
        for data, label in _SETS.items()
        for name in _PASSES
    }
    return {
        "stability": grid("On validation", flags, metrics, cell),
        "final-pass": grid("On the test part", passes, metrics, cell),
    }
