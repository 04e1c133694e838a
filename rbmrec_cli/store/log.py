"""A dataset as one log that grows, and the record of its default model.

Each update adds a small file, and the index lists those that count. Replacing the index is the one
step at which an update, an undo or a new default happens. Only `forget` writes a file again.
"""

import secrets
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.erasure import Erasures
from rbmrec_cli.data.revision import Revision, revised
from rbmrec_cli.errors import DamagedFileError, Note, RbmrecError, ignore
from rbmrec_cli.files import check_writable, move
from rbmrec_cli.store.datasets import Datasets, state_of
from rbmrec_cli.store.erasing import Eraser
from rbmrec_cli.store.events import EventStore, next_number
from rbmrec_cli.store.folder import SUFFIX, sweep
from rbmrec_cli.store.home_migration import by_clock, recovered
from rbmrec_cli.store.model_file import StoredModel, write_model
from rbmrec_cli.store.models import Models
from rbmrec_cli.store.tensor_file import TensorFile, write_file
from rbmrec_cli.store.update_file import read_revision, write_revision

Report = dict[str, Any]  # of an update, as in the JSON of `update`


@dataclass(frozen=True)
class Update:
    file: str
    state: str  # of the log after it
    report: Report
    received: int = 0  # the number of the last received event that the log has taken by then


@dataclass(frozen=True)
class Default:
    """A model that was made the default."""

    model: str
    updates: int  # how many the log had then
    weakness: str | None = None  # why a server should not take it in place of a sound one


@dataclass(frozen=True)
class Index:
    prepared: str | None = None  # the state of the file that the updates follow
    updates: tuple[Update, ...] = ()
    defaults: tuple[Default, ...] = ()  # the present one first, and then those to go back to
    unmerged: tuple[str, ...] = ()  # models of 2.0 whose interactions are in no other file
    arriving: tuple[str, str] | None = None  # a model's scratch file, and the name that it gets
    erasure: int = 0  # the number of the last `forget`
    erasing: bool = False  # whether that has files left to write

    def without_updates(self) -> "Index":
        defaults = tuple(replace(it, updates=0) for it in self.defaults)
        return replace(self, prepared=None, updates=(), defaults=defaults)


class Log:
    """The files of the dataset with one name. Reading takes no lock; changing needs `editing`."""

    def __init__(self, name: str, datasets: Datasets, models: Models) -> None:
        self.name, self._datasets, self._models = name, datasets, models
        self.folder = datasets.path(name).with_suffix(".updates")
        self._index_path = self.folder / f"index{SUFFIX}"
        self._scratch_prefix = f".arriving-{zlib.crc32(name.encode()):08x}-"

    def index(self) -> Index:
        """As recorded; or, where nothing is, with the defaults that release 2.0 would take."""
        try:
            stored = TensorFile(self._index_path, "index").header
        except FileNotFoundError:
            found = by_clock(self._models.infos(self.name))
            return Index(defaults=tuple(Default(it.model, 0) for it in found))
        index = Index(
            stored["prepared"],
            tuple(Update(**it) for it in stored["updates"]),
            tuple(Default(**it) for it in stored["defaults"]),
            tuple(stored["unmerged"]),
            erasure=stored.get("erasure", 0),
            erasing=stored.get("erasing", False),
        )
        with suppress(OSError):  # its writer may have been killed before it could do this
            self._move_in(stored["arriving"])
        with suppress(RbmrecError, FileNotFoundError):  # a missing or damaged file loses no update
            if state_of(self._header()) != index.prepared:
                return index.without_updates() if index.updates else index
        return index

    def defaults(self, index: Index | None = None) -> list[Default]:
        """The default model and those before it, of the ones that are still there."""
        return [it for it in (index or self.index()).defaults if self._has_model(it.model)]

    def states(self, index: Index | None = None) -> list[str]:
        """The log's state as prepared, and after each update. Empty if there is no dataset."""
        if self.name not in self._datasets:
            return []
        first = state_of(self._header())
        return [first, *(it.state for it in (index or self.index()).updates)]

    def since(self, dataset: Dataset, index: Index) -> Sequence[Update]:
        """The updates that `dataset` lacks. Its state is one of the log's."""
        made = dataset.updates - self._header()["origin"].get("updates", 0)
        alike = [at for at, state in enumerate(self.states(index)) if state == dataset.state]
        return index.updates[made if made in alike else alike[0] :]  # some change no state

    def events(self) -> EventStore:
        """The events that servers have received. The caller closes it."""
        return EventStore(self.folder / "events.sqlite")

    def received(self, index: Index) -> int:
        """The number of the last received event that the log has taken."""
        if index.updates or self.name not in self._datasets:
            return max((it.received for it in index.updates), default=0)
        return self._header()["origin"].get("received", 0)

    def waiting(self) -> int:
        """How many received events await an update."""
        with self.events() as events:
            return events.count(self.received(self.index()))

    def erasures(self) -> Erasures:
        with self.events() as events:
            return events.erasures()

    def revisions(self, updates: Sequence[Update]) -> list[Revision]:
        with self._needing_files():
            return [read_revision(self.folder / it.file) for it in updates]

    def load(self, updates: int | None = None) -> Dataset:
        """The prepared dataset with all of its updates, or with the first few."""
        while True:
            if (index := self.index()).erasing:
                with self.editing():  # which waits for it, or finishes it
                    continue
            prepared = self._datasets.load(self.name)
            try:
                revisions = self.revisions(index.updates[:updates])
            except DamagedFileError:
                if self.index() == index:
                    raise
                continue
            if self.index() == index:  # else an undo, a `prepare` or a `forget` has come between
                return revised(prepared, revisions)[0]

    def verify(self) -> None:
        """Raise DamagedFileError unless all of its files are whole."""
        self._datasets.open(self.name).tensors()
        for update in self.index().updates:
            with self._needing_files():
                TensorFile(self.folder / update.file, "update").tensors()

    def size(self) -> int:
        """The bytes that its updates take."""
        paths = [self.folder / it.file for it in self.index().updates]
        return sum(path.stat().st_size for path in paths if path.exists())

    def migrate(self, note: Note) -> None:
        """Bring in the interactions that release 2.0 left in updated models, if there are any."""
        if not self._index_path.exists() and any(
            it.updated or it.states for it in self._models.infos(self.name)
        ):
            with self.editing(note):
                pass

    @contextmanager
    def editing(self, note: Note = ignore, *, even_if_damaged: bool = False) -> Iterator[Index]:
        """Keep other writers of this dataset waiting, and yield its index."""
        with self._datasets.lock(self.name):
            try:
                index = self.index()
            except DamagedFileError:
                if not even_if_damaged:
                    raise
                self._index_path.unlink()
                index = self.index()
            if index.erasing:
                note(f"Finishing the last `rbmrec forget` of {self.name}, which was cut short.")
                for path in self._erase(index).damaged:
                    note(f"{path} cannot be read, so a forgotten id may still be in it.")
                index = self.index()
            yield index if self._index_path.exists() else self._migrated(index, note)

    def forget(self, index: Index, until: dict[str, float]) -> Eraser:
        """Erase some users from every file. If it is cut short, the next `editing` finishes it.

        Args:
            index: That the caller is `editing`.
            until: By user, the date after which their interactions are new.
        """
        number = next_number(max(index.erasure, self.erasures().latest))
        index = self.commit(replace(index, erasure=number, erasing=True))
        with self.events() as events:
            events.forget(until, number)
        return self._erase(index)

    def commit(
        self,
        index: Index,
        updates: Sequence[tuple[Revision, Report]] = (),
        model: StoredModel | None = None,
    ) -> Index:
        """Record `index` with further `updates`, and add `model`: all of it, or none.

        The caller is `editing` and, with a `model`, holds the registry's lock too.
        """
        check_writable(self.folder, create=True)

        def stays(name: str) -> bool:
            return self._has_model(name) or bool(model and model.name == name)

        index = replace(
            index,
            defaults=tuple(dict.fromkeys(it for it in index.defaults if stays(it.model))),
            unmerged=tuple(filter(self._has_model, index.unmerged)),
        )
        try:
            for revision, report in updates:
                file = f"{len(index.updates) + 1:06}-{secrets.token_hex(4)}{SUFFIX}"
                write_revision(self.folder / file, revision)
                prepared = state_of(self._header())
                received = max(revision.received, self.received(index))
                update = Update(file, revision.state, report, received)
                index = replace(index, prepared=prepared, updates=(*index.updates, update))
            if model:
                scratch = self._scratch_prefix + secrets.token_hex(4)
                write_model(self._models.root / scratch, model)
                index = replace(index, arriving=(scratch, model.name))
            write_file(self._index_path, "index", asdict(index), {})
        finally:
            self._clear_up()
        return replace(index, arriving=None)

    def _header(self) -> dict[str, Any]:
        """Of the prepared file, read anew each time, as `prepare` may have replaced it."""
        return self._datasets.open(self.name).header

    def _erase(self, index: Index) -> Eraser:
        with self.events() as events:
            events.compact()
            eraser = Eraser(self.name, events.erasures())
        eraser.erase_updates(self.folder, [it.file for it in index.updates], index.erasure)
        eraser.erase_dataset(self._datasets)
        with self._models.lock_all():
            eraser.erase_models(self._models)
        eraser.erase_copies(self._models.root.with_name("servers"))
        self.commit(replace(index, erasing=False))
        return eraser

    @contextmanager
    def _needing_files(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise DamagedFileError(
                f"{error.filename} is missing, and is an update of {self.name}. Restore a copy."
            ) from error

    def _clear_up(self) -> None:
        """Move the index's model in, and delete the files that the index does not name."""
        named = {self._index_path.name}
        if self._index_path.exists():
            stored = TensorFile(self._index_path, "index").header
            self._move_in(stored["arriving"])
            named |= {it["file"] for it in stored["updates"]}
        unnamed = [it for it in self.folder.glob(f"*{SUFFIX}") if it.name not in named]
        for path in [*unnamed, *self._models.root.glob(f"{self._scratch_prefix}*")]:
            path.unlink(missing_ok=True)
        sweep(self.folder)

    def _move_in(self, arriving: Sequence[str] | None) -> None:
        if arriving and (scratch := self._models.root / arriving[0]).exists():
            with suppress(FileNotFoundError):  # another process has just done so
                move(scratch, self._models.path(arriving[1]))

    def _has_model(self, name: str) -> bool:
        """A damaged model counts, so that its damage is told and not passed over."""
        try:
            return (
                TensorFile(self._models.path(name), "model").header["dataset"]["data"] == self.name
            )
        except FileNotFoundError:
            return False
        except RbmrecError:
            return True

    def _migrated(self, index: Index, note: Note) -> Index:
        """Record the defaults of a home that has no index, and take in its models' updates."""
        if not (infos := self._models.infos(self.name)):
            return index
        updates, unmerged = recovered(self.name, infos, self._datasets, self._models)
        made = {report["model"]: number for number, (_, report) in enumerate(updates, 1)}
        states = [revision.state for revision, _ in updates]
        defaults = [
            Default(
                it.model,
                made.get(it.model, states.index(it.state) + 1 if it.state in states else 0),
            )
            for it in by_clock(infos)
        ]
        index = self.commit(Index(defaults=tuple(defaults), unmerged=tuple(unmerged)), updates)
        count = sum(int(revision.is_new.sum()) for revision, _ in updates)
        told = [f"Moved {count:,} interactions from updated models into the dataset {self.name}."]
        told = told if updates else []
        if unmerged:
            told.append(
                f"These models hold others that {self.name} lacks, and stay as they are: "
                f"{', '.join(unmerged)}. `rbmrec export split --model NAME` writes them out."
            )
        if told:
            note(" ".join(told))
        return index
