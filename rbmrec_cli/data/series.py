"""Generated viewings with a planted order, for the demo and the tests."""

from itertools import product

import numpy as np

from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array, ranges
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.synthetic import GENRES, genre_of

PARTS = 5  # of each series: item n is part n % PARTS of series n // PARTS
_FIRST_WORDS = ("Copper", "Crimson", "Frozen", "Hidden", "Iron", "Lonely", "Paper", "Wild")
_LAST_WORDS = ("Coast", "Crown", "Ferry", "Lantern", "Market", "Orbit", "Signal", "Valley")
_START, _DAY = 1_700_000_000, 86_400
_SEASON, _DELAY, _GAP = 300, 40, 4  # days: over which series come out; to begin one; between parts
_BEGUN = 6  # series, by each user
_LOYALTY = 3.0  # how strongly taste steers choice
_QUITTING = 0.4  # the chance to give up a series after each part


def viewings(users: int, series: int, *, seed: int = 0) -> tuple[Array, Array, Array]:
    """User indices, item indices and Unix seconds, with no repeated pair.

    Each user begins a few series of the genres that they like, soon after those come out, and
    watches some of the parts of each in their order.
    """
    rng = np.random.default_rng(seed)
    tastes = _LOYALTY * rng.standard_normal((users, len(GENRES)))[:, genre_of(np.arange(series))]
    begun = np.argsort(-tastes - rng.gumbel(size=tastes.shape))[:, :_BEGUN].ravel()
    starts = rng.uniform(0, _SEASON, series)[begun] + rng.exponential(_DELAY, len(begun))
    days = starts[:, None] + rng.exponential(_GAP, (len(begun), PARTS)).cumsum(1)
    watched = rng.geometric(_QUITTING, len(begun)).clip(max=PARTS)
    rows, parts = np.repeat(np.arange(len(begun)), watched), ranges(0 * watched, watched)
    return rows // _BEGUN, begun[rows] * PARTS + parts, (_START + _DAY * days[rows, parts]).round()


def series_catalogue(series: int) -> Catalogue:
    names = [" ".join(words) for words in product(_FIRST_WORDS, _LAST_WORDS)][:series]
    titles = [f"{name}, Part {part + 1}" for name in names for part in range(PARTS)]
    genres = [GENRES[genre] for genre in genre_of(np.arange(len(titles)) // PARTS)]
    return Catalogue.of([str(index + 1) for index in range(len(titles))], titles, genres)


def series_dataset(users: int = 1500, series: int = 60, *, seed: int = 0) -> Dataset:
    """Each user's last viewing is the test, and the one before it is validation."""
    user_indices, items, times = viewings(users, series, seed=seed)
    return dataset_of(
        "synthetic-series", user_indices, items, np.full(len(items), np.nan), times,
        split="leave-one-out", seed=seed, catalogue=series_catalogue(series), has_dates=True,
        features=True,
    )  # fmt: skip
