"""CSV and its relatives, which Arrow parses a block of lines at a time."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.formats import BLOCK_ROWS, HEAD_ROWS, Block, Grid, Row, head_of
from rbmrec_cli.readers.sources import BLOCK_CHARACTERS, Lines, Source

MAX_CELL_CHARACTERS = 1_000_000  # of one that runs over several lines
_SEPARATORS = ("::", "\t", ";", ",", "|")  # a tie goes to the one less likely inside a cell
_STAND_IN = "\x1f"  # for a separator of several bytes, which Arrow does not take
_EXCEL_HINT = re.compile(r'\s*"?sep=(.)"?\n', re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^\n\t;,| ])"(?:[^"]|"")*+"(?![^\n\t;,| ])')


class Delimited(Grid):
    """Text with a separator, which is a newline for a file of one column."""

    unit = "line"

    def __init__(
        self, source: Source, encoding: str, sep: str | None, is_name: Callable[[str], bool]
    ) -> None:
        """Without `sep`, take the separator that gives the most known names and even rows."""
        self._source, self._encoding = source, encoding
        with source.lines(encoding) as lines:
            start = lines.read(1 << 16)
        self._size = min(BLOCK_CHARACTERS, BLOCK_ROWS * len(start) // max(lines.count, 1))
        hint = _EXCEL_HINT.match(start)
        self.sep = sep or (hint[1] if hint else _separator(start, is_name))
        self._mark = self.sep if len(self.sep.encode()) == 1 and self.sep != "\n" else _STAND_IN
        self._padded = f'{self.sep} "' in _QUOTED.sub('"x"', start)
        self.head = head_of(row for block in self.blocks([0], 1, 1 << 12) for row in block.rows())

    def blocks(self, wanted: Sequence[int], width: int, size: int = 0) -> Iterator[Block]:
        with self._source.lines(self._encoding) as lines:
            before = 0
            for text in lines.blocks(size or self._size):
                text, quoting = self._whole_rows(text, lines, before)
                yield self._block(text, quoting, wanted, width, range(before + 1, lines.count + 1))
                before = lines.count

    def _spaced(self, text: str) -> str:
        """With a separator of one byte, and no spaces that only align the columns."""
        if self.sep not in (self._mark, "\n"):
            text = text.replace(self.sep, self._mark)
        if self._padded or (self.sep == " " and ("  " in text or "\n " in f"\n{text}")):
            text = re.sub(f'(?<![^{re.escape(self._mark)}\n]) *("(?:[^"]|"")*+")?', r"\1", text)
        return text

    def _whole_rows(self, text: str, lines: Lines, before: int) -> tuple[str, dict[str, Any]]:
        """`text` with the rest of any cell that it ends in, and Arrow's options for its quotes.

        Arrow lets a stray quotation mark swallow the rows below it, so that is refused here.
        """
        text = self._spaced(text)
        if '"' not in text or self.sep in ("::", "\n"):
            return text, {"quote_char": False}
        mark = f"\\x{ord(self._mark):02x}"

        def cells(inside: str, after: str = "") -> str:
            return f'^(("({inside})*"|{after}[^"\\n{mark}][^\\n{mark}]*|)[\\n{mark}])*'

        plain, escaped = '[^"]|""', r'[^"\\]|\\[\s\S]|""'
        quotings: list[tuple[str, str, dict[str, Any]]] = [(plain, "", {})]
        if '\\"' in text:
            quotings.append((escaped, "", {"escape_char": "\\"}))
        if self.sep != "\t":  # text may follow a closing mark, on the line of the opening one
            quotings.append((plain, r'("([^"\n]|"")*")?', {}))
        for inside, after, options in quotings:
            while not pc.match_substring_regex(text, cells(inside, after) + "$").as_py():
                is_open = pc.match_substring_regex(text, f'{cells(inside, after)}"({inside})*$')
                rest = _rest_of_cell(lines) if is_open.as_py() else ""
                text += self._spaced(rest)
                if not rest.count('"') % 2:
                    break
            else:
                return text, options
        if self.sep == "\t":  # often written with no quoting, so that a cell may start with a mark
            return text, {"quote_char": False}
        rest = pc.replace_substring_regex(text, cells(*quotings[-1][:2]), "", max_replacements=1)
        line = before + 1 + text.count("\n") - rest.as_py().count("\n")
        raise RbmrecError(
            f"{lines.name}, line {line}: a quotation mark opens a cell and none closes it. "
            "Close it or remove it."
        )

    def _block(
        self, text: str, quoting: dict[str, Any], wanted: Sequence[int], width: int, lines: range
    ) -> Block:
        """The rows of `width` cells by column, and the others whole."""
        quoted = "quote_char" not in quoting
        read = range(width) if quoted else wanted  # any quoted cell may hold a line break
        columns, uneven = self._parsed(text, quoting, read, width)
        is_even = np.ones(len(columns[0]) + len(uneven), bool)
        is_even[[row.number - 1 for row in uneven]] = False
        starts = np.arange(lines.start, lines.start + len(is_even), dtype=np.int32)
        if len(starts) < len(lines):
            breaks = np.zeros(len(starts), np.int32)
            breaks[is_even] = sum(pc.count_substring(it, "\n").to_numpy() for it in columns)
            breaks[~is_even] = [row.text.count("\n") for row in uneven]
            starts += np.cumsum(breaks) - breaks
        by_width = defaultdict(list)
        for row in uneven:
            by_width[row.actual_columns].append(row)
        rows: list[Row] = []
        for count, alike in by_width.items():
            text = "".join(f"{row.text}\n" for row in alike)
            cells, _ = self._parsed(text, quoting, range(count), count)
            rows += Block(cells, starts[[row.number - 1 for row in alike]]).rows()
        return Block([columns[at] for at in wanted] if quoted else columns, starts[is_even], rows)

    def _parsed(
        self, text: str, quoting: dict[str, Any], wanted: Sequence[int], width: int
    ) -> tuple[list[pa.Array], list[Any]]:
        """The `wanted` columns, and Arrow's account of each row that has not `width` cells."""
        names, data = [str(at) for at in range(width)], text.encode()
        uneven: list[Any] = []

        def set_aside(row: Any) -> str:
            uneven.append(row)
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
            pyarrow.csv.ParseOptions(
                delimiter=self._mark,
                newlines_in_values="quote_char" not in quoting,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
                **quoting,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[at] for at in wanted],
            ),
        )
        columns = [column.combine_chunks() for column in table.columns]
        if self._mark == _STAND_IN and "quote_char" not in quoting:
            columns = [pc.replace_substring(it, _STAND_IN, self.sep) for it in columns]
        return columns, uneven


def _rest_of_cell(lines: Lines) -> str:
    """The next lines, up to one that leaves no quotation mark open."""
    rest, marks, size = [], 0, 0
    while not marks % 2 and size < MAX_CELL_CHARACTERS and (line := lines.read()):
        rest.append(line)
        marks, size = marks + line.count('"'), size + len(line)
    return "".join(rest)


def _separator(start: str, is_name: Callable[[str], bool]) -> str:
    """The likeliest separator of the first lines, by their marks outside quotes."""
    start = _QUOTED.sub(lambda cell: re.sub(r"[\s;,|]|::", "_", cell[0]), start)
    lines = [line.strip(" ") for line in start.split("\n") if line.strip()][:HEAD_ROWS]
    comments = next((at for at, line in enumerate(lines) if line[0] not in "#%"), 0)

    def merit(sep: str) -> tuple[int, float]:
        rows = [re.split(" +", line) if sep == " " else line.split(sep) for line in lines]
        names = max(sum(map(is_name, row)) for row in rows[:30] or [[]])
        rows = rows[comments:]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0, 0.0
        short_header = names > 1 and len(rows[0]) + 1 in widths  # R leaves its row names unnamed
        share = max(widths.values()) / (len(rows) - short_header)
        enough = widths.total() >= len(rows) / 2 if sep != " " else share >= 0.75
        named = names > 1 and (sep != " " or enough)
        return (names if named else 0), (round(share, 1) if enough else 0.0)

    merits = {sep: merit(sep) for sep in _SEPARATORS if sep in start}
    if any(any(it) for it in merits.values()):
        return max(merits, key=merits.__getitem__)
    return " " if any(merit(" ")) else "\n"
