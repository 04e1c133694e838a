"""One model in memory for all the workers.

They map a copy of its file, in a folder of the server's own. The file itself could be written
over, and a mapping would show that at once.
"""

import shutil
from pathlib import Path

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
        return read_model(TensorFile(copy, "model", mapped=True))


def version_of(path: Path) -> tuple[int, ...]:
    """What changes whenever a file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
