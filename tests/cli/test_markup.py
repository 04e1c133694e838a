import pytest
from markdown_it import MarkdownIt

from rbmrec_cli.cli import markup, terminal

TITLES = [
    "M*A*S*H | the `film` <b>&amp; [more](x)", "_50% of $5_ #1 {a} ~~b~~ c^2 \\input", "a_b -- \\|",
]  # fmt: skip


def test_markdown_is_read_back_as_the_same_text():
    rows = [{"title": title, "hit_rate": 0.5} for title in TITLES]
    text = markup.markdown(terminal.table(rows, title=TITLES[0]))
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(text)
    inline = [token.children for token in tokens if token.type == "inline"]
    kinds = {child.type for children in inline for child in children}
    assert kinds == {"text", "strong_open", "strong_close"}
    cells = ["".join(child.content for child in children) for children in inline]
    assert cells == [TITLES[0], "title", "hit_rate", *(it for t in TITLES for it in (t, "0.5000"))]
    assert "| title | hit_rate |\n| --- | ---: |" in text


def test_latex_obeys_nothing_in_a_title():
    rows = [{"title": "[REC] 50% & $5 #1 {a}", "a_b": 1}, {"title": "\\x ~^<>| a--b", "a_b": None}]
    assert markup.latex(terminal.table(rows, title="my_set")).splitlines() == [
        r"\begin{table}",
        r"\centering",
        r"\caption{my\_set}",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"title & a\_b \\",
        r"\midrule",
        r"{[}REC{]} 50\% \& \$5 \#1 \{a\} & 1 \\",
        r"\textbackslash{}x \textasciitilde{}\textasciicircum{}\textless{}\textgreater{}\textbar{}"
        r" a-{}-b & - \\",
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]


@pytest.mark.parametrize(
    ("kind", "suffix", "mark"), [("markdown", "md", "| ---"), ("latex", "tex", "\\toprule")]
)
def test_commands_print_and_write_their_tables(cli, trained, tmp_path, kind, suffix, mark):
    for words in (["models"], ["models", "show"], ["baseline", "bias"], ["recommend", "--user", 1]):
        assert mark in cli(*words, "--format", kind).stdout
    cli("similar", 1, "--out", path := tmp_path / f"table.{suffix}")
    assert path.read_text("utf-8") == cli("similar", 1, "--format", kind).stdout
