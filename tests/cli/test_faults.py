"""Interruptions, kills and full disks lose nothing."""

import errno
import json
import os
import signal
import time

import numpy as np
import pytest

from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs import train
from rbmrec_cli.store.home import Home
from rbmrec_cli.training.learner import Learner
from rbmrec_cli.training.trainer import Trainer

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def weights(name):
    rbms = Home().models.load(name).model.members.values()
    return np.concatenate([array.ravel() for rbm in rbms for array in rbm.weights.values()])


def raising(error):
    def fail(*args, **options):
        raise error

    return fail


@pytest.mark.parametrize("stop_at", [2, 9, "finish"])
def test_an_interrupted_run_resumes_to_the_weights_of_an_unbroken_one(
    cli, trained, monkeypatch, stop_at
):
    flags = ["--hidden", 16, "--momentum", 0.5, "--patience", 2, "--weight-decay", 0]
    whole = cli.json("train", *flags, "--no-default")
    learn, before = Learner.learn, trained.read_bytes()

    def interrupted(self, k):
        learn(self, k)
        if self.progress.epoch == stop_at:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "learn", interrupted)
        patch.setattr(Trainer, "finish", raising(KeyboardInterrupt))
        notes = cli.error("train", *flags, "--name", "first", "--force", code=130)
    assert "--resume first" in notes
    assert trained.read_bytes() == before
    assert cli.json("models")["unfinished"] == ["first"]
    resumed = cli.json("train", "--resume", "first")
    assert np.array_equal(weights("first"), weights(whole["model"]))
    assert [e["losses"] for e in resumed["epochs"]] == [e["losses"] for e in whole["epochs"]]
    assert cli.json("models")["unfinished"] == []
    assert "has finished" in cli.error("train", "--resume", "first")


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_signalled_run_keeps_its_state_and_never_becomes_the_default(
    cli, spawn, trained, home, name
):
    process = spawn("train", "--name", "long", "--epochs", 100_000, "--threads", 1)
    while not (home / "runs/long.safetensors").exists():
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(getattr(signal, name))
    process.communicate(timeout=60)
    assert process.returncode == (130 if name == "SIGTERM" else -9)
    assert cli.json("eval")["model"] == "first"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Learner, "learn", raising(KeyboardInterrupt))
        assert "Resuming after epoch" in cli.error("train", "--resume", "long", code=130)
    assert cli.json("models", "rm", "long")["freed_bytes"] > 0


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize(
    "where", ["rbmrec_cli.store.tensor_file.save_file", "os.fsync", "os.replace"]
)
def test_a_failed_write_leaves_the_earlier_model_whole(cli, trained, monkeypatch, number, where):
    before = trained.read_bytes()
    monkeypatch.setattr(where, raising(OSError(number, os.strerror(number))))
    message = cli.error("train", "--epochs", 1, "--name", "first", "--force")
    assert os.strerror(number) in message
    assert trained.read_bytes() == before
    assert [path.name for path in trained.parent.glob(".rbmrec-*")] == []


def test_a_run_goes_on_when_its_state_cannot_be_saved(cli, prepared_club, monkeypatch):
    monkeypatch.setattr(train, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(train, "write_run", raising(RbmrecError("No space.")))
    assert "cannot be resumed" in cli("train", "--epochs", 2).stderr
    assert len(cli.json("models")["models"]) == 1


def test_a_read_only_folder_is_found_before_the_work(cli, prepared_club, home, monkeypatch):
    (home / "models").mkdir()
    monkeypatch.setattr("os.mkdir", raising(PermissionError(13, "Permission denied")))
    monkeypatch.setattr(Learner, "learn", raising(AssertionError("it trained")))
    assert "Permission denied" in cli.error("train")


@posix
def test_a_kill_in_the_middle_of_a_save_leaves_the_earlier_model_whole(
    cli, spawn, trained, tmp_path
):
    (tmp_path / "sitecustomize.py").write_text(
        "import os\nos.fsync = lambda _: os.kill(os.getpid(), 9)\n"
    )
    before, environment = trained.read_bytes(), os.environ | {"PYTHONPATH": str(tmp_path)}
    process = spawn("train", "--epochs", 1, "--name", "first", "--force", env=environment)
    process.communicate()
    assert process.returncode == -9
    assert trained.read_bytes() == before
    assert [model["model"] for model in cli.json("models")["models"]] == ["first"]


def test_a_name_taken_during_a_run_costs_neither_model(cli, trained, monkeypatch):
    finish, before = Trainer.finish, trained.read_bytes()

    def overtaken(self):
        trained.with_stem("race").write_bytes(before)
        return finish(self)

    monkeypatch.setattr(Trainer, "finish", overtaken)
    report = json.loads(cli("train", "--epochs", 1, "--name", "race", "--json").stdout)
    assert report["model"].startswith("race-")
    assert trained.with_stem("race").read_bytes() == before
