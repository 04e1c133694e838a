"""The container of every stored file: safetensors, with a version and checksums by block."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rbmrec_cli.data.csr import Array
from rbmrec_cli.errors import DamagedFileError, RbmrecError
from rbmrec_cli.files import atomic_write
from rbmrec_cli.store.checked_rows import CheckedRows, Source, block_count, block_sums

FORMAT_VERSION = 3
_LAZY_FILE_BYTES, _LAZY_TENSOR_BYTES = 1 << 27, 1 << 22  # smaller ones are verified whole
_DTYPES = {"F64": "<f8", "F32": "<f4", "I64": "<i8", "I32": "<i4", "U32": "<u4", "U8": "u1"}
_REMEDIES = {
    "model": "train it again",
    "dataset": "prepare it again",
    "run": "start the run again",
    "update": "run the update again",
    "index": "delete it",
    "scores": "delete it",
}


def write_file(path: Path, kind: str, header: dict[str, Any], tensors: Mapping[str, Array]) -> None:
    """Write a JSON `header` and some tensors, or none, atomically."""
    # safetensors would write a strided array wrongly, without a word.
    arrays = {name: np.ascontiguousarray(tensors[name]) for name in sorted(tensors)}
    checksums = np.array([it for array in arrays.values() for it in block_sums(array)], np.uint32)
    entry = {
        "format": FORMAT_VERSION,
        "kind": kind,
        "header": header,
        "tensors": {name: _describe(array) for name, array in arrays.items()},
        "checksums_crc": zlib.crc32(checksums.data),
    }
    metadata = {"rbmrec": json.dumps({**entry, "crc": _entry_sum(entry)}, allow_nan=False)}
    with atomic_write(path) as scratch:
        try:
            save_file({**arrays, "checksums": checksums}, scratch, metadata)
        except SafetensorError as error:
            raise OSError(str(error)) from error


class TensorFile:
    """An open file. Opening reads and verifies its header alone.

    Args:
        path: The file.
        kind: What it must hold: a model, a dataset, a run, an update or an index.
        mapped: Whether `tensors` maps the file, so that processes share one copy in memory. Only
            for a file that nothing will write to, since a mapping would show that at once.
    """

    def __init__(self, path: Path, kind: str, *, mapped: bool = False) -> None:
        self.path, self.kind, self._mapped = path, kind, mapped
        with self._parsing(f"is damaged or cut short, or is not an rbmrec {kind}"):
            while True:  # until the header is that of the file that stays open
                self._source = Source(path)
                metadata, self._places = _read_header(path, self._source.size)
                if self._source.is_at(path):
                    break
            self._entry = json.loads(metadata["rbmrec"])
            self._check_entry()
        self.size = self._source.size
        self.header: dict[str, Any] = self._entry["header"]

    def tensors(self, *, lazy: bool = False) -> dict[str, Array]:
        """Return every tensor, verified. With `lazy`, large ones are read as rows are needed."""
        if self._mapped:
            content = np.memmap(self.path, np.uint8, "r")
            return {name: it.mapped(content) for name, it in self._checked.items()}
        lazy = lazy and self.size > _LAZY_FILE_BYTES
        tensors = {}
        for name, checked in self._checked.items():
            defer = lazy and checked.nbytes > _LAZY_TENSOR_BYTES
            tensors[name] = cast(Array, checked) if defer else np.asarray(checked)
        return tensors

    def damaged(self, what: str) -> DamagedFileError:
        return DamagedFileError(f"{self.path} {what}. Restore a copy, or {_REMEDIES[self.kind]}.")

    def _check_entry(self) -> None:
        if self._entry["format"] > FORMAT_VERSION:
            raise RbmrecError(
                f"{self.path} has format version {self._entry['format']}, newer than this "
                f"rbmrec's {FORMAT_VERSION}. Upgrade rbmrec to open it."
            )
        if self._entry.pop("crc") != _entry_sum(self._entry):
            raise self.damaged("is damaged: its header fails its checksum")
        if self._entry["kind"] != self.kind:
            raise RbmrecError(f"{self.path} is a {self._entry['kind']} file. Name a {self.kind}.")

    @cached_property
    def _checked(self) -> dict[str, CheckedRows]:
        with self._parsing("is damaged: its table of tensors fails its check"):
            start, like = self._places["checksums"]
            sums = np.frombuffer(self._source.read(start, like.nbytes), like.dtype)
            located = {name: self._places[name] for name in self._entry["tensors"]}
            found = (
                {name: _describe(like) for name, (_, like) in located.items()},
                zlib.crc32(sums.data),
            )
            if found != (self._entry["tensors"], self._entry["checksums_crc"]):
                raise ValueError("the table differs from the header")
        checked = {}
        for name, (start, like) in located.items():
            own, sums = np.split(sums, [block_count(like)])
            damage = str(self.damaged(f"is damaged: {name} fails its checksum"))
            checked[name] = CheckedRows(self._source, start, like, own, damage)
        return checked

    @contextmanager
    def _parsing(self, what: str) -> Iterator[None]:
        try:
            yield
        except (SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
            self._source.check_unchanged()
            raise self.damaged(what) from error


def _read_header(path: Path, size: int) -> tuple[dict[str, str], dict[str, tuple[int, Array]]]:
    """The metadata, and each tensor's start with an empty array of its shape and type.

    safetensors checks that the tensors fill the end of the file, with no gap.
    """
    places, start = {}, size
    with safe_open(path, "numpy", backend="pread") as file:
        for name in reversed(file.offset_keys()):
            tensor = file.get_slice(name)
            like = np.broadcast_to(np.zeros((), _DTYPES[tensor.get_dtype()]), tensor.get_shape())
            start -= like.nbytes
            places[name] = start, like
        return file.metadata(), places


def _describe(array: Array) -> list[Any]:
    return [array.dtype.name, *array.shape]


def _entry_sum(entry: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(entry).encode())
