"""Published sets, known by the names of their files; and any other source as one table."""

import re
from dataclasses import dataclass

from rbmrec_cli.data.build import Log, Preparation, build
from rbmrec_cli.data.catalogue import Details
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.entries import Entries
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.ratings import Reading, read_ratings
from rbmrec_cli.readers.sources import Bundle, Source
from rbmrec_cli.readers.table import Table, key
from rbmrec_cli.readers.text import read_lines
from rbmrec_cli.readers.titles import details_of, imdb_number, read_titles

_TITLES_BESIDE = {
    "u.data": "u.item",  # ML-100K
    "ratings.dat": "movies.dat",  # ML-1M and ML-10M
    "ratings.csv": "movies.csv",  # the later MovieLens sets
    "user_artists.dat": "artists.dat",  # HetRec 2011 Last.fm
}
_GENRES_100K = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)


@dataclass(frozen=True)
class DatasetFiles:
    """The files that one dataset is made of."""

    bundle: Bundle
    test: Source | None = None
    fold: str | None = None
    titles: Source | None = None

    def prepare(
        self,
        name: str,
        reading: Reading,
        preparation: Preparation,
        log: Log,
        sha256: str | None = None,
    ) -> Dataset:
        """Read the files and build the dataset. `sha256` is recorded for a fetched archive."""
        details = self._details(reading, log)
        source = {"source": self.bundle.name, "fold": self.fold, "sha256": sha256}
        source["test"] = self.test.name if self.test else None
        return build(
            name,
            self._entries(reading, log),
            preparation,
            log,
            details,
            source,
        )

    def _layout(self) -> tuple[str, str]:
        """The known name of the ratings file and its path in the bundle, or empty strings."""
        found = [(name, path) for name in _TITLES_BESIDE for path in self.bundle.named(name)]
        if len({path.rpartition("/")[0] for _, path in found}) > 1:
            paths = ", ".join(path for _, path in found[:5])
            raise RbmrecError(f"{self.bundle.name} holds several sets ({paths}). Name one folder.")
        return found[0] if found else ("", "")

    def _entries(self, reading: Reading, log: Log) -> Entries:
        layout, path = self._layout()
        train, test = self.bundle.files[path] if layout else self.bundle.table(), self.test
        if self.fold:
            names = [f"{self.fold}.{part}" for part in ("base", "test")]
            base, test = (self.bundle.beside(path, name) if layout else None for name in names)
            if not (base and test):
                raise RbmrecError(
                    f"{self.bundle.name} has no {' and '.join(names)}. --fold is for ML-100K; "
                    "give any other test file with --test."
                )
            train = base
        entries = read_ratings(train, reading, log)
        if test is None:
            return entries
        held_out = read_ratings(test, reading, log, test=True)
        if (entries.times is None) != (held_out.times is None):
            log.note("Only one of the two files has dates, so none are used.")
        return entries.with_test(held_out)

    def _details(self, reading: Reading, log: Log) -> dict[str, Details]:
        encoding = reading.encoding or "utf-8"
        if self.titles:
            return read_titles(self.titles, encoding, log, reading.skip_bad_rows)
        layout, path = self._layout()
        titles = self.bundle.beside(path, _TITLES_BESIDE[layout]) if layout else None
        if titles is None:
            return {}
        if layout in ("u.data", "ratings.dat"):  # Latin-1, but for ML-10M, which alone has tags
            is_10m = self.bundle.beside(path, "tags.dat") or "ml-10m" in titles.name.lower()
            encoding = reading.encoding or ("utf-8" if is_10m else "latin-1")
            log.note(f"Reading {titles.name}: MovieLens titles, in {encoding}.")
            return (_movies_100k if layout == "u.data" else _movies_1m)(titles, encoding)
        details = read_titles(titles, encoding, log, reading.skip_bad_rows)
        if links := self.bundle.beside(path, "links.csv"):
            for item_id, imdb in _links(links, encoding).items():
                details[item_id] = details.get(item_id, Details())._replace(imdb=imdb)
        return details


def _fields(source: Source, encoding: str, sep: str, least: int) -> list[list[str]]:
    """The lines of a MovieLens list of films, which has no header and no quoting."""
    rows = [line.split(sep) for line in read_lines(source, encoding)]
    for number, row in enumerate(rows, 1):
        if len(row) < least and "".join(row).strip():
            raise RbmrecError(
                f"{source.name}, line {number}: not in the MovieLens layout. "
                "Correct it, or give other titles with --titles."
            )
    return [row for row in rows if len(row) >= least]


def _movies_100k(source: Source, encoding: str) -> dict[str, Details]:
    """id|title|release date|video date|URL, then a 0 or 1 for each genre."""
    names = _GENRES_100K.split()
    return {
        row[0]: details_of(row[1], (n for n, on in zip(names, row[5:], strict=False) if on == "1"))
        for row in _fields(source, encoding, "|", 2)
    }


def _movies_1m(source: Source, encoding: str) -> dict[str, Details]:
    """id::title::genres. What Latin-1 lacks is spelled as in HTML: &#8230;"""
    return {
        row[0]: details_of(
            re.sub(r"&#(\d{3,4});", lambda code: chr(int(code[1])), "::".join(row[1:-1])),
            row[-1].split("|"),
        )
        for row in _fields(source, encoding, "::", 3)
    }


def _links(source: Source, encoding: str) -> dict[str, int]:
    names = ["movieid", "imdbid"]
    table = Table(source, lambda cell: key(cell) in names, Log(), encoding)
    if [key(name) for name in table.header or []][:2] != names:
        return {}
    cells = table.read({"item": 0, "imdb": 1})
    return dict(zip(cells.texts("item"), map(imdb_number, cells.texts("imdb")), strict=True))
