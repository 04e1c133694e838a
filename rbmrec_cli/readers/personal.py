"""One person's file, matched to a catalogue, with an account of what did not match."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue, normal_isbn
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.data.matching import Found, Match, TitleIndex
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.exports import ExportReader, Mention, Row
from rbmrec_cli.readers.sources import Bundle
from rbmrec_cli.readers.titles import imdb_number, year_in

_UNMATCHED_SHOWN, _GUESSES_SHOWN = 5, 2
_YEAR = re.compile(r"\((\d{4})\)$", re.MULTILINE)
# IMDb's Title Type in the languages of its site. A mini-series may be in a catalogue of films.
_NO_FILM = re.compile(
    r"(?!.*(mini|मिनी)).*(s[eé]rie|[eé]pis[oó]d|folge|podcast|game|videospiel|jeu|juego|gioco|jogo"
    r"|सीरीज|एपिसोड|गेम)",
    re.IGNORECASE,
)
_SERIES = re.compile(r" \([^()]*#\d[^()]*\)$")  # Goodreads' "Dune Messiah (Dune, #2)"
_NOT_A_SURNAME = {"jr", "sr", "ii", "iii", "phd", "md"}


@dataclass(frozen=True, eq=False)
class Personal:
    items: Array  # int32 item indices, in the file's order
    values: Array  # float32, on the model's scale; NaN is "seen, not rated"
    times: Array  # Unix seconds, or NaN
    unmatched: list[str]
    notes: list[str]  # a few lines
    details: list[str]  # a line for each guess, and for each row that was left out
    abridged: bool  # whether `details` has any that `notes` lacks


def read_personal(
    bundle: Bundle, catalogue: Catalogue, scale: Scale | None, encoding: str = "utf-8"
) -> Personal:
    """Read what someone has seen: each row that matches an item."""
    notes: list[str] = []
    rows = ExportReader(catalogue, scale, encoding, ReadReport(notes.append)).rows(bundle)
    if not rows:
        raise RbmrecError(f"{bundle.name} lists only wishes or dislikes. --only would rank them.")
    found = _matched(rows, catalogue, notes)
    if not len(found.items):
        raise RbmrecError(
            f"Nothing in {bundle.name} is in the model's catalogue"
            f"{_examples(found.unmatched, catalogue)} Check the file and --model."
        )
    return found


def read_mentions(bundle: Bundle, catalogue: Catalogue, encoding: str, *, wished: bool) -> Personal:
    """Read the items that a file names, whatever their ratings. There may be none."""
    notes: list[str] = []
    reader = ExportReader(
        catalogue, None, encoding, ReadReport(notes.append), rated=False, wished=wished
    )
    return _matched(reader.rows(bundle), catalogue, notes)


def _matched(rows: list[Row], catalogue: Catalogue, notes: list[str]) -> Personal:
    finder = Finder(catalogue)
    matches: list[tuple[int, float, float]] = []
    unmatched, guesses, ambiguous, missing = [], [], [], []
    for mention, value, time, typed in rows:
        match = finder.find(mention, typos=typed)
        if isinstance(match, Match):
            matches.append((match.item_index, value, time))
            guesses += [match.note] if match.note else []
            continue
        unmatched.append(str(mention))
        if match:
            ambiguous.append(f'"{mention}" could be any of these:{finder.titles.listing(match)}')
        else:
            missing.append(f'No item is called "{mention}".')
    matched = f"Matched {len(matches):,} of {len(rows):,} rows"
    others = f", but not the others{_examples(unmatched, catalogue)}" if unmatched else "."
    notes.append(matched + others)
    if guesses:
        notes.append(f"Guesses: {len(guesses):,}. {' '.join(guesses[:_GUESSES_SHOWN])}")
    if ambiguous:
        notes.append(
            f"Left out the rows that fit several items: {len(ambiguous):,}. {ambiguous[0]}"
        )
    items, values, times = np.reshape(matches, (-1, 3)).T
    abridged = (
        len(unmatched) > _UNMATCHED_SHOWN or len(guesses) > _GUESSES_SHOWN or len(ambiguous) > 1
    )
    details = [*guesses, *ambiguous, *missing]
    arrays = items.astype(np.int32), values.astype(np.float32), times
    return Personal(*arrays, unmatched, notes, details, abridged)


def _examples(unmatched: list[str], catalogue: Catalogue) -> str:
    """The end of a sentence about rows that did not match."""
    names = "; ".join(unmatched[:_UNMATCHED_SHOWN]) + "; …" * (len(unmatched) > _UNMATCHED_SHOWN)
    last = catalogue.years.max(initial=0)
    newer = last and any(int(year) > last for year in _YEAR.findall("\n".join(unmatched)))
    return f": {names}." + (
        f" The catalogue ends in {last}, so nothing newer can match." if newer else ""
    )


class Finder:
    """Believes an IMDb number or an ISBN first, then a title, and last an id.

    An id comes last because it may be another catalogue's.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self.titles = catalogue, TitleIndex(catalogue)

    def find(self, mention: Mention, *, typos: bool) -> Match | list[int]:
        """The item; or else those that fit, which are none or several."""
        imdb, isbns = imdb_number(mention.imdb), map(normal_isbn, (mention.isbn13, mention.isbn))
        if imdb and imdb in self._by_imdb:
            return Match(self._by_imdb[imdb])
        if isbn := next((it for it in isbns if it and it in self._by_isbn), None):
            return Match(self._by_isbn[isbn])
        if _NO_FILM.match(mention.kind):
            return []
        catalogue, year = self._catalogue, year_in(mention.year)
        by_id = int(catalogue.ids.find([mention.item or mention.title])[0])
        if by_id != UNKNOWN and not (mention.title or year):
            return self.titles.resolve(catalogue.ids[by_id])
        for title in filter(None, (mention.title or mention.item, mention.original)):
            found = self._search(_SERIES.sub("", title), year, mention.author, typos)
            items = [item for item in found.items if not (imdb and catalogue.imdb[item])]
            if by_id in items:
                return Match(by_id)
            if items:
                return self.titles.match(found, items[0]) if len(items) == 1 else items
        if by_id == UNKNOWN or (imdb and catalogue.imdb[by_id]):
            return []
        untitled = not catalogue.titles[by_id]
        dated = not mention.title and catalogue.years[by_id] == year
        return Match(by_id) if untitled or dated else []

    def _search(self, title: str, year: int, author: str, typos: bool) -> Found:
        """A book's author counts before its year, which differs from edition to edition."""
        found, authors = self.titles.search(title, year, typos=typos), self._catalogue.authors
        if not (words := _words(author)):
            return found
        for attempt in (found, self.titles.search(title, typos=typos)):
            if theirs := [item for item in attempt.items if _wrote(words, authors[item])]:
                return attempt._replace(items=theirs)
        return found._replace(items=[item for item in found.items if not authors[item]])

    @cached_property
    def _by_imdb(self) -> dict[int, int]:
        return {imdb: item for item, imdb in enumerate(self._catalogue.imdb.tolist())}

    @cached_property
    def _by_isbn(self) -> dict[str, int]:
        """Some catalogues have ISBNs for ids."""
        ids, isbns = self._catalogue.ids.tolist(), self._catalogue.isbns.tolist()
        by_id = {normal_isbn(text): item for item, text in enumerate(ids) if len(text) >= 10}
        return by_id | {isbn: item for item, isbn in enumerate(isbns)}


def _words(names: str) -> list[str]:
    """Without case, accents, initials or titles."""
    plain = "".join(
        it for it in unicodedata.normalize("NFKD", names) if not unicodedata.combining(it)
    )
    return [it for it in re.findall(r"\w\w+", plain.casefold()) if it not in _NOT_A_SURNAME]


def _wrote(author: list[str], credits: str) -> bool:
    """Whether one's surname is among the other's words, as in J. K. Rowling and Rowling, Joanne."""
    credited = _words(credits)
    return bool(credited) and (author[-1] in credited or credited[-1] in author)
