"""The model that is being served, and its replacement when the default changes."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rbmrec_cli.http.listing import Listings
from rbmrec_cli.http.metrics import Metrics
from rbmrec_cli.http.shared_model import shared_model, version_of
from rbmrec_cli.recommender import Recommender
from rbmrec_cli.store.folder import SUFFIX
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import read_model

_POLL_SECONDS = 0.5
_log = logging.getLogger("uvicorn.error")

Versions = dict[str, tuple[int, ...]]  # by a model's name


class LiveModel:
    """A request reads `current` once. A swap only rebinds it, so no request sees two models."""

    def __init__(self, model: str | None, data: str, shared: Path | None, metrics: Metrics) -> None:
        """Serves `model` for good or, without one, whichever is the default model of `data`.

        `shared` is the folder through which several workers share a model's memory.
        """
        self._home, self._data, self._shared, self._metrics = Home(), data, shared, metrics
        self._follows, self._seen = model is None, Versions()
        model = model or str(self._home.choose(None, data))
        self._version = self._versions().get(model)
        self.current = Listings(self._load(model))

    @contextmanager
    def following(self) -> Iterator[None]:
        """Look for a new default model, on a thread, until the block ends."""
        stop = threading.Event()

        def poll() -> None:
            while not stop.wait(_POLL_SECONDS):
                self.refresh()

        if self._follows:
            threading.Thread(target=poll, name="model-watcher", daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def refresh(self) -> None:
        """Swap to the default model if it has changed. Whatever fails, the old one goes on."""
        try:
            if (versions := self._versions()) != self._seen:
                self._seen = versions
                self._swap(versions)
        except Exception as error:
            self._refuse(str(error))

    def _swap(self, versions: Versions) -> None:
        models, served = self._home.models, self.current.model.stored
        name = str(self._home.choose(None, self._data, note=self._refuse))
        if (name, versions.get(name)) == (served.name, self._version):
            return
        loaded = self._load(name)
        if loaded.stored.summary["finished"] < served.summary["finished"] and served.name in models:
            models.open(served.name)  # damage to its file is no reason to go back to an older one
        self.current, self._version = Listings(loaded), versions.get(name)
        self._metrics.loads("loaded").inc()
        _log.info("Now serving %s.", name)

    def _refuse(self, cause: str) -> None:
        self._metrics.loads("failed").inc()
        _log.error(
            "%s (%s is being served.)",
            cause.encode("unicode_escape").decode(),
            self.current.model.name,
        )

    def _load(self, model: str) -> Recommender:
        """Verified whole and tried once, so that no request meets damage or waits for an index."""
        file = self._home.models.file(model)
        stored = shared_model(file.path, self._shared) if self._shared else read_model(file)
        loaded = Recommender(stored)
        loaded.warm_up()
        return loaded

    def _versions(self) -> Versions:
        versions: Versions = {}
        for path in self._home.models.root.glob(f"*{SUFFIX}"):
            with suppress(FileNotFoundError):  # another process has just removed it
                versions[path.stem] = version_of(path)
        return versions
