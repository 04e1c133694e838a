"""Searching titles by their words, as a person types them. `matching.py` picks one item."""

import re
import string
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array, offsets

LAST_LETTER = "\U0010ffff"  # sorts after every other
NUMERALS = {
    word: str(number)
    for words in (
        "i ii iii iv v vi vii viii ix x xi xii",
        "one two three four five six seven eight nine ten eleven twelve",
    )
    for number, word in enumerate(words.split(), 1)
}
_ACCENTS = re.compile(r"[\u0300-\u036f’]")
_PUNCTUATION = re.compile(r"[\x80-¿\u2000-\u206f\u3000-\u3004\ud800-\udfff]")
_UNSPACED = re.compile(r"[\u3040-\u9fff]")  # Chinese and Japanese: each character is a word
_PLAIN_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "ı": "i"})
_SIGNS = string.punctuation.encode() + bytes(range(32))
_SIGNS_TO_SPACES = bytes.maketrans(_SIGNS, b" " * len(_SIGNS))
_OPTIONAL = {"the", "a", "an", "and"}
_TYPO_FROM = 4  # letters; a shorter word is a typo away from too many
_MOST_WORDS, _MOST_LETTERS = 30, 40  # of a text and of a word: the rest would narrow nothing
_END = "\0"  # follows each title's words


def plain(text: str) -> str:
    """Return `text` in lower case, without accents, and with spaces for punctuation."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = _UNSPACED.sub(r" \g<0> ", _PUNCTUATION.sub(" ", text.translate(_PLAIN_LETTERS)))
    return text.replace("&", " and ").encode().lower().translate(_SIGNS_TO_SPACES, b"'").decode()


class WordIndex:
    """An inverted index of a catalogue's titles. An id stands in for a missing title.

    The vocabulary is sorted, so the words with one prefix have one run of the postings.
    """

    def __init__(self, catalogue: Catalogue, counts: Array) -> None:
        """`counts` says how well known each item is."""
        self._catalogue, self.counts = catalogue, counts
        labels = zip(catalogue.titles.tolist(), catalogue.ids.tolist(), strict=True)
        words = "".join([f"{plain(title or id_)} {_END} " for title, id_ in labels]).split()
        self._vocabulary = sorted({_END, *words})
        code_of = {word: code for code, word in enumerate(self._vocabulary)}
        self._codes = np.fromiter(map(code_of.__getitem__, words), np.int32, len(words))
        self._items = np.cumsum(self._codes == 0, dtype=np.int32)  # of each word
        self._postings = np.argsort(self._codes).astype(np.int32)
        self._starts = offsets(np.bincount(self._codes, minlength=len(code_of)))
        counted = np.array([_is_counted(word) for word in self._vocabulary])[self._codes]
        self._lengths = np.bincount(self._items[counted], minlength=len(catalogue))

    def search(self, text: str, top: int) -> list[int]:
        """Return up to `top` items with a word that begins as each of `text`, the best known first.

        Failing that, it is the item with that id, or those with the fewest typos and missing words.
        A title that is given in full is never crowded out by better known ones.
        """
        typed = [word[:_MOST_LETTERS] for word in plain(text).split()[:_MOST_WORDS]]
        if not (words := [word for word in typed if word not in _OPTIONAL] or typed[-1:]):
            return self._by_id(text)
        whole = np.array([self._has_word(word) for word in words])
        begun = whole | np.array([self._has_prefix([] if it.isdecimal() else [it]) for it in words])
        if not len(found := np.flatnonzero(begun.all(0))):
            return self._by_id(text) or self._best_known(self._nearest(words, begun), top)
        in_full = whole[:, found].all(0) & (self._lengths[found] <= sum(map(_is_counted, words)))
        chosen = self._best_known(found[in_full], top)
        chosen += self._best_known(found[~in_full], top - len(chosen))
        return self._best_known(np.array(chosen), top)

    def _by_id(self, text: str) -> list[int]:
        return [item for item in self._catalogue.ids.find([text]).tolist() if item >= 0]

    def _best_known(self, items: Array, top: int) -> list[int]:
        size = len(self.counts)
        keys = items - self.counts[items] * np.int64(size)  # ties keep the catalogue's order
        if len(keys) > top:
            keys = np.partition(keys, top)[:top]
        return (np.sort(keys) % size).tolist()

    def _nearest(self, words: list[str], begun: Array) -> Array:
        """The items that have most of `words`, more than half, when a typo in each is forgiven."""
        near = begun | np.array([self._has_prefix(self._corrections(word)) for word in words])
        for at in range(len(words) - 1):  # God father
            near[at : at + 2] |= self._has_prefix([words[at] + words[at + 1]])
        counts = near.sum(0, dtype=np.int8)
        if 2 * (most := int(counts.max(initial=0))) <= len(words):
            return np.empty(0, np.int64)
        items = np.flatnonzero(counts == most)
        as_typed = begun[:, items].sum(0)
        return items[as_typed == as_typed.max()]

    def _corrections(self, word: str) -> Iterator[str]:
        """`word`, and the prefixes that are one typo from it. A number has no typos."""
        yield word
        for at in range(len(word) if len(word) >= _TYPO_FROM and word.isalpha() else 0):
            head, tail = word[:at], word[at + 1 :]
            yield from (head + tail, head + tail[:1] + word[at] + tail[1:])
            for longer in self._continuations(head):
                yield from (longer + tail, longer + word[at:])

    def _continuations(self, prefix: str) -> Iterator[str]:
        """Each prefix of a known word that is `prefix` and one more letter."""
        code, stop = self._run(prefix + _END, prefix + LAST_LETTER)
        while code < stop:
            yield (longer := self._vocabulary[code][: len(prefix) + 1])
            code = bisect_left(self._vocabulary, longer + LAST_LETTER, code + 1)

    def _has_word(self, word: str) -> Array:
        """(items,) bool. Rocky 2 finds Rocky II, Spiderman finds Spider-Man, and 1997 its films."""
        number = NUMERALS.get(word, word)
        same = {word, number, *(it for it, own in NUMERALS.items() if own == number)}
        places = [self._places(it, it + _END) for it in same]
        for at in range(1, len(word) if word.isalpha() else 0):
            first, stop = self._run(word[at:], word[at:] + _END)
            if first < stop:
                before = self._places(word[:at], word[:at] + _END)
                places.append(before[self._codes[before + 1] == first])
        mask = self._mask(places)
        return mask | (self._catalogue.years == int(word)) if _is_year(word) else mask

    def _has_prefix(self, prefixes: Iterable[str]) -> Array:
        return self._mask(self._places(it, it + LAST_LETTER) for it in set(prefixes))

    def _run(self, first: str, stop: str) -> tuple[int, int]:
        return bisect_left(self._vocabulary, first), bisect_left(self._vocabulary, stop)

    def _places(self, first: str, stop: str) -> Array:
        """Where the words from `first` up to `stop` stand among all the titles' words."""
        low, high = self._run(first, stop)
        return self._postings[self._starts.item(low) : self._starts.item(high)]

    def _mask(self, places: Iterable[Array]) -> Array:
        mask = np.zeros(len(self._catalogue), bool)
        mask[self._items[np.concatenate([self._postings[:0], *places])]] = True
        return mask


def _is_year(word: str) -> bool:
    return len(word) == 4 and word.isdecimal() and word >= "1"


def _is_counted(word: str) -> bool:
    """Whether a title is incomplete without it."""
    return not (word == _END or word in _OPTIONAL or _is_year(word))
