"""Which item of a catalogue a row of someone's export means."""

import re
import unicodedata
from functools import cached_property
from typing import NamedTuple

from rbmrec_cli.data.catalogue import Catalogue, normal_isbn
from rbmrec_cli.data.matching import Found, Match, TitleIndex
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.readers.titles import imdb_number, year_in

# IMDb's Title Type in the languages of its site. A mini-series may be in a catalogue of films.
_NO_FILM = re.compile(
    r"(?!.*(mini|मिनी)).*(s[eé]rie|[eé]pis[oó]d|folge|podcast|game|videospiel|jeu|juego|gioco|jogo"
    r"|सीरीज|एपिसोड|गेम)",
    re.IGNORECASE,
)
_SERIES = re.compile(r" \([^()]*#\d[^()]*\)$")  # Goodreads' "Dune Messiah (Dune, #2)"
_NOT_A_SURNAME = {"jr", "sr", "ii", "iii", "phd", "md"}


class Mention(NamedTuple):
    """All that one row says of which item it means."""

    item: str
    title: str
    original: str
    year: str
    imdb: str
    kind: str
    author: str
    isbn: str
    isbn13: str

    def __str__(self) -> str:
        name = self.title or self.item or self.imdb or self.isbn or self.isbn13
        year = year_in(self.year)
        return f"{name} ({year})" if year and not name.endswith(f"({year})") else name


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
