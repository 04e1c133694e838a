"""The sets: the files that each is prepared from, and the shapes that are generated."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.shop import Shop
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.synthetic import synthetic

_LAST, _NO_FEATURES = ("--split", "leave-one-out"), ("--item-features", "none")
_NEW_ITEMS = ("--split", "new-items", "--ratios", "80/10/10")
_BEAUTY, _SPORTS = (
    (Path(f"{name}.csv.gz"), "--titles", Path(f"{name}-items.csv.gz"))
    for name in ("beauty", "sports")
)
_DATED, _RETAIL = Path("ml-1m-dated.zip"), Path("online-retail.csv.xz")

# The arguments of `rbmrec prepare`. A Path is inside the --data folder.
REAL: dict[str, list[object]] = {
    "reference": [Path("ml-1m-split/train.csv.gz"), "--test", Path("ml-1m-split/test.csv.gz")],
    **{f"ml-1m-{seed}": [Path("ml-1m.zip"), "--seed", seed, *_NO_FEATURES] for seed in (1, 2, 3)},
    "book": [Path("ml-1m.zip"), "--top-items", 1000, "--sample-users", 1000, "--seed", 2018],
    "ml-100k": [Path("ml-100k.zip"), "--ratios", "80/10/10"],
    "u1": [Path("ml-100k.zip"), "--fold", "u1", *_NO_FEATURES],
    "u1-whole": [Path("ml-100k.zip"), "--fold", "u1", "--ratios", "100/0/0"],
    "ml-latest-small": [Path("ml-latest-small.zip"), *_NO_FEATURES],
    "ml-1m-features": [Path("ml-1m.zip")],
    "ml-latest-small-features": [Path("ml-latest-small.zip")],
    "filmtrust": [Path("filmtrust.txt")],
    "lastfm": [Path("lastfm-2k.zip"), "--implicit", "--min-item-ratings", 5],
    "lastfm-whole": [Path("lastfm-2k.zip"), "--implicit"],
    "beauty": [*_BEAUTY, *_LAST],
    "sports": [*_SPORTS, *_LAST],
    "ml-1m-last": [_DATED, "--implicit", *_LAST],
    "ml-1m-dated": [_DATED, "--split", "latest"],
    "retail": [
        _RETAIL,
        "--titles",
        _RETAIL,
        "--repeats",
        "--keep-returned",
        "--split",
        "time",
        "--test-from",
        "2011-11-10",
    ],
    "beauty-new": [*_BEAUTY, *_NEW_ITEMS],
    "ml-1m-new": [_DATED, "--implicit", *_NEW_ITEMS],
}
REAL |= {f"{name}-ids": [*REAL[name], *_NO_FEATURES] for name in ("beauty", "sports", "ml-1m-last")}
KNOWN_USERS_ONLY = ("retail",)


def known_users_only(dataset: Dataset) -> Dataset:
    """Without the test entries of users who have no history, and so get one list from any model."""
    is_known = dataset.before(Part.TEST).lengths > 0
    kept = is_known[dataset.ratings.rows]
    return replace(dataset, ratings=dataset.ratings.where(kept), parts=dataset.parts[kept])


class Stars(NamedTuple):
    """Ratings with a planted taste for genres, as `rbmrec demo` has."""

    users: int
    items: int
    entries: int
    flags = ("--split", "random")  # of `prepare`

    def write(self, path: Path) -> None:
        """A CSV file with the columns of MovieLens. Its dates say nothing."""
        users, items, stars = synthetic(*self)
        times = np.random.default_rng(0).integers(8 * 10**8, 17 * 10**8, len(stars), np.int32)
        columns = {"userId": users + 1, "movieId": items + 1, "rating": stars, "timestamp": times}
        csv.write_csv(pa.table(columns), path)


GENERATED = {
    "warm-up": Stars(200, 100, 5000),
    "10m": Stars(70_000, 10_700, 10_000_000),
    "32m": Stars(201_000, 84_000, 32_000_000),
    "shop-tenth": Shop(100_000, 20_000, 2_000_000),
    "shop": Shop(1_000_000, 200_000, 20_000_000),
}


def generated(name: str, *, shrink: bool) -> Stars | Shop:
    shape = GENERATED[name]
    if not shrink or name == "warm-up":
        return shape
    return type(shape)(shape.users // 200, shape.items // 100, shape.entries // 400)
