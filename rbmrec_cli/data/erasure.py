"""Forgetting users: their rows go, and a placeholder takes the id's place, so no index moves."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.dislikes import Dislikes, ItemsByUser
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.revision import Revision
from rbmrec_cli.data.texts import Texts, spellings

EARLIER_ROWS = "earlier rows of forgotten users"
_PLACEHOLDER = "\x18forgotten-"


class Erasure(NamedTuple):
    number: int  # of the `forget` that made it. A later one has a higher number
    digest: bytes  # the salted hash of the user's id
    until: float  # Unix seconds: what the user did after this is new


@dataclass(frozen=True)
class Erasures:
    """The users that a dataset has forgotten, oldest first. It holds no id."""

    salt: bytes = b""
    entries: Sequence[Erasure] = ()

    @property
    def latest(self) -> int:
        return self.entries[-1].number if self.entries else 0

    def after(self, number: int) -> "Erasures":
        return Erasures(self.salt, [it for it in self.entries if it.number > number])

    def among(self, ids: Sequence[str]) -> dict[int, list[Erasure]]:
        """Return the erasures of each forgotten one of `ids`, by its index."""
        found = (self._by_digest.get(digest_of(it, self.salt)) for it in ids)
        return {at: own for at, own in enumerate(found) if own} if self.entries else {}

    def are_in(self, dataset: Dataset) -> bool:
        """Whether `dataset` holds someone who was forgotten after it was made."""
        newer = self.after(dataset.erased)
        users = dataset.users, dataset.dislikes.users
        return bool(newer.entries) and any(newer.among(it.tolist()) for it in users)

    def from_dataset(self, dataset: Dataset, *, keep_later: bool = False) -> Dataset:
        """Return `dataset` without those who were forgotten after it was made.

        Args:
            dataset: Its state and its split stay, so its models and updates still follow it.
            keep_later: Whether rows that are dated after an erasure stay, as in a fresh export.
        """
        if not (newer := self.after(dataset.erased)).entries:
            return dataset
        ids, ratings = dataset.users.tolist(), dataset.ratings
        keep = np.ones(ratings.size, bool)
        for user, own in newer.among(ids).items():
            keep[rows := slice(*ratings.indptr[user : user + 2])] = False
            if keep_later and dataset.has_dates and ratings.times is not None:
                keep[rows] = ratings.times[rows] > max(it.until for it in own)
            if not keep[rows].any():
                ids[user] = self._placeholder(ids[user], own[0])

        def kept(column: Array | None) -> Array | None:
            return None if column is None else np.asarray(column)[keep]

        return replace(
            dataset,
            users=Texts.of(ids),
            ratings=ratings.where(keep),
            parts=np.asarray(dataset.parts)[keep],
            fold_in=kept(dataset.fold_in),
            quantities=kept(dataset.quantities),
            dislikes=Dislikes.of(newer._from_dislikes(dataset.dislikes.todict())),
            origin=dataset.origin | {"erased": self.latest, "state": dataset.state},
        )

    def from_revision(self, revision: Revision) -> Revision:
        """Return `revision` without these users, or itself if it names none of them."""
        (added, keep), (removed, _) = map(self._from_rows, (revision.added, revision.removed))
        dislikes = self._from_dislikes(revision.dislikes)
        if (
            added is revision.added
            and removed is revision.removed
            and dislikes == revision.dislikes
        ):
            return revision
        is_new = revision.is_new[keep]
        return replace(revision, added=added, is_new=is_new, removed=removed, dislikes=dislikes)

    def from_export(self, rows: Interactions, report: ReadReport) -> Interactions:
        """Return `rows` without what these users did before. A row with no date counts as that."""
        if not (found := self.among(rows.user_ids)):
            return rows
        until = np.full(len(rows.user_ids), -np.inf)
        until[list(found)] = [max(it.until for it in own) for own in found.values()]
        dates = rows.times if rows.has_dates and rows.times is not None else -1e300
        report.drop(EARLIER_ROWS, np.count_nonzero(earlier := dates <= until[rows.users]))
        return rows.take(~earlier).compacted(n_items=0)

    def _from_rows(self, rows: Interactions) -> tuple[Interactions, Array]:
        found, ids = self.among(rows.user_ids), list(rows.user_ids)
        for at, own in found.items():
            ids[at] = self._placeholder(ids[at], own[0])
        keep = ~np.isin(rows.users, list(found))
        return replace(rows.take(keep), user_ids=ids) if found else rows, keep

    def _from_dislikes(self, dislikes: ItemsByUser) -> ItemsByUser:
        found = self.among(list(dislikes))
        return {user: items for at, (user, items) in enumerate(dislikes.items()) if at not in found}

    def _placeholder(self, user: str, erasure: Erasure) -> str:
        """The same in every file, and another if the user comes back and is forgotten again."""
        text = f"{erasure.number} {user}".encode()
        return _PLACEHOLDER + hashlib.blake2b(text, digest_size=8, salt=self.salt).hexdigest()

    @cached_property
    def _by_digest(self) -> dict[bytes, list[Erasure]]:
        found: dict[bytes, list[Erasure]] = {}
        for erasure in self.entries:
            found.setdefault(erasure.digest, []).append(erasure)
        return found


def digest_of(user: str, salt: bytes) -> bytes:
    """Return the hash by which a forgotten user is known, however their id is spelt."""
    return hashlib.blake2b(spellings(user)[0].encode(), digest_size=16, salt=salt).digest()


def present_users(dataset: Dataset) -> Array:
    """Return the indices of the users who have not been forgotten."""
    users, present = dataset.users, np.ones(len(dataset.users), bool)
    for user in np.flatnonzero(dataset.ratings.lengths == 0).tolist():
        present[user] = not users[user].startswith(_PLACEHOLDER)
    return np.flatnonzero(present)
