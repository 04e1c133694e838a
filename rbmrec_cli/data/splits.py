"""Which ratings are learned from, and which are held out."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from rbmrec_cli.data.csr import Array, offsets
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.interactions import Interactions
from rbmrec_cli.data.ordering import order_within, ranks
from rbmrec_cli.errors import RbmrecError, UsageError

Ratios = tuple[float, float, float]  # per cent: train, validation, test
DEFAULT_RATIOS: Ratios = (90, 5, 5)
RATIOS_BESIDE_TEST_FILE: Ratios = (97, 3, 0)
RATIOS_BEFORE_TEST_DATE: Ratios = (95, 5, 0)
AUTO = "auto"  # in place of a method: see `Split.resolved`
BY_LAST_ENTRIES = ("latest", "leave-one-out")
_SCORED_SHARE = 0.2  # of a held-out user's interactions, as in Liang et al. 2018
# A split by time must leave this share of each held-out part, or so many interactions, to users
# who have come before. Else nearly every user is a visitor of one day, and little could be scored.
_KNOWN_SHARE, _KNOWN_ENOUGH = 0.1, 500
_WHOLE_SHARE = 0.2  # of each part, which whole baskets must fill
_TOO_FEW = {"random": "ratings", "time": "dates", "new-users": "users", "new-items": "items"}
_PARTS = np.array(list(Part), np.uint8)


def parse_ratios(given: str | Sequence[float]) -> Ratios:
    """`80/10/10`, or `0.8/0.1/0.1`, in per cent."""
    text = "/".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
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
    method: str = "random"
    ratios: Ratios = DEFAULT_RATIOS
    seed: int = 0
    test_from: str | None = None  # an ISO date: the ratios then divide what comes before it
    asked_ratios: Ratios | None = None  # where the data was too small for them

    @classmethod
    def of(
        cls,
        method: str,
        ratios: str | Sequence[float] | None,
        seed: int,
        *,
        test_given: bool,
        test_from: object = None,
    ) -> "Split":
        """The split that some options ask for, unless they conflict."""
        shares = RATIOS_BESIDE_TEST_FILE if test_given else DEFAULT_RATIOS
        date = None if test_from is None else str(test_from)
        if date is not None:
            _seconds(date)
            method = "time" if method == AUTO else method
            if method != "time" or test_given:
                raise UsageError("--test-from needs --split time, and no --test or --fold.")
            shares = RATIOS_BEFORE_TEST_DATE
        if ratios is not None:
            shares = parse_ratios(ratios)
        if (test_given or date) and shares[2]:
            raise UsageError("The test part is given, so --ratios must end in 0, as in 97/3/0.")
        return cls(method, shares, seed, date)

    def resolved(self, log: Interactions) -> "Split":
        """For `AUTO`, the first method that the data can bear: time, latest, random, or none."""
        if self.method != AUTO:
            return self
        methods = ["time"] * log.has_dates + ["latest"] * (log.times is not None)
        test, times = log.given_test, log.times
        if test is not None and times is not None and test.any() and not test.all():
            is_later = times[test].min() >= times[~test].max()
            methods = methods if is_later else []  # validate as the test file was drawn
        for method in [*methods, "random"]:
            split = replace(self, method=method, asked_ratios=None)
            with suppress(RbmrecError):
                parts = split.parts(log)
                if method != "time" or split._can_score(log.users, parts):
                    return split
        ratios = (100, 0, 0) if self.ratios == DEFAULT_RATIOS else self.ratios
        return replace(self, method="random", ratios=ratios, asked_ratios=self.ratios)

    def _can_score(self, users: Array, parts: Array) -> bool:
        sizes = np.bincount(parts, minlength=len(Part))
        if sizes[Part.TRAIN] < sizes[Part.VALID] * self.ratios[0] / max(1, 4 * self.ratios[1]):
            return False  # the dates are too few to cut near the ratios
        for part in (Part.VALID, Part.TEST):
            known = np.zeros(users.max() + 1, bool)
            known[users[parts < part]] = True
            if known[users[parts == part]].sum() < min(_KNOWN_ENOUGH, _KNOWN_SHARE * sizes[part]):
                return False
        return True

    def parts(self, log: Interactions) -> Array:
        """The `Part` of each interaction. Interactions are in order of user."""
        test = self._after_date(log, self.test_from) if self.test_from else log.given_test
        if test is None:
            return self._divide(log)
        if test.all():
            raise RbmrecError(
                "Every rating is in the test file, which leaves none to train on. "
                "Give --test a file of other ratings."
            )
        parts = np.full(len(log), Part.TEST, np.uint8)
        parts[~test] = self._divide(log.take(~test))
        return parts

    def fold_in(self, log: Interactions, parts: Array) -> Array | None:
        """Under new-users: the random four fifths of each held-out user that are input."""
        if self.method != "new-users":
            return None
        held_out = parts != Part.TRAIN
        if log.given_test is not None:
            held_out &= ~log.given_test
        users = log.users[held_out]
        lengths = np.bincount(users)
        chance = np.random.default_rng([self.seed, 2]).integers(2**31, size=len(users))
        place = np.empty(len(users), np.int64)
        place[order_within(users, chance)] = np.arange(len(users)) - offsets(lengths)[users]
        fold_in = np.zeros(len(parts), bool)
        fold_in[held_out] = place >= np.round(_SCORED_SHARE * lengths).clip(1)[users]
        return fold_in

    @staticmethod
    def _after_date(log: Interactions, date: str) -> Array:
        if log.times is None or not log.has_dates:
            raise RbmrecError(
                "--test-from needs dates, and these ratings have none. "
                "Name a column of dates with --columns time=NAME."
            )
        after = log.times >= _seconds(date)
        if after.all() or not after.any():
            first, last = (_day(time) for time in (log.times.min(), log.times.max()))
            raise RbmrecError(
                f"--test-from {date} leaves nothing {'before' if after.all() else 'after'} it. "
                f"Choose a date between {first} and {last}."
            )
        return after

    def _divide(self, log: Interactions) -> Array:
        rng = np.random.default_rng(self.seed)
        if self.method == "random":
            parts = self._at_random(len(log), rng)
        elif self.method == "user":
            parts = self._within_users(log.users, _chance(len(log), rng))
        elif self.method == "new-users":  # one interaction could not be both input and scored
            parts = self._whole(log.users, 2, rng)
        elif self.method == "new-items":
            parts = self._whole(log.items, 1, rng)
        elif log.times is None:
            raise RbmrecError(
                f"--split {self.method} needs dates, and these ratings have none. "
                "Use --split random or user, name a time or position column with --columns, "
                "or pass --in-order if the rows run from oldest to newest."
            )
        elif self.method == "latest":
            times = ranks(log.times)
            parts = self._within_users(log.users, times, _chance(len(log), rng))
            parts = _with_whole_baskets(parts, log.users, times)
        elif self.method == "leave-one-out":
            shuffle = log.shuffle_keys(self.seed)
            parts = self._within_users(log.users, ranks(log.times), shuffle)
        else:
            parts = self._by_date(log.times)
        self._check(parts)
        return parts

    def _sizes(self, lengths: Array) -> Array:
        """(groups, 3): the size of each part of each group. Every group keeps one for training.

        Rounding carries over from group to group, so that many short ones still give their share.
        """
        totals = np.cumsum(lengths)
        valid, test = (
            np.full(len(lengths), int(ratio > 0))
            if self.method == "leave-one-out"
            else np.diff(np.floor(totals * ratio / sum(self.ratios) + 0.5), prepend=0).astype(int)
            for ratio in self.ratios[1:]
        )
        spare = np.maximum(lengths - 1, 0)
        test = np.minimum(test, spare)
        valid = np.minimum(valid, spare - test)
        return np.column_stack([lengths - valid - test, valid, test])

    def _at_random(self, count: int, rng: "np.random.Generator") -> Array:
        held_out = np.repeat(_PARTS[1:], self._sizes(np.array([count]))[0, 1:])
        parts = np.full(count, Part.TRAIN, np.uint8)
        parts[rng.choice(count, len(held_out), replace=False)] = held_out
        return parts

    def _whole(self, owners: Array, least: int, rng: "np.random.Generator") -> Array:
        """Hold out some users or items whole, of those that have `least` interactions."""
        eligible = np.bincount(owners) >= least
        parts = np.full(len(eligible), Part.TRAIN, np.uint8)
        parts[eligible] = self._at_random(int(eligible.sum()), rng)
        return parts[owners]

    def _within_users(self, users: Array, *keys: Array) -> Array:
        """Hold out the end of each user's interactions, in order of `keys`."""
        parts = np.empty(len(users), np.uint8)
        sizes = self._sizes(np.bincount(users))
        in_order = np.repeat(np.tile(_PARTS, len(sizes)), sizes.ravel())
        parts[order_within(users, *keys)] = in_order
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
                few = _TOO_FEW.get(self.method, "ratings per user")
                raise RbmrecError(
                    f"Too small to split {'/'.join(f'{ratio:g}' for ratio in self.ratios)}: with "
                    f"so few {few} ({len(parts):,} ratings in all) the {name} part would be "
                    "empty. Use --ratios 100/0/0 to train on everything."
                )


def _with_whole_baskets(parts: Array, users: Array, times: Array) -> Array:
    """Give each basket the part of one of its interactions, and each user's first to training.

    The rest of a basket is another question than the next one, and weights that are fitted on it
    answer that badly. Baskets stay cut only where too few users have a second to hold out.
    """
    order = order_within(users, times)
    is_first = np.diff(users[order], prepend=-1) != 0
    starts = np.flatnonzero(is_first | (np.diff(times[order], prepend=0) != 0))
    whole = np.empty_like(parts)
    of_baskets = np.where(is_first[starts], Part.TRAIN, parts[order[starts]])
    whole[order] = of_baskets.repeat(np.diff(starts, append=len(parts)))
    sizes, wanted = (np.bincount(it, minlength=len(Part)) for it in (whole, parts))
    return whole if (sizes >= _WHOLE_SHARE * wanted).all() else parts


def _seconds(date: str) -> float:
    """A date without a zone is in UTC, as those of the data are."""
    try:
        moment = datetime.fromisoformat(date)
    except ValueError as error:
        raise UsageError(f"--test-from {date} is not a date. Write it as 2011-11-10.") from error
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _day(seconds: float) -> str:
    return str(np.datetime64(int(seconds // 86400), "D"))


def _chance(count: int, rng: "np.random.Generator") -> Array:
    return rng.integers(2**31, size=count, dtype=np.int32)
