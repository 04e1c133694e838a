"""Two models trained and scored on synthetic data: one of ratings, one of what comes next."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.synthetic import PARTS, demo_dataset, series_dataset
from rbmrec_cli.errors import Note
from rbmrec_cli.files import check_writable
from rbmrec_cli.jobs.compute import Compute
from rbmrec_cli.jobs.evaluate import Evaluation, evaluate
from rbmrec_cli.jobs.options import EvaluateOptions
from rbmrec_cli.jobs.train import Callbacks, fit
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel, write_model
from rbmrec_cli.training.config import Config

History = Mapping[str, float | None]


class Example(NamedTuple):
    model: StoredModel
    evaluation: Evaluation
    history: History  # of a new user, to make a list for


def demo(compute: Compute, callbacks: Callbacks) -> Iterator[Example]:
    """Train and score each model in turn, on `compute`, telling `callbacks`. Nothing is stored."""
    for dataset, history in _datasets(callbacks.note):
        model = _trained(dataset, compute, callbacks)
        scoring = EvaluateOptions(model, device=compute.device, threads=compute.threads)
        yield Example(model, evaluate(scoring), history)


def store_films(compute: Compute, callbacks: Callbacks, home: Home) -> tuple[str, str]:
    """Train the model of ratings, and put it in `home`. Return its name and its dataset's."""
    dataset, _ = next(_datasets(callbacks.note))
    home.datasets.save(dataset)
    model = _trained(dataset, compute, callbacks)
    check_writable((path := home.models.path(model.name)).parent, create=True)
    write_model(path, model)
    return model.name, dataset.name


def _trained(dataset: Dataset, compute: Compute, callbacks: Callbacks) -> StoredModel:
    with compute.backend(callbacks.note) as backend:
        return fit(dataset, Config.of(max_epochs=12), backend, callbacks, name="demo")


def _datasets(note: Note) -> Iterator[tuple[Dataset, History]]:
    films = demo_dataset()
    note(
        f"Generated {films.ratings.size:,} synthetic ratings of {len(films.catalogue):,} "
        f"made-up films by {len(films.users):,} users, each with a taste for some genres."
    )
    yield films, {films.catalogue.label(0): 5}
    series = series_dataset()
    note(
        f"Generated {series.ratings.size:,} dated viewings of made-up series, whose parts are "
        "watched in order. Each user's last one is held out."
    )
    yield series, dict.fromkeys(series.catalogue.label(item) for item in (0, PARTS, PARTS + 1))
