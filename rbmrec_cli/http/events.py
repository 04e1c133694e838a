"""One worker's way to the store of events, which all the workers share."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fastapi import HTTPException
from fastapi.concurrency import run_in_threadpool

from rbmrec_cli.data.erasure import Erasures
from rbmrec_cli.data.received import Event, EventRules
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.http.schemas import EventBody
from rbmrec_cli.store.log import Log

_MOST_RECENT = 1000  # of one user's events, for a list
_log = logging.getLogger("uvicorn.error")


class Events:
    """Requests that come while one write waits for the disk share the next.

    If the store cannot be read, lists are made without it, and the log says so once.
    """

    def __init__(self, log: Log) -> None:
        self._log, self._reader, self._writer = log, log.events(), log.events()
        self._turn = asyncio.Lock()
        self._next: tuple[list[tuple[Event, bool]], asyncio.Task[None]] | None = None
        self._failure: str | None = None

    def open(self) -> None:
        """Make the store, so that `rbmrec update` has one to look in from the first night."""
        with self._logging():
            self._writer.create()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    async def add(self, bodies: Sequence[EventBody], rules: EventRules) -> None:
        """Return once all are on disk. Raise HTTPException if any is refused, and store none."""
        now, events = time.time(), []
        for at, it in enumerate(bodies):
            is_dated = it.time is not None
            event = Event(it.user, it.item, it.time or now, it.rating, it.event, it.quantity)
            if refusal := rules.refusal(event):
                raise HTTPException(422, f"events.{at}.{refusal}.")
            events.append((event, is_dated))
        if not self._next:
            batch: list[tuple[Event, bool]] = []
            self._next = batch, asyncio.create_task(self._write(batch))
        batch, written = self._next
        batch += events
        await asyncio.shield(written)

    def news(self, user: str | None, after: int) -> tuple[int, int]:
        """See `EventStore.news`."""
        with self._logging():
            return self._reader.news(user, after)
        return 0, 0

    def of_user(self, user: str, after: int) -> list[Event]:
        with self._logging():
            return self._reader.of_user(user, after, _MOST_RECENT)
        return []

    def erasures(self) -> Erasures:
        """For any thread, as is `waiting`."""
        with self._logging():
            return self._log.erasures()
        return Erasures()

    def waiting(self) -> int | None:
        with self._logging():
            return self._log.waiting()
        return None

    async def _write(self, batch: list[tuple[Event, bool]]) -> None:
        async with self._turn:
            self._next = None
            with self._logging():
                return await run_in_threadpool(self._writer.add, batch)
            raise HTTPException(503, "The events cannot be stored. The log has the cause.")

    @contextmanager
    def _logging(self) -> Iterator[None]:
        try:
            yield
        except (RbmrecError, OSError) as error:
            if str(error) != self._failure:
                _log.error("%s", error)
            self._failure = str(error)
