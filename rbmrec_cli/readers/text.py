"""Text files, as blocks of whole lines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.readers.sources import Source

MAX_LINE_CHARACTERS = 100_000
BLOCK_CHARACTERS = 1 << 22


class Lines:
    """Reads on through a file, counting its lines. Each line ends in a plain newline."""

    def __init__(self, name: str, file: TextIO, encoding: str) -> None:
        self.name, self._file, self._encoding = name, file, encoding
        self.count = 0

    def read(self, size: int = 0) -> str:
        """The lines that hold the next `size` characters, or one line. Empty at the end."""
        try:
            text = self._file.read(size) + self._file.readline(MAX_LINE_CHARACTERS + 1)
            if not text.isascii():
                text.encode()  # fails at the first byte that decoding had to escape
        except UnicodeError as error:
            escaped = isinstance(error, UnicodeEncodeError)
            line = self.count + 1 + (text.count("\n", 0, error.start) if escaped else 0)  # type: ignore[attr-defined]
            raise RbmrecError(
                f"{self.name}, line {line}: this is not {self._encoding} text. Name the file's "
                "encoding with --encoding, such as cp1252, latin-1 or utf-16."
            ) from error
        if text and not text.endswith("\n"):
            text += "\n"
        self._check_lengths(text)
        if not self.count:
            text = text.removeprefix("\ufeff")
        self.count += text.count("\n")
        return text

    def __iter__(self) -> Iterator[str]:
        return iter(self.read, "")

    def _check_lengths(self, text: str) -> None:
        start = 0
        while start < len(text):
            end = text.rfind("\n", start, start + MAX_LINE_CHARACTERS + 1)
            if end < 0:
                line = self.count + 1 + text.count("\n", 0, start)
                raise RbmrecError(
                    f"{self.name}, line {line}: longer than the limit of {MAX_LINE_CHARACTERS:,} "
                    "characters. Save the file with one row on each line."
                )
            start = end + 1


def check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, ValueError) as error:
        raise UsageError(
            f"--encoding {encoding} is unknown. Try utf-8, cp1252, latin-1 or utf-16."
        ) from error


@contextmanager
def open_lines(source: Source, encoding: str) -> Iterator[Lines]:
    check_encoding(encoding)
    with source.open() as raw, io.TextIOWrapper(raw, encoding, "surrogateescape") as file:
        yield Lines(source.name, file, encoding)


def read_lines(source: Source, encoding: str) -> list[str]:
    with open_lines(source, encoding) as lines:
        return split_lines("".join(iter(lambda: lines.read(BLOCK_CHARACTERS), "")))


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this cuts at newlines only."""
    return text.split("\n")[:-1]
