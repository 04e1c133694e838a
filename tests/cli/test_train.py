import json

import numpy as np
import pytest
import torch

from rbmrec_cli.store.home import Home
from rbmrec_cli.training.trainer import Trainer

QUICK = ("--hidden", 8, "--epochs", 2)
OVERFIT = ("--hidden", 16, "--max-epochs", 12, "--lr", 0.1, "--weight-decay", 2, "--choice-lr", 0.2)
OVERFIT += ("--batch-size", 60)


def weights(name):
    rbms = Home().models.load(name).model.members.values()
    return np.concatenate([array.ravel() for rbm in rbms for array in rbm.weights.values()])


def names(cli):
    return [model["model"] for model in cli.json("models")["models"]]


@pytest.fixture(scope="module")
def overfitted(cli, club, tmp_path_factory):
    """The weights of a run that overfits, so that stopping and keeping have something to decide."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RBMREC_HOME", str(tmp_path_factory.mktemp("overfitted")))
        Home().datasets.save(club)
        report = cli.json("train", *OVERFIT, "--data", "club", "--device", "cpu", "--threads", 1)
        assert min(report["best_epoch"].values()) < len(report["epochs"])
        return weights(report["model"])


def test_the_report(cli, prepared_club):
    report = cli.json("train", "--hidden", 8, "--k", 2, "--epochs", 3)
    assert (report["data"], names(cli)) == ("club", [report["model"]])
    assert None not in [report["config"][name] for name in ("lr", "choice_lr", "batch_size")]
    assert [epoch["epoch"] for epoch in report["epochs"]] == [1, 2, 3]
    for epoch in report["epochs"]:
        assert list(epoch["losses"]) == list(report["best_epoch"]) == ["users", "items", "choice"]
        assert epoch["train_loss"] == epoch["losses"]["users"]
        assert 0 < epoch["seconds"] < report["seconds"]
        assert 0.75 < epoch["valid_rmse"] < 0.83 and epoch["valid_ndcg@10"] > 0.18
    assert report["metrics"] == pytest.approx(cli.json("eval", "--split", "valid")["metrics"])


def test_the_table_and_the_notes(cli, prepared_club):
    result = cli("train", *QUICK, "--name", "mine")
    assert "choice loss" in result.stdout and "mine" in result.stdout
    assert "Dataset: club" in result.stderr and "Next: rbmrec recommend" in result.stderr
    assert cli("train", *QUICK, "--quiet").stderr == ""


@pytest.mark.parametrize(
    "flags",
    [
        "--hidden 9", "--k 2", "--k-schedule 1,3", "--batch-size 50", "--lr 0.001", "--seed 1",
        "--weight-decay 1", "--momentum 0.5", "--choice-lr 0.001", "--choice-weight-decay 100",
        "--units softmax", "--units binary", "--features 2", "--members items", "--patience 1",
        "--keep last", "--final-epochs 1", "--sampled-items 20", "--valid-users 20", "--refit",
        "--max-epochs 2",
    ],
)  # fmt: skip
def test_each_flag_changes_the_result(cli, prepared_club, overfitted, flags):
    cli("train", *OVERFIT, *flags.split(), "--name", "changed")
    assert not np.array_equal(overfitted, weights("changed"))


def test_no_flag_changes_nothing(cli, prepared_club, overfitted):
    cli("train", *OVERFIT, "--name", "same")
    assert np.array_equal(overfitted, weights("same"))


@pytest.mark.parametrize("members", ["users", "items", "choice", "items,choice"])
def test_any_member_stands_alone(cli, prepared_club, members):
    report = cli.json("train", *QUICK, "--members", members)
    assert list(report["best_epoch"]) == members.split(",")
    assert (cli.json("eval")["metrics"]["rmse"] is None) == (members == "choice")
    for who in (("--user", 1), ("--rate", "4=5")):
        assert len(cli.json("recommend", *who, "--explain")["recommendations"]) == 10
    assert len(cli.json("similar", 4)["similar"]) == 10
    for side, count in (("users", 600), ("items", 120)):
        assert len(cli.json("export", side)[side]) == count


@pytest.mark.parametrize("preset", ["fast", "binary", "dense", "softmax"])
def test_a_preset_gives_way_to_flags_and_its_model_serves(cli, prepared_club, preset):
    config = cli.json("train", "--preset", preset, *QUICK)["config"]
    assert (config["preset"], config["hidden"], config["epochs"]) == (preset, 8, 2)
    assert config["keep"] == "last"
    assert (
        1
        <= cli.json("predict", "--user", 1, "--item", 9)["predictions"][0]["predicted_rating"]
        <= 5
    )
    assert len(cli.json("recommend", "--rate", "4=5")["recommendations"]) == 10
    assert ("sampled_loss" in cli.json("eval")["metrics"]) == (preset == "binary")


@pytest.mark.parametrize(
    "flags",
    [
        "--hidden 0", "--k 0", "--epochs 0", "--lr 0", "--lr nan", "--weight-decay -1", "--seed -1",
        "--momentum 1", "--members users,nobody", "--stack 4,x", "--k 2 --k-schedule 1,3",
        "--epochs 2 --patience 1", "--device tpu", "--threads 0", "--json --format csv",
        "--plot curves.gif", "--resume a --hidden 3", "--refit --final-epochs 0", "--lr 1e300",
        "--next-dropout 1", "--next-hidden 0",
    ],
)  # fmt: skip
def test_wrong_usage_exits_2_before_anything_else(cli, flags):
    assert flags.split()[0].strip("-") in cli.error("train", *flags.split(), code=2)


@pytest.mark.parametrize("name", ["../up", "a/b", "", "best", ".hidden", "nul"])
def test_a_name_stays_in_its_folder(cli, prepared_club, name):
    assert "name" in cli.error("train", "--name", name, code=2)


def test_errors_name_the_next_step(cli, home, tmp_path):
    assert "rbmrec fetch" in cli.error("train")
    assert "rbmrec datasets" in cli.error("train", "--data", "nope")
    assert "rbmrec models" in cli.error("train", "--resume", "nope")
    assert "Cannot write" in cli.error("train", "--out", tmp_path / "no" / "report.json")
    if not torch.cuda.is_available():
        assert "--device cpu" in cli.error("train", "--device", "cuda")


def test_a_size_past_the_limit_is_refused(cli, prepared_club):
    assert "Lower --hidden" in cli.error("train", "--hidden", 10**9)
    assert "--stack" in cli.error("train", "--stack", "999999,999999")


def test_running_out_of_gpu_memory_names_the_flags(cli, prepared_club, monkeypatch):
    def fail(_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(Trainer, "epochs", fail)
    assert "Lower --hidden or --batch-size" in cli.error("train")


def test_divergence_exits_3_and_registers_nothing(cli, prepared_club):
    assert "Lower --lr" in cli.error("train", *QUICK, "--lr", 1e9, code=3)
    assert cli.json("models") == {"models": [], "unfinished": []}


def test_a_name_is_only_replaced_by_force(cli, trained):
    before = trained.read_bytes()
    assert "--force" in cli.error("train", *QUICK, "--name", "first")
    cli.error("train", *QUICK, "--lr", 1e9, "--name", "first", "--force", code=3)
    assert trained.read_bytes() == before
    cli("train", *QUICK, "--name", "first", "--force")
    assert cli.json("models", "show", "first")["config"]["hidden"] == 8


def test_the_default_is_the_latest_that_wants_to_be(cli, trained):
    cli("train", *QUICK, "--name", "aside", "--no-default")
    assert cli.json("eval")["model"] == "first"
    cli("train", *QUICK, "--name", "second")
    assert cli.json("eval")["model"] == "second"


def test_it_says_when_it_loses_to_a_baseline(cli, prepared_club):
    assert "loses to the `bias`" in cli("train", "--preset", "dense", *QUICK).stderr
    assert "loses" not in cli("train", "--epochs", 6).stderr


def test_tiny_implicit_data_trains_and_says_it_is_too_little(cli, inputs):
    cli("prepare", inputs / "purchases.csv", "--ratios", "100/0/0")
    result = cli("train", "--json")
    report = json.loads(result.stdout)
    assert "too little" in result.stderr
    assert report["config"]["members"] == ["choice"]
    assert set(report["metrics"].values()) == {None}
    assert "only the choice and next RBMs" in cli.error("train", "--members", "users")
    assert "--ratios" in cli.error("eval")
    assert "recommend" in cli.error("predict", inputs / "purchases.csv")
    assert cli.json("recommend", "--all")["recommendations"][0]["predicted_rating"] is None


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml")])
def test_plots(cli, prepared_club, tmp_path, suffix, start):
    path = tmp_path / f"plot.{suffix}"
    commands = [("train", *QUICK, "--name", "$x^$"), ("models", "show"), ("baseline",)]
    for command in commands if suffix == "svg" else commands[:1]:  # one function saves them all
        cli(*command, "--plot", path)
        assert path.read_bytes().startswith(start)
        path.unlink()


@pytest.mark.filterwarnings("error")
def test_a_plot_of_a_name_in_another_script_raises_no_warning(cli, trained, tmp_path):
    trained.rename(trained.with_stem("映画𓀀"))  # no font of ours has the hieroglyph
    assert "boxes" in cli("models", "show", "--plot", tmp_path / "plot.png").stderr
    assert "boxes" not in cli("models", "show", "--plot", tmp_path / "plot.svg").stderr
    assert "映画𓀀, trained on club</text>" in (tmp_path / "plot.svg").read_text("utf-8")


def test_a_missing_extra_says_what_to_install(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    assert "pip install matplotlib" in cli.error("train", "--plot", tmp_path / "plot.png")
    assert "pip install optuna" in cli.error("tune")
    assert "pipx inject rbmrec fastapi uvicorn prometheus_client" in cli.error("serve")


def test_the_demo_stores_nothing(cli, home):
    result = cli("demo", "--json")
    report = json.loads(result.stdout)
    assert "synthetic" in result.stderr and result.stderr.endswith("rbmrec serve --demo\n")
    assert report["eval"]["metrics"]["rmse"] < report["eval"]["baselines"]["rmse"]["value"]
    assert sum(int(row["item"]) % 12 == 1 for row in report["recommendations"]) >= 5  # Action
    scores, first = report["next"]["eval"], report["next"]["recommendations"][0]
    assert scores["metrics"]["ndcg@10"] > scores["baselines"]["ndcg@10"]["value"]
    assert first["title"].endswith("Part 3")
    assert not home.exists()
