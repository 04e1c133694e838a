"""The names that `rbmrec_cli` exports."""

from pathlib import Path

from rbmrec_cli.recommender import Note, Recommender
from rbmrec_cli.serving.filters import Filters
from rbmrec_cli.serving.results import Neighbour, Prediction, Recommendation
from rbmrec_cli.store.home import Home

__all__ = ["Filters", "Neighbour", "Prediction", "Recommendation", "Recommender", "load"]


def load(model: str | Path | None = None, *, note: Note | None = None) -> Recommender:
    """Open a model by name or path: by default, the latest one of the default dataset.

    `note` hears of every guess, such as the film that a title was taken for.
    """
    home = Home()
    return Recommender(home.models.load(home.choose(model), lazy=True), note)
