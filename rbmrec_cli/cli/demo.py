"""`rbmrec demo`"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from rbmrec_cli.cli import epochs, evaluate, recommend, terminal
from rbmrec_cli.cli.compute import set_up_training
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.training.config import Config

if TYPE_CHECKING:
    from rbmrec_cli.data.dataset import Dataset
    from rbmrec_cli.training.backend import Backend


def demo(compute: ComputeOptions, output: Output) -> None:
    """Train, score and recommend on synthetic data, offline: ratings, and then what comes next.

    It stores nothing.

    \b
    Examples:
      rbmrec demo
    """
    set_up_training()
    with compute.compute(terminal.progress).backend(terminal.note) as backend:
        from rbmrec_cli.data.series import PARTS, series_dataset
        from rbmrec_cli.data.synthetic import demo_dataset

        films = demo_dataset()
        terminal.note(
            f"Generated {films.ratings.size:,} synthetic ratings of {len(films.catalogue):,} "
            f"made-up films by {len(films.users):,} users, each with a taste for some genres."
        )
        liked = films.catalogue.label(0)
        rated = _tour(films, {liked: 5}, 10, backend)

        series = series_dataset()
        terminal.note(
            f"Generated {series.ratings.size:,} dated viewings of made-up series, whose parts are "
            "watched in order. Each user's last one is held out."
        )
        session = [series.catalogue.label(item) for item in (0, PARTS, PARTS + 1)]
        ordered = _tour(series, dict.fromkeys(session), 5, backend)

    def tables() -> Iterator[Any]:
        yield from _tables(rated, f"For someone who gave 5 stars to {liked}")
        yield from _tables(ordered, f"After {'; '.join(session)}")

    output.report({**rated, "next": ordered}, tables, rated["recommendations"])
    terminal.note("Next, on real ratings: rbmrec fetch ml-1m, or rbmrec prepare FILE")


def _tour(
    dataset: "Dataset", history: Mapping[str, float | None], top: int, backend: "Backend"
) -> Row:
    """The reports of `train`, `eval` and `recommend`."""
    from rbmrec_cli.jobs import evaluate, train
    from rbmrec_cli.recommender import Recommender

    with epochs.shown() as callbacks:
        stored = train.fit(dataset, Config.of(max_epochs=12), backend, callbacks, name="demo")
    found = Recommender(stored).recommend(ratings=history, top=top)
    return {
        "data": dataset.name,
        "train": epochs.document(stored),
        "eval": evaluate.evaluate(stored).document,
        "recommendations": [one.as_row(explain=False) for one in found],
    }


def _tables(tour: Row, title: str) -> Iterator[Any]:
    yield epochs.table(tour["train"]["epochs"])
    yield from evaluate.tables(tour["eval"])
    yield recommend.table(tour["recommendations"], title=title)
