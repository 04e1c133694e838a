"""`rbmrec demo`"""

from collections.abc import Iterator
from typing import Any

from rbmrec_cli.cli import epochs, evaluate, recommend, terminal
from rbmrec_cli.cli.compute import Compute
from rbmrec_cli.cli.judging import Judging
from rbmrec_cli.cli.output import Output
from rbmrec_cli.training.config import Config


def demo(compute: Compute, output: Output) -> None:
    """Train, score and recommend on synthetic ratings, offline.

    It stores nothing.

    \b
    Examples:
      rbmrec demo
    """
    with compute.backend() as backend:
        from rbmrec_cli.cli.running import trained
        from rbmrec_cli.data.synthetic import demo_dataset
        from rbmrec_cli.recommender import Recommender
        from rbmrec_cli.store.run_file import Run

        dataset = demo_dataset()
        terminal.note(
            f"Generated {dataset.ratings.size:,} synthetic ratings of {len(dataset.catalogue):,} "
            f"made-up films by {len(dataset.users):,} users, each with a taste for some genres."
        )
        run = Run("demo", dataset.name, dataset.fingerprint, Config.of(max_epochs=12))
        stored = trained(dataset, run, backend)
        training, scores = epochs.document(stored), evaluate.judged(stored, Judging())
        liked = dataset.catalogue.label(0)
        found = Recommender(stored).recommend(ratings={liked: 5})
    rows = [recommend.as_row(one, explain=False) for one in found]

    def tables() -> Iterator[Any]:
        yield epochs.table(training["epochs"])
        yield from evaluate.tables(scores)
        yield recommend.table(rows, title=f"For someone who gave 5 stars to {liked}")

    document = {"data": dataset.name, "train": training, "eval": scores, "recommendations": rows}
    output.report(document, tables, rows)
    terminal.note("Next, on real ratings: rbmrec fetch ml-1m, or rbmrec prepare FILE")
