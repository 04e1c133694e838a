"""Published sets, known by the names of their files; folders of exports; and single tables."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial, reduce
from os.path import realpath
from typing import Any

from rbmrec_cli.data.attributes import ColumnType
from rbmrec_cli.data.build import Preparation, build
from rbmrec_cli.data.catalogue import Descriptions, Details
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.interactions import Interactions, ReadReport, natural
from rbmrec_cli.data.texts import Texts
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.formats import Frame, Tabular
from rbmrec_cli.readers.log import open_table, read_log
from rbmrec_cli.readers.names import key
from rbmrec_cli.readers.options import Reading
from rbmrec_cli.readers.sources import Bundle, Source
from rbmrec_cli.readers.table import NoRowsError, Table
from rbmrec_cli.readers.titles import details_of, imdb_number, read_titles

_NAMES_LISTED = 5
_UNFINISHED = re.compile(r"(?i)(\.(bak|old|orig|te?mp|part|partial|crdownload)|~)$")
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
    """The files and frames that one dataset is made of."""

    sources: Sequence[Bundle | Frame]
    test: Sequence[Tabular] = ()
    fold: str | None = None
    titles: Sequence[Tabular] = ()
    _in_log: dict[str, Details] = field(default_factory=dict, init=False)  # from `interactions`

    @property
    def is_movielens(self) -> bool:
        """Whether the source is a MovieLens set, by the names of its files."""
        layouts = [_layout(it)[0] if isinstance(it, Bundle) else "" for it in self.sources]
        return len(layouts) == 1 and layouts[0] not in ("", "user_artists.dat")

    def prepare(
        self,
        name: str,
        reading: Reading,
        preparation: Preparation,
        report: ReadReport,
        sha256: str | None = None,
        flags: dict[str, Any] | None = None,
    ) -> Dataset:
        """Read the files and build the dataset.

        It records the `flags` that gave `reading`, and the `sha256` of a fetched archive.
        """
        describe = partial(self.details, reading, report, preparation.item_features)
        source = {"source": _listed([source.name for source in self.sources]), "fold": self.fold}
        source |= {"sha256": sha256, "test": _listed([test.name for test in self.test]) or None}
        dataset = build(
            name, self.interactions(reading, report), preparation, report, describe, source
        )
        dataset.origin["reading"] = {**(flags or {}), **report.settled}
        return dataset

    def interactions(
        self, reading: Reading, report: ReadReport, *, later: bool = False
    ) -> Interactions:
        """Read the log, and any test files. `later` is for files that add to a dataset."""
        train, given = self._fold() if self.fold else (self._tables(reading, report), self.test)
        details = None if self.titles else self._in_log
        found = read_log(train, reading, report, later=later, details=details)
        if not given:
            return found
        held_out = read_log(given, reading.with_settled(report.settled), report, later=True)
        both = found.with_test(held_out)
        if both.times is None and not (found.times is None and held_out.times is None):
            report.note("Only one of the two files has dates, so none are used.")
        return both

    def details(
        self,
        reading: Reading,
        report: ReadReport,
        features: Collection[str],
        rated: Texts | None = None,
        *,
        held: Mapping[str, ColumnType] | None = None,
    ) -> Descriptions:
        """Read each item's details from the titles files, of which the first to say wins.

        Without any, they come from a published set's, or from the log once it has been read.
        `held` are the columns of the dataset that they add to, if any. Then a file may be empty.
        """
        bundles = [source for source in self.sources if isinstance(source, Bundle)]
        found, types = [], dict(held or {})
        for source in self.titles:
            try:
                found.append(read_titles(source, reading, report, features, rated, types))
                types |= found[-1].types
            except NoRowsError as error:
                if not (error.has_header and held is not None):
                    raise
        found = found or [_titles_beside(it, reading, report, features, types) for it in bundles]
        return reduce(Descriptions.or_else, found) if any(found) else Descriptions(self._in_log)

    def _fold(self) -> tuple[Sequence[Tabular], Sequence[Tabular]]:
        bundle, names = self.sources[0], [f"{self.fold}.{part}" for part in ("base", "test")]
        if len(self.sources) == 1 and isinstance(bundle, Bundle):
            base, test = ([bundle.files[path] for path in bundle.named(name)] for name in names)
            if len(base) == len(test) == 1:
                return base, test
        raise RbmrecError(
            f"{bundle.name} has no {' and '.join(names)}. --fold is for ML-100K alone; "
            "give any other test file with --test."
        )

    def _tables(self, reading: Reading, report: ReadReport) -> list[Tabular]:
        tables: list[Tabular] = []
        for source in self.sources:
            tables += (
                [source] if isinstance(source, Frame) else self._logs_in(source, reading, report)
            )
        return tables

    def _logs_in(self, bundle: Bundle, reading: Reading, report: ReadReport) -> list[Source]:
        """The table of ratings that a bundle has, or else all those of a folder of exports."""
        if bundle.alone:
            return [bundle.table()]
        layout, path = _layout(bundle)
        titles, tests = ({realpath(it.name) for it in given} for given in (self.titles, self.test))
        paths = [it for it in bundle.contents() if realpath(bundle.files[it].name) not in tests]
        main = path if layout else bundle.main_table()
        if bundle.is_folder and paths and not layout and "rating" not in (main or "").lower():
            chosen = _exports(bundle, sorted(paths, key=natural), titles, reading)
        else:
            chosen = {main: [bundle.files[main] if main else bundle.table()]}
        beside = [_TITLES_BESIDE[layout], "links.csv"] if layout else []
        others = [it for it in paths if it not in chosen and it.rpartition("/")[2] not in beside]
        others = [it for it in others if realpath(bundle.files[it].name) not in titles]
        if others and bundle.is_folder:
            report.note(
                f"Left out {_listed(others)}. To read several files as one log, name them all."
            )
        return [source for sources in chosen.values() for source in sources]


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _layout(bundle: Bundle) -> tuple[str, str]:
    """The known name of the ratings file and its path in the bundle, or empty strings."""
    found = [(name, path) for name in _TITLES_BESIDE for path in bundle.named(name)]
    found = [
        (name, path)
        for name, path in found
        if name != "ratings.csv" or bundle.beside(path, "movies.csv")
    ]
    if len({path.rpartition("/")[0] for _, path in found}) > 1:
        paths = _listed([path for _, path in found])
        raise RbmrecError(f"{bundle.name} holds several sets ({paths}). Name one folder.")
    return found[0] if found else ("", "")


def _exports(
    folder: Bundle, paths: list[str], titles: Collection[str], reading: Reading
) -> dict[str | None, list[Source]]:
    """A folder's tables by their paths, where an archive may hold several.

    Those that are named as tables must agree in their columns. Any other file is taken if it
    agrees with them, and so is one of the `titles`.
    """
    named = set(folder.tables())
    sure = {it for it in named if realpath(folder.files[it].name) not in titles}
    found: dict[str, list[tuple[Source, object]]] = {}
    for path in paths:
        if path in named or not _UNFINISHED.search(path):
            must_read = path in named or path.endswith(".zip")
            with nullcontext() if must_read else suppress(RbmrecError):
                inner = Bundle.of(folder.files[path])
                sources = [inner.files[it] for it in ([""] if inner.alone else inner.tables())]
                found[path] = [(source, _columns(source, reading)) for source in sources]
    kinds = {kind: it.name for path in sure & found.keys() for it, kind in found[path] if kind}
    kinds = kinds or {kind: it.name for tables in found.values() for it, kind in tables if kind}
    if len(kinds) > 1 and reading.layout in (None, "long"):
        raise RbmrecError(
            f"{folder.name} holds several tables with different columns "
            f"({_listed(sorted(kinds.values()))}). Name the files to read."
        )
    return {
        path: [source for source, _ in tables]
        for path, tables in found.items()
        if path in sure or (tables and all(kind in kinds for _, kind in tables))
    } or {None: [folder.table()]}


def _columns(source: Source, reading: Reading) -> object:
    """A table's names, or else its width. None if it has no rows."""
    with suppress(NoRowsError):
        table = open_table(source, reading, ReadReport())
        return frozenset(table.keys) or table.width
    return None


def _titles_beside(
    bundle: Bundle,
    reading: Reading,
    report: ReadReport,
    features: Collection[str],
    held: Mapping[str, ColumnType],
) -> Descriptions:
    layout, path = _layout(bundle)
    titles = bundle.beside(path, _TITLES_BESIDE[layout]) if layout else None
    if titles is None:
        return Descriptions()
    if layout in ("u.data", "ratings.dat"):  # Latin-1, but for ML-10M, which alone has tags
        is_10m = bundle.beside(path, "tags.dat") or "ml-10m" in titles.name.lower()
        encoding = reading.encoding or ("utf-8" if is_10m else "latin-1")
        report.note(f"Reading {titles.name}: MovieLens titles, in {encoding}.")
        return Descriptions((_movies_100k if layout == "u.data" else _movies_1m)(titles, encoding))
    described = read_titles(titles, reading, report, features, held=held)
    details = dict(described.details)
    if links := bundle.beside(path, "links.csv"):
        for item_id, imdb in _links(links, reading.encoding or "utf-8").items():
            details[item_id] = details.get(item_id, Details())._replace(imdb=imdb)
    return Descriptions(details, described.attributes)


def _fields(source: Source, encoding: str, sep: str, least: int) -> list[list[str]]:
    """The lines of a MovieLens list of films, which has no header and no quoting."""
    rows = [line.split(sep) for line in source.all_lines(encoding)]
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
    table = Table(source, lambda cell: key(cell) in names, ReadReport(), encoding)
    if table.keys[:2] != names:
        return {}
    cells = table.read({"item": 0, "imdb": 1})
    return dict(zip(cells.texts("item"), map(imdb_number, cells.texts("imdb")), strict=True))
