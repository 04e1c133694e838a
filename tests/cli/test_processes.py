"""The executable as a process: what it imports, and many of it at once."""

import json
import re
import socket
import subprocess
import sys
import time

import pytest
from safetensors.numpy import load_file

from rbmrec_cli import __version__
from rbmrec_cli.store.home import Home


def imported(*args):
    command = [sys.executable, "-X", "importtime", *map(str, args)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_each_job_imports_no_more_than_it_needs(trained):
    assert not imported("-m", "rbmrec_cli", "--help") & {"numpy", "rich"}
    heavy = {"torch", "numba", "pandas"}
    assert imported("-m", "rbmrec_cli", "recommend", "--user", 1) & {"numpy", *heavy} == {"numpy"}
    assert imported("-m", "rbmrec_cli", "train", "--epochs", 1) & heavy == {"numba"}
    program = "import rbmrec_cli; rbmrec_cli.load().recommend(ratings={'the matirx': 5})"
    assert not imported("-c", program) & {"typer", *heavy}


def test_version_and_examples_in_every_help(cli):
    assert cli("--version").stdout == f"rbmrec {__version__}\n"
    groups = cli("-h").stdout.partition("Start here:")[2].partition("Options:")[0]
    names = re.findall(r"^  (\S+)", groups, re.M)
    assert {"train", "models"} < {*names}
    for name in names:
        assert f"rbmrec {name}" in cli(name, "-h").stdout.partition("Examples:")[2]


@pytest.mark.parametrize("kind", ["table", "csv"])
def test_a_closed_pipe_ends_quietly(spawn, trained, kind):
    with spawn("recommend", "--all", "--format", kind, "--quiet") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_runs_at_once_all_register_and_agree(cli, spawn, prepared_club):
    # With sampled items, the last bit of every sum reaches the weights.
    flags = ("--members", "choice", "--sampled-items", 60, "--epochs", 4, "--threads", 1, "--json")
    runs = [spawn("train", *flags) for _ in range(4)]
    while any(run.poll() is None for run in runs):
        Home().models.infos(on_error=pytest.fail)
        time.sleep(0.005)
    names = {json.loads(run.communicate()[0])["model"] for run in runs}
    assert len(names) == 4
    assert {model["model"] for model in cli.json("models")["models"]} == names
    files = [load_file(Home().models.path(name)) for name in names]
    assert len({tensors["rbm.choice.w"].tobytes() for tensors in files}) == 1


def test_two_processes_under_torchrun_match_one(cli, prepared_club):
    flags = ["--hidden", "16", "--epochs", "4", "--batch-size", "50", "--json"]
    flags += ["--members", "users,items,choice,next"]
    alone = json.loads(cli("train", *flags).stdout)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    command = [sys.executable, *launcher.split(), "-m", "rbmrec_cli", "train", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    together = json.loads(done.stdout)
    assert together["metrics"]["rmse"] == pytest.approx(alone["metrics"]["rmse"], abs=0.003)
    assert together["epochs"][0]["losses"] == pytest.approx(alone["epochs"][0]["losses"], rel=0.02)
    assert done.stderr.count("Dataset: club") == 1
    assert len(cli.json("models")["models"]) == 2
