"""Cross-validation: a model and some baselines, trained and scored on the same folds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

import numpy as np

from rbmrec_cli.baselines import methods
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.errors import Note, Progress, RbmrecError, no_progress
from rbmrec_cli.evaluation.evaluator import Metrics
from rbmrec_cli.jobs.compute import Compute
from rbmrec_cli.jobs.datasets import open_dataset
from rbmrec_cli.jobs.holdout import Holdout
from rbmrec_cli.jobs.later import split_by
from rbmrec_cli.jobs.options import CrossvalOptions, ListMetricOptions
from rbmrec_cli.jobs.rivals import Rivals
from rbmrec_cli.jobs.train import fit
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.training.config import Config

if TYPE_CHECKING:
    import pandas as pd

MODEL = "rbmrec"
_VALID_SHARE = 0.05  # of what a fold may learn from, held out for stopping and for settings


@dataclass(frozen=True)
class CrossValidation:
    """The scores of a model and some baselines on each fold."""

    document: dict[str, Any]  # what `crossval --json` prints

    @property
    def mean(self) -> dict[str, Metrics]:
        """Over the folds and seeds, by the name of the model or baseline."""
        return {row["name"]: row["mean"] for row in self.document["summary"]}

    @property
    def sd(self) -> dict[str, Metrics]:
        """The sample standard deviations, likewise."""
        return {row["name"]: row["sd"] for row in self.document["summary"]}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each fold, seed and name."""
        import pandas as pd

        return pd.DataFrame(
            {key: row[key] for key in ("fold", "seed", "name")} | row["metrics"]
            for row in self.document["folds"]
        )


def crossval(options: CrossvalOptions, progress: Progress = no_progress) -> CrossValidation:
    """Train and score on each of several folds. Each seed draws its own folds and weights.

    Args:
        options: How many folds, and how to train.
        progress: Shown during each fold.
    """
    config, compute = Config.of(**options.given(Settings)), options.compute(progress)
    folds, seeds, names, note = options.folds, options.seeds, options.baselines, options.note
    dataset = open_dataset(options.data, note)
    if options.include_rated and dataset.repeats and dataset.split_method != "time":
        raise RbmrecError(
            "Random folds keep a pair's repeats together, so --include-rated has none to find. "
            "Prepare the data with --split time, for rolling windows."
        )
    for name in names:
        methods.check(name, dataset)
    rolling = dataset.split_method == "time"
    if not rolling and dataset.split_method != "random":
        note(f"The folds are random, whatever --split {dataset.split_method} holds out.")
    rows = []
    for seed in range(config.seed, config.seed + seeds):
        splits = rolling_windows(dataset, folds) if rolling else random_folds(dataset, folds, seed)
        for fold, split in enumerate(splits, 1):
            with progress(f"Fold {fold} of {folds}, seed {seed}"):
                part = Holdout.of(split, **options.given(ListMetricOptions))
                found = _scores(part, replace(config, seed=seed), compute, names, note)
            rows += [{"fold": fold, "seed": seed, "name": n, "metrics": it} for n, it in found]
    document = {"data": dataset.name, "method": "rolling" if rolling else "random"}
    return CrossValidation(
        document | {"top": list(part.tops), "folds": rows, "summary": _summary(rows)}
    )


def random_folds(dataset: Dataset, folds: int, seed: int) -> Iterator[Dataset]:
    """The dataset with each fold in turn as its test part. A pair's repeats stay together."""
    pairs = np.unique(dataset.ratings.keys, return_inverse=True)[1]
    count, rng = int(pairs.max()) + 1, np.random.default_rng(seed)
    if count < 2 * folds:
        raise RbmrecError(f"{dataset.name} has {count:,} pairs: too few for {folds} folds.")
    fold_of, dataset = rng.permutation(count) % folds, split_by(dataset, "random")
    for fold in range(folds):
        parts = np.where(fold_of == fold, Part.TEST, Part.TRAIN).astype(np.uint8)
        rest = np.flatnonzero(fold_of != fold)
        parts[rng.choice(rest, round(_VALID_SHARE * len(rest)), replace=False)] = Part.VALID
        yield replace(dataset, parts=parts[pairs], fold_in=None)


def rolling_windows(dataset: Dataset, folds: int) -> Iterator[Dataset]:
    """Time is cut into one more window than there are folds, each with about as many interactions.

    Each window but the first is a test part, with all that came before it and nothing later.
    """
    ratings, times = dataset.ratings, dataset.ratings.times
    if times is None:
        raise RbmrecError(f"{dataset.name} was stored without its times. Prepare it again.")
    ends = _quantiles(times, np.arange(1, folds + 2) / (folds + 1))
    if len(np.unique(ends)) <= folds:
        raise RbmrecError(f"{dataset.name} has too few dates for {folds} windows. Lower --folds.")
    for start, end in pairwise(ends):
        own = times[times <= end]
        valid = (own >= _quantiles(own[own <= start], 1 - _VALID_SHARE)) & (own > own.min())
        parts = np.select([own > start, valid], [Part.TEST, Part.VALID]).astype(np.uint8)
        yield replace(dataset, ratings=ratings.where(times <= end), parts=parts)


def _quantiles(times: Array, shares: Array | float) -> Array:
    return np.quantile(times, shares, method="lower")


def _scores(
    part: Holdout, config: Config, compute: Compute, baselines: Iterable[str], note: Note
) -> list[tuple[str, Metrics]]:
    with compute.backend(note) as backend:
        model = fit(part.dataset, config, backend, name=MODEL)
        found = [(MODEL, part.run_model(model).scores.metrics)]
    rivals, seed = Rivals(part, model, backend.device), config.seed % 2**32
    with compute.limited():
        return found + [(name, rivals.result(name, seed=seed).metrics) for name in baselines]


def _summary(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The mean and the sample standard deviation of each metric, over the runs that have it."""
    summary = []
    for name in dict.fromkeys(row["name"] for row in rows):
        runs = [row["metrics"] for row in rows if row["name"] == name]
        values = {key: [run[key] for run in runs if run[key] is not None] for key in runs[0]}
        mean = {key: fmean(own) if own else None for key, own in values.items()}
        sd = {key: stdev(own) if len(own) > 1 else None for key, own in values.items()}
        summary.append({"name": name, "mean": mean, "sd": sd})
    return summary
