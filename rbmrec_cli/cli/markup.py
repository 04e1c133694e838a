"""The terminal's tables as Markdown or LaTeX, in which users' text stays text."""

import re
from typing import Any, NamedTuple

from rich.console import Group
from rich.segment import Segments
from rich.table import Table

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_ESCAPES = str.maketrans(
    {
        **{mark: "\\" + mark for mark in "&%$#_{}"},
        **{mark: "{" + mark + "}" for mark in "[]*"},  # after \\ they would be its arguments
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "█": r"\rule{0.5em}{1ex}",
    }
)


class _Grid(NamedTuple):
    title: str
    header: list[str] | None
    right_aligned: list[bool]
    rows: list[tuple[str, ...]]

    @classmethod
    def of(cls, table: Table) -> "_Grid":
        header = [str(column.header).replace("\n", " ") for column in table.columns]
        return cls(
            str(table.title or ""),
            header if table.show_header else None,
            [column.justify == "right" for column in table.columns],
            [*zip(*(map(str, column.cells) for column in table.columns), strict=True)],
        )


def markdown(result: Any) -> str:
    """A pipe table, as GitHub and Pandoc read them."""
    if isinstance(result, Group):
        return "\n\n".join(map(markdown, result.renderables))
    if not isinstance(result, Table):
        return _markdown_text(_plain(result))
    title, header, right_aligned, rows = _Grid.of(result)
    lines = [[*map(_markdown_text, row)] for row in [header or [""] * len(right_aligned), *rows]]
    lines.insert(1, ["---:" if right else "---" for right in right_aligned])
    heading = [f"**{_markdown_text(title.strip())}**", ""] if title else []
    return "\n".join([*heading, *(f"| {' | '.join(line)} |" for line in lines)])


def latex(result: Any) -> str:
    """A `tabular` with the rules of booktabs, in a captioned `table` if it has a title."""
    if isinstance(result, Group):
        return "\n\n".join(map(latex, result.renderables))
    if not isinstance(result, Table):
        return _latex_text(_plain(result))
    title, header, right_aligned, rows = _Grid.of(result)
    first, *body = [" & ".join(map(_latex_text, row)) + r" \\" for row in [header or [], *rows]]
    lines = [
        r"\begin{tabular}{" + "".join("r" if right else "l" for right in right_aligned) + "}",
        r"\toprule",
        *([first, r"\midrule"] if header else []),
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    if title:
        caption = r"\caption{" + _latex_text(title) + "}"
        lines = [r"\begin{table}", r"\centering", caption, *lines, r"\end{table}"]
    return "\n".join(lines)


def _plain(result: Any) -> str:
    if isinstance(result, Segments):
        return "".join(segment.text for segment in result.segments).rstrip("\n")
    return str(result)


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX_ESCAPES))  # -- would become a dash
