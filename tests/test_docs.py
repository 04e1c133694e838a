"""The docs' examples run, on synthetic stand-ins for the files that they name."""

import hashlib
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import zipfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rbmrec_cli.data.synthetic import synthetic

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PLAIN_COMMANDS = re.compile(r'(rbmrec( [\w.,/=-]+| "[\w ()=]+")+\n)+')  # no shell would alter them
FILMS = ["Toy Story (1995)", "Matrix, The (1999)", "Titanic (1997)", "Heat (1995)"]


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def lines(frame, separator):
    return "".join(separator.join(map(str, row)) + "\n" for row in frame.itertuples(index=False))


@pytest.fixture
def stand_ins(cli, tmp_path):
    users, items, stars = synthetic(100, 40, 1500)
    columns = {"userId": users + 1, "movieId": items + 1, "rating": stars.astype(int)}
    ratings = pd.DataFrame(columns | {"timestamp": 10**9 + np.arange(len(stars))})
    titles = [*FILMS, *(f"Film {n} (1990)" for n in range(len(FILMS), 40))]
    films = pd.DataFrame({"movieId": range(1, 41), "title": titles, "genres": "Comedy"})
    archives = {
        "ml-1m": {"ratings.dat": lines(ratings, "::"), "movies.dat": lines(films, "::")},
        "ml-100k": {
            "u.data": lines(ratings, "\t"),
            "u1.base": lines(ratings[ratings.index % 5 > 0], "\t"),
            "u1.test": lines(ratings[::5], "\t"),
        },
        "ml-latest-small": {
            "ratings.csv": ratings.to_csv(index=False),
            "movies.csv": films.to_csv(index=False),
        },
        "ml-20m": {"ratings.csv": ratings.to_csv(index=False)},
    }
    for name, members in archives.items():
        with zipfile.ZipFile(path := tmp_path / f"{name}.zip", "w") as archive:
            for member, text in members.items():
                archive.writestr(f"{name}/{member}", text)
        cli(
            "fetch", name, "--from", path, "--sha256", hashlib.sha256(path.read_bytes()).hexdigest()
        )
    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    ratings.iloc[:, :2].to_excel(tmp_path / "orders.xlsx", index=False)
    ratings.iloc[:5, :2].to_csv(tmp_path / "pairs.csv", index=False)
    orders = ratings.set_axis(["customer", "product", "quantity", "date"], axis=1)
    orders["description"] = [titles[item] for item in items]
    orders[:-50].to_csv(tmp_path / "orders.csv", index=False)
    orders[-80:].to_csv(tmp_path / "orders-today.csv", index=False)
    films.to_csv(tmp_path / "books.csv", index=False)
    (tmp_path / "my-ratings.csv").write_text("title,rating\nHeat,5\nToy Story,2\n")
    return tmp_path


# test_deploying.py runs the recipes of that page, which need servers.
RUN_HERE = [page for page in PAGES if examples(page) and page.name != "deploying.md"]


@pytest.mark.parametrize("page", RUN_HERE, ids=lambda page: page.name)
def test_the_examples_run(page, stand_ins, cli, capsys, monkeypatch):
    """The commands of the README, and any that need a shell, run as processes of their own."""
    for tool in ["bash", *re.findall(r"\bjq\b", str(examples(page)))]:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    monkeypatch.chdir(stand_ins)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for language, code in examples(page):
        if language == "python":
            exec(code, {})
            printed = capsys.readouterr().out
        elif PLAIN_COMMANDS.fullmatch(code) and page.name != "README.md":
            printed = "".join(cli(*shlex.split(line)[1:]).stdout for line in code.splitlines())
        else:
            command = ["bash", "-euo", "pipefail", "-c", code]
            done = subprocess.run(command, capture_output=True, encoding="utf-8")
            assert done.returncode == 0, code + done.stderr
            printed = done.stdout
        assert "null" not in printed.split(), code


def test_the_command_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "commands.py"))
    current = generator["PAGE"].read_text("utf-8") == generator["page"]()
    assert current, "Run: python docs/commands.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]


def test_the_primer_names_code_that_exists():
    links = re.findall(
        r"\[`(\w+)\.(\w+)`\]\((\S+\.py)\)", (ROOT / "docs/primer.md").read_text("utf-8")
    )
    assert len(links) > 5
    for owner, method, file in links:
        module = import_module(".".join(Path(file).with_suffix("").parts[1:]))
        assert method in vars(getattr(module, owner))
