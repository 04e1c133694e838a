"""Downloading, verifying and preparing a MovieLens set."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rbmrec_cli.data.build import Preparation, ReadReport, refreshed
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import DamagedFileError, Note, Progress, RbmrecError, UsageError, no_progress
from rbmrec_cli.files import atomic_write, check_writable
from rbmrec_cli.jobs.options import FetchOptions
from rbmrec_cli.jobs.prepare import check_replaceable, store
from rbmrec_cli.readers.dataset_files import DatasetFiles
from rbmrec_cli.readers.download import ARCHIVES, TERMS, Download, sha256_of
from rbmrec_cli.readers.options import Reading
from rbmrec_cli.readers.sources import Bundle, Source
from rbmrec_cli.store.folder import sweep
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.log import Index


def fetch(options: FetchOptions, progress: Progress = no_progress) -> Dataset:
    """Get the set that `options` names, unless it is here already, and make it the default."""
    home, name, note = Home(), (options.name or "").lower(), options.note
    if name not in ARCHIVES:
        raise UsageError(
            f"There is no MovieLens set {name!r}. Choose from {', '.join(ARCHIVES)}; "
            "a file of your own goes to `rbmrec prepare`."
        )
    sha256 = options.sha256 or (ARCHIVES[name].sha256 if options.origin else None)
    with home.log(name).editing(note, even_if_damaged=options.force) as index:
        if not options.force and (dataset := _at_hand(home, name, sha256)):
            note(f"{name} is already here. --force would fetch and prepare it again.")
            home.datasets.make_default(name)
        else:
            note(TERMS)
            dataset = _obtain(home, index, name, sha256, options, progress)
            dataset = store(home, index, dataset, force=options.force, note=note)
    return dataset


def list_sets() -> list[dict[str, Any]]:
    """The sets that can be fetched, and whether each has been."""
    datasets = Home().datasets
    return [
        {"name": name, "ratings": it.ratings, "bytes": it.size, "fetched": name in datasets}
        for name, it in ARCHIVES.items()
    ]


def _at_hand(home: Home, name: str, sha256: str | None) -> Dataset | None:
    """The set of this name if it is whole and, where a checksum is asked for, of that archive."""
    with suppress(DamagedFileError):
        if name in home.datasets:
            dataset = refreshed(home.log(name).load())
            return dataset if sha256 in (None, dataset.origin.get("sha256")) else None
    return None


def _obtain(
    home: Home,
    index: Index,
    name: str,
    sha256: str | None,
    options: FetchOptions,
    progress: Progress,
) -> Dataset:
    """Prepare the archive. A new one replaces the kept one only when it has proved usable."""
    kept, force, note = home.downloads / f"{name}.zip", options.force, options.note
    wanted = sha256 or ARCHIVES[name].sha256
    found = sha256_of(kept) if kept.is_file() else None
    if found and (found == wanted or not (sha256 or force)):
        try:
            dataset = _prepare(name, kept, found, note, progress)
        except RbmrecError:
            if found == wanted:
                raise
            note(f"The copy in {kept} is damaged, and will be replaced.")
        else:
            note(f"Used the copy in {kept}.")
            if not force:
                check_replaceable(home, index, dataset, note)
            return dataset
    check_writable(home.downloads, create=True)
    sweep(home.downloads)
    with atomic_write(kept) as scratch:
        with progress(f"Fetching {name}") as update:
            Download(name, wanted, note, update).to(scratch, options.origin)
        dataset = _prepare(name, scratch, wanted, note, progress)
        if not force:
            check_replaceable(home, index, dataset, note)
    return dataset


def _prepare(name: str, archive: Path, sha256: str, note: Note, progress: Progress) -> Dataset:
    bundle = Bundle.of(replace(Source.at(archive), name=archive.name))
    if bundle.alone:
        raise RbmrecError(
            f"What came as {archive.name} is not a zip archive. Check --from; "
            "a ratings file goes to `rbmrec prepare`."
        )
    with progress(f"Preparing {name}"):
        files = DatasetFiles([bundle])
        return files.prepare(name, Reading(), Preparation(), ReadReport(note), sha256)
