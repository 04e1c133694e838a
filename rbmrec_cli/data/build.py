"""From a list of ratings to a dataset: one copy of each pair, a subset, an order and a split."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.entries import Entries, order_within, ranks
from rbmrec_cli.data.ratings import Array, Ratings, offsets
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.splits import DEFAULT_RATIOS, Ratios, Split
from rbmrec_cli.data.subsets import Subset
from rbmrec_cli.data.texts import Texts
from rbmrec_cli.errors import RbmrecError


@dataclass(frozen=True)
class Preparation:
    split: Split = field(default_factory=Split)
    subset: Subset = field(default_factory=Subset)
    like_from: float | None = None


@dataclass
class Log:
    """What the user must be told of a preparation: remarks, and the rows dropped by reason."""

    note: Callable[[str], None] = lambda _: None
    dropped: Counter[str] = field(default_factory=Counter)


def build(
    name: str,
    entries: Entries,
    preparation: Preparation,
    log: Log,
    describe: Callable[[list[str]], Catalogue] = Catalogue.of,
    source: dict[str, Any] | None = None,
) -> Dataset:
    """Prepare `entries`. `describe` makes the catalogue of the item ids that stay."""
    entries = entries.renumbered().by_pair()
    entries = _without_repeats(entries, log)
    count = len(entries)
    entries = preparation.subset.of(entries, preparation.split.seed, log.dropped)
    if len(entries) < count:
        entries = entries.renumbered()
    origin = {**(source or {}), **asdict(preparation), "dropped": dict(log.dropped)}
    return _assemble(name, entries, describe(entries.item_ids), preparation, log, origin)


def dataset_of(
    name: str,
    users: Array,
    items: Array,
    values: Array,
    times: Array | None = None,
    *,
    ratios: Ratios = DEFAULT_RATIOS,
    split: str = "random",
    seed: int = 0,
    catalogue: Catalogue | None = None,
) -> Dataset:
    """A dataset of indices with no repeated pair. The indices are kept, and ids count from 1."""

    def ids(indices: Array) -> list[str]:
        return [str(index + 1) for index in range(int(indices.max()) + 1)]

    catalogue = catalogue or Catalogue.of(ids(items))
    entries = Entries(
        ids(users),
        catalogue.ids.tolist(),
        users.astype(np.int32),
        items.astype(np.int32),
        values.astype(np.float32),
        times,
    )
    preparation = Preparation(Split(split, ratios, seed))
    return _assemble(name, entries.by_pair(), catalogue, preparation, Log(), asdict(preparation))


def _without_repeats(entries: Entries, log: Log) -> Entries:
    losers, winners = entries.repeats()
    test = entries.given_test
    leaks = 0 if test is None else int(np.count_nonzero(test[winners] & ~test[losers]))
    if leaks:
        log.dropped["training pairs that are in the test file too"] += leaks
        log.note(f"Pairs in both files count as test ratings only: {leaks:,} left the training.")
    if repeats := len(losers) - leaks:
        log.dropped["repeated pairs"] += repeats
        stays = "last in the file" if entries.times is None else "newest"
        log.note(f"Of repeated user and item pairs the {stays} stays: dropped {repeats:,}.")
    keep = np.ones(len(entries), bool)
    keep[losers] = False
    return entries.take(keep)


def _assemble(
    name: str,
    entries: Entries,
    catalogue: Catalogue,
    preparation: Preparation,
    log: Log,
    origin: dict[str, Any],
) -> Dataset:
    """Split entries that are in order of user and item, and put each user's in order of time."""
    times = None if entries.times is None else ranks(entries.times)
    parts = preparation.split.parts(replace(entries, times=times))
    items, values = entries.items, entries.values
    if times is not None:
        ties = [parts] if preparation.split.method == "latest" else []
        order = order_within(entries.users, times, *ties)
        items, values, parts = items[order], values[order], parts[order]
    scale = _scale(values, parts, preparation.like_from, log)
    if scale is None:
        values = np.full_like(values, np.nan)
    starts = offsets(np.bincount(entries.users, minlength=len(entries.user_ids)))
    ratings = Ratings(starts, items, values, len(catalogue))
    users = Texts.of(entries.user_ids)
    return Dataset(name, users, catalogue, ratings, parts, scale, times is not None, origin)


def _scale(values: Array, parts: Array, like_from: float | None, log: Log) -> Scale | None:
    """The scale of the ratings before the test part, if they tell any item from another."""
    scale = Scale.of(values[parts != Part.TEST], like_from)
    if scale and (scale.low == scale.high or np.isnan(values[parts == Part.TRAIN]).all()):
        log.note(
            "The ratings to learn from do not differ, so they are taken as implicit feedback: "
            "each row says only that the user chose the item."
        )
        scale = None
    if like_from is not None and not (scale and like_from <= scale.high):
        found = f"the highest rating is {scale.high:g}" if scale else "implicit data has no ratings"
        raise RbmrecError(f"--like-from {like_from:g} cannot apply: {found}. Leave it out.")
    return scale
