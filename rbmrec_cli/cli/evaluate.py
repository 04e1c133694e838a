"""`rbmrec eval`"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.judging import Judging
from rbmrec_cli.cli.options import ModelChoice, load_dataset
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.readers.options import LogOptions

if TYPE_CHECKING:
    from rbmrec_cli.store.model_file import StoredModel


def _file(text: str) -> Any:
    return typer.Option(metavar="FILE", help=text)


@dataclass
class Files:
    test: Annotated[list[Path] | None, _file("Score the model on these later entries.")] = None
    predictions: Annotated[
        Path | None, _file("Score another tool's user,item,predicted_rating.")
    ] = None
    lists: Annotated[Path | None, _file("Score another tool's user,rank,item.")] = None


def evaluate(
    choice: ModelChoice,
    judging: Judging,
    against: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Add the paired difference from this model or baseline."),
    ] = None,
    *,
    files: Files,
    reading: LogOptions,
    compute: ComputeOptions,
    output: Output,
) -> None:
    """Score a model on held-out ratings, beside the simple baselines.

    --test is read with the flags that `prepare` had, unless others are given.

    \b
    Examples:
      rbmrec eval
      rbmrec eval --top 5,10,20 --against ease
      rbmrec eval --model best --against classic --json
      rbmrec eval --lists theirs.csv
    """
    from rbmrec_cli.jobs import evaluate as workflow
    from rbmrec_cli.store.home import Home

    flags = reading.given()
    given: dict[str, Any] = judging.given() | {"note": terminal.note}
    if files.predictions or files.lists:
        if choice.model or files.test or flags.keys() - {"encoding"}:
            raise UsageError(
                "--predictions and --lists are scored on the split of --data. Leave out --model, "
                "--test and the flags that read it; --against MODEL compares them with a model."
            )
        dataset = load_dataset(choice.data)
        given |= {"predictions": files.predictions, "lists": files.lists} | flags
        given["against"] = _rival(against, dataset.name, compute)
        with terminal.progress("Scoring"):
            document = workflow.evaluate_outputs(dataset, **given).document
    else:
        stored = choice.load(compute)
        given |= {"test": files.test, "reading": flags, "home": Home()}
        given["against"] = _rival(against, stored.dataset.name, compute)
        with terminal.progress("Scoring"):
            document = workflow.evaluate(stored, **given).document
    head = {name: document[name] for name in ("model", "data", "split", "metrics")}
    output.report(
        document,
        lambda: [*tables(document), *_breakdowns(document)],
        None if output.kind == "jsonl" else [head],
    )


def _rival(name: str | None, data: str, compute: ComputeOptions) -> "StoredModel | str | None":
    """What `--against` names. A model wins over a baseline of the same name."""
    from rbmrec_cli.baselines.methods import METHODS
    from rbmrec_cli.jobs.evaluate import BASELINE_PREFIX
    from rbmrec_cli.store.home import Home

    if name is None or name.startswith(BASELINE_PREFIX):
        return name
    if name in METHODS and name not in Home().models:
        return name
    return ModelChoice(name, data if name == "best" else None).load(compute)


def tables(document: Row) -> Iterator[Any]:
    """The metrics, and their paired differences if there are any."""
    from rbmrec_cli.evaluation.metrics import as_loss
    from rbmrec_cli.jobs.evaluate import ALWAYS_LIKE

    metrics, rows = document["metrics"], []
    for name, value in metrics.items():
        if value is not None:
            best = document["baselines"].get(name, {})
            own = {"metric": name, "model": value, "95% interval": _span(document, name, "")}
            rows.append(own | {"baseline": best.get("value"), "which": best.get("name")})
            if name == "like_error" and "sampled_loss" in metrics and best["name"] != ALWAYS_LIKE:
                always = {"baseline": document["always_like"][name], "which": ALWAYS_LIKE}
                rows.append(dict.fromkeys(own, "") | always)
    part = "later entries" if document["split"] == "later" else f"the {document['split']} part"
    title = "{model} on {part} of {data}: {ratings:,} ratings".format(part=part, **document)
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


def _breakdowns(document: Row) -> Iterator[Any]:
    top = document["top"][0]
    shown = ["rmse", f"ndcg@{top}", f"recall@{top}", f"list_share@{top}"]
    for key, title, span, size in (
        ("by_history_length", "By the length of the user's history", "entries", "users"),
        ("by_item_popularity", "By the item's popularity", "times chosen", "items"),
    ):
        rows = [
            {span: "{from:,} to {to:,}".format(**group), size: group[size], **group["metrics"]}
            for group in document[key]
        ]
        columns = [name for name in shown if any(row.get(name) is not None for row in rows)]
        if len(rows) > 1:
            yield terminal.table(rows, [span, size, *columns], title)


def _span(result: Row, metric: str, sign: str) -> str | None:
    ends = result["intervals"].get(metric)
    return ends and " to ".join(f"{end:{sign}.4f}" for end in ends)
