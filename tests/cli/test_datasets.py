import pytest


@pytest.fixture
def prepared(cli, inputs):
    return {
        name: cli.json("prepare", inputs / f"{name}.csv", "--ratios", "100/0/0")
        for name in ("purchases", "ids")
    }


def listed(cli):
    return [(found["data"], found["default"]) for found in cli.json("datasets")["datasets"]]


def test_with_no_dataset_the_next_step_is_named(cli):
    assert listed(cli) == []
    assert "rbmrec fetch" in cli.error("datasets", "show")


def test_list(cli, prepared):
    assert listed(cli) == [("ids", True), ("purchases", False)]
    assert cli.json("datasets", "list") == cli.json("datasets")
    assert "purchases" in cli("datasets").stdout


def test_show_repeats_what_prepare_said(cli, prepared):
    assert cli.json("datasets", "show", "purchases") == prepared["purchases"]
    assert cli.json("datasets", "show") == prepared["ids"]


def test_rm_says_what_it_frees_and_moves_the_default(cli, home, prepared):
    size = (home / "datasets/ids.safetensors").stat().st_size
    assert cli.json("datasets", "rm", "ids") == {"removed": "ids", "freed_bytes": size}
    assert listed(cli) == [("purchases", True)]
    assert "freeing" in cli("datasets", "rm", "purchases").stdout
    assert "rbmrec fetch" in cli.error("datasets", "show")


@pytest.mark.parametrize("action", ["show", "rm"])
def test_unknown_and_unsafe_names(cli, action):
    assert "no dataset named 'absent'" in cli.error("datasets", action, "absent")
    assert "cannot be a name" in cli.error("datasets", action, "../models/x", code=2)


def test_a_damaged_set_is_reported_and_can_be_removed(cli, home, prepared):
    path = home / "datasets/purchases.safetensors"
    path.write_bytes(path.read_bytes()[:-9])
    assert listed(cli) == [("ids", True)]
    assert "damaged" in cli("datasets").stderr
    assert "prepare it again" in cli.error("datasets", "show", "purchases")
    cli("datasets", "rm", "purchases")
    assert not path.exists()
