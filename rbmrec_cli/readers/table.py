"""A file of any format as a table: its header, a sample of each column, and its body."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers import formats
from rbmrec_cli.readers.cells import Cells
from rbmrec_cli.readers.delimited import Delimited
from rbmrec_cli.readers.formats import HEAD_ROWS, Block, Frame, Grid, Row, Tabular
from rbmrec_cli.readers.header import aligned, only_numbers_columns, top_of, usual
from rbmrec_cli.readers.names import key
from rbmrec_cli.readers.sources import check_encoding
from rbmrec_cli.readers.values import as_text, encoded, equals, joined, number, shown

MAX_ROWS = 200_000_000
_COLUMNS_SHOWN = 100
_BATCH = 32  # blocks that share a dictionary of their cells
_TOTAL = re.compile(r"((grand |sub)?totals?|summe|gesamt|average|(?P<name>sum|mean))\W*", re.I)
_JSON = re.compile(r'[\ufeff\s]*((```|//|#).*\s+)?(\[\s*)?\{\s*("|u?\')')
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    rb"PK\x03\x04": "an archive or a document other than an .xlsx workbook",
    rb"(?s).{257}ustar": "a tar archive",
    rb"%PDF-": "a PDF document",
    rb"SQLite format": "a database",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x1f\x8b": "compressed in a way that is not read",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml)": "a web page or XML",
}


class NoRowsError(RbmrecError):
    """A table is empty, or has only a header."""

    def __init__(self, name: str, *, has_header: bool) -> None:
        state = "has a header and no rows" if has_header else "is empty"
        super().__init__(f"{name} {state}. Export or download it again.")
        self.has_header = has_header


def check_rows(name: str, count: int) -> None:
    if count > MAX_ROWS:
        raise RbmrecError(f"{name} is over the limit of {MAX_ROWS:,} rows. Cut it.")


class Sample:
    """What one column holds in a table's first rows, of which there are thousands."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        self.values, codes = encoded(column)
        self.codes = np.where(equals(self.values, "")[codes], -1, codes)  # -1 for an empty cell
        self.counts = np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]
        self.filled = float(self.counts.sum() / max(len(codes), 1))  # as a share of the rows
        self.distinct = int(np.count_nonzero(self.counts))

    @cached_property
    def cells(self) -> list[str]:
        """Some cells that are not empty, from all over the sample, as text."""
        codes = self.codes[self.codes >= 0]
        texts = as_text(self.values.take(codes[:: len(codes) // HEAD_ROWS + 1]))
        return [text.strip() for text in texts.to_pylist()]

    @cached_property
    def numbers(self) -> Array:
        """Those cells as numbers."""
        found = np.array([number(cell) for cell in self.cells])
        return np.where(np.isfinite(found), found, np.nan)

    def text(self, code: int) -> str:
        return as_text(self.values[code : code + 1])[0].as_py().strip()

    def share(self, test: Callable[[str], object]) -> float:
        """The share of those cells that pass a test."""
        return sum(map(bool, map(test, self.cells))) / max(len(self.cells), 1)

    @property
    def goes_on(self) -> Array:
        """A mask of the rows that have the value of the row above."""
        return np.append(False, self.codes[1:] == self.codes[:-1]) & (self.codes >= 0)

    def spread(self, other: "Sample") -> tuple[int, int]:
        """Count the rows that repeat a value of this column, and those where `other` is new."""
        both = (self.codes >= 0) & (other.codes >= 0)
        pairs = np.sort(self.codes[both].astype(np.int64) << 32 | other.codes[both])
        repeats = np.diff(pairs >> 32) == 0
        return int(repeats.sum()), int(np.count_nonzero(np.diff(pairs)[repeats]))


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
        self._grid = grid = _open(source, encoding, sep, is_name)
        self.head, self.place = grid.head, f"{source.name}, {grid.unit}"
        self.sep = grid.sep if isinstance(grid, Delimited) else None
        if not grid.head:
            raise NoRowsError(self.name, has_header=False)
        start, named = (0, True) if grid.keyed else top_of(grid.head, is_name, ragged=ragged)
        top, below = grid.head[start], grid.head[start + 1 :]
        numbered = not headed and only_numbers_columns(top, below)
        has_top = headed or named or numbered
        self.first_rows = below if has_top else [top, *below]
        if not self.first_rows:
            raise NoRowsError(self.name, has_header=True)
        names = aligned(top, below, commas=self.sep == ",") if has_top else []
        self.row_names = int(numbered and not names[0])  # 1 if an unnamed column numbers the rows
        self._own_width = len(names) or usual([len(row.cells) for row in self.first_rows])
        partitions = source.partitions if names and not isinstance(source, Frame) else {}
        self._partitions = {name: it for name, it in partitions.items() if name not in names}
        self.header = [*names, *self._partitions] if names and not numbered else []
        self.keys = [key(name) for name in self.header]
        self.width = len(self.header) or self._own_width
        self._after = top.line - (not has_top)
        self._samples: dict[int, Sample] = {}
        self.alike: list[Table] = []  # further files with these columns, to sample too
        if isinstance(grid, formats.Workbook) and grid.others:
            report.note(f"Read the sheet {grid.title!r} of {self.name}, and not {grid.others}.")
        if numbered and not grid.keyed:
            report.note(f"Skipped {self.place} {top.line}, which only numbers the columns.")
        if not (has_top or start) and top.cells == ["0", "1", "2"]:
            report.note(f"Took {self.place} {top.line} for a rating. If it is a header, delete it.")
        if start:
            self._skip_heading(grid.head[:start], top)

    def _skip_heading(self, above: list[Row], top: Row) -> None:
        def shape(row: Row) -> list[bool]:
            return [bool(re.search(r"\d", cell)) for cell in row.filled]

        unit = self._grid.unit
        if self.header and all(shape(row) == shape(self.first_rows[0]) for row in above):
            raise RbmrecError(
                f"{self.name}: {unit} {top.line} looks like a header, but {unit} {above[0].line} "
                "above it looks like data. Start the file with a header."
            )
        self._report.dropped["rows above the table"] += len(above)
        self._report.note(f"Skipped the heading above {unit} {top.line} of {self.name}.")

    @cached_property
    def first_block(self) -> Block:
        wanted = range(self.width)
        blocks = (
            self._without_filler(self._even(it, wanted), wanted, ReadReport())
            for it in self._blocks(wanted)
        )
        return next((it for it in blocks if len(it.lines)), Block.of([], wanted))

    def __getitem__(self, at: int) -> Sample:
        if at not in self._samples:
            columns = [table.first_block.columns[at] for table in (self, *self.alike)]
            self._samples[at] = Sample(joined(columns))
        return self._samples[at]

    def label(self, at: int) -> str:
        return shown(self.header[at]) if self.header and self.header[at] else f"column {at + 1}"

    def announce(self, roles: Mapping[str, int], groups: Mapping[str, Iterable[int]] = {}) -> None:
        """Tell the user which column is taken for what. `groups` describe several at once."""
        taken = ", ".join([*(f"{role} = {self.label(at)}" for role, at in roles.items()), *groups])
        used = set(roles.values()).union(*groups.values())
        others = [at for at in range(self.width) if at not in used and self[at].filled]
        more = f" and {len(others) - 12} more" * (len(others) > 12)
        self._report.note(
            f"Reading {self.name}{'' if self.header else ' (no header)'}: {taken}."
            + (f" Not used: {', '.join(map(self.label, others[:12]))}{more}." if others else "")
        )

    def unclear(self, problem: str, step: str) -> RbmrecError:
        """Make an error that shows the first rows."""
        rows = [self.header] * bool(self.header) + [row.cells for row in self.first_rows[:3]]
        preview = "\n".join(
            "  " + " | ".join(cell[:30] for cell in row[:_COLUMNS_SHOWN]) for row in rows
        )
        return RbmrecError(f"{self.name}: {problem}. {step} It begins:\n{preview}")

    def check_separated(self) -> None:
        """Refuse a table of one column by its cause, where several are needed."""
        if self.width - self.row_names > 1:
            return
        lines = [row.cell(0) for row in self.head]
        marks = dict.fromkeys(re.findall(r"::|<>|[^\w\s\"'.:/+-]|[\t:]", lines[-1]))
        even = (it for it in marks if len({line.count(it) for line in lines[-20:]}) == 1)
        if (mark := next(even, None)) is None or self.sep is None:
            raise self.unclear(
                "found one column, and no separator that gives more", "Add the others."
            )
        if all(line[:1] + line[-1:] == '""' for line in lines[-20:]) and self.sep == "\n":
            problem = "there are quotation marks around each whole line, which make it one cell"
            raise self.unclear(problem, "Remove them, or split the column in a spreadsheet.")
        raise self.unclear("found one column", f"Pass --sep {mark!r}.")

    def read(self, roles: Mapping[str, int], repeating: Collection[str] = ()) -> Cells:
        """Read the columns of `roles`, less empty rows, repeats of the header and a row of totals.

        The text of the `repeating` roles is packed as it comes, for `Cells.distinct`.
        """
        wanted = sorted({0, *roles.values()})  # the first may say "Total"
        packed = {wanted.index(at) for role, at in roles.items() if role in repeating}

        def pack(batch: list[Block]) -> Block:
            blocks = [self._even(block, wanted) for block in batch]
            columns = []
            for at, parts in enumerate(zip(*(block.columns for block in blocks), strict=True)):
                column = joined(parts)
                is_packed = at in packed and column.type == pa.string()
                columns.append(
                    (column.dictionary_encode() if is_packed else column).combine_chunks()
                )
            overlong = [row for block in blocks for row in block.uneven]
            lines = np.concatenate([block.lines for block in blocks])
            return self._without_filler(Block(columns, lines, overlong), wanted, self._report)

        parsed, batches, count = self._blocks(wanted), [], 0
        with ThreadPoolExecutor(1) as pool:  # packs one batch while the next is parsed
            while batch := list(islice(parsed, _BATCH)):
                check_rows(self.name, count := count + sum(len(it.lines) for it in batch))
                batches.append(pool.submit(pack, batch))
        blocks = [future.result() for future in batches]
        columns = [joined(it) for it in zip(*(block.columns for block in blocks), strict=True)]
        lines = np.concatenate([block.lines for block in blocks])
        if not self._grid.keyed and _ends_in_total(columns):
            self._skip_totals(lines[-1])
            columns, lines = [column[:-1] for column in columns], lines[:-1]
        by_role = {role: columns[wanted.index(at)] for role, at in roles.items()}
        cells = Cells.of(self.place, by_role, lines)
        if overlong := [row for block in blocks for row in block.uneven]:
            line, cut = min(overlong)
            why = f"{len(cut)} cells in a table of {self._own_width} columns"
            cells.bad["rows with too many cells"] = len(overlong)
            cells.firsts.append(
                (0, line, f"{why}; a cell that holds the separator needs quotation marks")
            )
        return cells

    def rows(self) -> Iterator[Row]:
        """Yield whole rows of any length, less those that `read` leaves out. It is slower."""
        last, names = None, [name for name in self.header if name]
        width = max(self._own_width, *(len(row.cells) for row in self.first_rows))
        blocks = self._grid.blocks(range(width), width)
        for row in (row for block in blocks for row in block.rows() if row.line > self._after):
            if not row.filled or row.filled == names:
                self._report.drop("repeats of the header" if row.filled else "empty rows", 1)
            else:
                if last:
                    yield last
                last = row
        if last and _TOTAL.fullmatch(last.filled[0]) and not self._grid.keyed:
            self._skip_totals(last.line)
        elif last:
            yield last

    def _skip_totals(self, line: int) -> None:
        self._report.drop("a row of totals", 1)
        self._report.note(f"Skipped {self.place} {line}: a row of totals.")

    def _blocks(self, wanted: Sequence[int]) -> Iterator[Block]:
        return self._grid.blocks([at for at in wanted if at < self._own_width], self._own_width)

    def _even(self, block: Block, wanted: Sequence[int]) -> Block:
        """A block's rows below the header, with the partitions. Only overlong rows stay uneven."""
        own = wanted[: len(block.columns)]
        if block.uneven:
            rows = [
                row
                for row in block.uneven
                if row.line > self._after and not row.cell(0).startswith("```")
            ]
            long = {row.line: row for row in rows if "".join(row.cells[self._own_width :]).strip()}
            short = Block.of([row for row in rows if row.line not in long], own)
            both = map(pa.concat_arrays, zip(block.columns, short.columns, strict=True))
            lines = np.append(block.lines, short.lines)
            block = Block([*both], lines, [*long.values()]).take(lines.argsort())
        start = int(np.searchsorted(block.lines, self._after, "right"))
        constants = [self._partitions[self.header[at]] for at in wanted[len(own) :]]
        columns = block.columns + [pa.repeat(it, len(block.lines)) for it in constants]
        return Block([column[start:] for column in columns], block.lines[start:], block.uneven)

    def _without_filler(self, block: Block, wanted: Sequence[int], report: ReadReport) -> Block:
        own = [
            (at, it) for at, it in zip(wanted, block.columns, strict=True) if at < self._own_width
        ]
        own.sort(key=lambda it: not pa.types.is_dictionary(it[1].type))  # the quickest first
        fillers = {"empty rows": [""] * self.width}
        if self.header and not self._grid.keyed:
            fillers["repeats of the header"] = self.header
        keep = np.ones(len(block.lines), bool)
        for reason, texts in fillers.items():
            same = keep.copy()
            for at, column in own:
                if same.any():
                    same &= equals(column, texts[at])
            report.drop(reason, np.count_nonzero(same))
            keep &= ~same
        return block if keep.all() else block.take(np.flatnonzero(keep))


def _open(source: Tabular, encoding: str, sep: str | None, is_name: Callable[[str], bool]) -> Grid:
    """By the first bytes, whatever the extension."""
    if isinstance(source, Frame):
        return source
    check_encoding(encoding)
    source = source.unpacked()
    start = source.start()
    if start.startswith(b"PAR1"):
        return formats.Parquet(source)
    if start.startswith(b"ARROW1"):
        return formats.Feather(source)
    if "xl/workbook.xml" in source.members():
        return formats.Workbook(source, is_name)
    for magic, kind in _NOT_READ.items():
        if re.match(magic, start):
            raise RbmrecError(f"{source.name} is {kind}. Save or unpack its table as CSV or .xlsx.")
    if sep is None and _JSON.match(start.decode(encoding, "ignore")):
        return formats.Json(source, encoding)
    return Delimited(source, encoding, sep, is_name)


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
