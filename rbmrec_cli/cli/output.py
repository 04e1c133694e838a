"""Results, in the format and the place that the flags ask for."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TextIO

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError
from rbmrec_cli.files import atomic_write, check_output
from rbmrec_cli.options import Options, option

Tables = Callable[[], Iterable[Any]]
Columns = Mapping[str, type]
_EXTENSIONS = {
    **{kind: kind for kind in ("csv", "json", "jsonl", "parquet")},
    "md": "markdown",
    "tex": "latex",
}
_ENDINGS = ".csv, .json, .jsonl, .parquet, .md or .tex"
_ID_COLUMNS = ("user", "item", "source", "model", "data")
_NOT_TEXT = {int, float, bool, type(None)}
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


class Formatting(Options):
    format: Literal["table", "json", "jsonl", "csv", "markdown", "latex"] | None = option(
        None, "How to print the result.", shown="table"
    )
    as_json: bool = option(False, "Short for --format json.", flag="--json")
    raw: bool = option(False, "In CSV, leave text that looks like a formula as it is.")


class Output(Formatting):
    """Where a command's result goes, and in which format."""

    out: Path | None = option(None, f"Write to a {_ENDINGS} file.", metavar="FILE")

    def validate(self) -> None:
        if self.out and "--out" not in self._asked:
            raise UsageError(f"--out needs a name ending in {_ENDINGS}.")
        if len({*self._asked.values()}) > 1:
            raise UsageError(f"{' and '.join(self._asked)} ask for different formats. Keep one.")
        if self.out:
            check_output(self.out)

    @property
    def kind(self) -> str:
        return next(iter(self._asked.values()), "table")

    @property
    def _asked(self) -> dict[str, str]:
        """The format that each flag asks for."""
        ending = _EXTENSIONS.get(self.out.suffix.lower().removeprefix(".")) if self.out else None
        asked = {"--format": self.format, "--json": "json" if self.as_json else None}
        return {flag: kind for flag, kind in (asked | {"--out": ending}).items() if kind}

    @property
    def on_screen(self) -> bool:
        return self.out is None and sys.stdout.isatty()

    @property
    def for_people(self) -> bool:
        return self.kind in ("table", "markdown", "latex")

    def report(self, document: Row, tables: Tables, rows: Sequence[Row] | None = None) -> None:
        """A small result: `document` in JSON, `tables()` for people, else `rows` or it alone."""
        rows = [document] if rows is None else rows
        if self.for_people:
            self._print(tables())
        elif self.kind == "json":
            with self._text() as file:
                print(_dumps(document), file=file)
        else:
            rows = rows if self.kind == "jsonl" else [flatten(row) for row in rows]
            names = dict.fromkeys(name for row in rows for name in row)
            self.stream({}, "", {name: _type_of(name, rows) for name in names}, [rows])

    def stream(
        self,
        head: Row,
        key: str,
        columns: Columns,
        blocks: Iterable[Sequence[Row]],
        table: Callable[[Sequence[Row]], Any] = terminal.table,
    ) -> None:
        """A result of any length, a block of rows at a time. JSON lists them under `key`."""
        if self.for_people:
            self._print(table(block) for block in blocks if block)
        elif self.kind == "parquet":
            self._parquet(columns, blocks)
        else:
            rows = (row for block in blocks for row in block)
            with self._text() as file:
                if self.kind == "csv":
                    self._csv(file, columns, blocks)
                elif self.kind == "jsonl":
                    file.writelines(_dumps(row) + "\n" for row in rows)
                else:
                    file.write(_dumps({**head, key: []}).removesuffix("]}"))
                    file.writelines(", " * bool(n) + _dumps(row) for n, row in enumerate(rows))
                    file.write("]}\n")

    def _print(self, tables: Iterable[Any]) -> None:
        if self.kind != "table":
            self._print_markup(tables)
            return
        console = terminal.console()
        for index, table in enumerate(tables):
            if index:
                console.print()
            console.print(table, crop=False)

    def _print_markup(self, tables: Iterable[Any]) -> None:
        from rbmrec_cli.cli.markup import latex, markdown

        render = latex if self.kind == "latex" else markdown
        with self._text() as file:
            file.writelines("\n" * bool(n) + render(it) + "\n" for n, it in enumerate(tables))

    @contextmanager
    def _file(self, path: Path) -> Iterator[Path]:
        with atomic_write(path) as scratch:
            yield scratch
        terminal.note(f"Wrote {path}")

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        if self.out is None:
            yield sys.stdout
            return
        with self._file(self.out) as path, path.open("w", encoding="utf-8", newline="") as file:
            yield file

    def _csv(self, file: TextIO, columns: Columns, blocks: Iterable[Sequence[Row]]) -> None:
        changed_ids: set[str] = set()
        on_screen = file.isatty()

        def defused(name: str, value: Any) -> Any:
            if isinstance(value, list):
                value = _joined(value)
            if not isinstance(value, str):
                return value
            if not self.raw and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
                changed_ids.update({name}.intersection(_ID_COLUMNS))
                value = "'" + value
            return terminal.printable(value) if on_screen else value

        def cells_of(name: str, values: list[Any]) -> list[Any]:
            kinds = {*map(type, values)}
            if kinds == {str} and not on_screen and not any(map(_FORMULA.match, {*values})):
                return values
            return values if kinds <= _NOT_TEXT else [defused(name, it) for it in values]

        # The writer quotes only the line ends that it would write, so it must be told of both.
        writer = csv.writer(_UnixLines(file), lineterminator="\r\n")
        writer.writerows([columns] if columns else [])
        for block in blocks:
            cells = (cells_of(name, [row.get(name) for row in block]) for name in columns)
            writer.writerows(zip(*cells, strict=True))
        if changed_ids:
            terminal.note(
                f"Some {' and '.join(sorted(changed_ids))} ids look like formulas, and were given "
                "a leading apostrophe. --raw leaves them as they are."
            )

    def _parquet(self, columns: Columns, blocks: Iterable[Sequence[Row]]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        assert self.out
        types = {int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
        schema = pa.schema({name: types.get(kind, pa.string()) for name, kind in columns.items()})
        lists = [name for name, kind in columns.items() if kind is list]
        with self._file(self.out) as path, pq.ParquetWriter(path, schema) as writer:
            for block in blocks:
                rows = [
                    {**r, **{name: _joined(r.get(name) or []) for name in lists}} for r in block
                ]
                writer.write_table(pa.Table.from_pylist(rows, schema))


@dataclass
class _UnixLines:
    file: TextIO

    def write(self, line: str) -> None:
        self.file.write(line.removesuffix("\r\n") + "\n")


def flatten(row: Row, prefix: str = "") -> dict[str, Any]:
    """Nested fields as `outer.inner`. Metrics go by their own names."""
    flat = {}
    for name, value in row.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, prefix + ("" if name == "metrics" else f"{name}.")))
        else:
            flat[prefix + name] = value
    return flat


def _joined(values: list[Any]) -> str:
    """A list in one cell. An entry that describes an item shows as its title."""
    return "; ".join(
        str(value.get("title") or value.get("item") or value if isinstance(value, dict) else value)
        for value in values
    )


def _type_of(name: str, rows: Sequence[Row]) -> type:
    kinds = {type(row[name]) for row in rows if row.get(name) is not None}
    return kinds.pop() if len(kinds) == 1 else float


def _dumps(value: Any) -> str:
    return json.dumps(value, allow_nan=False)
