"""`rbmrec prepare`"""

import math
import re
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rbmrec_cli.cli import preparing, terminal
from rbmrec_cli.cli.output import Output
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.files import check_name, check_writable

if TYPE_CHECKING:
    from rbmrec_cli.data.splits import Split
    from rbmrec_cli.readers.ratings import Reading
    from rbmrec_cli.store.home import Home

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Method(StrEnum):
    random = "random"
    user = "user"
    latest = "latest"
    time = "time"
    leave_one_out = "leave-one-out"
    new_users = "new-users"
    new_items = "new-items"


@dataclass
class SplitFlags:
    split: Annotated[
        Method,
        typer.Option(
            help="Hold out ratings at random, at random within each user, each user's newest, "
            "or all after a common date."
        ),
    ] = Method.random
    ratios: Annotated[
        str | None,
        typer.Option(
            metavar="A/B/C",
            help="Per cent for train/validation/test.  "
            "[default: 90/5/5; 97/3/0 with --test or --fold]",
        ),
    ] = None
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="For splits and samples.")] = 0
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the test part from this file.")
    ] = None
    fold: Annotated[
        str | None, typer.Option(metavar="NAME", help="A split of ML-100K: u1 to u5, ua or ub.")
    ] = None

    def resolved(self) -> "Split":
        from rbmrec_cli.data import splits

        if self.test and self.fold:
            raise UsageError("--test and --fold each give a test part. Keep one.")
        if self.fold is not None and not re.fullmatch("u[1-5ab]", self.fold):
            raise UsageError(f"There is no fold {self.fold!r}. Choose u1 to u5, ua or ub.")
        given = self.test or self.fold
        ratios = splits.RATIOS_BESIDE_TEST_FILE if given else splits.DEFAULT_RATIOS
        if self.ratios is not None:
            ratios = splits.parse_ratios(self.ratios)
        if given and ratios[2]:
            raise UsageError("The test part is given, so --ratios must end in 0, as in 97/3/0.")
        return splits.Split(str(self.split), ratios, self.seed)


@dataclass
class SubsetFlags:
    top_items: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Keep the N most rated items.")
    ] = None
    sample_users: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Then keep N users, drawn by --seed.")
    ] = None
    min_user_ratings: Annotated[
        int, typer.Option(min=0, metavar="N", help="Drop users with fewer ratings.")
    ] = 1
    min_item_ratings: Annotated[
        int, typer.Option(min=0, metavar="N", help="Drop items with fewer ratings.")
    ] = 1


@dataclass
class ReadingFlags:
    titles: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Item ids with their titles, and genres if known."),
    ] = None
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="ROLES",
            help="By position, as in user,item,_,rating,time; or as in user=NAME,item=NAME.",
        ),
    ] = None
    sep: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The separator, such as ';' or tab.")
    ] = None
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the text files.  [default: utf-8]")
    ] = None
    date_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="Of the dates, such as %d/%m/%Y.")
    ] = None
    implicit: Annotated[
        bool, typer.Option("--implicit", help="Take each row as a choice, and ignore ratings.")
    ] = False
    unrated: Annotated[
        str | None, typer.Option(metavar="VALUE", help='The rating that means "seen, not rated".')
    ] = None
    like_from: Annotated[
        float | None,
        typer.Option(metavar="STARS", help="The least rating that is relevant.  [default: 4 of 5]"),
    ] = None
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Count and drop bad rows, instead of stopping.")
    ] = False

    def resolved(self) -> "Reading":
        from rbmrec_cli.readers.ratings import Reading
        from rbmrec_cli.readers.roles import Columns
        from rbmrec_cli.readers.text import check_encoding
        from rbmrec_cli.readers.values import is_date_format

        if self.encoding is not None:
            check_encoding(self.encoding)
        if self.implicit and (self.unrated is not None or self.like_from is not None):
            raise UsageError("--implicit ignores ratings. Leave out --unrated and --like-from.")
        if self.like_from is not None and not math.isfinite(self.like_from):
            raise UsageError("--like-from needs a rating, such as 4.")
        if self.sep is not None and not re.fullmatch('[^"\r\n\ud800-\udfff]+', self.sep):
            raise UsageError("--sep needs a separator, such as ';', '::', tab or space.")
        if self.date_format is not None and not is_date_format(self.date_format):
            raise UsageError("--date-format needs strptime codes, such as '%d/%m/%Y %H:%M'.")
        return Reading(
            Columns.parse(self.columns),
            self.sep and _SEPARATOR_NAMES.get(self.sep.lower(), self.sep),
            self.encoding,
            self.implicit,
            self.unrated,
            self.date_format,
            self.skip_bad_rows,
        )


def prepare(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A ratings file (- for standard input), a MovieLens folder or archive, "
            "or a fetched name.",
        ),
    ],
    splitting: SplitFlags,
    subset: SubsetFlags,
    flags: ReadingFlags,
    output: Output,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="[default: the source's, less its extension]"),
    ] = None,
    repeats: Annotated[bool, typer.Option("--repeats", help="Keep every event of a pair.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a different set that has models.")
    ] = False,
) -> None:
    """Read ratings, split them and keep them as a dataset.

    \b
    Examples:
      rbmrec prepare ratings.csv --titles books.csv
      rbmrec prepare orders.xlsx --implicit --min-item-ratings 5
      rbmrec prepare ml-1m --split latest --name ml-1m-latest
      rbmrec prepare ml-100k --fold u1 --name u1
    """
    from rbmrec_cli.data.build import Log, Preparation
    from rbmrec_cli.data.subsets import Subset
    from rbmrec_cli.readers.download import sha256_of
    from rbmrec_cli.readers.layouts import DatasetFiles
    from rbmrec_cli.readers.sources import STDIN, Bundle
    from rbmrec_cli.store.home import Home

    reading = flags.resolved()
    preparation = Preparation(
        splitting.resolved(), Subset(**asdict(subset)), flags.like_from, repeats
    )
    if [source, str(splitting.test), str(flags.titles)].count(STDIN) > 1:
        raise UsageError("Only one file can come from standard input. Name the others.")
    home = Home()
    fetched = _fetched(home, source)
    path = fetched or Path(source)
    name = _name_of(path) if name is None else check_name(name)
    check_writable(home.datasets.root, create=True)
    test, titles = (Bundle.at(f).table() if f else None for f in (splitting.test, flags.titles))
    inputs = DatasetFiles(Bundle.at(path), test, splitting.fold, titles)
    with terminal.progress(f"Preparing {name}"):
        sha256 = sha256_of(fetched) if fetched else None
        dataset = inputs.prepare(name, reading, preparation, Log(terminal.note), sha256)
    with home.datasets.lock(name):
        if not force:
            preparing.check_replaceable(home, dataset)
        preparing.store(home, dataset)
    preparing.announce(dataset, output)


def _fetched(home: "Home", source: str) -> Path | None:
    """The kept archive that `source` names, unless it names a file or folder here."""
    from rbmrec_cli.readers.download import ARCHIVES

    if not source:
        raise UsageError("SOURCE is empty. Name a ratings file.")
    if source not in ARCHIVES or Path(source).exists():
        return None
    archive = home.downloads / f"{source}.zip"
    if not archive.is_file():
        again = " --force" if source in home.datasets else ""
        raise RbmrecError(f"{source} has not been downloaded. Run `rbmrec fetch {source}{again}`.")
    return archive


def _name_of(path: Path) -> str:
    if str(path) == "-":
        return "stdin"
    if path.is_dir():
        name = path.resolve().name
    else:
        name = Path(re.sub(r"(?i)\.(gz|bz2|xz)$|(?<=\.csv)\.zip$", "", path.name)).stem
    try:
        return check_name(name)
    except UsageError as error:
        raise UsageError(f"{name!r} cannot be a dataset's name. Give one with --name.") from error
