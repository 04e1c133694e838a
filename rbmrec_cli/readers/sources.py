"""Where bytes come from: files, pipes, compressed files and the members of archives."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from rbmrec_cli.errors import RbmrecError

STDIN = "-"
MAX_UNPACKED_BYTES = 4_000_000_000  # ML-32M unpacks to about a quarter of this
_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)
_TABLES = {".csv", ".tsv", ".txt", ".dat", ".data", ".json", ".jsonl", ".parquet", ".xlsx", ".gz"}
_TABLES |= {".xz", ".bz2", ".ndjson", ".inter"}


@dataclass(frozen=True)
class Source:
    """Bytes that can be read from their start any number of times."""

    name: str  # for messages
    opener: Callable[[], AbstractContextManager[IO[bytes]]]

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
        return cls(str(path), lambda: path.open("rb"))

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

    def start(self) -> bytes:
        """Enough of the first bytes to tell the format by."""
        with self.open() as file:
            return file.read(512)

    def unpacked(self) -> "Source":
        """The contents of a compressed file; any other as it is."""
        start = self.start()
        for magic, unpack in _COMPRESSIONS.items():
            if start.startswith(magic):
                return Source(self.name, partial(self._unpacking, unpack))
        return self

    def members(self) -> dict[str, "Source"]:
        """The files in a zip archive, by their paths. Empty for anything else."""
        if not self.start().startswith(b"PK\x03\x04"):
            return {}
        with self.open() as file, zipfile.ZipFile(file) as archive:
            infos = [info for info in archive.infolist() if not info.is_dir()]
        _check_size(self.name, sum(info.file_size for info in infos))
        return {
            info.filename: Source(f"{info.filename} in {self.name}", partial(self._member, info))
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
