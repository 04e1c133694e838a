"""`rbmrec eval`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.compute import Compute
from rbmrec_cli.cli.judging import Judging
from rbmrec_cli.cli.options import Which
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row

if TYPE_CHECKING:
    from rbmrec_cli.store.model_file import Stored


def evaluate(
    which: Which,
    judging: Judging,
    against: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Add the paired difference from this model.")
    ] = None,
    *,
    compute: Compute,
    output: Output,
) -> None:
    """Score a model on held-out ratings, beside the simple baselines.

    \b
    Examples:
      rbmrec eval
      rbmrec eval --model best --against classic --json
    """
    stored = which.load(compute)
    judging.check(stored)
    other = None if against is None else Which(against).load(compute)
    if other:
        judging.check(other, stored.dataset)
    with terminal.progress("Scoring"):
        document = judged(stored, judging, other)
    head = {name: document[name] for name in ("model", "data", "split", "metrics")}
    output.report(document, lambda: tables(document), None if output.kind == "jsonl" else [head])


def judged(stored: "Stored", judging: Judging, other: "Stored | None" = None) -> dict[str, Any]:
    from rbmrec_cli.baselines import methods
    from rbmrec_cli.rbm.sampled import per_user_error
    from rbmrec_cli.scoring import bootstrap
    from rbmrec_cli.scoring.metrics import as_loss

    dataset = stored.dataset
    evaluator = judging.evaluator(dataset, stored)
    scores = judging.scores(stored, evaluator)
    simple = {
        fitted.name: evaluator.evaluate(fitted.scorer, judging.top).metrics
        for method in methods.simple(dataset)
        for fitted in methods.fit(method, dataset, judging.part, methods.Options())
    }
    if evaluator.scale and evaluator.rated.size:
        simple["always like"] = {
            "like_error": float((evaluator.rated.values < evaluator.scale.middle).mean()),
            "sampled_loss": per_user_error(evaluator, yes=True).value(),
        }
    best = {
        metric: {"name": name, "value": simple[name].get(metric)}
        for metric in scores.metrics
        for name in [min(simple, key=lambda name: as_loss(metric, simple[name].get(metric)))]
        if simple[name].get(metric) is not None
    }
    document = {
        "model": stored.name,
        "data": dataset.name,
        "split": judging.split,
        "users": len(evaluator.users),
        "ranked_users": len(evaluator.ranked),
        "ratings": evaluator.held_out.size,
        "metrics": scores.metrics,
        "intervals": bootstrap.intervals(scores),
        "baselines": best,
        "always_like": simple.get("always like"),
    }
    if other:
        theirs = judging.scores(other, evaluator)
        intervals = bootstrap.differences(scores, theirs)
        document["against"] = {
            "model": other.name,
            "metrics": theirs.metrics,
            "differences": {
                n: (scores.metrics[n] or 0) - (theirs.metrics[n] or 0) for n in intervals
            },
            "intervals": intervals,
        }
    return document


def tables(document: Row) -> Iterator[Any]:
    from rbmrec_cli.scoring.metrics import as_loss

    metrics, rows = document["metrics"], []
    for name, value in metrics.items():
        if value is not None:
            best = document["baselines"].get(name, {})
            own = {"metric": name, "model": value, "95% interval": _span(document, name, "")}
            rows.append(own | {"baseline": best.get("value"), "which": best.get("name")})
            if name == "like_error" and "sampled_loss" in metrics and best["name"] != "always like":
                always = {"baseline": document["always_like"][name], "which": "always like"}
                rows.append(dict.fromkeys(own, "") | always)
    title = "{model} on the {split} part of {data}: {ratings:,} ratings".format(**document)
    yield terminal.table(rows, title=title)
    if against := document.get("against"):
        rows = [
            {
                "metric": name,
                "other": against["metrics"][name],
                "difference": f"{difference:+.4f}",
                "95% interval": _span(against, name, "+"),
                "verdict": "better" if max(ends) < 0 else "worse" if min(ends) > 0 else "unclear",
            }
            for name, difference in against["differences"].items()
            for ends in [[as_loss(name, end) for end in against["intervals"][name]]]
        ]
        yield terminal.table(rows, title=f"{document['model']} against {against['model']}")


def _span(result: Row, metric: str, sign: str) -> str | None:
    ends = result["intervals"].get(metric)
    return ends and " to ".join(f"{end:{sign}.4f}" for end in ends)
