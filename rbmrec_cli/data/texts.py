"""Lists of strings, packed so that one can be read or found without decoding the rest."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbmrec_cli.data.csr import Array

UNKNOWN = -1
_FEW = 16  # look-ups that cost less as scans than as a dictionary
_DEFUSED = re.compile(r"'[=+\-@＝＋－＠]")  # as an id that looks like a formula is written to CSV
_WHOLE_NUMBER = re.compile(r"(0|[1-9][0-9]*)(\.0)?")


def normal_form(text: str) -> str:
    """Of an id or a title: no surrounding spaces, and accents composed as a keyboard types them."""
    return unicodedata.normalize("NFC", text.strip().strip("\ufeff"))


def spellings(text: str) -> tuple[str, str, str]:
    """The plainest form of an id, and the two others that `Texts.find` may take for it."""
    text = normal_form(text)
    number = _WHOLE_NUMBER.fullmatch(text)
    plain = number[1] if number else text[1:] if _DEFUSED.match(text) else text
    defused = f"'{plain}"
    return plain, f"{plain}.0" if number else plain, defused if _DEFUSED.match(defused) else plain


@dataclass(frozen=True, eq=False)
class Texts:
    """UTF-8 strings with a NUL before and after each, and the offsets of those NULs."""

    data: Array  # uint8
    offsets: Array  # (strings + 1,) int64

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Texts":
        parts = ["", *strings, ""]
        data = np.frombuffer("\0".join(parts).encode(), np.uint8)
        marks = np.flatnonzero(data == 0)
        if len(marks) != len(parts) - 1:
            raise ValueError("a string holds a NUL character")
        return cls(data, marks)

    @classmethod
    def blank(cls, count: int) -> "Texts":
        return cls(np.zeros(count + 1, np.uint8), np.arange(count + 1, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> str:
        return self._bytes[self.offsets.item(index) + 1 : self.offsets.item(index + 1)].decode()

    def take(self, indices: Array) -> list[str]:
        data, starts, stops = self._bytes, self.offsets[indices] + 1, self.offsets[indices + 1]
        return [data[a:b].decode() for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]

    def tolist(self) -> list[str]:
        return self._bytes.decode().split("\0")[1:-1]

    def find(self, strings: Sequence[str]) -> Array:
        """The index of each id, in its normal form, or `UNKNOWN`.

        17850 and 17850.0 stand for each other where only one is here: pandas makes floats of
        whole numbers beside a null, so a frame and its file spell them differently.
        """
        few = len(strings) <= _FEW and "_index" not in vars(self)

        def look_up(string: str) -> int:
            return self._scan(string) if few else self._index.get(string, UNKNOWN)

        def index(string: str) -> int:
            at = look_up(string := normal_form(string))
            if at == UNKNOWN and (number := _WHOLE_NUMBER.fullmatch(string)):
                return look_up(number[1] if number[2] else f"{string}.0")
            if at == UNKNOWN and _DEFUSED.match(string):
                return look_up(string[1:])
            return at

        exact = {} if few else self._index  # most are in their normal form already
        return np.array([exact[it] if it in exact else index(it) for it in strings], np.int64)

    def extended(self, strings: Sequence[str]) -> tuple["Texts", Array]:
        """These followed by the distinct `strings` that they lack, and the index of each string."""
        indices = self.find(strings).astype(np.int32)
        unknown = np.flatnonzero(indices == UNKNOWN)
        if not len(unknown):
            return self, indices
        indices[unknown] = len(self) + np.arange(len(unknown))
        more, end = Texts.of(strings[at] for at in unknown.tolist()), self.offsets[-1]
        data = np.append(self.data, more.data[1:])
        return Texts(data, np.append(self.offsets, end + more.offsets[1:])), indices

    def starts_with(self, first: "Texts") -> bool:
        return np.array_equal(self.data[: len(first.data)], first.data)

    def _scan(self, string: str) -> int:
        at = self._bytes.find(f"\0{string}\0".encode(errors="surrogatepass"))
        return UNKNOWN if at < 0 or "\0" in string else int(np.searchsorted(self.offsets, at))

    @cached_property
    def _bytes(self) -> bytes:
        return np.asarray(self.data).tobytes()

    @cached_property
    def _index(self) -> dict[str, int]:
        return {string: index for index, string in enumerate(self.tolist())}
