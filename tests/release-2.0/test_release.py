"""Whatever release 2.0 offered is still there. Additions pass; removals and changes fail.

`snapshot.json` describes 2.0 itself, and is never regenerated from later code. To hold more of
2.0, add to this file and run it against a checkout of that release:

    PYTHONPATH=CHECKOUT python tests/release-2.0/test_release.py

BREAKS lists what was changed on purpose. Each has its upgrade step in the changelog.
"""

import contextlib
import dataclasses
import inspect
import json
import os
import random
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import pytest
import typer
from typer.testing import CliRunner

import rbmrec_cli
from rbmrec_cli.cli.app import app

SNAPSHOT = Path(__file__).with_name("snapshot.json")
BREAKS = (  # patterns
    r"\.blend\.(trust|crowd)\b",
    r"prepare --split default",  # it follows the data
    r"models prune --keep 1 --json \.removed\[\]",  # that was the default model
    r"^ (48|67|69): .*\.choice is gone",  # short dated histories no longer get that member
    r"\.baselines\.(coverage|novelty)@",  # neither has a best
)
QUICK = "--hidden 8 --epochs 2"
# In order, in one home. Those that end in --json or csv have their fields recorded.
SESSION = [
    "fetch --json",
    "train",
    "prepare ratings.csv --name spare --implicit --json",
    "prepare ratings.csv --titles titles.csv --split random --ratios 80/10/10 --json",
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
    "prepare ratings.csv --titles titles.csv --repeats --split time --name shop --json",
    "train --hidden 8 --max-epochs 2 --name shop-model --json",
    "eval --top 5,10 --include-rated --against popular --json",
    "eval --test later.csv --json",
    "baseline trending transitions favourites --include-rated --model shop-model --json",
    f"crossval --folds 2 --baselines popular {QUICK} --members users --json",
    "export split --out split --json",
    "eval --lists lists.csv --predictions split/test.csv --json",
    "recommend --stranger --not-genre Horror --min-rating 1 --diversity 0.5 --json",
    "recommend --user nobody --unknown fallback --format csv",
    "recommend --user 1 --user 2 --together --novelty 0.5 --json",
    "recommend --user 1 --before test --include-rated --explain --format csv",
    "predict --rate 3=5 --item 2 --json",
    "similar 3 4 --json",
    "similar --all --top 2 --format csv",
    "inspect --json",
    "inspect --user 1 --units 2 --format csv",
    "update later.csv --titles titles.csv --name monday --json",
    "update later.csv --format csv",
    "update missing.csv",
    "models show --json",
    "eval",
    f"train --data monday --refit {QUICK} --no-default --json",
    "models prune --keep 1 --data shop --dry-run --json",
]
REQUESTS = [
    ("GET", "/v1/recommend?user=1&top=3&explain=true&genre=Drama&year=1990-", None),
    ("GET", "/v1/recommend?user=nobody&exclude=1&exclude=2&novelty=0.1&diversity=0.1", None),
    ("GET", "/v1/recommend?user=1&only=1&only=2&include_rated=true&min_rating=1", None),
    ("GET", "/v1/recommend?user=1&new_items=true&not_genre=Drama", None),
    ("GET", "/v1/recommend?top=0", None),
    ("GET", "/v1/recommend?colour=red", None),
    ("POST", "/v1/recommend", {"user": 1, "history": [3, {"item": "4", "rating": 5}, "none"]}),
    ("GET", "/v1/similar?item=3&top=2", None),
    ("GET", "/v1/similar?item=none", None),
    ("POST", "/v1/predict", {"pairs": [{"user": 1, "item": "2"}]}),
    ("GET", "/healthz", None),
    ("GET", "/nothing", None),
]
# Each call has keywords that 2.0's signatures hid behind ** and its docs promised.
CALLS = {
    "prepare": {
        "titles": "titles.csv", "split": "latest", "ratios": (80, 10, 10), "seed": 1,
        "top_items": 30, "sample_users": 60, "min_user_ratings": 2, "min_item_ratings": 2,
        "like_from": 4, "repeats": False, "item_features": ["genres"], "max_new_items": 5,
        "columns": "user=user", "sep": ",", "encoding": "utf-8", "implicit": False, "unrated": 0,
        "skip_bad_rows": True, "layout": "long", "in_order": False, "title_columns": "item=item",
        "test": None, "fold": None, "test_from": None, "date_format": None, "weights": None,
    },
    "train": {
        "preset": "fast", "members": ["users", "choice"], "hidden": 8, "k_schedule": "1,2",
        "max_epochs": 2, "patience": 1, "keep": "last", "final_epochs": 1, "batch_size": 10,
        "lr": 0.01, "weight_decay": 1, "momentum": 0.1, "choice_lr": 0.01, "stack": [4],
        "choice_weight_decay": 1, "next_lr": 0.1, "next_dropout": 0.1, "next_hidden": 4,
        "next_batch_size": 4, "units": "ordinal", "features": 1, "sampled_items": 30,
        "valid_users": 50, "seed": 1, "refit": False, "k": None, "epochs": None,
    },
    "evaluate": {"split": "test", "top": [5, 10], "include_rated": False, "against": "bias"},
    "baseline": {"split": "valid", "top": 5, "value": 3, "factors": None, "epochs": 1, "seed": 1},
    "crossval": {"folds": 2, "seeds": 1, "baselines": ["bias"], "top": 5, "hidden": 4, "epochs": 1},
    "update": {"titles": "titles.csv", "sep": ",", "encoding": "utf-8", "skip_bad_rows": True},
}  # fmt: skip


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


def _write_inputs():
    chance, header = random.Random(0), "user,item,rating,time\n"
    rows = [
        f"{user},{item},{1 + (user + item + (chance.random() < 0.3)) % 5},{10**9 + item}\n"
        for user in range(1, 61)
        for item in range(1, 31)
        if chance.random() < 0.5
    ]
    later = [f"{n},{1 + n % 30},5,{10**9 + 100 + n}\n" for n in range(1, 62)]
    genres = ["Drama", "Drama", "Horror"]
    titles = [f"{n},Film {n} ({1980 + n}),{genres[n % 3]}\n" for n in range(1, 32)]
    Path("ratings.csv").write_text(header + "".join(rows))
    Path("later.csv").write_text(header + "".join(later))
    Path("titles.csv").write_text("item,title,genres\n" + "".join(titles))
    Path("mine.csv").write_text("title,rating\nFilm 5,4\nNo Such Thing,2\n")
    Path("ids.txt").write_text("1\n2\n4\n")
    Path("lists.csv").write_text("user,rank,item\n" + "".join(f"{n},1,30\n" for n in range(1, 61)))


def session():
    """The exit code and the fields of each command of SESSION, run in the current folder."""
    _write_inputs()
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
    if not isinstance(value, dict) or not value or path.endswith(".reading"):  # empty in 2.0
        kind = "number" if type(value) in (int, float) else type(value).__name__
        yield path, None if value is None else kind


def routes():
    """The status and the fields of each of REQUESTS, and the names of the metrics."""
    _write_inputs()
    data = rbmrec_cli.prepare("ratings.csv", titles="titles.csv", split="random", name="served")
    rbmrec_cli.train(data, hidden=8, epochs=2, name="served")
    with _server() as http:
        replies = {f"{it[0]} {it[1]}": http.request(it[0], it[1], json=it[2]) for it in REQUESTS}
        metrics = re.findall(r"(?m)^# TYPE (rbmrec\w+) (\w+)", http.get("/metrics").text)
        paths = http.get("/openapi.json").json()["paths"]
    found = {
        request: {"status": reply.status_code, **dict(_fields(reply.json()))}
        for request, reply in replies.items()
    }
    methods = {path: dict.fromkeys(own, True) for path, own in paths.items()}
    return found | {"metrics": dict(metrics), "openapi": methods}


@contextlib.contextmanager
def _server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "rbmrec_cli", "serve", "--quiet", "--port", str(port)]
    with (
        subprocess.Popen(command) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http,
    ):
        try:
            while process.poll() is None:
                with contextlib.suppress(httpx.ConnectError):
                    http.get("/healthz")
                    break
                time.sleep(0.05)
            yield http
        finally:
            process.terminate()


def python():
    """The exported names, with the parameters of each and of its public methods."""
    found = {}
    for name in rbmrec_cli.__all__:
        thing = getattr(rbmrec_cli, name)
        if inspect.isclass(thing) and issubclass(thing, Exception):
            found[name] = {"is": "exception", "exit_code": thing.exit_code}
            continue
        made_by_users = name not in ("Dataset", "Recommender", "ResultList")
        found[name] = _parameters(thing) if made_by_users else {}
        for method, function in inspect.getmembers(thing, inspect.isfunction):
            if not method.startswith("_") and name != "Dataset":
                found[f"{name}.{method}"] = _parameters(function)
    return found


def results():
    """The attributes and the frames' columns of what the calls of CALLS return."""
    _write_inputs()
    data = rbmrec_cli.prepare("ratings.csv", **CALLS["prepare"])
    model = rbmrec_cli.train(data, **CALLS["train"])
    returned = {
        "evaluate": rbmrec_cli.evaluate(model, **CALLS["evaluate"]),
        "baseline": rbmrec_cli.baseline(data, ["constant"], model=model, **CALLS["baseline"]),
        "crossval": rbmrec_cli.crossval(data, **CALLS["crossval"]),
        "recommend": model.recommend(1, explain=True),
        "predict": model.predict([(1, 2)]),
        "similar": model.similar("3"),
        "inspect": model.inspect(),
    }
    found = {
        name: {
            "attributes": {it: True for it in dir(result) if it[0] != "_" and it not in dir([])},
            "columns": dict.fromkeys(result.to_frame().columns, True),
        }
        for name, result in returned.items()
    }
    (update,) = model.update("later.csv", **CALLS["update"]).stored.updates
    return found | {
        "update": dict(_fields(update)),
        "a recommendation": dict(_fields(dataclasses.asdict(returned["recommend"][0]))),
        "export_split": {
            n: ",".join(it.columns) for n, it in rbmrec_cli.export_split(data).items()
        },
        "a model": {it: hasattr(model, it) for it in ("name", "read_export", "read_items")},
    }


def _parameters(function):
    return {
        it.name: {
            "position": number if it.kind is it.POSITIONAL_OR_KEYWORD else None,
            "optional": it.default is not it.empty or None,
            "default": None if it.default in (it.empty, None) else repr(it.default),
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


DESCRIPTIONS = flags, session, routes, python, results


@pytest.mark.usefixtures("small_demo")
@pytest.mark.parametrize("describe", DESCRIPTIONS)
def test_nothing_is_removed_or_changed(released, describe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    changes = broken(released[describe.__name__], describe())
    assert [it for it in changes if not any(re.search(known, it) for known in BREAKS)] == []


def test_no_old_call_lacks_something_that_is_now_required(released):
    functions, commands = python(), flags()
    for name, old in released["python"].items():
        for parameter, own in functions[name].items():
            assert parameter in old or own["optional"], f"{name} needs {parameter}"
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
    assert rbmrec_cli.__version__ == "2.0.0" and not hasattr(rbmrec_cli.Dataset, "state")
    snapshot = {}
    for describe in DESCRIPTIONS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            os.environ.update(RBMREC_HOME=folder, RBMREC_DEVICE="cpu")
            snapshot[describe.__name__] = describe()
    SNAPSHOT.write_text(_as_lines(snapshot) + "\n", "utf-8")
