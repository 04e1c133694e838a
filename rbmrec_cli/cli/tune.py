"""`rbmrec tune`"""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.command import check_interrupted, require_extra
from rbmrec_cli.cli.compute import Compute
from rbmrec_cli.cli.options import Data, Metric, load_dataset, metric_named
from rbmrec_cli.cli.output import Output, check_output
from rbmrec_cli.cli.settings import Settings
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.cli.train import Naming
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.training.config import Config, flag

if TYPE_CHECKING:
    import optuna

    from rbmrec_cli.training.search import Search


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
    compute: Compute,
    output: Output,
) -> None:
    """Search the settings on validation, and register the best model.

    It varies the hidden units, the batch size, the steps and the decays. A setting that is given
    stays as it is.

    \b
    Examples:
      rbmrec tune --trials 30
      rbmrec tune --metric ndcg --hidden 200 --storage study.log
    """
    fixed = settings.given()
    Config.of(**fixed)
    require_extra("tune", "optuna", "tune")
    with compute.backend() as backend:
        from rbmrec_cli.cli.running import registered
        from rbmrec_cli.store.home import Home
        from rbmrec_cli.training.search import Search

        home, asked = Home(), metric_named(metric)
        naming.check(home)
        dataset = load_dataset(data)
        search = Search.of(dataset, fixed, asked, backend)
        name = study or f"{dataset.name}-{search.metric}-{dataset.fingerprint[:8]}"
        shared = _study(search, name, storage)
        _optimise(shared, search, trials)
        best = search.settings(shared.best_trial.params)
        terminal.note(f"Training the winner, trial {shared.best_trial.number}, in full.")
        stored = registered(home, dataset, naming.run(home, dataset, Config.of(**best)), backend)
    flags = [word for name, value in best.items() for word in (flag(name), _text(value))]
    rows = [
        {"trial": it.number, "state": it.state.name.lower(), "value": _value(it)}
        | {"settings": search.settings(it.params)}
        for it in shared.trials
    ]
    document = {
        "model": stored.name,
        "data": dataset.name,
        "study": name,
        "metric": search.metric,
        "best_trial": shared.best_trial.number,
        "command": shlex.join(["rbmrec", "train", "--data", dataset.name, *flags]),
        "config": stored.config,
        "metrics": stored.summary["metrics"],
        "trials": rows,
    }
    output.report(document, lambda: _tables(document, [*search.start()]), rows)


def _study(search: "Search", name: str, storage: str | None) -> "optuna.Study":
    import optuna
    from optuna.storages import journal

    from rbmrec_cli.training.search import direction, pruner

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    backend: Any = storage
    if storage and "://" not in storage:
        check_output(Path(storage))
        lock = journal.JournalFileOpenLock(storage)  # the default lock needs symbolic links
        backend = journal.JournalFileBackend(storage, lock)
    try:
        study = optuna.create_study(
            storage=backend if backend is storage else journal.JournalStorage(backend),
            # Processes that share a study must not share a seed, or they would repeat each other.
            sampler=optuna.samplers.TPESampler(
                seed=None if storage else search.defaults.seed % 2**32
            ),
            pruner=pruner(),
            study_name=name,
            direction=direction(search.metric),
            load_if_exists=True,
        )
    except Exception as error:  # each database driver has its own kinds
        raise RbmrecError(
            f"Cannot open a study in that --storage: {str(error).splitlines()[0]} "
            "Name a file of its own, or a database URL whose driver is installed."
        ) from error
    terms = f"{search.metric} on {search.dataset.fingerprint} with {sorted(search.fixed.items())}"
    if study.user_attrs.get("terms", terms) != terms:
        raise RbmrecError(
            f"The study {name!r} is of other data, another metric or other fixed settings. "
            "Choose another --study."
        )
    study.set_user_attr("terms", terms)
    study.enqueue_trial(search.start(), skip_if_exists=True)
    return study


def _optimise(study: "optuna.Study", search: "Search", trials: int) -> None:
    with terminal.progress("Searching") as update:
        for done in range(trials):
            update(done, trials)
            study.optimize(search.objective, n_trials=1)
            check_interrupted()
    if all(_value(trial) is None for trial in study.trials):
        raise RbmrecError("Every trial diverged. Lower --lr and --choice-lr, or leave them out.")


def _value(trial: "optuna.trial.FrozenTrial") -> float | None:
    return trial.value if trial.state.name == "COMPLETE" else None


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _tables(document: Row, searched: list[str]) -> Iterator[Any]:
    yield terminal.table(
        {"trial": it["trial"], document["metric"]: it["value"] or it["state"]}
        | {name.replace("_", "\n"): _text(it["settings"].get(name, "-")) for name in searched}
        for it in document["trials"]
    )
    yield terminal.facts({"model": document["model"], "best trial": document["best_trial"]})
    yield terminal.line(document["command"])
