"""`rbmrec forget`"""

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.output import Output
from rbmrec_cli.jobs.options import ForgetOptions


def forget(options: ForgetOptions, output: Output) -> None:
    """Erase people from a dataset, from its received events and from all of its models.

    No undo brings them back, and their earlier rows are skipped in any later export. What they do
    afterwards is new.

    \b
    Examples:
      rbmrec forget 17850
      rbmrec forget 17850 13047 --data shop --json
    """
    from rbmrec_cli.jobs import forget as job

    report = job.forget(options)
    names = {"users": "users erased", "entries": "their interactions", "models": "models changed"}
    output.report(report, lambda: [terminal.facts({names[it]: report[it] for it in names})])
