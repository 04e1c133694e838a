"""The body of a table, by role, and the account of its bad rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from rbmrec_cli.data.csr import Array, offsets
from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.data.texts import normal_form
from rbmrec_cli.errors import RbmrecError


@dataclass
class Cells:
    """Bad rows are marked one check at a time, then `settle`d."""

    places: list[str]  # for each file, such as "ratings.csv, line"
    starts: Array  # each file's first row
    columns: dict[str, pa.ChunkedArray]
    lines: Array
    good: Array
    bad: Counter[str] = field(default_factory=Counter)
    firsts: list[tuple[int, int, str]] = field(default_factory=list)  # file, line and fault

    @classmethod
    def of(cls, place: str, columns: dict[str, pa.ChunkedArray], lines: Array) -> "Cells":
        return cls([place], np.zeros(1, np.int64), columns, lines, np.ones(len(lines), bool))

    @classmethod
    def joined(cls, files: Sequence["Cells"]) -> "Cells":
        """The rows of one file after another, in the roles that all have."""
        if len(files) == 1:
            return files[0]
        columns = {
            role: pa.chunked_array([part for file in files for part in file.columns[role].chunks])
            for role in files[0].columns
            if all(role in file.columns for file in files)
        }
        return cls(
            [file.places[0] for file in files],
            offsets(np.array([len(file.lines) for file in files]))[:-1],
            columns,
            np.concatenate([file.lines for file in files]),
            np.concatenate([file.good for file in files]),
            sum((file.bad for file in files), Counter()),
            [(at, line, why) for at, file in enumerate(files) for _, line, why in file.firsts],
        )

    def texts(self, role: str) -> list[str]:
        """Each row's cell, or empty strings for a role that the table lacks."""
        if role not in self.columns:
            return [""] * len(self.lines)
        return [normal_form(text) for text in self.columns[role].to_pylist()]

    def distinct(self, role: str) -> tuple[pa.Array, Array]:
        """The different cells of a column, and each row's index into them. Frees the column."""
        chunks = self.columns.pop(role).dictionary_encode().unify_dictionaries().chunks
        if not chunks:
            return pa.array([], pa.string()), np.zeros(0, np.int32)
        return chunks[-1].dictionary, np.concatenate([c.indices.to_numpy() for c in chunks])

    def files(self) -> Array | None:
        """The index of each row's file, if there are several."""
        sizes = np.diff(self.starts, append=len(self.lines))
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes) if len(sizes) > 1 else None

    def place(self, row: int) -> str:
        """Such as "ratings.csv, line 7"."""
        return f"{self.places[self._file_of(row)]} {self.lines[row]}"

    def reject(self, rows: Array, reason: str, explain: Callable[[int], str]) -> None:
        """Mark the `rows` of a mask as bad. `explain` says what is wrong with one of them."""
        rows = rows & self.good
        if rows.any():
            first = int(rows.argmax())
            self.bad[reason] += int(np.count_nonzero(rows))
            self.firsts.append((self._file_of(first), int(self.lines[first]), explain(first)))
            self.good &= ~rows

    def drop(self, rows: Array, reason: str, report: ReadReport) -> None:
        """Leave out the `rows` of a mask, which are sound but no choice."""
        report.drop(reason, np.count_nonzero(rows & self.good))
        self.good &= ~rows

    def settle(self, report: ReadReport, skip: bool | None = None) -> None:
        """Stop at the first bad row, or `skip` them all. None is for commands that cannot skip."""
        if not self.firsts:
            return
        file, line, why = min(self.firsts)
        place, total = f"{self.places[file]} {line}", self.bad.total()
        if not skip:
            others = f" ({total:,} rows are bad)" if total > 1 else ""
            step = "Correct it" + ("" if skip is None else ", or pass --skip-bad-rows")
            raise RbmrecError(f"{place}: {why}. {step}{others}.")
        report.dropped.update(self.bad)
        report.note(f"Skipped bad rows: {total:,}. The first is {place}: {why}.")

    def _file_of(self, row: int) -> int:
        return int(np.searchsorted(self.starts, row, "right")) - 1
