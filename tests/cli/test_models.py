import errno
import os
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import optuna
import pytest

from rbmrec_cli.data.dataset import Part
from rbmrec_cli.jobs import models
from rbmrec_cli.jobs.options import PruneOptions
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import write_model
from rbmrec_cli.training.trainer import Trainer


@pytest.fixture
def sweep(cli, trained):
    for name, hidden in (("tiny", 1), ("small", 8)):
        cli("train", "--name", name, "--hidden", hidden, "--epochs", 3, "--no-default")


def names(cli, *flags):
    return [model["model"] for model in cli.json("models", "list", *flags)["models"]]


def test_the_leaderboard(cli, sweep):
    assert names(cli) == ["small", "tiny", "first"]
    assert (
        names(cli, "--sort", "rmse") == names(cli, "--sort", "ndcg") == ["first", "small", "tiny"]
    )
    assert names(cli, "--data", "other") == []
    table = cli("models").stdout
    assert "hidden=8" in table and "first *" in table and "seed" not in table
    assert "Choose from" in cli.error("models", "list", "--sort", "beauty", code=2)


def test_listing_reads_headers_alone(cli, trained):
    damaged = bytearray(trained.read_bytes())
    damaged[-100] ^= 1
    trained.write_bytes(damaged)
    assert names(cli) == ["first"]
    assert "checksum" in cli.error("eval")


def test_best_goes_by_validation_among_models_of_this_split(cli, sweep, club):
    assert cli.json("eval", "--model", "best")["model"] == "first"
    Home().datasets.save(replace(club, parts=club.parts[::-1]))
    assert "as it is split now" in cli.error("eval", "--model", "best")
    cli("train", "--name", "choosy", "--members", "choice")
    cli("train", "--name", "rater", "--members", "users", "--epochs", 1)
    assert cli.json("eval", "--model", "best")["model"] == "rater"
    assert cli.json("eval", "--model", "best", "--metric", "ndcg@10")["model"] == "choosy"


def test_rm_and_prune_say_what_they_free(cli, sweep, home):
    size = (home / "models/tiny.safetensors").stat().st_size
    expected = {"removed": ["tiny"], "freed_bytes": size}
    assert cli.json("models", "prune", "--keep", 2, "--dry-run") == expected
    assert cli.json("models", "prune", "--keep", 2) == expected
    cli.error("models", "rm", "small", "nope")
    assert "freeing" in cli("models", "rm", "small").stdout
    assert names(cli) == ["first"]


@pytest.fixture
def variant(trained):
    """Registers a copy of "first" that claims other facts, each later than the one before."""
    home = Home()
    first = home.models.load("first")

    def register(name, rmse=None, data="club", config=(), **summary):
        summary |= {"metrics": first.summary["metrics"] | {"rmse": rmse}}
        summary |= {"config": first.config | dict(config)}
        summary |= {"finished": first.summary["finished"] + len(home.models.infos())}
        dataset = replace(first.dataset, name=data)
        summary = first.summary | {"default": False} | summary
        write_model(home.models.path(name), replace(first, dataset=dataset, summary=summary))

    return register


def pruned(cli, *flags):
    return sorted(cli.json("models", "prune", "--dry-run", *flags)["removed"])


def test_the_data_flag_of_the_group_limits_a_prune(cli, variant):
    variant("theirs", 0.5, data="other")
    assert pruned(cli, "--keep", 0) == []
    assert cli.json("models", "--data", "other", "prune", "--keep", 0)["removed"] == ["theirs"]
    assert names(cli) == ["first"]


def test_scores_of_different_samples_are_not_compared(cli, variant):
    variant("lucky", 0.1, config={"valid_users": 100})
    variant("unlucky", 0.2, config={"valid_users": 100})
    variant("worse", 2.0, config={"valid_users": 5000})  # which is still every user
    assert names(cli, "--sort", "rmse") == ["first", "worse", "lucky", "unlucky"]
    assert pruned(cli, "--keep", 1) == ["unlucky", "worse"]
    shown = cli("models", "show", "best")
    assert "Model: first" in shown.stderr and "--valid-users" in shown.stderr


def test_a_model_that_lacks_the_metric_does_not_lose_by_it(cli, variant):
    variant("ranker")
    assert pruned(cli, "--keep", 1) == pruned(cli, "--keep", 1, "--sort", "rmse") == []
    assert pruned(cli, "--keep", 0) == ["ranker"]
    cli("models", "use", "ranker")  # they tie, and the later one stays
    assert pruned(cli, "--keep", 1, "--sort", "ndcg") == ["first"]


def test_updated_models_are_never_best_and_the_default_one_is_never_pruned(cli, variant):
    cli("models", "use", "first")
    variant("monday", 0.1, parent="first")
    variant("tuesday", 0.2, parent="monday")
    cli("models", "use", "tuesday")
    assert cli.json("models", "show", "best")["model"] == "first"
    assert pruned(cli, "--keep", 1) == ["monday"]
    assert pruned(cli, "--keep", 0) == ["first", "monday"]


def test_prunes_at_once_remove_each_model_once(variant):
    for number in range(6):
        variant(f"worse-{number}", 2.0)
    with ThreadPoolExecutor(4) as pool:
        removals = [*pool.map(lambda _: models.prune(PruneOptions(keep=1)), range(4))]
    assert sorted(len(removal.names) for removal in removals) == [0, 0, 0, 6]


def test_rm_of_an_unfinished_run_leaves_the_model_of_its_name(cli, trained, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "finish", interrupt)
    cli("train", "--epochs", 1, "--name", "first", "--force", code=130)
    assert "To resume first" in cli("datasets", "rm", "club").stderr
    assert "finished model of that name stays" in cli("models", "rm", "first", "first").stderr
    assert names(cli) == ["first"] and cli.json("models")["unfinished"] == []


def test_a_model_outlives_its_dataset_and_its_home(cli, trained, home, tmp_path):
    expected = cli.json("recommend", "--user", 1), cli.json("eval")
    cli("datasets", "rm", "club")
    assert (cli.json("recommend", "--user", 1), cli.json("eval")) == expected
    model = ("--model", shutil.copy(trained, tmp_path))
    shutil.rmtree(home)
    assert (cli.json("recommend", "--user", 1, *model), cli.json("eval", *model)) == expected


def test_with_no_model_the_next_step_is_named(cli, prepared_club):
    assert "rbmrec train" in cli.error("eval")
    cli("train", "--epochs", 1, "--no-default")
    assert "--model best" in cli.error("eval")


@pytest.mark.parametrize("metric", ["rmse", "ndcg@10"])
def test_the_line_that_tune_prints_reproduces_its_winner(cli, prepared_club, metric):
    report = cli.json("tune", "--trials", 4, "--max-epochs", 4, "--metric", metric)
    values = [trial["value"] for trial in report["trials"]]
    assert report["metrics"][metric] == (min if metric == "rmse" else max)(values)
    assert cli.json("eval")["model"] == report["model"]
    assert cli.json(*shlex.split(report["command"])[1:])["metrics"] == report["metrics"]


def test_tune_prunes_and_never_sees_the_test_part(cli, prepared_club):
    flags = ("tune", "--trials", 10, "--epochs", 8, "--members", "users")
    trials, ratings = cli.json(*flags)["trials"], prepared_club.ratings
    assert {trial["state"] for trial in trials} == {"complete", "pruned"}
    values = ratings.values.copy()
    values[prepared_club.parts == Part.TEST] = 1
    Home().datasets.save(replace(prepared_club, ratings=ratings.with_values(values)))
    assert cli.json(*flags)["trials"] == trials


@pytest.mark.parametrize("storage", ["{}/study.log", "sqlite:///{}/study.db"])
def test_a_stored_study_is_added_to(cli, prepared_club, tmp_path, storage):
    flags = ("tune", "--trials", 2, "--study", "ours", "--storage", storage.format(tmp_path))
    cli(*flags, "--epochs", 1)
    assert len(cli.json(*flags, "--epochs", 1)["trials"]) == 4
    assert "another --study" in cli.error(*flags, "--epochs", 2)
    if "://" in storage:
        assert optuna.get_all_study_names(storage.format(tmp_path)) == ["ours"]


@pytest.mark.parametrize("text", ["user,item\n1,2\n", "one line\n", "no end", '{"a":1}\n'])
@pytest.mark.parametrize("scheme", ["", "sqlite:///"])
def test_tune_leaves_a_foreign_file_alone(cli, prepared_club, tmp_path, text, scheme):
    (path := tmp_path / "notes.txt").write_text(text)
    assert "--storage" in cli.error("tune", "--storage", f"{scheme}{path}")
    assert path.read_text() == text


def test_a_study_that_was_cut_short_goes_on(cli, prepared_club, tmp_path):
    path = tmp_path / "study.log"
    flags = ("tune", "--trials", 1, "--epochs", 1, "--members", "users", "--storage", path)
    first = cli.json(*flags)["trials"]
    whole = path.read_bytes()
    path.write_bytes(whole + whole[:30])
    assert cli.json(*flags)["trials"][:-1] == first
    path.write_bytes(whole[:5])
    assert cli.json(*flags)["trials"] == first
    path.write_bytes(damaged := whole[:30] + whole)
    assert "is damaged" in cli.error(*flags)
    assert path.read_bytes() == damaged


def test_a_full_disk_costs_a_study_only_the_trial_at_hand(
    cli, prepared_club, tmp_path, monkeypatch
):
    path = tmp_path / "study.log"
    flags = ("tune", "--trials", 1, "--epochs", 1, "--members", "users", "--storage", path)
    first, finish = cli.json(*flags)["trials"], Trainer.finish

    def half_written(_):
        os.truncate(path, path.stat().st_size - 9)
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_disk(trainer):
        patch.setattr(os, "fsync", half_written)
        return finish(trainer)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "finish", fill_disk)
        assert "--storage: No space left" in cli.error(*flags)
    trials = cli.json(*flags)["trials"]
    assert [trials[0], trials[-1]["state"]] == [*first, "complete"]
