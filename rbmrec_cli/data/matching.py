"""From what a person types to one item of a catalogue. Every guess comes with a note."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.search import LAST_LETTER, NUMERALS, WordIndex, plain
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import RbmrecError

T = TypeVar("T")
_LISTED = 10
_ONE_TYPO_FROM, _TWO_TYPOS_FROM = 6, 12  # letters; shorter names are a typo away from too many
_ARTICLES = "the|a|an|le|la|les|l|el|los|las|il|der|die|das"
_ARTICLE_LAST = re.compile(rf"(.+), *({_ARTICLES})\b['’]?( *:.*| +- .*|)", re.IGNORECASE)
_ARTICLE_FIRST = re.compile(rf"({_ARTICLES})[ '’](?=.*\w)", re.IGNORECASE)
_INVERTED = re.compile(
    r"(?:^|(?<=\()(?!a\.k\.a)|(?<=a\.k\.a\. ))([^()]+?), "
    r"(The|An?|Le|La|Les|L'|El|Los|Las|Il|Der|Die|Das)(?= ?[()]|:|$)"
)
_YEAR_IN_BRACKETS = re.compile(r"(.+?) *[(\[](\d{4})(?:[-–]\d{0,4} ?)?[)\]]+")
_BARE_YEAR = re.compile(r"(.+?),? +((?:18|19|20)\d\d)")
_OTHER_NAME = re.compile(r" \((?:a\.?k\.?a\.? )?([^()]+)\)", re.IGNORECASE)
_SUBTITLE = re.compile(r"(?: or)?: | [-–] ")
_CODE = re.compile(r"\S*\d\S*")


class Match(NamedTuple):
    item_index: int
    note: str | None = None


class Found(NamedTuple):
    items: list[int]
    asked: str  # for messages
    title: str  # with `year`, the reading of it that found them
    year: int


class NoSuchTitleError(RbmrecError):
    """No item goes by that name."""


class AmbiguousTitleError(RbmrecError):
    """Several items go by that name."""

    def __init__(self, message: str, candidates: list[int]) -> None:
        super().__init__(message)
        self.candidates = candidates


def all_at_once(steps: Iterable[Callable[[], T]]) -> list[T]:
    """Return the result of each step, or raise one error for all the titles that they miss."""
    results, errors = [], {}
    for step in steps:
        try:
            results.append(step())
        except (NoSuchTitleError, AmbiguousTitleError) as error:
            errors[error.message] = error
    if len(errors) > 1:
        raise NoSuchTitleError("\n".join(errors))
    for only in errors.values():
        raise only
    return results


class _Name(NamedTuple):
    article: str
    key: str  # the rest, without case, accents, spaces or punctuation

    @classmethod
    def of(cls, text: str) -> "_Name":
        if last := _ARTICLE_LAST.fullmatch(text):
            text = f"{last[2]} {last[1]}{last[3]}"
        first = _ARTICLE_FIRST.match(text)
        text = text[first.end() :] if first else text
        words = plain(text).split()
        if len(words) > 1:  # Rocky II is Rocky 2, but Nine and 9 are two films
            words = [NUMERALS.get(word, word) for word in words]
        return cls(first[1].lower() if first else "", "".join(words) or text)


class TitleIndex:
    """Finds items by id, or by title despite articles, case, accents, other names and typos."""

    def __init__(self, catalogue: Catalogue, counts: Callable[[], Array] | None = None) -> None:
        """`counts` gives how well known each item is, which orders a search."""
        self._catalogue, self._counts = catalogue, counts

    @cached_property
    def words(self) -> WordIndex:
        counts = self._counts() if self._counts else np.zeros(len(self._catalogue), np.int64)
        return WordIndex(self._catalogue, counts)

    def resolve(self, text: str) -> Match:
        """The item with the id `text`, or else with that title."""
        text = unicodedata.normalize("NFC", text.strip())
        item = int(self._catalogue.ids.find([text])[0])
        if item == UNKNOWN:
            return self.by_title(text)
        other = next((it for it in self._by_first_name.get(text, ()) if it != item), None)
        if other is None:
            return Match(item)
        dated = f'"{self._shown(other)}" or ' * (self._shown(other) != text)
        return Match(
            item,
            f"Took {text} as the id of {self._shown(item)}. "
            f"For the title, write {dated}its id, {self._catalogue.ids[other]}.",
        )

    def by_title(self, text: str, year: int = 0) -> Match:
        """The one item that `search` finds, or an error that helps to name it."""
        found = self.search(text, year)
        if not found.items:
            title, own_year = _split_year(_spaced(text))
            advice = self._advice(title, year or own_year)
            raise NoSuchTitleError(f'No item is called "{found.asked}". {advice}')
        if len(found.items) > 1:
            raise AmbiguousTitleError(
                f'"{found.asked}" could be any of {len(found.items)} items. '
                f"Give the title with its year, or the id:{self.listing(found.items)}",
                found.items,
            )
        return self.match(found, found.items[0])

    def search(self, text: str, year: int = 0, *, typos: bool = True) -> Found:
        """The items with a title, which may end in its year. The year may be off by one."""
        text = _spaced(text)
        title, own_year = _split_year(text)
        year = year or own_year
        readings = [(title, year)]
        if not year and (bare := _BARE_YEAR.fullmatch(text)):  # second, for "Blade Runner 2049"
            readings.append((bare[1], int(bare[2])))
        asked = text if own_year or not year else f"{text} ({year})"
        for search in (self._same, self._in_part, self._misspelt)[: 3 if typos else 2]:
            for words, when in readings:
                if found := search(words, when):
                    return Found(self._narrowed(found, words, when), asked, words, when)
        return Found([], asked, title, year)

    def match(self, found: Found, item: int) -> Match:
        """One of the items found, with a note unless nothing was guessed."""
        sure = self._is_plainly(item, found.title, found.year)
        return Match(item, None if sure else f'Took "{found.asked}" as {self._shown(item)}.')

    def _same(self, title: str, year: int) -> list[int]:
        """The items that have the whole title as a name, or else the title less its brackets."""
        for name in _names(title)[:2]:
            if found := self._of_year(self._by_name.get(name.key, []), year):
                return found
        return []

    def _in_part(self, title: str, year: int) -> list[int]:
        """The items of that very year with the title before or after a colon: Star Wars (1977)."""
        key, years = _Name.of(title).key, self._catalogue.years
        return [
            item
            for item in ((years == year).nonzero()[0].tolist() if year else [])
            for part in _SUBTITLE.split(_OTHER_NAME.sub("", _split_year(self._titles[item])[0]))
            if _Name.of(part).key == key
        ]

    def _misspelt(self, title: str, year: int) -> list[int]:
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        key = _Name.of(title).key
        if key in self._by_name:  # spelled rightly, but of another year
            return []
        near = process.extract(key, self._keys, scorer=OSA.distance, score_cutoff=2, limit=None)
        items = (
            item
            for other, edits, _ in near
            if _is_typo(key, other, edits)
            for item in self._by_name[other]
        )
        years = self._catalogue.years  # a typo and a wrong year together make another film
        return [item for item in items if not year or years[item] in (0, year)]

    def _of_year(self, items: Iterable[int], year: int) -> list[int]:
        """The items of `year`; failing that, those a year off or with no year."""
        years = {item: int(self._catalogue.years[item]) for item in items}
        exact = [item for item, own in years.items() if year in (0, own)]
        return exact or [item for item, own in years.items() if not own or abs(own - year) == 1]

    def _narrowed(self, items: list[int], title: str, year: int) -> list[int]:
        """The Mask is not Mask. But Mask may be either, unless no year could say which."""
        name = _Name.of(title)
        tests: list[Callable[[str], bool]] = []
        if name.article:
            tests.append(lambda other: name in _names(other))
        if year or len({self._catalogue.years[item] for item in items}) == 1:
            tests.append(lambda other: _split_year(other)[0].casefold() == title.casefold())
        for test in tests:
            items = [item for item in items if test(self._titles[item])] or items
        return sorted(set(items))

    def _is_plainly(self, item: int, title: str, year: int) -> bool:
        """Whether nothing was guessed. The Lord of the Rings may mean one of its namesakes."""
        article, key = _Name.of(title)
        articles = [name.article for name in _names(self._titles[item]) if name.key == key]
        if not articles:
            return False
        if year:
            return bool(year == self._catalogue.years[item])
        if article and article not in articles:  # The Suicide Squad is not Suicide Squad
            return False
        keys = self._keys[bisect_left(self._keys, key) : bisect_left(self._keys, key + LAST_LETTER)]
        longer = (other for it in keys for other in self._by_name[it] if other != item)
        return all(_Name.of(_SUBTITLE.split(self._titles[other])[0]).key != key for other in longer)

    def _advice(self, title: str, year: int) -> str:
        last = int(self._catalogue.years.max(initial=0))
        if year > last > 0:
            return f"The catalogue ends in {last}, so leave it out."
        if candidates := self.candidates(title):
            return f"If it is one of these, give that title or id:{candidates}"
        ending = f" The catalogue ends in {last}." if last else ""
        return f"Check the spelling, or give its id.{ending}"

    def candidates(self, text: str) -> str:
        """A line for each title that a search for `text` finds."""
        return self.listing(self.words.search(text, _LISTED))

    def listing(self, items: list[int]) -> str:
        lines = [f"{self._shown(item)}, id {self._catalogue.ids[item]}" for item in items[:_LISTED]]
        if len(items) > _LISTED:
            lines.append(f"and {len(items) - _LISTED:,} more")
        return "".join(f"\n  {line}" for line in lines)

    def _shown(self, item: int) -> str:
        label, year = readable(self._catalogue.label(item)), self._catalogue.years[item]
        return f"{label} ({year})" if year and not _split_year(label)[1] else label

    @cached_property
    def _titles(self) -> list[str]:
        """An id stands in for a missing title, unless it is a code, which must be exact."""
        pairs = zip(self._catalogue.titles.tolist(), self._catalogue.ids.tolist(), strict=True)
        return [_spaced(title or ("" if _CODE.fullmatch(id_) else id_)) for title, id_ in pairs]

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        items = defaultdict(list)
        for item, title in enumerate(self._titles):
            for key in {name.key for name in _names(title) if title}:
                items[key].append(item)
        return dict(items)

    @cached_property
    def _keys(self) -> list[str]:
        return sorted(self._by_name)

    @cached_property
    def _by_first_name(self) -> dict[str, list[int]]:
        """By the title up to its first bracket, as written: quick to make, for checking an id."""
        items = defaultdict(list)
        for item, title in enumerate(self._catalogue.titles.tolist()):
            items[title.partition(" (")[0]].append(item)
        return dict(items)


def readable(title: str) -> str:
    """Return a title as people write it: "The Matrix (1999)" for "Matrix, The (1999)".

    Only "The" is moved in a title with no year, since "Vitamin, A" is no film.
    """
    is_dated = _split_year(title)[1] > 0

    def moved(found: re.Match[str]) -> str:
        name, article = found.groups()
        if article == "The" or (is_dated and not name.startswith(f"{article},")):
            return f"{article}{' ' * article.isalpha()}{name}"
        return found[0]

    return _INVERTED.sub(moved, title)


def _spaced(text: str) -> str:
    """With one plain space wherever there are several, a tab or a no-break space."""
    return " ".join(text.split())


def _split_year(text: str) -> tuple[str, int]:
    found = _YEAR_IN_BRACKETS.fullmatch(text)
    return (found[1], int(found[2])) if found else (text, 0)


def _names(title: str) -> list[_Name]:
    """The whole title; then, of "Seven (a.k.a. Se7en) (1995)", Seven and Se7en."""
    title = _split_year(title)[0]
    others = _OTHER_NAME.findall(title)
    texts = [title, _OTHER_NAME.sub("", title), *others] if others else [title]
    return [_Name.of(text) for text in texts]


def _is_typo(typed: str, known: str, edits: int) -> bool:
    """A different number, first letter or plural is more often another film than a slip."""
    needed = _ONE_TYPO_FROM if edits == 1 else _TWO_TYPOS_FROM
    return (
        max(len(it.rstrip("0123456789")) for it in (typed, known)) >= needed
        and typed[0] == known[0]
        and typed.removesuffix("s") != known.removesuffix("s")
        and re.findall(r"\d+", typed) == re.findall(r"\d+", known)
    )
