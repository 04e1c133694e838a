"""The model that is being served, and its replacement when the default changes."""

import asyncio
import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from fastapi.concurrency import run_in_threadpool

from rbmrec_cli.data.erasure import Erasures
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.files import locked
from rbmrec_cli.http.events import Events
from rbmrec_cli.http.lists import Lists
from rbmrec_cli.http.middleware import Metrics
from rbmrec_cli.recommender import Recommender
from rbmrec_cli.store.erasing import erased_model
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel, read_model, write_model
from rbmrec_cli.store.present import present_version
from rbmrec_cli.store.tensor_file import TensorFile

_POLL_SECONDS = 0.5
_MOST_POLLS_SKIPPED = 59  # between two attempts at a file that fails to load
_log = logging.getLogger("uvicorn.error")


class _Choice(NamedTuple):
    name: str
    version: tuple[int, ...]  # tells a file from another of the same name


class LiveModel:
    """A request reads `current` once. A swap only rebinds it, so no request sees two models."""

    def __init__(self, model: str | None, data: str, shared: Path | None, metrics: Metrics) -> None:
        """Load `model` for good or, without one, the model that the dataset `data` names.

        `shared` is the folder through which several workers share a model's memory.
        """
        self._home, self._data, self._shared, self._metrics = Home(), data, shared, metrics
        self._follows, self.events = model is None, Events(self._home.log(data))
        self._erasing, self._swapping = asyncio.Lock(), threading.Lock()
        self._reason: str | None = None  # why the default is passed over on purpose
        self._failure: str | None = None  # why the last swap failed
        self._failed: _Choice | None = None
        self._backoff = self._polls_to_skip = 0
        self._listing = self._present_version()
        try:
            self._served = self._choose() if model is None else _Choice(model, ())
            self.current = self._load(self._served.name)
        except (RbmrecError, OSError):
            # A worker that replaces another can still serve what the rest are serving.
            if not (shared and (copy := next(shared.glob("*/[!.]*"), None))):
                raise
            self._served = _Choice(copy.stem, ())
            self.current = self._ready(read_model(TensorFile(copy, "model", mapped=True)))

    async def lists_for(self, user: str | None) -> tuple[Lists, int]:
        """Return `current`, rid of all who have been forgotten, for a request that names users.

        Also returns the number of the last event of `user` that it has not learnt, or 0.
        """
        lists = self.current
        last_event, erasure = self.events.news(user, lists.received)
        if erasure > lists.erased:
            async with self._erasing:
                lists = await run_in_threadpool(self._erased, erasure)
            last_event, _ = self.events.news(user, lists.received)
        return lists, last_event

    def health(self) -> dict[str, Any]:
        """Which model is served. /healthz needs no token, so it has no path or raw error."""
        failed = self._failure and "The default model cannot be loaded. The log has the cause."
        reason = failed or self._reason
        return {
            "status": "degraded" if failed else "ok",
            "model": self.current.model.name,
            "behind": reason is not None,
            "reason": reason,
        }

    def status(self) -> dict[str, Any]:
        """The reply of /healthz: `health`, and how stale the model is. It reads the disk."""
        lists, now = self.current, time.time()
        has_dates = lists.rules.dataset.has_dates
        return self.health() | {
            "model_age_seconds": round(now - lists.model.stored.summary["finished"], 3),
            "newest_interaction_age_seconds": round(now - lists.rules.end, 3)
            if has_dates
            else None,
            "waiting_events": self.events.waiting(),
        }

    @contextmanager
    def following(self) -> Iterator[None]:
        """Call `refresh` on a thread, until the block ends."""
        stop = threading.Event()

        def poll() -> None:
            while not stop.wait(_POLL_SECONDS):
                self.refresh()

        threading.Thread(target=poll, name="model-watcher", daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def refresh(self) -> None:
        """Follow the default model and the catalogue. Whatever fails, the old ones go on."""
        listing, before = self._present_version(), self._served
        with self._logging():
            if self._follows and (choice := self._choose()) != self._served:
                if self._is_due(choice):
                    self._swap(choice)
                    self._failure = self._failed = None
            else:
                self._failure = self._failed = None
        with self._logging():
            if listing != self._listing and self._served == before:
                self._take(self._ready(self.current.model.stored))
            self._listing = listing

    def _present_version(self) -> object:
        with suppress(RbmrecError, OSError):  # a model is enough by itself
            return present_version(self._home, self._data)
        return None

    def _take(self, lists: Lists) -> None:
        with self._swapping:
            self.current = lists

    @contextmanager
    def _logging(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (cause := str(error) or type(error).__name__) != self._failure:
                _log.error("%s Still serving %s.", _one_line(cause), self._served.name)
            self._failure = cause

    def _choose(self) -> _Choice:
        name, reason = self._home.model_to_serve(self._data)
        if reason and reason != self._reason:
            _log.warning("%s", _one_line(reason))
        self._reason = reason
        return _Choice(name, _version(self._home.models.existing(name)))

    def _is_due(self, choice: _Choice) -> bool:
        """A new file is tried at once. One that has failed waits twice as long each time."""
        if choice != self._failed:
            self._backoff = self._polls_to_skip = 0
        self._polls_to_skip -= 1
        return self._polls_to_skip < 0

    def _swap(self, choice: _Choice) -> None:
        try:
            self._take(self._load(choice.name))
        except Exception:
            self._metrics.loads("failed").inc()
            self._failed, self._polls_to_skip = choice, self._backoff
            self._backoff = min(2 * self._backoff + 1, _MOST_POLLS_SKIPPED)
            raise
        self._served = choice
        self._metrics.loads("loaded").inc()
        _log.info("Now serving %s.", choice.name)

    def _load(self, model: str) -> Lists:
        """Verified whole, so that no request meets damage."""
        file = self._home.models.file(model)
        if self._shared:
            return self._ready(shared_model(file.path, self._shared, self.events.erasures))
        return self._ready(read_model(file))

    def _ready(self, stored: StoredModel, *, at_present: bool = True) -> Lists:
        erasures, home = self.events.erasures(), self._home if at_present else None
        model = Recommender(erased_model(stored, erasures), home=home)
        model.warm_up()
        return Lists(model, erasures.latest)

    def _erased(self, erasure: int) -> Lists:
        """In memory alone, since `forget` may be writing the files, and requests must not wait."""
        with self._swapping:
            if self.current.erased < erasure:
                self.current = self._ready(self.current.model.stored, at_present=False)
            return self.current


def shared_model(
    path: Path, folder: Path, erasures: Callable[[], Erasures] = Erasures
) -> StoredModel:
    """Map the model at `path` from a copy in `folder`, so that the workers share its memory.

    The file itself could be written over, and a mapping would show that at once. The first worker
    to ask makes the copy, in place of the one before, and without those whom `erasures` gives.
    """
    with locked(folder / "copying"):
        own = folder / "-".join(map(str, _version(path)))
        if not (copy := own / path.name).exists():
            model = read_model(TensorFile(path, "model"))  # damage is blamed on the real file
            own.mkdir(exist_ok=True)
            write_model(copy, erased_model(model, erasures()))
            for old in {*folder.glob("*/")} - {own}:
                shutil.rmtree(old, ignore_errors=True)  # Windows keeps what is still mapped
        return read_model(TensorFile(copy, "model", mapped=True))


def _version(path: Path) -> tuple[int, ...]:
    """What changes whenever a file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _one_line(text: str) -> str:
    return "".join(it if it.isprintable() else ascii(it)[1:-1] for it in text)
