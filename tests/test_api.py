"""The jobs from Python: the commands' results, and nothing printed or stored unless asked."""

import numpy as np
import pandas as pd
import pytest
import typer
from safetensors.numpy import load_file

import rbmrec_cli
from rbmrec_cli import RbmrecError
from rbmrec_cli.cli.app import app
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.store import tensor_file

QUICK = {"hidden": 8, "epochs": 2}


@pytest.fixture(scope="module")
def frame():
    users, items, stars = synthetic(80, 30, 900)
    times = 10**9 + np.random.default_rng(0).permutation(len(stars))
    return pd.DataFrame({"user": users + 1, "item": items + 1, "rating": stars, "time": times})


@pytest.fixture(scope="module")
def data(frame):
    return rbmrec_cli.prepare(frame, ratios=(80, 10, 10))


@pytest.fixture(scope="module")
def model(data):
    return rbmrec_cli.train(data, device="cpu", **QUICK)


def test_the_same_data_and_seed_give_the_commands_model(cli, frame, home, tmp_path, capfd):
    data = rbmrec_cli.prepare(frame, split="latest", ratios=(80, 10, 10), seed=3)
    epochs, settings = [], {"members": ["choice", "users"], "k_schedule": "1,2", "stack": 4}
    model = rbmrec_cli.train(data, seed=np.int64(5), on_epoch=epochs.append, **settings, **QUICK)
    scores = rbmrec_cli.evaluate(model, top=[5, 10], against="bias")
    simple = rbmrec_cli.baseline(data, ["bias", "popular"])
    assert capfd.readouterr() == ("", "") and not home.exists()

    frame.to_csv(path := tmp_path / "ratings.csv", index=False)
    cli("prepare", path, "--split", "latest", "--ratios", "80/10/10", "--seed", 3)
    flags = "--members users,choice --k-schedule 1,2 --stack 4 --hidden 8 --epochs 2 --seed 5"
    report = cli.json("train", *flags.split())
    ours, theirs = load_file(model.save(tmp_path / "model.safetensors")), load_file(report["path"])
    assert ours.keys() == theirs.keys()
    for name in ours.keys() - {"curves", "checksums"}:  # which hold the seconds
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)
    assert [it["losses"] for it in epochs] == [it["losses"] for it in report["epochs"]]
    judged = cli.json("eval", "--top", "5,10", "--against", "bias")
    assert (scores.metrics, scores.document["against"]) == (judged["metrics"], judged["against"])
    results = cli.json("baseline", "bias", "popular")["results"]
    assert simple.metrics == {it["name"]: it["metrics"] for it in results}


def test_a_name_registers_and_is_guarded(cli, frame):
    data = rbmrec_cli.prepare(frame, name="shop")
    model = rbmrec_cli.train(name="mine", **QUICK)
    assert cli.json("eval")["metrics"] == rbmrec_cli.evaluate().metrics
    assert rbmrec_cli.load().recommend(1) == model.recommend(1)
    assert [*rbmrec_cli.baseline("shop", "bias", model="best").metrics] == ["bias", "mine"]
    with pytest.raises(RbmrecError, match="`force`"):
        rbmrec_cli.train(data, name="mine")
    with pytest.raises(RbmrecError, match="`force`"):
        rbmrec_cli.prepare(frame, name="shop", split="user")


@pytest.mark.parametrize("stored", [True, False])
def test_a_named_run_can_be_resumed_if_its_data_is_stored(cli, frame, stored):
    def interrupt(_):
        raise KeyboardInterrupt

    data = rbmrec_cli.prepare(frame, name="shop" if stored else None)
    with pytest.raises(KeyboardInterrupt):
        rbmrec_cli.train(data, name="long", on_epoch=interrupt, **QUICK)
    assert cli.json("models")["unfinished"] == ["long"] * stored
    if stored:
        whole = rbmrec_cli.train(data, **QUICK)
        assert rbmrec_cli.train(resume="long").recommend(1) == whole.recommend(1)


def test_another_tools_predictions_are_scored_on_the_exported_split(data, model):
    test = rbmrec_cli.export_split(data)["test"]
    theirs = test[["user", "item"]].assign(predicted_rating=3.0)
    scores = rbmrec_cli.evaluate(data=data, predictions=theirs, against=model)
    assert scores.metrics["mae"] == pytest.approx((test["rating"] - 3).abs().mean())
    assert scores.to_frame().set_index("metric").loc["mae", "difference"] != 0


def test_a_large_model_that_is_read_in_parts_does_every_job(model, tmp_path, monkeypatch):
    path = model.save(tmp_path / "model.safetensors")
    jobs = [
        lambda it: rbmrec_cli.evaluate(it).metrics,
        lambda it: it.recommend(1, before="test"),
        lambda it: rbmrec_cli.export_split(it)["test"].to_dict(),
        lambda it: rbmrec_cli.train(it, refit=True, **QUICK).recommend(1),
        lambda it: it.save(tmp_path / "copy.safetensors").read_bytes(),
    ]
    expected = [job(rbmrec_cli.load(path)) for job in jobs]
    monkeypatch.setattr(tensor_file, "_LAZY_FILE_BYTES", 0)
    monkeypatch.setattr(tensor_file, "_LAZY_TENSOR_BYTES", 0)
    assert [job(rbmrec_cli.load(path)) for job in jobs] == expected


@pytest.mark.parametrize(
    ("function", "keywords", "cause"),
    [
        ("train", {"hiden": 8}, "Did you mean 'hidden'"),
        ("train", {"hidden": "many"}, "whole number"),
        ("train", {"hidden": 2.5}, "whole number"),
        ("train", {"hidden": True}, "whole number"),
        ("train", {"hidden": 0}, "`hidden`"),
        ("train", {"lr": "fast"}, "a number"),
        ("train", {"stack": [4, "x"]}, "a list"),
        ("train", {"members": "nobody"}, "`members`"),
        ("train", {"name": 7}, "text"),
        ("train", {"on_epoch": True}, "a function"),
        ("train", {"device": "tpu"}, "no device"),
        ("train", {"threads": 0}, "`threads`"),
        ("train", {"resume": "x", "hidden": 3}, "Leave out `hidden`"),
        ("train", {"data": "nothing"}, "no dataset named"),
        ("train", {"data": {"user": [1]}}, "DataFrame"),
        ("prepare", {"save": True}, "no keyword 'save'"),
        ("prepare", {"split": "loo"}, "leave-one-out"),
        ("prepare", {"ratios": (1, 2)}, "`ratios`"),
        ("prepare", {"seed": -1}, "`seed`"),
        ("prepare", {"top_items": "ten"}, "whole number"),
        ("prepare", {"implicit": "no"}, "True or False"),
        ("prepare", {"source": "nothing.csv"}, "nothing.csv"),
        ("evaluate", {"top": 0}, "`top`"),
        ("evaluate", {"split": "train"}, "`split`"),
        ("evaluate", {"model": 3}, "no model"),
        ("evaluate", {"against": "nothing"}, "nothing"),
        ("baseline", {"methods": ["magic"]}, "magic"),
        ("baseline", {"factors": "x"}, "whole number"),
    ],
)
def test_a_wrong_keyword_or_value_is_named(frame, data, model, function, keywords, cause):
    first = {"prepare": {"source": frame}, "evaluate": {"model": model}}.get(
        function, {"data": data}
    )
    with pytest.raises(RbmrecError, match=cause):
        getattr(rbmrec_cli, function)(**first | keywords)


@pytest.mark.parametrize("command", ["prepare", "train", "eval", "baseline", "crossval"])
def test_every_flag_but_those_of_output_is_a_keyword(command):
    flags = typer.main.get_command(app).commands[command].params
    names = {it.opts[0][2:].replace("-", "_") for it in flags if it.param_type_name == "option"}
    names -= {"format", "json", "out", "raw", "plot", "quiet", "debug"}
    function = getattr(rbmrec_cli, {"eval": "evaluate"}.get(command, command))
    with pytest.raises(RbmrecError, match=r"nothing to prepare|no dataset yet"):
        function(*[None] * (command == "prepare"), **dict.fromkeys(names))


def test_an_id_with_an_accent_is_the_same_by_every_way_in(cli, frame, tmp_path):
    composed, combining = "\u00e91", "e\u03011"
    accented = frame.assign(**{it: "e\u0301" + frame[it].astype(str) for it in ("user", "item")})
    model = rbmrec_cli.train(rbmrec_cli.prepare(accented), **QUICK)
    path, expected = model.save(tmp_path / "model.safetensors"), model.recommend(composed)
    assert model.recommend(combining) == expected
    assert model.similar(combining) == model.similar(composed)
    first, second = model.predict([(combining, combining), (composed, composed)])
    assert (first.predicted_rating, first.basis) == (second.predicted_rating, second.basis)
    found = cli.json("recommend", "--model", path, "--user", combining)["recommendations"]
    assert found == [it.as_row() for it in expected]


def test_each_of_several_exports_is_used(cli, model, tmp_path):
    path, files = (
        model.save(tmp_path / "model.safetensors"),
        [tmp_path / "a.csv", tmp_path / "b.csv"],
    )
    for item, file in enumerate(files, 1):
        file.write_text(f"item,rating\n{item},5\n")
    flags = ("--model", path, "--top", 30, "--from", files[0], "--from", files[1])
    listed = [row["item"] for row in cli.json("recommend", *flags)["recommendations"]]
    assert len(listed) == 28 and not {"1", "2"} & {*listed}
    assert [it.item for it in model.recommend(exports=files, top=30)] == listed


def test_python_and_the_commands_refuse_a_model_whose_data_was_split_anew(cli, frame):
    rbmrec_cli.train(rbmrec_cli.prepare(frame, name="shop"), name="old", **QUICK)
    rbmrec_cli.prepare(frame, name="shop", split="user", force=True)
    for name, function in {"eval": rbmrec_cli.evaluate, "baseline": rbmrec_cli.baseline}.items():
        assert "prepared differently" in cli.error(name, "--model", "old")
        with pytest.raises(RbmrecError, match="prepared differently"):
            function(model="old")
