"""Which ratings are learned from, and which are held out."""

import math
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.entries import Entries, order_within
from rbmrec_cli.data.ratings import Array
from rbmrec_cli.errors import RbmrecError, UsageError

Ratios = tuple[float, float, float]  # per cent: train, validation, test
DEFAULT_RATIOS: Ratios = (90, 5, 5)
RATIOS_BESIDE_TEST_FILE: Ratios = (97, 3, 0)
_PARTS = np.array(list(Part), np.uint8)


def parse_ratios(text: str) -> Ratios:
    """`80/10/10`, or `0.8/0.1/0.1`, in per cent."""
    try:
        train, valid, test = map(float, text.split("/"))
    except ValueError:
        train = valid = test = math.nan
    total = train + valid + test
    if not (train > 0 and min(valid, test) >= 0 and round(total, 6) in (1, 100)):
        raise UsageError(
            f"--ratios {text} is not train/validation/test. Give three numbers that add up to "
            "100, the first above 0, such as 80/10/10 or 100/0/0."
        )
    unit = 100 / round(total)
    return round(train * unit, 9), round(valid * unit, 9), round(test * unit, 9)


@dataclass(frozen=True)
class Split:
    method: str = "random"  # or user, latest, time
    ratios: Ratios = DEFAULT_RATIOS
    seed: int = 0

    def parts(self, entries: Entries) -> Array:
        """The `Part` of each entry. Entries are in order of user, and their times are ranks."""
        if entries.given_test is None:
            return self._divide(entries)
        if entries.given_test.all():
            raise RbmrecError(
                "Every rating is in the test file, which leaves none to train on. "
                "Give --test a file of other ratings."
            )
        parts = np.full(len(entries), Part.TEST, np.uint8)
        parts[~entries.given_test] = self._divide(entries.take(~entries.given_test))
        return parts

    def _divide(self, entries: Entries) -> Array:
        rng = np.random.default_rng(self.seed)
        if self.method == "random":
            parts = self._at_random(len(entries), rng)
        elif self.method == "user":
            parts = self._within_users(entries.users, [], rng)
        elif entries.times is None:
            raise RbmrecError(
                f"--split {self.method} needs dates, and these ratings have none. "
                "Use --split random or user, or name a time column with --columns."
            )
        elif self.method == "latest":
            parts = self._within_users(entries.users, [entries.times], rng)
        else:
            parts = self._by_date(entries.times)
        self._check(parts)
        return parts

    def _sizes(self, lengths: Array) -> Array:
        """(groups, 3): the size of each part of each group. Every group keeps one for training.

        Rounding carries over from group to group, so that many short ones still give their share.
        """
        totals = np.cumsum(lengths)
        valid, test = (
            np.diff(np.floor(totals * ratio / sum(self.ratios) + 0.5).astype(np.int64), prepend=0)
            for ratio in self.ratios[1:]
        )
        spare = np.maximum(lengths - 1, 0)
        test = np.minimum(test, spare)
        valid = np.minimum(valid, spare - test)
        return np.column_stack([lengths - valid - test, valid, test])

    def _at_random(self, count: int, rng: np.random.Generator) -> Array:
        held_out = np.repeat(_PARTS[1:], self._sizes(np.array([count]))[0, 1:])
        parts = np.full(count, Part.TRAIN, np.uint8)
        parts[rng.choice(count, len(held_out), replace=False)] = held_out
        return parts

    def _within_users(self, users: Array, keys: list[Array], rng: np.random.Generator) -> Array:
        """Hold out the end of each user's entries, in order of `keys` and then of chance."""
        chance = rng.integers(2**31, size=len(users), dtype=np.int32)
        parts = np.empty(len(users), np.uint8)
        sizes = self._sizes(np.bincount(users))
        in_order = np.repeat(np.tile(_PARTS, len(sizes)), sizes.ravel())
        parts[order_within(users, *keys, chance)] = in_order
        return parts

    def _by_date(self, times: Array) -> Array:
        """Cut between two dates, as near to the ratios as ties allow."""
        ordered = np.sort(times)
        ends = np.append(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, len(times))
        parts = np.zeros(len(times), np.uint8)
        for wanted in np.cumsum(self._sizes(np.array([len(times)]))[0, :2]):
            parts += times > ordered[ends[np.abs(ends - wanted).argmin()] - 1]
        return parts

    def _check(self, parts: Array) -> None:
        for part, name in ((Part.VALID, "validation"), (Part.TEST, "test")):
            if self.ratios[part] and not (parts == part).any():
                few = {"random": "ratings", "time": "dates"}.get(self.method, "ratings per user")
                raise RbmrecError(
                    f"Too small to split {'/'.join(f'{ratio:g}' for ratio in self.ratios)}: with "
                    f"so few {few} ({len(parts):,} ratings in all) the {name} part would be "
                    "empty. Use --ratios 100/0/0 to train on everything."
                )
