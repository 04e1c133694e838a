"""`rbmrec serve`"""

from typing import Annotated

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.command import require_extra
from rbmrec_cli.jobs.options import ModelChoice


def serve(
    which: ModelChoice,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Beyond loopback, it needs RBMREC_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")
    ] = 8000,
    workers: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="Processes. They share the model.")
    ] = 1,
) -> None:
    """Answer requests for lists, neighbours and ratings over HTTP.

    Without --model, it follows its dataset's default model as `train` and `update` change it.

    \b
    Examples:
      rbmrec serve
      RBMREC_TOKEN=... rbmrec serve --host 0.0.0.0 --workers 4
    """
    require_extra("`rbmrec serve`", "serve", "fastapi", "uvicorn", "prometheus_client")
    from rbmrec_cli.http import server

    model, data = _resolved(which)
    server.serve(model, data, host=host, port=port, workers=workers, quiet=terminal.state.quiet)


def _resolved(which: ModelChoice) -> tuple[str | None, str]:
    """The model, if one was asked for, and its dataset. A wrong name fails here."""
    from rbmrec_cli.jobs.models import open_model
    from rbmrec_cli.store.home import Home

    if which.model is None:
        home = Home()
        home.model_to_serve(data := str(which.data or home.datasets.default()))
        return None, data
    stored = open_model(which, terminal.note, lazy=True)
    return stored.name if which.model == "best" else str(which.model), stored.dataset.name
