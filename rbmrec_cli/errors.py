"""The errors and notes that users see."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Note = Callable[[str], None]  # is called with each guess, warning or step
# Is entered with a label for each long step, and gives `update(done, total)`.
Progress = Callable[[str], AbstractContextManager[Callable[[float, float | None], None]]]


def ignore(*_: object) -> None:
    """The callback for a caller who does not listen."""


def no_progress(label: str) -> AbstractContextManager[Callable[[float, float | None], None]]:
    """The `Progress` that shows nothing."""
    return nullcontext(ignore)


class RbmrecError(Exception):
    """A failure with a known cause. The message names it, and then the next step."""

    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message  # spells options as flags, even where `str` has been reworded


class UsageError(RbmrecError):
    """Flags or arguments that are wrong whatever the data."""

    exit_code = 2


class DivergedError(RbmrecError):
    """Training produced weights that are not finite."""

    exit_code = 3


class DamagedFileError(RbmrecError):
    """A stored file is cut short, altered or not one of ours."""


def file_fault(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{error.strerror or error}. Check the path, permissions and free space."
