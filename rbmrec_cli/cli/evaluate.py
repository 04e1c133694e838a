"""`rbmrec eval`, `rbmrec baseline` and `rbmrec crossval`"""

from collections.abc import Iterator, Sequence
from typing import Any

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.plots import Plot
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.jobs.options import BaselineOptions, CrossvalOptions, EvaluateOptions


def evaluate(options: EvaluateOptions, output: Output) -> None:
    """Score a model on held-out data, beside the strongest baselines.

    Each baseline is chosen on validation, and fitted once for a split. The verdict is unclear
    where the 95% interval of the difference includes 0. --test is read with the flags that
    `prepare` had, unless others are given.

    \b
    Predicted ratings, where lower is better:
      rmse, mse, mae  the root mean squared, mean squared and mean error
      like_error      the share put on the wrong side of the scale's middle
    \b
    Lists of N items, against what each user liked, where higher is better:
      ndcg@N          1 if those lead the list, less the lower they stand
      recall@N        the share of them that is listed
      precision@N     the share of the list that is among them
      map@N, mrr@N    the mean precision at each hit; 1 / the first hit's rank
      hit_rate@N      the share of users with any hit
    \b
    Lists too, where neither way is better:
      coverage@N      the share of the items that are on some list
      novelty@N       how little known the listed items are, in bits

    \b
    Examples:
      rbmrec eval
      rbmrec eval --top 5,10,20 --against ease
      rbmrec eval --model best --against classic --json
      rbmrec eval --lists theirs.csv
    """
    from rbmrec_cli.jobs import evaluate as job

    document = job.evaluate(options, terminal.progress).document
    head = {name: document[name] for name in ("model", "data", "split", "metrics")}
    head |= {"likelihood": document["likelihood"]} if options.likelihood else {}
    output.report(
        document,
        lambda: [*tables(document), *_breakdowns(document), *_likelihood(document)],
        None if output.kind == "jsonl" else [head],
    )


def tables(document: Row) -> Iterator[Any]:
    """The metrics, and their paired differences if there are any."""
    from rbmrec_cli.jobs.evaluate import ALWAYS_LIKE, verdict

    metrics, rows = {n: it for n, it in document["metrics"].items() if it is not None}, []
    for name, value in metrics.items():
        best = document["baselines"].get(name, {})
        own = {"metric": name, "model": value, "95% interval": _span(document, name, "")}
        own |= {"baseline": best.get("value"), "which": best.get("name")}
        rows.append(own | {"model is": best.get("verdict")})
        if name == "like_error" and "sampled_loss" in metrics:
            always = {"baseline": document["always_like"][name], "which": ALWAYS_LIKE}
            rows.append(dict.fromkeys(rows[-1], "") | always)
    part = "later interactions" if document["split"] == "later" else f"the {document['split']} part"
    title = "{model} on {part} of {data}: {ratings:,} held out".format(part=part, **document)
    yield terminal.table(rows, title=title, legend=f"{terminal.better(metrics)} See --help.")
    if against := document.get("against"):
        rows = [
            {
                "metric": name,
                "other": against["metrics"][name],
                "difference": f"{difference:+.4f}",
                "95% interval": _span(against, name, "+"),
                "model is": verdict(name, against["intervals"][name]),
            }
            for name, difference in against["differences"].items()
        ]
        legend = "difference: the model's less the other's. Unclear: its interval includes 0."
        title = f"{document['model']} against {against['model']}"
        yield terminal.table(rows, title=title, legend=legend)


def _breakdowns(document: Row) -> Iterator[Any]:
    top = document["top"][0]
    shown = ["rmse", f"ndcg@{top}", f"recall@{top}", f"list_share@{top}"]
    for key, title, span, size in (
        ("by_history_length", "By the length of the user's history", "interactions", "users"),
        ("by_item_popularity", "By the item's popularity", "times chosen", "items"),
    ):
        rows = [
            {span: "{from:,} to {to:,}".format(**group), size: group[size], **group["metrics"]}
            for group in document[key]
        ]
        columns = [name for name in shown if any(row.get(name) is not None for row in rows)]
        if len(rows) > 1:
            legend = terminal.better(name for name in columns if name != shown[-1])
            legend += " list_share: their part of the lists" * (shown[-1] in columns)
            yield terminal.table(rows, [span, size, *columns], title, legend)


def _likelihood(document: Row) -> Iterator[Any]:
    if found := document.get("likelihood"):
        names = "pseudo_log_likelihood", "free_energy_gap", "log_likelihood"
        rows = [
            {"rbm": rbm, **{name: own[name] for name in names}, "±": error and f"{error:.5f}"}
            for rbm, own in found.items()
            for error in [own["log_likelihood_error"]]
        ]
        columns = [name for name in rows[0] if any(row[name] is not None for row in rows)]
        title = "Likelihood, in nats for each held-out interaction"
        legend = "A higher likelihood is better. The gap grows as an RBM overfits."
        yield terminal.table(rows, columns, title, legend=legend)


def _span(result: Row, metric: str, sign: str) -> str | None:
    ends = result["intervals"].get(metric)
    return ends and " to ".join(f"{end:{sign}.4f}" for end in ends)


def baseline(options: BaselineOptions, plot: Plot, output: Output) -> None:
    """Score simpler methods by the evaluator that `eval` uses.

    Where no METHOD is named, the default model is scored beside them. They learn from the same
    interactions as the models, and their scores are cached.

    \b
    Examples:
      rbmrec baseline
      rbmrec baseline bias mf --factors 1,3,5 --model best
      rbmrec baseline --model best --model classic --plot scores.png
    """
    from rbmrec_cli.jobs import baseline as job

    document = job.baseline(options, terminal.progress, default_model=True).document
    results = document["results"]
    flat = [{name: row[name] for name in ("name", "metrics", "seconds")} for row in results]
    output.report(document, lambda: [_comparison_table(document)], flat)
    plot.comparison(document, document["top"][0])


def _comparison_table(document: Row) -> Any:
    rows = [
        {"method": result["name"], **result["metrics"], "seconds": f"{result['seconds']:.1f}"}
        for result in document["results"]
    ]
    shown, title = _headline_metrics(document["top"], rows), "The {split} part of {data}"
    if document["split"] == "test" and not document["baselines_learnt_validation"]:
        title += ", by weights that have not learnt validation"
    columns, legend = ["method", *shown, "seconds"], terminal.better(shown)
    return terminal.table(rows, columns, title.format(**document), legend)


def crossval(options: CrossvalOptions, output: Output) -> None:
    """Train and score on each of several folds. It registers nothing.

    \b
    Examples:
      rbmrec crossval --baselines bias,ease
      rbmrec crossval --folds 10 --seeds 3 --preset fast --out folds.csv
    """
    from rbmrec_cli.jobs import crossval as job

    document = job.crossval(options, terminal.progress).document
    output.report(document, lambda: [_folds_table(document)], document["folds"])


def _folds_table(document: Row) -> Any:
    summary = document["summary"]
    shown = _headline_metrics(document["top"], [row["mean"] for row in summary])
    rows = [
        {"method": row["name"]} | {it: _spread(row["mean"][it], row["sd"][it]) for it in shown}
        for row in summary
    ]
    runs = len(document["folds"]) // len(summary)
    kind = "rolling windows" if document["method"] == "rolling" else "folds"
    title = f"{document['data']}: mean ± sd over {runs} {kind}"
    return terminal.table(rows, title=title, legend=terminal.better(shown))


def _spread(mean: float | None, sd: float | None) -> str | None:
    return None if mean is None else f"{terminal.cell(mean)} ± {terminal.cell(sd)}"


def _headline_metrics(tops: Sequence[int], results: Sequence[Row]) -> list[str]:
    """The metrics that a table of methods shows: a few, of those that any of `results` has."""
    ranking = [f"{name}@{top}" for top in tops for name in ("ndcg", "recall")]
    names = ["rmse", "mse", "like_error", *ranking]
    return [name for name in names if any(own[name] is not None for own in results)]
