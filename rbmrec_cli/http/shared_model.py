"""One model in memory for all the workers.

They map a copy of its file, in a folder of the server's own. The file itself could be written
over, and a mapping would show that at once.
"""

import shutil
from pathlib import Path

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.files import atomic_write, locked
from rbmrec_cli.store.model_file import StoredModel, read_model
from rbmrec_cli.store.tensor_file import TensorFile


def shared_model(path: Path, folder: Path) -> StoredModel:
    """The model at `path`. The first worker to ask copies it, in place of the model before."""
    with locked(folder / "copying"):
        own = folder / "-".join(map(str, version_of(path)))
        if not (copy := own / path.name).exists():
            TensorFile(path, "model").tensors()  # so that damage is blamed on the real file
            for old in folder.glob("*/"):
                shutil.rmtree(old, ignore_errors=True)  # Windows keeps what is still mapped
            own.mkdir(exist_ok=True)
            with atomic_write(copy) as scratch:
                shutil.copyfile(path, scratch)
        TensorFile(copy, "model").tensors()
        return read_model(_MappedFile(copy, "model"))


def version_of(path: Path) -> tuple[int, ...]:
    """What changes whenever a file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class _MappedFile(TensorFile):
    """A file that has been verified, and that nothing will write to."""

    def tensors(self, *, lazy: bool = False) -> dict[str, Array]:
        content = np.memmap(self.path, np.uint8, "r")
        return {
            name: np.ndarray(like.shape, like.dtype, content, start)
            for name in self._entry["tensors"]
            for start, like in [self._located(name)]
        }
