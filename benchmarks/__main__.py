"""Measure rbmrec and its peers, and rewrite the tables in docs/.

Every row is saved as soon as it is measured, and a later run passes over it unless --redo.

examples:
  python -m benchmarks --data FOLDER
  python -m benchmarks --data FOLDER accuracy --skip '*/myfm' '*/svdpp'
  python -m benchmarks --data FOLDER accuracy speed --only '*rbmrec*' --redo
  python -m benchmarks --data FOLDER next --only 'beauty/*' --rectools peers/bin/python
  python -m benchmarks --tables
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

# These pin OpenBLAS to a slower kernel than it would choose, and it reads them as NumPy loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

from benchmarks import report
from benchmarks.bench import Bench, Selection
from benchmarks.results import ROOT, Results, Row, stamp


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(report.SUITES)} (default: all)")
    add("--data", type=Path, metavar="FOLDER", help="holds the files named in benchmarks/sets.py")
    add("--only", nargs="+", default=["*"], metavar="ROW", help="rows to run, such as 'u1/*'")
    add("--skip", nargs="+", default=[], metavar="ROW", help="rows to leave as they are")
    add("--redo", action="store_true", help="measure saved rows again")
    add("--list", action="store_true", help="only name the rows that would be measured")
    add("--tables", action="store_true", help="only rewrite the tables from the saved rows")
    add("--out", type=Path, default=ROOT, metavar="FOLDER", help="for results and docs")
    add("--shrink", action="store_true", help="a trial on small samples; needs --out")
    add("--rectools", type=Path, metavar="PYTHON", help="of an environment that has RecTools")
    add("--minutes", type=float, default=Bench.minutes, help="that SASRec may train for, each time")
    given = parser.parse_args()
    if unknown := [suite for suite in given.suites if suite not in report.SUITES]:
        parser.error(f"there is no suite {unknown[0]!r}. Choose from {', '.join(report.SUITES)}")
    needs_no_data = (
        given.tables or given.list or (given.suites in (["gpu"], ["catalogue"]) and not given.data)
    )
    if not (needs_no_data or (given.data and given.data.is_dir())):
        parser.error("--data must name the folder of rating sets")
    if given.shrink and given.out.resolve() == ROOT:
        parser.error("--shrink needs --out, to keep its figures apart from the real ones")
    return given


def _saved(measure: Callable[[], Row], folder: Path, suite: str, row: str) -> bool:
    started = time.perf_counter()
    try:
        figures = measure()
    except Exception:  # the other rows go on
        traceback.print_exc()
        return False
    Results(folder, suite).save(row, figures)
    print(f"  after {time.perf_counter() - started:.0f} s: {figures}"[:300], file=sys.stderr)
    return True


def main() -> None:
    given = arguments()
    folder = given.out / "benchmarks" / "results"
    selection = Selection(given.only, given.skip, given.redo)
    failed = []
    stamp()  # before the code can change
    with tempfile.TemporaryDirectory(prefix="rbmrec-bench-") as scratch:
        bench = Bench(given.data, Path(scratch), given.shrink, given.rectools, given.minutes)
        for suite in [] if given.tables else given.suites or report.SUITES:
            for row, measure in report.SUITES[suite].rows(bench):
                if not selection.wants(row, Results(folder, suite)):
                    continue
                print(f"{suite}: {row}", file=sys.stderr)
                if not (given.list or _saved(measure, folder, suite, row)):
                    failed.append(f"{suite}: {row}")
    if not given.list:
        report.write(folder, given.out)
    if failed:
        sys.exit("\n".join(["Not measured:", *failed]))


if __name__ == "__main__":
    main()
