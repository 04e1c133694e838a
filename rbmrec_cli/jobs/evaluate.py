"""Scoring a model, or another tool's output, with intervals and beside the baselines."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rbmrec_cli.baselines import methods
from rbmrec_cli.baselines.fitting import FitOptions
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import Progress, RbmrecError, no_progress
from rbmrec_cli.evaluation import bootstrap, breakdown
from rbmrec_cli.evaluation.evaluator import Metrics, Scores, per_user_error
from rbmrec_cli.evaluation.metrics import as_loss
from rbmrec_cli.jobs import holdout
from rbmrec_cli.jobs.compute import Compute
from rbmrec_cli.jobs.datasets import open_dataset
from rbmrec_cli.jobs.holdout import Holdout, Scored
from rbmrec_cli.jobs.later import Later, read_later
from rbmrec_cli.jobs.models import open_model
from rbmrec_cli.jobs.options import EvaluateOptions, HoldoutOptions, ModelChoice
from rbmrec_cli.readers.options import LogOptions
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel

if TYPE_CHECKING:
    import pandas as pd


Rival = StoredModel | str  # a model, or the name of a baseline
BASELINE_PREFIX = "baseline:"
ALWAYS_LIKE = "always like"
_LEFT_OUT = {
    "learnt": "pairs that the model has learnt from",
    "unknown_users": "interactions of users that it does not know",
    "unknown_items": "interactions of items that it does not list",
}


@dataclass(frozen=True)
class Evaluation:
    """The scores of one model, or of another tool's output."""

    document: dict[str, Any]  # what `eval --json` prints

    @property
    def metrics(self) -> Metrics:
        """By name. One that does not apply is None."""
        return self.document["metrics"]

    @property
    def intervals(self) -> dict[str, bootstrap.Interval]:
        """The 95% interval of each metric, by a bootstrap over users."""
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


def evaluate(options: EvaluateOptions, progress: Progress = no_progress) -> Evaluation:
    """Score a model on a held-out part or on later interactions, or score another tool's output.

    Args:
        options: What to score, and how.
        progress: Shown while it works.
    """
    compute, note = options.compute(), options.note
    with compute.limited(), progress("Scoring"):
        if options.is_external:
            dataset = open_dataset(options.data, note)
            return _external(dataset, _rival(options, dataset, compute), options)
        model = compute.scoring(open_model(options, note))
        rival = _rival(options, model.dataset, compute)
        if options.test is not None:
            return _on_later(model, rival, options)
        holdout.check_unseen(model)
        if holdout.is_stored(options.model):
            holdout.check_current(model)
        _check_rival(rival, model.dataset)
        part = Holdout.of(model.dataset, model, note=note, **options.given(HoldoutOptions))
        return Evaluation(_document(model.name, part, part.run_model(model), rival))


def _rival(options: EvaluateOptions, dataset: Dataset, compute: Compute) -> Rival | None:
    """What `--against` names. A model wins over a baseline of the same name."""
    if (name := options.against) is None:
        return None
    if isinstance(name, str) and (
        name.startswith(BASELINE_PREFIX) or (name in methods.METHODS and name not in Home().models)
    ):
        return name
    choice = ModelChoice(model=name, data=dataset.name if name == "best" else None)
    return compute.scoring(open_model(choice, options.note))


def _external(dataset: Dataset, rival: Rival | None, options: EvaluateOptions) -> Evaluation:
    from rbmrec_cli.jobs.external import External  # which loads pandas

    _check_rival(rival, dataset)
    part = Holdout.of(dataset, note=options.note, **options.given(HoldoutOptions))
    found = External.read(part, options.predictions, options.lists, options.encoding or "utf-8")
    document = _document(found.name, part, part.score(found.predictions), rival)
    return Evaluation(document | found.counts)


def _on_later(model: StoredModel, against: Rival | None, options: EvaluateOptions) -> Evaluation:
    note = options.note
    later = Later.of(
        model, read_later(options.test, model.dataset, options.given(LogOptions), note)
    )
    left_out = "; ".join(f"{n:,} {_LEFT_OUT[why]}" for why, n in later.left_out.items() if n)
    if not later.size:
        raise RbmrecError(
            f"--test has nothing to score {model.name} on: it holds {left_out}. "
            "Give it later interactions of the model's own users and items."
        )
    if left_out:
        note(f"Left out of --test: {left_out}.")
    _check_rival(against, model.dataset, may_be_refitted=not later.from_test_part)
    if isinstance(against, StoredModel):
        against = later.applied_to(against)
    part = Holdout.of(later.dataset, note=note, **options.given(HoldoutOptions))
    scored = part.run_model(later.applied_to(model))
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
    options = FitOptions(include_rated=part.include_rated)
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
