"""`rbmrec tune`"""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.command import require_extra
from rbmrec_cli.cli.compute import set_up_training
from rbmrec_cli.cli.options import Data, Metric, metric_named
from rbmrec_cli.cli.output import Output
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.jobs.options import Naming
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.training.config import Config


def tune(
    data: Data = None,
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="Of this process.")] = 20,
    metric: Metric = None,
    storage: Annotated[
        str | None,
        typer.Option(metavar="URL|FILE", help="Keep the study here, to share it or add to it."),
    ] = None,
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="[default: from the data and the metric]")
    ] = None,
    *,
    naming: Naming,
    settings: Settings,
    compute: ComputeOptions,
    output: Output,
) -> None:
    """Search the settings on validation, and register the best model.

    It varies the hidden units, the batch size, the steps, the decays and the dropout. A setting
    that is given stays as it is.

    \b
    Examples:
      rbmrec tune --trials 30
      rbmrec tune --metric ndcg --hidden 200 --storage study.log
    """
    fixed = settings.given()
    Config.of(**fixed)
    require_extra("`rbmrec tune`", "tune", "optuna")
    set_up_training()
    from rbmrec_cli.jobs.tune import Tuning
    from rbmrec_cli.store.home import Home

    home, metric = Home(), metric_named(metric)
    naming.check(home)
    dataset = home.dataset(data, terminal.note)
    with compute.compute(terminal.progress).backend(
        terminal.note, entries=dataset.ratings.size
    ) as backend:
        tuning = Tuning.of(dataset, fixed, backend, metric=metric, storage=storage, study=study)
        with terminal.progress("Searching") as update:
            tuning.run_trials(trials, update)
        with epochs.shown() as callbacks:
            document = tuning.register_winner(home, naming, callbacks, data)
    output.report(document, lambda: _tables(document, [*tuning.search.start()]), document["trials"])


def _tables(document: Row, searched: list[str]) -> Iterator[Any]:
    from rbmrec_cli.jobs.tune import as_text

    yield terminal.table(
        {"trial": it["trial"], document["metric"]: it["value"] or it["state"]}
        | {name.replace("_", "\n"): as_text(it["settings"].get(name, "-")) for name in searched}
        for it in document["trials"]
    )
    yield terminal.facts({"model": document["model"], "best trial": document["best_trial"]})
    yield terminal.line(document["command"])
