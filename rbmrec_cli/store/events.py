"""The SQLite file of one dataset: the events that servers have received, and whom it has forgotten.

An event's number rises with each, and follows the clock, so a file that starts afresh goes on above
what any model has learnt. Which events an update has taken is the log's to record, and not this
file's. They stay here, for older models, for `--undo`, and to be known in a later export.
"""

import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from rbmrec_cli.data.erasure import Erasure, Erasures, digest_of
from rbmrec_cli.data.received import Event
from rbmrec_cli.data.texts import spellings
from rbmrec_cli.errors import DamagedFileError, RbmrecError
from rbmrec_cli.files import atomic_write, locked

_VERSION = 3
_WAIT_SECONDS = 120  # for another writer: `forget` writes the whole file again
_FIELDS = ", ".join(Event._fields)
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA user_version = {_VERSION};
CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT, user TEXT NOT NULL, item TEXT NOT NULL,
    time REAL NOT NULL, rating REAL, event TEXT, quantity REAL);
CREATE INDEX events_by_user ON events (user);
CREATE TABLE forgotten (number INTEGER NOT NULL, digest BLOB NOT NULL, until REAL NOT NULL);
CREATE INDEX forgotten_by_number ON forgotten (number);
CREATE INDEX forgotten_by_digest ON forgotten (digest);
CREATE TABLE salt (salt BLOB NOT NULL);
"""


class EventStore:
    """One connection, for one thread at a time. Until something is written, there is no file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def create(self) -> None:
        """Make the file, unless it is there."""
        with self._failing(), locked(self.path):
            if not self.path.exists():
                for suffix in ("-wal", "-shm"):  # those of a deleted file would damage this one
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)
                with atomic_write(self.path) as scratch, closing(sqlite3.connect(scratch)) as new:
                    new.executescript(_SCHEMA)
                    new.execute("INSERT INTO salt VALUES (?)", [secrets.token_bytes(16)])
                    new.commit()

    def add(self, events: Sequence[tuple[Event, bool]]) -> None:
        """Store all of them or none, and return once they are on disk.

        Args:
            events: Each with whether its sender dated it. If so, and it is from before its user
                was forgotten, it is not stored.
        """
        with self._writing() as database:
            if database.execute("SELECT 1 FROM forgotten LIMIT 1").fetchone():
                ask = "SELECT 1 FROM forgotten WHERE digest = ? AND until >= ?"
                salt = self._salt()
                events = [
                    (it, dated)
                    for it, dated in events
                    if not (dated and self._read(ask, digest_of(it.user, salt), it.time))
                ]
            (last,) = database.execute("SELECT max(seq) FROM sqlite_sequence").fetchone()
            rows = [(at, *it) for at, (it, _) in enumerate(events, next_number(last or 0))]
            database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def after(self, number: int) -> tuple[list[Event], int]:
        """Return the events that came after that one, and the number of the last."""
        ask = f"SELECT number, {_FIELDS} FROM events WHERE number > ? ORDER BY number"
        rows = self._read(ask, number)
        return [Event(*it[1:]) for it in rows], rows[-1][0] if rows else number

    def up_to(self, number: int, earliest: float) -> list[Event]:
        """Return the events up to that one, of those that are dated from `earliest`."""
        ask = f"SELECT {_FIELDS} FROM events WHERE number <= ? AND time >= ?"
        return [Event(*it) for it in self._read(ask, number, earliest)]

    def count(self, after: int = 0) -> int:
        rows = self._read("SELECT count(*) FROM events WHERE number > ?", after)
        return rows[0][0] if rows else 0

    def news(self, user: str | None, after: int) -> tuple[int, int]:
        """The numbers of a user's last event after that one, and of the last erasure; or 0."""
        ask = """SELECT (SELECT max(number) FROM events WHERE user IN (?, ?, ?) AND number > ?),
            (SELECT max(number) FROM forgotten)"""
        rows = self._read(ask, *spellings(user or ""), after)
        return (rows[0][0] or 0, rows[0][1] or 0) if rows else (0, 0)

    def of_user(self, user: str, after: int = 0, limit: int = -1) -> list[Event]:
        """Return a user's events after that one, in order of time; or the last `limit` to come."""
        ask = f"""SELECT {_FIELDS} FROM events WHERE user IN (?, ?, ?) AND number > ?
            ORDER BY number DESC LIMIT ?"""
        rows = self._read(ask, *spellings(user), after, limit)
        return sorted((Event(*it) for it in reversed(rows)), key=lambda it: it.time)

    def erasures(self) -> Erasures:
        rows = self._read("SELECT number, digest, until FROM forgotten ORDER BY number")
        return Erasures(self._salt(), [Erasure(*it) for it in rows]) if rows else Erasures()

    def forget(self, until: dict[str, float], number: int) -> None:
        """In one step, delete some users' events and record each one's hash. `compact` follows."""
        with self._writing() as database:
            for user, moment in until.items():
                moment = max([moment, *(it.time for it in self.of_user(user))])
                erasure = Erasure(number, digest_of(user, self._salt()), moment)
                database.execute("INSERT INTO forgotten VALUES (?, ?, ?)", erasure)
                database.execute("DELETE FROM events WHERE user IN (?, ?, ?)", spellings(user))

    def delete(self, up_to: int = 2**63 - 1) -> int:
        """Delete the events up to that one, or all, and return the bytes freed."""
        if not self.path.exists():
            return 0
        size = self.path.stat().st_size
        with self._writing() as database:
            database.execute("DELETE FROM events WHERE number <= ?", [up_to])
        self.compact()
        return max(0, size - self.path.stat().st_size)

    def compact(self) -> None:
        """Leave no byte of what was deleted, in the file's free space or in its write-ahead log."""
        self._read("VACUUM")
        deadline = time.monotonic() + _WAIT_SECONDS
        while any(is_busy for is_busy, *_ in self._read("PRAGMA wal_checkpoint(TRUNCATE)")):
            if time.monotonic() > deadline:
                raise RbmrecError(f"Another program keeps reading {self.path}. End it, and retry.")
            time.sleep(0.05)

    def _salt(self) -> bytes:
        return self._read("SELECT salt FROM salt")[0][0]

    def _read(self, statement: str, *values: object) -> list[Any]:
        with self._failing():
            database = self._open()
            return database.execute(statement, values).fetchall() if database else []

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._failing():
            while not (database := self._open()):
                self.create()
            database.execute("BEGIN IMMEDIATE")
            with database:
                yield database

    def _open(self) -> sqlite3.Connection | None:
        """The connection to the file that is at the path now, so nothing goes to a deleted one."""
        try:
            inode = self.path.stat().st_ino
        except FileNotFoundError:
            return None
        if not self._connection or inode != self._inode:
            self.close()
            self._connection, self._inode = self._connect(), inode
        return self._connection

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(
            self.path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            database.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
            if database.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                raise RbmrecError(f"{self.path} is of a newer rbmrec. Upgrade to open it.")
        except BaseException:
            database.close()
            raise
        return database

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise RbmrecError(
                f"Cannot use {self.path}: {error}. Check its permissions and the free space."
            ) from error
        except sqlite3.DatabaseError as error:
            raise DamagedFileError(
                f"{self.path} is damaged: {error}. Restore a copy. Deleting it loses the events "
                "that no update has learnt, and the record of who was forgotten."
            ) from error


def next_number(last: int) -> int:
    """Return the clock in microseconds, unless that is not above `last`."""
    return max(last + 1, time.time_ns() // 1000)
