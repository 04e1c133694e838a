"""One declaration gives an option's flag, keyword, check and help."""

import inspect
import pickle
import pydoc
from collections.abc import Sequence
from dataclasses import FrozenInstanceError, asdict, replace
from typing import Literal

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import rbmrec_cli
from rbmrec_cli import RbmrecError
from rbmrec_cli.cli.command import register
from rbmrec_cli.keywords import keywords, reword
from rbmrec_cli.options import Options, option


class Tea(Options):
    tea_bags: int = option(2, "How strong.", min=1, max=5)
    sugar: float = option(0.0, "In spoons.", min=0, below=3)
    cups: Sequence[int] = option((1,), "Their sizes.", min=1)
    kind: Literal["black", "green"] = option("black", "Of leaf.")
    milk: bool = option(False, "With milk.", negatable=True)


@keywords(Tea)
def brew(options: Tea):
    """Make tea."""
    return options.given()


def run(*words):
    def tea(options: Tea):
        print(options.given())

    register(app := typer.Typer(rich_markup_mode=None), "tea", tea)
    return CliRunner().invoke(app, words)


def test_a_flag_and_its_keyword_give_the_same():
    given = brew(tea_bags=np.int64(2), sugar=1, cups="3, 4", kind=None, milk=False)
    assert given == {"tea_bags": 2, "sugar": 1.0, "cups": (3, 4), "milk": False}
    assert (
        run("--tea-bags", "2", "--sugar", "1", "--cups", "3,4", "--no-milk").stdout == f"{given}\n"
    )
    assert brew() == {} and run().stdout == "{}\n"
    for text in (run("--help").stdout, pydoc.render_doc(brew)):
        assert "How strong.  [default: 2]" in text


@pytest.mark.parametrize(
    ("name", "value", "wanted"),
    [
        ("tea_bags", 6, "a whole number from 1 to 5"),
        ("tea_bags", 1.5, "a whole number from 1 to 5"),
        ("tea_bags", True, "a whole number from 1 to 5"),
        ("sugar", 3, "a number from 0 and below 3"),
        ("sugar", float("nan"), "a number from 0 and below 3"),
        ("cups", "1,0", "a list in which each is a whole number from 1 up"),
    ],
)
def test_each_interface_refuses_a_value_in_its_own_spelling(name, value, wanted):
    with pytest.raises(RbmrecError, match=f"^`{name}` must be {wanted}, not "):
        brew(**{name: value})
    result = run(flag := "--" + name.replace("_", "-"), str(value))
    assert result.exit_code == 2 and f"Error: {flag} must be {wanted}, not " in result.stderr


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Lower --tea-bags, or --sugar (--milk).", "Lower `tea_bags`, or `sugar` (`milk`)."),
        ("Use --kind green or `--tea-bags 3`.", 'Use `kind="green"` or `tea_bags=3`.'),
        ("The pot's --milk isn't '--milk'.", "The pot's `milk` isn't '--milk'."),
        ("No 'Bob's --milk tea' or \"a --milk b\".", None),
        ("Add --milk. It begins:\n  a | --milk", "Add `milk`. It begins:\n  a | --milk"),
        ("No 'cut --milk sho", None),
        ("Run `rbmrec tea --milk`, or this: rbmrec tea --sugar 1", None),
        ("Not ours: --lemon, a--milk, --milk.csv, --milky.", None),
        (
            "Cannot read my --milk log.csv. Add --milk.",
            "Cannot read my --milk log.csv. Add `milk`.",
        ),
    ],
)
def test_rewording_leaves_users_text_and_commands_alone(message, expected):
    assert reword(message, given=[["my --milk log.csv"]]) == (expected or message)


def test_the_functions_show_their_keywords():
    assert inspect.signature(rbmrec_cli.train).parameters["valid_users"].default == 10_000
    assert "top_items: Keep the N items with the most rows." in pydoc.render_doc(rbmrec_cli.prepare)
    assert "skip_bad_rows" in inspect.signature(rbmrec_cli.Recommender.update).parameters
    with pytest.raises(RbmrecError, match="takes data by position"):
        rbmrec_cli.train("a", "b")


def test_a_group_is_a_frozen_dataclass():
    tea = replace(Tea(sugar=1), milk=True)
    assert asdict(tea) == {"tea_bags": 2, "sugar": 1, "cups": (1,), "kind": "black", "milk": True}
    assert {tea} == {pickle.loads(pickle.dumps(tea))} and tea != Tea()
    assert tea.given() == {"sugar": 1, "milk": True}
    with pytest.raises(FrozenInstanceError):
        tea.sugar = 2
    with pytest.raises(RbmrecError, match="Did you mean 'genres'"):
        rbmrec_cli.Filters(genre="Drama")


def test_a_switch_of_prepare_is_inherited_unless_it_is_turned_off(cli, tmp_path):
    log = pd.DataFrame([(u, i, 1 + (u + i) % 5) for u in range(20) for i in range(u % 3, 12, 2)])
    log.columns = ["user", "item", "rating"]
    data = rbmrec_cli.prepare(log, skip_bad_rows=True, name="shop")
    model = rbmrec_cli.train(data, members="choice", hidden=4, epochs=1, name="first")
    (later := tmp_path / "later.csv").write_text("user,item,stars\n0,1,5\n0,3,4\n1,0,oops\n")
    assert model.update(later).stored.updates[0]["added"]["ratings"] == 2
    assert cli.json("eval", "--test", later)["ratings"] == 2
    for call in (model.update, lambda test, **off: rbmrec_cli.evaluate(model, test=test, **off)):
        with pytest.raises(RbmrecError, match="oops"):
            call(later, skip_bad_rows=False)
    for words in (["update"], ["eval", "--test"]):
        assert "oops" in cli.error(*words, later, "--no-skip-bad-rows")
