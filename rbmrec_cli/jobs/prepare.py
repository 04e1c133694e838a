"""Making a dataset of files or frames, storing it safely, and growing one."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rbmrec_cli.data.build import Preparation
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.features import DEFAULT_FEATURES
from rbmrec_cli.data.growth import Growth, grow
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.splits import Split
from rbmrec_cli.data.subsets import Subset
from rbmrec_cli.errors import DamagedFileError, Note, RbmrecError, UsageError, ignore
from rbmrec_cli.files import check_name, check_writable
from rbmrec_cli.jobs.options import PrepareOptions, SubsetOptions
from rbmrec_cli.jobs.sources import Sources, dataset_files, listed
from rbmrec_cli.readers.dates import is_future
from rbmrec_cli.readers.download import ARCHIVES, sha256_of
from rbmrec_cli.readers.formats import Frame
from rbmrec_cli.readers.options import Reading, feature_columns
from rbmrec_cli.readers.sources import STDIN
from rbmrec_cli.readers.table import NoRowsError
from rbmrec_cli.store.datasets import dataset_header
from rbmrec_cli.store.home import Home

_NAMES_LISTED = 3
_SHAPE = ("fingerprint", "new_items", "item_features")  # what an unfinished run's weights fit


def prepare(options: PrepareOptions, *, save: bool = True) -> Dataset:
    """Read ratings and split them.

    Args:
        options: What to read, and how.
        save: Whether to store the dataset, as the default one.
    """
    source, name, note, flags = options.source, options.name, options.note, options.reading_flags()
    split, ratios, fold = options.split, options.ratios, options.fold
    reading, sources, tests = Reading.of(**flags), listed(source), listed(options.test)
    if not sources:
        raise UsageError("There is nothing to prepare. Give a path or a DataFrame.")
    if tests and fold:
        raise UsageError("--test and --fold each give a test part. Keep one.")
    preparation = Preparation(
        Split.of(
            split, ratios, options.seed, test_given=bool(tests or fold), test_from=options.test_from
        ),
        Subset(**options.given(SubsetOptions)),
        options.like_from,
        options.repeats,
        feature_columns(options.item_features),
        options.max_new_items,
    )
    home, sha256 = Home(), None
    if len(sources) == 1 and (archive := _fetched(home, source)):
        sources, sha256 = [archive], sha256_of(archive)
    name = _name_of(sources[0], save) if name is None else check_name(name)
    if save:
        check_writable(home.datasets.root, create=True)
    files = dataset_files(sources, listed(options.titles), tests, fold)
    kept = _as_json({option: it for option, it in flags.items() if it is not False})
    dataset = files.prepare(name, reading, preparation, ReadReport(note), sha256, kept)
    if split == "leave-one-out" and ratios is not None:
        note("leave-one-out holds out one entry for each part whose ratio is above 0.")
    if split == "time" and not dataset.has_dates:
        note("These times are positions. If each user has their own, use --split latest.")
    if (
        options.item_features is not None
        and preparation.item_features
        and not dataset.catalogue.features
    ):
        note("No two items share a value of --item-features, so there are none. Check --titles.")
    elif split == "new-items" and not dataset.catalogue.features:
        note("No item has features, so nothing tells the held-out ones apart. See --titles.")
    if flags.get("title_columns") and not (files.titles or any(dataset.catalogue.titles.tolist())):
        note("There is no --titles file, so --title-columns is only kept for `update --titles`.")
    if split == "random" and dataset.dated and not (tests or fold):
        note("The entries have an order, so `--split latest` gives lists of what comes next.")
    if save:
        with home.datasets.lock(name):
            if not options.force:
                check_replaceable(home, dataset, note)
            store(home, dataset)
    return dataset


def extend(
    dataset: Dataset,
    source: Sources,
    *,
    titles: Sources = None,
    note: Note = ignore,
    **flags: Any,
) -> Growth:
    """`dataset` with the entries and titles of more files or frames. Nothing is stored.

    The reading flags default to those that the dataset was read with. False turns one off.
    """
    given: dict[str, Any] = {**dataset.origin.get("reading", {}), **_as_json(flags)}
    reading = Reading.of(**given)
    if dataset.scale is None and reading.unrated is None:
        reading = replace(reading, implicit=True)
    if dataset.has_dates and (held := dataset.ratings.times) is not None:
        reading = replace(reading, past_only=not is_future(np.max(held)))
    report, files = ReadReport(note), dataset_files(listed(source), listed(titles))
    if not (files.sources or files.titles):
        raise UsageError("There is nothing to add. Give new entries, or titles.")
    features = dataset.origin.get("item_features", DEFAULT_FEATURES)
    details = files.details(reading, report, features, may_be_empty=True)  # a day without entries
    try:
        events = files.entries(reading, report, test=True) if files.sources else Interactions.none()
    except NoRowsError as error:
        if not error.has_header:  # a failed export, and not a day without entries
            raise
        events = Interactions.none()
    if reading.in_order:  # these rows count from 1 again, so they join as one basket
        events = replace(events, times=None)
    return grow(dataset, events, report, details)


def check_replaceable(home: Home, dataset: Dataset, note: Note = ignore) -> None:
    """Refuse to replace a different set that models or runs need. The caller holds its lock."""
    name = dataset.name
    if name not in home.datasets:
        return
    try:
        old = home.datasets.open(name).header
    except DamagedFileError:
        note(f"Replacing the damaged dataset {name}.")
        return
    same = old["fingerprint"] == dataset.fingerprint
    if not same and (models := home.models.trained_on(name, old["fingerprint"])):
        raise RbmrecError(
            f"A different dataset is named {name}, and models were trained on it "
            f"({_some(models)}). Prepare this one under another --name, or pass --force: "
            "`eval` will then refuse them."
        )
    if runs := home.runs.trained_on(name, old["fingerprint"]):
        new = dataset_header(dataset)
        if any(old.get(fact, 0) != new[fact] for fact in _SHAPE):
            raise RbmrecError(
                f"A different dataset is named {name}, and an unfinished run needs it "
                f"({_some(runs)}). Prepare this one under another --name, or pass --force: "
                "the run can then not be resumed."
            )
    if not same:
        note(f"Replacing the earlier dataset {name}, which no model was trained on.")


def store(home: Home, dataset: Dataset) -> None:
    """As the default dataset. The caller holds its lock."""
    home.datasets.sweep()
    home.datasets.save(dataset)
    home.datasets.make_default(dataset.name)


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_LISTED]) + (", …" if len(names) > _NAMES_LISTED else "")


def _as_json(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that are set."""
    given = {name: value for name, value in flags.items() if value is not None}
    return json.loads(json.dumps(given, default=str))


def _fetched(home: Home, source: Sources) -> Path | None:
    """The kept archive that `source` names, unless it names a file or folder here."""
    name = source[0] if isinstance(source, list | tuple) else source
    if not isinstance(name, str) or name not in ARCHIVES or Path(name).exists():
        return None
    archive = home.downloads / f"{name}.zip"
    if not archive.is_file():
        again = " --force" if name in home.datasets else ""
        raise RbmrecError(f"{name} has not been downloaded. Run `rbmrec fetch {name}{again}`.")
    return archive


def _name_of(source: Path | Frame, for_a_file: bool) -> str:
    if isinstance(source, Frame):
        return "frame"
    if str(source) == STDIN:
        return "stdin"
    if source.is_dir():
        name = source.resolve().name
    else:
        name = Path(re.sub(r"(?i)\.(gz|bz2|xz)$|(?<=\.csv)\.zip$", "", source.name)).stem
    try:
        return check_name(name)
    except UsageError as error:
        if not for_a_file:
            return "data"
        raise UsageError(f"{name!r} cannot be a dataset's name. Give one with --name.") from error
