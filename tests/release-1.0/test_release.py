"""Whatever release 1.0 offered is still there. Additions pass; removals and changes fail.

`snapshot.json` describes 1.0 itself, and is never regenerated from later code. To hold more of
1.0, add to this file and run it against a checkout of that release:

    PYTHONPATH=CHECKOUT python tests/release-1.0/test_release.py
"""

import contextlib
import inspect
import json
import os
import random
import re
import shlex
import tempfile
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import rbmrec_cli
from rbmrec_cli.cli.app import app

SNAPSHOT = Path(__file__).with_name("snapshot.json")
QUICK = "--hidden 8 --epochs 2"
# In order, in one home. Those that end in --json or csv have their fields recorded.
SESSION = [
    "fetch --json",
    "train",
    "prepare ratings.csv --name spare --implicit --json",
    "prepare ratings.csv --titles titles.csv --ratios 80/10/10 --json",
    "datasets --json",
    "datasets list --format csv",
    "datasets show --json",
    "datasets rm spare --json",
    "eval",
    f"train {QUICK} --name classic --preset binary --json",
    "predict --user 1 --item 2 --json",
    "eval --json",
    f"train {QUICK} --name main --members users,items,choice --stack 4 --json",
    f"train {QUICK} --name main",
    f"train {QUICK} --lr 1e9",
    "train --hidden 0",
    "train --no-such-flag",
    "train --resume nothing",
    "eval --against classic --json",
    "eval --split valid --top 5 --json",
    "eval --format csv",
    "baseline --json",
    "baseline bias popular --format csv",
    "recommend --user 1 --explain --json",
    "recommend --from mine.csv --rate 3=5 --genre Drama --year 1990- --json",
    "recommend --all --only ids.txt --format csv",
    "recommend --user nobody",
    "recommend",
    "predict --user 1 --item 2 --json",
    "predict ratings.csv --format csv",
    "predict --user nobody --item 2",
    "similar 3 --json",
    "similar 'Film 3' --exclude ids.txt --format csv",
    "similar 'No Such Thing'",
    "export users --json",
    "export items --layer 1 --format csv",
    "export items",
    f"tune --trials 1 {QUICK} --members users --name tuned --json",
    "models --json",
    "models list --sort rmse --json",
    "models show main --json",
    "models rm tuned --json",
    "models rm tuned",
    "models prune --keep 1 --json",
    "demo --json",
    "--version",
]


def flags():
    """Each command's flags and arguments."""
    found = {}

    def walk(words, command):
        arguments = [it for it in command.params if it.param_type_name == "argument"]
        named = {name: it for it in command.params if it not in arguments for name in it.opts}
        named |= {f"argument {number}": it for number, it in enumerate(arguments, 1)}
        found[words] = {name: _flag(it, typer.Context(command)) for name, it in named.items()}
        for name, below in getattr(command, "commands", {}).items():
            walk(f"{words} {name}", below)

    walk("rbmrec", typer.main.get_command(app))
    return found


def _flag(flag, context):
    """A default is the one declared, or else a plain one that the help states."""
    stated = re.search(r"\[default: ([\w.-]+)\]", flag.help or "")
    default = stated and stated[1] if flag.default is None else flag.default
    usage, _ = flag.get_help_record(context) or ("", "")
    choices = re.search(r"<([a-z-]+(?:\|[a-z-]+)+)>", usage)
    return {
        "switch": bool(getattr(flag, "is_flag", False)),
        "optional": not flag.required or None,
        "repeats": flag.multiple or flag.nargs == -1 or None,
        "default": None if default is None else ",".join(map(str, _listed(default))),
        "variable": flag.envvar,
        "choices": choices and dict.fromkeys(choices[1].split("|"), True),
    }


def _listed(value):
    return value if isinstance(value, list | tuple) else [value]


def session():
    """The exit code and the fields of each command of SESSION, run in the current folder."""
    chance = random.Random(0)
    rows = [
        f"{user},{item},{1 + (user + item + (chance.random() < 0.3)) % 5},{10**9 + item}\n"
        for user in range(1, 61)
        for item in range(1, 31)
        if chance.random() < 0.5
    ]
    titles = [f"{item},Film {item} ({1980 + item}),Drama\n" for item in range(1, 31)]
    Path("ratings.csv").write_text("user,item,rating,time\n" + "".join(rows))
    Path("titles.csv").write_text("item,title,genres\n" + "".join(titles))
    Path("mine.csv").write_text("title,rating\nFilm 5,4\nNo Such Thing,2\n")
    Path("ids.txt").write_text("1\n2\n4\n")
    found = {}
    for number, line in enumerate(SESSION, 1):
        result = CliRunner().invoke(app, shlex.split(line), prog_name="rbmrec")
        found[f"{number}: {line}"] = own = {"exit code": result.exit_code}
        if line.endswith("--json") and not result.exit_code:
            own |= dict(_fields(json.loads(result.stdout)))
        elif line.endswith("csv"):
            header = result.stdout.partition("\n")[0].split(",")
            own["columns"] = dict.fromkeys(header, True)
    return found


def _fields(value, path=""):
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _fields(inner, f"{path}.{name}")
    elif isinstance(value, list) and value:
        yield from _fields(value[0], f"{path}[]")
    if not isinstance(value, dict) or not value:
        kind = "number" if type(value) in (int, float) else type(value).__name__
        yield path, None if value is None else kind


def python():
    """The exported names, with the parameters of each and of its public methods."""
    found = {}
    for name in rbmrec_cli.__all__:
        thing = getattr(rbmrec_cli, name)
        if inspect.isclass(thing) and issubclass(thing, Exception):
            found[name] = {"is": "exception", "exit_code": thing.exit_code}
            continue
        found[name] = _parameters(thing)
        for method, function in inspect.getmembers(thing, inspect.isfunction):
            if not method.startswith("_"):
                found[f"{name}.{method}"] = _parameters(function)
    return found


def _parameters(function):
    return {
        it.name: {
            "position": number if it.kind is it.POSITIONAL_OR_KEYWORD else None,
            "default": None if it.default is it.empty else repr(it.default),
        }
        for number, it in enumerate(inspect.signature(function).parameters.values())
        if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)
    }


def broken(old, new, path=""):
    """What `old` has and `new` lacks or has changed. None in `old` stands for any value."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name in new:
                yield from broken(value, new[name], f"{path} {name}")
            else:
                yield f"{path} {name} is gone"
    elif old not in (None, new):
        yield f"{path} was {old}, and is {new}"


@pytest.fixture(scope="module")
def released():
    return json.loads(SNAPSHOT.read_text("utf-8"))


@pytest.mark.parametrize("describe", [flags, session, python])
def test_nothing_is_removed_or_changed(released, describe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [*broken(released[describe.__name__], describe())] == []


def test_no_old_call_lacks_something_that_is_now_required(released):
    functions, commands = python(), flags()
    for name, old in released["python"].items():
        for parameter, own in functions[name].items():
            assert parameter in old or own["default"], f"{name} needs {parameter}"
    for name, old in released["flags"].items():
        for flag, own in commands[name].items():
            assert flag in old or own["optional"], f"{name} needs {flag}"


def test_the_comparison_sees_removals_and_changes_alone():
    old = {"a": {"b": 1, "c": None}, "d": "x"}
    assert [*broken(old, {"a": {"b": 1, "c": 2, "new": 3}, "d": "x"})] == []
    assert [*broken(old, {"a": {"b": 2}, "d": "x"})] == [" a b was 1, and is 2", " a c is gone"]


def _as_lines(snapshot, depth=3):
    """JSON with a line for each flag or field."""
    if not depth or not isinstance(snapshot, dict):
        return json.dumps(snapshot)
    indent = " " * (4 - depth)
    lines = [f"{indent}{json.dumps(k)}: {_as_lines(v, depth - 1)}" for k, v in snapshot.items()]
    return "{\n" + ",\n".join(lines) + "\n" + indent[1:] + "}"


if __name__ == "__main__":
    assert rbmrec_cli.__version__ == "1.0.0" and not hasattr(rbmrec_cli, "train")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ.update(RBMREC_HOME=folder, RBMREC_DEVICE="cpu")
        snapshot = {describe.__name__: describe() for describe in (flags, session, python)}
    SNAPSHOT.write_text(_as_lines(snapshot) + "\n", "utf-8")
