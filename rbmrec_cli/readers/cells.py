"""The body of a table, by role, and the account of its bad rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from rbmrec_cli.data.csr import Array, offsets
from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.data.texts import normal_form
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.values import as_text, encoded, equals, joined, shown

MAX_ID_CHARACTERS = 1000
MAX_IDS = 20_000_000


@dataclass
class Cells:
    """Columns by role. Bad rows are marked one check at a time, then `settle`d."""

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
        """The rows of one file after another. A role that a file lacks is empty there."""
        if len(files) == 1:
            return files[0]
        columns = {
            role: joined(
                [
                    it.columns[role] if role in it.columns else pa.repeat("", len(it.lines))
                    for it in files
                ]
            )
            for role in dict.fromkeys(role for file in files for role in file.columns)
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
        texts, codes = self.distinct(role)
        return [texts[code] for code in codes.tolist()]

    def text(self, role: str, row: int) -> str:
        """One cell."""
        return as_text(self.columns[role][row : row + 1])[0].as_py().strip()

    def distinct(self, role: str) -> tuple[list[str], Array]:
        """The different cells of a column in their normal form, and each row's index into them."""
        values, codes = encoded(self.columns[role])
        if len(values) > MAX_IDS:
            raise RbmrecError(f"There are more {role}s than the limit of {MAX_IDS:,}. Use fewer.")
        index: dict[str, int] = {}
        texts = map(normal_form, as_text(values).to_pylist())
        merged = [index.setdefault(text, len(index)) for text in texts]
        return list(index), np.array(merged, np.int32)[codes] if len(index) < len(merged) else codes

    def ids(self, role: str) -> tuple[list[str], Array]:
        """The same for a column of ids, which is freed. A row without a sound id is bad."""
        ids, codes = self.distinct(role)
        del self.columns[role]
        self.check_ids(role, ids, codes)
        return ids, codes

    def check_ids(self, role: str, ids: list[str], codes: Array) -> None:
        bad = np.array([bool(_id_fault(name)) for name in ids], bool)
        if bad.any():
            self.reject(
                bad[codes],
                f"no usable {role}",
                lambda row: f"the {role} {_id_fault(ids[codes[row]])}",
            )

    def fill_down(self, group: str, roles: Iterable[str]) -> None:
        """Fill the empty cells of `roles` from the first row of a run with one `group` value."""
        texts, codes = self.distinct(group)
        goes_on = (
            np.append(False, codes[1:] == codes[:-1]) & np.array(list(map(bool, texts)))[codes]
        )
        rows = np.arange(len(codes))
        firsts = np.maximum.accumulate(np.where(goes_on, 0, rows))
        for role in self.columns.keys() & roles:
            values, own = encoded(self.columns[role])
            own = np.where(equals(values, "")[own], own[firsts], own)
            self.columns[role] = pa.chunked_array([values.take(own)])
        del self.columns[group]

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
        """Stop at the first bad row, or `skip` them all. None is for commands that cannot skip.

        Skipping is advised only where it leaves most rows.
        """
        if not self.firsts:
            return
        file, line, why = min(self.firsts)
        place, total = f"{self.places[file]} {line}", self.bad.total()
        if not skip:
            others = f" ({total:,} rows are bad)" if total > 1 else ""
            may_skip = skip is not None and total <= int(np.count_nonzero(self.good))
            raise RbmrecError(
                f"{place}: {why}. Correct it{', or pass --skip-bad-rows' * may_skip}{others}."
            )
        report.dropped.update(self.bad)
        report.note(f"Skipped bad rows: {total:,}. The first is {place}: {why}.")

    def _file_of(self, row: int) -> int:
        return int(np.searchsorted(self.starts, row, "right")) - 1


def _id_fault(name: str) -> str | None:
    if not name:
        return "is missing"
    if len(name) > MAX_ID_CHARACTERS:
        return f"{shown(name)} is longer than the limit of {MAX_ID_CHARACTERS:,} characters"
    if "\0" in name:
        return f"{shown(name)} holds a NUL, as UTF-16 text does without --encoding"
    if "\n" in name:
        return f"{shown(name)} runs over several lines, perhaps from a stray quotation mark"
    return None
