"""`rbmrec serve`"""

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.command import require_extra
from rbmrec_cli.jobs.options import ModelChoice
from rbmrec_cli.options import Options, option


class ServeOptions(Options):
    host: str = option("127.0.0.1", "Beyond loopback, it needs RBMREC_TOKEN.", metavar="ADDRESS")
    port: int = option(8000, "0 takes any that is free.", min=0, max=65535)
    workers: int = option(1, "Processes. They share the model.", min=1, max=256)


def serve(choice: ModelChoice, options: ServeOptions) -> None:
    """Answer requests for lists, neighbours and ratings over HTTP.

    Without --model, it follows its dataset's default model as `train` and `update` change it.

    \b
    Examples:
      rbmrec serve
      RBMREC_TOKEN=... rbmrec serve --host 0.0.0.0 --workers 4
    """
    require_extra("`rbmrec serve`", "serve", "fastapi", "uvicorn", "prometheus_client")
    from rbmrec_cli.http import server

    model, data = server.resolve(choice, terminal.note)
    quiet = terminal.state.quiet
    server.serve(
        model, data, host=options.host, port=options.port, workers=options.workers, quiet=quiet
    )
