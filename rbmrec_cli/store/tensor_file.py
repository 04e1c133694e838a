"""The container of every stored file: safetensors, with a version and checksums by block."""

import json
import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.errors import DamagedFileError, RbmrecError
from rbmrec_cli.files import atomic_write

FORMAT_VERSION = 2
BLOCK_BYTES = 1 << 16
_MAX_HEADER_BYTES = 1 << 24
_LAZY_FILE_BYTES, _LAZY_TENSOR_BYTES = 1 << 27, 1 << 22  # smaller ones are verified whole
_DTYPES = {"F64": "<f8", "F32": "<f4", "I64": "<i8", "I32": "<i4", "U32": "<u4", "U8": "u1"}
_REMEDIES = {"model": "train it again", "dataset": "prepare it again", "run": "start the run again"}


def write_file(path: Path, kind: str, header: dict[str, Any], tensors: Mapping[str, Array]) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    # safetensors would write a strided array wrongly, without a word.
    arrays = {name: np.ascontiguousarray(tensors[name]) for name in sorted(tensors)}
    sums = [
        _block_sum(array, block) for array in arrays.values() for block in range(_blocks(array))
    ]
    checksums = np.array(sums, np.uint32)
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
        with path.open("rb") as file, self._parsing(f"is damaged, or is not an rbmrec {kind}"):
            length = int.from_bytes(file.read(8), "little")
            self._table = json.loads(file.read(min(length, _MAX_HEADER_BYTES)))
            self._entry = json.loads(self._table.pop("__metadata__")["rbmrec"])
            self._check_entry()
            # Mapped now, so that the tensors are this header's even if the file is replaced.
            self._bytes = np.asarray(np.memmap(file, np.uint8, "r"))
            self._start = 8 + length
            end = max(tensor["data_offsets"][1] for tensor in self._table.values())
        self.size = len(self._bytes)
        if self.size != self._start + end:
            raise self.damaged("is damaged: it is not the length that was written")
        self.header: dict[str, Any] = self._entry["header"]

    def tensors(self, *, lazy: bool = False) -> dict[str, Array]:
        """Every tensor, mapped and verified. With `lazy`, large ones verify rows when read."""
        lazy = lazy and self.size > _LAZY_FILE_BYTES
        tensors = {}
        for name, checked in self._checked.items():
            defer = lazy and checked.array.nbytes > _LAZY_TENSOR_BYTES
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
    def _checked(self) -> dict[str, "CheckedRows"]:
        with self._parsing("is damaged: its table of tensors fails its check"):
            sums = self._mapped("checksums")
            arrays = {name: self._mapped(name) for name in self._entry["tensors"]}
            found = (
                {name: _describe(array) for name, array in arrays.items()},
                zlib.crc32(sums.data),
            )
            if found != (self._entry["tensors"], self._entry["checksums_crc"]):
                raise ValueError("the table differs from the header")
        pieces = np.split(sums, np.cumsum([_blocks(array) for array in arrays.values()]))
        return {
            name: CheckedRows(array, piece, self.damaged(f"is damaged: {name} fails its checksum"))
            for (name, array), piece in zip(arrays.items(), pieces, strict=False)
        }

    def _mapped(self, name: str) -> Array:
        tensor = self._table[name]
        start, stop = (self._start + offset for offset in tensor["data_offsets"])
        return self._bytes[start:stop].view(_DTYPES[tensor["dtype"]]).reshape(tensor["shape"])

    @contextmanager
    def _parsing(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self.damaged(what) from error


class CheckedRows:
    """Stands in for an array that is only indexed by row or taken whole, verifying as it goes."""

    def __init__(self, array: Array, sums: Array, error: DamagedFileError) -> None:
        self.array, self.shape = array, array.shape
        self._sums, self._error = sums, error
        self._pending = np.ones(len(sums), bool)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: int | slice | Array) -> Array:
        if self._pending.any():
            indices = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
            blocks = np.atleast_1d(indices) % len(self) // _rows_per_block(self.array)
            self._verify(blocks[self._pending[blocks]])
        return self.array[rows]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        self._verify(np.flatnonzero(self._pending))
        return np.array(self.array, dtype, copy=copy)

    def _verify(self, blocks: Array) -> None:
        for block in set(blocks.tolist()):
            if _block_sum(self.array, block) != self._sums[block]:
                raise self._error
            self._pending[block] = False


def _rows_per_block(array: Array) -> int:
    return max(1, BLOCK_BYTES // max(1, array.itemsize * math.prod(array.shape[1:])))


def _blocks(array: Array) -> int:
    return -(-len(array) // _rows_per_block(array))


def _block_sum(array: Array, block: int) -> int:
    rows = _rows_per_block(array)
    return zlib.crc32(array[block * rows : (block + 1) * rows].data)


def _describe(array: Array) -> list[Any]:
    return [array.dtype.name, *array.shape]


def _entry_sum(entry: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(entry).encode())
