"""Erasing people from a dataset, from its received events and from its models."""

import time
from contextlib import suppress
from typing import Any

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.received import id_fault
from rbmrec_cli.data.texts import UNKNOWN, Texts, spellings
from rbmrec_cli.errors import DamagedFileError, RbmrecError, UsageError
from rbmrec_cli.jobs.options import ForgetOptions
from rbmrec_cli.recommend.lookup import ids_in
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.log import Log

_OUT_OF_REACH = (
    "Out of reach: your exports, downloads, backups and lists; other datasets; copies of models "
    "outside the registry; and their share in the weights, until the next `rbmrec train`."
)


def forget(options: ForgetOptions) -> dict[str, Any]:
    """Erase some users, and skip their earlier rows in any later export.

    Returns the JSON of `forget`: how many `users` were found, their `entries`, and the `models`
    that held them. It names nobody.
    """
    home, note = Home(), options.note
    users = list(dict.fromkeys(spellings(it)[0] for it in ids_in(options.users)))
    if fault := next(filter(None, map(id_fault, users or [""])), None):
        raise UsageError(f"A user's id {fault}. Name the users to forget.")
    log = home.log(options.data or home.datasets.default())
    if not (log.folder.exists() or home.models.infos(log.name)):
        home.datasets.existing(log.name)
    with log.editing(note) as index:
        dataset, until = _held(home, log), dict.fromkeys(users, int(time.time()) - 0.001)
        found, entries, held = 0, 0, 0
        with log.events() as events:
            for user in users:
                rows, disliked = _rows(dataset, user), _disliked(dataset, user)
                if dataset and dataset.has_dates and dataset.ratings.times is not None:
                    until[user] = float(dataset.ratings.times[rows].max(initial=until[user]))
                count = len(rows) + disliked + len(events.of_user(user, log.received(index)))
                found, entries, held = found + bool(count), entries + count, held + len(rows)
        if dataset and held == dataset.ratings.size:
            raise RbmrecError(
                f"That would leave {log.name} with no interaction. Remove it whole, with "
                "`rbmrec datasets rm` and `rbmrec models rm`."
            )
        eraser = log.forget(index, until)
    if eraser.damaged:
        raise DamagedFileError(
            f"They are erased from every file but these, which cannot be read: "
            f"{', '.join(map(str, eraser.damaged))}. Delete or restore them, and run this again."
        )
    if found < len(users):
        note(
            f"Users with no interaction in {log.name}: {len(users) - found:,}. Their earlier rows "
            "will be skipped all the same, if an export brings any."
        )
    note(_OUT_OF_REACH)
    return {"data": log.name, "users": found, "entries": entries, "models": len(eraser.models)}


def _held(home: Home, log: Log) -> Dataset | None:
    """All that the dataset holds; or where it cannot be read, all that its default model does."""
    with suppress(RbmrecError):
        return log.load()
    with suppress(RbmrecError):
        return home.models.load(home.choose(None, log.name)).dataset
    return None


def _rows(dataset: Dataset | None, user: str) -> Array:
    """The places of a user's interactions, under any spelling of the id."""
    if dataset is None:
        return np.zeros(0, np.int64)
    return dataset.ratings.positions(_found(dataset.users, user))


def _disliked(dataset: Dataset | None, user: str) -> int:
    if dataset is None:
        return 0
    return int(np.diff(dataset.dislikes.starts)[_found(dataset.dislikes.users, user)].sum())


def _found(ids: Texts, user: str) -> Array:
    return np.setdiff1d(ids.find(spellings(user)), UNKNOWN)
