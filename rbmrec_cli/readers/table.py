"""A file's header and body, and the account of every row that is left out."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.cells import Cells
from rbmrec_cli.readers.delimited import Delimited
from rbmrec_cli.readers.formats import Frame, Tabular, Workbook, open_grid
from rbmrec_cli.readers.grid import Block, Row
from rbmrec_cli.readers.header import aligned, only_numbers_columns, top_of, usual
from rbmrec_cli.readers.names import key

MAX_ROWS = 200_000_000
_COLUMNS_SHOWN = 100
_BATCH = 8  # blocks that share a dictionary of their cells
_TOTAL = re.compile(r"((grand |sub)?totals?|(?P<name>sum|summe|gesamt|average|mean))\W*", re.I)


class NoRowsError(RbmrecError):
    """A table is empty, or has only a header."""

    def __init__(self, name: str, *, has_header: bool) -> None:
        state = "has a header and no rows" if has_header else "is empty"
        super().__init__(f"{name} {state}. Export or download it again.")
        self.has_header = has_header


def shown(text: str, limit: int = 40) -> str:
    """A cell for a message."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def check_rows(name: str, count: int) -> None:
    if count > MAX_ROWS:
        raise RbmrecError(f"{name} is over the limit of {MAX_ROWS:,} rows. Cut it.")


class Table:
    """Finds the header, if there is one, with the help of the column names that `is_name` knows."""

    def __init__(
        self,
        source: Tabular,
        is_name: Callable[[str], bool],
        report: ReadReport,
        encoding: str = "utf-8",
        sep: str | None = None,
        layout: str | None = None,
    ) -> None:
        """In the wide `layout`, the first row is a header whatever it holds."""
        headed, ragged = layout == "wide", layout == "lists"
        self.name, self._report = source.name, report
        self._grid = grid = open_grid(source, encoding, sep, is_name)
        self.head, self.place = grid.head, f"{source.name}, {grid.unit}"
        if not grid.head:
            raise NoRowsError(self.name, has_header=False)
        start, named = (0, True) if grid.keyed else top_of(grid.head, is_name, ragged=ragged)
        top, below = grid.head[start], grid.head[start + 1 :]
        numbered = not headed and only_numbers_columns(top, below)
        has_top = headed or named or numbered
        self.sample = below if has_top else [top, *below]
        if not self.sample:
            raise NoRowsError(self.name, has_header=True)
        commas = isinstance(grid, Delimited) and grid.sep == ","
        names = aligned(top, below, commas=commas) if has_top else []
        self.header = names if names and not numbered else None
        self.keys = [key(name) for name in self.header or []]
        self.row_names = int(numbered and not names[0])  # 1 if an unnamed column numbers the rows
        self.width = len(names) or usual([len(row.cells) for row in self.sample])
        self._after = top.line - (not has_top)
        if has_top and not grid.keyed:  # a quoted name may hold a line break
            self._after += "".join(top.cells).count("\n") * (grid.unit == "line")
        if isinstance(grid, Workbook) and grid.others:
            report.note(f"Read the sheet {grid.title!r} of {self.name}, and not {grid.others}.")
        if numbered and not grid.keyed:
            report.note(f"Skipped {self.place} {top.line}, which only numbers the columns.")
        if not (has_top or start) and top.cells == ["0", "1", "2"]:
            report.note(f"Took {self.place} {top.line} for a rating. If it is a header, delete it.")
        if start:
            self._skip_heading(grid.head[:start], top)

    def _skip_heading(self, above: list[Row], top: Row) -> None:
        unit = self._grid.unit
        if self.header and all(_shape(row) == _shape(self.sample[0]) for row in above):
            raise RbmrecError(
                f"{self.name}: {unit} {top.line} looks like a header, but {unit} {above[0].line} "
                "above it looks like data. Start the file with a header."
            )
        self._report.dropped["rows above the table"] += len(above)
        self._report.note(f"Skipped the heading above {unit} {top.line} of {self.name}.")

    def column(self, at: int) -> list[str]:
        """The cells of a column that are not empty, among the first rows."""
        return [cell for row in self.sample if (cell := row.cell(at))]

    def label(self, at: int) -> str:
        return shown(self.header[at]) if self.header and self.header[at] else f"column {at + 1}"

    def announce(self, roles: Mapping[str, int], groups: Mapping[str, Iterable[int]] = {}) -> None:
        """Tell the user which column is taken for what. `groups` describe several at once."""
        taken = ", ".join([*(f"{role} = {self.label(at)}" for role, at in roles.items()), *groups])
        used = set(roles.values()).union(*groups.values())
        others = [at for at in range(self.width) if at not in used and self.column(at)]
        self._report.note(
            f"Reading {self.name}{'' if self.header else ' (no header)'}: {taken}."
            + (f" Not used: {', '.join(map(self.label, others[:12]))}." if others else "")
        )

    def unclear(self, problem: str, step: str) -> RbmrecError:
        """An error that shows the first rows."""
        rows = [*([self.header] if self.header else []), *(row.cells for row in self.sample[:3])]
        preview = "\n".join(
            "  " + " | ".join(cell[:30] for cell in row[:_COLUMNS_SHOWN]) for row in rows
        )
        return RbmrecError(f"{self.name}: {problem}. {step} It begins:\n{preview}")

    def read(self, roles: Mapping[str, int], repeating: Collection[str] = ()) -> Cells:
        """The columns of `roles`, less empty rows, repeats of the header and a row of totals.

        The cells of the `repeating` roles are packed as they come, for `Cells.distinct`.
        """
        wanted = sorted({0, *roles.values()})  # the first may say "Total"
        packed = {wanted.index(at) for role, at in roles.items() if role in repeating}

        def pack(batch: list[Block]) -> Block:
            return Block.joined([self._without_filler(it, wanted) for it in batch], packed)

        parsed = self._grid.blocks(wanted, self.width, self._after)
        batches, count = [], 0
        with ThreadPoolExecutor(1) as pool:  # packs one batch while the next is parsed
            while batch := list(islice(parsed, _BATCH)):
                check_rows(self.name, count := count + sum(len(it.lines) for it in batch))
                batches.append(pool.submit(pack, batch))
        blocks = [future.result() for future in batches]
        columns = [pa.chunked_array(c) for c in zip(*(b.columns for b in blocks), strict=True)]
        lines = np.concatenate([block.lines for block in blocks])
        if not isinstance(self._grid, Frame) and _ends_in_total(columns):
            self._skip_totals(lines[-1])
            columns, lines = [column[:-1] for column in columns], lines[:-1]
        by_role = {role: columns[wanted.index(at)] for role, at in roles.items()}
        cells = Cells.of(self.place, by_role, lines)
        if overlong := [row for block in blocks for row in block.overlong]:
            why = (
                f"{len(overlong[0].cells)} cells in a table of {self.width} columns; "
                "a cell that holds the separator needs quotation marks"
            )
            cells.bad["rows with too many cells"] = len(overlong)
            cells.firsts.append((0, overlong[0].line, why))
        return cells

    def rows(self) -> Iterator[Row]:
        """Whole rows of any length, less those that `read` leaves out. It is slower."""
        last = None
        for row in self._grid.rows(self._after):
            if not row.filled:
                self._report.drop("empty rows", 1)
            elif self.header and row.filled == [name for name in self.header if name]:
                self._report.drop("repeats of the header", 1)
            else:
                if last:
                    yield last
                last = row
        if last and _TOTAL.fullmatch(last.filled[0]) and not isinstance(self._grid, Frame):
            self._skip_totals(last.line)
        elif last:
            yield last

    def _skip_totals(self, line: int) -> None:
        self._report.drop("a row of totals", 1)
        self._report.note(f"Skipped {self.place} {line}: a row of totals.")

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
                self._report.dropped[reason] += int(same.sum())
                keep &= ~same
        if keep.all():
            return block
        return Block([c.filter(keep) for c in block.columns], block.lines[keep], block.overlong)


def _shape(row: Row) -> list[bool]:
    """Which of the cells that are filled have a digit."""
    return [bool(re.search(r"\d", cell)) for cell in row.filled]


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
