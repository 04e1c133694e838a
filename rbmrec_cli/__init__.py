"""A recommender built on Restricted Boltzmann Machines.

    data = rbmrec_cli.prepare("ratings.csv")
    model = rbmrec_cli.train(data)
    model.recommend("42", top=10)

The names in `__all__` are the whole public interface. They load on first use, which keeps the
command line quick to start.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rbmrec_cli.errors import RbmrecError

if TYPE_CHECKING:
    from rbmrec_cli.api import (
        baseline,
        crossval,
        evaluate,
        export_split,
        fetch,
        forget,
        load,
        models,
        prepare,
        train,
    )
    from rbmrec_cli.data.dataset import Dataset
    from rbmrec_cli.jobs.baseline import Comparison
    from rbmrec_cli.jobs.crossval import CrossValidation
    from rbmrec_cli.jobs.evaluate import Evaluation
    from rbmrec_cli.recommend.inspection import HiddenUnit
    from rbmrec_cli.recommend.options import Filters
    from rbmrec_cli.recommend.results import (
        AudienceMember,
        Neighbour,
        Prediction,
        Recommendation,
        ResultList,
        SearchResult,
        SourcedNeighbour,
    )
    from rbmrec_cli.recommend.trained_rbm import TrainedRbm
    from rbmrec_cli.recommender import Recommender

__version__ = "3.0.0"
__all__ = [
    "AudienceMember",
    "Comparison",
    "CrossValidation",
    "Dataset",
    "Evaluation",
    "Filters",
    "HiddenUnit",
    "Neighbour",
    "Prediction",
    "RbmrecError",
    "Recommendation",
    "Recommender",
    "ResultList",
    "SearchResult",
    "SourcedNeighbour",
    "TrainedRbm",
    "baseline",
    "crossval",
    "evaluate",
    "export_split",
    "fetch",
    "forget",
    "load",
    "models",
    "prepare",
    "train",
]
_MODULES = {  # of the classes. The functions are in `api`
    "AudienceMember": "recommend.results",
    "Comparison": "jobs.baseline",
    "CrossValidation": "jobs.crossval",
    "Dataset": "data.dataset",
    "Evaluation": "jobs.evaluate",
    "Filters": "recommend.options",
    "HiddenUnit": "recommend.inspection",
    "Neighbour": "recommend.results",
    "Prediction": "recommend.results",
    "Recommendation": "recommend.results",
    "Recommender": "recommender",
    "ResultList": "recommend.results",
    "SearchResult": "recommend.results",
    "SourcedNeighbour": "recommend.results",
    "TrainedRbm": "recommend.trained_rbm",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
