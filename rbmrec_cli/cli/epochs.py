"""How a run is shown: its epochs while they pass, and its report when it is over."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import ignore

if TYPE_CHECKING:
    from rbmrec_cli.jobs.train import Callbacks
    from rbmrec_cli.store.model_file import StoredModel
    from rbmrec_cli.training.config import Config

_LIVE_ROWS, _WIDTH = 12, 80
_TERMS = {"links": "transitions"}  # by their stored names
_LOG_SECONDS = 30  # between lines, where there is no terminal to redraw


@contextmanager
def shown(*, with_members: bool = False) -> Iterator["Callbacks"]:
    """Yield callbacks that print the notes, and show the latest epochs while they pass.

    With `with_members` they begin by saying which RBMs are trained.
    """
    from rbmrec_cli.jobs.train import Callbacks

    latest: deque[Row] = deque(maxlen=_LIVE_ROWS)
    show: Callable[[Sequence[Row]], None] = ignore

    def on_start(config: "Config") -> None:
        nonlocal show
        screen.close()
        latest.clear()
        if with_members:
            terminal.note(_members(config.members))
        show = screen.enter_context(
            _live(config.max_epochs if config.epochs else None, config.method)
        )

    def on_epoch(record: Row) -> None:
        latest.append(record)
        show(latest)

    def on_finishing() -> None:
        screen.close()
        screen.enter_context(terminal.progress("Finishing"))

    with ExitStack() as screen:
        yield Callbacks(terminal.note, on_epoch, on_start, on_finishing)


def _members(names: Sequence[str]) -> str:
    """What each RBM is for, and how to train one alone."""
    from rbmrec_cli.model.members import KINDS
    from rbmrec_cli.model.members.base import Rater

    raters = [name for name in names if issubclass(KINDS[name], Rater)]
    roles = {"ratings": raters, "lists": [name for name in names if name not in raters]}
    told = ", ".join(f"{' and '.join(own)} for {role}" for role, own in roles.items() if own)
    if len(names) == 1:
        return f"One RBM: {told}{' and lists' * bool(raters)}."
    return f"{len(names)} RBMs: {told}. Just one: --members {names[0]}"


@contextmanager
def _live(total: int | None, method: str) -> Iterator[Callable[[Sequence[Row]], None]]:
    """Yield `show(latest epochs)`."""
    if not terminal.shows_progress():
        yield _logger()
        return
    from rich.console import Group
    from rich.live import Live
    from rich.spinner import Spinner

    def status(done: int) -> Spinner:
        if total:
            return Spinner("dots", f"Epoch {min(done + 1, total)} of {total}")
        return Spinner("dots", f"Epoch {done + 1}, until validation stalls")

    console = terminal.console(stderr=True)
    with Live(status(0), console=console, transient=True, redirect_stdout=False) as screen:
        yield lambda rows: screen.update(Group(table(rows, method), status(rows[-1]["epoch"])))


def _logger() -> Callable[[Sequence[Row]], None]:
    last = time.monotonic()

    def log(rows: Sequence[Row]) -> None:
        nonlocal last
        if time.monotonic() - last >= _LOG_SECONDS:
            cells = [it for it in _cells(rows[-1]).items() if it[1] is not None]
            terminal.note(", ".join(f"{name} {terminal.cell(value)}" for name, value in cells))
            last = time.monotonic()

    return log


def table(epochs: Sequence[Row], method: str = "cd") -> Any:
    rows = [_cells(epoch) for epoch in epochs]
    columns = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    if len({row["k"] for row in rows}) == 1:
        columns.remove("k")
    is_wide = len("  ".join(columns)) > _WIDTH
    heads = {name: name.replace(" ", "\n") if is_wide else name for name in columns}
    loss = "distance to the chains" if method == "pcd" else "reconstruction error"
    legend = f"Lower is better for loss ({loss})" + " and rmse" * ("valid rmse" in heads)
    legend += ", higher for ndcg." if "valid ndcg@10" in heads else "."
    return terminal.table(({heads[it]: row[it] for it in heads} for row in rows), legend=legend)


def _cells(epoch: Row) -> dict[str, Any]:
    losses = epoch["losses"].items()
    return {
        "epoch": epoch["epoch"],
        "k": epoch["k"],
        **{f"{name} loss": loss if name in epoch["trained"] else None for name, loss in losses},
        "valid rmse": epoch["valid_rmse"],
        "valid ndcg@10": epoch["valid_ndcg@10"],
        "seconds": f"{epoch['seconds']:.2f}",
    }


def document(stored: "StoredModel") -> dict[str, Any]:
    """What `train` and `models show` give as JSON."""
    from rbmrec_cli.store.model_file import blend_json

    head = {"model": stored.name, "data": stored.dataset.name, "log": stored.dataset.log_facts()}
    curves = stored.curves | {"updates": stored.updates}
    return {**head, **stored.summary, "blend": blend_json(stored.model), **curves}


def row(report: Row) -> dict[str, Any]:
    """The same without its curves, as one line of CSV."""
    curves = ("epochs", "stack_losses", "updates")
    return {name: value for name, value in report.items() if name not in curves}


def scores_before(update: Row) -> dict[str, float]:
    """The main metrics of an update's parent, on the interactions that it was about to learn."""
    before, with_repeats = update["before"] or {}, update["before_with_repeats"] or {}
    scores = {name: before.get(name) for name in ("rmse", "ndcg@10")}
    scores["ndcg@10 with repeats"] = with_repeats.get("ndcg@10")
    return {name: score for name, score in scores.items() if score is not None}


def _updates(updates: Sequence[Row]) -> Any:
    rows = [
        {"model": update["model"], "date": terminal.moment(update["finished"])}
        | added(update)
        | {name.replace(" with ", "\nwith "): it for name, it in scores_before(update).items()}
        for update in updates
    ]
    legend = "Each parent's scores on the new rows. Lower rmse and higher ndcg are better."
    return terminal.table(rows, title=f"Updates since {updates[0]['parent']}", legend=legend)


def added(update: Row) -> dict[str, int | None]:
    """The columns that say what an update brought."""
    labels = {"users": "new\nusers", "items": "new\nitems", "ratings": "new\nrows"}
    return {label: update["added"].get(name) for name, label in labels.items()}


def tables(report: Row) -> Iterator[Any]:
    yield table(report["epochs"], report["config"].get("method", "cd"))
    if layers := [
        {"features of": side, "layer": number, "first loss": losses[0], "last loss": losses[-1]}
        for side, stack in report["stack_losses"].items()
        for number, losses in enumerate(stack, 2)
    ]:
        yield terminal.table(layers, legend="loss: reconstruction error. Lower is better.")
    if report["updates"]:
        yield _updates(report["updates"])
        return
    scores = [(name, report["metrics"][name]) for name in ("rmse", "ndcg@10")]
    ranking = [(_TERMS.get(n, n), it) for n, it in report["blend"]["ranking"].items() if it]
    yield terminal.facts(
        {
            "model": report["model"],
            "validation": ", ".join(f"{n} {x:.4f}" for n, x in scores if x is not None) or None,
            "epochs kept": ", ".join(f"{name} {n}" for name, n in report["best_epoch"].items()),
            "weights in lists": ", ".join(f"{name} {weight:.2f}" for name, weight in ranking),
            "trained in": f"{report['seconds']:.1f} s on {report['device']}",
        },
        legend="validation: of the finished blend. weights: of each part in a list's score.",
    )
