"""Taking forgotten users out of each file of a home. Doing it twice changes nothing more."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.erasure import Erasures
from rbmrec_cli.errors import DamagedFileError, RbmrecError
from rbmrec_cli.evaluation.evaluator import Predictions
from rbmrec_cli.files import SCRATCH_PREFIX, locked
from rbmrec_cli.store.datasets import Datasets
from rbmrec_cli.store.folder import SUFFIX
from rbmrec_cli.store.model_file import StoredModel, read_model, write_model
from rbmrec_cli.store.models import Models
from rbmrec_cli.store.tensor_file import TensorFile
from rbmrec_cli.store.update_file import read_revision, write_revision


def erased_model(model: StoredModel, erasures: Erasures) -> StoredModel:
    """Return `model` without those who were forgotten after it was made. No weight changes."""
    if (dataset := erasures.from_dataset(model.dataset)) is model.dataset:
        return model
    if dataset.part(Part.VALID).size < model.dataset.part(Part.VALID).size:
        model = replace(model, predictions=Predictions(None, None, None))  # some were of theirs
    return replace(model, dataset=dataset)


@dataclass
class Eraser:
    """For a caller who holds the lock of the dataset `name`, and that of the registry."""

    name: str
    erasures: Erasures
    models: list[str] = field(default_factory=list)  # those that it has written again
    damaged: list[Path] = field(default_factory=list)  # files that it could not read

    def erase_updates(self, folder: Path, files: Sequence[str], number: int) -> None:
        """Only the erasure of that `number` applies: an earlier one's user may have come back."""
        erasures = self.erasures.after(number - 1)
        for path in (folder / it for it in files):
            with self._reading(path):
                if (erased := erasures.from_revision(held := read_revision(path))) is not held:
                    write_revision(path, erased)
        _delete_scratch(folder)

    def erase_dataset(self, datasets: Datasets) -> None:
        with self._reading(path := datasets.path(self.name)):
            if self.name in datasets:
                datasets.save(self.erasures.from_dataset(datasets.load(self.name)))
        _delete_scratch(datasets.root, path.name)

    def erase_models(self, models: Models) -> None:
        unread = {*models.root.glob(f"*{SUFFIX}")}
        for file in models.files():
            unread.discard(file.path)
            with self._reading(file.path):
                if self._is_in(file):
                    write_model(file.path, erased_model(read_model(file), self.erasures))
                    self.models.append(file.path.stem)
        self.damaged += sorted(unread)
        _delete_scratch(models.root)

    def erase_copies(self, servers: Path) -> None:
        """Delete the copies that servers share among their workers. Those make new ones."""
        for server in servers.glob("*/"):
            with locked(server / "copying"):
                for folder in server.glob("*/"):
                    with suppress(RbmrecError, OSError):
                        copies = [TensorFile(it, "model") for it in folder.iterdir()]
                        if not any(map(self._is_in, copies)):
                            continue
                    shutil.rmtree(folder)

    def _is_in(self, file: TensorFile) -> bool:
        is_ours = file.header["dataset"]["data"] == self.name
        return is_ours and self.erasures.are_in(read_model(file, lazy=True).dataset)

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except DamagedFileError:
            self.damaged.append(path)
        except FileNotFoundError:
            pass


def _delete_scratch(folder: Path, name: str = "*") -> None:
    """Delete what a killed writer of the file `name`, or of any, left there."""
    for scratch in folder.glob(f"{SCRATCH_PREFIX}*/"):
        if name == "*" or (scratch / name).exists():
            with suppress(FileNotFoundError):
                shutil.rmtree(scratch)
