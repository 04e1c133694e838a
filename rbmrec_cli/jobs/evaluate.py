"""Scoring a model, or another tool's output, with intervals and beside the baselines."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rbmrec_cli.baselines import methods
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import Progress, RbmrecError, no_progress
from rbmrec_cli.evaluation import bootstrap, breakdown
from rbmrec_cli.evaluation.evaluator import Evaluator, Metrics, Scores, per_user_error
from rbmrec_cli.evaluation.metrics import as_loss, is_judged
from rbmrec_cli.jobs import holdout
from rbmrec_cli.jobs.compute import Compute
from rbmrec_cli.jobs.datasets import open_dataset
from rbmrec_cli.jobs.holdout import Holdout, Scored
from rbmrec_cli.jobs.later import Later, read_later
from rbmrec_cli.jobs.models import open_model
from rbmrec_cli.jobs.options import EvaluateOptions, HoldoutOptions, ModelChoice
from rbmrec_cli.jobs.rivals import Rivals
from rbmrec_cli.readers.options import LogOptions
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel
from rbmrec_cli.store.scores import Result

if TYPE_CHECKING:
    import pandas as pd


Against = StoredModel | str  # a model, or the name of a baseline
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

    def rows(self) -> list[dict[str, Any]]:
        """A row for each metric that applies: its interval, its baseline and the verdict."""
        return [
            {"metric": name, "value": value, "low": low, "high": high}
            | {"baseline": best.get("name"), "baseline_value": best.get("value")}
            | {"verdict": best.get("verdict")}
            for name, value in self.metrics.items()
            if value is not None
            for low, high in [self.intervals.get(name, [None, None])]
            for best in [self.document["baselines"].get(name, {})]
        ]

    def to_frame(self) -> "pd.DataFrame":
        """The `rows`, with the differences from `against` if there are any."""
        import pandas as pd

        rows = self.rows()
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
    with compute.limited():
        if options.is_external:
            dataset = open_dataset(options.data, note)
            return _external(dataset, _against(options, dataset, compute), options, progress)
        model = compute.scoring(open_model(options, note))
        against = _against(options, model.dataset, compute)
        if options.test is not None:
            return _on_later(model, against, options, progress)
        holdout.check_unseen(model)
        if holdout.is_stored(options.model):
            holdout.check_current(model)
        _check_against(against, model.dataset)
        if model.dataset.repeats and not options.include_rated:
            note("Only items new to each user count. --include-rated counts repeats too.")
        part = Holdout.of(model.dataset, model, note=note, **options.given(HoldoutOptions))
        added = {"likelihood": part.likelihoods(model)} if options.likelihood else {}
        return Evaluation(_judged(model, Rivals(part, model, progress=progress), against) | added)


def scores_beside_baselines(model: StoredModel) -> list[dict[str, Any]]:
    """Return `Evaluation.rows` of a model's test part. Unlike `evaluate`, it caps no threads."""
    holdout.check_unseen(model)
    return Evaluation(_judged(model, Rivals(Holdout.of(model.dataset), model), None)).rows()


def verdict(metric: str, difference: bootstrap.Interval) -> str:
    """Say what the interval of a difference, ours less theirs, shows."""
    low, high = sorted(as_loss(metric, end) for end in difference)
    words = ("better", "worse") if is_judged(metric) else ("higher", "lower")
    return words[0] if high < 0 else words[1] if low > 0 else "unclear"


def _against(options: EvaluateOptions, dataset: Dataset, compute: Compute) -> Against | None:
    """What `--against` names. A model wins over a baseline of the same name."""
    if (name := options.against) is None:
        return None
    if isinstance(name, str) and (
        name.startswith(BASELINE_PREFIX) or (name in methods.METHODS and name not in Home().models)
    ):
        return name
    choice = ModelChoice(model=name, data=dataset.name if name == "best" else None)
    return compute.scoring(open_model(choice, options.note))


def _external(
    dataset: Dataset, against: Against | None, options: EvaluateOptions, progress: Progress
) -> Evaluation:
    from rbmrec_cli.jobs.external import External  # which loads pandas

    _check_against(against, dataset)
    part = Holdout.of(dataset, note=options.note, **options.given(HoldoutOptions))
    found = External.read(part, options.predictions, options.lists, options.encoding or "utf-8")
    document = _document(
        found.name, part.score(found.predictions), Rivals(part, progress=progress), against
    )
    return Evaluation(document | found.counts)


def _on_later(
    model: StoredModel, against: Against | None, options: EvaluateOptions, progress: Progress
) -> Evaluation:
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
    _check_against(against, model.dataset, may_be_refitted=not later.from_test_part)
    if isinstance(against, StoredModel):
        against = later.applied_to(against)
    part = Holdout.of(later.dataset, note=note, **options.given(HoldoutOptions))
    document = _judged(later.applied_to(model), Rivals(part, model, progress=progress), against)
    if options.likelihood:
        document["likelihood"] = part.likelihoods(later.applied_to(model))
    return Evaluation(document | {"split": "later", "left_out": later.left_out})


def _check_against(
    against: Against | None, dataset: Dataset, *, may_be_refitted: bool = False
) -> None:
    if isinstance(against, str):
        methods.check(against.removeprefix(BASELINE_PREFIX), dataset)
    elif against is not None:
        if not may_be_refitted:
            holdout.check_unseen(against)
        holdout.check_trained_on(against, dataset)


def _judged(model: StoredModel, rivals: Rivals, against: Against | None) -> dict[str, Any]:
    with rivals.progress("Scoring"):
        scored = rivals.holdout.run_model(model)
    return _document(model.name, scored, rivals, against)


def _document(name: str, scored: Scored, rivals: Rivals, against: Against | None) -> dict[str, Any]:
    part, (predictions, scores) = rivals.holdout, scored
    evaluator, ours = part.evaluator, _result(name, scores)
    strongest, always_like = rivals.strongest(), _always_like(evaluator)
    if always_like:
        strongest["sampled_loss"] = always_like
    counts = part.dataset.before(part.part).column_counts
    document = {
        "model": name,
        **part.facts(),
        "metrics": scores.metrics,
        "intervals": bootstrap.intervals(ours.draws),
        "baselines": {
            metric: _beside(metric, ours, theirs)
            for metric, theirs in strongest.items()
            if metric in scores.metrics and theirs.metrics[metric] is not None
        },
        "baselines_learnt_validation": rivals.learnt_validation,
        "always_like": always_like and always_like.metrics,
        "by_history_length": breakdown.by_history_length(evaluator, scores),
        "by_item_popularity": breakdown.by_item_popularity(
            evaluator, predictions, counts, part.tops[0]
        ),
    }
    return document if against is None else document | {"against": _paired(ours, against, rivals)}


def _result(name: str, scores: Scores) -> Result:
    return Result(name, scores.metrics, 0.0, {}, [], bootstrap.draws(scores))


def _always_like(evaluator: Evaluator) -> Result | None:
    if not (evaluator.scale and evaluator.rated.size):
        return None
    loss, dislikes = (
        per_user_error(evaluator, yes=True),
        evaluator.rated.values < evaluator.scale.middle,
    )
    metrics = {"like_error": float(dislikes.mean()), "sampled_loss": loss.value()}
    return _result(ALWAYS_LIKE, Scores(metrics, {"sampled_loss": loss}))


def _beside(metric: str, ours: Result, theirs: Result) -> dict[str, Any]:
    lead = bootstrap.differences(ours.draws, {metric: theirs.draws[metric]}).get(metric)
    found = {"name": theirs.name, "value": theirs.metrics[metric]}
    return found | {"interval": lead, "verdict": lead and verdict(metric, lead)}


def _paired(ours: Result, against: Against, rivals: Rivals) -> dict[str, Any]:
    if isinstance(against, str):
        kind, theirs = "baseline", rivals.result(against.removeprefix(BASELINE_PREFIX))
    else:
        kind, theirs = "model", _result(against.name, rivals.holdout.run_model(against).scores)
    intervals = bootstrap.differences(ours.draws, theirs.draws)
    return {
        "model": theirs.name,
        "kind": kind,
        "metrics": theirs.metrics,
        "differences": {n: (ours.metrics[n] or 0) - (theirs.metrics[n] or 0) for n in intervals},
        "intervals": intervals,
    }
