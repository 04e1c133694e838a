"""The container of every stored file: safetensors, with a version and checksums by block."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.errors import DamagedFileError, RbmrecError
from rbmrec_cli.files import atomic_write
from rbmrec_cli.store.checked_rows import CheckedRows, Source, block_count, block_sums

FORMAT_VERSION = 3
_LENGTH_BYTES = 8  # the header's length comes first
_MAX_HEADER_BYTES = 1 << 24
_LAZY_FILE_BYTES, _LAZY_TENSOR_BYTES = 1 << 27, 1 << 22  # smaller ones are verified whole
_DTYPES = {"F64": "<f8", "F32": "<f4", "I64": "<i8", "I32": "<i4", "U32": "<u4", "U8": "u1"}
_REMEDIES = {
    "model": "train it again",
    "dataset": "prepare it again",
    "run": "start the run again",
    "update": "run the update again",
    "index": "delete it",
}


def write_file(path: Path, kind: str, header: dict[str, Any], tensors: Mapping[str, Array]) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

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
    """An open file. Opening reads and verifies its header alone."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path, self.kind = path, kind
        # Opened once, so that the tensors are this header's even if the file is replaced.
        self._source = source = Source(path)
        self.size = source.size
        with self._parsing(f"is damaged, or is not an rbmrec {kind}"):
            length = int.from_bytes(source.read(0, _LENGTH_BYTES), "little")
            self._table = json.loads(
                source.read(_LENGTH_BYTES, min(length, self.size, _MAX_HEADER_BYTES))
            )
            self._entry = json.loads(self._table.pop("__metadata__")["rbmrec"])
            self._check_entry()
            self._start = _LENGTH_BYTES + length
            end = max(tensor["data_offsets"][1] for tensor in self._table.values())
        if self.size != self._start + end:
            raise self.damaged("is damaged: it is not the length that was written")
        self.header: dict[str, Any] = self._entry["header"]

    def tensors(self, *, lazy: bool = False) -> dict[str, Array]:
        """Every tensor, read and verified. With `lazy`, large ones are read as rows are wanted."""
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
            start, like = self._located("checksums")
            sums = np.frombuffer(self._source.read(start, like.nbytes), like.dtype)
            located = {name: self._located(name) for name in self._entry["tensors"]}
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

    def _located(self, name: str) -> tuple[int, Array]:
        """Where a tensor starts, and an array of its shape and type that takes no memory."""
        tensor = self._table[name]
        start, stop = tensor["data_offsets"]
        like = np.broadcast_to(np.zeros((), _DTYPES[tensor["dtype"]]), tensor["shape"])
        if start < 0 or like.nbytes != stop - start:
            raise ValueError("the shape differs from the length")
        return self._start + start, like

    @contextmanager
    def _parsing(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            self._source.check_unchanged()
            raise self.damaged(what) from error


def _describe(array: Array) -> list[Any]:
    return [array.dtype.name, *array.shape]


def _entry_sum(entry: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(entry).encode())
