"""Tensors that are copied from their file a block at a time, and verified as they come.

safetensors cannot do this part. A slice through its mapping kills the process if the file has been
written over and is shorter, and a slice through its `pread` reads the whole tensor.
"""

import math
import mmap
import os
import threading
import weakref
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rbmrec_cli.data.csr import Array
from rbmrec_cli.errors import DamagedFileError, RbmrecError

BLOCK_BYTES = 1 << 16


class Source:
    """A file that stays open while it is needed, and so outlasts a rename or a removal."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, threading.Lock()
        self._file = path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self._opened = os.fstat(self._file.fileno())
        self.size = self._opened.st_size

    def read(self, start: int, count: int) -> bytes:
        buffer = np.zeros(count, np.uint8)
        self.fill(buffer, start)
        return buffer.tobytes()

    def fill(self, array: Array, start: int) -> None:
        """What lies past the end of the file is left as it is, for a checksum to find."""
        rest = array.reshape(-1).view(np.uint8).data
        while rest and (count := self._read_into(rest, start)):
            rest, start = rest[count:], start + count

    def is_at(self, path: Path) -> bool:
        """Return whether `path` still names this file."""
        return os.path.samestat(self._opened, path.stat())

    def check_unchanged(self) -> None:
        now = os.fstat(self._file.fileno())
        if (now.st_size, now.st_mtime_ns) != (self.size, self._opened.st_mtime_ns):
            raise RbmrecError(
                f"{self.path} was written over while it was open. Load it again. To replace a file "
                "that is in use, copy the new one beside it and then rename that into place."
            )

    def _read_into(self, buffer: memoryview, start: int) -> int:
        if hasattr(os, "preadv"):  # forked processes share the file's position, so leave it alone
            return os.preadv(self._file.fileno(), [buffer], start)
        self._file.seek(start)
        return self._file.readinto(buffer)


class CheckedRows(NDArrayOperatorsMixin):
    """Stands in for an array. Indexing by row reads those rows, and any other use reads all."""

    def __init__(self, source: Source, start: int, like: Array, sums: Array, damage: str) -> None:
        """`like` has the tensor's shape and type, and `damage` is what to say if a block fails."""
        self.shape, self.dtype, self.nbytes = like.shape, like.dtype, like.nbytes
        self._source, self._start, self._sums, self._damage = source, start, sums, damage
        self._pending = np.ones(len(sums), bool)
        # A page of this takes no memory until it is written.
        self._memory = mmap.mmap(-1, like.nbytes or 1, access=mmap.ACCESS_COPY)
        self._buffer = np.ndarray(like.shape, like.dtype, self._memory)
        self._array = self._buffer.view()
        self._array.flags.writeable = False

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, key: Any) -> Array:
        if self._pending.any():
            rows = key[0] if isinstance(key, tuple) else key
            rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
            if (rows := np.atleast_1d(rows)).dtype.kind not in "iu":  # a mask, say
                return np.asarray(self)[key]
            wanted = rows % len(self) // _rows_per_block(self._array)
            self._load(wanted[self._pending[wanted]])
        return self._array[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = [np.asarray(it) if isinstance(it, CheckedRows) else it for it in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self._pending.any():
            with suppress(AttributeError, OSError):  # as NumPy asks for, where Linux has them
                self._memory.madvise(mmap.MADV_HUGEPAGE)
            self._load(np.flatnonzero(self._pending))
        return np.array(self._array, dtype, copy=copy)

    def mapped(self, content: Array) -> Array:
        """Return the tensor, verified, as a view of `content`, a mapping of its whole file."""
        array = np.ndarray(self.shape, self.dtype, content, self._start)
        if block_sums(array) != self._sums.tolist():
            raise DamagedFileError(self._damage)
        return array

    def _load(self, blocks: Array) -> None:
        rows = _rows_per_block(self._array)
        for block in sorted(set(blocks.tolist())):
            with self._source.lock:
                if not self._pending[block]:  # another thread came first
                    continue
                part = self._buffer[block * rows : (block + 1) * rows]
                self._source.fill(part, self._start + block * rows * part[:1].nbytes)
                if zlib.crc32(part.data) != self._sums[block]:
                    self._source.check_unchanged()
                    raise DamagedFileError(self._damage)
                self._pending[block] = False


def block_count(array: Array) -> int:
    return -(-len(array) // _rows_per_block(array))


def block_sums(array: Array) -> list[int]:
    rows = _rows_per_block(array)
    return [zlib.crc32(array[start : start + rows].data) for start in range(0, len(array), rows)]


def _rows_per_block(array: Array) -> int:
    return max(1, BLOCK_BYTES // max(1, array.itemsize * math.prod(array.shape[1:])))
