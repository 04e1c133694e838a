"""Scoring a model, or another tool's output, with intervals and beside the baselines."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from rbmrec_cli.baselines import methods
from rbmrec_cli.baselines.fitting import Options
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import Note, RbmrecError, UsageError, ignore
from rbmrec_cli.evaluation import bootstrap, breakdown
from rbmrec_cli.evaluation.evaluator import TOP, Metrics, Scores, per_user_error
from rbmrec_cli.evaluation.metrics import as_loss
from rbmrec_cli.jobs import holdout
from rbmrec_cli.jobs.holdout import Holdout, Scored, Top
from rbmrec_cli.jobs.later import Later
from rbmrec_cli.options import flag
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel

if TYPE_CHECKING:
    import pandas as pd

    from rbmrec_cli.jobs.sources import Sources

Rival = StoredModel | str  # a model, or the name of a baseline
BASELINE_PREFIX = "baseline:"
ALWAYS_LIKE = "always like"
_LEFT_OUT = {
    "learnt": "pairs that the model has learnt from",
    "unknown_users": "entries of users that it does not know",
    "unknown_items": "entries of items that it does not list",
}


@dataclass(frozen=True)
class Evaluation:
    document: dict[str, Any]  # what `eval --json` prints

    @property
    def metrics(self) -> Metrics:
        return self.document["metrics"]

    @property
    def intervals(self) -> dict[str, bootstrap.Interval]:
        return self.document["intervals"]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each metric that applies, with its interval and the best baseline's value."""
        import pandas as pd

        rows = [
            {"metric": name, "value": value, "low": low, "high": high}
            | {"baseline": best.get("name"), "baseline_value": best.get("value")}
            for name, value in self.metrics.items()
            if value is not None
            for low, high in [self.intervals.get(name, [None, None])]
            for best in [self.document["baselines"].get(name, {})]
        ]
        if against := self.document.get("against"):
            for row in rows:
                low, high = against["intervals"].get(row["metric"], [None, None])
                row["difference"] = against["differences"].get(row["metric"])
                row |= {"difference_low": low, "difference_high": high}
        return pd.DataFrame(rows)


def evaluate(
    model: StoredModel,
    *,
    split: str = "test",
    top: Top = TOP,
    include_rated: bool = False,
    against: Rival | None = None,
    test: "Sources" = None,
    reading: Mapping[str, Any] | None = None,
    home: Home | None = None,
    note: Note = ignore,
) -> Evaluation:
    """Score `model` on a held-out part, or on the later entries in `test`, a path or a frame.

    `reading` holds flags of `prepare`, for `test`. With a `home`, a model is refused if its
    dataset has been prepared differently there.
    """
    if test is not None:
        from rbmrec_cli.jobs.later_file import read_later

        if split != "test":
            raise UsageError("--test takes the place of the test part. Leave out --split.")
        later = Later.of(model, read_later(test, model.dataset, reading or {}, note))
        return _evaluate_later(model, later, top, include_rated, against, note)
    if reading:
        raise UsageError(f"{flag(min(reading))} says how to read a file. Add --test FILE.")
    holdout.check_unseen(model)
    holdout.check_current(model, home)
    _check_rival(against, model.dataset)
    part = Holdout.of(
        model.dataset, model, split=split, top=top, include_rated=include_rated, note=note
    )
    return Evaluation(_document(model.name, part, part.run_model(model), against))


def evaluate_outputs(
    dataset: Dataset,
    *,
    predictions: "Sources" = None,
    lists: "Sources" = None,
    split: str = "test",
    top: Top = TOP,
    include_rated: bool = False,
    against: Rival | None = None,
    encoding: str | None = None,
    note: Note = ignore,
) -> Evaluation:
    """Score another tool's predicted ratings, its lists, or both. Each is a path or a frame."""
    from rbmrec_cli.jobs.outputs import Outputs

    _check_rival(against, dataset)
    part = Holdout.of(dataset, split=split, top=top, include_rated=include_rated, note=note)
    outputs = Outputs.read(part, predictions, lists, encoding or "utf-8")
    document = _document(outputs.name, part, part.score(outputs.predictions), against)
    return Evaluation(document | outputs.counts)


def _evaluate_later(
    model: StoredModel,
    later: Later,
    top: Top,
    include_rated: bool,
    against: Rival | None,
    note: Note,
) -> Evaluation:
    left_out = "; ".join(f"{n:,} {_LEFT_OUT[why]}" for why, n in later.left_out.items() if n)
    if not later.size:
        raise RbmrecError(
            f"--test has nothing to score {model.name} on: it holds {left_out}. "
            "Give it later entries of the model's own users and items."
        )
    if left_out:
        note(f"Left out of --test: {left_out}.")
    _check_rival(against, model.dataset, may_be_refitted=not later.from_test_part)
    if isinstance(against, StoredModel):
        against = replace(against, dataset=later.dataset)
    part = Holdout.of(later.dataset, top=top, include_rated=include_rated, note=note)
    scored = part.run_model(replace(model, dataset=later.dataset))
    document = _document(model.name, part, scored, against)
    return Evaluation(document | {"split": "later", "left_out": later.left_out})


def _check_rival(rival: Rival | None, dataset: Dataset, *, may_be_refitted: bool = False) -> None:
    if isinstance(rival, str):
        methods.check(rival.removeprefix(BASELINE_PREFIX), dataset)
    elif rival is not None:
        if not may_be_refitted:
            holdout.check_unseen(rival)
        holdout.check_trained_on(rival, dataset)


def _document(name: str, part: Holdout, scored: Scored, rival: Rival | None) -> dict[str, Any]:
    evaluator, (predictions, scores) = part.evaluator, scored
    quick = methods.quick(part.dataset, include_rated=part.include_rated)
    simple = {method: _baseline_scores(method, part).metrics for method in quick}
    if evaluator.scale and evaluator.rated.size:
        simple[ALWAYS_LIKE] = {
            "like_error": float((evaluator.rated.values < evaluator.scale.middle).mean()),
            "sampled_loss": per_user_error(evaluator, yes=True).value(),
        }
    counts = part.dataset.before(part.part).column_counts
    document = {
        "model": name,
        **part.facts(),
        "metrics": scores.metrics,
        "intervals": bootstrap.intervals(scores),
        "baselines": _best_of(simple, scores.metrics),
        "always_like": simple.get(ALWAYS_LIKE),
        "by_history_length": breakdown.by_history_length(evaluator, scores),
        "by_item_popularity": breakdown.by_item_popularity(
            evaluator, predictions, counts, part.tops[0]
        ),
    }
    return document if rival is None else document | {"against": _paired(scores, rival, part)}


def _baseline_scores(method: str, part: Holdout) -> Scores:
    options = Options(include_rated=part.include_rated)
    return part.run(next(methods.fit(method, part.dataset, part.part, options)).scorer).scores


def _best_of(baselines: dict[str, Metrics], metrics: Metrics) -> dict[str, Any]:
    """The name and the value of the best baseline at each metric that any of them has."""
    return {
        metric: {"name": name, "value": baselines[name][metric]}
        for metric in metrics
        for name in [min(baselines, key=lambda it: as_loss(metric, baselines[it].get(metric)))]
        if baselines[name].get(metric) is not None
    }


def _paired(ours: Scores, rival: Rival, part: Holdout) -> dict[str, Any]:
    if isinstance(rival, str):
        name, kind = rival.removeprefix(BASELINE_PREFIX), "baseline"
        theirs = _baseline_scores(name, part)
    else:
        name, kind, theirs = rival.name, "model", part.run_model(rival).scores
    intervals = bootstrap.differences(ours, theirs)
    return {
        "model": name,
        "kind": kind,
        "metrics": theirs.metrics,
        "differences": {n: (ours.metrics[n] or 0) - (theirs.metrics[n] or 0) for n in intervals},
        "intervals": intervals,
    }
