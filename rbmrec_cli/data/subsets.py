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

    def of(self, log: Interactions, seed: int, dropped: Counter[str]) -> Interactions:
        """The interactions that stay. The others are counted in `dropped`, by reason.

        The minimums come last and are applied until both hold, since each can undo the other.
        """

        def keep(mask: Array, reason: str) -> None:
            nonlocal log
            if not mask.any():
                raise RbmrecError(
                    f"Nothing is left without the {reason}. "
                    "Lower --min-user-ratings or --min-item-ratings."
                )
            if not mask.all():
                dropped[reason] += len(mask) - int(np.count_nonzero(mask))
                log = log.take(mask)

        if self.top_items:
            top = np.argsort(-np.bincount(log.items), kind="stable")[: self.top_items]
            keep(np.isin(log.items, top), f"items outside the {len(top):,} most rated")
        if self.sample_users:
            users = np.flatnonzero(np.bincount(log.users))
            sample = np.random.default_rng([seed, 1]).permutation(users)[: self.sample_users]
            keep(np.isin(log.users, sample), f"users outside the sample of {len(sample):,}")
        before = None
        while before != len(log):
            before = len(log)
            for kind, least in (("items", self.min_item_ratings), ("users", self.min_user_ratings)):
                if least > 1:
                    indices = getattr(log, kind)
                    enough = np.bincount(indices) >= least
                    keep(enough[indices], f"{kind} with fewer than {least:,} ratings")
        return log
