"""CSV and its relatives.

Arrow parses each block of lines that is regular: one row per line, all of one width, quoted by
the book. Python's `csv` takes any other block, at a tenth of the speed, and gives the same cells.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.grid import HEAD_ROWS, Block, Row, head_of
from rbmrec_cli.readers.sources import Source
from rbmrec_cli.readers.text import BLOCK_CHARACTERS, open_lines, split_lines

_SEPARATORS = ("::", "\t", ";", ",", "|")  # a tie goes to the one less likely inside a cell
_STAND_IN = "\x1f"  # for a separator of several bytes, which neither parser takes
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)


class Delimited:
    keyed = False
    unit = "line"

    def __init__(
        self, source: Source, encoding: str, sep: str | None, is_name: Callable[[str], bool]
    ) -> None:
        """Without `sep`, take the separator that gives the most known names and even rows."""
        self._source, self._encoding = source, encoding
        first: list[str] = []
        with open_lines(source, encoding) as lines:
            while len(first) < HEAD_ROWS and (text := lines.read(1 << 12)):
                first += [line + "\n" for line in split_lines(text) if line.strip()]
        hint = _EXCEL_HINT.fullmatch(first[0]) if first else None
        self.sep = sep or (hint[1] if hint else _separator(first[:HEAD_ROWS], is_name))
        with open_lines(source, encoding) as lines:
            self.head = head_of(self._rows(lines, 0))

    def blocks(self, wanted: Sequence[int], width: int, after: int) -> Iterator[Block]:
        with open_lines(self._source, self._encoding) as lines:
            while lines.count < after and lines.read():
                pass
            while True:
                before, text = lines.count, lines.read(BLOCK_CHARACTERS)
                if not text:
                    return
                numbers = np.arange(before + 1, lines.count + 1, dtype=np.int32)
                columns = self._regular(text, wanted, width)
                if columns and len(columns[0]) == len(numbers):
                    yield Block(columns, numbers)
                else:
                    own = (line + "\n" for line in split_lines(text))
                    rows = self._rows(chain(own, lines), before, lines.count)
                    yield Block.of(rows, wanted, width)

    def rows(self, after: int) -> Iterator[Row]:
        with open_lines(self._source, self._encoding) as lines:
            yield from (row for row in self._rows(lines, 0) if row.line > after)

    def _regular(self, text: str, wanted: Sequence[int], width: int) -> list[pa.Array] | None:
        sep, quoted = _dialect(self.sep)
        text = text.replace(self.sep, sep)
        if quoted and '"' in text:
            mark = f"\\x{ord(sep):02x}"
            cell = f'("([^"\\n]|"")*"|[^"\\n{mark}]*)'
            if not pc.match_substring_regex(text, f"^({cell}[\\n{mark}])*$").as_py():
                return None
        if sep == " " and ("  " in text or "\n " in text or text.startswith(" ")):
            return None
        names, data = [str(at) for at in range(width)], text.encode()
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(data)
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=sep, quote_char='"' if quoted else False, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[names[at] for at in wanted],
                ),
            )
            return [column.combine_chunks() for column in table.columns]
        return None

    def _rows(self, lines: Iterable[str], before: int, last: int | None = None) -> Iterator[Row]:
        """The rows that start up to line `last`. A quoted cell may run on beyond it."""
        taken: list[str] = []

        def noted() -> Iterator[str]:
            for line in lines:
                taken.append(line)
                yield line

        reader = _reader(noted(), self.sep, strict=True)
        while last is None or before < last:
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                if self.sep == "\t":  # often never quoted, so that a cell may start with a mark
                    for line in taken[:-1]:
                        yield Row(before := before + 1, _oddly_quoted(line, self.sep))
                    del taken[:-1]
                elif len(taken) > 1 or "end of data" in str(error):
                    raise RbmrecError(
                        f"{self._source.name}, line {before + 1}: a quotation mark opens a cell "
                        "and none closes it. Close it or remove it."
                    ) from error
                cells = _oddly_quoted(taken[0], self.sep)
            yield Row(before + 1, cells)
            before += len(taken)
            taken.clear()


def _dialect(sep: str) -> tuple[str, bool]:
    """The one byte that parsers split on, and whether cells may be quoted."""
    return sep if len(sep.encode()) == 1 else _STAND_IN, sep not in ("::", "\n")


def _reader(lines: Iterable[str], sep: str, **options: object) -> Iterator[list[str]]:
    mark, quoted = _dialect(sep)
    if not quoted:
        return (line.removesuffix("\n").split(sep) for line in lines)
    lines = (line.replace(sep, mark) for line in lines)
    return csv.reader(lines, delimiter=mark, skipinitialspace=True, **options)  # type: ignore[arg-type]


def _oddly_quoted(line: str, sep: str) -> list[str]:
    """A line with text after a closing quote: `"\\"a\\""`, `"a" ,b` or `"Weird Al" Yankovic`."""
    tight = re.sub(f'" +(?={re.escape(sep)}|$)', '"', line)
    for attempt, escape in ((line, "\\"), (tight, None)):
        with suppress(csv.Error):
            return next(_reader([attempt], sep, strict=True, escapechar=escape))
    return line.removesuffix("\n").split(sep)


def _separator(lines: list[str], is_name: Callable[[str], bool]) -> str:
    """The likeliest separator. A newline stands for none: the file has one column."""

    comments = next((at for at, line in enumerate(lines) if line[0] not in "#%"), 0)

    def merit(sep: str) -> tuple[int, float]:
        rows = [next(_reader([line.strip(" \n")], sep), []) for line in lines]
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

    merits = {sep: merit(sep) for sep in _SEPARATORS}
    best = max(merits, key=lambda sep: merits[sep])
    if any(merits[best]):
        return best
    return " " if any(merit(" ")) else "\n"
