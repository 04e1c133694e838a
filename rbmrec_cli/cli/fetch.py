"""`rbmrec fetch`"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rbmrec_cli.cli import preparing, terminal
from rbmrec_cli.cli.output import Output
from rbmrec_cli.errors import DamagedFileError, RbmrecError, UsageError
from rbmrec_cli.files import atomic_write, check_writable

if TYPE_CHECKING:
    from rbmrec_cli.data.dataset import Dataset
    from rbmrec_cli.store.home import Home


def fetch(
    output: Output,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="A set. Without one, list them.")
    ] = None,
    origin: Annotated[
        str | None,
        typer.Option("--from", metavar="URL|FILE", help="A mirror, or an archive at hand."),
    ] = None,
    sha256: Annotated[
        str | None, typer.Option(metavar="HEX", help="Expect this checksum, not the pinned one.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Fetch again, and replace a set that has models.")
    ] = False,
) -> None:
    """Download, verify and prepare a MovieLens set.

    \b
    Examples:
      rbmrec fetch
      rbmrec fetch ml-1m
      rbmrec fetch ml-1m --from ~/Downloads/ml-1m.zip
    """
    from rbmrec_cli.jobs.prepare import store
    from rbmrec_cli.readers.download import ARCHIVES, TERMS
    from rbmrec_cli.store.home import Home

    home = Home()
    if name is None:
        if origin or sha256 or force:
            raise UsageError("Name the set to fetch, as in `rbmrec fetch ml-1m`.")
        _list(home, output)
        return
    if (name := name.lower()) not in ARCHIVES:
        raise UsageError(
            f"There is no MovieLens set {name!r}. Choose from {', '.join(ARCHIVES)}; "
            "a file of your own goes to `rbmrec prepare`."
        )
    if sha256 is not None and not re.fullmatch("[0-9a-f]{64}", sha256 := sha256.lower()):
        raise UsageError("--sha256 needs 64 hexadecimal digits, as `sha256sum FILE` prints them.")
    if origin and not sha256:
        sha256 = ARCHIVES[name].sha256
    with home.datasets.lock(name):
        if not force and (dataset := _at_hand(home, name, sha256)):
            terminal.note(f"{name} is already here. --force would fetch and prepare it again.")
            home.datasets.make_default(name)
        else:
            terminal.note(TERMS)
            dataset = _obtain(home, name, origin, sha256, force)
            store(home, dataset)
    preparing.announce(dataset, output)


def _list(home: "Home", output: Output) -> None:
    from rbmrec_cli.readers.download import ARCHIVES

    sets = [
        {
            "name": name,
            "ratings": set_.ratings,
            "bytes": set_.size,
            "fetched": name in home.datasets,
        }
        for name, set_ in ARCHIVES.items()
    ]
    rows = [{**row, "download": terminal.size(ARCHIVES[str(row["name"])].size)} for row in sets]
    columns = ["name", "ratings", "download", "fetched"]
    output.report({"sets": sets}, lambda: [terminal.table(rows, columns)], sets)
    terminal.note("Next: rbmrec fetch NAME")


def _at_hand(home: "Home", name: str, sha256: str | None) -> "Dataset | None":
    """The set of this name if it is whole and, where a checksum is asked for, of that archive."""
    with suppress(DamagedFileError):
        if name in home.datasets:
            dataset = home.datasets.load(name)
            return dataset if sha256 in (None, dataset.origin.get("sha256")) else None
    return None


def _obtain(
    home: "Home", name: str, origin: str | None, sha256: str | None, force: bool
) -> "Dataset":
    """Prepare the archive. A new one replaces the kept one only when it has proved usable."""
    from rbmrec_cli.jobs.prepare import check_replaceable
    from rbmrec_cli.readers.download import ARCHIVES, Download, sha256_of
    from rbmrec_cli.store.folder import Folder

    kept = home.downloads / f"{name}.zip"
    wanted = sha256 or ARCHIVES[name].sha256
    found = sha256_of(kept) if kept.is_file() else None
    if found and (found == wanted or not (sha256 or force)):
        try:
            dataset = _prepare(name, kept, found)
        except RbmrecError:
            if found == wanted:
                raise
            terminal.note(f"The copy in {kept} is damaged, and will be replaced.")
        else:
            terminal.note(f"Used the copy in {kept}.")
            if not force:
                check_replaceable(home, dataset, terminal.note)
            return dataset
    check_writable(home.downloads, create=True)
    Folder(home.downloads).sweep()
    with atomic_write(kept) as scratch:
        with terminal.progress(f"Fetching {name}") as progress:
            Download(name, wanted, terminal.note, progress).to(scratch, origin)
        dataset = _prepare(name, scratch, wanted)
        if not force:
            check_replaceable(home, dataset, terminal.note)
    return dataset


def _prepare(name: str, archive: Path, sha256: str) -> "Dataset":
    from rbmrec_cli.data.build import Preparation, ReadReport
    from rbmrec_cli.readers.layouts import DatasetFiles
    from rbmrec_cli.readers.ratings import Reading
    from rbmrec_cli.readers.sources import Bundle, Source

    bundle = Bundle.of(replace(Source.at(archive), name=archive.name))
    if bundle.alone:
        raise RbmrecError(
            f"What came as {archive.name} is not a zip archive. Check --from; "
            "a ratings file goes to `rbmrec prepare`."
        )
    with terminal.progress(f"Preparing {name}"):
        return DatasetFiles([bundle]).prepare(
            name, Reading(), Preparation(), ReadReport(terminal.note), sha256
        )
