"""Where things are kept, and how they are written without ever being half there."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from rbmrec_cli.errors import RbmrecError, UsageError

SCRATCH_PREFIX = ".rbmrec-"
MAX_NAME_BYTES = 120
_UNSAFE_NAME = re.compile(
    r'[\x00-\x1f\x7f-\x9f\ud800-\udfff/\\:*?"<>|]|^[-. ]|[. ]$'
    r"|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Places:
    downloads: Path
    data: Path

    @classmethod
    def default(cls) -> "Places":
        """The platform's folders, or one folder for everything if `RBMREC_HOME` is set."""
        if home := os.environ.get("RBMREC_HOME"):
            root = Path(home).expanduser()
            return cls(root / "downloads", root)
        return cls(platformdirs.user_cache_path("rbmrec"), platformdirs.user_data_path("rbmrec"))

    def folders(self) -> tuple[Path, Path, Path, Path]:
        """Those of the downloads, the datasets, the models and the runs."""
        return self.downloads, self.data / "datasets", self.data / "models", self.data / "runs"


def check_name(name: str) -> str:
    """Return `name` if it is a plain file name on every platform."""
    if _UNSAFE_NAME.search(name) or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise UsageError(
            f"{name!r} cannot be a name. Choose one of up to {MAX_NAME_BYTES} bytes that starts "
            'with a letter or digit and has none of / \\ : * ? " < > |'
        )
    return name


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RbmrecError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check the folder, its permissions and the free space."
        ) from error


def check_writable(folder: Path, *, create: bool = False) -> None:
    """Fail now, rather than after the work, if no file can be made in `folder`."""
    with _writing(folder):
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        with _scratch_folder(folder):
            pass


def check_output(path: Path) -> None:
    """The same for a file that the user names."""
    if path.exists() and not path.is_file():
        raise RbmrecError(f"{path} is not a plain file. Choose another name.")
    check_writable(path.resolve().parent)


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Not by `tempfile`, which before Python 3.13 retries for hours where Windows denies access."""
    folder = parent / (SCRATCH_PREFIX + secrets.token_hex(8))
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` in one step when the block ends well."""
    path = path.resolve()
    with _writing(path), _scratch_folder(path.parent) as folder:
        scratch = folder / path.name
        scratch.touch()
        mode = (path if path.exists() else scratch).stat().st_mode
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.chmod(mode)  # safetensors would leave it readable by its owner alone
        move(scratch, path)


def move(source: Path, path: Path) -> None:
    """Rename a file over `path`, so that a power cut cannot take the change back."""
    source.replace(path)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes that lock `path` waiting until the block ends."""
    from filelock import FileLock

    check_writable(path.parent, create=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield
