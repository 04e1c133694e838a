"""Making a dataset of files or frames, and storing it safely."""

import json
import re
from dataclasses import replace
from pathlib import Path

from rbmrec_cli.data.build import Preparation, refreshed
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.erasure import EARLIER_ROWS
from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.data.splits import AUTO, Split
from rbmrec_cli.data.subsets import Subset
from rbmrec_cli.errors import DamagedFileError, Note, RbmrecError, UsageError, ignore
from rbmrec_cli.files import check_name, check_writable
from rbmrec_cli.jobs.options import PrepareOptions, SubsetOptions
from rbmrec_cli.jobs.sources import Sources, dataset_files, listed
from rbmrec_cli.readers.download import ARCHIVES, sha256_of
from rbmrec_cli.readers.formats import Frame
from rbmrec_cli.readers.options import Reading, feature_columns
from rbmrec_cli.readers.sources import STDIN
from rbmrec_cli.store.datasets import dataset_header, state_of
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.log import Index

_NAMES_LISTED = 3
_TESTED = {
    "time": "the newest interactions are held out",
    "latest": "each user's latest interactions are held out",
    "random": "interactions are held out at random",
}
_SHAPE = ("fingerprint", "new_items", "item_features")  # what an unfinished run's weights fit


def prepare(options: PrepareOptions, *, save: bool = True) -> Dataset:
    """Read ratings and split them.

    Args:
        options: What to read, and how.
        save: Whether to store the dataset, as the default one.
    """
    source, name, note, flags = options.source, options.name, options.note, options.reading_flags()
    split, ratios, fold = options.split or AUTO, options.ratios, options.fold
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
        options.keep_returned,
        options.listable,
    )
    home, sha256 = Home(), None
    if len(sources) == 1 and (archive := _fetched(home, source)):
        sources, sha256 = [archive], sha256_of(archive)
    name = _name_of(sources[0], save) if name is None else check_name(name)
    if save:
        check_writable(home.datasets.root, create=True)
    files = dataset_files(sources, listed(options.titles), tests, fold)
    given = {option: it for option, it in flags.items() if it is not None and it is not False}
    kept = json.loads(json.dumps(given, default=str))
    if preparation.split.method == AUTO and files.is_movielens:  # as its published figures are
        preparation = replace(preparation, split=replace(preparation.split, method="random"))
    dataset = files.prepare(name, reading, preparation, ReadReport(note), sha256, kept)
    if split == "leave-one-out" and ratios is not None:
        note("leave-one-out holds out one interaction for each part whose ratio is above 0.")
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
    if choices := _choices(dataset):
        note(choices)
    if not save:
        return without_forgotten(home, dataset, note)
    with home.log(name).editing(note, even_if_damaged=options.force) as index:
        if not options.force:
            check_replaceable(home, index, dataset, note)
        return store(home, index, dataset, force=options.force, note=note)


def check_replaceable(home: Home, index: Index, dataset: Dataset, note: Note = ignore) -> None:
    """Refuse to replace a different set that has updates, or that models or runs need."""
    name = dataset.name

    def refusal(cause: str, consequence: str) -> RbmrecError:
        return RbmrecError(
            f"A different dataset is named {name}, and {cause}. Prepare this one under another "
            f"--name, or pass --force: {consequence}."
        )

    if index.updates and index.prepared != dataset.fingerprint:
        raise refusal(f"it has had updates ({len(index.updates):,})", "they are then dropped")
    if name not in home.datasets:
        return
    try:
        old, states = home.datasets.open(name).header, home.log(name).states(index)
    except DamagedFileError:
        note(f"Replacing the damaged dataset {name}.")
        return
    same, new = state_of(old) == dataset.fingerprint, dataset_header(dataset)
    if not same and (models := [it.model for it in home.models.infos(name) if it.state in states]):
        raise refusal(
            f"models were trained on it ({_some(models)})", "`eval` will then refuse them"
        )
    runs = [
        it.path.stem
        for it in home.runs.files()
        if it.header["data"] == name
        and (it.header.get("state") or it.header["fingerprint"]) in states
    ]
    if runs and any(old.get(fact, 0) != new[fact] for fact in _SHAPE):
        raise refusal(
            f"an unfinished run needs it ({_some(runs)})", "the run can then not be resumed"
        )
    if not same:
        note(f"Replacing the earlier dataset {name}, which no model was trained on.")


def store(home: Home, index: Index, dataset: Dataset, *, force: bool, note: Note) -> Dataset:
    """Store `dataset` as the default one, and return all that its log then holds.

    The caller is `editing` the log. Without `force`, the updates of the same data stay.
    """
    log = home.log(dataset.name)
    home.datasets.save(dataset := without_forgotten(home, dataset, note))
    home.datasets.make_default(dataset.name)
    if index.updates and not force:
        note(f"{log.name} began with these rows, so its updates stay. --force drops them.")
        return refreshed(log.load())
    if log.folder.exists():
        log.commit(index.without_updates())
    if waiting := log.waiting():
        note(f"Received events that wait for the next update: {waiting:,}.")
    return dataset


def without_forgotten(home: Home, dataset: Dataset, note: Note) -> Dataset:
    """Return a fresh `dataset` without the earlier rows of those whom its name has forgotten."""
    erased = home.log(dataset.name).erasures().from_dataset(dataset, keep_later=True)
    if count := dataset.ratings.size - erased.ratings.size:
        note(f"Left out the {EARLIER_ROWS}: {count:,}.")
    return erased


def _choices(dataset: Dataset) -> str | None:
    """One line on the defaults that followed from the data."""
    chosen, dropped = dataset.origin["chosen"], dataset.origin["dropped"]
    made = {}
    if "split" in chosen and not dataset.split_sizes()["valid"] + dataset.split_sizes()["test"]:
        made["nothing is held out"] = "--ratios"
    elif "split" in chosen:
        made[_TESTED[dataset.split_method]] = "--split"
    if "repeats" in chosen and dataset.repeats:
        made["repeats are kept"] = "--no-repeats"
    if "purchases that were returned" in dropped:
        made["returns cancel their purchases"] = "--keep-returned"
    return (
        "From the data: " + "; ".join(f"{k} (see {v})" for k, v in made.items()) + "."
        if made
        else None
    )


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_LISTED]) + (", …" if len(names) > _NAMES_LISTED else "")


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
