"""The three textbook presets, beside the figures that were published for them."""

from benchmarks.bench import Bench, Rows
from benchmarks.markdown import score, table
from benchmarks.results import Results, Row

# The book measured a sample of ML-20M. Its RBM's figure compares 0..1 outputs with 1..5 stars.
_BOOK = {
    "constant": "1.05",
    "user-mean": "0.909",
    "item-mean": "0.914",
    "mf-1": "0.796",
    "mf-3": "0.765",
    "mf-5": "overfits",
}


def rows(bench: Bench) -> Rows:
    yield "binary/rbmrec", lambda: _binary(bench)
    yield "dense/rbmrec", lambda: _dense(bench)
    yield "dense/baselines", lambda: _baselines(bench)
    yield "softmax/rbmrec", lambda: bench.test(bench.train("reference", "--preset", "softmax"))


def _binary(bench: Bench) -> Row:
    run = bench.train("u1-whole", "--preset", "binary")
    report = bench.json("eval", "--model", run.model)
    row = {"train_loss": run.report["epochs"][-1]["train_loss"]}
    for metric in ("sampled_loss", "like_error"):
        row |= {
            metric: report["metrics"][metric],
            f"always_{metric}": report["always_like"][metric],
        }
    return row


def _dense(bench: Bench) -> Row:
    return {"mse": bench.train("book", "--preset", "dense").report["metrics"]["mse"]}


def _baselines(bench: Bench) -> Row:
    bench.prepare("book")
    methods = ("constant", "user-mean", "item-mean", "mf", "--factors", "1,3,5")
    report = bench.json("baseline", *methods, "--data", "book", "--split", "valid")
    return {result["name"]: result["metrics"]["mse"] for result in report["results"]}


def tables(got: Results) -> dict[str, str]:
    def measured(row: str, header: list[str], lines: list[list[str]]) -> str:
        return table(header, lines if any(name.startswith(row) for name in got.rows) else [])

    binary = [
        [label, *(score(got("binary/rbmrec", it)) for it in (name, f"always_{name}")), published]
        for label, name, published in [
            ("Sampled training loss", "train_loss", "0.245"),
            ("Sampled test loss", "sampled_loss", "0.25"),
            ("`like_error`", "like_error", "–"),
        ]
    ]
    dense = [[f"`{name}`", score(got("dense/baselines", name)), it] for name, it in _BOOK.items()]
    dense.append(["`--preset dense`", score(got("dense/rbmrec", "mse")), "9.33"])
    softmax = [["`--preset softmax`", score(got("softmax/rbmrec", "rmse")), "0.881"]]
    return {
        "binary": measured("binary", ["Measure", "rbmrec", 'Always "like"', "Published"], binary),
        "dense": measured("dense", ["Predictor", "Validation MSE", "The book, on ML-20M"], dense),
        "softmax": measured("softmax", ["Model", "Test RMSE", "Published"], softmax),
    }
