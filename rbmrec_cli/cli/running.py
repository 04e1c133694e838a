"""A training run on the terminal."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import ignore
from rbmrec_cli.jobs.train import Callbacks
from rbmrec_cli.training.config import Config


@contextmanager
def shown() -> Iterator[Callbacks]:
    """Yield callbacks that print the notes, and show the latest epochs while they pass."""
    latest: deque[Row] = deque(maxlen=epochs.LIVE_ROWS)
    show: Callable[[Sequence[Row]], None] = ignore

    def on_start(config: Config) -> None:
        nonlocal show
        screen.close()
        latest.clear()
        show = screen.enter_context(epochs.live(config.max_epochs if config.epochs else None))

    def on_epoch(record: Row) -> None:
        latest.append(record)
        show(latest)

    def on_finishing() -> None:
        screen.close()
        screen.enter_context(terminal.progress("Finishing"))

    with ExitStack() as screen:
        yield Callbacks(terminal.note, on_epoch, on_start, on_finishing)
