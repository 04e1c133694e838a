"""Bytes and lines of text, from files, pipes, compressed files, archives and folders.

Importing this loads no Arrow, so that a list of ids is read quickly.
"""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, TextIO
from urllib.parse import unquote

import numpy as np

from rbmrec_cli.data.texts import normal_form
from rbmrec_cli.errors import RbmrecError, UsageError

STDIN = "-"
MAX_LINE_CHARACTERS = 100_000
BLOCK_CHARACTERS = 1 << 22
MAX_UNPACKED_BYTES = 4_000_000_000  # ML-32M unpacks to about a quarter of this
_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)
_TABLES = {".csv", ".tsv", ".txt", ".dat", ".data", ".json", ".jsonl", ".parquet", ".xlsx", ".gz"}
_TABLES |= {".xz", ".bz2", ".ndjson", ".inter", ".feather", ".arrow"}
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


@dataclass(frozen=True)
class Source:
    """Bytes that can be read from their start any number of times."""

    name: str  # for messages
    opener: Callable[[], AbstractContextManager[IO[bytes]]]
    folders: tuple[str, ...] = field(default=(), compare=False)  # those of its path

    @classmethod
    def at(cls, path: Path) -> "Source":
        """A file, a pipe, or standard input for `-`."""
        if str(path) == STDIN:
            if sys.stdin.isatty():
                raise RbmrecError("Nothing is piped in. Pipe a file to `-`, or name the file.")
            return cls("standard input", partial(io.BytesIO, sys.stdin.buffer.read()))
        if not path.exists():
            raise RbmrecError(f"There is no file {path}. Check the path.")
        if path.is_fifo():
            return cls(str(path), partial(io.BytesIO, path.read_bytes()))
        return cls(str(path), lambda: path.open("rb"), path.parent.parts)

    @property
    def partitions(self) -> dict[str, str]:
        """The columns that folders such as `date=2024-04-01` give, as Hive and Spark write them."""
        pairs = (folder.split("=", 1) for folder in self.folders if re.match(r"\w+=", folder))
        return {name: unquote(it).replace("__HIVE_DEFAULT_PARTITION__", "") for name, it in pairs}

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as file:
                yield file
        except _DAMAGE as error:
            if getattr(error, "errno", None):  # from the system, not from gzip or bz2
                raise
            raise RbmrecError(
                f"{self.name} is damaged or cut short ({error}). Get a new copy."
            ) from error

    @contextmanager
    def lines(self, encoding: str, limit: int = MAX_LINE_CHARACTERS) -> Iterator["Lines"]:
        """Open the source as text, whose lines may have up to `limit` characters."""
        check_encoding(encoding)
        with self.open() as raw, io.TextIOWrapper(raw, encoding, "surrogateescape") as file:
            yield Lines(self.name, file, encoding, limit)

    def all_lines(self, encoding: str) -> list[str]:
        """The lines of a small file, without their ends."""
        with self.lines(encoding) as lines:
            return "".join(lines.blocks()).split("\n")[:-1]

    def start(self) -> bytes:
        """Enough of the first bytes to tell the format by."""
        with self.open() as file:
            return file.read(512)

    def unpacked(self) -> "Source":
        """The contents of a compressed file; any other as it is."""
        start = self.start()
        for magic, unpack in _COMPRESSIONS.items():
            if start.startswith(magic):
                return replace(self, opener=partial(self._unpacking, unpack))
        return self

    def members(self) -> dict[str, "Source"]:
        """The files in a zip archive, by their paths. Empty for anything else."""
        if not self.start().startswith(b"PK\x03\x04"):
            return {}
        with self.open() as file, zipfile.ZipFile(file) as archive:
            infos = [info for info in archive.infolist() if not info.is_dir()]
        _check_size(self.name, sum(info.file_size for info in infos))
        return {
            info.filename: Source(
                f"{info.filename} in {self.name}",
                partial(self._member, info),
                PurePosixPath(info.filename).parent.parts,
            )
            for info in infos
        }

    @contextmanager
    def _member(self, info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        with self.opener() as file, zipfile.ZipFile(file) as archive:
            try:
                member = archive.open(info)
            except RuntimeError as error:
                raise RbmrecError(
                    f"{self.name} has a password or an unusual compression. Unpack it first."
                ) from error
            with member:
                yield member

    @contextmanager
    def _unpacking(self, unpack: Callable[..., Any]) -> Iterator[IO[bytes]]:
        with self.opener() as file, unpack(file) as contents:
            yield io.BufferedReader(_Limited(self.name, contents))


class Lines:
    """Reads on through a file, counting its lines. Each line ends in a plain newline."""

    def __init__(self, name: str, file: TextIO, encoding: str, limit: int) -> None:
        self.name, self._file, self._encoding, self._limit = name, file, encoding, limit
        self.count = 0

    def read(self, size: int = 0) -> str:
        """The lines that hold the next `size` characters, or one line. Empty at the end."""
        try:
            text = self._file.read(size) + self._file.readline(self._limit + 1)
            data = text.encode()  # fails at the first byte that decoding had to escape
        except UnicodeError as error:
            escaped = isinstance(error, UnicodeEncodeError)
            line = self.count + 1 + (text.count("\n", 0, error.start) if escaped else 0)  # type: ignore[attr-defined]
            raise RbmrecError(
                f"{self.name}, line {line}: this is not {self._encoding} text. Name the file's "
                "encoding with --encoding, such as cp1252, latin-1 or utf-16."
            ) from error
        if text and not text.endswith("\n"):
            text, data = text + "\n", data + b"\n"
        self._check_lengths(text)
        if not self.count:
            text = text.removeprefix("\ufeff")
        self.count += int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10))  # beats str.count
        return text

    def blocks(self, size: int = BLOCK_CHARACTERS) -> Iterator[str]:
        return iter(lambda: self.read(size), "")

    def _check_lengths(self, text: str) -> None:
        start = 0
        while start < len(text):
            end = text.rfind("\n", start, start + self._limit + 1)
            if end < 0:
                line = self.count + 1 + text.count("\n", 0, start)
                raise RbmrecError(
                    f"{self.name}, line {line}: longer than the limit of {self._limit:,} "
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


class _Limited(io.RawIOBase):
    """A compressed stream does not state its size, so it is counted as it unpacks."""

    def __init__(self, name: str, stream: io.BufferedIOBase) -> None:
        self._name, self._stream = name, stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        _check_size(self._name, self._stream.tell())
        return self._stream.readinto(buffer)


def _check_size(name: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise RbmrecError(
            f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB. "
            "Unpack it yourself, and name the file inside."
        )


def _walk(folder: Path) -> Iterator[Path]:
    """The files of a folder and of its subfolders that are not hidden, each folder once."""

    def fail(error: OSError) -> None:
        raise error

    seen = set()
    for root, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        seen.add(Path(root).resolve())
        folders[:] = [it for it in folders if it[0] != "." and Path(root, it).resolve() not in seen]
        yield from (path for name in names if (path := Path(root, name)).is_file())


@dataclass(frozen=True)
class Bundle:
    """The files of a folder or an archive, by their paths within it; or a file by itself."""

    name: str
    files: dict[str, Source]
    alone: bool = False
    is_folder: bool = False

    @classmethod
    def at(cls, path: Path) -> "Bundle":
        if str(path) != STDIN and path.is_dir():
            files = {file.relative_to(path).as_posix(): Source.at(file) for file in _walk(path)}
            return cls(str(path), files, is_folder=True)
        return cls.of(Source.at(path))

    @classmethod
    def of(cls, source: Source) -> "Bundle":
        members = source.members()
        if not members or "[Content_Types].xml" in members or "mimetype" in members:  # a workbook
            return cls(source.name, {"": source}, alone=True)
        return cls(source.name, members)

    def named(self, name: str) -> list[str]:
        """The paths of the least deep files called `name`, in any letter case."""
        paths = [path for path in self._visible() if path.name.lower() == name.lower()]
        depth = min((len(path.parts) for path in paths), default=0)
        return [str(path) for path in paths if len(path.parts) == depth]

    def beside(self, path: str, name: str) -> Source | None:
        """The file called `name` in the folder of `path`."""
        return self.files.get(str(PurePosixPath(path).with_name(name)))

    def contents(self) -> list[str]:
        """The paths of all files but the hidden ones and a README."""
        return [str(path) for path in self._visible() if not path.name.lower().startswith("readme")]

    def tables(self) -> list[str]:
        """The paths of the files that are named as tables, or of the only file."""
        paths = self.contents()
        return [
            it for it in paths if PurePosixPath(it).suffix.lower() in _TABLES or len(paths) == 1
        ]

    def main_table(self) -> str | None:
        """The path of the only table, or else of the only one that has "rating" in its name."""
        if self.alone:
            return ""
        tables = self.tables()
        rated = [path for path in tables if "rating" in path.lower()]
        choices = (found for found in (tables, self.named("ratings.csv"), rated) if len(found) == 1)
        return next((found[0] for found in choices), None)

    def table(self) -> Source:
        if (path := self.main_table()) is not None:
            return self.files[path]
        tables = self.tables()
        if not tables:
            raise RbmrecError(f"{self.name} holds no table that rbmrec reads. Name a CSV file.")
        raise RbmrecError(
            f"{self.name} holds several tables ({', '.join(tables[:5])}). "
            "Name the one to read, unpacking it first if need be."
        )

    def _visible(self) -> list[PurePosixPath]:
        paths = map(PurePosixPath, sorted(self.files))
        return [p for p in paths if not any(part.startswith((".", "__MACOSX")) for part in p.parts)]


def read_ids(bundle: Bundle, encoding: str = "utf-8") -> list[str] | None:
    """Return each line that is not blank, less any quotes that a spreadsheet put round it.

    None for what has no lines: a workbook, a Parquet or Feather file, or several files.
    """
    if len(bundle.files) > 1:
        return None
    source = bundle.table().unpacked()
    if source.start().startswith((b"PK\x03\x04", b"PAR1", b"ARROW1")):
        return None
    lines = map(normal_form, source.all_lines(encoding))
    ids = (
        normal_form(m[1].replace('""', '"')) if (m := _QUOTED.fullmatch(n)) else n for n in lines
    )
    return [item_id for item_id in ids if item_id]
