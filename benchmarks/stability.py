"""Whether the defaults hold across a sweep, and what the final pass is worth."""

from functools import partial

from benchmarks.bench import NDCG, Bench, Rows, headline
from benchmarks.markdown import score, table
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
    sweeps = [
        [f"`--{flag} {value}`", *(score(got(f"{flag}/{value}", it)) for it in ("rmse", NDCG))]
        for flag, values in _SWEEPS.items()
        for value in values
    ]
    passes = [
        [
            label,
            *(
                score(got(f"{data}/{name}-final-pass", it))
                for it in ("rmse", NDCG)
                for name in _PASSES
            ),
        ]
        for data, label in _SETS.items()
    ]
    return {
        "stability": table(["Setting", "Validation RMSE", "Validation nDCG@10"], sweeps),
        "final-pass": table(["Set", "RMSE without", "With", "nDCG@10 without", "With"], passes),
    }
