"""Where a search keeps its trials: in memory, in a journal file or in a database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.storages import journal

from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.files import check_output
from rbmrec_cli.training.search import Search, direction, pruner

_JOURNAL_START = b'{"op_code":'


def open_study(search: Search, name: str, storage: str | None) -> optuna.Study:
    """Begin a study, or join the one of that name if it is of the same search."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    file = _journal(Path(storage)) if storage and "://" not in storage else None
    try:
        study = optuna.create_study(
            storage=journal.JournalStorage(file) if file else storage or None,
            # Processes that share a study must not share a seed, or they would repeat each other.
            sampler=optuna.samplers.TPESampler(
                seed=None if storage else search.defaults.seed % 2**32
            ),
            pruner=pruner(),
            study_name=name,
            direction=direction(search.metric),
            load_if_exists=True,
        )
    except OSError:
        raise
    except Exception as error:  # each database driver has its own kinds
        if file:
            raise RbmrecError(
                f"The study in {storage} is damaged. Restore a copy, or name another --storage."
            ) from error
        cause = str(error).partition("\n")[0]
        raise RbmrecError(
            f"Cannot open a study in that --storage: {cause} "
            "Name a file of its own, or a database URL whose driver is installed."
        ) from error
    terms = f"{search.metric} on {search.dataset.fingerprint} with {sorted(search.fixed.items())}"
    if study.user_attrs.get("terms", terms) != terms:
        raise RbmrecError(
            f"The study {name!r} is of other data, another metric or other fixed settings. "
            "Choose another --study."
        )
    study.set_user_attr("terms", terms)
    study.enqueue_trial(search.start(), skip_if_exists=True)
    return study


@contextmanager
def writing_study() -> Iterator[None]:
    try:
        yield
    except (OSError, optuna.exceptions.StorageInternalError) as error:
        cause = getattr(error, "strerror", None) or "the database refused"
        raise RbmrecError(
            f"Cannot write to --storage: {cause}. Check its permissions and free space, and run "
            "this again: the finished trials are kept."
        ) from error


def _journal(path: Path) -> journal.JournalFileBackend:
    check_output(path)
    if path.exists():
        with path.open("rb") as file:
            if not _JOURNAL_START.startswith(file.read(len(_JOURNAL_START))):
                raise RbmrecError(f"{path} holds something else. Give --storage a file of its own.")
    return journal.JournalFileBackend(str(path), _MendingLock(path))


class _MendingLock(journal.JournalFileOpenLock):  # the default kind needs symbolic links
    """Taken before each append. It first drops a last line that a full disk or a kill cut short.

    Optuna reads past such a line, but would append to it, and then never read the file again.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path

    def acquire(self) -> bool:
        held = super().acquire()
        try:
            self._drop_partial_line()
        except BaseException:
            self.release()
            raise
        return held

    def _drop_partial_line(self) -> None:
        with self._path.open("r+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            if file.read() not in (b"", b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
