"""`rbmrec serve`"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from tempfile import TemporaryDirectory

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.command import require_extra
from rbmrec_cli.cli.compute import set_up_training
from rbmrec_cli.errors import UsageError
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.jobs.options import ModelChoice
from rbmrec_cli.options import Options, option


class ServeOptions(Options):
    host: str = option("127.0.0.1", "Beyond loopback, it needs RBMREC_TOKEN.", metavar="ADDRESS")
    port: int = option(8000, "0 takes any that is free.", min=0, max=65535)
    workers: int = option(1, "Processes. They share the model.", min=1, max=256)
    demo: bool = option(False, "Serve the demo's model of made-up films. It stores nothing.")


def serve(choice: ModelChoice, options: ServeOptions) -> None:
    """Answer requests for lists over HTTP, and show a page to try them on.

    Without --model, it follows its dataset's default model as `train` and `update` change it.

    \b
    Examples:
      rbmrec serve
      rbmrec serve --demo
      RBMREC_TOKEN=... rbmrec serve --host 0.0.0.0 --workers 4
    """
    require_extra("`rbmrec serve`", "serve", "fastapi", "uvicorn", "prometheus_client")
    if options.demo:
        if choice.given():
            raise UsageError("--demo has its own model. Leave out --model and --data.")
        set_up_training()
    from rbmrec_cli.http import server

    chosen = _demo_model() if options.demo else nullcontext(server.resolve(choice, terminal.note))
    with chosen as (model, data):
        note = None if terminal.state.quiet else terminal.note
        server.serve(
            model, data, host=options.host, port=options.port, workers=options.workers, note=note
        )


@contextmanager
def _demo_model() -> Iterator[tuple[str, str]]:
    """Yield the names of the model and its data, in a home that lasts as long as the server."""
    from rbmrec_cli.jobs.demo import store_films
    from rbmrec_cli.store.home import Home

    with TemporaryDirectory(prefix="rbmrec-demo-", ignore_cleanup_errors=True) as folder:
        os.environ["RBMREC_HOME"] = folder  # for the workers too
        with epochs.shown() as callbacks:
            names = store_films(ComputeOptions().compute(terminal.progress), callbacks, Home())
        yield names
