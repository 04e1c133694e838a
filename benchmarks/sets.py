"""The rating sets: the files that each is prepared from, and the shapes that are generated."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from rbmrec_cli.data.synthetic import synthetic

# The arguments of `rbmrec prepare`. A Path is inside the --data folder.
REAL: dict[str, list[object]] = {
    "reference": [Path("ml-1m-split/train.csv.gz"), "--test", Path("ml-1m-split/test.csv.gz")],
    **{f"ml-1m-{seed}": [Path("ml-1m.zip"), "--seed", seed] for seed in (1, 2, 3)},
    "ml-1m-dated": [Path("ml-1m-dated.zip"), "--split", "latest"],
    "book": [Path("ml-1m.zip"), "--top-items", 1000, "--sample-users", 1000, "--seed", 2018],
    "ml-100k": [Path("ml-100k.zip"), "--ratios", "80/10/10"],
    "u1": [Path("ml-100k.zip"), "--fold", "u1"],
    "u1-whole": [Path("ml-100k.zip"), "--fold", "u1", "--ratios", "100/0/0"],
    "ml-latest-small": [Path("ml-latest-small.zip")],
    "filmtrust": [Path("filmtrust.txt")],
    "lastfm": [Path("lastfm-2k.zip"), "--implicit", "--min-item-ratings", 5],
}


class Shape(NamedTuple):
    users: int
    items: int
    ratings: int
    stars: bool = True

    def shrunk(self) -> "Shape":
        return Shape(self.users // 100, self.items // 100, self.ratings // 400, self.stars)

    def write(self, path: Path) -> None:
        """A CSV file with the columns of MovieLens; or, without stars, bare pairs."""
        users, items, stars = synthetic(self.users, self.items, self.ratings, stars=self.stars)
        columns = {"userId": users + 1, "movieId": items + 1}
        if self.stars:
            times = np.random.default_rng(0).integers(8 * 10**8, 17 * 10**8, len(stars), np.int32)
            columns |= {"rating": stars, "timestamp": times}
        csv.write_csv(pa.table(columns), path)


GENERATED = {
    "warm-up": Shape(200, 100, 5000),
    "10m": Shape(70_000, 10_700, 10_000_000),
    "32m": Shape(201_000, 84_000, 32_000_000),
    "shop": Shape(1_000_000, 100_000, 5_000_000, stars=False),
}
