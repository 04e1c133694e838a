"""pyproject.toml declares what the code imports, and no more."""

import ast
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = PROJECT["dependencies"] + EXTRAS["plot"] + EXTRAS["serve"] + EXTRAS["tune"]
MODULES = {
    "markdown-it-py": "markdown_it",
    "pytrec-eval-terrier": "pytrec_eval",
    "scikit-learn": "sklearn",
    "scikit-surprise": "surprise",
}


def declared(requirements):
    names = (re.match(r"[\w-]+", it)[0] for it in requirements)
    return {MODULES.get(name, name.replace("-", "_")) for name in names}


def imported(folder):
    modules = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {it.name for it in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    packages = {it.partition(".")[0] for it in modules}
    return packages - sys.stdlib_module_names - {"rbmrec_cli", "benchmarks", "tests"}


def test_the_package_declares_what_it_imports():
    assert imported("rbmrec_cli") == declared(FOR_USERS)
    assert imported("rbmrec_cli/http") <= declared(PROJECT["dependencies"] + EXTRAS["serve"])


def test_the_tests_declare_what_they_import():
    assert imported("tests") <= declared(PROJECT["dependencies"] + EXTRAS["dev"])


def test_each_library_has_one_floor():
    assert [it for it in FOR_USERS if not re.fullmatch(r"[\w-]+>=[\d.]+", it)] == []
    assert {*FOR_USERS} <= {*PROJECT["dependencies"], *EXTRAS["dev"]}


def test_the_floors_leave_out_the_releases_that_are_known_to_fail():
    """Under `--workers`, uvicorn 0.30 adds 40 ms to a request. `serve` fails on pydantic 2.8."""
    floors = {name: [*map(int, at.split("."))] for name, at in (it.split(">=") for it in FOR_USERS)}
    assert floors["uvicorn"] >= [0, 58] and floors["pydantic"] >= [2, 9]
