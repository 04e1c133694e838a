"""What a first-time user reads: help, legends, notes and the pictures of a sweep."""

import re
import shutil

import pytest
import typer
from matplotlib.figure import Figure

from rbmrec_cli.cli import epochs, terminal
from rbmrec_cli.cli.app import app
from rbmrec_cli.cli.plots import Plot
from rbmrec_cli.store.home import Home


def commands(words=(), command=None):
    command = command or typer.main.get_command(app)
    yield words, command
    for name, below in getattr(command, "commands", {}).items():
        yield from commands((*words, name), below)


def test_every_help_fits_80_columns_and_has_every_flag_and_command():
    for words, command in commands():
        text = command.get_help(typer.Context(command, terminal_width=80))
        assert [line for line in text.splitlines() if len(line) > 80] == [], words
        flags = [it for it in command.params if it.param_type_name == "option" and not it.hidden]
        for name in [it.opts[0] for it in flags] + [*getattr(command, "commands", ())]:
            assert re.search(rf"(?m)^  (-\w, )?{name}\b", text), (words, name)
        assert "<str>" not in text and "<list" not in text


def test_the_help_of_train_begins_with_the_usual_flags(cli):
    text = cli("train", "--help").stdout
    first = re.search(r"(?ms)^Training:\n(.*?)\n\n", text)[1]
    flags = re.findall(r"(?m)^  (--[\w-]+)", first)
    assert flags[:4] == ["--hidden", "--k", "--epochs", "--lr"] and "--device" in flags
    assert re.search(r"(?m)^  --[\w-]+", text)[0] == "  --hidden" and "learning rate" in first


def test_a_first_run_says_what_it_trains_and_gives_no_warning(cli, prepared_club):
    train = cli("train", "--hidden", 100, "--k", 10, "--epochs", 10, "--name", "card")
    runs = [train, cli("eval"), cli("recommend", "--user", 1)]
    notes = [it for run in runs for it in run.stderr.splitlines() if "Compiling" not in it]
    assert [it for it in notes if not it.startswith("epoch ")] == [
        "Dataset: club",
        "Training card on cpu",
        "3 RBMs: users and items for ratings, choice for lists. Just one: --members users",
        "Next: rbmrec recommend --user 1, or rbmrec eval",
        *["Model: card, of club"] * 2,
    ]
    for text in (train.stdout, *runs[1].stdout.split("\n\n"), cli("models").stdout):
        assert re.search("Lower is better for .*rmse.*, higher for (ndcg|recall)", text)
    assert max(len(line.rstrip()) for run in runs for line in run.stdout.splitlines()) <= 80


def test_every_table_of_scores_ends_in_a_legend(cli, trained):
    legends = {
        "similar 4": "score: how alike",
        "audience 4": "score: higher",
        "predict --user 1 --item 4": "basis: ",
        "predict --rate 5=5 --item 4": "basis: ",
        "recommend --user 1": "score: ",
        "inspect --units 1": "The items with",
        "models show": "validation: ",
    }
    for command, legend in legends.items():
        last = cli(*command.split()).stdout.splitlines()[-1].rstrip()
        assert last.startswith(legend) and len(last) <= 80, command
    alone = cli("train", "--members", "users", "--method", "pcd", "--hidden", 4, "--epochs", 1)
    assert "One RBM: users for ratings and lists." in alone.stderr
    assert "(distance to the chains)" in alone.stdout and "reconstruction" not in alone.stdout


def test_a_legend_says_which_way_is_better_and_takes_no_side_on_novelty():
    assert terminal.better(["ndcg@5", "ndcg@10", "novelty@5"]) == "Higher is better for ndcg."
    assert terminal.better(["rmse", "mse", "mae", "map@3"]) == (
        "Lower is better for rmse to mae, higher for map."
    )
    assert terminal.better(["coverage@10"]) == ""


def test_the_epochs_of_four_rbms_fit_80_columns(capsys):
    losses = dict.fromkeys(["users", "items", "choice", "next"], 0.5)
    epoch = {"losses": losses, "trained": losses, "valid_rmse": 0.9, "valid_ndcg@10": 0.1}
    terminal.console().print(epochs.table(
        [epoch | {"epoch": k, "k": k, "seconds": 100.0} for k in (1, 10)]
    ))  # fmt: skip
    assert max(len(line.rstrip()) for line in capsys.readouterr().out.splitlines()) <= 80


def test_purchases_are_not_called_ratings(cli, tmp_path):
    for name, users in (("orders.csv", range(30)), ("more.csv", range(25, 33))):
        rows = [f"c{user},p{(user + len(name) * n) % 17}\n" for user in users for n in range(5)]
        (tmp_path / name).write_text("customer,product\n" + "".join(rows))
    shown = [cli("prepare", tmp_path / "orders.csv")]
    cli("train", "--hidden", 4, "--epochs", 1, "--name", "first")
    shown += [cli("update", tmp_path / "more.csv"), cli("datasets", "show")]
    assert "times chosen" in cli("search", "p3").stdout
    assert "such as first" in cli.error("eval") and "implicit" not in shown[1].stderr
    for run in [*shown, cli("update", "--undo")]:
        assert "interactions" in run.stdout and "rating" not in run.stdout


@pytest.fixture
def panels(monkeypatch):
    """The axes of the last figure, which is not rendered."""
    found = []
    monkeypatch.setattr(
        Figure, "savefig", lambda it, *_, **__: found.__setitem__(slice(None), it.axes)
    )
    return found


def test_a_sweep_has_a_line_through_the_means_over_seeds(panels, tmp_path):
    models = [
        {"data": "d", "config": {"hidden": hidden, "k": k, "seed": seed}}
        | {"metrics": {"rmse": hidden + 10 * k + seed}}
        for hidden in (64, 8, 1)
        for k in (1, 3)
        for seed in (0, 2)
    ]
    Plot(plot=tmp_path / "sweep.png").sweep(models, ["k", "hidden", "seed"], ["rmse"])
    assert [(it.get_xlabel(), it.get_xscale()) for it in panels] == [
        ("--hidden", "log"), ("--k", "linear"),
    ]  # fmt: skip
    assert panels[0].lines[1].get_xydata().tolist() == [[1, 32], [8, 39], [64, 95]]
    assert [it.get_text() for it in panels[0].get_legend().texts] == ["k=1", "k=3"]


def test_a_setting_that_some_models_left_blank_is_drawn_in_order(panels, tmp_path):
    models = [
        {"data": "d", "config": {"epochs": it}, "metrics": {"rmse": 1}} for it in (None, 10, 5)
    ]
    Plot(plot=tmp_path / "sweep.png").sweep(models, ["epochs"], ["rmse"])
    assert [it.get_text() for it in panels[0].get_xticklabels()] == ["5", "10", "default"]


def test_models_are_drawn_together(cli, trained, club, panels, tmp_path):
    plot, first = ("--plot", tmp_path / "picture.svg"), cli.json("models", "show")
    cli("models", "list", *plot)
    assert panels[0].patches[0].get_width() == first["metrics"]["rmse"]
    other = cli.json("train", "--preset", "softmax", "--epochs", 3, "--name", "b")
    cli("models", *plot, "--sort", "mae")
    drawn = [y for it in panels[0].collections for _, y in it.get_offsets()]
    assert sorted(drawn) == [first["metrics"]["mae"], other["metrics"]["mae"]]
    both = cli.json("models", "show", "first", "b", *plot)["models"]
    (rmse,) = (it for it in panels if "RMSE" in it.get_title())
    assert [[*it.get_ydata()] for it in rmse.lines] == [
        [epoch["valid_rmse"] for epoch in it["epochs"]] for it in both
    ]
    assert rmse.lines[1].get_label().startswith("b (preset=softmax")
    shutil.rmtree(Home().models.root)
    assert "needs a model" in cli.error("models", "list", *plot)
