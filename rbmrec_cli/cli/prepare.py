"""`rbmrec fetch` and `rbmrec prepare`"""

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.datasets import announce
from rbmrec_cli.cli.output import Output
from rbmrec_cli.jobs.options import FetchOptions, PrepareOptions


def fetch(options: FetchOptions, output: Output) -> None:
    """Download, verify and prepare a MovieLens set.

    \b
    Examples:
      rbmrec fetch
      rbmrec fetch ml-1m
      rbmrec fetch ml-1m --from ~/Downloads/ml-1m.zip
    """
    from rbmrec_cli.jobs import fetch as job

    if options.name is not None:
        announce(job.fetch(options, terminal.progress), output)
        return
    sets = job.list_sets()
    rows = [{**row, "download": terminal.size(row["bytes"])} for row in sets]
    columns = ["name", "ratings", "download", "fetched"]
    output.report({"sets": sets}, lambda: [terminal.table(rows, columns)], sets)
    terminal.note("Next: rbmrec fetch NAME")


def prepare(options: PrepareOptions, output: Output) -> None:
    """Read ratings or orders, split them and keep them as a dataset.

    \b
    Examples:
      rbmrec prepare orders.csv
      rbmrec prepare ratings.csv --titles books.csv
      rbmrec prepare orders.xlsx --implicit --min-item-ratings 5
      rbmrec prepare exports/ --weights purchase=5,view=1
      rbmrec prepare ml-1m --split latest --name ml-1m-latest
      rbmrec prepare ml-100k --fold u1 --name u1
    """
    from rbmrec_cli.jobs import prepare as job

    with terminal.progress("Preparing"):
        dataset = job.prepare(options)
    announce(dataset, output)
