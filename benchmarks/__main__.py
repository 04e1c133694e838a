"""Measure rbmrec and its peers, and rewrite the tables in docs/.

Every row is saved as soon as it is measured, and a later run on the same hardware passes over it.

examples:
  python -m benchmarks --data FOLDER
  python -m benchmarks --data FOLDER accuracy --skip '*/myfm' '*/svdpp'
  python -m benchmarks --data FOLDER accuracy speed --only '*rbmrec*' --redo
  python -m benchmarks --tables
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

# These pin OpenBLAS to a slower kernel than it would choose, and it reads them as NumPy loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

from benchmarks import report
from benchmarks.bench import Bench, Selection
from benchmarks.process import BenchmarkError
from benchmarks.results import Results

ROOT = Path(__file__).resolve().parent.parent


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
    add("--tables", action="store_true", help="only rewrite the tables from the saved rows")
    add("--out", type=Path, default=ROOT, metavar="FOLDER", help="for results and docs")
    add("--shrink", action="store_true", help="a trial on small samples; needs --out")
    given = parser.parse_args()
    if unknown := [suite for suite in given.suites if suite not in report.SUITES]:
        parser.error(f"there is no suite {unknown[0]!r}. Choose from {', '.join(report.SUITES)}")
    if not (given.tables or (given.data and given.data.is_dir())):
        parser.error("--data must name the folder of rating sets")
    if given.shrink and given.out.resolve() == ROOT:
        parser.error("--shrink needs --out, to keep its figures apart from the real ones")
    return given


def main() -> None:
    given = arguments()
    folder = given.out / "benchmarks" / "results"
    selection = Selection(given.only, given.skip, given.redo)
    failed = []
    with tempfile.TemporaryDirectory(prefix="rbmrec-bench-") as scratch:
        bench = Bench(given.data, Path(scratch), given.shrink)
        for suite in [] if given.tables else given.suites or report.SUITES:
            results = Results(folder, suite)
            for row, measure in report.SUITES[suite].rows(bench):
                if selection.wants(row, results):
                    print(f"{suite}: {row}", file=sys.stderr)
                    try:
                        results.save(row, measure())
                    except (BenchmarkError, ImportError) as error:
                        failed.append(f"{suite}: {row}: {error}")
                        print(f"  failed: {error}", file=sys.stderr)
    report.write(folder, ROOT / "docs", given.out / "docs")
    if failed:
        sys.exit("\n".join(["Not measured:", *failed]))


if __name__ == "__main__":
    main()
