"""`rbmrec demo`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rbmrec_cli.cli import epochs, evaluate, recommend, terminal
from rbmrec_cli.cli.compute import set_up_training
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.jobs.compute import ComputeOptions

if TYPE_CHECKING:
    from rbmrec_cli.jobs.demo import Example


def demo(options: ComputeOptions, output: Output) -> None:
    """Train, score and recommend on synthetic data, offline: ratings, and then what comes next.

    It stores nothing.

    \b
    Examples:
      rbmrec demo
    """
    set_up_training()
    from rbmrec_cli.jobs import demo as job

    with epochs.shown() as callbacks:
        films, series = job.demo(options.compute(terminal.progress), callbacks)
    rated, ordered = _report(films, top=10), _report(series, top=5)

    def tables() -> Iterator[Any]:
        yield from _tables(rated, f"For someone who gave 5 stars to {'; '.join(films.history)}")
        yield from _tables(ordered, f"After {'; '.join(series.history)}")

    output.report({**rated, "next": ordered}, tables, rated["recommendations"])
    terminal.note("Next, on real ratings: rbmrec fetch ml-1m, or rbmrec prepare FILE")
    terminal.note("To try the films' model on a page in your browser: rbmrec serve --demo")


def _report(example: "Example", top: int) -> Row:
    """Those of `train`, `eval` and `recommend`."""
    from rbmrec_cli.recommender import Recommender

    found = Recommender(example.model).recommend(ratings=example.history, top=top)
    return {
        "data": example.model.dataset.name,
        "train": epochs.document(example.model),
        "eval": example.evaluation.document,
        "recommendations": [one.as_row(explain=False) for one in found],
    }


def _tables(tour: Row, title: str) -> Iterator[Any]:
    yield epochs.table(tour["train"]["epochs"])
    yield from evaluate.tables(tour["eval"])
    yield recommend.table(tour["recommendations"], title=title)
