"""A file's header and body, and the account of every row that is left out."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbmrec_cli.data.build import Log
from rbmrec_cli.data.ratings import Array
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.formats import Workbook, open_grid
from rbmrec_cli.readers.grid import Block, Row
from rbmrec_cli.readers.sources import Source
from rbmrec_cli.readers.text import tidy

MAX_ROWS = 200_000_000
_ROWS_ABOVE_HEADER = 30
_FIGURES = re.compile(r"[-+]?[\d.,:/ -]*\d")
_TOTAL = re.compile(r"((grand |sub)?totals?|(?P<name>sum|summe|gesamt|average|mean))\W*", re.I)


def key(name: str) -> str:
    """A column's name without case, spaces, punctuation or a remark in brackets."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=.)[(\[].*|[\W_]", "", plain)


def shown(text: str, limit: int = 40) -> str:
    """A cell for a message."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


@dataclass
class Cells:
    """The body of a table, by role. Bad rows are marked one check at a time, then `settle`d."""

    place: str  # "ratings.csv, line"
    columns: dict[str, pa.ChunkedArray]
    lines: Array
    good: Array
    bad: Counter[str] = field(default_factory=Counter)
    firsts: list[tuple[int, str]] = field(default_factory=list)

    def texts(self, role: str) -> list[str]:
        """Each row's cell, or empty strings for a role that the table lacks."""
        if role not in self.columns:
            return [""] * len(self.lines)
        return [tidy(text) for text in self.columns[role].to_pylist()]

    def distinct(self, role: str) -> tuple[pa.Array, Array]:
        """The different cells of a column, and each row's index into them. Frees the column."""
        chunks = self.columns.pop(role).dictionary_encode().unify_dictionaries().chunks
        if not chunks:
            return pa.array([], pa.string()), np.zeros(0, np.int32)
        return chunks[-1].dictionary, np.concatenate([c.indices.to_numpy() for c in chunks])

    def reject(self, rows: Array, reason: str, explain: Callable[[int], str]) -> None:
        """Mark the `rows` of a mask as bad. `explain` says what is wrong with one of them."""
        rows = rows & self.good
        if rows.any():
            self.bad[reason] += int(np.count_nonzero(rows))
            self.firsts.append((int(self.lines[rows.argmax()]), explain(int(rows.argmax()))))
            self.good &= ~rows

    def settle(self, log: Log, skip: bool | None = None) -> None:
        """Stop at the first bad row, or `skip` them all. None is for commands that cannot skip."""
        if not self.firsts:
            return
        line, why = min(self.firsts)
        total = self.bad.total()
        if not skip:
            others = f" ({total:,} rows are bad)" if total > 1 else ""
            step = "Correct it" + ("" if skip is None else ", or pass --skip-bad-rows")
            raise RbmrecError(f"{self.place} {line}: {why}. {step}{others}.")
        log.dropped.update(self.bad)
        log.note(f"Skipped bad rows: {total:,}. The first is {self.place} {line}: {why}.")


class Table:
    """Finds the header, if there is one, with the help of the column names that `is_name` knows."""

    def __init__(
        self,
        source: Source,
        is_name: Callable[[str], bool],
        log: Log,
        encoding: str = "utf-8",
        sep: str | None = None,
    ) -> None:
        self.name, self._log = source.name, log
        self._grid = grid = open_grid(source, encoding, sep, is_name)
        if not grid.head:
            raise RbmrecError(f"{self.name} is empty. Export or download it again.")
        start, headed = (0, True) if grid.keyed else _top(grid.head, is_name)
        top = grid.head[start]
        self.header = [tidy(cell) for cell in top.cells] if headed else None
        self.sample = grid.head[start + headed :]
        self.width = len(top.cells) if headed else _usual([len(row.cells) for row in self.sample])
        self._after = top.line - (not headed)
        if headed and not grid.keyed:  # a quoted name may hold a line break
            self._after += "".join(top.cells).count("\n") * (grid.unit == "line")
        if not self.sample:
            raise RbmrecError(f"{self.name} has a header and no rows. Export it again.")
        if isinstance(grid, Workbook) and grid.others:
            log.note(f"Read the sheet {grid.title!r} of {self.name}, and not {grid.others}.")
        if start:
            self._skip_heading(grid.head[:start], top)

    def _skip_heading(self, above: list[Row], top: Row) -> None:
        unit = self._grid.unit
        if self.header and all(_shape(row) == _shape(self.sample[0]) for row in above):
            raise RbmrecError(
                f"{self.name}: {unit} {top.line} looks like a header, but {unit} {above[0].line} "
                "above it looks like data. Start the file with a header."
            )
        self._log.dropped["rows above the table"] += len(above)
        self._log.note(f"Skipped the heading above {unit} {top.line} of {self.name}.")

    def column(self, at: int) -> list[str]:
        """The cells of a column that are not empty, among the first rows."""
        return [cell for row in self.sample if (cell := row.cell(at))]

    def label(self, at: int) -> str:
        return shown(self.header[at]) if self.header and self.header[at] else f"column {at + 1}"

    def announce(self, roles: Mapping[str, int]) -> None:
        """Tell the user which column is taken for what."""
        taken = ", ".join(f"{role} = {self.label(at)}" for role, at in roles.items())
        others = [at for at in range(self.width) if at not in roles.values() and self.column(at)]
        self._log.note(
            f"Reading {self.name}{'' if self.header else ' (no header)'}: {taken}."
            + (f" Not used: {', '.join(map(self.label, others[:12]))}." if others else "")
        )

    def unclear(self, problem: str, step: str) -> RbmrecError:
        """An error that shows the first rows."""
        rows = [*([self.header] if self.header else []), *(row.cells for row in self.sample[:3])]
        preview = "\n".join("  " + " | ".join(cell[:30] for cell in row[:12]) for row in rows)
        return RbmrecError(f"{self.name}: {problem}. {step} It begins:\n{preview}")

    def read(self, roles: Mapping[str, int], repeating: Collection[str] = ()) -> Cells:
        """The columns of `roles`, less empty rows, repeats of the header and a row of totals.

        The cells of the `repeating` roles are packed as they come, for `Cells.distinct`.
        """
        wanted = sorted({0, *roles.values()})  # the first may say "Total"
        packed = {at for role, at in roles.items() if role in repeating}
        blocks: list[Block] = []
        count = 0
        for block in _ahead(self._grid.blocks(wanted, self.width, self._after)):
            block = self._without_filler(block, wanted)
            block.columns = [
                column.dictionary_encode() if at in packed else column
                for at, column in zip(wanted, block.columns, strict=True)
            ]
            blocks.append(block)
            if (count := count + len(block.lines)) > MAX_ROWS:
                raise RbmrecError(f"{self.name} is over the limit of {MAX_ROWS:,} rows. Cut it.")
        columns = [pa.chunked_array(c) for c in zip(*(b.columns for b in blocks), strict=True)]
        lines = np.concatenate([block.lines for block in blocks])
        place = f"{self.name}, {self._grid.unit}"
        if _ends_in_total(columns):
            self._log.dropped["a row of totals"] += 1
            self._log.note(f"Skipped {place} {lines[-1]}: a row of totals.")
            columns, lines = [column[:-1] for column in columns], lines[:-1]
        by_role = {role: columns[wanted.index(at)] for role, at in roles.items()}
        cells = Cells(place, by_role, lines, np.ones(len(lines), bool))
        if overlong := [row for block in blocks for row in block.overlong]:
            why = (
                f"{len(overlong[0].cells)} cells in a table of {self.width} columns; "
                "a cell that holds the separator needs quotation marks"
            )
            cells.bad["rows with too many cells"] = len(overlong)
            cells.firsts.append((overlong[0].line, why))
        return cells

    def _without_filler(self, block: Block, wanted: list[int]) -> Block:
        fillers = {"empty rows": [""] * len(wanted)}
        if self.header and not self._grid.keyed:
            fillers["repeats of the header"] = [self.header[at] for at in wanted]
        first = pc.utf8_trim(block.columns[0], " \t\xa0\ufeff")
        keep = np.ones(len(block.lines), bool)
        for reason, texts in fillers.items():
            same = pc.equal(first, texts[0]).to_numpy(zero_copy_only=False) & keep
            for column, text in zip(block.columns[1:], texts[1:], strict=True):
                if same.any():
                    same &= pc.equal(pc.utf8_trim_whitespace(column), text).to_numpy(False)
            if same.any():
                self._log.dropped[reason] += int(same.sum())
                keep &= ~same
        if keep.all():
            return block
        return Block([c.filter(keep) for c in block.columns], block.lines[keep], block.overlong)


def _ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Parse the next block on another thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while block := coming.result():
            coming = pool.submit(next, blocks, None)
            yield block


def _usual(widths: list[int]) -> int:
    """The commonest width; of equals, the greatest."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width))


def _shape(row: Row) -> list[bool]:
    """Which of the cells that are filled have a digit."""
    return [bool(re.search(r"\d", cell)) for cell in row.filled]


def _top(head: list[Row], is_name: Callable[[str], bool]) -> tuple[int, bool]:
    """Where in `head` the table starts, and whether it does so with a header.

    A header has names that are known, and hardly a number; or lacks the digits of the cells below.
    """

    def wordy(row: Row) -> bool:
        return not any(map(_FIGURES.fullmatch, row.filled))

    def names(row: Row) -> int:
        known = sum(map(is_name, set(row.filled)))
        return known if known > 2 or wordy(row) else 0

    best = max(head[:_ROWS_ABOVE_HEADER], key=names)
    if names(best) > 1:
        return head.index(best), True
    least = min(2, _usual([len(row.filled) for row in head]))
    start = next(at for at, row in enumerate(head) if len(row.filled) >= least)
    top, below = head[start], head[start + 1 :]

    def stands_out(at: int) -> bool:
        digits = [bool(re.search(r"\d", row.cell(at))) for row in (top, *below)]
        return bool(top.cell(at)) and not digits[0] and sum(digits) > 0.9 * len(below)

    odd = least > 1 and wordy(top) and any(map(stands_out, range(len(top.cells))))
    return start, odd or names(top) > 0


def _ends_in_total(columns: list[pa.ChunkedArray]) -> bool:
    """Whether the last row starts with a word like Total, which no other row has there.

    A word that could be someone's name, like Sum, counts only in a row with a gap.
    """
    if len(columns[0]) < 2:
        return False
    filled = [column for column in columns if column[-1].as_py().strip()] or columns
    label = filled[0][-1].as_py()
    word = _TOTAL.fullmatch(label.strip())
    if not word or (word["name"] and len(filled) == len(columns)):
        return False
    return pc.sum(pc.equal(filled[0], label)).as_py() == 1
