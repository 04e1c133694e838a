"""The latest replies. A visitor asks again on every page, and one model always says the same."""

from collections import OrderedDict
from typing import NamedTuple

_MOST_BYTES = 8 << 20
_ENTRY_BYTES = 400  # what Python adds to a question and its reply


class Listing(NamedTuple):
    content: bytes  # JSON
    basis: str | None  # None if the list is empty


class Recent:
    """One model's replies by their questions. Those unused for longest make room for new ones."""

    def __init__(self) -> None:
        self._replies: OrderedDict[bytes, Listing] = OrderedDict()
        self._bytes = 0

    def get(self, question: bytes) -> Listing | None:
        if reply := self._replies.get(question):
            self._replies.move_to_end(question)
        return reply

    def keep(self, question: bytes, reply: Listing) -> None:
        if question in self._replies:
            return
        self._replies[question] = reply
        self._bytes += _size(question, reply)
        while self._bytes > _MOST_BYTES:
            self._bytes -= _size(*self._replies.popitem(last=False))


def _size(question: bytes, reply: Listing) -> int:
    return len(question) + len(reply.content) + _ENTRY_BYTES
