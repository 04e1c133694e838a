"""The functions that `rbmrec_cli` exports. Their keywords are the flags of the commands.

Each checks its keywords, calls the job that the command calls, and prints nothing. It imports that
job when it is called, so that a program that only serves a model loads no pandas and no Numba.
"""

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs.datasets import open_dataset
from rbmrec_cli.jobs.models import list_models, open_model
from rbmrec_cli.jobs.options import (
    BaselineOptions,
    CrossvalOptions,
    Data,
    EvaluateOptions,
    FetchOptions,
    ForgetOptions,
    ListModelsOptions,
    LoadOptions,
    ModelChoice,
    PrepareOptions,
    TrainOptions,
)
from rbmrec_cli.keywords import keywords, python_errors, reword
from rbmrec_cli.options import option
from rbmrec_cli.recommender import Recommender
from rbmrec_cli.store.home import Home

if TYPE_CHECKING:
    from pandas import DataFrame

    from rbmrec_cli.jobs.baseline import Comparison
    from rbmrec_cli.jobs.crossval import CrossValidation
    from rbmrec_cli.jobs.evaluate import Evaluation


class _Fetch(FetchOptions, kw_only=False):
    name: str | None = option(None, "ml-100k, ml-1m or another MovieLens set.", flag=False)
    _: KW_ONLY
    origin: Any = option(None, "A mirror's URL, or an archive's path.", parse=str, flag=False)


@keywords(_Fetch)
def fetch(options: _Fetch) -> Dataset:
    """Download and prepare a MovieLens set, unless it is stored, and make it the default."""
    from rbmrec_cli.jobs import fetch as job

    try:
        return job.fetch(options)
    except RbmrecError as error:
        error.message = reword(error.message, {"--from": "origin"}, [options.origin])
        raise


@keywords(ListModelsOptions)
def models(options: ListModelsOptions) -> list[dict[str, Any]]:
    """List the registered models with their settings and validation scores, as `models` does."""
    return list_models(options)


@keywords(LoadOptions)
def load(options: LoadOptions) -> Recommender:
    """Open a model. `note` is then told of every guess, such as how a title was matched."""
    stored = open_model(ModelChoice(model=options.model), lazy=True)
    return Recommender(stored, options.note, Home())


@keywords(PrepareOptions)
def prepare(options: PrepareOptions) -> Dataset:
    """Read ratings and split them. `source`, `titles` and `test` are paths or DataFrames.

    With a `name`, the dataset is stored under it and becomes the default one.
    """
    from rbmrec_cli.jobs import prepare as job

    return job.prepare(options, save=options.name is not None)


@keywords(TrainOptions)
def train(options: TrainOptions) -> Recommender:
    """Train a model.

    With a `name`, the model is registered under it and becomes its dataset's default.
    """
    from rbmrec_cli.jobs import train as job

    callbacks = job.Callbacks(options.note, options.on_epoch)
    return Recommender(job.train(options, callbacks, save=options.name is not None), options.note)


@keywords(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> "Evaluation":
    """Score a model on held-out ratings, or another tool's `predictions` or `lists` on `data`."""
    from rbmrec_cli.jobs import evaluate as job

    return job.evaluate(options)


@keywords(BaselineOptions)
def baseline(options: BaselineOptions) -> "Comparison":
    """Score simpler methods by the evaluator that `evaluate` uses."""
    from rbmrec_cli.jobs import baseline as job

    return job.baseline(options)


@keywords(CrossvalOptions)
def crossval(options: CrossvalOptions) -> "CrossValidation":
    """Train and score a model, and any baselines, on each of several folds."""
    from rbmrec_cli.jobs import crossval as job

    return job.crossval(options)


@keywords(ForgetOptions)
def forget(options: ForgetOptions) -> dict[str, Any]:
    """Erase people from a stored dataset, its received events and its registered models.

    It returns the JSON of `rbmrec forget`. A model that is loaded already holds them until it is
    loaded again.
    """
    from rbmrec_cli.jobs import forget as job

    return job.forget(options)


@python_errors()
def export_split(data: Data = None) -> dict[str, "DataFrame"]:
    """Return the parts of a dataset by their names, as `rbmrec export split` writes them.

    Args:
        data: A dataset, a model or the name of either. None is the default dataset.
    """
    from rbmrec_cli.jobs.export import split_frames

    return split_frames(open_dataset(data))
