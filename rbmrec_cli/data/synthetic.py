"""Generated ratings and viewings with a planted answer, for the demo and the tests."""

from itertools import pairwise, product

import numpy as np

from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array, offsets, ranges
from rbmrec_cli.data.dataset import Dataset

GENRES = (
    "Action", "Comedy", "Crime", "Drama", "Fantasy", "Horror",
    "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "Western",
)  # fmt: skip
# For each genre, six forms of a title and seven words to put in them.
_TITLES = (
    ("Operation {}|Escape from {}|{} Down|The {} Strike|Target: {}|Last Exit to {}",
     "Vantage|Black Ridge|Cobalt|Sector Nine|Talon|Redline|Kestrel"),
    ("Too Many {}|Meet the {}|My Summer with the {}|Accidental {}|Don't Tell the {}|{} on Holiday",
     "Uncles|Neighbours|Dentists|Llamas|In-Laws|Interns|Bridesmaids"),
    ("The {} Job|Kings of {}|{} Confidential|Blood Money in {}|The {} Racket|A Fixer from {}",
     "Marseille|Dockside|Palermo|Tangier|Soho|Macau|Fulton Street"),
    ("The Weight of {}|A Year of {}|What Remains of {}|{} and Ashes|Ordinary {}|After the {}",
     "Silence|Rain|Harvest|Salt|Promises|Snow|Letters"),
    ("The {} Throne|Heir of the {}|The Last {}|Song of the {}|The {}'s Apprentice|{} Gate",
     "Wyvern|Moonsmith|Griffin|Frost Queen|Oracle|Raven King|Enchanter"),
    ("Don't Open the {}|It Lives in the {}|The {} Whispers|Curse of the {}|Beneath the {}|Dead {}",
     "Cellar|Attic|Crypt|Well|Nursery|Chapel|Mill"),
    ("{} Serenade|Dancing in {}|Sing, {}!|The {} Follies|A Tune for {}|{} Swing",
     "Havana|Broadway|Rio|Harlem|Montmartre|Memphis|Seville"),
    ("The {} Riddle|Death at {}|The Vanishing at {}|Who Left {}?|The {} Alibi|Nine Keys to {}",
     "Thornfield|Marlow Hall|Gull Point|Ashcombe|Larch House|Fenwick|Harrow End"),
    ("A Kiss in {}|Meet Me in {}|{}, with Love|One Night in {}|Two Hearts in {}|Always {}",
     "Lisbon|April|Verona|Kyoto|September|Capri|Vienna"),
    ("Signal from {}|{} Station|The {} Paradox|Beyond {}|Androids of {}|Orbiting {}",
     "Europa|Vega|Titan|Proxima|Ceres|Andromeda|Tau Ceti"),
    ("The Silent {}|{} Zero|Hunt for the {}|The Ninth {}|Trust No {}|Shadow of the {}",
     "Witness|Courier|Defector|Informant|Hostage|Passenger|Envoy"),
    ("Showdown at {}|The Road to {}|Sheriff of {}|Dust over {}|Six Guns for {}|{} Riders",
     "Dry Creek|Red Mesa|Coyote Pass|Laredo|Fort Mercy|Bitter Wells|Sonora"),
)  # fmt: skip

_BLOCK = 1 << 20  # ratings made at once
_ROUNDS = 8  # of drawing again, to make up for repeated pairs
_LOYALTY = 1.5  # how strongly taste steers choice
_STYLES = 2  # further dimensions of taste, which steer the ratings alone

PARTS = 5  # of each series: item n is part n % PARTS of series n // PARTS
_FIRST_WORDS = ("Copper", "Crimson", "Frozen", "Hidden", "Iron", "Lonely", "Paper", "Wild")
_LAST_WORDS = ("Coast", "Crown", "Ferry", "Lantern", "Market", "Orbit", "Signal", "Valley")
_START, _DAY = 1_700_000_000, 86_400
_SEASON, _DELAY, _GAP = 300, 40, 4  # days: over which series come out; to begin one; between parts
_BEGUN = 6  # series, by each user
_SERIES_LOYALTY = 3.0  # how strongly taste steers choice
_QUITTING = 0.4  # the chance to give up a series after each part


def genre_of(item_indices: Array) -> Array:
    """Each item's main genre, as an index into `GENRES`."""
    return item_indices % len(GENRES)


def synthetic(
    users: int, items: int, ratings: int, *, seed: int = 0, stars: bool = True
) -> tuple[Array, Array, Array]:
    """User indices, item indices and values, with no repeated pair.

    Each user has a taste for each genre, which makes them choose its items more often and rate
    them higher. Values are 1 to 5 stars, or NaN without `stars`. Everyone has at least one.
    """
    rng = np.random.default_rng(seed)
    shelves, lengths = _Shelves(items, rng), _lengths(users, items, ratings, rng)
    cuts = np.searchsorted(offsets(lengths), np.arange(0, lengths.sum(), _BLOCK))
    blocks = []
    for first, last in pairwise(np.union1d(cuts, [users])):
        tastes = rng.standard_normal((last - first, len(GENRES)))
        rows, columns = shelves.chosen(tastes, lengths[first:last])
        values = shelves.stars(tastes, rows, columns) if stars else np.full(len(rows), np.nan)
        blocks.append(((rows + first).astype("i4"), columns.astype("i4"), values.astype("f4")))
    user_indices, item_indices, values = map(np.concatenate, zip(*blocks, strict=True))
    return user_indices, item_indices, values


def demo_dataset(seed: int = 0) -> Dataset:
    """A small film club, whose made-up titles suit their genre."""
    count = 500
    genres = [GENRES[genre] for genre in genre_of(np.arange(count))]
    years = np.random.default_rng(seed).integers(1960, 2021, count).tolist()
    by_genre = [
        [form.format(word) for form, word in product(forms.split("|"), words.split("|"))]
        for forms, words in _TITLES
    ]
    names = [name for names in zip(*by_genre, strict=True) for name in names]
    titles = [f"{name} ({year})" for name, year in zip(names, years, strict=False)]
    catalogue = Catalogue.of([str(index + 1) for index in range(count)], titles, genres, years)
    columns = synthetic(1500, count, 80_000, seed=seed)
    return dataset_of("synthetic", *columns, seed=seed, catalogue=catalogue)


def _lengths(users: int, items: int, ratings: int, rng: np.random.Generator) -> Array:
    """Log-normal row lengths, from one item to half the catalogue, that sum to about `ratings`."""
    lengths = rng.lognormal(size=users)
    for _ in range(20):
        lengths = (lengths * ratings / lengths.sum()).clip(1, max(1, items // 2, ratings / users))
    return (lengths + rng.random(users)).astype(np.int64).clip(1, items)


class _Shelves:
    """The items, and how users choose and rate them."""

    def __init__(self, items: int, rng: np.random.Generator) -> None:
        self.items, self.rng = items, rng
        genres = genre_of(np.arange(items))
        popularity = (rng.permutation(items) + 1 + 0.5 * items**0.6) ** -1.5
        self.by_genre = np.argsort(genres, kind="stable")
        self.cumulative = np.cumsum(popularity[self.by_genre])
        self.genre_mass = np.bincount(genres, popularity, len(GENRES))
        self.quality = rng.normal(0, 0.4, items)
        self.styles = rng.standard_normal((items, _STYLES))

    def chosen(self, tastes: Array, lengths: Array) -> tuple[Array, Array]:
        """The rows and columns of about `lengths` different items for each user."""
        odds = self.genre_mass * np.exp(_LOYALTY * tastes)
        shares = odds / odds.sum(1, keepdims=True)
        keys, draws, drawn = np.empty(0, np.int64), lengths, lengths
        for _ in range(_ROUNDS):
            keys = np.sort(np.append(keys, self._draw(shares, draws)))
            keys = keys[np.diff(keys, prepend=-1) > 0]
            found = np.bincount(keys // self.items, minlength=len(lengths))
            draws = (lengths - found).clip(0) * drawn // found
            drawn = drawn + draws
        return np.divmod(keys, self.items)

    def stars(self, tastes: Array, rows: Array, columns: Array) -> Array:
        generosity = self.rng.normal(3.1, 0.4, len(tastes))
        styles = self.rng.normal(0, 0.25, (len(tastes), _STYLES))
        liking = 0.55 * tastes[rows, genre_of(columns)]
        liking += np.vecdot(styles[rows], self.styles[columns])
        means = generosity[rows] + self.quality[columns] + liking
        return self.rng.normal(means, 0.55).round().clip(1, 5)

    def _draw(self, shares: Array, draws: Array) -> Array:
        """Pairs as row × items + column: a genre by taste, then one of its items by popularity."""
        counts = self.rng.multinomial(draws, shares).ravel()
        rows, genres = np.divmod(np.repeat(np.arange(len(counts)), counts), len(GENRES))
        ends, mass = np.cumsum(self.genre_mass)[genres], self.genre_mass[genres]
        places = np.searchsorted(self.cumulative[:-1], ends - mass * self.rng.random(len(rows)))
        return rows * self.items + self.by_genre[places]


def viewings(users: int, series: int, *, seed: int = 0) -> tuple[Array, Array, Array]:
    """User indices, item indices and Unix seconds, with no repeated pair.

    Each user begins a few series of the genres that they like, soon after those come out, and
    watches some of the parts of each in their order.
    """
    rng = np.random.default_rng(seed)
    tastes = (
        _SERIES_LOYALTY * rng.standard_normal((users, len(GENRES)))[:, genre_of(np.arange(series))]
    )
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
