"""A folder of named files, with no index for parallel runs to corrupt."""

import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from rbmrec_cli.errors import Note, RbmrecError, ignore
from rbmrec_cli.files import SCRATCH_PREFIX, check_name, locked
from rbmrec_cli.store.tensor_file import TensorFile

SUFFIX = ".safetensors"
_ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class Folder:
    root: Path
    kind: ClassVar[str]
    when_missing: ClassVar[str]

    def path(self, name: str) -> Path:
        return self.root / (check_name(name) + SUFFIX)

    def __contains__(self, name: str) -> bool:
        return self.path(name).is_file()

    def lock(self, name: str) -> AbstractContextManager[None]:
        return locked(self.path(name))

    def open(self, name: str) -> TensorFile:
        return TensorFile(self.existing(name), self.kind)

    def files(self, on_error: Note = ignore) -> Iterator[TensorFile]:
        """Each file that opens, in order of name. `on_error` hears of the others."""
        for path in sorted(self.root.glob(f"*{SUFFIX}")):
            try:
                yield TensorFile(path, self.kind)
            except FileNotFoundError:  # another process has just removed it
                continue
            except (RbmrecError, OSError) as error:
                on_error(str(error))

    def remove(self, name: str) -> int:
        """Delete a file, damaged or not, and return the bytes freed."""
        path = self.existing(name)
        size = path.stat().st_size
        path.unlink()
        return size

    def existing(self, name: str) -> Path:
        if name not in self:
            raise RbmrecError(f"There is no {self.kind} named {name!r}. {self.when_missing}")
        return self.path(name)


def sweep(folder: Path) -> int:
    """Delete what killed writers left behind, and return the bytes freed."""
    freed = 0
    for scratch in folder.glob(f"{SCRATCH_PREFIX}*/"):
        with suppress(FileNotFoundError):  # its writer has just finished
            inside = [path.stat() for path in scratch.iterdir()]
            written = max(it.st_mtime for it in [scratch.stat(), *inside])
            if time.time() - written > _ABANDONED_SECONDS and not scratch.is_symlink():
                freed += sum(it.st_size for it in inside)
                shutil.rmtree(scratch)
    return freed
