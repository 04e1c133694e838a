"""Smaller datasets out of larger ones."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import Interactions
from rbmrec_cli.errors import RbmrecError


@dataclass(frozen=True)
class Subset:
    top_items: int | None = None
    sample_users: int | None = None
    min_user_ratings: int = 1
    min_item_ratings: int = 1

    def of(self, entries: Interactions, seed: int, dropped: Counter[str]) -> Interactions:
        """The entries that stay. The others are counted in `dropped`, by reason.

        The minimums come last and are applied until both hold, since each can undo the other.
        """

        def keep(mask: Array, reason: str) -> None:
            nonlocal entries
            if not mask.any():
                raise RbmrecError(
                    f"Nothing is left without the {reason}. "
                    "Lower --min-user-ratings or --min-item-ratings."
                )
            if not mask.all():
                dropped[reason] += len(mask) - int(np.count_nonzero(mask))
                entries = entries.take(mask)

        if self.top_items:
            top = np.argsort(-np.bincount(entries.items), kind="stable")[: self.top_items]
            keep(np.isin(entries.items, top), f"items outside the {len(top):,} most rated")
        if self.sample_users:
            users = np.flatnonzero(np.bincount(entries.users))
            sample = np.random.default_rng([seed, 1]).permutation(users)[: self.sample_users]
            keep(np.isin(entries.users, sample), f"users outside the sample of {len(sample):,}")
        before = None
        while before != len(entries):
            before = len(entries)
            for kind, least in (("items", self.min_item_ratings), ("users", self.min_user_ratings)):
                if least > 1:
                    indices = getattr(entries, kind)
                    enough = np.bincount(indices) >= least
                    keep(enough[indices], f"{kind} with fewer than {least:,} ratings")
        return entries
