"""A recommender built on Restricted Boltzmann Machines.

    model = rbmrec_cli.load()
    model.recommend("42", top=10)

The names in `__all__` are the whole public interface. They load on first use, which keeps the
command line quick to start.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rbmrec_cli.errors import RbmrecError

if TYPE_CHECKING:
    from rbmrec_cli.api import Filters, Neighbour, Prediction, Recommendation, Recommender, load

__version__ = "1.0.0"
__all__ = [
    "Filters",
    "Neighbour",
    "Prediction",
    "RbmrecError",
    "Recommendation",
    "Recommender",
    "load",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("rbmrec_cli.api"), name)
